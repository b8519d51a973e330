"""Values that one calibrated scale would lose: unlike columns, ids, positions and state."""

import numpy as np
import pytest

from builder import RELU, Graph, Model, new_graph, options
from harness import NO_FLOOR, closeness, float_operators, float_weights, load, samples
from models import dense, weights

# Each must come out right by its own rule, and not by a repair.
PLAIN = (*NO_FLOOR, "--effort", "fast")
MEANS, SIZES = np.array([40, 6e4, 0.3, 2010, 0, 1]), np.array([12, 2e4, 0.1, 8, 0.01, 1])


def rows(count, seed, means=MEANS):
    values = np.random.default_rng(seed).normal(size=(count, 1, 6))
    return {"x0": (means + SIZES * values).astype("f4")}


def ending(graph, x, random):
    return graph.output(dense(graph, dense(graph, x, random, 16, activation=RELU), random, 8))


@pytest.mark.parametrize("flags", [NO_FLOOR, PLAIN], ids=["default", "fast"])
@pytest.mark.parametrize("scaling", ["MUL", "DIV"])
def test_columns_keep_their_precision_until_they_are_normalized(tool, random, scaling, flags):
    graph = new_graph()
    x = graph.op("SUB", [graph.input((1, 6)), MEANS])
    ending(graph, graph.op(scaling, [x, SIZES if scaling == "DIV" else 1 / SIZES]), random)
    result = tool.quantize(graph, rows(300, 0), *flags)
    assert closeness(graph, result, rows(100, 1)) > 30
    assert float_operators(result) == {"SUB": 1, "MUL": 1}


def test_columns_that_the_first_layer_normalizes(tool, random):
    graph = new_graph()
    x = graph.dense(graph.input((1, 6)), weights(random, 16, 6) / SIZES, activation=RELU)
    result = tool.quantize(ending(graph, x, random), rows(300, 0, 0), *NO_FLOOR)
    assert closeness(graph, result, rows(100, 1, 0)) > 30
    assert float_operators(result) == {"FULLY_CONNECTED": 1}


def test_small_columns_that_count_for_little_cost_no_float(tool, random):
    graph = new_graph()
    assert not float_operators(
        tool.quantize(ending(graph, graph.input((1, 6)), random), rows(99, 0, 0))
    )


@pytest.mark.parametrize(
    "flags", [["--io", "int8"], ["--io", "uint8"], ["--io", "int16"], []], ids=str
)
@pytest.mark.parametrize("mixed", [False, True], ids=["alone", "beside features"])
def test_ids_in_floats_are_not_rounded(tool, random, flags, mixed):
    graph = new_graph()
    x = graph.input((1, 8))

    def part(start):
        return graph.op("SLICE", [x, [0, start], [1, 4]], (1, 4))

    ids = graph.op("CAST", [part(0) if mixed else x], dtype="int32")
    y = graph.op("GATHER", [random.normal(size=5000), ids], ids.shape, options("Gather"))
    ending(graph, graph.op("ADD", [y, part(4)]) if mixed else y, random)

    def draw(highest):
        values = random.integers(highest, size=(100, 1, 8)).astype("f4")
        if mixed:
            values[..., 4:] = random.normal(size=(100, 1, 4))
        return {"x0": values}

    result = tool.quantize(graph, draw(1000), *flags, *PLAIN)
    assert closeness(graph, result, draw(5000)) > 24
    assert result.summary["inputs"][0]["type"] == "float32"
    assert result.summary["outputs"][0]["type"] == (flags[1] if flags else "float32")
    assert "FULLY_CONNECTED" not in float_operators(result)


