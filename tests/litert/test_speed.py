"""Predicted speed, and what qcast does so that its models are not slow in XNNPACK."""

import json

import numpy as np
import pytest

from builder import RELU, new_graph, options
from harness import XNNPACK, call, closeness, float_operators, load, operators, samples
from models import conv, one_weak_tensor, weights

SIZE, CHANNELS = 24, 128


def declined(model):
    """The operators that are left beside the delegate's."""
    interpreter = load(model, XNNPACK)
    interpreter.allocate_tensors()
    nodes = interpreter._get_ops_details()
    parts = [node for node in nodes if node["op_name"] == "DELEGATE"]
    borders = {index for node in parts for index in node["inputs"]}
    return {
        node["op_name"]
        for node in nodes
        if node not in parts and borders.intersection(node["outputs"])
    }


def slopes(random, low, high):
    return random.uniform(low, high, (1, 1, CHANNELS))


ACTIVATIONS = {
    "hard_swish": lambda graph, x, _: graph.op("HARD_SWISH", [x]),
    "prelu": lambda graph, x, random: graph.op("PRELU", [x, slopes(random, -0.5, 0.9)]),
    "steep_prelu": lambda graph, x, random: graph.op("PRELU", [x, slopes(random, 0, 2)]),
    "relu": lambda graph, x, _: graph.op("ADD", [x, graph.op("RELU", [x])]),
}


def block(random, activation):
    graph = new_graph()
    x = conv(graph, graph.input((1, SIZE, SIZE, CHANNELS)), random, CHANNELS, size=1)
    y = ACTIVATIONS[activation](graph, x, random)
    return graph.output(conv(graph, y, random, CHANNELS))


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_delegate_takes_every_operator(tool, random, activation, strict, effort):
    graph = block(random, activation)
    data = samples(graph, 12)
    result = tool.quantize(graph, data, "--effort", effort, *["--strict"] * strict)
    assert not declined(result)
    assert not (strict and float_operators(result))
    assert "CONV_2D" not in float_operators(result)
    assert result.summary["predicted_speed"] > 1.5
    assert closeness(graph, result, samples(graph, 4, seed=1)) > 27


@pytest.mark.parametrize("activation", ["hard_swish", "prelu"])
def test_another_target_gets_the_operators_as_they_are(tool, random, activation):
    profile = json.loads(call("target", "litert").stdout)
    del profile["times"]
    path = tool.folder / "profile.json"
    path.write_text(json.dumps(profile))
    graph = block(random, activation)
    result = tool.quantize(graph, samples(graph, 4), "--target", path, "--effort", "fast")
    assert declined(result) == {activation.upper()}
    assert not float_operators(result)
    assert result.summary["predicted_speed"] is None


def thin_then_wide(random):
    """Casts cost more than the thin layers gain, and less than the wide one does."""
    graph = new_graph()
    x = graph.input((1, 64, 64, 16))
    for _ in range(6):
        x = graph.op("PRELU", [conv(graph, x, random, 16, size=1), random.uniform(0, 1, 16)])
    pool = options("Pool2D", strideH=16, strideW=16, filterHeight=16, filterWidth=16)
    x = graph.op("MAX_POOL_2D", [x], (1, 4, 4, 16), pool)
    x = conv(graph, x, random, 128, size=1, activation=RELU)
    return graph.output(conv(graph, x, random, 128, name="wide"))


@pytest.mark.parametrize("has_data", [True, False])
def test_layers_that_integers_would_slow_compute_in_float(tool, random, has_data):
    graph = thin_then_wide(random)
    data, recipe = samples(graph, 8), tool.folder / "recipe.json"
    result = tool.quantize(graph, data if has_data else None, "--save-recipe", recipe)
    floats = result.summary["float_operators"]
    assert "wide" not in {op["name"] for op in floats if "faster" in op.get("reason", "")}
    assert operators(result)["QUANTIZE"] <= 1
    assert result.summary["predicted_speed"] >= 1
    assert len(bytes(result)) < 0.35 * len(bytes(graph))
    again = tool.quantize(graph, data if has_data else None, "--recipe", recipe)
    assert again.content == result.content
    if not has_data:
        named = tool.quantize(graph, None, "--mode", "dynamic")
        assert named.summary["predicted_speed"] < 0.9


def test_the_summary_says_when_a_model_will_be_slow(tool, random):
    graph = new_graph()
    graph.output(conv(graph, graph.input((1, SIZE, SIZE, 32)), random, 32))
    result = tool.quantize(graph, samples(graph, 4), "--activations", "int16")
    assert result.summary["predicted_speed"] < 0.2
    assert f"{result.summary['predicted_speed']:.2f}x the original's" in result.text


def test_each_plan_of_the_report_has_flags_that_give_it(tool, random):
    graph, report = one_weak_tensor(random), tool.folder / "report.html"
    data, unseen = samples(graph, 200), samples(graph, 200, seed=1)
    written, *others = tool.quantize(graph, data, "--report", report).summary["plans"]
    assert written["flags"] == ""
    assert {plan["flags"].split()[0] for plan in others} == {"--min-sqnr", "--mode"}
    for plan in others:
        result = tool.quantize(graph, data, *plan["flags"].split())
        assert closeness(graph, result, unseen) > plan["sqnr_db"] - 2
        assert len(bytes(result)) == pytest.approx(plan["size_bytes"], rel=0.25)
        assert plan["flags"] in report.read_text()
    assert "Accuracy against speed" in report.read_text()


def test_a_gate_is_split_only_where_that_gains(tool, random):
    graph = new_graph()
    x = graph.input((1, SIZE, SIZE, 32))
    for gains in (np.ones(32), np.geomspace(0.02, 50, 32), np.ones(32)):
        x = graph.conv(x, weights(random, 32, 1, 1, 32) * gains[:, None, None, None], 0 * gains)
        y = graph.op("MUL", [x, graph.op("LOGISTIC", [x])])
        x = graph.conv(y, weights(random, 32, 3, 3, 32) / gains, 0 * gains)
    result = tool.quantize(graph.output(x), samples(graph, 32))
    assert operators(result)["DEPTHWISE_CONV_2D"] == 1
    assert closeness(graph, result, samples(graph, 8, seed=1)) > 22
