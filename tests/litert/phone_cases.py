"""Small models with the forms that a phone's accelerator refuses or gets wrong."""

import numpy as np

from builder import RELU, RELU6, VALID, new_graph, options
from models import lstm, weights

RANDOM = np.random.default_rng(2)
INT16 = ("--activations", "int16")


def w(*shape):
    return weights(RANDOM, *shape)


def strided_pointwise(batch=1):
    graph = new_graph()
    return graph.output(graph.conv(graph.input((batch, 7, 8, 8)), w(16, 1, 1, 8), w(16), 2))


def grouped_pointwise():
    graph = new_graph()
    return graph.output(graph.conv(graph.input((1, 6, 6, 8)), w(8, 1, 1, 4), w(8), padding=VALID))


def odd_groups():
    graph = new_graph()
    return graph.output(graph.conv(graph.input((1, 6, 6, 6)), w(4, 3, 3, 3), w(4)))


def shared_keys():
    graph = new_graph()
    inputs = [graph.input((1, 2, 3, 4)), graph.input((1, 1, 4, 5))]
    return graph.output(graph.op("BATCH_MATMUL", inputs, (1, 2, 3, 5), options("BatchMatMul")))


def two_layers():
    """The operators after the second put it into the largest partition."""
    graph = new_graph()
    x = graph.dense(graph.input((1, 32)), w(32, 32), w(32))
    x = graph.dense(x, w(16, 32), 4 * w(16))
    for _ in range(4):
        x = graph.op("NEG", [x])
    return graph.output(x)


def flattening_dense():
    graph = new_graph()
    inputs = [graph.input((1, 6, 32)), w(16, 32), w(16)]
    return graph.output(graph.op("FULLY_CONNECTED", inputs, (6, 16), options("FullyConnected")))


def mixed_ranks():
    graph = new_graph()
    return graph.output(graph.op("ADD", [graph.input((1, 6, 8)), graph.input((6, 8))]))


def lookup():
    graph = new_graph()
    rows = graph.op("EMBEDDING_LOOKUP", [graph.input((6,), "int32"), w(40, 16)], (6, 16))
    return graph.output(graph.dense(rows, w(8, 16), w(8)))


def gather_nd(indices, shape=(3, 4, 8)):
    graph, indices = new_graph(), np.array(indices)
    x = graph.op("TANH", [graph.input(shape)])
    return graph.output(
        graph.op("GATHER_ND", [x, indices], indices.shape[:-1] + shape[indices.shape[-1] :])
    )


def gather_nd_from_table():
    graph = new_graph()
    rows = graph.op("GATHER_ND", [w(40, 16), graph.input((2, 3, 1), "int32")], (2, 3, 16))
    return graph.output(graph.dense(rows, w(8, 16), w(8)))


def attention_mask():
    """As BERT's exporter writes it."""
    graph = new_graph()
    x, mask = graph.input((1, 1, 4, 6)), graph.input((1, 6), "int32")
    places = np.reshape([[0, i] for i in range(6)], (1, 1, 1, 6, 2))
    seen = graph.op("CAST", [mask], dtype="bool")
    seen = graph.op("GATHER_ND", [seen, places], (1, 1, 1, 6), dtype="bool")
    return graph.output(graph.op("SELECT_V2", [seen, graph.op("TANH", [x]), 0.0], x.shape))


def upsampling(activation=RELU, depth=256):
    """So deep that its int16 sums need more than 32 bits."""
    graph = new_graph()
    inputs = [[1, 8, 8, 4], w(4, 4, 4, depth), graph.input((1, 4, 4, depth)), w(4)]
    table = options("TransposeConv", strideH=2, strideW=2, fusedActivationFunction=activation)
    return graph.output(graph.op("TRANSPOSE_CONV", inputs, (1, 8, 8, 4), table))


def mobile_block():
    """Both activations saturate, and two channels are nothing but their bias."""
    graph, expansion = new_graph(), 4 * w(16, 1, 1, 8)
    expansion[:2] *= 1e-9
    bias = np.array([0.004, *[2.0] * 15])
    x = graph.conv(graph.input((1, 8, 8, 8)), expansion, bias, activation=RELU6)
    x = graph.conv(x, 4 * w(1, 3, 3, 32), w(32), 2, activation=RELU6, depthwise=True)
    return graph.output(graph.conv(x, w(8, 1, 1, 32), w(8)))


