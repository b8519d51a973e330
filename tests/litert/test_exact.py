"""Our runs of quantized models, bit for bit against LiteRT's reference kernels and TFLite Micro."""

import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import OpResolverType

from builder import RELU, options, pack
from corpus import corpus_samples
from devices import run_in_micro
from exact_cases import HYBRID, INTEGER, ROWS, Draw
from harness import (
    BUILTIN,
    CORPUS,
    KERNELS,
    NO_FLOOR,
    call,
    float_weights,
    infer,
    load,
    parse,
    samples,
    sqnr,
)
from models import lstm
from operator_cases import CASES, HAS_FORM

REFERENCE = OpResolverType.BUILTIN_REF
# The reference resolver lacks these, and the default one runs the same code for them.
UNREGISTERED = ("ELU", "TILE", "DEPTH_TO_SPACE")
MICRO = ("--target", "micro")
# What Micro lacks or gets wrong, as the starts of the cases' names.
NOT_IN_MICRO = re.compile(
    r".*-(uint8|int2)|GELU|EXP|LOG-|SQRT|RELU_|REDUCE_PROD"
    r"|FULLY_CONNECTED-(int8-int4|int16-int(4|16))|CONV_2D-int16-int4|TRANSPOSE_CONV-int16-int32"
    r"|BATCH_MATMUL-int16-int64|(DIV|RESIZE_BILINEAR|\w*(EQUAL|LESS|GREATER))-int16"
)

needs_corpus = pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")


def in_litert(name, model, data):
    # LiteRT's reference SUM reads signed codes as uint8.
    if name == "SUM" and next(iter(data.values())).dtype != np.uint8:
        return run_in_micro(model, data)
    return infer(model, data, BUILTIN if name in UNREGISTERED else REFERENCE, raw=True)


def distance(expected, actual):
    """The largest difference in any output."""
    pairs = list(zip(expected, actual, strict=True))
    assert all(wanted.dtype == got.dtype for wanted, got in pairs)
    return np.max([np.abs(a.astype(float).ravel() - b.ravel()).max() for a, b in pairs])


def exactly(tool, model, data, *flags):
    return tool.run(model, data, "--device", "reference", *flags).values()


def assert_both_paths_match(tool, model, data, expected, *flags):
    assert distance(expected, exactly(tool, model, data, *flags)) == 0
    assert distance(expected, tool.run(model, data, *flags).values()) <= 1


def as_codes(model, data):
    """The samples in the types of the model's inputs."""
    codes = {}
    for (name, values), detail in zip(data.items(), load(model).get_input_details(), strict=True):
        scale, zero_point = detail["quantization"]
        if scale and values.dtype != detail["dtype"]:
            limits = np.iinfo(detail["dtype"])
            values = np.clip(np.round(values / scale) + zero_point, limits.min, limits.max)
        codes[name] = values.astype(detail["dtype"])
    return codes


def all_integer(tool, model, data, dtype="int8"):
    result = tool.quantize(model, data, "--strict", "--activations", dtype, "--io", dtype)
    return bytes(result), as_codes(result, data)


@pytest.mark.parametrize("case", INTEGER, ids=str)
def test_seeded_integer_operator(tool, case):
    assert_both_paths_match(tool, *case.built, in_litert(case.name, *case.built))


@pytest.mark.parametrize("case", [c for c in INTEGER if not NOT_IN_MICRO.match(str(c))], ids=str)
def test_seeded_integer_operator_in_micro(tool, case):
    assert_both_paths_match(tool, *case.built, run_in_micro(*case.built), *MICRO)


@pytest.mark.parametrize("case", HYBRID, ids=str)
def test_seeded_hybrid_operator(tool, case):
    assert distance(in_litert(case.name, *case.built), exactly(tool, *case.built)) == 0


def integer_forms():
    for case in CASES:
        for dtype in ("int8", "int16"):
            if HAS_FORM[case.name][dtype]:
                yield pytest.param(case, dtype, id=f"{case.name}-{dtype}")


@pytest.mark.parametrize(("case", "dtype"), list(integer_forms()))
def test_every_integer_form_that_we_write(tool, case, dtype):
    model, data = all_integer(tool, case.model, samples(case.model, 8, **case.bounds), dtype)
    assert_both_paths_match(tool, model, data, in_litert(case.name, model, data))


def with_cell_scale(model, power):
    proto = parse(model)
    graph = proto.subgraphs[0]
    graph.tensors[graph.operators[0].inputs[19]].quantization.scale = [2.0**power]
    return pack(proto)


def integer_lstm(tool, random, power):
    """Its sequences are long and loud enough to saturate its gates and its cell."""
    model = lstm(random, (2, 30, 7), 16)
    result, data = all_integer(tool, model, samples(model, 4, low=-6, high=9))
    return with_cell_scale(result, power), data


@pytest.mark.parametrize("power", range(-15, -8))
def test_lstm_at_each_scale_of_its_cell(tool, random, power):
    model, data = integer_lstm(tool, random, power)
    assert distance(in_litert("LSTM", model, data), tool.run(model, data).values()) == 0
    assert distance(run_in_micro(model, data), tool.run(model, data, *MICRO).values()) == 0


RECURRENT = [case for case in CASES if case.name.endswith(("LSTM", "RNN", "SVDF"))]


def test_svdf_keeps_its_history(tool):
    (case,) = (case for case in RECURRENT if case.name == "SVDF")
    model, data = all_integer(tool, case.model, samples(case.model))
    expected = infer(model, data, REFERENCE, raw=True, keep_state=True)
    assert distance(expected, exactly(tool, model, data, "--keep-state")) == 0


