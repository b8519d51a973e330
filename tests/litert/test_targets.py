"""Target profiles: their format, what the planner makes of them, and what they refuse."""

import json

import numpy as np
import pytest

from builder import new_graph, options
from devices import inspect, unsupported
from harness import (
    OPERATORS,
    ROOT,
    TYPES,
    call,
    closeness,
    each_operator,
    operators,
    parse,
    samples,
    tensor_named,
)
from models import dense, lstm, small_cnn

FIXTURE = ROOT / "testdata" / "formats" / "target-v1.json"
ANY = {"forms": ["float", "int8", "int16", "plain", "hybrid", "weight-only"]}


def profile(tool, operators=None, **keys):
    """The flag for a target that has everything but what the arguments take away."""
    path = tool.folder / "chip.json"
    heading = {"format": "qcast-target", "version": 1, "name": "chip"}
    path.write_text(json.dumps(heading | {"operators": {"*": ANY} | (operators or {})} | keys))
    return "--target", path


def types(model):
    """The parameters of every quantized tensor but the biases, by name."""
    return {
        t.name: t.quantization
        for t in parse(model).subgraphs[0].tensors
        if t.quantization
        and t.quantization.scale is not None
        and TYPES[t.type] in ("int8", "int16")
    }


def scale_counts(model):
    return {
        name: len(inputs[1].quantization.scale)
        for name, inputs, _ in each_operator(model)
        if name.endswith(("CONV_2D", "FULLY_CONNECTED"))
    }


def is_power_of_two(scales):
    return np.all(np.frexp(scales)[0] == 0.5)


@pytest.fixture
def cnn(random):
    model = small_cnn(random)
    return model, samples(model)


@pytest.mark.parametrize("name", ["litert", "micro", "npu", "gpu", "qualcomm"])
def test_a_copy_of_a_built_in_profile_does_the_same(tool, cnn, name):
    copy = tool.folder / "copy.json"
    copy.write_text(call("target", name).stdout)
    assert tool.quantize(*cnn, "--target", copy) == tool.quantize(*cnn, "--target", name)


def test_the_stored_profile_of_version_1(tool, cnn):
    result = tool.quantize(*cnn, "--target", FIXTURE)
    whole = {"runs": True, "unsupported": [], "partitions": 1, "accelerated_share": 1}
    assert result.summary["target"] == {"name": "shifter"} | whole
    assert result.summary["inputs"][0]["type"] == "int8"
    assert "MEAN" not in operators(result)
    assert scale_counts(result) == {"CONV_2D": 8, "DEPTHWISE_CONV_2D": 1, "FULLY_CONNECTED": 1}
    for parameters in types(result).values():
        assert is_power_of_two(parameters.scale) and not parameters.zeroPoint.any()
    assert closeness(cnn[0], result, cnn[1]) > 20


@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("rule", ["symmetric_activations", "power_of_two_scales"])
@pytest.mark.parametrize("network", ["cnn", "lstm"])
def test_scale_rules(tool, random, network, rule, activations):
    model = small_cnn(random) if network == "cnn" else lstm(random, (1, 5, 6), 4)
    data, flags = samples(model), ("--activations", activations, "--effort", "fast")
    result = tool.quantize(model, data, *flags, *profile(tool, **{rule: True}))
    assert types(result)
    for parameters in types(result).values():
        symmetric = not parameters.zeroPoint.any()
        assert symmetric if rule == "symmetric_activations" else is_power_of_two(parameters.scale)
    # Each rule costs at most one bit.
    free = closeness(model, tool.quantize(model, data, *flags), data)
    assert closeness(model, result, data) > free - 9


