"""Runs the `quantize` program, and judges what it writes in stock LiteRT."""

import json
import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("QCAST_PROGRAM", ROOT / "build" / "quantize")
EXAMPLE = ROOT / "testdata" / "fashion_mnist"
CORPUS = Path(os.environ["QCAST_CORPUS"]) if "QCAST_CORPUS" in os.environ else None

NO_FLOOR = ("--min-sqnr", 0)
RAW = ("--std", 1)  # For pixels.

XNNPACK, BUILTIN = OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
KERNELS = (XNNPACK, BUILTIN)
OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPES = {code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()}


def call(*arguments, status=0, **options):
    command = [str(word) for word in (PROGRAM, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert status is None or done.returncode == status, (
        f"{command}: {done.returncode}\n{done.stderr}"
    )
    return done


def load(model, kernels=BUILTIN):
    return Interpreter(
        model_content=bytes(model), num_threads=1, experimental_op_resolver_type=kernels
    )


def feed(interpreter, sample):
    """Sets the inputs, in order, from real values."""
    details = interpreter.get_input_details()
    for detail, value in zip(details, sample, strict=True):
        if value.size != np.prod(detail["shape"]) or value.ndim == len(detail["shape"]):
            interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for detail, value in zip(interpreter.get_input_details(), sample, strict=True):
        scale, zero_point = detail["quantization"]
        if scale and value.dtype != detail["dtype"]:
            limits = np.iinfo(detail["dtype"])
            value = np.clip(
                np.round(value / np.float32(scale)) + zero_point, limits.min, limits.max
            )
        interpreter.set_tensor(
            detail["index"], value.astype(detail["dtype"]).reshape(detail["shape"])
        )


def infer(model, data, kernels=XNNPACK, *, raw=False, keep_state=False):
    """Each output over all samples. `data` has an array of samples for each input, in order."""
    interpreter, results = None, []
    is_stateful = any(
        name.startswith(("VAR_HANDLE", "RANDOM_", "MULTINOMIAL")) for name in operators(model)
    )
    for sample in zip(*data.values(), strict=True):
        if interpreter is None or (is_stateful and not keep_state):
            interpreter = load(model, kernels)
        feed(interpreter, [np.asarray(value) for value in sample])
        if not keep_state:
            interpreter.reset_all_variables()
        interpreter.invoke()
        row = []
        for detail in interpreter.get_output_details():
            value, (scale, zero_point) = (
                interpreter.get_tensor(detail["index"]),
                detail["quantization"],
            )
            row.append(value if raw or not scale else (value.astype(float) - zero_point) * scale)
        results.append(row)
    return [np.stack(column) for column in zip(*results, strict=True)]


def sqnr(expected, actual):
    expected = np.asarray(expected, float)
    noise = np.sum((expected - np.reshape(actual, expected.shape)) ** 2)
    if noise == 0:
        return np.inf
    return np.nan_to_num(10 * np.log10(max(np.sum(expected**2), 1e-300) / noise), nan=-np.inf)


def closeness(model, result, data, part=np.s_[...], kernels=KERNELS, **options):
    """The worst SQNR of any output, with XNNPACK and without."""
    expected = infer(model, data, kernels[-1], **options)
    return min(
        sqnr(wanted[part], got[part])
        for kernel in kernels
        for wanted, got in zip(expected, infer(result, data, kernel, **options), strict=True)
    )


def samples(model, count=32, seed=0, low=None, high=None):
    """Normal values, or uniform ones between the bounds, for each input."""
    random, data = np.random.default_rng(seed), {}
    for position, detail in enumerate(load(model).get_input_details()):
        shape, dtype = (count, *detail["shape"]), detail["dtype"]
        if dtype != np.float32:
            values = random.integers(low or 0, high or 2, shape)
        else:
            values = random.normal(size=shape) if low is None else random.uniform(low, high, shape)
        data[detail["name"] or f"input_{position}"] = values.astype(dtype)
    return data


def parse(model):
    return schema.ModelT.InitFromPackedBuf(bytes(model), 0)


def each_operator(model):
    """Each operator's name, with the tensors of its inputs and of its outputs."""
    proto = parse(model)
    for graph in proto.subgraphs:
        for op in graph.operators or []:
            code = proto.operatorCodes[op.opcodeIndex]
            name = OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)]
            sides = ([] if ids is None else ids for ids in (op.inputs, op.outputs))
            yield name, *([graph.tensors[i] if i >= 0 else None for i in ids] for ids in sides)


def operators(model):
    return Counter(name for name, _, _ in each_operator(model))


def float_operators(model):
    return Counter(
        name
        for name, _, outputs in each_operator(model)
        if name not in ("QUANTIZE", "DEQUANTIZE")
        and any(TYPES[t.type] == "float32" for t in outputs)
    )


def constants(model):
    """Each constant's tensor and bytes."""
    proto = parse(model)
    return [
        (tensor, bytes(proto.buffers[tensor.buffer].data))
        for graph in proto.subgraphs
        for tensor in graph.tensors or []
        if proto.buffers[tensor.buffer].data is not None
    ]


