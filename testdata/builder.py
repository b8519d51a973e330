"""Builds .tflite files with LiteRT's own schema, independently of qcast's writer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

INTEGERS = ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64")
TYPES = {
    np.dtype(name): getattr(schema.TensorType, name.upper())
    for name in ("float32", "float16", "complex64", "bool", *INTEGERS)
}
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
RELU, RELU6 = schema.ActivationFunctionType.RELU, schema.ActivationFunctionType.RELU6


@dataclass(frozen=True)
class Value:
    """A tensor of a graph."""

    index: int
    shape: tuple[int, ...]


def options(table: str, **fields: Any) -> Any:
    """An operator's option table, with fields as the Python schema spells them."""
    result = getattr(schema, f"{table}OptionsT")()
    for name, value in fields.items():
        if not hasattr(result, name):
            raise AttributeError(f"{table}Options has no {name}")
        setattr(result, name, value)
    return result


class Graph:
    """One subgraph. Operands are Values, None where absent, or anything that makes an array."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.index = len(model.proto.subgraphs)
        self.proto = schema.SubGraphT()
        self.proto.tensors, self.proto.operators = [], []
        self.proto.inputs, self.proto.outputs = [], []
        model.proto.subgraphs.append(self.proto)

    def tensor(self, shape: Sequence[int], dtype: Any = "float32", name: str = "") -> Value:
        """A size of -1 is dynamic. `dtype` is NumPy's, or a TensorType."""
        tensor = schema.TensorT()
        tensor.name = name or f"t{self.index}_{len(self.proto.tensors)}"
        tensor.type = dtype if isinstance(dtype, int) else TYPES[np.dtype(dtype)]
        tensor.shape = [abs(size) for size in shape]
        tensor.shapeSignature = list(shape) if -1 in shape else None
        self.proto.tensors.append(tensor)
        return Value(len(self.proto.tensors) - 1, tuple(shape))

    def input(self, shape: Sequence[int], dtype: Any = "float32", name: str = "") -> Value:
        value = self.tensor(shape, dtype, name or f"x{len(self.proto.inputs)}")
        self.proto.inputs.append(value.index)
        return value

    def constant(self, values: Any, dtype: Any = None) -> Value:
        """Without `dtype`, Python's numbers and NumPy's default types become float32 and int32."""
        array = np.asarray(values)
        array = array.astype(
            dtype or {"float64": "float32", "int64": "int32"}.get(array.dtype.name, array.dtype)
        )
        value = self.tensor(array.shape, array.dtype)
        self[value].buffer = self.model.buffer(array.tobytes())
        return value

    def state(self, shape: Sequence[int]) -> Value:
        value = self.tensor(shape)
        self[value].isVariable = True
        return value

    def quantized(self, value: Value, scale: Any, zero_point: Any = 0, axis: int = 0) -> Value:
        parameters = self[value].quantization = schema.QuantizationParametersT()
        parameters.scale = np.ravel(scale).tolist()
        parameters.zeroPoint = np.broadcast_to(zero_point, len(parameters.scale)).tolist()
        parameters.quantizedDimension = axis
        return value

    def add(
        self, name: str, inputs: Sequence[Any], outputs: Sequence[Value], table: Any = None
    ) -> Any:
        """Adds an operator. A name that is no builtin's makes a custom one.

        The `table` of a custom operator is bytes, or a dict for a FlexBuffer.
        """
        op = schema.OperatorT()
        op.opcodeIndex = self.model.code(name)
        op.inputs = [self._operand(value) for value in inputs]
        op.outputs = [value.index for value in outputs]
        kind = type(table).__name__.removesuffix("T")
        if isinstance(table, dict | bytes):
            content = flexbuffers.Dumps(table) if isinstance(table, dict) else table
            op.customOptions = np.frombuffer(content, np.uint8)
        elif hasattr(schema.BuiltinOptions, kind):
            op.builtinOptions, op.builtinOptionsType = table, getattr(schema.BuiltinOptions, kind)
        elif table is not None:
            op.builtinOptions2 = table
            op.builtinOptions2Type = getattr(schema.BuiltinOptions2, kind)
        self.proto.operators.append(op)
        return op

    def op(
        self,
        kind: str,
        inputs: Sequence[Any],
        shape: Sequence[int] | None = None,
        table: Any = None,
        **tensor: Any,
    ) -> Value:
        """Adds an operator with one output, by default shaped like its first input."""
        output = self.tensor(inputs[0].shape if shape is None else shape, **tensor)
        if table is None and kind in ("ADD", "SUB", "MUL", "DIV"):
            table = options(kind.title())
        self.add(kind, inputs, [output], table)
        return output

    def conv(
        self,
        x: Value,
        weights: Any,
        bias: Any,
        stride: int = 1,
        padding: int = SAME,
        activation: int = 0,
        depthwise: bool = False,
        name: str = "",
    ) -> Value:
        """Weights are [O, H, W, I], or [1, H, W, O] if depthwise."""
        fields = {"strideH": stride, "strideW": stride, "padding": padding}
        if depthwise:
            fields["depthMultiplier"] = weights.shape[3] // x.shape[3]
        kind = "DepthwiseConv2D" if depthwise else "Conv2D"
        table = options(kind, fusedActivationFunction=activation, **fields)
        sizes = [
            -1 if size < 0 else (size - (1 if padding == SAME else taps)) // stride + 1
            for size, taps in zip(x.shape[1:3], weights.shape[1:3], strict=True)
        ]
        shape = (x.shape[0], *sizes, weights.shape[3 if depthwise else 0])
        return self.op(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D",
            [x, weights, bias],
            shape,
            table,
            name=name,
        )

    def dense(
        self, x: Value, weights: Any, bias: Any = None, activation: int = 0, name: str = ""
    ) -> Value:
        table = options(
            "FullyConnected", fusedActivationFunction=activation, keepNumDims=len(x.shape) != 2
        )
        return self.op(
            "FULLY_CONNECTED",
            [x, weights, bias],
            (*x.shape[:-1], weights.shape[0]),
            table,
            name=name,
        )

    def output(self, *values: Value) -> "Graph":
        self.proto.outputs += [value.index for value in values]
        return self

    def sign(self, key: str = "serving_default", prefix: str = "") -> "Graph":
        """Adds a signature whose ports are named after their tensors, in sorted order."""
        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, self.index
        for side in ("inputs", "outputs"):
            ports = []
            for index in getattr(self.proto, side):
                port = schema.TensorMapT()
                port.name, port.tensorIndex = prefix + self.proto.tensors[index].name, index
                ports.append(port)
            setattr(signature, side, sorted(ports, key=lambda port: port.name))
        self.model.proto.signatureDefs.append(signature)
        return self

    def __getitem__(self, value: Value) -> Any:
        return self.proto.tensors[value.index]

    def __bytes__(self) -> bytes:
        return bytes(self.model)

    def _operand(self, value: Any) -> int:
        if value is None:
            return -1
        return (value if isinstance(value, Value) else self.constant(value)).index


class Model:
    def __init__(self) -> None:
        self.proto = schema.ModelT()
        self.proto.version = 3
        self.proto.subgraphs, self.proto.operatorCodes, self.proto.signatureDefs = [], [], []
        self.proto.buffers, self.proto.metadata = [schema.BufferT()], []
        self._codes: dict[str, int] = {}

    def buffer(self, data: bytes) -> int:
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(data, np.uint8)
        self.proto.buffers.append(buffer)
        return len(self.proto.buffers) - 1

    def code(self, name: str) -> int:
        if name not in self._codes:
            code = schema.OperatorCodeT()
            code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
            code.version = 2 if name == "BROADCAST_TO" else 1
            if code.builtinCode == schema.BuiltinOperator.CUSTOM:
                code.customCode = name
            self._codes[name] = len(self._codes)
            self.proto.operatorCodes.append(code)
        return self._codes[name]

    def metadata(self, name: str, data: bytes) -> None:
        entry = schema.MetadataT()
        entry.name, entry.buffer = name, self.buffer(data)
        self.proto.metadata.append(entry)

    def __bytes__(self) -> bytes:
        return pack(self.proto)


def pack(proto: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(proto.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def new_graph() -> Graph:
    """The first subgraph of a new model."""
    return Graph(Model())
