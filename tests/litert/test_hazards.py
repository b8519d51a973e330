"""The ways in which quantizers have failed their users, each in more than one shape."""

import io
import json
import subprocess
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from builder import RELU, VALID, Graph, Model, new_graph, options, pack
from harness import (
    KERNELS,
    NO_FLOOR,
    PROGRAM,
    TYPES,
    call,
    closeness,
    constants,
    each_operator,
    float_operators,
    float_weights,
    infer,
    load,
    operators,
    parse,
    quantized_range,
    samples,
    sqnr,
)
from models import conv, dense, layer_norm, lstm, small_cnn, weights

CLOSE = 30
sizes = pytest.mark.parametrize("size", [6, 19])
strictness = pytest.mark.parametrize("strict", [[], ["--strict"]], ids=["default", "strict"])


@sizes
@pytest.mark.parametrize("joined", [True, False], ids=["concatenated", "scaled"])
def test_unlike_ranges_in_one_tensor(tool, random, size, joined):
    graph = new_graph()
    x = graph.input((1, size, 16))
    if joined:
        boxes = graph.op("MUL", [graph.op("LOGISTIC", [dense(graph, x, random, 4)]), 640.0])
        scores = graph.op("LOGISTIC", [dense(graph, x, random, 3)])
        y = graph.op(
            "CONCATENATION",
            [boxes, scores],
            (1, size, 7),
            options("Concatenation", axis=2),
            name="tail",
        )
    else:
        y = graph.op("MUL", [dense(graph, x, random, 7), [640.0] * 4 + [1.0] * 3], name="tail")
    data = samples(graph.output(y))
    result = tool.quantize(graph, data)
    assert closeness(graph, result, data, np.s_[..., :4]) > CLOSE
    assert closeness(graph, result, data, np.s_[..., 4:]) > CLOSE
    assert "FULLY_CONNECTED" not in float_operators(result)
    assert "unlike range" in result.text
    assert "'tail'" in tool.quantize(graph, data, "--strict", *NO_FLOOR).warnings


@sizes
@pytest.mark.parametrize(
    "flags",
    [["--strict"], ["--activations", "int16"], ["--mode", "dynamic"], ["--granularity", "tensor"]],
    ids=str,
)
def test_near_zero_weights_keep_their_bias(tool, random, size, flags):
    graph = new_graph()
    filters = weights(random, 3, 3, 3, size) * np.reshape([1, 1e-12, 0], (3, 1, 1, 1))
    graph.output(graph.conv(graph.input((1, 5, 5, size)), filters, np.ones(3)))
    data = samples(graph)
    result = tool.quantize(graph, data, *flags)
    for channel in range(3):
        assert closeness(graph, result, data, np.s_[..., channel]) > CLOSE
    for tensor, _ in constants(result):
        assert (
            tensor.quantization is None
            or min(tensor.quantization.scale) >= np.finfo("float32").tiny
        )


@sizes
@pytest.mark.parametrize("activations", ["int8", "int16"])
@pytest.mark.parametrize("kind", ["dead", "cancelling"])
def test_degenerate_ranges(tool, random, size, kind, activations):
    graph = new_graph()
    x = graph.input((1, size))
    if kind == "dead":
        zero = graph.dense(x, weights(random, size, size), np.full(size, -100.0), RELU)
    else:
        zero = graph.op("ADD", [x, graph.op("MUL", [x, -1.0])])
    softmax = graph.op("SOFTMAX", [zero], table=options("Softmax", beta=1))
    data = samples(graph.output(dense(graph, zero, random, 5), softmax))
    result = tool.quantize(graph, data, "--strict", "--activations", activations)
    assert closeness(graph, result, data) > 25


@sizes
@strictness
@pytest.mark.parametrize("sentinel", [-np.inf, np.finfo("float32").min, -1e9])
def test_sentinel_padding_before_a_pool(tool, random, size, sentinel, strict):
    graph = new_graph()
    x = conv(graph, graph.input((1, size, size, 3)), random, 4)
    x = graph.op(
        "PADV2", [x, [[0, 0], [1, 1], [1, 1], [0, 0]], sentinel], (1, size + 2, size + 2, 4)
    )
    pool = options("Pool2D", padding=VALID, strideH=1, strideW=1, filterHeight=3, filterWidth=3)
    data = samples(graph.output(graph.op("MAX_POOL_2D", [x], (1, size, size, 4), pool)))
    result = tool.quantize(graph, data, *strict)
    assert not float_operators(result)
    assert closeness(graph, result, data) > CLOSE


