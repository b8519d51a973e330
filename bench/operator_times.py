"""Times LiteRT's operators on one core, and prints the `times` of its profile.

    .venv/bin/python bench/operator_times.py

Each operator runs in each form at several sizes. The terms of targets/timing.h are then fitted for
the least relative error. Run it on a quiet machine.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from common import PROGRAM, ROOT, Json

sys.path.append(str(ROOT / "testdata"))
from builder import SAME, TYPES, Graph, Value, new_graph, options

# Copies of the operator in one model. They spread the cost of a call, and fill the caches as a
# network's other layers do.
COPIES, COPIES_IF_SMALL = 4, 32
# A shared machine is slow for seconds at a time, so each case keeps the best of several passes.
PASSES = 3
TERMS = ("call", "read", "write", "mac", "window", "weight")
TILES = (1, 8, 16, 32)
IMAGES = [(1, 1, 1, 64), (1, 96, 96, 8), (1, 64, 64, 16), (1, 56, 56, 72), (1, 28, 28, 24)]
IMAGES += [(1, 28, 28, 128), (1, 14, 14, 240), (1, 7, 7, 576), (1, 96, 96, 32), (1, 128, 128, 16)]
SQUARES = [(32, 16), (16, 32), (56, 64), (28, 128), (14, 256), (7, 512)]  # Sizes and channels.
ROWS = [(1, 1, 64), (1, 1, 640), (1, 1, 1280), (1, 16, 128), (1, 128, 384), (1, 64, 768)]
LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
RANDOM = np.random.default_rng(0)


class Builder:
    """Makes operands in one form."""

    def __init__(self, form: str) -> None:
        self.graph: Graph = new_graph()
        self.is_narrow = form == "int4"
        self.form = "int8" if self.is_narrow else form
        self.is_integer = self.form in ("int8", "int16")

    def typed(self, value: Value, scale: float = 0.05, zero_point: int = 0) -> Value:
        if self.is_integer:
            self.graph[value].type = TYPES[np.dtype(self.form)]
            self.graph.quantized(value, scale, zero_point)
        return value

    def like(self, shape: Sequence[int]) -> Value:
        return self.typed(self.graph.input(shape))

    def weights(self, *shape: int, axis: int | None = 0) -> Value:
        if self.form == "float":
            return self.graph.constant(RANDOM.normal(size=shape))
        codes = self.graph.constant(RANDOM.integers(-99, 99, shape).astype("int8"))
        if self.is_narrow:
            self.graph[codes].type = schema.TensorType.INT4
            self.graph[codes].buffer = self.graph.model.buffer(
                bytes((int(np.prod(shape)) + 1) // 2)
            )
        return self.graph.quantized(
            codes, [0.01] * (1 if axis is None else shape[axis]), 0, axis or 0
        )

    def slopes(self, size: int) -> Value:
        return self.typed(self.graph.constant(np.ones(size, self.form.replace("float", "f4"))))

    def bias(self, size: int, wide: bool = False) -> Value:
        if not self.is_integer:
            return self.graph.constant(np.ones(size))
        value = self.graph.constant(np.ones(size * (2 if wide else 1), "int32"))
        self.graph[value].shape = [size]
        self.graph[value].type = TYPES[np.dtype("int64" if wide else "int32")]
        return self.graph.quantized(value, [0.05 * 0.01] * size)


@dataclass
class Case:
    shape: Sequence[int]
    build: Callable[[Builder, Value], Value]


@dataclass
class Run:
    graph: Graph
    model: bytes
    copies: int
    nanoseconds: float = np.inf  # Of one copy.
    is_taken: bool = False


def plain(
    name: str,
    table: Any = None,
    operands: Callable[[Builder, Value], list[Any]] = lambda b, x: [],
    result: Callable[[Sequence[int]], Sequence[int]] = lambda shape: shape,
) -> list[Case]:
    def build(b: Builder, x: Value) -> Value:
        y = b.graph.op(name, [x, *operands(b, x)], result(x.shape), table)
        if name not in ("LOGISTIC", "SOFTMAX", "TANH"):
            return b.typed(y)
        if b.form == "int16":
            return b.typed(y, 2**-15)
        return b.typed(y, 2**-7) if name == "TANH" else b.typed(y, 2**-8, -128)

    return [Case(shape, build) for shape in IMAGES]


def convolution(taps: int, stride: int, outputs: int | None) -> Callable[[Builder, Value], Value]:
    """Depthwise without `outputs`."""

    def build(b: Builder, x: Value) -> Value:
        depth = x.shape[3]
        if outputs is None:
            weights, bias = (
                b.weights(1, taps, taps, depth, axis=3),
                b.bias(depth, b.form == "int16"),
            )
        else:
            weights, bias = b.weights(outputs, taps, taps, depth), b.bias(outputs)
        return b.typed(b.graph.conv(x, weights, bias, stride, depthwise=outputs is None), 0.5)

    return build


def dense(outputs: int) -> Callable[[Builder, Value], Value]:
    return lambda b, x: b.typed(
        b.graph.dense(x, b.weights(outputs, x.shape[-1]), b.bias(outputs)), 0.5
    )


def transposed(b: Builder, x: Value) -> Value:
    shape = (1, 2 * x.shape[1], 2 * x.shape[2], max(x.shape[3] // 4, 1))
    table = options("TransposeConv", strideH=2, strideW=2, padding=SAME)
    operands = [list(shape), b.weights(shape[3], 3, 3, x.shape[3]), x, b.bias(shape[3])]
    return b.typed(b.graph.op("TRANSPOSE_CONV", operands, shape, table), 0.5)


def product(b: Builder, x: Value) -> Value:
    other = b.like((x.shape[0], x.shape[2], x.shape[1]))
    shape = (*x.shape[:2], x.shape[1])
    return b.typed(b.graph.op("BATCH_MATMUL", [x, other], shape, options("BatchMatMul")), 0.5)


def quantize(b: Builder, x: Value) -> Value:
    """Casts to int8 are mostly from float, and those to int16 from int8."""
    if b.form == "int8":
        return b.typed(b.graph.op("QUANTIZE", [b.graph.input(x.shape)]))
    codes = b.graph.quantized(b.graph.input(x.shape, "int8"), 0.1)
    return b.typed(b.graph.op("QUANTIZE", [codes]))


def all_cases() -> Iterator[tuple[str, list[Case]]]:
    layers = [Case(shape, convolution(1, 1, n)) for shape in IMAGES for n in (16, 32, 72, 144)]
    layers += [Case((1, 1, 1, depth), convolution(1, 1, depth // 4)) for depth in (240, 1152)]
    layers += [Case((1, 128, 128, 3), convolution(3, 2, n)) for n in (8, 16, 32)]
    layers += [Case((1, n, n, d), convolution(3, 1, d)) for n, d in SQUARES]
    yield "CONV_2D", layers
    kernels = ((1, 1), (3, 1), (3, 2), (5, 1))
    yield "DEPTHWISE_CONV_2D", [Case(s, convolution(*k, None)) for s in IMAGES for k in kernels]
    yield "FULLY_CONNECTED", [Case(shape, dense(n)) for shape in ROWS for n in (16, 128, 1000)]
    yield "TRANSPOSE_CONV", [Case(shape, transposed) for shape in IMAGES]
    yield "BATCH_MATMUL", [Case(s, product) for s in ((1, 4, 16), (4, 64, 32), (12, 128, 64))]
    yield "QUANTIZE", [Case(shape, quantize) for shape in IMAGES]
    yield "DEQUANTIZE", [Case(s, lambda b, x: b.graph.op("DEQUANTIZE", [x])) for s in IMAGES]

    def same(b: Builder, x: Value) -> list[Any]:
        return [b.like(x.shape)]

    def by_channel(b: Builder, x: Value) -> list[Any]:
        return [b.like(x.shape[-1:])]

    for name in ("ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"):
        yield name, plain(name, None, same) + plain(name, None, by_channel)
    yield "PRELU", plain("PRELU", None, lambda b, x: [b.slopes(x.shape[-1])])
    unary = "ABS ELU EXP HARD_SWISH LOG LOGISTIC NEG RELU RELU6 RELU_N1_TO_1 RSQRT SQRT SQUARE TANH"
    for name in unary.split():
        yield name, plain(name)
    yield "GELU", plain("GELU", options("Gelu"))
    yield "LEAKY_RELU", plain("LEAKY_RELU", options("LeakyRelu", alpha=0.1))
    yield "SOFTMAX", plain("SOFTMAX", options("Softmax", beta=1.0))
    for name in ("MEAN", "SUM", "REDUCE_MAX"):
        table = options("Reducer", keepDims=True)
        yield name, plain(name, table, lambda b, x: [[1, 2]], lambda s: (1, 1, 1, s[3]))
    for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D"):
        table = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2, padding=SAME)
        yield name, plain(name, table, result=lambda s: (1, -(-s[1] // 2), -(-s[2] // 2), s[3]))
    for name in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"):
        table = options(name.title().replace("_", ""))
        yield name, plain(name, table, lambda b, x: [[2 * x.shape[1]] * 2], doubled)
    sizes = [[0, 0], [0, 0], [0, 0], [0, 8]]
    yield "PAD", plain("PAD", None, lambda b, x: [sizes], lambda s: (*s[:3], s[3] + 8))
    yield "RESHAPE", plain("RESHAPE", None, lambda b, x: [flat(x.shape)], flat)
    order = [0, 3, 1, 2]
    yield (
        "TRANSPOSE",
        plain("TRANSPOSE", None, lambda b, x: [order], lambda s: [s[i] for i in order]),
    )
    table = options("Concatenation", axis=3)
    yield "CONCATENATION", plain("CONCATENATION", table, same, lambda s: (*s[:3], 2 * s[3]))
    yield "*", plain("SLICE", None, lambda b, x: [[0] * 4, halved(x.shape)], halved)


def doubled(shape: Sequence[int]) -> list[int]:
    return [1, 2 * shape[1], 2 * shape[2], shape[3]]


def flat(shape: Sequence[int]) -> list[int]:
    return [1, shape[1] * shape[2], shape[3]]


def halved(shape: Sequence[int]) -> list[int]:
    return [*shape[:3], shape[3] // 2]


def nanoseconds(model: bytes) -> tuple[float, bool]:
    """Of one run, and whether the delegate took part."""
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        values = RANDOM.uniform(10, 60, port["shape"])
        interpreter.set_tensor(port["index"], values.astype(port["dtype"]))
    times: list[float] = []
    while len(times) < 3 or sum(times) < 2e6:
        start = time.perf_counter_ns()
        interpreter.invoke()
        times.append(time.perf_counter_ns() - start)
    names = {op["op_name"] for op in interpreter._get_ops_details()}
    return min(times), "DELEGATE" in names


def counts(name: str, graph: Graph, tile: int) -> list[float]:
    """What each of the terms is multiplied by, for the graph's first operator."""
    op, tensors = graph.proto.operators[0], graph.proto.tensors
    inputs, shape = [tensors[i] for i in op.inputs if i >= 0], tensors[op.outputs[0]].shape
    sizes = [float(np.prod(tensor.shape)) for tensor in inputs]
    results, weights, macs = float(np.prod(shape)), 0.0, 0.0
    if name.endswith(("CONV_2D", "CONV", "CONNECTED")):
        weights = sizes[1]
        macs = weights * np.prod((inputs[2].shape if name == "TRANSPOSE_CONV" else shape)[:-1])
    elif name == LSTM:
        weights = 8 * sizes[1]
        macs = weights * shape[1]
    elif name == "BATCH_MATMUL":
        macs = results * inputs[0].shape[-1]
    by_rows = macs > 0 or any(1 < size == shape[-1] < results for size in sizes)
    padding = -(-shape[-1] // tile) * tile / shape[-1] if by_rows else 1
    values = sum(size for size, tensor in zip(sizes, inputs, strict=True) if not tensor.buffer)
    has_window = name == "CONV_2D" and np.prod(inputs[1].shape[1:3]) > 1
    macs *= padding
    return [1, values, results * padding, macs, macs * has_window, weights]


def fit(name: str, runs: list[Run]) -> Json:
    """The terms, none negative, with the least squared relative error."""
    times = np.array([run.nanoseconds for run in runs])
    best: tuple[float, Json] = (np.inf, {})
    for tile in TILES:
        all_rows = np.array([counts(name, run.graph, tile) for run in runs])
        for used in itertools.product((0, 1), repeat=len(TERMS)):
            rows, predicted = all_rows * used, times
            # Against the geometric mean, too much counts as much as too little.
            for _ in range(4):
                scale = np.sqrt(times * predicted)
                terms = np.linalg.lstsq(rows / scale[:, None], times / scale)[0]
                predicted = np.maximum(rows @ terms, 1)
            error = np.sum(np.log(predicted / times) ** 2)
            if terms.min() > -1e-9 and error < 0.98 * best[0]:
                found = {
                    k: float(f"{v:.2g}") for k, v in zip(TERMS, terms, strict=True) if v > 1e-6
                }
                best = error, found | ({"tile": tile} if tile > 1 else {})
    return best[1] | ({} if runs[-1].is_taken else {"declined": True})


def prepare(form: str, case: Case) -> Run:
    builder = Builder(form)
    x = builder.like(case.shape)
    copies = COPIES_IF_SMALL if np.prod(case.shape) < 2000 else COPIES
    builder.graph.output(*(case.build(builder, x) for _ in range(copies)))
    return Run(builder.graph, bytes(builder.graph), copies)


def recurrent(form: str, steps: int, cells: int) -> Run:
    """qcast itself makes the integer forms, which have many scales."""
    graph = new_graph()
    inputs: list[Any] = [graph.input((1, steps, cells))]
    inputs += [RANDOM.normal(size=(cells, cells)) / cells for _ in range(8)] + [None] * 3
    inputs += [np.ones(cells)] * 4 + [None] * 2 + [graph.state((1, cells)) for _ in range(2)]
    table = options("UnidirectionalSequenceLSTM", fusedActivationFunction=4)  # TANH
    graph.output(graph.op(LSTM, inputs + [None] * 4, table=table))
    if form == "float":
        return Run(graph, bytes(graph), 1)
    with tempfile.TemporaryDirectory() as folder:
        model, data, result = (Path(folder, name) for name in ("in.tflite", "x.npy", "out.tflite"))
        model.write_bytes(bytes(graph))
        np.save(data, RANDOM.normal(size=(8, steps, cells)).astype("float32"))
        flags = ["--mode=dynamic"] if form == "hybrid" else ["--io=int8", f"--data={data}"]
        subprocess.run([PROGRAM, model, "-o", result, *flags], check=True, capture_output=True)
        return Run(graph, result.read_bytes(), 1)


def main() -> None:
    runs: dict[tuple[str, str], list[Run]] = {}
    for name, cases in all_cases():
        forms = ["int8", "int16"] if name.endswith("QUANTIZE") else ["float", "int8", "int16"]
        forms += ["hybrid"] * (name in ("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"))
        forms += ["int4"] * name.endswith("CONV_2D")
        runs |= {(name, form): [prepare(form, case) for case in cases] for form in forms}
    for form in ("float", "int8", "hybrid"):
        runs[LSTM, form] = [recurrent(form, n, cells) for n in (8, 32) for cells in (16, 64, 256)]
    empty = new_graph()
    idle = nanoseconds(bytes(empty.output(empty.input([1]))))[0]
    for _, key in itertools.product(range(PASSES), list(runs)):
        try:
            for run in runs.get(key, []):
                total, run.is_taken = nanoseconds(run.model)
                run.nanoseconds = min(run.nanoseconds, max(total - idle, idle) / run.copies)
        except (RuntimeError, ValueError):
            del runs[key]  # LiteRT lacks that form.
    times: Json = {}
    for name, form in sorted(runs):
        times.setdefault(name, {})[form] = fit(name, runs[name, form])
    lines = [f'    "{name}": {json.dumps(forms)}' for name, forms in times.items()]
    print('  "times": {', ",\n".join(lines), "  }", sep="\n")


if __name__ == "__main__":
    main()