def positions(start, stop, dtype):
    return {"input_pos": np.arange(start, stop).reshape(-1, 1, 1).astype(dtype)}


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize("product", ["MUL", "BATCH_MATMUL", "FULLY_CONNECTED"])
def test_rotary_positions_past_the_last_calibrated_one(tool, random, product, dtype):
    graph, rates = new_graph(), np.geomspace(1, 1e-2, 16)
    x = graph.input((1, 1), dtype, "input_pos")
    x = graph.op("CAST", [x]) if dtype == "int32" else x
    if product == "FULLY_CONNECTED":
        angles = graph.dense(x, rates[:, None])
    elif product == "MUL":
        angles = graph.op(product, [x, rates], (1, 16))
    else:
        column = graph.op(product, [rates[:, None], x], (16, 1), options("BatchMatMul"))
        angles = graph.op("RESHAPE", [column, [1, 16]], (1, 16))
    waves = [graph.op(kind, [angles]) for kind in ("SIN", "COS")]
    x = graph.op("CONCATENATION", waves, (1, 32), options("Concatenation", axis=1))
    graph.output(graph.op("TANH", [dense(graph, x, random, 16)]))
    result = tool.quantize(graph, positions(0, 128, dtype), "--granularity", "tensor", *PLAIN)
    assert closeness(graph, result, positions(1000, 1100, dtype)) > 30
    assert len(float_weights(result)) <= 1


def test_a_position_as_a_feature(tool, random):
    graph = new_graph()
    x = graph.op("MUL", [graph.op("CAST", [graph.input((1, 1), "int32", "input_pos")]), 1 / 256])
    ending(graph, x, random)
    result = tool.quantize(graph, positions(0, 64, "int32"), *PLAIN)
    assert closeness(graph, result, positions(400, 500, "int32")) > 30


def port_types(model, name):
    runner = load(model)
    signatures = [runner.get_signature_runner(key) for key in runner.get_signature_list()]
    sides = [d for s in signatures for d in (s.get_input_details(), s.get_output_details())]
    return {
        (details[n]["dtype"], details[n]["quantization"])
        for details in sides
        for n in name
        if n in details
    }


@pytest.mark.parametrize("io", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("last", ["TANH", "ABS"])
def test_state_that_is_fed_back_has_one_scale(tool, random, io, last):
    graph = new_graph()
    x, before = graph.input((1, 8)), graph.input((1, 8), name="before")
    mixed = graph.op("ADD", [graph.dense(before, weights(random, 8, 8) / 2), x])
    graph.output(graph.op(last, [mixed], name="after")).sign()
    data, feed = {"x0": samples(graph, 64)["x0"]}, ("--feed", "after=before")
    data["x0"][-1] *= 2  # The last state is an output, and never an input.
    result = tool.quantize(graph, data, *feed, "--io", io)
    assert len(port_types(result, ["before", "after"])) == 1
    assert result.summary["check"]["outputs"][0]["sqnr_db"] > 25
    stored = tool.quantize(graph, None, "--ranges", tool.calibrate(graph, data, *feed), "--io", io)
    assert bytes(stored) == bytes(result)


def test_the_figure_for_state_counts_the_error_that_builds_up(tool):
    """Each step of the sum is rounded by far less than the sum drifts."""
    graph = new_graph()
    x, before = graph.input((1, 8)), graph.input((1, 8), name="before")
    graph.output(graph.op("ADD", [before, x], name="after"))
    data, feed = {"x0": samples(graph, 900, low=0, high=1)["x0"]}, ("--feed", "after=before")
    flags = (*feed, "--effort", "fast")
    assert (
        tool.quantize(graph, data, *flags, *NO_FLOOR).summary["check"]["outputs"][0]["sqnr_db"] < 10
    )
    assert float_operators(tool.quantize(graph, data, *flags)) == {"ADD": 1}


def test_a_cache_has_one_scale_in_all_signatures(tool, random):
    model, flags = Model(), []
    for key, size in (("prefill", 1), ("decode", 5)):
        graph = Graph(model)
        x, cache = graph.input((1, 4), name="x"), graph.input((4, 4), name="cache")
        new = graph.op(
            "DYNAMIC_UPDATE_SLICE", [cache, dense(graph, x, random, 4), [1, 0]], name="new"
        )
        graph.output(new).sign(key)
        model.proto.signatureDefs[-1].outputs[0].name = "cache"
        path = tool.data({"x": size * random.normal(size=(16, 4))}, f"{key}.npz")[1]
        flags += ["--data", f"{key}:{path}"]
    result = tool.quantize(model, None, *flags, "--io", "int8")
    ((dtype, _),) = port_types(result, ["cache"])
    assert dtype == np.int8