@sizes
@strictness
@pytest.mark.parametrize("sentinel", [-1e4, np.finfo("float32").min, -np.inf])
@pytest.mark.parametrize("form", ["input", "constant", "select", "selected"])
def test_sentinel_mask_before_softmax(tool, random, size, sentinel, form, strict):
    graph = new_graph()
    logits = dense(graph, graph.input((size, 8)), random, size)
    keep = np.tril(np.ones((size, size), bool))
    mask = np.where(keep, 0, sentinel).astype("float32")
    if form == "select":
        masked = graph.op(
            "SELECT_V2", [graph.input(keep.shape, "bool"), logits, sentinel], keep.shape
        )
    elif form == "selected":
        chosen = graph.op("SELECT_V2", [graph.input(keep.shape, "bool"), 0.0, sentinel], keep.shape)
        masked = graph.op("ADD", [logits, chosen])
    else:
        masked = graph.op("ADD", [logits, graph.input(keep.shape) if form == "input" else mask])
    data = samples(graph.output(graph.op("SOFTMAX", [masked], table=options("Softmax", beta=1))))
    if "x1" in data:
        data["x1"][:] = mask if form == "input" else keep
    result = tool.quantize(graph, data, *strict)
    # In int8 the mask takes some of the logits' steps.
    assert closeness(graph, result, data) > (25 if strict else CLOSE)
    for kernels in KERNELS:
        assert infer(result, data, kernels)[0][:, ~keep].max() < 1e-3


@sizes
@strictness
@pytest.mark.parametrize("form", ["bias", "added", "subtracted", "shifted", "twice", "gated"])
@pytest.mark.parametrize("ranking", ["SOFTMAX", "REDUCE_MAX"])
def test_masks_as_frameworks_write_them(tool, random, size, form, ranking, strict):
    graph, shape = new_graph(), (3, size)
    logits, switch = dense(graph, graph.input((3, 8)), random, size), graph.input(shape)
    keep = np.arange(size) < size - 2
    hidden = graph.op("SUB", [1.0, switch], shape)

    def plus(x, factor, mask=hidden):
        return graph.op("ADD", [x, graph.op("MUL", [mask, factor])])

    def minus(x):
        return graph.op("SUB", [x, graph.op("MUL", [hidden, 1e4])])

    masked = {
        "bias": lambda: graph.op("ADD", [logits, np.where(keep, 0, -1e9)]),
        "added": lambda: plus(logits, np.finfo("float32").min),
        "subtracted": lambda: minus(logits),
        "shifted": lambda: plus(logits, 1e9, graph.op("SUB", [switch, 1.0])),
        "twice": lambda: plus(plus(logits, -1e4), -1e9),
        "gated": lambda: minus(graph.op("MUL", [logits, switch])),
    }[form]()
    if ranking == "SOFTMAX":
        graph.output(graph.op(ranking, [masked], table=options("Softmax", beta=1)))
    else:
        graph.output(graph.op(ranking, [masked, [1]], (3,), options("Reducer")))
    data = samples(graph)
    data["x1"][:] = keep
    result = tool.quantize(graph, data, *strict)
    assert closeness(graph, result, data) > (25 if strict else CLOSE)


@sizes
def test_unlike_offsets_at_the_end(tool, random, size):
    graph = new_graph()
    x = dense(graph, graph.input((1, size)), random, 4)
    data = samples(graph.output(graph.op("ADD", [x, [0, 0, 0, 900.0]], name="tail")))
    assert closeness(graph, tool.quantize(graph, data), data, np.s_[..., :3]) > CLOSE
    narrow = tool.quantize(graph, data, "--io", "int8")
    assert "an 8-bit output loses" in narrow.warnings
    assert not float_operators(narrow)


