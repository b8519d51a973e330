"""Models that bring their own ranges, composites, and whole transformer blocks."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from builder import RELU, Graph, Model, new_graph, options
from harness import (
    KERNELS,
    NO_FLOOR,
    XNNPACK,
    closeness,
    constants,
    float_operators,
    float_weights,
    infer,
    load,
    operators,
    parse,
    samples,
    sqnr,
    tensor_named,
)
from models import conv, dense, layer_norm, weights


def rounded(graph, x, form, scale, zero_point):
    """As quantization-aware training leaves a tensor."""
    if form == "pairs":
        return graph.op(
            "DEQUANTIZE",
            [graph.quantized(graph.op("QUANTIZE", [x], dtype="int8"), scale, zero_point)],
        )
    low, high = (np.array([-128, 127]) - zero_point) * scale
    return graph.op("FAKE_QUANT", [x], table=options("FakeQuant", min=low, max=high, numBits=8))


@pytest.mark.parametrize("form", ["pairs", "fake"])
@pytest.mark.parametrize("with_data", [False, True])
def test_a_trained_model_keeps_its_casts(tool, random, form, with_data):
    graph = new_graph()
    x = rounded(graph, graph.input((1, 12)), form, 0.02, 5)
    matrix = rounded(graph, graph.constant(weights(random, 6, 12)), form, 0.01, 0)
    x = graph.dense(x, matrix, random.normal(size=6), RELU, name="inner")
    x = graph.op("RESHAPE", [rounded(graph, x, form, 0.01, -128), [2, 3]], (2, 3))
    data = samples(graph.output(graph.op("SOFTMAX", [x], table=options("Softmax", beta=1))))
    result = tool.quantize(graph, data if with_data else None)
    assert result.summary["mode"] == "static"
    assert operators(result) == dict.fromkeys(
        ["QUANTIZE", "FULLY_CONNECTED", "RESHAPE", "SOFTMAX", "DEQUANTIZE"], 1
    )
    assert not float_operators(result)
    inner = tensor_named(result, "inner").quantization
    assert (inner.scale[0], inner.zeroPoint[0]) == (pytest.approx(0.01), -128)
    assert closeness(graph, result, data) > 40
    again = tool.quantize(result, data)
    assert operators(again) == operators(result)
    assert np.array_equal(infer(again, data), infer(result, data))


def test_stored_ranges_need_no_data_and_data_overrides_them(tool, random):
    graph = new_graph()
    x = graph.input((1, 12))
    y = dense(graph, x, random, 6, name="y")
    for value in (x, y):
        graph[value].quantization = schema.QuantizationParametersT()
        graph[value].quantization.min, graph[value].quantization.max = [-5.1], [5.1]
    data = samples(graph.output(y))
    result = tool.quantize(graph, None, "--io", "int8")
    assert result.summary["outputs"][0]["scale"] == pytest.approx(0.04)
    assert closeness(graph, result, data) > 30
    assert tool.quantize(graph, data, "--io", "int8").summary["outputs"][0]["scale"] < 0.03


def test_the_rest_of_a_partly_quantized_model_is_quantized(tool, random):
    graph = new_graph()
    data = samples(
        graph.output(
            dense(graph, dense(graph, graph.input((1, 9)), random, 9), random, 4, name="last")
        )
    )
    part = tool.quantize(graph, data, "--keep-float", "last")
    whole = tool.quantize(part, data)
    assert operators(whole) == {"QUANTIZE": 1, "FULLY_CONNECTED": 2, "DEQUANTIZE": 1}
    assert not float_operators(whole)
    assert closeness(graph, whole, data) > 30


def composite(name, decompose, shape, *operands):
    model = Model()
    main, inner = Graph(model), Graph(model)
    inner.output(
        decompose(inner, *(inner.input(each) for each in (shape, *(o.shape for o in operands))))
    )
    table = schema.StableHLOCompositeOptionsT()
    table.name, table.decompositionSubgraphIndex, table.compositeAttributes = (
        name,
        1,
        [0, 0, 0, 36, 1],
    )
    return main.output(main.op("STABLEHLO_COMPOSITE", [main.input(shape), *operands], table=table))


@pytest.mark.parametrize("flags", [[], ["--strict"], ["--mode", "dynamic"]], ids=str)
def test_a_composite_keeps_its_name_and_attributes(tool, random, flags):
    model = composite(
        "my.layer", lambda graph, x, matrix: graph.dense(x, matrix), (3, 8), weights(random, 8, 8)
    )
    data = samples(model)
    result = tool.quantize(model, data, *flags)
    (table,) = (
        op.builtinOptions2 for op in parse(result).subgraphs[0].operators if op.builtinOptions2
    )
    assert (table.name, list(table.compositeAttributes)) == (b"my.layer", [0, 0, 0, 36, 1])
    assert closeness(model, result, data) > 30
    assert max(len(b.data) for b in parse(result).buffers if b.data is not None) == 64
    assert "--mode" in flags or "FULLY_CONNECTED" not in float_operators(result)


def test_a_gelu_composite_becomes_gelu(tool):
    model = composite("odml.gelu", lambda graph, x: graph.op("GELU", [x]), (3, 8))
    data = samples(model)
    result = tool.quantize(model, data, "--strict")
    assert operators(result) == {"QUANTIZE": 1, "GELU": 1, "DEQUANTIZE": 1}
    assert closeness(model, result, data) > 30


def test_stablehlo_operators_become_builtins(tool, random):
    graph = new_graph()
    x = dense(graph, graph.input((2, 8)), random, 8)
    data = samples(
        graph.output(graph.op("STABLEHLO_MAXIMUM", [graph.op("STABLEHLO_ADD", [x, x]), x]))
    )
    assert closeness(graph, tool.optimize(graph), data) > 100
    assert closeness(graph, tool.quantize(graph, data, "--strict"), data) > 30


def test_bfloat16_operators_become_float32(tool, random):
    graph, half = new_graph(), {"dtype": schema.TensorType.BFLOAT16}
    x = graph.op(
        "SLICE", [graph.op("CAST", [graph.input((2, 8))], **half), [0, 0], [1, 8]], (1, 8), **half
    )
    data = samples(graph.output(dense(graph, graph.op("CAST", [x]), random, 4)))
    result = tool.quantize(graph, data, "--strict")
    assert "CAST" not in operators(result)
    assert closeness(graph, result, data) > 30


@pytest.mark.parametrize(
    ("padding", "size", "sides"), [(1, 2, (8, 15)), (1, 3, (8, 15)), (2, 3, (9, 15))]
)
def test_mediapipe_transposed_convolution(tool, random, padding, size, sides):
    graph = new_graph()
    y = graph.tensor((1, *sides, 2))
    inputs = [graph.input((1, 4, 5, 3)), weights(random, 2, size, 3, 3), np.ones(2)]
    graph.add("Convolution2DTransposeBias", inputs, [y]).customOptions = np.int32(
        [padding, 3, 2]
    ).view("uint8")
    data = samples(graph.output(y))
    (expected,) = infer(graph, data, XNNPACK)
    assert sqnr(expected, *tool.run(graph, data).values()) > 100
    result = tool.quantize(graph, data, "--strict")
    for kernels in KERNELS:
        assert sqnr(expected, *infer(result, data, kernels)) > 30


def test_a_dynamic_batch_and_its_shape_arithmetic_survive(tool, random):
    graph = new_graph()
    x = conv(graph, graph.input((-1, 4, 4, 2)), random, 3)
    sizes = graph.op("SHAPE", [x], (4,), options("Shape", outType=2), dtype="int32")
    batch = graph.op(
        "STRIDED_SLICE",
        [sizes, [0], [1], [1]],
        (),
        options("StridedSlice", shrinkAxisMask=1),
        dtype="int32",
    )
    flat = graph.op("PACK", [batch, 48], (2,), options("Pack", valuesCount=2), dtype="int32")
    graph.output(dense(graph, graph.op("RESHAPE", [x, flat], (-1, 48)), random, 5))
    data = samples(graph, 64)
    result = tool.quantize(graph, data, "--strict")
    assert load(result).get_input_details()[0]["shape_signature"][0] == -1
    assert closeness(graph, result, {"x0": data["x0"].reshape(-1, 4, 4, 4, 2)}) > 30
    fixed = tool.quantize(graph, data, "--input-shape", "1,4,4,2")
    assert not {"SHAPE", "PACK"} & operators(fixed).keys()
    assert closeness(graph, fixed, data) > 30


def transformer(random, tokens=12, width=32):
    graph = new_graph()
    ids, mask = graph.input((tokens,), "int32"), graph.input((1, tokens), "bool")
    x = graph.op("EMBEDDING_LOOKUP", [ids, random.normal(size=(50, width))], (tokens, width))
    normed = layer_norm(graph, x)
    query, key, value = (dense(graph, normed, random, width) for _ in range(3))
    scores = graph.op(
        "BATCH_MATMUL",
        [graph.op("MUL", [query, width**-0.5]), key],
        (tokens, tokens),
        options("BatchMatMul", adjY=True),
    )
    scores = graph.op("ADD", [scores, graph.op("SELECT_V2", [mask, 0.0, -np.inf], (1, tokens))])
    shares = graph.op("SOFTMAX", [scores], table=options("Softmax", beta=1))
    x = graph.op(
        "ADD", [x, graph.op("BATCH_MATMUL", [shares, value], x.shape, options("BatchMatMul"))]
    )
    hidden = graph.op("GELU", [dense(graph, layer_norm(graph, x), random, 2 * width)])
    return graph.output(graph.op("ADD", [x, dense(graph, hidden, random, width)]))


@pytest.mark.parametrize(
    "flags",
    [[], ["--activations", "int16"], ["--mode", "dynamic"], ["--mode", "weight-only"]],
    ids=str,
)
def test_a_transformer_block(tool, random, flags):
    model = transformer(random)
    data = {
        "x0": random.integers(0, 50, (32, 12)),
        "x1": np.arange(12) < random.integers(3, 13, (32, 1, 1)),
    }
    result = tool.quantize(model, data, *flags)
    assert closeness(model, result, data) > 30
    assert not float_weights(result)
    if "--mode" not in flags:
        assert "FULLY_CONNECTED" not in float_operators(result)
        # Attention's products may be float only where held-out samples show that it pays.
        kept = {step["name"] for step in result.summary["steps"] if step["kept"]}
        assert ("BATCH_MATMUL" in float_operators(result)) == (
            "float between matrix products" in kept
        )
        assert {"RSQRT", "SOFTMAX"} <= float_operators(result).keys()


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
@pytest.mark.parametrize("form", ["hybrid", "dequantized"])
def test_weights_that_came_as_int8_lose_nothing(tool, random, mode, form):
    graph, codes = new_graph(), random.integers(-127, 128, (6, 20)) // np.arange(1, 7)[:, None]
    matrix = graph.quantized(graph.constant(codes.astype("int8")), 0.01)
    if form == "dequantized":
        matrix = graph.op("DEQUANTIZE", [matrix])
    data = samples(graph.output(graph.dense(graph.input((1, 20)), matrix)))
    result = tool.quantize(graph, data, "--mode", mode)
    ((tensor, stored),) = constants(result)
    values = np.frombuffer(stored, "int8").reshape(6, 20) * tensor.quantization.scale[:, None]
    assert sqnr(0.01 * codes, values) > 120
    if mode == "weight-only":
        assert operators(result) == operators(graph)


def test_fixing_shapes_leaves_those_that_depend_on_values(tool):
    graph = new_graph()
    positive = graph.op("GREATER", [graph.input((-1,)), 0.0], dtype="bool")
    places = graph.op("WHERE", [positive], (-1, 1), dtype="int64")
    graph.output(graph.op("SHAPE", [places], (2,), options("Shape", outType=2), dtype="int32"))
    fixed = tool.optimize(graph, "--input-shape", "4")
    assert infer(fixed, {"x0": np.float32([[1, -1, 2, 3]])})[0].tolist() == [[3, 1]]


def test_input_range_reaches_every_signature_and_overrides_a_cast(tool, random):
    model = Model()
    for key in ("first", "second"):
        graph = Graph(model)
        x = rounded(graph, graph.input((1, 6)), "pairs", 0.5, 0)
        graph.output(dense(graph, x, random, 3)).sign(key)
    flags = ["--io", "int8", "--input-range", "-128,127", *NO_FLOOR]
    result = tool.quantize(model, samples(model), *flags)
    for graph in parse(result).subgraphs:
        assert graph.tensors[graph.inputs[0]].quantization.scale.tolist() == [1]


def test_keep_float_spares_weights_that_a_composite_hands_on(tool, random):
    model = composite(
        "my.layer", lambda graph, x, matrix: graph.dense(x, matrix), (3, 8), weights(random, 8, 8)
    )
    result = tool.quantize(model, None, "--keep-float", "FULLY_CONNECTED")
    assert closeness(model, result, samples(model)) > 100


@pytest.mark.parametrize("io_type", ["float", "int8", "uint8"])
def test_outputs_that_are_inputs_constants_or_repeated(tool, random, io_type):
    graph = new_graph()
    x = graph.input((1, 6))
    y = dense(graph, x, random, 3)
    data = samples(graph.output(y, x, graph.constant(random.normal(size=9)), y))
    result = tool.quantize(graph, data, "--io", io_type)
    assert {port["type"] for port in result.summary["outputs"]} == {
        io_type.replace("float", "float32")
    }
    assert closeness(graph, result, data) > 30


@pytest.mark.parametrize("shape", [(1, 1, 1, 24), (1, 24)], ids=str)
@pytest.mark.parametrize("flags", ["static", "static --activations int16", "dynamic"])
def test_a_bias_of_several_axes(tool, random, shape, flags):
    graph = new_graph()
    bias = graph.constant(random.normal(size=shape))
    x = graph.dense(graph.input((1, 3, 3, 8)), weights(random, 24, 8), bias)
    data = samples(graph.output(graph.op("MUL", [x, bias])))
    assert closeness(graph, tool.quantize(graph, data, "--mode", *flags.split()), data) > 28


def test_the_weights_of_a_3d_convolution_are_stored_as_int8(tool, random):
    graph = new_graph()
    filters = random.normal(size=(3, 3, 3, 8, 16)) * np.geomspace(0.01, 1, 16)
    table = options("Conv3D", strideD=1, strideH=1, strideW=1)
    graph.output(
        graph.op("CONV_3D", [graph.input((1, 4, 4, 4, 8)), filters], (1, 4, 4, 4, 16), table)
    )
    result = tool.quantize(graph, None, "--mode", "weight-only")
    assert len(bytes(result)) < 0.4 * len(bytes(graph))
    assert closeness(graph, result, samples(graph, 4), np.s_[..., 0]) > 38
