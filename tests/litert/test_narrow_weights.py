"""int4 and int2 weights, by row and in blocks."""

import numpy as np
import pytest

from builder import RELU, RELU6, new_graph
from harness import (
    BUILTIN,
    NO_FLOOR,
    XNNPACK,
    call,
    closeness,
    constants,
    float_operators,
    form,
    infer,
    matrix_forms,
    operators,
    parse,
    samples,
    sqnr,
)
from models import conv, dense, small_cnn, weights

BLOCKS = ["--weights", "int4", "--block", 32]


def layer(random, rows=24, columns=128, **settings):
    graph = new_graph()
    return graph.output(dense(graph, graph.input((3, columns)), random, rows, **settings))


def nibbles(data):
    codes = np.frombuffer(data, np.int8)
    return np.stack([(codes << 4) >> 4, codes >> 4], 1).ravel()


def stored(model, wanted):
    return [data for tensor, data in constants(model) if form(tensor).startswith(wanted)]


# Normal values keep 20 dB at best on 16 even steps, and 8 dB on four that hold zero.
# Blocks add a little.
@pytest.mark.parametrize(
    ("flags", "forms", "floor"),
    [
        ("dynamic int4", ["int4/24"], 18),
        ("dynamic int4 --granularity tensor", ["int4/1"], 17),
        ("dynamic int4 --block 32", ["int4/b32"], 20),
        ("dynamic int4 --block 64", ["int4/b64"], 19),
        ("dynamic int2", ["int2/24"], 8),
        ("dynamic int2 --block 32", ["int2/1", "float16"], 8.5),
        ("weight-only int4", ["int4/24"], 18),
        ("weight-only int4 --block 32", ["int4/1", "float16"], 20),
        ("weight-only int2", ["int2/24"], 8),
        ("static int4", ["int4/24"], 18),
        ("static int2", ["int2/24"], 8),
        ("static int4 --activations int16", ["int4/24"], 18),
    ],
)
def test_every_form_runs(tool, random, flags, forms, floor):
    mode, bits, *more = flags.split()
    graph = layer(random)
    data = samples(graph, 64, seed=1) if mode == "static" else None
    result = tool.quantize(graph, data, "--mode", mode, "--weights", bits, *more, *NO_FLOOR)
    assert matrix_forms(result) == forms
    data = samples(graph)
    assert closeness(graph, result, data) > floor
    if mode != "static":
        assert sqnr(*infer(result, data), *tool.run(result, data).values()) > 60


@pytest.mark.parametrize("flags", [BLOCKS, BLOCKS[:2], ["--weights", "int2"]])
def test_searched_scales_beat_the_extremes(tool, random, flags):
    graph = layer(random, rows=64)
    fast, searched = (
        closeness(graph, tool.quantize(graph, None, *flags, "--effort", effort), samples(graph))
        for effort in ("fast", "default")
    )
    assert searched > fast + 0.3


@pytest.mark.parametrize("with_data", [False, True])
def test_rows_never_hold_the_code_that_litert_corrupts(tool, random, with_data):
    graph = new_graph()
    graph.output(graph.dense(graph.input((1, 64)), -np.abs(weights(random, 16, 64))))
    data = samples(graph, 128)
    result = tool.quantize(graph, data if with_data else None, "--mode=dynamic", "--weights=int4")
    assert nibbles(*stored(result, "int4")).min() == -7
    assert sqnr(*infer(result, data, XNNPACK), *infer(result, data, BUILTIN)) > 30


def test_block_scales_are_what_xnnpack_rounds_them_to(tool, random):
    graph = new_graph()
    sizes = np.array([1, 0, 1e-12, 100, 1e-4, 1, 1, 1])[:, None]
    graph.output(graph.dense(graph.input((1, 64)), weights(random, 8, 64) * sizes, np.ones(8)))
    result = tool.quantize(graph, None, *BLOCKS)
    scales = np.frombuffer(*stored(result, "float16"), np.float16).astype(np.float32)
    assert len(scales) == 16
    assert np.all(scales > 0)
    assert not np.any(scales.view(np.uint32) & 0xFFFF)
    assert closeness(graph, result, samples(graph)) > 17


@pytest.mark.parametrize(("activation", "name"), [(RELU, "RELU"), (RELU6, "RELU6")])
def test_an_activation_leaves_a_layer_with_blocks(tool, random, activation, name):
    graph = layer(random, activation=activation)
    result = tool.quantize(graph, None, *BLOCKS)
    assert operators(result) == {"FULLY_CONNECTED": 1, name: 1}
    assert closeness(graph, result, samples(graph)) > 19