@pytest.mark.parametrize("case", RECURRENT, ids=lambda case: case.name)
def test_hybrid_recurrent_operators_differ_only_in_float_rounding(tool, case):
    result, data = tool.quantize(case.model, None, "--mode", "dynamic"), samples(case.model, 4)
    assert not float_weights(result)
    assert min(map(sqnr, infer(result, data, REFERENCE), exactly(tool, result, data))) > 100


def ties(name):
    """Sums of every size, times 1/4. Each runtime rounds their ties in its own way."""
    draw = Draw("int8", 0)
    x = draw.input(None, (0.5, 0), np.arange(-128, 128).reshape(1, 1, 16, 16, 1))
    shape = (1, 1, 1, 1) if name == "CONV_2D" else (1, 1)
    weights = draw.constant(np.ones(shape), "int8", 0.5)
    table = (
        options("Conv2D", strideH=1, strideW=1)
        if name == "CONV_2D"
        else options("FullyConnected", keepNumDims=True)
    )
    draw.op(name, [x, weights, draw.constant([0], "int32", 0.25)], x.shape, (1, 0), table)
    return bytes(draw.graph), draw.data


@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_runtimes_disagree_on_ties(tool, name):
    model, data = ties(name)
    assert_both_paths_match(tool, model, data, in_litert(name, model, data))
    ours = exactly(tool, model, data)
    for kernels in KERNELS:
        assert distance(infer(model, data, kernels, raw=True), ours) == 1
    on_micro = exactly(tool, model, data, *MICRO)
    assert distance(run_in_micro(model, data), on_micro) == 0
    assert distance(ours, on_micro) == (name == "FULLY_CONNECTED")


def test_small_quotients_are_right_where_litert_shifts_too_far(tool):
    draw = Draw("int8", 0)
    dividends, divisors = np.meshgrid(np.arange(-3, 4), np.arange(1, 128))
    inputs = [draw.input(None, (0.02, 0), [codes]) for codes in (dividends, divisors)]
    draw.op("DIV", inputs, dividends.shape, (0.05, 0))
    expected = [np.round(dividends / divisors / 0.05).astype("int8")]
    assert distance(expected, exactly(tool, draw.graph, draw.data)) <= 1
    assert distance(expected, in_litert("DIV", draw.graph, draw.data)) > 1


@pytest.mark.parametrize("bias_scale", [0.0, 1.0])
def test_a_bias_is_added_whatever_its_scale_says(tool, bias_scale):
    draw = Draw("int8", 0)
    weights, _ = draw.weights((4, 1, 1, 6), "int8", 0)
    bias = draw.constant([9000, -7000, 0, 500], "int32", [bias_scale] * 4)
    table = options("Conv2D", strideH=1, strideW=1, fusedActivationFunction=RELU)
    x = draw.input((1, 5, 5, 6), (0.02, 3))
    draw.op("CONV_2D", [x, weights, bias], (1, 5, 5, 4), (0.01, -128), table)
    expected = in_litert("CONV_2D", draw.graph, draw.data)
    assert_both_paths_match(tool, draw.graph, draw.data, expected)


def failure(tool, model, data, *flags):
    arguments = [tool.save(model), "-o", tool.output, *tool.data(data), *flags]
    return call("run", *arguments, status=1).stderr


@pytest.mark.parametrize(
    ("name", "inputs", "output_scale", "cause"),
    [
        ("MUL", 2, 1e-30, "a factor of"),
        ("RELU", 1, 1e-30, "a factor of"),
        ("HARD_SWISH", 1, 1e-4, "128 times"),
        ("DIV", 2, 0.1, "quantized to zero"),
        ("RSQRT", 1, 0.1, "negative"),
        ("ADD", 2, 0.0, "cannot compute with"),
    ],
)
def test_what_the_arithmetic_cannot_do_is_an_error(tool, name, inputs, output_scale, cause):
    draw = Draw("int8", 0)
    draw.op(name, [draw.input(ROWS, (0.1, 0)) for _ in range(inputs)], ROWS, (output_scale, 0))
    message = failure(tool, draw.graph, draw.data, "--device", "reference")
    assert name in message
    assert cause in message


def test_a_cell_scale_that_litert_misreads_is_an_error(tool, random):
    assert "no power of two from" in failure(tool, *integer_lstm(tool, random, -8))


@needs_corpus
@pytest.mark.parametrize(
    "name",
    [
        "resnet8",
        "kws",
        "vww",
        "autoencoder",
        "mnist_lstm",
        "efficientnet_lite0",
        "blazeface",
        "hand_landmark",
        "selfie_segmentation",
    ],
)
def test_our_corpus_models(tool, name):
    path = CORPUS / "models" / f"{name}.tflite"
    few = corpus_samples(CORPUS, name, "calibration", 4)
    model = tool.quantize(path, few, "--strict", *NO_FLOOR)
    data = corpus_samples(CORPUS, name, "evaluation", 2)
    assert distance(in_litert(name, model, data), exactly(tool, model, data)) == 0


@needs_corpus
@pytest.mark.parametrize("name", ["resnet8_int8", "kws_int8", "mobilenet_v1_uint8_with_metadata"])
def test_models_that_others_quantized(tool, name):
    model = (CORPUS / "models" / f"{name}.tflite").read_bytes()
    data = corpus_samples(CORPUS, name.removesuffix("_int8"), "evaluation", 4)
    data = as_codes(model, data) if data else samples(model, 2, low=0, high=256)
    assert distance(in_litert(name, model, data), exactly(tool, model, data)) == 0
