"""No poor model by default, and figures that are true."""

import re

import numpy as np
import pytest

from builder import RELU, new_graph, options
from harness import (
    NO_FLOOR,
    call,
    closeness,
    float_operators,
    infer,
    samples,
)
from models import conv, dense, one_weak_tensor, small_cnn, weights


@pytest.fixture
def weak(random):
    """A model that comes out ruined without the floor, its samples, and others."""
    graph = one_weak_tensor(random, common=300)
    return graph, samples(graph, 100), samples(graph, 200, seed=1)


@pytest.mark.parametrize(
    "flags",
    [[], ["--effort", "fast"], ["--mode", "static"], ["--mode", "dynamic"], ["--io", "int8"]],
    ids=str,
)
def test_the_layers_to_blame_are_raised(tool, weak, flags):
    graph, data, unseen = weak
    plain = tool.quantize(graph, data, *flags, *NO_FLOOR)
    assert closeness(graph, plain, unseen) < 10
    assert (plain.summary["repair"], plain.summary["budget_trials"]) == (None, [])
    result = tool.quantize(graph, data, *flags)
    assert closeness(graph, result, unseen) > 19
    assert result.summary["mode"] == plain.summary["mode"]
    assert 1 <= result.summary["repair"]["raised_operators"] <= 3
    assert re.search(r"repair +at first output .* only .* dB\n .*raised \d operators", result.text)
    assert not result.warnings


def test_each_way_to_a_repaired_model_gives_the_same_bytes(tool, weak):
    graph, data, _ = weak
    recipe, report = tool.folder / "recipe.json", tool.folder / "report.html"
    result = bytes(tool.quantize(graph, data, "--save-recipe", recipe))
    assert bytes(tool.quantize(graph, data, "--recipe", recipe, "--threads", 1)) == result
    assert bytes(tool.quantize(graph, None, "--ranges", tool.calibrate(graph, data))) == result
    assert bytes(tool.quantize(graph, data, "--report", report)) == result
    assert "So qcast raised" in report.read_text()


def test_the_fast_effort_is_repaired_with_the_steps_that_it_skipped(tool, random):
    graph, sizes = new_graph(), np.geomspace(1e-3, 1, 32)
    x = graph.dense(graph.input((1, 16)), weights(random, 32, 16) * sizes[:, None], sizes / 4)
    graph.output(graph.dense(x, weights(random, 16, 32) / sizes))
    data, recipe = samples(graph, 64), tool.folder / "recipe.json"
    result = tool.quantize(graph, data, "--effort", "fast", "--strict", "--save-recipe", recipe)
    assert result.summary["repair"]["took_steps"]
    assert "took the accuracy steps after all" in result.text
    assert closeness(graph, result, samples(graph, seed=1)) > 25
    assert bytes(result) == bytes(tool.quantize(graph, data, "--strict"))
    assert bytes(result) == bytes(tool.quantize(graph, data, "--recipe", recipe))


def test_a_model_above_the_floor_is_left_alone(tool, random):
    graph = small_cnn(random)
    data = samples(graph)
    assert tool.quantize(graph, data) == tool.quantize(graph, data, *NO_FLOOR)
    assert tool.quantize(graph, None, *NO_FLOOR).summary["mode"] == "dynamic"


def loud_and_quiet(random):
    """Its samples differ in size, which its output ignores. No one range serves any layer."""
    graph = new_graph()
    x = graph.input((1, 32))
    for _ in range(4):
        x = graph.dense(x, weights(random, 32, 32) * 1.4, activation=RELU)
    graph.output(graph.op("L2_NORMALIZATION", [x], table=options("L2Norm")))

    def draw(count):
        sizes = 10 ** random.uniform(-4, 0, (count, 1, 1))
        return {"x0": (random.normal(size=(count, 1, 32)) * sizes).astype("f4")}

    return graph, draw(100), draw(200)


def test_another_mode_is_the_last_resort(tool, random):
    graph, data, unseen = loud_and_quiet(random)
    recipe = tool.folder / "recipe.json"
    result = tool.quantize(graph, data, "--save-recipe", recipe)
    assert result.summary["mode"] == result.summary["repair"]["fallback"] == "dynamic"
    assert "fell back to dynamic mode" in result.text
    assert closeness(graph, result, unseen) > 25
    assert bytes(tool.quantize(graph, data, "--recipe", recipe)) == bytes(result)
    static = tool.quantize(graph, data, "--mode", "static")
    assert static.summary["mode"] == "static"
    assert closeness(graph, static, unseen) > 19


