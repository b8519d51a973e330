"""Integer and hybrid models with seeded scales, as any quantizer might have written them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from builder import RELU, RELU6, SAME, VALID, new_graph, options

EIGHT, SIGNED, ALL = ("int8", "uint8"), ("int8", "int16"), ("int8", "uint8", "int16")
IMAGE, ROWS = (2, 7, 9, 6), (3, 5, 40)
# A model holds this many operators, each with parameters of its own.
DRAWS = 6


class Draw:
    """A graph under construction, with the samples for its inputs."""

    def __init__(self, dtype, seed):
        self.graph, self.data = new_graph(), {}
        self.dtype, self.random = dtype, np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def grid(self, low, high, dtype=None):
        """A scale and a zero point that cover about this range."""
        dtype = dtype or self.dtype
        low, high = np.array([low, high]) * self.random.uniform(0.6, 1.4, 2)
        if dtype == "int16":
            return np.float32(max(-low, high) / 32767), 0
        scale = np.float32((high - low) / 255)
        return scale, np.iinfo(dtype).min + round(-low / scale)

    def input(self, shape, grid, codes=None, dtype=None):
        """By default its codes are uniform over the type."""
        limits = np.iinfo(dtype or self.dtype)
        if codes is None:
            codes = self.random.integers(limits.min, limits.max + 1, (2, *shape))
        return self.graph.quantized(self.feed(np.asarray(codes, limits.dtype)), *grid)

    def every_code(self, grid, lowest=None):
        limits = np.iinfo(self.dtype)
        codes = np.arange(limits.min if lowest is None else lowest, limits.max + 1)
        return self.input(None, grid, [[codes], [codes[::-1]]])

    def feed(self, values):
        self.data[f"x{len(self.data)}"] = values
        return self.graph.input(values.shape[1:], values.dtype)

    def floats(self, shape):
        """With a range of its own for each sample, and one sample all zero."""
        values = self.random.normal(self.random.normal(), 1, (3, *shape))
        return self.feed((values.T * [1, 0, 7]).T.astype("float32"))

    def constant(self, codes, dtype, *grid):
        codes = np.asarray(codes)
        bits = int(dtype.removeprefix("u").removeprefix("int"))
        value = self.graph.tensor(codes.shape, getattr(schema.TensorType, dtype.upper()))
        if bits < 8:
            stream = np.unpackbits(codes.astype("uint8").reshape(-1, 1), 1, bits, "little")
            content = np.packbits(stream, bitorder="little")
        else:
            content = codes.astype(dtype)
        self.graph[value].buffer = self.graph.model.buffer(content.tobytes())
        return self.graph.quantized(value, *grid)

    def weights(self, shape, dtype, axis=None):
        """The tensor and its scales. A layer keeps about the size of its input."""
        top = 2 ** (int(dtype.removeprefix("u").removeprefix("int")) - 1) - 1
        scales = self.random.uniform(0.1, 0.3, 1 if axis is None else shape[axis]) / top
        codes, zero_point = self.random.integers(-top, top + 1, shape), 0
        if dtype == "uint8":
            codes, zero_point = codes + 128, self.random.integers(110, 146)
        scales = scales.astype("float32")
        return self.constant(codes, dtype, scales, zero_point, axis or 0), scales

    def op(self, name, inputs, shape, grid, table=None, dtype=None):
        result = self.graph.op(name, inputs, shape, table, dtype=dtype or self.dtype)
        self.graph.output(self.graph.quantized(result, *grid) if grid else result)

    def fused(self):
        return {"fusedActivationFunction": self.pick(0, 0, RELU, RELU6, 2)}


@dataclass
class Case:
    name: str
    dtype: str
    add: object
    settings: dict

    def __str__(self):
        return "-".join(map(str, [self.name, self.dtype, *self.settings.values()]))

    @cached_property
    def built(self):
        """The model and its samples."""
        draw = Draw(self.dtype, list(str(self).encode()))
        for _ in range(DRAWS):
            self.add(draw, self.name, **self.settings)
        return bytes(draw.graph), draw.data


INTEGER, HYBRID = [], []


def cases(names, dtypes, into=INTEGER, **settings):
    def register(add):
        into.extend(Case(name, dtype, add, settings) for name in names.split() for dtype in dtypes)
        return add

    return register


def slide(draw, sizes, taps, dilates=True):
    """The options of a window, and the sizes that it leaves."""
    padding, strides = draw.pick(SAME, VALID), (draw.pick(1, 2), draw.pick(1, 2, 3))
    dilation = draw.pick(1, 2) if dilates else 1
    fields = {"padding": padding, "strideH": strides[0], "strideW": strides[1], **draw.fused()}
    if dilates:
        fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
    return fields, [
        (size - 1 - (padding == VALID) * (tap - 1) * dilation) // stride + 1
        for size, tap, stride in zip(sizes, taps, strides, strict=True)
    ]


@dataclass
class Layer:
    data: tuple
    weights: tuple
    axis: int
    output: tuple
    table: object

    @staticmethod
    def draw(draw, name):
        taps = draw.pick((1, 1), (3, 3), (2, 3))
        if name == "FULLY_CONNECTED":
            return Layer(ROWS, (10, 40), 0, (15, 10), options("FullyConnected", **draw.fused()))
        if name == "BATCH_MATMUL":
            table = options("BatchMatMul", adjX=draw.pick(0, 1), adjY=draw.pick(0, 1))
            data = (3, 1, 40, 5) if table.adjX else (3, 1, 5, 40)
            weights = (2, 10, 40) if table.adjY else (2, 40, 10)
            return Layer(data, weights, 2 - table.adjY, (3, 2, 5, 10), table)
        fields, sizes = slide(draw, IMAGE[1:3], taps, name != "TRANSPOSE_CONV")
        if name == "TRANSPOSE_CONV":
            return Layer(
                (2, *sizes, 8), (6, *taps, 8), 0, IMAGE, options("TransposeConv", **fields)
            )
        if name == "CONV_2D":
            weights = (10, *taps, 6 if draw.dtype == "uint8" else draw.pick(6, 6, 3))
            return Layer(IMAGE, weights, 0, (2, *sizes, 10), options("Conv2D", **fields))
        table = options("DepthwiseConv2D", depthMultiplier=draw.pick(1, 2), **fields)
        channels = 6 * table.depthMultiplier
        return Layer(IMAGE, (1, *taps, channels), 3, (2, *sizes, channels), table)

    def inputs(self, name, data, weights, bias):
        if name == "TRANSPOSE_CONV":
            return [list(self.output), weights, data, *[bias] * (bias is not None)]
        return [data, weights] if name == "BATCH_MATMUL" else [data, weights, bias]


CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV"


@cases(f"{CONVOLUTIONS} FULLY_CONNECTED BATCH_MATMUL", ["int8"])
@cases(f"{CONVOLUTIONS} FULLY_CONNECTED", ["uint8"], weights="uint8")
@cases(f"{CONVOLUTIONS} FULLY_CONNECTED BATCH_MATMUL", ["int16"], bias="int64")
@cases("CONV_2D TRANSPOSE_CONV FULLY_CONNECTED", ["int16"], bias="int32")
@cases("TRANSPOSE_CONV FULLY_CONNECTED", SIGNED, bias=None)
@cases("FULLY_CONNECTED BATCH_MATMUL", ["int16"], weights="int16", bias="int64")
@cases("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", ["int8"], weights="int4")
@cases("CONV_2D FULLY_CONNECTED", ["int16"], weights="int4", bias="int64")
@cases("FULLY_CONNECTED", ["int8"], weights="int2")
def integer_layer(draw, name, weights="int8", bias="int32"):
    layer, grid = Layer.draw(draw, name), draw.grid(-3, 3)
    per_axis = weights not in ("uint8", "int16") and name != "BATCH_MATMUL" and draw.pick(0, 1, 1)
    tensor, scales = draw.weights(layer.weights, weights, layer.axis if per_axis else None)
    if draw.dtype == "int16" and bias and hasattr(layer.table, "quantizedBiasType"):
        layer.table.quantizedBiasType = getattr(schema.TensorType, bias.upper())
    if bias and name != "BATCH_MATMUL":
        codes = draw.random.normal(0, 0.4, layer.output[-1]) / (grid[0] * scales)
        bias = draw.constant(codes, bias, grid[0] * scales)
    inputs = layer.inputs(name, draw.input(layer.data, grid), tensor, bias)
    draw.op(name, inputs, layer.output, draw.grid(-3, 3), layer.table)


@cases(f"{CONVOLUTIONS} FULLY_CONNECTED BATCH_MATMUL", ["int8"], HYBRID)
@cases("CONV_2D FULLY_CONNECTED", ["int4"], HYBRID)
@cases("FULLY_CONNECTED", ["int2"], HYBRID)
def hybrid_layer(draw, name):
    layer = Layer.draw(draw, name)
    needs_axis = name == "DEPTHWISE_CONV_2D" or (name == "CONV_2D" and layer.weights[3] == 3)
    axis = layer.axis if needs_axis or draw.pick(0, 1) else None
    if hasattr(layer.table, "asymmetricQuantizeInputs"):
        layer.table.asymmetricQuantizeInputs = draw.pick(0, 1)
    weights, _ = draw.weights(layer.weights, draw.dtype, axis)
    bias = draw.random.normal(size=layer.output[-1])
    inputs = layer.inputs(name, draw.floats(layer.data), weights, bias)
    draw.op(name, inputs, layer.output, None, layer.table, "float32")


@cases("EMBEDDING_LOOKUP", ["int8", "int4", "int2"], HYBRID)
def hybrid_lookup(draw, name):
    ids = draw.feed(draw.random.integers(0, 9, (2, 5), "int32"))
    table, _ = draw.weights((9, 12), draw.dtype, draw.pick(None, 0))
    draw.op(name, [ids, table], (5, 12), None, dtype="float32")


@cases("ADD SUB MUL", ALL)
@cases("SQUARED_DIFFERENCE", ["int8"])
@cases("PRELU", EIGHT)
def arithmetic(draw, name):
    first = draw.input(ROWS, draw.grid(-2, 3))
    second = draw.input(draw.pick(ROWS, (40,), (3, 1, 1)), draw.grid(*draw.pick((-3, 2), (0, 0.1))))
    table = options(name.title(), **draw.fused()) if len(name) == 3 else None
    draw.op(name, [first, second], ROWS, draw.grid(-4, 7), table)


@cases("PRELU", ["int16"])
def wide_prelu(draw, name):
    slopes = draw.input((40,), draw.grid(-1, 1, "int8"), dtype="int8")
    draw.op(name, [draw.input(ROWS, draw.grid(-2, 3)), slopes], ROWS, draw.grid(-4, 7))


@cases("ADD SUB", ["int16"], scales="powers")
def shifted_sum(draw, name, scales):
    powers = draw.random.permutation([-12, draw.pick(-12, -13, -15)])
    inputs = [draw.input(ROWS, (2.0**power, 0)) for power in powers]
    table = options(name.title(), potScaleInt16=draw.pick(0, 1, 1), **draw.fused())
    draw.op(name, inputs, ROWS, (2.0**-12, 0), table)


@cases("DIV", ALL)
def quotient(draw, name):
    """At these scales LiteRT's last shift stays within 0 to 31 bits, where it is defined."""
    grid, limits = draw.grid(-4, 4), np.iinfo(draw.dtype)
    codes = draw.random.integers(limits.min, limits.max, (2, *ROWS))
    divisor = draw.input(ROWS, grid, codes + (codes == grid[1]))
    size = 3 if draw.dtype == "int16" else 0.15
    draw.op(name, [draw.input(ROWS, draw.grid(-2, 3)), divisor], ROWS, draw.grid(-size, size))


