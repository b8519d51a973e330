"""--runtime-version, judged by TensorFlow Lite 2.14."""

import subprocess

import numpy as np
import pytest

from harness import float_weights, infer, samples, sqnr
from judges import HOME
from operator_cases import CASES

RUN = """
import numpy as np
from tflite_runtime.interpreter import Interpreter
model = Interpreter("output")
model.allocate_tensors()
for detail, values in zip(model.get_input_details(), np.load("data.npz").values()):
    model.set_tensor(detail["index"], values[0])
model.invoke()
np.save("result.npy", model.get_tensor(model.get_output_details()[0]["index"]))
"""
# Those with weights, and those whose integer kernels came later.
NAMES = "CONV_2D TRANSPOSE_CONV FULLY_CONNECTED EMBEDDING_LOOKUP PRELU GELU SUM TILE"
FIRST_CASES = {case.name: case for case in reversed(CASES) if case.name in NAMES.split()}


def runs_in_2_14(tool, case, *flags):
    data = samples(case.model, 8, **case.bounds)
    result = tool.quantize(case.model, data, "--effort", "fast", "--min-sqnr", 0, *flags)
    command = [HOME / "older/bin/python", "-c", RUN]
    if subprocess.run(command, cwd=tool.folder, capture_output=True).returncode:
        return False
    return sqnr(infer(result, data)[0][0], np.load(tool.folder / "result.npy")) > 25


@pytest.mark.parametrize("name", FIRST_CASES)
def test_a_capped_model_runs(tool, name):
    case, forms = FIRST_CASES[name], [("--activations", "int8"), ("--activations", "int16")]
    if float_weights(case.model):
        forms += [("--mode", "dynamic"), ("--mode", "dynamic", "--weights", "int4")]
    assert not all(runs_in_2_14(tool, case, *flags) for flags in forms)
    for flags in forms:
        assert runs_in_2_14(tool, case, *flags, "--runtime-version", "2.14"), flags