@pytest.mark.parametrize("ending", ["logits", "ARG_MAX"])
def test_a_classifier_keeps_its_classes_whatever_its_sqnr(tool, random, ending):
    """Its logits share a large offset, which counts as signal."""
    graph = new_graph()
    x = dense(graph, graph.input((1, 16)), random, 32, activation=RELU)
    x = graph.dense(dense(graph, x, random, 32), weights(random, 10, 32), np.full(10, 300.0))
    if ending == "ARG_MAX":
        x = graph.op(ending, [x, 1], (1,), options("ArgMax", outputType=2), dtype="int32")
    data, unseen = samples(graph.output(x), 200), samples(graph, 500, seed=1)

    def agreement(*flags):
        results = (infer(m, unseen)[0] for m in (graph, tool.quantize(graph, data, *flags)))
        return np.mean(np.equal(*(r if ending == "ARG_MAX" else r.argmax(-1) for r in results)))

    assert agreement(*NO_FLOOR) < 0.8
    assert agreement() > 0.93
    assert agreement("--min-sqnr", 15) > 0.85


def test_every_signature_is_held_to_the_floor(tool, random):
    graph = small_cnn(random)
    second = type(graph)(graph.model)
    matrix, after = weights(random, 32, 32), weights(random, 32, 32)
    x = second.dense(second.input((1, 32), name="row"), matrix + 300 * weights(random, 1, 32))
    second.output(second.dense(x, after - after.mean(axis=1, keepdims=True), name="y")).sign(
        "other"
    )
    rows = tool.data({"row": random.normal(size=(64, 32))}, "rows.npz")[1]
    result = tool.quantize(graph, samples(graph), "--data", f"other:{rows}")
    assert "output 'y'" in result.summary["repair"]["cause"]
    assert "CONV_2D" not in float_operators(result)


def unlike_columns(random):
    graph, sizes = new_graph(), np.geomspace(1, 1e5, 8)
    x = graph.op("MUL", [graph.input((1, 8)), 1 / sizes])
    graph.output(dense(graph, dense(graph, x, random, 16, activation=RELU), random, 16))
    return graph, {"x0": (random.normal(size=(64, 1, 8)) * sizes).astype("f4")}


@pytest.mark.parametrize("flags", [["--io", "int8"], ["--target", "micro"]], ids=str)
def test_a_ruined_model_is_refused_with_a_flag_that_helps(tool, random, flags):
    graph, data = unlike_columns(random)
    message = tool.refusal(graph, data, *flags)
    assert re.search(r"would be ruined: output .* only \d\.\d dB", message)
    remedy = re.search(r"A trial with (--\S+ \S+) came out right", message)[1].split()
    assert closeness(graph, tool.quantize(graph, data, *flags, *remedy), data) > 15
    assert closeness(graph, tool.quantize(graph, data, *flags, *NO_FLOOR), data) < 10


def test_flags_that_only_help_together(tool, random):
    graph, data = unlike_columns(random)
    message = tool.refusal(graph, data, "--io", "int8", "--weights", "int2")
    assert "with --weights int8 and with --io float came out right" in message


def test_narrow_weights_stay_narrow(tool, random):
    graph = new_graph()
    x = graph.input((1, 64))
    for _ in range(6):
        x = graph.dense(x, weights(random, 64, 64))
    data = samples(graph.output(x))
    result = tool.quantize(
        graph, data, "--weights", "int4", "--mode", "dynamic", "--effort", "fast"
    )
    assert 10 < closeness(graph, result, data) < 15
    assert result.summary["repair"] is None
    assert "allow no more precision" in result.warnings
    assert "with --weights int8" in tool.refusal(graph, data, "--weights", "int2")


@pytest.mark.parametrize("flags", [[], ["--report", "report.html"], ["--weights", "int4"]], ids=str)
def test_the_figure_is_from_samples_that_no_step_learned_from(tool, random, flags, monkeypatch):
    """Rounding can make up for all errors on fewer samples than there are inputs."""
    monkeypatch.chdir(tool.folder)
    graph = new_graph()
    graph.output(graph.dense(graph.input((1, 256)), weights(random, 512, 256)))
    basis = random.normal(size=(64, 256)) / 8

    def draw(count):
        return {"x0": (random.normal(size=(count, 1, 64)) @ basis).astype("f4")}

    data, unseen = draw(40), draw(200)
    result = tool.quantize(graph, data, "--mode", "weight-only", *flags)
    actual = closeness(graph, result, unseen)
    assert closeness(graph, result, data) > actual + 1.5
    assert result.summary["check"]["outputs"][0]["sqnr_db"] == pytest.approx(actual, abs=0.7)