def test_a_dictated_zero_point_goes_no_further(tool, random):
    graph = new_graph()
    gate = graph.op("LOGISTIC", [graph.input((1, 8))], name="gate")
    model = graph.output(dense(graph, gate, random, 4), gate)
    data = samples(model)
    result = tool.quantize(model, data, *profile(tool, symmetric_activations=True, io="int8"))
    for name, inputs, _ in each_operator(result):
        assert inputs[0].quantization.zeroPoint[0] == (-128 if name == "QUANTIZE" else 0)
    assert [port["zero_point"] for port in result.summary["outputs"]] == [0, 0]
    assert closeness(model, result, data) > 30


def test_scale_limits(tool, cnn):
    assert min(min(p.scale) for p in types(tool.quantize(*cnn)).values()) < 0.005
    result = tool.quantize(*cnn, *profile(tool, min_scale=0.005))
    assert min(min(p.scale) for p in types(result).values()) == np.float32(0.005)
    assert closeness(cnn[0], result, cnn[1]) > 25
    message = tool.refusal(*cnn, *profile(tool, max_scale=0.02))
    assert "tensor '" in message and "the target's largest is 0.02" in message


@pytest.mark.parametrize(("mode", "highest"), [("static", 4), ("dynamic", 9), ("dynamic", 4)])
def test_an_old_runtime_gets_one_scale_and_low_versions(tool, cnn, mode, highest):
    old = {"FULLY_CONNECTED": ANY | {"max_version": highest}}
    flags = profile(tool, old | {"DEQUANTIZE": ANY | {"max_version": 2}})
    result = tool.quantize(*cnn, "--mode", mode, *flags)
    counts = [len(p.scale) for p in types(result).values()]
    assert 8 in counts and 5 not in counts  # The convolution's channels, and the last layer's.
    (code,) = (
        c for c in parse(result).operatorCodes if OPERATORS[c.builtinCode] == "FULLY_CONNECTED"
    )
    assert code.version <= highest
    assert closeness(cnn[0], result, cnn[1]) > 25
    assert "FULLY_CONNECTED" in unsupported(tool, tool.quantize(*cnn, "--mode", mode), flags[1])


def test_a_target_without_float_is_planned_as_strict(tool, random):
    integers = {"*": {"forms": ["int8"]}}
    graph = new_graph()
    x = graph.op("SOFTMAX", [graph.input((1, 8))], table=options("Softmax", beta=1))
    model = graph.output(dense(graph, x, random, 4))
    data = samples(model)
    assert tool.quantize(model, data).summary["float_operators"]
    # At the default effort --strict may use int16, which this target lacks.
    flags = ("--effort", "fast", "--io", "int8")
    result = tool.quantize(model, data, *flags, *profile(tool, integers))
    assert result.content == tool.quantize(model, data, *flags, "--strict").content
    assert "Use --io int8" in tool.refusal(model, data, *profile(tool, integers), status=2)

    graph.output(graph.op("SIN", [x], name="wave"))
    assert "SIN 'wave'" in tool.refusal(graph, data, *profile(tool, integers, io="int8"))


def test_an_operator_without_an_integer_form_there_stays_float(tool, cnn):
    result = tool.quantize(*cnn, *profile(tool, {"ADD": {"forms": ["float"]}}))
    (op,) = result.summary["float_operators"]
    assert (op["name"], op["reason"]) == ("sum", "the target has no int8 kernel for it")
    assert TYPES[tensor_named(result, "second").type] == "int8"


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--target", "micro", "--mode", "dynamic"], "or --mode weight-only"),
        (["--target", "micro", "--mode", "fp16"], "Use --mode static with --data"),
        (["--target", "npu", "--mode", "weight-only"], "Use --mode static with --data."),
        (["--target", "micro", "--activations", "int16", "--io", "uint8"], "Use --io int16"),
        (["--target", "mirco"], "edgetpu, gpu, litert, mediatek, micro, npu, qualcomm"),
        (["--activations", "int16"], "Use --activations int8"),
        (["--io", "uint8"], "Use --io int8"),
    ],
)
def test_what_the_target_cannot_run_is_refused_before_the_data_is_read(tool, cnn, flags, remedy):
    narrow = profile(tool, {"*": {"forms": ["float", "int8"]}})
    assert remedy in tool.refusal(cnn[0], tool.folder / "absent.npz", *narrow, *flags, status=2)


