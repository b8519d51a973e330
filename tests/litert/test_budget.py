"""--min-sqnr and --max-drop, judged in LiteRT."""

import re

import numpy as np
import pytest

from builder import RELU, new_graph
from harness import (
    NO_FLOOR,
    TYPES,
    closeness,
    each_operator,
    float_operators,
    float_weights,
    infer,
    samples,
)
from models import dense, one_weak_tensor, small_cnn, weights
from test_hazards import loop


def result_types(model):
    return [
        TYPES[outputs[0].type]
        for name, _, outputs in each_operator(model)
        if name == "FULLY_CONNECTED"
    ]


def best_figure(message):
    return float(re.search(r"cannot be met: the best model reaches ([\d.]+) dB", message)[1])


@pytest.mark.parametrize("flags", [[], ["--mode", "dynamic"], ["--effort", "fast"]], ids=str)
def test_only_the_layers_to_blame_are_raised(tool, random, flags):
    graph = one_weak_tensor(random)
    data, unseen = samples(graph, 200), samples(graph, 200, seed=1)
    goal = round(closeness(graph, tool.quantize(graph, data, *NO_FLOOR, *flags), unseen)) + 6
    report = tool.folder / "report.html"
    result = tool.quantize(graph, data, "--min-sqnr", goal, "--report", report, *flags)
    assert closeness(graph, result, data) >= goal
    assert closeness(graph, result, unseen) > goal - 1
    raised = {
        op["name"] for op in result.summary["float_operators"] if "budget" in op.get("reason", "")
    }
    assert raised & {"weak", "after"}
    assert len(raised - {"weak", "after"}) <= 1
    assert len(float_weights(result)) <= 2
    (chosen,) = (trial for trial in result.summary["budget_trials"] if trial["chosen"])
    assert len(raised) <= chosen["raised_operators"] <= 3
    assert "Accuracy against cost" in report.read_text()


@pytest.mark.parametrize("flags", [["--strict"], ["--target", "npu"]], ids=str)
def test_integer_models_are_raised_to_int16(tool, random, flags):
    graph = one_weak_tensor(random)
    data = samples(graph, 100)
    plain = closeness(graph, tool.quantize(graph, data, *flags), data)
    result = tool.quantize(graph, data, "--min-sqnr", round(plain + 3), *flags)
    assert closeness(graph, result, data) >= round(plain + 3)
    assert not float_operators(result)
    assert 2 <= result_types(result).count("int16") <= 4


def test_a_budget_that_is_met_raises_nothing(tool, random):
    graph = small_cnn(random)
    data = samples(graph)
    assert (
        tool.quantize(graph, data, "--min-sqnr", 10).content == tool.quantize(graph, data).content
    )


def test_every_output_meets_the_budget(tool, random):
    graph = one_weak_tensor(random)
    graph.output(graph.dense(graph.input((1, 32), name="other"), 1000 * weights(random, 8, 32)))
    data = samples(graph, 64)
    assert closeness(graph, tool.quantize(graph, data, "--min-sqnr", 50), data) >= 50


def test_an_unmet_budget_writes_nothing_and_gives_the_best_figure(tool, random):
    graph = small_cnn(random)
    data = samples(graph)
    best = best_figure(tool.refusal(graph, data, "--strict", "--min-sqnr", 90))
    result = tool.quantize(graph, data, "--strict", "--min-sqnr", best - 0.5)
    assert abs(closeness(graph, result, data) - best) < 2