@pytest.fixture
def spectral(random):
    """Its second output lies behind an operator that qcast cannot run."""
    graph = new_graph()
    wave = graph.input((1, 1, 64))
    framed = graph.op("MUL", [wave, np.hanning(64)])
    size = graph.op(
        "aeq.hadamard_rotation",
        [framed],
        table={"hadamard_size": 64, "random_binary_vector": [1] * 64},
    )
    bands = graph.dense(graph.op("MUL", [size, size]), np.eye(64)[24:40], np.full(16, 1e-6))
    graph.output(dense(graph, wave, random, 4, name="level"))
    graph.output(dense(graph, graph.op("LOG", [bands]), random, 4, name="words"))
    tone = np.sin(np.arange(64) + random.uniform(0, 6, (32, 1, 1, 1)))
    return graph, {"x0": (tone + random.normal(size=(32, 1, 1, 64)) / 300).astype("f4")}


def test_nothing_is_measured_behind_an_operator_that_cannot_run(tool, spectral):
    graph, data = spectral
    report = tool.folder / "report.html"
    result = tool.quantize(graph, data, "--report", report)
    assert closeness(graph, result, data) > 30
    assert re.search(r"SQNR +level: .* dB on .*\n +SQNR +words: not measured", result.text)
    assert "Not measured." in report.read_text()
    for check in (result.summary["check"], tool.compare(graph, result, data)):
        assert [output["name"] for output in check["outputs"]] == ["level"]
        assert check["unmeasured_outputs"] == ["words"]
    assert "no accuracy budget can be met" in tool.refusal(graph, data, "--min-sqnr", 20)

    del graph.proto.outputs[0]
    result = tool.quantize(graph, data)
    assert (result.summary["check"], " dB" in result.text) == (None, False)
    assert tool.compare(graph, result, data)["top1_agreement"] is None


@pytest.fixture
def labelled(tool, random):
    """A classifier whose class 0 never wins, its samples and its own answers."""
    graph = new_graph()
    x = graph.op("RESHAPE", [conv(graph, graph.input((1, 4, 4, 3)), random, 4), [1, 64]], (1, 64))
    graph.output(graph.dense(x, weights(random, 21, 64), np.where(np.arange(21), 0, -9.0)))
    data = samples(graph, 200)

    def flag(labels):
        np.save(tool.folder / "labels.npy", labels)
        return "--labels", tool.folder / "labels.npy"

    return graph, data, infer(graph, data)[0].reshape(200, -1).argmax(1), flag


def test_a_budget_needs_labels_that_the_float_model_gets_right(tool, random, labelled):
    graph, data, answers, flag = labelled
    message = tool.refusal(graph, data, *flag(random.permutation(answers)), "--max-drop", 5)
    assert "hardly more often than by chance" in message
    assert "budget" in tool.quantize(graph, data, *flag(answers), "--max-drop", 5).text


def test_a_budget_needs_enough_samples(tool, labelled):
    graph, data, answers, flag = labelled
    assert "Give at least 500" in tool.refusal(graph, data, *flag(answers), "--max-drop", 0.2)
    assert "too few samples" in tool.refusal(graph, data, "--samples", 3, "--min-sqnr", 20)


def test_labels_without_the_background_class_are_named(tool, labelled):
    graph, data, answers, flag = labelled
    model = tool.save(graph)
    words = "would be on 100.0%. Its class 0 is probably the background. Add 1"
    assert words in tool.refusal(graph, data, *flag(answers - 1), "--max-drop", 5)
    assert (
        words
        in call("compare", model, model, *tool.data(data), *flag(answers - 1), status=1).stderr
    )


@pytest.mark.parametrize(("offset", "is_written"), [(-7, True), (0, False)])
def test_a_chance_that_stays_near_zero_ruins_no_model(tool, random, offset, is_written):
    graph = new_graph()
    x = graph.input((1, 16))
    # The first row's large values leave the others no step, unless the sigmoid hides that.
    rows = weights(random, 4, 16) * ([[1]] if is_written else [[1e5], [9], [9], [9]])
    logits = graph.dense(x, rows, np.full(4, offset, "f4"))
    graph.output(graph.op("LOGISTIC", [logits]))
    flags = ["--target", "npu", "--granularity", "tensor", "--output-range", "0,1"]
    if is_written:
        result = tool.quantize(graph, samples(graph), *flags)
        expected, actual = (infer(model, samples(graph))[0] for model in (graph, result))
        assert abs(expected - actual).max() < 1 / 256
        assert closeness(graph, result, samples(graph)) < 10
    else:
        assert "would be ruined" in tool.refusal(graph, samples(graph), *flags)
