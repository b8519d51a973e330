"""Runs the named graph of ./bytecode on Qualcomm's emulator, in the judges' own environment.

It reads inputs.npz, and fills outputs.npz, whose arrays give the shapes and types.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import onnxruntime_qnn as qnn
from onnx import helper


def ports(arrays):
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]


inputs, outputs = dict(np.load("inputs.npz")), dict(np.load("outputs.npz"))
samples = [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]
node = helper.make_node(
    "EPContext",
    inputs,
    outputs,
    name=sys.argv[1],
    domain="com.microsoft",
    source="QNN",
    embed_mode=1,
    ep_cache_context=Path("bytecode").read_bytes(),
)
model = helper.make_model(
    helper.make_graph([node], "partition", ports(samples[0]), ports(outputs)),
    opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
    ir_version=10,
)
onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
options = onnxruntime.SessionOptions()
options.add_provider_for_devices(
    [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME],
    {"backend_path": qnn.get_qnn_htp_path(), "soc_model": "57", "htp_arch": "75"},
)
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
rows = [session.run(list(outputs), sample) for sample in samples]
np.savez("outputs.npz", **dict(zip(outputs, map(np.stack, zip(*rows, strict=True)), strict=True)))