def with_rare_large_samples(graph, count, seed):
    """Their sizes are the quantiles of a power law, so more samples reach further."""
    sizes = ((np.arange(count) + 0.5) / count) ** -0.4
    return {
        name: values * sizes.astype(np.float32).reshape(-1, 1, 1, 1)
        for name, values in samples(graph, count, seed).items()
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_budget_holds_on_rarer_samples_than_it_saw(tool, seed):
    random, graph = np.random.default_rng(seed), new_graph()
    x = graph.input((1, 32, 16))
    for _ in range(4):
        x = dense(graph, x, random, 16, activation=RELU)
    graph.output(dense(graph, x, random, 8))
    data, unseen = with_rare_large_samples(graph, 100, 0), with_rare_large_samples(graph, 1000, 1)
    result = tool.quantize(graph, data, "--min-sqnr", 26)
    assert closeness(graph, result, data) >= 26
    assert closeness(graph, result, unseen) > 26


def test_an_output_that_few_samples_rule_gets_a_wide_margin(tool, random):
    """A detector is sure of three samples, and other data has only doubtful ones."""
    graph = new_graph()
    x = dense(graph, graph.input((1, 32)), random, 32)
    matrix = weights(random, 1, 32)
    logit = graph.dense(dense(graph, x, random, 32), matrix, np.full(1, -5.0))
    graph.output(graph.op("LOGISTIC", [logit]))
    pool = samples(graph, 2000)["x0"]
    pool[:40] *= 4
    sure = np.argsort(-infer(graph, {"x0": pool})[0].ravel())[:3]
    data, unseen = {"x0": np.concatenate([pool[sure], pool[40:240]])}, {"x0": pool[240:]}
    result = tool.quantize(graph, data, "--min-sqnr", 30)
    assert closeness(graph, result, data) > 30 + 8
    # Without those three the signal is some 14 dB weaker, and no margin covers all of that.
    assert closeness(graph, result, unseen) > 25


def test_a_gaussian_scalar_seldom_needs_more_precision(tool):
    """8 bits give 26 to 34 dB. Only samples with an outlier cannot show that."""
    raised = 0
    for seed in range(8):
        random, graph = np.random.default_rng(seed), new_graph()
        graph.output(dense(graph, dense(graph, graph.input((1, 32)), random, 32), random, 1))
        result = tool.quantize(graph, samples(graph, 200, seed), "--min-sqnr", 24)
        assert closeness(graph, result, samples(graph, 2000, seed=9)) > 24
        raised += bool(float_operators(result))
    assert raised <= 1


def test_headroom_gives_way_where_it_would_miss_the_budget(tool, random):
    graph = one_weak_tensor(random)
    data, flags = with_rare_large_samples(graph, 100, 0), ("--io", "int8")
    best = best_figure(tool.refusal(graph, data, "--min-sqnr", 90, *flags))
    result = tool.quantize(graph, data, "--min-sqnr", best - 1, *flags)
    assert closeness(graph, result, data) >= best - 1


def test_a_loop_body_is_raised_too(tool, random):
    model = loop(random, 12)
    data = samples(model)
    assert closeness(model, tool.quantize(model, data), data) < 50
    assert closeness(model, tool.quantize(model, data, "--min-sqnr", 60), data) >= 60


@pytest.mark.parametrize("seed", range(3))
def test_max_drop_holds_on_other_samples(tool, seed):
    graph = one_weak_tensor(np.random.default_rng(seed))
    data, unseen = samples(graph, 300), samples(graph, 2000, seed=1)

    def classes(model, arrays):
        scores = infer(model, arrays)[0]
        return scores.reshape(len(scores), -1).argmax(1)

    def drop(*flags):
        result = tool.quantize(graph, data, "--labels", tool.folder / "labels.npy", *flags)
        return 100 * np.mean(classes(result, unseen) != classes(graph, unseen)), result

    np.save(tool.folder / "labels.npy", classes(graph, data))
    assert drop(*NO_FLOOR)[0] > 8
    lost, result = drop(*NO_FLOOR, "--max-drop", 8)
    assert lost <= 8
    assert "int8" in result_types(result)
    # The verdict and the summary are of samples that the search has not seen.
    assert 32 <= result.summary["check"]["samples"] < 100


@pytest.mark.parametrize(
    ("flags", "has_data", "words"),
    [
        (["--max-drop", 1], True, "--labels"),
        (["--min-sqnr", 20], False, "needs samples"),
        (["--min-sqnr", "nan"], True, "give a number"),
        (["--max-drop", -1], True, "give a number"),
    ],
)
def test_bad_usage(tool, random, flags, has_data, words):
    graph = small_cnn(random)
    assert words in tool.refusal(graph, samples(graph) if has_data else None, *flags, status=2)
