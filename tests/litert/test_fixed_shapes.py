"""Targets that take a file's shapes on trust, judged in TFLite Micro."""

import numpy as np
import pytest

from builder import VALID, Graph, Model, new_graph, options
from devices import inspect, left_on_cpu, real_values, run_in_micro
from harness import infer, operators, parse, samples, sqnr
from models import conv, dense, weights


def in_micro(graph, result, data):
    return sqnr(infer(graph, data)[0], real_values(result, run_in_micro(result, data))[0])


def dilated(random, rate):
    """As Keras writes it: the batch is open, and grows with the dilation."""
    graph = new_graph()
    block, none = [rate, 1], [[0, 0], [0, 0]]
    x = graph.op(
        "SPACE_TO_BATCH_ND", [graph.input((-1, 24, 1, 3)), block, none], (-1, 24 // rate, 1, 3)
    )
    x = graph.conv(x, weights(random, 4, 3, 1, 3), np.zeros(4), padding=VALID)
    x = graph.op("BATCH_TO_SPACE_ND", [x, block, none], (-1, 24 - 2 * rate, 1, 4))
    shape = graph.op("SHAPE", [x], (4,), options("Shape", outType=2), dtype="int32")
    table = options("StridedSlice", shrinkAxisMask=1)
    batch = graph.op("STRIDED_SLICE", [shape, [0], [1], [1]], (), table, dtype="int32")
    width = x.shape[1] * 4
    sizes = graph.op("PACK", [batch, width], (2,), options("Pack", valuesCount=2), dtype="int32")
    return graph.output(dense(graph, graph.op("RESHAPE", [x, sizes], (-1, width)), random, 6))


@pytest.mark.parametrize("target", ["micro", "npu"])
@pytest.mark.parametrize("rate", [2, 4])
def test_an_open_batch_is_fixed_at_one(tool, random, target, rate):
    graph = dilated(random, rate)
    data = samples(graph)
    result = tool.quantize(graph, data, "--target", target)
    assert in_micro(graph, result, data) > 30
    assert not {"SHAPE", "PACK", "STRIDED_SLICE"} & set(operators(result))
    assert all(t.shapeSignature is None for t in parse(result).subgraphs[0].tensors)
    assert target == "micro" or "FULLY_CONNECTED" not in left_on_cpu(result, tool.folder)
    ranges = tool.calibrate(graph, data, "--target", target)
    assert bytes(tool.quantize(graph, None, "--ranges", ranges, "--target", target)) == bytes(
        result
    )


def test_inspect_finds_a_declared_shape_that_is_not_the_real_one(tool, random):
    graph = dilated(random, 2)
    verdict = inspect(tool, graph, "--target", "micro")["target"]
    assert not verdict["runs"]
    assert "declared as [1, 12, 1, 3], and has 72 values" in verdict["unsupported"][0]["reason"]


def test_other_open_sizes_need_the_flag(tool, random):
    graph = new_graph()
    graph.output(conv(graph, graph.input((1, -1, -1, 3)), random, 4))
    data, flags = {"x0": random.normal(size=(8, 1, 5, 6, 3)).astype("f4")}, ["--target", "micro"]
    assert "Give it with --input-shape" in tool.refusal(graph, data, *flags)
    assert (
        in_micro(graph, tool.quantize(graph, data, *flags, "--input-shape", "1,5,6,3"), data) > 30
    )


def test_a_shape_that_depends_on_values_is_refused(tool, random):
    graph = new_graph()
    x, sizes = graph.input((8, 4)), graph.input((2,), "int32")
    graph.output(dense(graph, graph.op("SLICE", [x, [0, 0], sizes], (-1, 4)), random, 3))
    data = {"x0": random.normal(size=(8, 8, 4)), "x1": [[count, 4] for count in range(1, 9)]}
    assert "known only at run time" in tool.refusal(graph, data, "--target", "micro")


@pytest.mark.parametrize("steps", [3, 7])
def test_a_loop_that_fills_a_list_as_keras_does(tool, random, steps):
    model = Model()
    main, condition, body = Graph(model), Graph(model), Graph(model)
    shapes = [((), "int32"), ((1, 8), "float32"), ((steps, 1, 8), "float32")]
    count, *_ = (condition.input(*shape) for shape in shapes)
    condition.output(condition.op("LESS", [count, steps], dtype="bool"))
    count, state, items = (body.input(*shape) for shape in shapes)
    following = body.op("ADD", [count, 1], dtype="int32")
    state = body.op("TANH", [dense(body, state, random, 8)])

    def joined(parts, shape, **tensor):
        return body.op("CONCATENATION", parts, shape, options("Concatenation"), **tensor)

    def listed(index, rest):
        return joined(
            [body.op("RESHAPE", [index, [1]], (1,), dtype="int32"), rest], (3,), dtype="int32"
        )

    before = body.op("SLICE", [items, [0, 0, 0], listed(count, [-1, -1])], (-1, -1, -1))
    after = body.op("SLICE", [items, listed(following, [0, 0]), [-1, -1, -1]], (-1, 1, 8))
    item = body.op("RESHAPE", [state, [1, 1, 8]], (1, 1, 8))
    body.output(following, state, joined([before, item, after], (steps, 1, 8)))
    results = [main.tensor(*shape) for shape in shapes]
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.add("WHILE", [0, main.input((1, 8)), np.zeros((steps, 1, 8))], results, table)
    data = samples(main.output(results[2]))
    assert in_micro(main, tool.quantize(main, data, "--target", "micro"), data) > 28