@sizes
@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_ids_in_a_float_tensor_stay_exact(tool, random, size, activations):
    graph = new_graph()
    column = graph.op("SLICE", [graph.input((1, size)), [0, 2], [1, 1]], (1, 1))
    ids = graph.op("CAST", [column], dtype="int32")
    rows = graph.op("GATHER", [random.normal(size=(900, 8)), ids], (1, 1, 8), options("Gather"))
    graph.output(dense(graph, rows, random, 4))
    data = {"x0": random.integers(0, 900, (32, 1, size)).astype("float32")}
    result = tool.quantize(graph, data, "--activations", activations)
    assert closeness(graph, result, data) > CLOSE


@pytest.mark.parametrize(("side", "resized"), [(20, 300), (33, 513)])
def test_a_resize_whose_integer_kernel_drifts(tool, side, resized):
    graph = new_graph()
    inputs, shape = [graph.input((1, side, 4, 2)), [resized, 8]], (1, resized, 8, 2)
    data = samples(
        graph.output(graph.op("RESIZE_BILINEAR", inputs, shape, options("ResizeBilinear")))
    )
    assert closeness(graph, tool.quantize(graph, data), data) > CLOSE
    assert "samples the wrong places" in tool.quantize(graph, data, "--strict", *NO_FLOOR).warnings


@sizes
@pytest.mark.parametrize("position", [0, 517, 999])
def test_an_outlier_does_not_spoil_typical_samples(tool, random, size, position):
    graph = new_graph()
    graph.output(
        dense(graph, dense(graph, graph.input((1, size)), random, 16, activation=RELU), random, 4)
    )
    data = samples(graph, 1000)
    data["x0"][position, 0, 2] = 1e4
    result = tool.quantize(graph, data)
    assert closeness(graph, result, samples(graph, seed=1)) > CLOSE
    assert f"sample {position} is wild" in result.warnings
    assert "wild" not in tool.quantize(graph, samples(graph, 1000)).warnings


@sizes
def test_bad_calibration_data(tool, random, size):
    graph = new_graph()
    big, small = graph.input((1, size), name="big"), graph.input((1, size), name="small")
    total = graph.op("ADD", [graph.op("MUL", [big, 0.01]), small])
    data = samples(graph.output(graph.op("LOGISTIC", [dense(graph, total, random, 3)])))
    data["big"] *= 100
    result = tool.quantize(graph, dict(reversed(data.items())))
    assert closeness(graph, result, data) > CLOSE
    assert f"samples span {data['small'].min():g} to {data['small'].max():g}" in result.text
    assert not result.warnings

    saturating = {name: 1e3 + values for name, values in data.items()}
    assert "barely varies" in tool.quantize(graph, saturating).warnings
    assert "holds no samples" in tool.refusal(
        graph, {name: values[:0] for name, values in data.items()}
    )
    data["small"][9, 0, 1] = np.nan
    assert "sample 9 of" in (message := tool.refusal(graph, data))
    assert "input 'small': element 1 is NaN" in message


@sizes
@pytest.mark.parametrize("io_type", ["float", "int8", "uint8", "int16"])
def test_the_interface_survives(tool, random, size, io_type):
    graph = new_graph()
    zebra, apple = graph.input((1, size), name="zebra"), graph.input((1, size + 1), name="apple")
    y, b = dense(graph, zebra, random, 3, name="y"), dense(graph, apple, random, 4, name="b")
    m = graph.op("RESHAPE", [y, [3, 1]], (3, 1), name="m")
    data = samples(graph.output(y, b, m).sign("predict", prefix="the_"))
    result = tool.quantize(graph, data, "--io", io_type)
    assert closeness(graph, result, data) > CLOSE
    dtype = np.dtype("float32" if io_type == "float" else io_type)
    for kernels in KERNELS:
        interpreter = load(result, kernels)
        ports = interpreter.get_input_details() + interpreter.get_output_details()
        assert [(p["name"], p["dtype"]) for p in ports] == [
            (n, dtype) for n in ("zebra", "apple", "y", "b", "m")
        ]
        assert interpreter.get_signature_list() == load(graph).get_signature_list()
        outputs = interpreter.get_signature_runner("predict")(
            the_zebra=np.zeros((1, size), dtype), the_apple=np.zeros((1, size + 1), dtype)
        )
        assert {k: v.shape for k, v in outputs.items()} == {
            "the_y": (1, 3),
            "the_b": (1, 4),
            "the_m": (3, 1),
        }


