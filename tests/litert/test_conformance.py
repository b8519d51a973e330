"""The test models of LiteRT and of ai-edge-quantizer, many of them odd on purpose."""

import numpy as np
import pytest

from harness import CORPUS, KERNELS, XNNPACK, Tool, call, float_weights, infer, samples, sqnr
from isolated import attempt

pytestmark = pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")


def is_text(array):
    return array.dtype.kind in "OS"


def agreement(expected, actual):
    if is_text(expected):
        return np.inf if np.array_equal(expected, actual) else -np.inf
    return sqnr(expected, actual)


def data_and_results(model):
    """Samples on which LiteRT gives finite numbers, and its results for each kind of kernel."""
    for bounds in ({}, {"low": 1, "high": 2}, {"low": 0, "high": 1}):
        data = attempt(samples, model, 16, **bounds)
        if isinstance(data, Exception):
            break
        results = {kernels: attempt(infer, model, data, kernels) for kernels in KERNELS}
        results = {
            k: outputs for k, outputs in results.items() if not isinstance(outputs, Exception)
        }
        if (
            XNNPACK in results
            and data
            and all(is_text(output) or np.isfinite(output).all() for output in results[XNNPACK])
        ):
            return data, results
    return None, {}


def verdict(tool, path, mode, data, expected):
    """Nothing if the model comes out right, or qcast's reason to refuse it."""
    done = call(
        path,
        "-o",
        tool.output,
        "--mode",
        mode,
        *tool.data(data if mode == "static" else None),
        status=None,
    )
    assert done.returncode in (0, 1, 2), f"{path.name} in {mode} mode crashes: {done.stderr}"
    if done.returncode:
        assert done.stderr.startswith("error: ")
        return done.stderr.strip()
    result = tool.output.read_bytes()
    for kernels, wanted in expected.items():
        outputs = attempt(infer, result, data, kernels)
        assert not isinstance(outputs, Exception), f"{path.name} in {mode} mode: {outputs}"
        worst = min(map(agreement, wanted, outputs), default=np.inf)
        assert worst >= 17, f"{path.name} in {mode} mode: {worst:.1f} dB with {kernels}"
    assert not expected or not float_weights(result), (
        f"{path.name} in {mode} mode keeps float weights"
    )
    return None


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
def test_models_come_out_right_or_are_refused(tmp_path, mode):
    paths = sorted(CORPUS.glob("conformance/*/*.tflite"))
    cases = {path: data_and_results(path.read_bytes()) for path in paths}
    runnable = [path for path, (_, expected) in cases.items() if expected]
    refusals, faults = {}, []
    for path, case in cases.items():
        try:
            if (reason := verdict(Tool(tmp_path), path, mode, *case)) and path in runnable:
                refusals[path.name] = reason
        except AssertionError as fault:
            faults.append(str(fault).splitlines()[0])
    print(f"{mode}: LiteRT runs {len(runnable)} of {len(cases)}; refused: {refusals}")
    assert not faults, "\n".join(faults)
    assert len(runnable) > 100
    assert len(refusals) <= 0.05 * len(runnable)
