"""The accuracy steps beyond plain layers: gates, loops, shared weights, state, and no data."""

import numpy as np
import pytest

from builder import RELU6, SAME, new_graph, options
from harness import NO_FLOOR, closeness, float_operators, operators, samples
from models import conv, dense, lstm, weights
from test_accuracy import FAST, gain, kept
from test_hazards import loop

ROUNDING = "Hessian-based rounding"


def correlated(graph, count, seed):
    """Inputs that vary along few directions, as real ones do."""
    data = samples(graph, count, seed)
    for name, values in data.items():
        width = values.shape[-1]
        directions = np.random.default_rng(0).normal(size=(2, width))
        data[name] = (values[..., :2] @ directions + values / 50).astype("float32")
    return data


def transposed(random):
    graph = new_graph()
    table = options("TransposeConv", strideH=2, strideW=2, padding=SAME)
    operands = [
        [1, 12, 10, 8],
        weights(random, 8, 3, 3, 24),
        graph.input((1, 6, 5, 24)),
        np.ones(8),
    ]
    return graph.output(graph.op("TRANSPOSE_CONV", operands, (1, 12, 10, 8), table))


def shared(random):
    graph = new_graph()
    matrix = graph.constant(weights(random, 16, 48))
    return graph.output(*(graph.dense(graph.input((1, 4, 48)), matrix) for _ in range(2)))


MODELS = {
    "transposed": transposed,
    "shared": shared,
    "loop": lambda random: loop(random, 48),
    "lstm": lambda random: lstm(random, (1, 6, 48), 16),
}


@pytest.mark.parametrize("kind", MODELS)
def test_weights_are_rounded_for_the_data(tool, random, kind):
    graph = MODELS[kind](random)
    data, unseen = correlated(graph, 200, 0), correlated(graph, 50, 1)
    result, gained = gain(tool, graph, data, unseen, "--mode", "weight-only")
    assert ROUNDING in kept(result)
    assert gained > 4
    assert len(bytes(result)) < 1.05 * len(bytes(tool.quantize(graph, None, "--mode=weight-only")))


def test_an_integer_lstm_keeps_its_rounded_weights(tool, random):
    graph = lstm(random, (1, 6, 48), 16)
    _, gained = gain(tool, graph, correlated(graph, 200, 0), correlated(graph, 50, 1), "--strict")
    assert gained > 0.5


def test_steps_with_state_that_is_kept(tool, random):
    graph = lstm(random, (1, 1, 48), 16)
    data, unseen = correlated(graph, 200, 0), correlated(graph, 100, 1)
    flags = ("--mode", "weight-only", "--keep-state")
    plain, result = (tool.quantize(graph, data, *flags, *more) for more in (FAST, ()))
    assert ROUNDING in kept(result)
    before, after = (closeness(graph, m, unseen, keep_state=True) for m in (plain, result))
    assert after > before + 4


def test_equalization_passes_gates_that_are_nearly_shut(tool, random):
    """Blocks of one width, whose gates' weights are therefore alike."""
    graph, channels = new_graph(), 16
    x = graph.input((1, 8, 8, channels))
    for _ in range(2):
        gains, shut = (random.permutation(np.geomspace(0.02, 1, channels)) for _ in range(2))
        filters = weights(random, channels, 1, 1, channels)
        x = graph.conv(x, 40 * filters * gains[:, None, None, None], 0 * gains)
        x = graph.op("HARD_SWISH", [x])
        mean = graph.op("MEAN", [x, [1, 2]], (1, 1, 1, channels), options("Reducer", keepDims=True))
        filters = filters * shut[:, None, None, None] / 50
        gate = graph.op("MUL", [graph.conv(mean, filters, 4 * shut, activation=RELU6), 1 / 6])
        filters = weights(random, channels, 1, 1, channels) / (20 * gains * shut)
        x = graph.conv(graph.op("MUL", [x, gate]), filters, 0 * gains)
    graph.output(x)
    unseen = samples(graph, 32, seed=1)
    result, gained = gain(tool, graph, samples(graph, 100), unseen, "--strict", *NO_FLOOR)
    assert gained > 20
    assert closeness(graph, result, unseen) > 25
    assert not float_operators(result)
    assert "MINIMUM" not in operators(result)