@sizes
def test_a_shared_bias_gets_one_copy_for_each_need(tool, random, size):
    graph = new_graph()
    x = graph.input((1, size))
    bias, matrix = (
        graph.constant(random.uniform(1, 2, size)),
        graph.constant(weights(random, size, size)),
    )
    large = graph.op("MUL", [x, 100.0])
    layers = [graph.dense(source, matrix, bias) for source in (x, x, large)]
    data = samples(graph.output(*layers, graph.op("MUL", [x, bias])))
    result = tool.quantize(graph, data, "--strict")
    assert closeness(graph, result, data) > CLOSE
    stored = sorted((TYPES[t.type], len(t.shape)) for t, _ in constants(result) if len(t.shape))
    assert stored == [("int32", 1), ("int32", 1), ("int8", 1), ("int8", 2)]


@sizes
@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
def test_two_signatures_share_one_buffer(tool, random, size, mode):
    model, matrix = Model(), weights(random, 40, size)
    data = {
        "one": random.normal(size=(32, 1, size)),
        "many": 10 * random.normal(size=(32, 3, size)),
    }
    for key, values in data.items():
        graph = Graph(model)
        graph.output(graph.dense(graph.input(values.shape[1:]), matrix, name="y")).sign(key)
        np.save(tool.folder / f"{key}.npy", values)
    flags = [f"--data={key}:{tool.folder / key}.npy" for key in data]
    result = tool.quantize(model, None, "--mode", mode, *flags)
    (first, codes), (second, _) = constants(result)
    assert first.buffer == second.buffer
    assert len(codes) == matrix.size
    assert mode != "static" or not float_operators(result)
    for kernels in KERNELS:
        for key, values in data.items():
            y = load(result, kernels).get_signature_runner(key)(x0=values[0].astype("float32"))["y"]
            assert sqnr(values[0] @ matrix.T, y) > CLOSE


def loop(random, size, iterations=4):
    """state = dense(state) + extra, with the weights and `extra` carried through."""
    model = Model()
    main, condition, body = Graph(model), Graph(model), Graph(model)
    shapes = [
        ((), "int32"),
        ((1, size), "float32"),
        ((size, size), "float32"),
        ((1, size), "float32"),
    ]
    count, *_ = (condition.input(*shape) for shape in shapes)
    condition.output(condition.op("LESS", [count, iterations], dtype="bool"))
    count, state, matrix, extra = (body.input(*shape) for shape in shapes)
    state = body.op("ADD", [body.dense(state, matrix), extra])
    body.output(body.op("ADD", [count, 1], dtype="int32"), state, matrix, extra)
    growing = 1.1 * np.linalg.qr(random.normal(size=(size, size)))[0]
    results = [main.tensor(*shape) for shape in shapes]
    table = options("While", condSubgraphIndex=1, bodySubgraphIndex=2)
    main.add("WHILE", [0, main.input((1, size)), growing, main.input((1, size))], results, table)
    return main.output(results[1], results[3])


@sizes
@pytest.mark.parametrize(
    "flags", [[], ["--strict"], ["--mode", "dynamic"], ["--mode", "weight-only"]], ids=str
)
def test_a_loop_is_calibrated_over_all_iterations(tool, random, size, flags):
    model = loop(random, size)
    data = samples(model, 64)
    result = tool.quantize(model, data, *flags)
    # Four iterations round the state four times, at the last one's scale.
    assert closeness(model, result, data) > 25
    assert [TYPES[t.type] for t, _ in constants(result) if list(t.shape) == [size, size]] == [
        "int8"
    ]
    if "--mode" not in flags:
        assert set(float_operators(result)) == (set() if flags else {"WHILE"})


