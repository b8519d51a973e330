"""The judges of device targets: the real TFLite Micro, and Arm's compiler Vela."""

import json
import os
from collections import Counter

import numpy as np
from ethosu.vela import vela
from tflite_micro import runtime

from harness import call, feed, load, operators
from isolated import attempt

ARENA_BYTES = 1 << 21


def _in_child(function, *arguments):
    """Both judges may abort, and Vela keeps state from one model to the next."""
    result = attempt(function, *arguments)
    if isinstance(result, Exception):
        raise result
    return result


def _run_in_micro(model, data):
    coder, results = load(model), []
    for sample in zip(*data.values(), strict=True):
        feed(coder, [np.asarray(value) for value in sample])
        micro = runtime.Interpreter.from_bytes(model, arena_size=ARENA_BYTES)
        for position, detail in enumerate(coder.get_input_details()):
            micro.set_input(coder.get_tensor(detail["index"]), position)
        micro.invoke()
        results.append([micro.get_output(i) for i in range(len(coder.get_output_details()))])
    return [np.stack(column) for column in zip(*results, strict=True)]


def run_in_micro(model, data):
    """Each raw output over all samples, each from a fresh interpreter."""
    return _in_child(_run_in_micro, bytes(model), data)


def fits_in_micro(model, arena_bytes):
    """Whether Micro allocates the model's tensors in such an arena."""

    def allocate():
        runtime.Interpreter.from_bytes(bytes(model), arena_size=arena_bytes)

    return attempt(allocate) is None


def real_values(model, outputs):
    types = (detail["quantization"] for detail in load(model).get_output_details())
    return [
        (codes.astype(float) - zero_point) * scale if scale else codes
        for codes, (scale, zero_point) in zip(outputs, types, strict=True)
    ]


def _compile(model, folder):
    os.chdir(folder)
    (folder / "npu.tflite").write_bytes(model)
    flags = ["--accelerator-config", "ethos-u55-128", "--output-dir", str(folder)]
    assert vela.main(["npu.tflite", *flags]) == 0, "Vela fails"
    return (folder / "npu_vela.tflite").read_bytes()


def left_on_cpu(model, folder):
    """The operators that Vela does not move into its custom operator."""
    left = operators(_in_child(_compile, bytes(model), folder))
    del left["CUSTOM"]
    return left


def inspect(tool, model, *flags):
    return json.loads(call("inspect", tool.save(model, "seen.tflite"), "--json", *flags).stdout)


def unsupported(tool, model, target):
    """The operators that `inspect` says would not run on the target itself."""
    verdict = inspect(tool, model, "--target", target)["target"]
    return Counter(op["type"] for op in verdict["unsupported"])
