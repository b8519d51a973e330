"""Recurrent layers as TensorFlow's converter writes those of Keras 3, judged in TFLite Micro."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

from builder import Graph, new_graph, options
from devices import real_values, run_in_micro
from harness import closeness, constants, each_operator, float_operators, infer, operators, sqnr
from models import dense, weights

STEPS, FEATURES, UNITS = 7, 6, 8
INT, BOOL = {"dtype": "int32"}, {"dtype": "bool"}


def split(graph, x, count):
    parts = [graph.tensor((x.shape[0], UNITS)) for _ in range(count)]
    graph.add("SPLIT", [1, x], parts, options("Split", numSplits=count))
    return parts


def gates(graph, x, h, random, count):
    terms = [graph.dense(v, weights(random, count * UNITS, v.shape[1]) * 0.7) for v in (x, h)]
    return graph.op("ADD", [graph.op("ADD", terms), random.normal(size=count * UNITS) / 4])


def simple(graph, x, states, random):
    return [graph.op("TANH", [gates(graph, x, states[0], random, 1)])]


def lstm(graph, x, states, random):
    i, f, g, o = split(graph, gates(graph, x, states[0], random, 4), 4)
    i, f, o = (graph.op("LOGISTIC", [gate]) for gate in (i, f, o))
    added = graph.op("MUL", [i, graph.op("TANH", [g])])
    cell = graph.op("ADD", [graph.op("MUL", [f, states[1]]), added])
    return [graph.op("MUL", [o, graph.op("TANH", [cell])]), cell]


def gru(graph, x, states, random):
    new, old = (split(graph, dense(graph, v, random, 3 * UNITS), 3) for v in (x, states[0]))
    z, r = (graph.op("LOGISTIC", [graph.op("ADD", [new[i], old[i]])]) for i in (0, 1))
    fresh = graph.op("TANH", [graph.op("ADD", [new[2], graph.op("MUL", [r, old[2]])])])
    added = graph.op("MUL", [graph.op("SUB", [1.0, z], z.shape), fresh])
    return [graph.op("ADD", [graph.op("MUL", [z, states[0]]), added])]


def joined(graph, parts, shape, **tensor):
    return graph.op("CONCATENATION", parts, shape, options("Concatenation"), **tensor)


def with_item(body, items, index, following, item):
    """items[index] = item, without the Flex delegate. A list of one takes every item."""
    row = body.op("EXPAND_DIMS", [item, 0], (1, *item.shape))
    if items.shape[0] == 1:
        sizes, start, shape = [0, -1, -1], [1, 0, 0], (0, *item.shape)
    else:
        lists = [body.op("RESHAPE", [i, [1]], (1,), **INT) for i in (index, following)]
        sizes = joined(body, [lists[0], [-1, -1]], (3,), **INT)
        start, shape = joined(body, [lists[1], [0, 0]], (3,), **INT), (-1, *item.shape)
    before = body.op("SLICE", [items, [0, 0, 0], sizes], shape)
    after = body.op("SLICE", [items, start, [-1, -1, -1]], shape)
    return joined(body, [before, row, after], items.shape)


def zero_state(main, x):
    if x.shape[1] > 0:
        return main.constant(np.zeros((x.shape[1], UNITS)))
    shape = main.op("SHAPE", [x], (3,), options("Shape", outType=2), **INT)
    table = options("StridedSlice", shrinkAxisMask=1)
    batch = main.op("STRIDED_SLICE", [shape, [1], [2], [1]], (), table, **INT)
    sizes = main.op("PACK", [batch, UNITS], (2,), options("Pack", valuesCount=2), **INT)
    return main.op("FILL", [sizes, 0.0], (-1, UNITS))


def layer(main, x, cell, random, kept=STEPS, flex=False, mask=None):
    """Of a sequence whose steps come first. Gives the results of all steps, or of the last."""
    condition, body = Graph(main.model), Graph(main.model)
    state, count = (x.shape[1], UNITS), 2 if cell is lstm else 1
    stacked = (kept, *state)
    items = ((), TensorType.VARIANT) if flex else (stacked, "float32")
    types = [((), "int32"), items, (x.shape, "float32"), *[(state, "float32")] * count]
    types += [(mask.shape, "bool")] if mask else []
    step, *_ = (condition.input(*own) for own in types)
    condition.output(condition.op("LESS", [step, STEPS], **BOOL))

    step, items, steps, *states = (body.input(*own) for own in types)
    following = body.op("ADD", [step, 1], **INT)
    row = body.op("GATHER", [steps, step], x.shape[1:], options("Gather"))
    new = cell(body, row, states, random)
    if mask:
        takes = body.op("GATHER", [states[-1], step], mask.shape[1:], options("Gather"), **BOOL)
        new = [body.op("SELECT_V2", [takes, new[i], states[i]], state) for i in range(count)]
    if flex:
        operands = [items, step if kept > 1 else 0, new[0]]
        items = body.op("FlexTensorListSetItem", operands, dtype=TensorType.VARIANT)
        empty = main.op("FlexTensorListReserve", [state, kept], (), dtype=TensorType.VARIANT)
    else:
        items = with_item(body, items, step, following, new[0])
        empty = np.zeros(np.abs(stacked))
    body.output(following, items, steps, *new, *states[count:])

    results = [main.tensor(*own) for own in types]
    table = options("While", condSubgraphIndex=condition.index, bodySubgraphIndex=body.index)
    operands = [0, empty, x, *[zero_state(main, x)] * count, *([mask] if mask else [])]
    main.add("WHILE", operands, results, table)
    return main.op("FlexTensorListStack", [results[1], state], stacked) if flex else results[1]


def steps_first(graph, x, **tensor):
    shape = (x.shape[1], x.shape[0], x.shape[2])
    return graph.op("TRANSPOSE", [x, [1, 0, 2]], shape, **tensor)


def network(cell, batch=1, kept=STEPS, flex=False):
    """Two stacked layers, the second of which runs backwards."""
    main, random = new_graph(), np.random.default_rng(3)
    x = steps_first(main, main.input((batch, STEPS, FEATURES)))
    x = main.op("REVERSE_V2", [layer(main, x, cell, random, flex=flex), [0]])
    return main.output(steps_first(main, layer(main, x, cell, random, kept, flex)))


def sequences(random, batch=1):
    return {"x0": random.normal(size=(48, batch, STEPS, FEATURES)).astype("f4")}


def in_micro(graph, result, data):
    """LiteRT must agree, since Micro takes wrong shapes on trust."""
    actual = real_values(result, run_in_micro(result, data))[0]
    return min(sqnr(infer(graph, data)[0], actual), closeness(graph, result, data))


@pytest.mark.parametrize("cell", [simple, gru, lstm])
@pytest.mark.parametrize("kept", [1, STEPS], ids=["last", "sequence"])
@pytest.mark.parametrize(("batch", "flex"), [(1, False), (-1, False), (-1, True)])
def test_a_loop_runs_in_integers(tool, random, cell, kept, batch, flex):
    data = sequences(random)
    result = tool.quantize(network(cell, batch, kept, flex), data, "--target", "micro")
    assert in_micro(network(cell, 1, kept), result, data) > 24
    assert not float_operators(result)
    assert sum(len(t.shape) == 2 and t.shape[0] >= UNITS for t, _ in constants(result)) == 4
    # No step copies the whole input.
    casts = [inputs[0] for name, inputs, _ in each_operator(result) if name == "QUANTIZE"]
    assert all(list(tensor.shape) != [STEPS, 1, FEATURES] for tensor in casts)


def test_the_flex_delegate_is_no_longer_needed(tool, random):
    data = sequences(random, 3)
    result = tool.quantize(network(lstm, -1, flex=True))
    assert "CUSTOM" not in operators(result)
    assert closeness(network(lstm, 3), result, data) > 30
    fixed = tool.quantize(
        network(lstm, -1, flex=True), data, "--target", "micro", "--input-shape", "3,7,6"
    )
    assert in_micro(network(lstm, 3), fixed, data) > 24


def test_a_list_that_something_else_reads_stays(tool, random):
    main = new_graph()
    layer(main, steps_first(main, main.input((1, STEPS, FEATURES))), simple, random, flex=True)
    main.proto.outputs = [main.proto.operators[-1].inputs[0]]
    assert operators(tool.optimize(main))["CUSTOM"] == 3


def test_a_body_that_stays_float_gets_float_values(tool, random):
    graph, data = network(lstm), sequences(random)
    result = tool.quantize(graph, data, "--target", "micro", "--keep-float", "MUL")
    assert float_operators(result)["WHILE"] == 2
    assert in_micro(graph, result, data) > 24


@pytest.mark.parametrize("batch", [1, -1])
def test_an_embedding_whose_zeros_are_masked(tool, random, batch):
    main = new_graph()
    ids = main.input((batch, STEPS), "int32")
    wrapped = [main.op("LESS", [ids, 0], **BOOL), main.op("ADD", [ids, 20], **INT), ids]
    operands = [random.normal(size=(20, FEATURES)), main.op("SELECT_V2", wrapped, **INT)]
    x = main.op("GATHER", operands, (batch, STEPS, FEATURES), options("Gather"))
    mask = main.op(
        "EXPAND_DIMS", [main.op("NOT_EQUAL", [ids, 0], **BOOL), -1], (batch, STEPS, 1), **BOOL
    )
    main.output(
        layer(main, steps_first(main, x), gru, random, mask=steps_first(main, mask, **BOOL))
    )
    data = {
        "x0": random.integers(-3, 20, (48, 1, STEPS), "i4")
        * random.integers(0, 2, (48, 1, STEPS), "i4")
    }
    assert in_micro(main, tool.quantize(main, data, "--target", "micro"), data) > 28


def test_steps_of_zeros_are_masked(tool, random):
    main = new_graph()
    x = steps_first(main, main.input((1, STEPS, FEATURES)))
    table = options("Reducer", keepDims=True)
    mask = main.op(
        "REDUCE_ANY", [main.op("NOT_EQUAL", [x, 0.0], **BOOL), [-1]], (STEPS, 1, 1), table, **BOOL
    )
    x = main.op("SELECT_V2", [mask, x, 0.0], x.shape)
    # Keras takes a step only for the shape of its result.
    unused = main.op("ZEROS_LIKE", [dense(main, x, random, UNITS)])
    main.output(main.op("ADD", [layer(main, x, gru, random, mask=mask), unused]))
    data = sequences(random)
    data["x0"] *= random.integers(0, 2, (48, 1, STEPS, 1))
    result = tool.quantize(main, data, "--target", "micro")
    assert in_micro(main, result, data) > 28
    assert operators(result)["FULLY_CONNECTED"] == 2
