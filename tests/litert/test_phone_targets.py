"""What the phone targets write, on LiteRT's CPU. tests/phones/ asks the accelerators themselves."""

import json

import numpy as np
import pytest

from builder import new_graph, options
from devices import inspect
from harness import (
    BUILTIN,
    TYPES,
    call,
    closeness,
    each_operator,
    infer,
    matrix_forms,
    operators,
    parse,
    samples,
    sqnr,
)
from models import lstm, small_cnn
from phone_cases import (
    CASES,
    EACH_CASE,
    INT16,
    LSTMS,
    SAFE_BY_DEFAULT,
    dilated,
    flattening_dense,
    gather_nd,
    mobile_block,
    shared_keys,
    strided_pointwise,
    w,
)

FAST = ("--effort", "fast")


def verdict(tool, model, target):
    return inspect(tool, model, "--target", target)["target"]


def as_planned(tool):
    """The flag for the default target without its companion."""
    profile = json.loads(call("target", "litert").stdout)
    del profile["companion"]
    (tool.folder / "cpu.json").write_text(json.dumps(profile))
    return "--target", tool.folder / "cpu.json"


@pytest.mark.parametrize(("target", "name"), EACH_CASE)
def test_a_model_is_rewritten_to_fit(tool, target, name):
    model, flags = CASES[target][name]
    data = samples(model, 16)
    result = tool.quantize(model, data, "--target", target, *flags)
    whole = {"runs": True, "unsupported": [], "partitions": 1, "accelerated_share": 1}
    assert result.summary["target"] == {"name": target} | whole
    assert "1, with 100.0% of the work" in result.text
    assert closeness(model, result, data) > (18 if "int4" in flags else 25)


@pytest.mark.parametrize("name", SAFE_BY_DEFAULT)
def test_the_default_target_is_safe_on_the_gpu(tool, name):
    model, flags = SAFE_BY_DEFAULT[name]
    data = samples(model, 16)
    plain = tool.quantize(model, data, *flags, *FAST, *as_planned(tool))
    assert not verdict(tool, plain, "gpu")["runs"]
    result = tool.quantize(model, data, *flags, *FAST)
    assert verdict(tool, result, "gpu")["runs"]
    assert result.summary["target"]["cpu_only"] is None
    assert result.summary["macs"] <= 1.1 * plain.summary["macs"]
    if "--strict" in flags:
        np.testing.assert_array_equal(infer(result, data), infer(plain, data))
    assert closeness(model, result, data) > 30


def test_a_rewritten_convolution_keeps_its_open_batch(tool):
    model, data = strided_pointwise(-1), samples(strided_pointwise(3))
    result = tool.quantize(model, samples(model), "--strict")
    assert operators(result)["DEPTHWISE_CONV_2D"] == 1
    assert closeness(model, result, data) > 30


@pytest.mark.parametrize(
    ("model", "flags", "cause"),
    [
        (mobile_block(), INT16, "int16"),
        (mobile_block(), ("--mode", "weight-only"), "weight-only"),
        (shared_keys(), ("--strict",), "batch axes"),
        (flattening_dense(), ("--weights", "int4", "--block", 32), "blocks"),
    ],
)
def test_the_summary_says_that_a_model_is_for_the_cpu(tool, model, flags, cause):
    result = tool.quantize(model, samples(model), *flags, *FAST)
    assert cause in result.summary["target"]["cpu_only"]
    (line,) = (line for line in result.text.splitlines() if line.startswith("  target"))
    assert "is for the CPU" in line


def test_int16_for_qualcomm_has_only_what_its_compiler_takes(tool):
    model = mobile_block()
    data = samples(model)
    plain = tool.quantize(model, data, *INT16, *FAST)
    reasons = " ".join(op["reason"] for op in verdict(tool, plain, "qualcomm")["unsupported"])
    assert "bias" in reasons
    result = tool.quantize(model, data, *INT16, *FAST, "--target", "qualcomm")
    assert operators(result) == {"QUANTIZE": 1, "CONV_2D": 3, "DEQUANTIZE": 1}
    buffers = parse(result).buffers
    for _, inputs, _ in each_operator(result):
        for bias in inputs[2:]:
            assert np.abs(np.frombuffer(buffers[bias.buffer].data, TYPES[bias.type])).max() < 2**31
    assert closeness(model, result, data) > closeness(model, plain, data) - 1


@pytest.mark.parametrize("target", ["gpu", "edgetpu"])
def test_a_budget_uses_no_int16_where_the_target_has_none(tool, random, target):
    model = small_cnn(random)
    flags = ("--strict", "--min-sqnr", 55, "--io", "float")
    assert "cannot be met" in tool.refusal(model, samples(model), *flags, "--target", target)
    assert "no int16" in tool.refusal(model, samples(model), *INT16, "--target", target, status=2)


def test_the_gpu_gets_no_weights_that_it_would_have_to_dequantize(tool):
    model = mobile_block()
    assert matrix_forms(tool.quantize(model, None, "--target", "gpu")).count("float16") == 1
    refusal = tool.refusal(model, None, "--target", "gpu", "--mode", "weight-only", status=2)
    assert "--mode dynamic" in refusal


