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
    raised = {op["name"] for op in result.summary["float_operators"] if "reason" in op}
    assert len(raised - {"weak", "after"}) <= 1
    assert len(float_weights(result)) <= 2
    (chosen,) = (trial for trial in result.summary["budget_trials"] if trial["chosen"])
    assert chosen["raised_operators"] <= 3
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


def rounding_step(result):
    return next(x for x in result.summary["steps"] if x["name"] == "Hessian-based rounding")


def test_rounding_stays_if_its_loss_may_be_chance(tool, random):
    graph = small_cnn(random)
    step = rounding_step(tool.quantize(graph, samples(graph)))
    assert step["gain_db"] < 0
    assert step["kept"]


def test_rounding_with_a_small_but_clear_loss_stays_only_for_raised_layers(tool, random):
    """Outputs of many values leave little to chance."""
    graph, sizes = new_graph(), np.geomspace(1, 30, 64)
    x = graph.dense(graph.input((1, 64)), weights(random, 64, 64) * sizes[:, None])
    graph.output(graph.dense(x, weights(random, 2048, 64) / sizes))
    data = samples(graph, 12)
    assert not rounding_step(tool.quantize(graph, data))["kept"]
    assert rounding_step(tool.quantize(graph, data, "--min-sqnr", 50))["kept"]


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
    assert best - 1 < closeness(graph, result, data) < 90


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
    assert closeness(graph, result, data) >= 26 + 4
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


@pytest.mark.parametrize(("bias", "head"), [(-8.0, "float32"), (8.0, "int8")])
def test_the_head_of_an_output_that_few_samples_rule_is_raised(tool, random, bias, head):
    """The scores would pass without that. A positive bias makes them all alike."""
    graph = new_graph()
    x = graph.input((1, 64))
    logit = graph.dense(x, 2 * weights(random, 1, 64), np.full(1, bias), name="head")
    matrix, after = weights(random, 64, 64), weights(random, 64, 64)
    x = graph.dense(x, matrix + 100 * weights(random, 1, 64), name="weak")
    x = graph.dense(x, after - after.mean(axis=1, keepdims=True))
    graph.output(graph.op("LOGISTIC", [logit]), x)
    result = tool.quantize(graph, samples(graph, 200), "--min-sqnr", 8, "--effort", "fast")
    assert result_types(result)[:2] == [head, "float32"]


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


def test_max_drop(tool, random):
    graph = one_weak_tensor(random)
    data = samples(graph, 300)
    labels = infer(graph, data)[0].reshape(300, -1).argmax(1)
    np.save(tool.folder / "labels.npy", labels)

    def drop(*flags):
        result = tool.quantize(graph, data, "--labels", tool.folder / "labels.npy", *flags)
        return 100 * np.mean(infer(result, data)[0].reshape(300, -1).argmax(1) != labels), result

    assert drop()[0] > 12
    lost, result = drop("--max-drop", 8)
    assert lost <= 8
    assert "int8" in result_types(result)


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
