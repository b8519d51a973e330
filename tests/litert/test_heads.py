"""Outputs that an application thresholds, and values that saturate."""

import numpy as np
import pytest

from builder import RELU, new_graph, options
from devices import left_on_cpu
from harness import NO_FLOOR, closeness, float_operators, infer, load, quantized_range, samples
from models import conv, dense, weights

FAST = ("--effort", "fast")


def detector(random, with_boxes=True):
    """Its first feature pushes most scores far down. The second decides the others."""
    graph = new_graph()
    x = graph.conv(graph.input((1, 8, 8, 2)), np.eye(2)[:, None, None], [0.0, 0], activation=RELU)
    logits = graph.conv(x, np.array([[[[-127.0, 2]]]]), [-1.0])
    scores = graph.op("RESHAPE", [logits, [1, 64, 1]], (1, 64, 1), name="scores")
    boxes = graph.op("RESHAPE", [conv(graph, x, random, 4, 1), [1, 64, 4]], (1, 64, 4))
    return graph.output(scores, boxes) if with_boxes else graph.output(scores)


def scenes(seed):
    random = np.random.default_rng(seed)
    absent = random.uniform(0.2, 4, (40, 1, 8, 8)) * (random.random((40, 1, 8, 8)) < 0.8)
    return {"x": np.stack([absent, random.uniform(0, 2, absent.shape)], -1).astype("f4")}


def error_near_threshold(graph, result):
    expected, actual = (infer(model, scenes(1))[0] for model in (graph, result))
    return abs(expected - actual)[abs(expected) < 2].max()


@pytest.mark.parametrize("flags", ["", "--strict", "--io int8", "--target npu", "--io uint8"])
def test_scores_are_precise_near_their_threshold(tool, random, flags):
    graph = detector(random)
    result = tool.quantize(graph, scenes(0), *FAST, *flags.split())
    # One scale for all of them would have steps of 2.
    assert error_near_threshold(graph, result) < 0.15
    is_cut = "--io" in flags or "npu" in flags
    assert ("now ends at -12" in result.warnings) == is_cut
    assert is_cut or closeness(graph, result, scenes(1)) > 35
    assert not flags or not float_operators(result)


def test_an_output_that_may_be_no_score_keeps_its_range(tool, random):
    graph = detector(random, with_boxes=False)
    result = tool.quantize(graph, scenes(0), "--io", "int8")
    assert closeness(graph, result, scenes(1)) > 35
    assert "--output-range scores=LO,HI" in result.warnings
    pinned = tool.quantize(graph, scenes(0), "--io", "int8", "--output-range", "-8,8")
    assert error_near_threshold(graph, pinned) < 0.15
    assert not pinned.warnings
    assert pinned.summary["check"]["outputs"][0]["sqnr_db"] > 30


@pytest.mark.parametrize("last", ["LOGISTIC", "ABS", "RESHAPE"])
def test_output_range_sets_the_scale(tool, random, last):
    graph = new_graph()
    x = dense(graph, graph.input((1, 8)), random, 8)
    graph.output(graph.op(last, [x, [1, 8]][: 1 + (last == "RESHAPE")], name="y"), x)
    flags = ["--io", "uint8", "--output-range", "y=0,2.55"]
    recipe = tool.folder / "recipe.json"
    result = tool.quantize(graph, samples(graph), *flags, "--save-recipe", recipe)
    assert load(result).get_output_details()[0]["quantization"] == pytest.approx((0.01, 0))
    assert tool.quantize(graph, samples(graph), "--recipe", recipe).content == result.content


@pytest.mark.parametrize(
    ("value", "message"), [("0,1", "scores"), ("z=0,1", "scores"), ("scores=1,0", "LO below HI")]
)
def test_a_bad_output_range_is_refused(tool, random, value, message):
    assert message in tool.refusal(detector(random), scenes(0), "--output-range", value, status=2)


def yolo(random, cells=24):
    """Rows of a centre, a size and a score, in shares of the picture."""
    graph = new_graph()
    image = graph.input((1, cells, cells, 3))
    shape, parts = (1, cells * cells, 2), []
    for _ in range(3):
        logits = graph.op("RESHAPE", [conv(graph, image, random, 2, 1), list(shape)], shape)
        parts.append(graph.op("LOGISTIC", [logits]))
    grid = np.indices((cells, cells)).reshape(2, -1).T.astype("f4")
    parts[0] = graph.op("MUL", [graph.op("ADD", [parts[0], grid]), 1 / cells])
    parts[1] = graph.op("MUL", [parts[1], 1.4])
    joined = options("Concatenation", axis=2)
    return graph.output(graph.op("CONCATENATION", parts, (*shape[:2], 6), joined))


@pytest.mark.parametrize(("io", "step"), [("int8", 1 / 256), ("int16", 0)])
def test_boxes_are_rounded_once(tool, random, io, step):
    graph = yolo(random)
    result = tool.quantize(graph, samples(graph), "--target", "npu", "--io", io)
    assert not float_operators(result)
    assert ("now ends at 1" in result.warnings) == (io == "int8")
    assert not left_on_cpu(result, tool.folder)
    expected, actual = (infer(model, samples(graph, seed=1))[0] for model in (graph, result))
    # The layers' own error is under a fiftieth of a cell.
    assert np.quantile(abs(expected - actual)[..., :2], 0.99) < step / 2 + 0.02 / 24


@pytest.mark.parametrize("size", [1, 8, 40])
@pytest.mark.parametrize("is_mish", [False, True])
def test_softplus_is_right_in_integers_at_any_size(tool, random, is_mish, size):
    graph = new_graph()
    x = graph.dense(graph.input((1, 16)), size * weights(random, 32, 16) / 2)
    y = graph.op("LOG", [graph.op("ADD", [graph.op("EXP", [x]), 1.0])])
    if is_mish:
        y = graph.op("MUL", [x, graph.op("TANH", [y])])
    graph.output(dense(graph, y, random, 8))
    result = tool.quantize(graph, samples(graph, 200), "--strict", *FAST, *NO_FLOOR)
    assert not float_operators(result)
    assert closeness(graph, result, samples(graph, seed=1)) > 30


def reshaped_sigmoid(graph, x):
    return graph.op("LOGISTIC", [graph.op("RESHAPE", [x, [4, 8]], (4, 8))])


def clipped_leaky_relu(graph, x):
    leaky = graph.op("LEAKY_RELU", [x], table=options("LeakyRelu", alpha=0.2))
    return graph.op("MINIMUM", [graph.op("MAXIMUM", [leaky, -0.4]), 5.0])


def capped_exp(graph, x):
    return graph.op("MINIMUM", [graph.op("EXP", [graph.op("MUL", [x, 0.5])]), float(np.exp(2))])


@pytest.mark.parametrize(
    ("rest", "low", "high"),
    [(reshaped_sigmoid, -10, 10), (clipped_leaky_relu, -2, 5), (capped_exp, None, 4)],
)
def test_what_saturates_further_on_is_clipped(tool, random, rest, low, high):
    graph = new_graph()
    x = graph.input((1, 32), name="x")
    graph.output(rest(graph, x))
    data = samples(graph, low=-30, high=30)
    result = tool.quantize(graph, data, "--strict", "--io", "int8", *NO_FLOOR)
    assert quantized_range(result, "x") == pytest.approx((low or -30, high), abs=0.15)