@cases("MAXIMUM MINIMUM", ALL)
def extreme(draw, name):
    grid = draw.grid(-2, 3)
    inputs = [draw.input(ROWS, grid), draw.input((40,), draw.pick(grid, draw.grid(-1, 1)))]
    draw.op(name, inputs, ROWS, grid)


@cases("EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL", ALL)
def comparison(draw, name):
    inputs = [draw.input(shape, draw.grid(-0.2, 0.3)) for shape in ((100, 1), (100,))]
    draw.op(name, inputs, (100, 100), None, dtype="bool")


def fixed(draw, scale, int8_zero_point):
    if draw.dtype == "int16":
        return 2.0**-15, 0
    return scale, int8_zero_point + 128 * (draw.dtype == "uint8")


@cases("RELU RELU6 LEAKY_RELU LOGISTIC TANH", ALL)
@cases("RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH", EIGHT)
@cases("ABS GELU EXP LOG SQRT RSQRT", SIGNED)
@cases("ELU", ["int8"])
def curve(draw, name):
    size = draw.pick(0.5, 3, 8)
    grid, output = draw.grid(-size, size), draw.grid(-size / 2, size)
    if name in ("LOGISTIC", "TANH"):
        output = fixed(draw, 1 / 256, -128) if name == "LOGISTIC" else fixed(draw, 1 / 128, 0)
        if draw.dtype == "int16":
            grid = draw.pick(grid, grid, (8 / 32767, 0), (2.0**-11, 0))
    table = {
        "LEAKY_RELU": options("LeakyRelu", alpha=draw.random.uniform(-0.3, 1)),
        "GELU": options("Gelu", approximate=draw.pick(0, 1)),
    }.get(name)
    x = draw.every_code(grid, grid[1] if "SQRT" in name else None)
    draw.op(name, [x], x.shape, output, table)