def test_ranges_follow_the_outputs_and_not_the_tensor(tool, random):
    """The largest channel hardly counts. TANH keeps equalization from helping."""
    graph = new_graph()
    gains = np.array([200.0, *np.ones(15)])
    x = graph.dense(graph.input((1, 64, 16)), weights(random, 16, 16) * gains[:, None])
    x = graph.op("ADD", [x, graph.op("TANH", [x])])
    graph.output(graph.dense(x, weights(random, 8, 16) / gains**3))
    data, unseen = samples(graph, 64), samples(graph, 32, seed=1)
    results = [
        tool.quantize(graph, data, "--strict", *NO_FLOOR, "--estimator", estimator)
        for estimator in ("mse", "auto")
    ]
    by_tensor, by_output = (closeness(graph, result, unseen) for result in results)
    assert by_output > by_tensor + 3


def test_the_most_effort_learns_narrow_weights(tool, random):
    graph = new_graph()
    x = graph.input((1, 32, 16))
    for _ in range(2):
        x = graph.op("TANH", [graph.dense(x, 3 * weights(random, 64, x.shape[-1]), np.zeros(64))])
    graph.output(dense(graph, x, random, 2))
    data, unseen = samples(graph, 200), samples(graph, 100, seed=1)
    flags = ("--mode", "static", "--weights", "int4", *NO_FLOOR)
    usual, most = (tool.quantize(graph, data, *flags, "--effort", e) for e in ("default", "max"))
    assert "block-wise reconstruction" in kept(most)
    assert closeness(graph, most, unseen) > closeness(graph, usual, unseen) + 0.3


def edge_detector(random, offset):
    """Its first filters nearly cancel on smooth pictures, and rounding spoils that."""
    graph = new_graph()
    filters = weights(random, 16, 3, 3, 3)
    filters -= filters.mean(axis=(1, 2), keepdims=True)
    x = graph.conv(graph.input((1, 32, 32, 3)), filters, np.zeros(16), padding=1)
    x = graph.op("ADD", [graph.op("TANH", [x]), offset])
    filters = weights(random, 8, 1, 1, 16)
    return graph.output(graph.conv(x, filters, -offset * filters.sum(axis=(1, 2, 3))))


def test_without_data_a_poor_model_is_found_and_mended(tool, random):
    graph = edge_detector(random, 40.0)
    rows = np.cumsum(random.normal(size=(8, 1, 32, 32, 3)), axis=2) / 20 + 0.5
    unseen = {"x": rows.astype("float32")}
    plain, result = (tool.quantize(graph, None, "--mode=weight-only", *more) for more in (FAST, ()))
    assert plain.summary["synthetic_check"] is None
    assert result.summary["check"] is None
    assert kept(result) == {"rounding for synthetic samples"}
    assert closeness(graph, plain, unseen) < 15 < closeness(graph, result, unseen) - 10


def test_without_data_a_poor_model_gets_a_warning(tool, random):
    graph = new_graph()
    matrix = weights(random, 8, 32)
    x = graph.op("ADD", [graph.op("TANH", [graph.input((1, 32))]), 500.0])
    result = tool.quantize(graph.output(graph.dense(x, matrix, -500 * matrix.sum(axis=1))))
    assert "on synthetic samples" in result.summary["warnings"][0]
    graph = new_graph()
    result = tool.quantize(graph.output(conv(graph, graph.input((1, 8, 8, 3)), random, 8)))
    assert result.summary["synthetic_check"]["outputs"][0]["sqnr_db"] > 30
    assert not result.summary["warnings"]
