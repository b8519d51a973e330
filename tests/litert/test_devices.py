"""The targets `micro` and `npu`, judged by TFLite Micro and by Vela."""

import numpy as np
import pytest

from builder import SAME, VALID, new_graph, options, pack
from corpus import corpus_samples
from devices import inspect, left_on_cpu, real_values, run_in_micro, unsupported
from harness import (
    BUILTIN,
    CORPUS,
    EXAMPLE,
    closeness,
    float_operators,
    infer,
    operators,
    parse,
    samples,
    sqnr,
)
from models import conv, lstm, small_cnn, weights
from operator_cases import CASES
from test_hazards import with_offset_buffers

TINY = ["resnet8", "kws", "vww", "autoencoder"]


def real_model(name):
    """Its path, samples to calibrate on, and others to run."""
    if name == "example":
        splits = [np.load(EXAMPLE / f"{split}.npz") for split in ("calibration", "evaluation")]
        return EXAMPLE / "model.tflite", *(
            {k: s[k][:32] / np.float32(255) for k in s} for s in splits
        )
    if CORPUS is None:
        pytest.skip("QCAST_CORPUS is not set")
    splits = (corpus_samples(CORPUS, name, split, 4) for split in ("calibration", "evaluation"))
    return CORPUS / "models" / f"{name}.tflite", *splits


def micro_closeness(model, result, data):
    actual = real_values(result, run_in_micro(result, data))
    return min(sqnr(*pair) for pair in zip(infer(model, data, BUILTIN), actual, strict=True))


@pytest.mark.parametrize("name", ["example", *TINY, "mnist_lstm"])
def test_micro_computes_what_we_simulate(tool, name):
    path, calibration, data = real_model(name)
    result = tool.quantize(path, calibration, "--target", "micro")
    assert not float_operators(result)
    assert [port["type"] for port in result.summary["inputs"]] == ["int8"]
    (ours,) = tool.run(result, data, "--target", "micro").values()
    (theirs,) = run_in_micro(result, data)
    assert ours.dtype == theirs.dtype == np.int8
    assert len(np.unique(theirs)) > 2
    np.testing.assert_array_equal(ours.ravel(), theirs.ravel())


@pytest.mark.parametrize("name", ["example", *TINY, "efficientnet_lite0"])
def test_vela_leaves_nothing_on_the_cpu(tool, name):
    path, calibration, _ = real_model(name)
    result = tool.quantize(path, calibration, "--target", "npu")
    whole = {"runs": True, "unsupported": [], "partitions": 1, "accelerated_share": 1}
    assert result.summary["target"] == {"name": "npu"} | whole
    assert not left_on_cpu(result, tool.folder)


def test_an_int16_prelu_does_not_stop_vela(tool):
    (case,) = (case for case in CASES if case.name == "PRELU")
    result = tool.quantize(
        case.model, samples(case.model), "--target", "npu", "--activations", "int16"
    )
    assert "PRELU" in left_on_cpu(result, tool.folder)


# An application may bring its own kernel for a custom operator, so none is refused.
@pytest.mark.parametrize("case", [c for c in CASES if c.name.isupper()], ids=lambda case: case.name)
def test_micro_runs_each_operator_that_we_write_and_no_model_that_we_refuse(tool, case):
    data = samples(case.model, 8, **case.bounds)
    for activations in ("int8", "int16"):
        flags = "--target", "micro", "--activations", activations, "--io", "float"
        try:
            result = tool.quantize(case.model, data, *flags)
        except AssertionError as refusal:
            assert "the target 'micro' cannot run these operators" in str(refusal)
            with pytest.raises(RuntimeError):
                run_in_micro(case.model, data)
            return
        assert micro_closeness(case.model, result, data) > case.sqnr


def single(kind, shape, constants=(), result=None, table=None):
    graph = new_graph()
    return graph.output(graph.op(kind, [graph.input(shape), *constants], result, table))