@cases("QUANTIZE", ALL, to="int8")
@cases("QUANTIZE", EIGHT, to="uint8")
@cases("QUANTIZE", ALL, to="int16")
@cases("QUANTIZE", ["int16"], to="int32")
def requantize(draw, name, to):
    x = draw.every_code(draw.grid(-2, 3))
    grid = (draw.random.uniform(1e-6, 1e-4), 0) if to == "int32" else draw.grid(-2, 3, to)
    draw.op(name, [x], x.shape, grid, dtype=to)


@cases("QUANTIZE", ALL, source="ties")
def quantize(draw, name, source):
    scale, zero_point = draw.grid(-2, 3)
    scale = draw.pick(scale, 2.0**-5)
    halves = draw.random.integers(-600, 600, (2, *ROWS)) / 2
    draw.op(name, [draw.feed((halves * scale).astype("float32"))], ROWS, (scale, zero_point))


@cases("DEQUANTIZE", ALL)
def dequantize(draw, name):
    x = draw.every_code(draw.grid(-2, 3))
    draw.op(name, [x], x.shape, None, dtype="float32")


@cases("SOFTMAX", ALL)
@cases("SOFTMAX", ["int8"], to="int16")
@cases("LOG_SOFTMAX L2_NORMALIZATION", EIGHT)
def along_rows(draw, name, to=None):
    size, shape = draw.pick(1, 5, 30), (100, draw.pick(2, 10, 33))
    grid, table = {
        "SOFTMAX": (fixed(draw, 1 / 256, -128), options("Softmax", beta=draw.pick(1, 0.7))),
        "LOG_SOFTMAX": (fixed(draw, 1 / 16, 127), None),
        "L2_NORMALIZATION": (fixed(draw, 1 / 128, 0), options("L2Norm")),
    }[name]
    x = draw.input(shape, draw.grid(-size, size))
    draw.op(name, [x], shape, (2.0**-16, -32768) if to else grid, table, to)


