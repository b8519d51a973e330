"""Seeded random graphs go through every mode, and are checked in LiteRT."""

import numpy as np
import pytest

from builder import RELU, RELU6, SAME, VALID, new_graph, options
from harness import BUILTIN, closeness, float_operators, float_weights, infer, samples, sqnr
from models import conv, dense, weights


class RandomGraph:
    """Grows a graph of images. Each step takes a recent tensor, and perhaps an older one."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.graph = new_graph()
        shape = (self.pick(1, 1, 2), *map(int, self.random.integers(3, 10, 3)))
        self.values = [self.graph.input(shape) for _ in range(self.pick(1, 1, 2))]
        steps = [
            getattr(self, name) for name in sorted(vars(RandomGraph)) if name.startswith("step_")
        ]
        for _ in range(self.random.integers(2, 8)):
            self.values.append(self.pick(*steps)(self.pick(*self.values[-2:])))
        extra = self.pick(*self.values[1:])
        self.graph.output(
            *{self.values[-1]: None, **({extra: None} if self.pick(True, False) else {})}
        )

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def activation(self):
        return self.pick(0, 0, RELU, RELU6)

    def partner(self, x):
        return self.pick(*(value for value in self.values if value.shape == x.shape))

    def step_conv(self, x):
        size = min(self.pick(1, 2, 3), *x.shape[1:3])
        settings = {"stride": self.pick(1, 1, 2), "padding": self.pick(SAME, VALID)}
        return conv(
            self.graph,
            x,
            self.random,
            self.pick(3, 8, 17),
            size,
            activation=self.activation(),
            **settings,
        )

    def step_depthwise(self, x):
        channels = x.shape[3] * self.pick(1, 1, 2)
        filters = self.random.normal(size=(1, 3, 3, channels)) / 3
        return self.graph.conv(x, filters, np.full(channels, 0.2), self.pick(1, 2), depthwise=True)

    def step_transposed_conv(self, x):
        shape = (x.shape[0], 2 * x.shape[1], 2 * x.shape[2], 4)
        filters = weights(self.random, 4, *[self.pick(2, 3)] * 2, x.shape[3])
        table = options("TransposeConv", strideH=2, strideW=2)
        return self.graph.op(
            "TRANSPOSE_CONV", [list(shape), filters, x, np.full(4, 0.1)], shape, table
        )

    def step_dense(self, x):
        return dense(self.graph, x, self.random, self.pick(4, 9), activation=self.activation())

    def step_matmul(self, x):
        if self.pick(True, False):
            return self.graph.op(
                "BATCH_MATMUL",
                [x, weights(self.random, 5, x.shape[3]).T],
                (*x.shape[:3], 5),
                options("BatchMatMul"),
            )
        swapped = (*x.shape[:2], x.shape[3], x.shape[2])
        other = self.graph.op("TRANSPOSE", [self.partner(x), [0, 1, 3, 2]], swapped)
        return self.graph.op(
            "BATCH_MATMUL", [x, other], (*x.shape[:3], x.shape[2]), options("BatchMatMul")
        )

    def step_unary(self, x):
        kind = self.pick(
            "RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "ABS", "GELU", "ELU", "LEAKY_RELU"
        )
        return self.graph.op(
            kind, [x], table=options("LeakyRelu", alpha=0.1) if "LEAKY" in kind else None
        )

    def step_binary(self, x):
        return self.graph.op(self.pick("ADD", "MUL", "MAXIMUM", "MINIMUM"), [x, self.partner(x)])

    def step_constant(self, x):
        constant = self.pick(self.random.uniform(0.5, 2, x.shape[3]), 0.75)
        return self.graph.op(
            self.pick("ADD", "SUB", "MUL", "DIV", "PRELU"), [x, np.reshape(constant, -1)]
        )

    def step_pool(self, x):
        size, stride = self.pick(2, 3), self.pick(1, 2)
        table = options(
            "Pool2D", strideH=stride, strideW=stride, filterHeight=size, filterWidth=size
        )
        shape = (x.shape[0], *((side - 1) // stride + 1 for side in x.shape[1:3]), x.shape[3])
        return self.graph.op(self.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), [x], shape, table)

    def step_reduce(self, x):
        shape = (x.shape[0], 1, 1, x.shape[3])
        return self.graph.op(
            self.pick("MEAN", "SUM", "REDUCE_MAX"),
            [x, [1, 2]],
            shape,
            options("Reducer", keepDims=True),
        )

    def step_concatenate(self, x):
        axis, shape = self.pick(1, 3), list(x.shape)
        shape[axis] *= 2
        return self.graph.op(
            "CONCATENATION", [x, self.partner(x)], shape, options("Concatenation", axis=axis)
        )

    def step_pad(self, x):
        pads = np.array(
            [[0, 0], [self.pick(0, 1), 1], [self.pick(0, 1), 1], [0, self.pick(0, 0, 2)]]
        )
        return self.graph.op("PAD", [x, pads], (x.shape + pads.sum(axis=1)).tolist())

    def step_rearrange(self, x):
        shape = (x.shape[0], x.shape[2], x.shape[1], x.shape[3])
        kind, parameter = self.pick(("RESHAPE", list(shape)), ("TRANSPOSE", [0, 2, 1, 3]))
        return self.graph.op(kind, [x, parameter], shape)

    def step_slice(self, x):
        shape = [*x.shape[:3], (x.shape[3] + 1) // 2]
        return self.graph.op("SLICE", [x, [0, 0, 0, x.shape[3] // 2], shape], shape)

    def step_resize(self, x):
        kind = self.pick("ResizeBilinear", "ResizeNearestNeighbor")
        name = "RESIZE_BILINEAR" if kind == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
        return self.graph.op(
            name, [x, [5, 7]], (x.shape[0], 5, 7, x.shape[3]), options(kind, halfPixelCenters=True)
        )


# A wrong scale, axis or bias gives about 0 dB. Rounding in seven layers gives no less than these.
SETTINGS = [
    (["--strict"], 17),
    (["--io", "uint8", "--granularity", "tensor", "--effort", "fast"], 17),
    (["--activations", "int16"], 25),
    (["--mode", "dynamic"], 25),
    (["--mode", "weight-only"], 25),
    (["--mode", "fp16"], 50),
]


@pytest.mark.parametrize("seed", range(300))
def test_random_graph(tool, seed):
    model = bytes(RandomGraph(seed).graph)
    data = samples(model, 12, seed)
    expected = infer(model, data, BUILTIN)
    assert min(map(sqnr, expected, tool.run(model, data).values())) > 90
    assert closeness(model, tool.optimize(model), data) > 90
    for flags, floor in SETTINGS:
        result = tool.quantize(model, data, *flags)
        assert closeness(model, result, data) > floor, flags
        assert not float_weights(result)
        assert "--strict" not in flags or not float_operators(result)