def lone_relu6():
    graph = new_graph()
    x = graph.op("RELU6", [graph.op("LEAKY_RELU", [graph.input((4, 64))], None, LEAKY)])
    return graph.output(x)


def dilated(sequence=False, batch=1, depthwise=False):
    """A convolution of dilation 3 with SAME padding, as TensorFlow writes it."""
    graph, axes = new_graph(), 1 if sequence else 2
    x = graph.input((batch, *[8] * axes, 4))
    parts = -1 if batch < 0 else batch * 3**axes
    blocks, pads, crops = [3] * axes, [[3, 4]] * axes, [[0, 1]] * axes
    x = graph.op("SPACE_TO_BATCH_ND", [x, blocks, pads], (parts, *[5] * axes, 4))
    if sequence:
        x = graph.op("EXPAND_DIMS", [x, -3], (parts, 1, 5, 4))
    kernel = w(1 if depthwise else 4, 1 if sequence else 3, 3, 4)
    x = graph.conv(x, kernel, np.zeros(4), padding=VALID, depthwise=depthwise)
    if sequence:
        x = graph.op("RESHAPE", [x, [-1, 3, 4]], (parts, 3, 4))
    x = graph.op("BATCH_TO_SPACE_ND", [x, blocks, crops], (batch, *[8] * axes, 4))
    return graph.output(graph.op("ADD", [x, w(4)]))


LEAKY = options("LeakyRelu", alpha=0.5)
LSTMS = {
    "lstm": lstm(RANDOM, (1, 5, 7), 12),
    "lstm of a batch": lstm(RANDOM, (2, 12, 7), 12, coupled=True),
    "lstm by time": lstm(RANDOM, (5, 2, 7), 12, peephole=True, outputs=6, time_major=True),
}
# By name: a model, and the flags with which it needs a rewrite.
FOR_BOTH = {
    "constant places": (gather_nd([[[2, 1], [0, 3]], [[1, 1], [2, 0]]]), ()),
    "table": (gather_nd_from_table(), ()),
    "mask": (attention_mask(), ()),
    "dilated": (dilated(), ()),
    "dilated sequence": (dilated(sequence=True, batch=-1), ()),
} | {name: (model, ()) for name, model in LSTMS.items()}
FREE_ON_THE_CPU = {
    "strided 1x1": (strided_pointwise(), ("--strict",)),
    "dynamic strided 1x1": (strided_pointwise(), ("--mode", "dynamic")),
    "flattening": (flattening_dense(), ("--strict",)),
    "dynamic flattening": (flattening_dense(), ("--mode", "dynamic")),
    "mixed ranks": (mixed_ranks(), ("--strict",)),
    "lookup": (lookup(), ("--strict",)),
}
SAFE_BY_DEFAULT = FREE_ON_THE_CPU | {
    "grouped 1x1": (grouped_pointwise(), ("--strict",)),
    "odd groups": (odd_groups(), ("--strict",)),
    "float arithmetic for a budget": (two_layers(), ("--min-sqnr", 35)),
}
CASES = {
    "gpu": FOR_BOTH
    | FREE_ON_THE_CPU
    | {
        "lookup": (lookup(), ()),
        "grouped 1x1": (grouped_pointwise(), ()),
        "upsampling": (upsampling(depth=8), ()),
        "dynamic upsampling": (upsampling(depth=8), ("--mode", "dynamic")),
        "dynamic depthwise": (mobile_block(), ("--mode", "dynamic")),
        "blocks": (flattening_dense(), ("--weights", "int4", "--block", 32)),
    },
    "qualcomm": FOR_BOTH
    | {
        "lookup": (lookup(), ()),
        "int16 block": (mobile_block(), INT16),
        "int16 upsampling": (upsampling(), INT16),
        "int16 RELU6": (lone_relu6(), INT16),
        "int16 dilated depthwise": (dilated(depthwise=True), INT16),
    },
}
EACH_CASE = [(target, name) for target, cases in CASES.items() for name in cases]
