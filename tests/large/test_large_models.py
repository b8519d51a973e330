"""Models that are too large for CI. QCAST_LARGE_CORPUS holds them, with a corpus.json."""

import os
from pathlib import Path

import numpy as np
import pytest

from corpus import corpus_labels, corpus_samples
from harness import CORPUS, KERNELS, Tool, closeness, float_operators, float_weights, infer, sqnr
from language import perplexity
from placement import check_placement

FOLDER = Path(os.environ["QCAST_LARGE_CORPUS"])
MODES = ["static", "dynamic", "weight-only"]
# SQNR in each mode, less a margin for few samples.
FLOORS = {
    "resnet18": (30, 29, 29),
    "minilm": (21, 23, 27),
    "distilbert": (22, 23, 30),
    "vit": (15, 12, 20),
}


@pytest.mark.parametrize("name", FLOORS)
@pytest.mark.parametrize("mode", MODES)
def test_quantized_models_run(tmp_path, name, mode):
    path = FOLDER / f"{name}.tflite"
    count = 8 if name == "vit" else 16
    data = corpus_samples(FOLDER, name, "calibration", count) if mode == "static" else None
    result = Tool(tmp_path).quantize(path, data, "--mode", mode)
    assert len(bytes(result)) < 0.3 * path.stat().st_size
    assert not float_weights(result)
    assert mode != "static" or "FULLY_CONNECTED" not in float_operators(result)
    data = corpus_samples(FOLDER, name, "evaluation", 64 if name == "resnet18" else 4)
    (expected,) = infer(path.read_bytes(), data)
    for kernels in KERNELS:
        assert sqnr(expected, *infer(result, data, kernels)) > FLOORS[name][MODES.index(mode)]


@pytest.mark.parametrize("name", FLOORS)
def test_our_float_outputs_match(tmp_path, name):
    path, tool = FOLDER / f"{name}.tflite", Tool(tmp_path)
    data = corpus_samples(FOLDER, name, "evaluation", 2)
    (expected,) = infer(path.read_bytes(), data)
    assert sqnr(expected, *tool.run(path, data).values()) > 80
    assert sqnr(expected, *infer(tool.optimize(path), data)) > 80


@pytest.mark.parametrize("name", [*FLOORS, "smollm2"])
def test_networks_go_to_the_gpu(name):
    check_placement(FOLDER / f"{name}.tflite")


@pytest.mark.parametrize(
    ("flags", "count", "most_rise"),
    [("", 0, 1.02), ("--weights int4 --block 32", 0, 1.25), ("--weights int4 --block 32", 4, 1.15)],
)
def test_a_language_model_keeps_its_perplexity(tmp_path, flags, count, most_rise):
    path = FOLDER / "smollm2.tflite"
    data = corpus_samples(FOLDER, "smollm2", "calibration", count) if count else None
    result = Tool(tmp_path).quantize(path, data, *flags.split())
    assert len(bytes(result)) < (0.17 if flags else 0.27) * path.stat().st_size
    data = corpus_samples(FOLDER, "smollm2", "evaluation", 3)
    before, after = (
        perplexity(*infer(m, data), *data.values()) for m in (path.read_bytes(), result)
    )
    assert after < most_rise * before


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
def test_a_budget_holds_for_a_score_that_few_samples_rule(tmp_path):
    """Few of the pictures show anything like a hand."""
    name = "hand_landmark"
    model = (CORPUS / "models" / f"{name}.tflite").read_bytes()
    data = corpus_samples(CORPUS, name, "calibration", 200)
    result = Tool(tmp_path).quantize(model, data, "--min-sqnr", 25)
    unseen = corpus_samples(CORPUS, name, "evaluation", 800)
    assert closeness(model, result, unseen, kernels=KERNELS[:1]) > 24


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
@pytest.mark.parametrize(
    ("name", "flags", "most_drop", "least_speed"),
    [
        ("mobilenet_v3_small", [], 0.01, 1.2),
        ("efficientnet_b0", [], 0.01, 1.8),
        ("mobilenet_v3_small", ["--strict"], 0.03, 0),
        ("efficientnet_b0", ["--strict"], 0.015, 0),
    ],
)
def test_phone_networks_keep_their_accuracy(tmp_path, name, flags, most_drop, least_speed):
    model = (FOLDER / f"{name}.tflite").read_bytes()
    data = corpus_samples(FOLDER, name, "calibration", 200)
    result = Tool(tmp_path).quantize(model, data, *flags)
    assert result.summary["predicted_speed"] > least_speed
    assert len(bytes(result)) < 0.3 * len(model)
    data = corpus_samples(FOLDER, name, "evaluation", 800)
    labels = corpus_labels(FOLDER, name)
    before, after = (
        np.mean(infer(m, data)[0].argmax(-1).ravel() == labels) for m in (model, result)
    )
    assert before > 0.7
    assert round(before - after, 6) <= most_drop


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_cheap_float_leaves_a_model_faster(tmp_path, seed):
    """Which samples choose decides how much float seems to gain."""
    name, order = "mobilenet_v3_small", np.random.default_rng(seed).permutation(200)
    data = {k: v[order] for k, v in corpus_samples(FOLDER, name, "calibration", 200).items()}
    result = Tool(tmp_path).quantize((FOLDER / f"{name}.tflite").read_bytes(), data)
    assert result.summary["predicted_speed"] > 1.1
