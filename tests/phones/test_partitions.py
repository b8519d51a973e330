"""The partitions that qcast predicts, beside the accelerators' own, on the conformance models."""

import json

import pytest

from harness import CORPUS, call, samples
from isolated import attempt
from judges import JUDGES

pytestmark = pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")


def quantized(tool, path, target):
    """None if there can be no samples, or if qcast refuses."""
    data = attempt(samples, path.read_bytes(), 4, low=0, high=1)
    if isinstance(data, Exception) or not data:
        return None
    flags = ("--target", target, "--effort", "fast", "--min-sqnr", 0)
    done = call(path, "-o", tool.output, *tool.data(data), *flags, status=None)
    return None if done.returncode else tool.output


def prediction(path, target):
    """The partitions, and the operators that the accelerator leaves. None if qcast refuses."""
    done = call("inspect", path, "--target", target, "--json", status=None)
    if done.returncode:
        return None
    found = json.loads(done.stdout)["target"]
    return found["partitions"], sum(op["outcome"] != "fails" for op in found["unsupported"])


@pytest.mark.parametrize("form", ["as they are", "quantized"])
@pytest.mark.parametrize("target", JUDGES)
def test_the_predictions_are_right(tool, target, form):
    judged, wrong = 0, {}
    for source in sorted(CORPUS.glob("conformance/*/*.tflite")):
        path = quantized(tool, source, target) if form == "quantized" else source
        if path is None:
            continue
        verdict = JUDGES[target](path.read_bytes(), tool.folder)
        # Qualcomm's tool also fails when it takes nothing, and has then said so.
        if not verdict.loads and not verdict.on_cpu:
            continue
        judged += 1
        predicted = prediction(path, target)
        if predicted != (verdict.partitions, verdict.on_cpu):
            wrong[source.stem] = f"{predicted}, not {(verdict.partitions, verdict.on_cpu)}"
    print(f"{target}, {form}: {judged - len(wrong)} of {judged} are right; {wrong}")
    assert judged > 90
    assert len(wrong) <= 0.05 * judged, wrong