@sizes
def test_a_branch_that_no_sample_takes(tool, random, size):
    model = Model()
    main = Graph(model)
    for name in ("seen", "unseen"):
        branch = Graph(model)
        branch.output(dense(branch, branch.input((1, size)), random, 5, name=name))
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    main.output(main.op("IF", [main.input((1,), "bool"), main.input((1, size))], (1, 5), table))
    data = samples(model)
    result = tool.quantize(model, data | {"x0": np.ones((32, 1), bool)})
    assert closeness(model, result, data) > CLOSE
    reasons = {op["name"]: op["reason"] for op in result.summary["float_operators"]}
    assert reasons["unseen"] == "no sample reached it"
    assert "seen" not in reasons
    assert not float_weights(result)
    assert not float_operators(strict := tool.quantize(model, data, "--strict"))
    assert closeness(model, strict, data) > CLOSE
    assert closeness(model, tool.quantize(model, data, "--strict", "--emit", "qdq"), data) > CLOSE


def accumulator(size):
    """A variable that is updated as 0.9 * state + input."""
    model = Model()
    main, setup = Graph(model), Graph(model)

    def handle(graph):
        return graph.op(
            "VAR_HANDLE",
            [],
            (),
            options("VarHandle", sharedName="state"),
            dtype=schema.TensorType.RESOURCE,
        )

    setup.add("ASSIGN_VARIABLE", [handle(setup), np.zeros((1, size))], [])
    main.add("CALL_ONCE", [], [], options("CallOnce", initSubgraphIndex=1))
    variable = handle(main)
    decayed = main.op("MUL", [main.op("READ_VARIABLE", [variable], (1, size)), 0.9])
    state = main.op("ADD", [decayed, main.input((1, size))], name="state")
    main.add("ASSIGN_VARIABLE", [variable, state], [])
    return main.output(state)


@sizes
def test_state_in_a_variable(tool, size):
    model = accumulator(size)
    data = samples(model, 50, low=0, high=1)
    result = tool.quantize(model, data, "--keep-state", "--strict")
    assert closeness(model, result, data, keep_state=True) > CLOSE
    types = {
        (tensor.quantization.scale[0], tensor.quantization.zeroPoint[0])
        for name, inputs, outputs in each_operator(result)
        for tensor in {"READ_VARIABLE": outputs, "ASSIGN_VARIABLE": inputs[1:]}.get(name, [])
    }
    assert len(types) == 1
    assert (
        sqnr(infer(model, data, keep_state=True)[0], tool.run(model, data, "--keep-state")["state"])
        > 100
    )
    # Without the flag each sample starts afresh, so the state stays small.
    assert np.array_equal(tool.run(model, data)["state"], data["x0"][:, 0])
    assert closeness(model, tool.quantize(model, data), data) > CLOSE


@sizes
def test_state_that_is_fed_back(tool, size):
    graph = new_graph()
    x, before = graph.input((1, size)), graph.input((1, size), name="before")
    graph.output(graph.op("ADD", [graph.op("MUL", [before, 0.9]), x], name="after"))
    data = {"x0": np.ones((50, size), "float32")}
    last = 10 * (1 - 0.9**50)
    assert tool.run(graph, data, "--feed", "after=before")["after"][-1] == pytest.approx(
        last, rel=1e-5
    )
    result = tool.quantize(graph, data, "--feed", "after=before", "--io", "int8")
    assert quantized_range(result, "after")[1] == pytest.approx(last, rel=1e-3)


@sizes
@pytest.mark.parametrize("keep_state", [False, True])
def test_state_in_a_fused_lstm(tool, random, size, keep_state):
    model = lstm(random, (1, 30, size), 16)
    data = samples(model)
    result = tool.quantize(model, data, "--strict", *["--keep-state"] * keep_state)
    assert closeness(model, result, data, keep_state=keep_state) > CLOSE


@sizes
def test_a_small_tensor_keeps_its_precision_where_scales_must_match(tool, random, size):
    graph = new_graph()
    x = dense(graph, graph.input((1, size)), random, size)
    large = graph.op("MUL", [x, 100.0])
    other = dense(graph, graph.input((1, size)), random, size)
    joined = [
        graph.op("CONCATENATION", [other, partner], (2, size), options("Concatenation", axis=0))
        for partner in (x, large)
    ]
    data = samples(graph.output(x, graph.op("MAXIMUM", [x, large]), *joined))
    result = tool.quantize(graph, data, "--strict")
    assert closeness(graph, result, data) > CLOSE