@cases("MEAN SUM", ALL)
@cases("REDUCE_PROD", SIGNED)
def reduction(draw, name):
    axes = [0] if name == "REDUCE_PROD" else draw.pick([1, 2], [3], [0, 2])
    shape, keep = (3, *IMAGE[1:]), draw.pick(False, True)
    grid = draw.grid(-2, 2)
    output = draw.pick(grid, draw.grid(-1, 1)) if name == "MEAN" else draw.grid(-9, 9)
    result = np.zeros(shape).sum(tuple(axes), keepdims=keep).shape
    draw.op(
        name, [draw.input(shape, grid), axes], result, output, options("Reducer", keepDims=keep)
    )


@cases("AVERAGE_POOL_2D MAX_POOL_2D", ALL)
def pool(draw, name):
    taps, grid = draw.pick((2, 2), (3, 3), (4, 5)), draw.grid(-4, 7)
    fields, sizes = slide(draw, IMAGE[1:3], taps, dilates=False)
    table = options("Pool2D", filterHeight=taps[0], filterWidth=taps[1], **fields)
    draw.op(name, [draw.input(IMAGE, grid)], (2, *sizes, 6), grid, table)


@cases("RESIZE_BILINEAR", ALL, sizes="awkward")
@cases("RESIZE_BILINEAR", ALL, sizes="doubled")
def resize(draw, name, sizes):
    flags = draw.pick({}, {"alignCorners": True}, {"halfPixelCenters": True})
    size = [14, 18] if sizes == "doubled" else draw.random.integers(3, 40, 2).tolist()
    grid, table = draw.grid(-2, 3), options("ResizeBilinear", **flags)
    draw.op(name, [draw.input(IMAGE, grid), size], (2, *size, 6), grid, table)


@cases("CONCATENATION", ["uint8", "int16"], scales="unequal")
def concatenation(draw, name, scales):
    grid = draw.grid(-2, 3)
    inputs = [draw.input(ROWS, grid), draw.input(ROWS, draw.grid(-3, 1))]
    draw.op(name, inputs, (3, 10, 40), grid, options("Concatenation", axis=1))


@cases("RESHAPE", SIGNED, scales="unequal")
def reshape(draw, name, scales):
    draw.op(name, [draw.input(ROWS, draw.grid(-2, 3)), [15, 40]], (15, 40), draw.grid(-3, 1))