def _only_subsamples(proto, name, inputs):
    if name != "DEPTHWISE_CONV_2D" or list(inputs[1].shape[:3]) != [1, 1, 1]:
        return False
    ones = np.ones(inputs[1].shape[3], np.float32).view(np.uint8)
    return np.array_equal(proto.buffers[inputs[1].buffer].data, ones)


def float_weights(model):
    """The operators that read their weights from a float32 constant."""
    proto = parse(model)
    layers = (
        "CONV_2D",
        "FULLY_CONNECTED",
        "TRANSPOSE_CONV",
        "BATCH_MATMUL",
        "CONV_3D",
        "CONV_3D_TRANSPOSE",
        "RNN",
        "LSTM",
        "SVDF",
        "LOOKUP",
    )
    return [
        name
        for name, inputs, _ in each_operator(model)
        if name.endswith(layers)
        and not _only_subsamples(proto, name, inputs)
        and any(
            t and TYPES[t.type] == "float32" and proto.buffers[t.buffer].data is not None
            for t in inputs[1:3][: 2 if "LSTM" in name else 1]
        )
    ]


def form(tensor):
    """Its type, with the size of its blocks or the number of its scales: int4/b32, int8/10."""
    parameters, name = tensor.quantization, TYPES[tensor.type]
    if parameters is not None and parameters.details is not None:
        return f"{name}/b{parameters.details.blockSize}"
    has_scales = parameters is not None and parameters.scale is not None
    return f"{name}/{len(parameters.scale)}" if has_scales and len(parameters.scale) else name


def matrix_forms(model):
    """The form of each constant of rank 2 or more that an operator reads, in their order."""
    buffers = parse(model).buffers
    return [
        form(tensor)
        for _, inputs, _ in each_operator(model)
        for tensor in inputs
        if tensor
        and tensor.shape is not None
        and len(tensor.shape) > 1
        and (buffers[tensor.buffer].data is not None or buffers[tensor.buffer].offset > 1)
    ]


def tensor_named(model, name):
    (tensor,) = (t for t in parse(model).subgraphs[0].tensors if t.name == name.encode())
    return tensor


def quantized_range(model, name):
    parameters = tensor_named(model, name).quantization
    return tuple((np.array([-128, 127]) - parameters.zeroPoint[0]) * parameters.scale[0])


@dataclass
class Result:
    content: bytes
    summary: dict
    text: str

    def __bytes__(self):
        return self.content

    @property
    def warnings(self):
        return "\n".join(self.summary["warnings"])


class Tool:
    """The program's commands, on files in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.output = folder / "output"

    def save(self, model, name="model.tflite"):
        if isinstance(model, Path):
            return model
        (self.folder / name).write_bytes(bytes(model))
        return self.folder / name

    def data(self, data, name="data.npz"):
        """The flag for a dict of arrays, a path, or nothing."""
        if isinstance(data, dict):
            np.savez(self.folder / name, **data)
            data = self.folder / name
        return [] if data is None else ["--data", data]

    def quantize(self, model, data=None, *flags):
        summary = self.folder / "summary.json"
        done = call(
            self.save(model), "-o", self.output, "--json", summary, *self.data(data), *flags
        )
        return Result(self.output.read_bytes(), json.loads(summary.read_text()), done.stdout)

    def refusal(self, model, data=None, *flags, status=1):
        """The message of a main job that must fail, and leave the output as it was."""
        self.output.write_text("precious")
        arguments = [self.save(model), "-o", self.output, *self.data(data), *flags]
        before = sorted(self.folder.iterdir())
        done = call(*arguments, status=status)
        assert self.output.read_text() == "precious"
        assert sorted(self.folder.iterdir()) == before
        assert done.stdout == ""
        return done.stderr

    def run(self, model, data, *flags):
        call("run", self.save(model), "-o", self.output, *self.data(data), *flags)
        with np.load(self.output) as arrays:
            return dict(arrays)

    def optimize(self, model, *flags):
        call("optimize", self.save(model), "-o", self.output, *flags)
        return self.output.read_bytes()

    def compare(self, model, result, data, *flags):
        models = self.save(model), self.save(result, "quantized.tflite")
        return json.loads(call("compare", *models, *self.data(data), "--json", "-", *flags).stdout)

    def calibrate(self, model, data, *flags, name="ranges.json"):
        call("calibrate", self.save(model), "-o", self.folder / name, *self.data(data), *flags)
        return self.folder / name


def blocks(page, language):
    """The fenced blocks of a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def build_the_manuals_program(folder, *flags):
    """The program of docs/cpp.md, against an installed qcast."""
    for name, language in (("main.cc", "cpp"), ("CMakeLists.txt", "cmake")):
        (folder / name).write_text(blocks(ROOT / "docs/cpp.md", language)[0])
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build", *flags], check=True)
    subprocess.run(["cmake", "--build", folder / "build"], check=True)
    return folder / "build" / "tiny"