@sizes
def test_log_softmax_saturation_is_reported(tool, size):
    graph = new_graph()
    graph.output(graph.op("LOG_SOFTMAX", [graph.input((1, size))], name="scores"))
    data = samples(graph, low=-20, high=20)
    result = tool.quantize(graph, data)
    assert closeness(graph, result, data) > CLOSE
    assert "saturates" in result.text
    assert "LOG_SOFTMAX 'scores'" in tool.quantize(graph, data, "--strict", *NO_FLOOR).warnings


@sizes
@pytest.mark.parametrize(
    ("kind", "flags"), [("SIN", []), ("ELU", ["--activations", "int16"]), ("L2_POOL_2D", [])]
)
def test_an_operator_without_an_integer_kernel(tool, random, size, kind, flags):
    graph = new_graph()
    table = (
        options("Pool2D", strideH=1, strideW=1, filterHeight=2, filterWidth=2)
        if "POOL" in kind
        else None
    )
    x = graph.op(
        kind, [dense(graph, graph.input((1, 3, 3, size)), random, size)], table=table, name="odd"
    )
    data = samples(graph.output(dense(graph, x, random, 4)))
    result = tool.quantize(graph, data, *flags)
    assert closeness(graph, result, data) > CLOSE
    assert not float_weights(result)
    assert float_operators(result) == {kind: 1}
    assert f"{kind} 'odd'" in tool.refusal(graph, data, "--strict", *flags)


@sizes
def test_a_custom_operator_at_the_end_costs_nothing(tool, random, size):
    graph = new_graph()
    x = graph.input((1, size, 8))
    boxes, scores = (
        dense(graph, x, random, 4, name="boxes"),
        dense(graph, x, random, 3, name="scores"),
    )
    results = [graph.tensor(shape) for shape in ((1, 2, 4), (1, 2), (1, 2), (1,))]
    anchors = random.uniform(0.2, 0.8, (size, 4))
    op = graph.add("TFLite_Detection_PostProcess", [boxes, scores, anchors], results)
    settings = {
        "max_detections": 2,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_score_threshold": -9.0,
        "nms_iou_threshold": 0.5,
        "y_scale": 10.0,
        "x_scale": 10.0,
        "h_scale": 5.0,
        "w_scale": 5.0,
    }
    op.customOptions = np.frombuffer(flexbuffers.Dumps(settings), np.uint8)
    data = samples(graph.output(*results))
    result = tool.quantize(graph, data)
    assert float_operators(result) == {"CUSTOM": 1}
    assert result.summary["check"] is None
    with_pixels = tool.quantize(graph, data, "--io", "uint8")
    assert load(with_pixels).get_input_details()[0]["dtype"] == np.uint8
    assert "stays float in spite of --io" in with_pixels.warnings
    best_scores = infer(graph, data)[2][..., 0]
    for kernels in KERNELS:
        assert sqnr(best_scores, infer(result, data, kernels)[2][..., 0]) > CLOSE


@sizes
@strictness
def test_layer_norm_from_primitives(tool, random, size, strict):
    graph = new_graph()
    graph.output(dense(graph, layer_norm(graph, graph.input((1, 5, 4 * size))), random, 8))
    data = {"x0": 10 * samples(graph)["x0"]}
    data["x0"][:, 0, 2] = 3
    result = tool.quantize(graph, data, *strict)
    ordinary = closeness(graph, result, data, np.s_[:, :, [0, 1, 3, 4]])
    if strict:
        # Both kernels ran, so RSQRT saw nothing below zero.
        assert np.isfinite(ordinary)
        assert "RSQRT" in result.warnings
    else:
        assert ordinary > CLOSE
        assert "FULLY_CONNECTED" not in float_operators(result)