@pytest.mark.parametrize(
    ("target", "model", "lowered"),
    [
        ("micro", single("RELU_N1_TO_1", (2, 8)), {"MAXIMUM", "MINIMUM"}),
        ("micro", single("RELU_0_TO_1", (2, 8)), {"MAXIMUM", "MINIMUM"}),
        ("micro", single("TILE", (2, 3), [[3, 23]], (6, 69)), {"CONCATENATION"}),
        ("micro", single("POW", (2, 8), [2.0]), {"MUL"}),
        (
            "micro",
            single("SPACE_TO_BATCH_ND", (1, 3, 4, 2), [[2, 2], [[1, 0], [0, 2]]], (4, 2, 3, 2)),
            {"PAD", "SPACE_TO_BATCH_ND"},
        ),
        ("npu", single("ADD_N", (2, 3), [np.ones((2, 3)), np.eye(2, 3)]), {"ADD"}),
        ("npu", single("SQUARE", (2, 8)), {"MUL"}),
        ("npu", single("NEG", (2, 8)), {"MUL"}),
        ("npu", single("DIV", (2, 3), [[2.0, -3.0, 1.5]]), {"MUL"}),
        ("npu", single("BROADCAST_TO", (1, 8), [[3, 8]], (3, 8)), {"CONCATENATION"}),
    ],
)
def test_what_the_target_lacks_is_lowered(tool, target, model, lowered):
    data = samples(model, low=-2, high=2)
    result = tool.quantize(model, data, "--target", target)
    assert operators(result).keys() == lowered
    assert micro_closeness(model, result, data) > 33
    assert target == "micro" or not left_on_cpu(result, tool.folder)


def test_ranges_hold_the_tensors_that_strict_adds(tool):
    model = single("ADD_N", (2, 3), [np.ones((2, 3)), np.eye(2, 3)])
    data = samples(model)
    ranges = tool.calibrate(model, data, "--strict")
    result = tool.quantize(model, None, "--ranges", ranges, "--strict")
    assert bytes(result) == bytes(tool.quantize(model, data, "--strict"))


def test_an_lstm_with_a_short_list_of_inputs_is_completed(tool, random):
    proto = parse(lstm(random, (1, 5, 6), 4))
    proto.subgraphs[0].operators[0].inputs = proto.subgraphs[0].operators[0].inputs[:20]
    model = pack(proto)
    assert unsupported(tool, model, "micro") == {"UNIDIRECTIONAL_SEQUENCE_LSTM": 1}
    data = samples(model)
    assert micro_closeness(model, tool.quantize(model, data, "--target", "micro"), data) > 28


def test_micros_relu6_does_not_rescale(tool):
    graph = new_graph()
    x = graph.input((1, 64))
    model = graph.output(graph.op("RELU6", [x]), graph.op("TANH", [x]))
    data = samples(model, low=-9, high=9)
    assert micro_closeness(model, tool.quantize(model, data, "--target", "micro"), data) > 30
    for_litert = tool.quantize(model, data, "--io", "int8")
    assert unsupported(tool, for_litert, "micro") == {"RELU6": 1}
    assert micro_closeness(model, for_litert, data) < 20


def test_weight_only_on_micro_has_one_scale(tool, random):
    model = small_cnn(random)
    data = samples(model, 4)
    result = tool.quantize(model, None, "--target", "micro", "--mode", "weight-only")
    assert micro_closeness(model, result, data) > 30
    per_axis = tool.quantize(model, None, "--mode", "weight-only")
    assert unsupported(tool, per_axis, "micro") == {"DEQUANTIZE": 3}


@pytest.mark.parametrize("io", ["float", "uint8", "int16"])
def test_micro_converts_other_inputs_and_outputs(tool, random, io):
    model = small_cnn(random)
    data = samples(model, 8)
    result = tool.quantize(model, data, "--target", "micro", "--io", io)
    assert result.summary["outputs"][0]["type"].startswith(io)
    assert micro_closeness(model, result, data) > 25