def test_micro_has_no_default_mode_without_data(tool, cnn):
    assert "--data" in tool.refusal(cnn[0], None, "--target", "micro", status=2)


def test_inspect_says_why(tool, cnn):
    hybrid = tool.quantize(cnn[0])
    verdict = inspect(tool, hybrid, "--target", "micro")["target"]
    (op,) = (op for op in verdict["unsupported"] if op["type"] == "CONV_2D")
    assert not verdict["runs"]
    assert (op["name"], op["outcome"]) == ("first", "fails") and "no hybrid form" in op["reason"]
    assert op["reason"] in call("inspect", tool.save(hybrid), "--target", "micro").stdout
    assert not unsupported(tool, hybrid, "litert")
    assert inspect(tool, hybrid)["target"] is None


def test_a_custom_operator_is_the_applications_to_register(tool, random):
    graph = new_graph()
    model = graph.output(graph.op("Mine", [dense(graph, graph.input((1, 8)), random, 4)]))
    result = tool.quantize(model, {"x0": random.normal(size=(8, 8))}, "--target", "micro")
    assert "need a kernel from your application: Mine" in result.warnings
    assert not unsupported(tool, model, profile(tool, custom_operators=["Mine"])[1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"version": 2, "novel": 1}, "has version 2, and this qcast reads up to 1"),
        ({"version": "1"}, "'version' must be a whole number"),
        ({"format": "qcast-ranges"}, "it is no target profile"),
        ({"symetric_activations": True}, "'symetric_activations' is not a known key"),
        ({"power_of_two_scales": 1}, "'power_of_two_scales' must be true or false"),
        ({"min_scale": 0}, "'min_scale' must be a number above zero"),
        ({"min_scale": 2, "max_scale": 1}, "'min_scale' is above 'max_scale'"),
        (
            {"fallback": "chip.json"},
            "'fallback' must be one of edgetpu, gpu, litert, mediatek, micro, npu, qualcomm",
        ),
        ({"custom_operators": [3]}, "'custom_operators[0]' must be a string"),
        ({"operators": {"CONV2D": {}}}, "'operators.CONV2D' is no builtin operator"),
        ({"operators": {"ADD": ["int8"]}}, "'operators.ADD' must be an object"),
        ({"operators": {"ADD": {"forms": "int8"}}}, "'operators.ADD.forms' must be a list"),
        ({"operators": {"ADD": {"forms": ["int9"]}}}, "'operators.ADD.forms[0]' must be one of"),
        ({"operators": {"ADD": {"max_version": 2.5}}}, "'operators.ADD.max_version' must be"),
        ({"limits": {"max_strides": 2}}, "'limits.max_strides' is not a known key"),
        ({"limits": {"max_stride": True}}, "'limits.max_stride' must be a whole number"),
    ],
)
def test_a_bad_profile_is_refused_by_key(tool, cnn, keys, message):
    error = tool.refusal(*cnn, *profile(tool, **keys))
    assert "chip.json: " in error and message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ('{"format": ', "not valid JSON"),
        ("[]", "no target profile"),
        ("[" * 100000 + "]" * 100000, "nested over 64 levels"),
        ('{"io": 1, "io": 2}', "'io' is given twice"),
        ('{"format": "qcast-target", "version": 1, "name": "x"}', "'operators' is missing"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_profile(tool, text, message):
    (tool.folder / "bad.json").write_text(text)
    assert message in call("target", tool.folder / "bad.json", status=1).stderr


def test_the_profile_is_not_overwritten(tool, cnn):
    flag, path = profile(tool)
    assert "also uses" in call(tool.save(cnn[0]), flag, path, "-o", path, status=1).stderr
