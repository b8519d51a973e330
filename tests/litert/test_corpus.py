"""Real models. The scoreboard measures them in full; this guards what it has shown."""

import json

import numpy as np
import pytest

from corpus import corpus_samples
from devices import real_values, run_in_micro
from harness import (
    BUILTIN,
    CORPUS,
    KERNELS,
    XNNPACK,
    closeness,
    float_operators,
    float_weights,
    infer,
    samples,
    sqnr,
)

pytestmark = pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")

# The worst output's SQNR in static, dynamic and weight-only mode, less a margin for few samples.
FLOORS = {
    "resnet8": (26, 23, 23),
    "kws": (27, 24, 24),
    "mnist_lstm": (36, 42, 45),
    "autoencoder": (43, 41, 41),
    "vww": (29, 28, 29),
    "efficientnet_lite0": (21, 17, 17),
    "blazeface": (11, 15, 15),
    "hand_landmark": (12, 1, 1),
    "selfie_segmentation": (5, 10, 12),
    "conformer": (25, 35, 35),
}
MODELS = sorted(CORPUS.glob("models/*.tflite")) if CORPUS else []


def data_for(name, split, count):
    """The corpus's samples, or random ones for a model that has none."""
    bounds = {} if name == "conformer" else {"low": 0, "high": 100}
    model = (CORPUS / "models" / f"{name}.tflite").read_bytes()
    return corpus_samples(CORPUS, name, split, count) or samples(model, 2, len(split), **bounds)


def worst(expected, actual):
    return min(sqnr(wanted, got) for wanted, got in zip(expected, actual, strict=True))


@pytest.mark.parametrize("name", FLOORS)
def test_our_float_outputs_match(tool, name):
    path = CORPUS / "models" / f"{name}.tflite"
    data = data_for(name, "evaluation", 8)
    assert worst(infer(path.read_bytes(), data), tool.run(path, data).values()) > 80


@pytest.mark.parametrize("name", FLOORS)
@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
def test_quantized_models_run(tool, name, mode):
    path = CORPUS / "models" / f"{name}.tflite"
    strict = mode == "static" and name != "conformer"
    data = data_for(name, "calibration", 48) if mode == "static" else None
    result = tool.quantize(path, data, "--mode", mode, *["--strict"] * strict)
    assert not float_weights(result)
    assert not strict or not float_operators(result)
    data = data_for(name, "evaluation", 32)
    expected = infer(path.read_bytes(), data)
    floor = FLOORS[name][["static", "dynamic", "weight-only"].index(mode)]
    for kernels in KERNELS:
        assert worst(expected, infer(result, data, kernels)) > floor


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_optimize_keeps_the_outputs(tool, path):
    data = data_for(path.stem, "evaluation", 4)
    assert closeness(path.read_bytes(), tool.optimize(path), data, kernels=[XNNPACK]) > 80


@pytest.mark.parametrize("name", ["resnet8_int8", "kws_int8", "mobilenet_v1_uint8_with_metadata"])
def test_quantized_models_are_not_quantized_twice(tool, name):
    path = CORPUS / "models" / f"{name}.tflite"
    data = data_for(name, "evaluation", 2)
    result = tool.quantize(path, data)
    assert "nothing was quantized" in result.warnings
    assert np.array_equal(infer(result, data, BUILTIN), infer(path.read_bytes(), data, BUILTIN))


@pytest.mark.parametrize(
    "case", sorted(CORPUS.glob("field/*/")) if CORPUS else [], ids=lambda p: p.name
)
def test_field_reports_come_out_right(tool, case):
    wanted = json.loads((case / "case.json").read_text())
    model, seen = (case / "model.tflite").read_bytes(), case / "calibration.npz"
    result = tool.quantize(model, seen, *wanted["flags"])
    data = dict(np.load(case / "evaluation.npz"))
    in_micro = wanted["runtime"] == "micro"
    actual = real_values(result, run_in_micro(result, data)) if in_micro else infer(result, data)
    assert min(map(sqnr, infer(model, data), actual)) >= wanted["min_sqnr_db"]
    assert len(bytes(result)) <= wanted.get("max_bytes", len(model))