def test_micro_converts_uint8_only_beside_int8(tool, random):
    for model, flags in (
        (small_cnn(random), ["--activations", "int16"]),
        (single("SIN", (1, 8)), []),
    ):
        data = samples(model, 8)
        result = tool.quantize(model, data, "--io", "uint8", *flags)
        assert "QUANTIZE" in unsupported(tool, result, "micro")
        with pytest.raises(RuntimeError):
            run_in_micro(result, data)


def pool(size, padding):
    table = options(
        "Pool2D", filterHeight=size, filterWidth=size, strideH=1, strideW=1, padding=padding
    )
    side = 12 if padding == SAME else 13 - size
    return single("AVERAGE_POOL_2D", (1, 12, 12, 4), (), (1, side, side, 4), table)


def resize(factor, **fields):
    side, table = 4 * factor, options("ResizeBilinear", **fields)
    return single("RESIZE_BILINEAR", (1, 4, 4, 2), [[side, side]], (1, side, side, 2), table)


def strided(stride, padding, depthwise=False):
    graph, random = new_graph(), np.random.default_rng(0)
    x, filters = graph.input((1, 14, 14, 4)), weights(random, 1 if depthwise else 4, 3, 3, 4)
    return graph.output(graph.conv(x, filters, np.zeros(4), stride, padding, depthwise=depthwise))


def mean(axis):
    shape = [1, 4, 5, 6]
    result = [1 if i == axis else size for i, size in enumerate(shape)]
    return single("MEAN", shape, [[axis]], result, options("Reducer", keepDims=True))


# Pairs: one that the NPU takes, beside one that it does not.
NPU_LIMITS = {
    "pool": (pool(9, VALID), pool(9, SAME)),
    "resize factor": (resize(4), resize(3)),
    "largest resize": (resize(8), resize(16)),
    "half pixels": (resize(2, halfPixelCenters=True), resize(4, halfPixelCenters=True)),
    "stride": (strided(4, VALID), strided(4, SAME)),
    "depthwise stride": (strided(3, SAME, True), strided(4, SAME, True)),
    "mean": (mean(1), mean(3)),
    "no kernel": (single("TANH", (1, 8)), single("LOG_SOFTMAX", (1, 8))),
}


@pytest.mark.parametrize("name", NPU_LIMITS)
def test_inspect_agrees_with_vela(tool, name):
    for model, is_refused in zip(NPU_LIMITS[name], (False, True), strict=True):
        result = tool.quantize(model, samples(model, 2), "--target", "npu")
        left = left_on_cpu(result, tool.folder)
        assert bool(left) == is_refused
        assert unsupported(tool, result, "npu") == left
        assert ("fall back to the CPU" in result.warnings) == is_refused


def test_the_npu_falls_back_where_micro_refuses(tool, random):
    graph = new_graph()
    x = conv(graph, graph.input((1, 4, 4, 3)), random, 4)
    model = graph.output(conv(graph, graph.op("SIN", [x], name="wave"), random, 2))
    data = samples(model)
    result = tool.quantize(model, data, "--target", "npu")
    assert "SIN 'wave'" in result.warnings
    assert closeness(model, result, data) > 25
    assert unsupported(tool, result, "npu") == left_on_cpu(result, tool.folder)
    assert "SIN 'wave'" in tool.refusal(model, data, "--target", "npu", "--strict")

    gelu = single("GELU", (1, 8), table=options("Gelu"))
    assert not inspect(tool, gelu, "--target", "npu")["target"]["runs"]
    assert operators(tool.quantize(gelu, samples(gelu), "--target", "npu")) == {"GELU": 1}


def test_weights_after_the_flatbuffer_move_inside_for_micro(tool, random):
    model = small_cnn(random)
    data, outside = samples(model, 8), with_offset_buffers(model)
    with pytest.raises(RuntimeError):
        run_in_micro(outside, data)
    assert "CONV_2D" in unsupported(tool, outside, "micro")
    assert micro_closeness(model, tool.quantize(outside, data, "--target", "micro"), data) > 25
