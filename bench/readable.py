"""Rewrites a model into an equal one that the peers can quantize. qcast gets the original."""

from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils


def fold_fp16(model: schema.ModelT) -> None:
    """Neither peer quantizes a float16 constant behind a DEQUANTIZE."""
    graph = model.subgraphs[0]
    halves = {i: t for i, t in enumerate(graph.tensors) if t.type == schema.TensorType.FLOAT16}
    for cast in (one for one in graph.operators if one.inputs[0] in halves):
        values = np.frombuffer(model.buffers[halves[cast.inputs[0]].buffer].data, np.float16)
        graph.tensors[cast.outputs[0]].buffer = len(model.buffers)
        model.buffers.append(schema.BufferT(values.astype(np.float32).view(np.uint8)))
    graph.operators = [one for one in graph.operators if one.inputs[0] not in halves]
    # Emptied and not removed, so that the other tensors keep their numbers.
    for tensor in halves.values():
        model.buffers[tensor.buffer].data = None
        tensor.type, tensor.shape, tensor.buffer = schema.TensorType.INT32, [0], 0


def update_codes(model: schema.ModelT) -> None:
    """ai-edge-quantizer reads only the newer field of a code. Unused codes go."""
    numbers: dict[int, int] = {}
    for graph in model.subgraphs:
        for operator in graph.operators:
            operator.opcodeIndex = numbers.setdefault(operator.opcodeIndex, len(numbers))
    model.operatorCodes = [model.operatorCodes[number] for number in numbers]
    for code in model.operatorCodes:
        code.builtinCode = code.builtinCode or code.deprecatedBuiltinCode


def signature(graph: schema.SubGraphT) -> schema.SignatureDefT:
    def ports(tensors: list[int]) -> list[schema.TensorMapT]:
        return [schema.TensorMapT(graph.tensors[i].name, int(i)) for i in tensors]

    return schema.SignatureDefT(ports(graph.inputs), ports(graph.outputs), "serving_default")


def write_for_peers(source: Path, copy: Path) -> None:
    model = flatbuffer_utils.read_model(str(source))
    fold_fp16(model)
    update_codes(model)
    # ai-edge-quantizer calibrates through a signature.
    model.signatureDefs = model.signatureDefs or [signature(model.subgraphs[0])]
    # With this entry, TensorFlow leaves every weight in float.
    model.metadata = [m for m in model.metadata or [] if m.name != b"keep_stablehlo_constant"]
    flatbuffer_utils.write_model(model, str(copy))