@pytest.mark.parametrize("channels", [1, 3])
def test_dynamic_shapes(tool, random, channels):
    graph = new_graph()
    graph.output(conv(graph, graph.input((1, -1, -1, channels)), random, 4, stride=2, name="y"))
    (folder := tool.folder / "samples").mkdir()
    images = [
        (1 + i) * random.normal(size=(1, 5 + 3 * i, 12 - i, channels)).astype("float32")
        for i in range(5)
    ]
    for index, image in enumerate(images):
        np.save(folder / f"{index}.npy", image[0])
    result = tool.quantize(graph, folder, "--strict")
    for tensor in parse(result).subgraphs[0].tensors:
        assert tensor.buffer or list(tensor.shapeSignature[:3]) == [1, -1, -1]
    for image in images[-2:]:
        assert closeness(graph, result, {"x0": [image]}) > CLOSE
    assert tool.run(graph, folder)["y/1"].shape == (1, 4, 6, 4)

    data = {"x0": images[-1][None]}
    fixed = tool.quantize(graph, data, "--input-shape", f"1,17,8,{channels}")
    assert all(tensor.shapeSignature is None for tensor in parse(fixed).subgraphs[0].tensors)
    assert fixed.summary["outputs"][0]["shape"] == [1, 9, 4, 4]
    assert closeness(graph, fixed, data) > CLOSE
    assert "cannot become" in tool.refusal(graph, data, "--input-shape", "1,17,8,9")


def with_offset_buffers(model):
    proto = parse(model)
    contents = [(buffer, bytes(buffer.data)) for buffer in proto.buffers if buffer.data is not None]
    offset = start = 1 << 14
    for buffer, content in contents:
        buffer.data, buffer.offset, buffer.size = None, offset, len(content)
        offset += len(content) + -len(content) % 16
    return pack(proto).ljust(start, b"\0") + b"".join(c + bytes(-len(c) % 16) for _, c in contents)


@sizes
def test_weights_after_the_flatbuffer(tool, random, size):
    model = small_cnn(random, size)
    data, outside = samples(model), with_offset_buffers(model)
    result = tool.quantize(outside, data)
    buffers = parse(result).buffers[1:]
    assert buffers
    assert all(b.data is None and b.offset % 16 == 0 and b.size for b in buffers)
    assert np.array_equal(infer(result, data), infer(tool.quantize(model, data), data))
    assert "truncated" in tool.refusal(outside[:-20], data)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_memory_does_not_grow_with_the_samples(tool, random, save):
    model, peaks = tool.save(small_cnn(random, 16, 16)), []
    for count in (300, 30_000):  # Both fill the reservoir of 256 samples.
        save(
            tool.folder / "data.npz",
            np.tile(random.normal(size=(100, 16, 16, 3)), (count // 100, 1, 1, 1)),
        )
        job = [PROGRAM, model, "--data", tool.folder / "data.npz", "-o", tool.output]
        # Without this, ASan holds on to what was freed.
        environment = {"ASAN_OPTIONS": "quarantine_size_mb=0"}
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *job], capture_output=True, check=True, env=environment
        )
        peaks.append(int(done.stderr.split()[-1]))
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("appended", ["zipfile", "cat"])
@pytest.mark.parametrize("offsets", [False, True])
def test_metadata_and_an_appended_zip_survive(tool, random, appended, offsets):
    graph = small_cnn(random)
    graph.model.metadata("TFLITE_METADATA", b"described")
    graph.model.metadata("min_runtime_version", b"1.5.0")
    plain = with_offset_buffers(graph) if offsets else bytes(graph)
    file = io.BytesIO(plain if appended == "zipfile" else b"")
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("vocabulary.txt", "word\n" * 99, zipfile.ZIP_DEFLATED)
    model = file.getvalue() if appended == "zipfile" else plain + file.getvalue()
    data = samples(graph)
    result = tool.quantize(model, data, "--io", "int8")
    with zipfile.ZipFile(io.BytesIO(bytes(result))) as archive:
        assert [archive.read(name) for name in archive.namelist()] == [
            b"cat\ndog\n",
            b"word\n" * 99,
        ]
    # LiteRT's own zip reader counts offsets from the start of the file.
    directory = int.from_bytes(bytes(result)[-6:-2], "little")
    assert bytes(result)[directory:].startswith(b"PK\1\2")
    proto = parse(result)
    (entry,) = (one for one in proto.metadata if not one.name.startswith(b"qcast."))
    buffer = proto.buffers[entry.buffer]
    content = bytes(result)[buffer.offset :][: buffer.size] if offsets else bytes(buffer.data)
    assert (entry.name, content) == (b"TFLITE_METADATA", b"described")
    assert "For MediaPipe, give --io uint8" in result.warnings
    assert closeness(graph, result, data) > 25