@pytest.mark.parametrize("name", LSTMS)
def test_an_unrolled_lstm_computes_the_same(tool, name):
    model = LSTMS[name]
    data = samples(model, 4, low=-8, high=8)
    result = tool.quantize(model, None, "--target", "gpu", "--mode", "fp16", "--keep-float", ".*")
    assert "UNIDIRECTIONAL_SEQUENCE_LSTM" not in operators(result)
    assert "starts from zero in every call" in result.warnings
    assert closeness(model, result, data) > 100


def test_an_lstm_that_needs_its_state_is_refused(tool, random):
    model = LSTMS["lstm"]
    flags = ("--target", "qualcomm")
    assert "--keep-state" in tool.refusal(model, samples(model), *flags, "--keep-state", status=2)
    model = lstm(random, (1, 1, 7), 12)
    assert "variable tensor" in tool.refusal(model, samples(model), *flags)


@pytest.mark.parametrize("batch", [1, 2, -1])
@pytest.mark.parametrize("kind", [{}, {"sequence": True}, {"depthwise": True}], ids=str)
def test_space_to_batch_becomes_a_dilation(tool, kind, batch):
    model = dilated(batch=batch, **kind)
    result = tool.optimize(model)
    left = operators(result)
    assert not [name for name in left if "BATCH" in name]
    assert "sequence" in kind or left.total() == 1
    assert closeness(model, result, samples(dilated(batch=batch if batch > 0 else 3, **kind))) > 100


@pytest.mark.parametrize(
    ("indices", "left"),
    [([[0], [1], [2]], set()), ([[0], [2], [2]], {"GATHER"}), ([[2, 3, 7], [0, 1, 2]], {"GATHER"})],
)
def test_gather_nd_by_constants_computes_the_same(tool, indices, left):
    model = gather_nd(indices)
    result = tool.optimize(model)
    assert operators(result).keys() - {"TANH", "RESHAPE"} == left
    assert closeness(model, result, samples(model), kernels=(BUILTIN,)) == np.inf


def cut_in_two():
    """Two operators that no accelerator has, with a quarter of the work before them."""
    graph, table = new_graph(), options("LocalResponseNormalization")
    x = graph.dense(graph.input((1, 8)), w(8, 8), w(8))
    side = graph.op("LOCAL_RESPONSE_NORMALIZATION", [x], None, table)
    early = graph.op("TANH", [x])
    other = graph.op("LOCAL_RESPONSE_NORMALIZATION", [x], None, table)
    y = graph.op("ADD", [graph.op("ADD", [side, early]), other])
    return graph.output(graph.dense(y, w(24, 8), w(24)))


@pytest.mark.parametrize(
    ("target", "partitions", "on_cpu", "share"),
    [("qualcomm", 3, 2, 1), ("mediatek", 3, 2, 1), ("gpu", 1, 4, 0.75), ("edgetpu", 0, 7, 0)],
)
def test_inspect_gives_the_partitions(tool, target, partitions, on_cpu, share):
    found = verdict(tool, cut_in_two(), target)
    assert (found["partitions"], len(found["unsupported"])) == (partitions, on_cpu)
    assert found["accelerated_share"] == share


def test_the_edge_tpu_runs_only_the_first_partition(tool):
    graph = new_graph()
    x = graph.op("ABS", [graph.dense(graph.input((1, 8)), w(8, 8), w(8))])
    graph.output(graph.op("TANH", [graph.dense(x, w(24, 8), w(24))]))
    result = tool.quantize(graph, samples(graph), "--target", "edgetpu")
    assert result.summary["target"]["accelerated_share"] == 0.25
    assert "only the first partition" in result.warnings


@pytest.mark.parametrize("target", ["mediatek", "edgetpu"])
def test_the_unconfirmed_targets_take_a_cnn_whole(tool, random, target):
    model = small_cnn(random)
    data = samples(model)
    result = tool.quantize(model, data, "--target", target)
    assert result.summary["target"]["unsupported"] == []
    assert closeness(model, result, data) > 25


@pytest.mark.parametrize(("runtime", "version"), [("2.14", 9), ("2.17.1", 12), ("1.0", 12)])
def test_an_older_runtime_gets_older_operators(tool, runtime, version):
    model, recipe = flattening_dense(), tool.folder / "recipe.json"
    flags = ("--mode", "dynamic", "--runtime-version", runtime, "--save-recipe", recipe)
    result = tool.quantize(model, None, *flags)
    assert max(code.version for code in parse(result).operatorCodes) == version
    assert sqnr(*(infer(one, samples(model))[0] for one in (model, result))) > 30
    assert tool.quantize(model, None, "--recipe", recipe).content == result.content


def test_what_an_older_runtime_lacks_is_named(tool):
    model = flattening_dense()
    result = tool.quantize(model, None, "--mode", "dynamic")
    (op,) = inspect(tool, result, "--runtime-version", "2.14")["target"]["unsupported"]
    assert "needs version 12" in op["reason"]
    for version in ("3.0", "1.9", "2", "two"):
        assert "is not known" in tool.refusal(model, None, "--runtime-version", version, status=2)
    flags = ("--runtime-version", "2.14", "--target", "micro")
    assert "no versions" in tool.refusal(model, samples(model), *flags, status=2)