@pytest.mark.parametrize(
    ("shape", "flags", "instead", "reason"),
    [
        ((8, 48), BLOCKS, "int8/8", "no multiple of 32"),
        ((2, 64), BLOCKS, "int8/2", "at least 4 outputs"),
        ((8, 96), [*BLOCKS[:3], 64], "int4/b32", "64 does not divide"),
        ((8, 33), BLOCKS[:2], "int8/8", "whole bytes"),
        ((8, 34), ["--weights", "int2"], "int8/8", "whole bytes"),
    ],
)
def test_a_shape_that_does_not_fit_falls_back(tool, random, shape, flags, instead, reason):
    graph = layer(random, *shape, name="odd")
    result = tool.quantize(graph, None, *flags)
    assert matrix_forms(result) == [instead]
    (fallback,) = result.summary["fallbacks"]
    assert fallback["name"] == "odd"
    assert reason in fallback["reason"]
    assert reason in result.text
    assert closeness(graph, result, samples(graph)) > 19


@pytest.mark.parametrize(
    ("flags", "wanted", "floor"),
    [
        (BLOCKS, "int4/b32", 20),
        (BLOCKS[:2], "int4/50", 18),
        (["--weights", "int2"], "int2/50", 8),
        (["--weights", "int2", "--block", 32], "int2/b32", 8.5),
    ],
)
def test_tables(tool, random, flags, wanted, floor):
    graph = new_graph()
    ids = graph.input((6,), "int32")
    graph.output(graph.op("EMBEDDING_LOOKUP", [ids, random.normal(size=(50, 64))], (6, 64)))
    result = tool.quantize(graph, None, *flags)
    assert matrix_forms(result) == [wanted]
    data = samples(graph, high=50)
    assert closeness(graph, result, data) > floor
    assert sqnr(*infer(result, data), *tool.run(result, data).values()) > 100


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
@pytest.mark.parametrize("bits", ["int4", "int2"])
def test_convolutions(tool, random, mode, bits):
    graph = new_graph()
    graph.output(conv(graph, graph.input((1, 6, 6, 5)), random, 7))
    flags = ["--mode", mode, "--weights", bits, *NO_FLOOR]
    result = tool.quantize(graph, samples(graph, seed=1), *flags)
    # No kernel convolves with int2.
    wanted = bits if mode == "weight-only" else "int4"
    assert matrix_forms(result) == [f"{wanted}/7"]
    assert closeness(graph, result, samples(graph)) > (18 if wanted == "int4" else 8)


def test_a_whole_network_is_integer_with_int4(tool, random):
    graph = small_cnn(random)
    result = tool.quantize(graph, samples(graph, 64, seed=1), "--weights", "int4", "--strict")
    assert matrix_forms(result) == ["int4/8", "int4/8", "int4/5"]
    assert not float_operators(result)
    assert closeness(graph, result, samples(graph)) > 17


@pytest.mark.parametrize("flags", [BLOCKS, BLOCKS[:2], ["--weights", "int2", "--block", 32]])
def test_a_result_can_be_quantized_again(tool, random, flags):
    graph = layer(random)
    result = tool.quantize(graph, None, *flags)
    again = tool.quantize(result, None, *flags)
    assert closeness(result, again, samples(graph), kernels=[XNNPACK]) > 60


def test_weights_after_the_flatbuffer(tool, random):
    """As every model of over 2 GB has them."""
    graph = layer(random)
    inside = tool.quantize(graph, None, *BLOCKS)
    buffers = [buffer for buffer in graph.model.proto.buffers if buffer.data is not None]
    tail = b""
    for buffer in buffers:
        buffer.offset, buffer.size = 4096 + len(tail), len(buffer.data)
        tail, buffer.data = tail + bytes(buffer.data), None
    outside = tool.quantize(bytes(graph).ljust(4096, b"\0") + tail, None, *BLOCKS)
    assert sum(buffer.offset > 1 for buffer in parse(outside).buffers) == 3
    data = samples(inside)
    assert np.array_equal(infer(outside, data), infer(inside, data))


@pytest.mark.parametrize("flags", [BLOCKS, BLOCKS[:2], [], ["--granularity", "tensor"]])
def test_a_matrix_of_many_chunks(tool, random, flags):
    graph = layer(random, rows=1101, columns=512)
    one, three = (tool.quantize(graph, None, *flags, "--threads", n) for n in (1, 3))
    assert bytes(one) == bytes(three)
    assert closeness(graph, one, samples(graph, 2)) > (18 if "int4" in flags else 35)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--block", 32], "goes only with --weights"),
        ([*BLOCKS[:3], 20], "multiple of 32"),
        ([*BLOCKS, "--granularity", "tensor"], "--granularity"),
        ([*BLOCKS, "--mode", "fp16"], "fp16"),
        (["--weights", "int3"], "int4"),
        (["--max-size", "lots"], "90MB"),
    ],
)
def test_bad_usage(tool, random, flags, message):
    assert message in tool.refusal(layer(random), None, *flags, status=2)


def test_weights_that_are_no_numbers_are_refused(tool, random):
    graph, matrix = new_graph(), weights(random, 8, 64)
    matrix[3, 40] = np.nan
    graph.output(graph.dense(graph.input((1, 64)), matrix))
    assert "NaN" in tool.refusal(graph, None, *BLOCKS)


def test_inspect_shows_blocks(tool, random):
    path = tool.save(tool.quantize(layer(random), None, *BLOCKS), "blocks.tflite")
    assert "i4" in call("inspect", path, "--mlir").stdout