def sparse_constant(graph, matrix, block):
    """In compressed rows, of single values or of 1 x `block` blocks."""
    blocks = matrix.reshape(len(matrix), -1, block)
    rows, columns = np.nonzero(np.abs(blocks).sum(axis=2))
    value = graph.constant(blocks[rows, columns])
    levels = [schema.DimensionMetadataT() for _ in range(2 if block == 1 else 3)]
    levels[0].denseSize, levels[-1].denseSize = len(matrix), block
    levels[1].format = schema.DimensionType.SPARSE_CSR
    levels[1].arraySegments, levels[1].arrayIndices = schema.Int32VectorT(), schema.Uint8VectorT()
    levels[1].arraySegmentsType, levels[1].arrayIndicesType = 1, 3
    levels[1].arraySegments.values = np.searchsorted(rows, np.arange(len(matrix) + 1)).tolist()
    levels[1].arrayIndices.values = columns.tolist()
    sparsity = graph[value].sparsity = schema.SparsityParametersT()
    sparsity.traversalOrder, sparsity.dimMetadata = list(range(len(levels))), levels
    sparsity.blockMap = [] if block == 1 else [1]
    graph[value].shape = list(matrix.shape)
    return value


@sizes
@pytest.mark.parametrize("form", ["fp16", "bf16", "sparse", "blocks", "old codes"])
def test_stored_forms_equal_their_plain_twin(tool, random, size, form):
    # Values that half precision and bfloat16 hold exactly.
    matrix = (
        random.integers(-64, 64, (size, 8))
        / 64
        * np.repeat(random.integers(0, 2, (size, 2)), 4, axis=1)
    )

    def model(stored):
        graph = new_graph()
        return graph.output(graph.dense(graph.input((1, 8)), stored(graph), np.ones(size)))

    def bfloat16(graph):
        value = graph.constant((matrix.astype("float32").view("int32") >> 16).astype("int16"))
        graph[value].type = schema.TensorType.BFLOAT16
        return graph.op("CAST", [value])

    plain = model(lambda graph: matrix)
    twin = model(
        {
            "fp16": lambda graph: graph.op(
                "DEQUANTIZE", [graph.constant(matrix.astype("float16"))]
            ),
            "bf16": bfloat16,
            "sparse": lambda graph: graph.op(
                "DENSIFY", [sparse_constant(graph, matrix, 1)], matrix.shape
            ),
            "blocks": lambda graph: graph.op(
                "DENSIFY", [sparse_constant(graph, matrix, 4)], matrix.shape
            ),
            "old codes": lambda graph: matrix,
        }[form]
    )
    if form == "old codes":
        twin.model.proto.operatorCodes[0].builtinCode = 0
    data = samples(plain)
    assert closeness(plain, twin, data) > 100
    results = [tool.quantize(each, data) for each in (plain, twin)]
    assert operators(results[0]) == operators(results[1])
    assert np.array_equal(*(infer(result, data) for result in results))


@pytest.mark.parametrize("name", ['</script><b>"\\', "two\nlines \x1b[31m", "ünï"])
def test_names_stay_text(tool, random, name):
    graph = new_graph()
    graph.output(dense(graph, graph.input((1, 4)), random, 3, name=name))
    result = tool.quantize(graph, samples(graph))
    assert result.summary["outputs"][0]["name"] == name
    assert "\x1b" not in result.text
    assert json.loads(call("inspect", tool.output, "--json").stdout)["outputs"][0]["name"] == name
    assert list(tool.run(graph, samples(graph))) == [name]
    ranges = tool.calibrate(graph, samples(graph))
    assert bytes(tool.quantize(graph, None, "--ranges", ranges)) == bytes(result)
