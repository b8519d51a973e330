"""The command line's contract: commands, flags, exit codes and messages."""

import contextlib
import json
import os
import pty
import resource
import subprocess

import numpy as np
import pytest

from builder import new_graph, options
from harness import (
    EXAMPLE,
    KERNELS,
    PROGRAM,
    TYPES,
    call,
    closeness,
    each_operator,
    float_operators,
    infer,
    load,
    operators,
    parse,
    quantized_range,
    samples,
    sqnr,
)
from models import dense, lstm, small_cnn

MODEL = EXAMPLE / "model.tflite"


@pytest.fixture
def cnn(random):
    model = small_cnn(random)
    return model, samples(model)


@pytest.mark.parametrize(
    ("mode", "size"), [("static", 0.4), ("dynamic", 0.35), ("weight-only", 0.35), ("fp16", 0.55)]
)
def test_the_example_keeps_its_accuracy_in_litert(tool, mode, size):
    result = tool.quantize(MODEL, EXAMPLE / "calibration.npz", "--std", 255, "--mode", mode)
    assert result.summary["size_bytes"] == len(bytes(result)) < size * MODEL.stat().st_size
    assert (result.summary["mode"], result.summary["warnings"]) == (mode, [])
    assert len(result.summary["float_operators"]) == float_operators(result).total()
    data = {"image": np.load(EXAMPLE / "evaluation.npz")["image"] / np.float32(255)}
    labels = np.load(EXAMPLE / "evaluation_labels.npy")
    (expected,) = infer(MODEL.read_bytes(), data)
    before = np.mean(expected.argmax(-1).ravel() == labels)
    assert before > 0.88
    for kernels in KERNELS:
        (actual,) = infer(result, data, kernels)
        assert np.mean(actual.argmax(-1).ravel() == labels) > before - 0.01

    report = tool.compare(MODEL, result, data, "--labels", EXAMPLE / "evaluation_labels.npy")
    (actual,) = infer(result, data)
    assert (report["samples"], report["accuracy"]["float"]) == (1000, before)
    assert report["accuracy"]["quantized"] == pytest.approx(
        np.mean(actual.argmax(-1).ravel() == labels), abs=0.005
    )
    assert report["top1_agreement"] == pytest.approx(
        np.mean(actual.argmax(-1) == expected.argmax(-1)), abs=0.005
    )
    (output,) = report["outputs"]
    assert output["sqnr_db"] == pytest.approx(sqnr(expected, actual), abs=0.5)
    assert 0.999 < output["cosine"] <= 1
    assert output["max_abs_error"] == pytest.approx(np.abs(expected - actual).max(), rel=0.5)
    assert [layer["name"] for layer in report["layers"]][-3:] == ["features", "logits", "scores"]


def test_a_long_name_is_cut_between_characters(tool):
    graph = new_graph()
    graph.output(graph.op("TANH", [graph.input((1, 4))], name="\u00e9" * 40))
    assert "..." + "\u00e9" * 28 + "\n" in call("inspect", tool.save(graph)).stdout


def test_the_mode_follows_from_the_data(tool, cnn):
    assert tool.quantize(*cnn).summary["mode"] == "static"
    result = tool.quantize(cnn[0])
    assert result.summary["mode"] == "dynamic"
    assert "not measured" in result.text


@pytest.mark.parametrize("flags", [[], ["--estimator", "entropy"], ["--mode", "dynamic"]], ids=str)
def test_the_result_does_not_depend_on_the_threads(tool, cnn, flags):
    results = [tool.quantize(*cnn, "--threads", threads, *flags) for threads in (1, 2, 5)]
    assert results[0] == results[1] == results[2]


def test_granularity(tool, cnn):
    def counts(*flags):
        layers = each_operator(tool.quantize(*cnn, *flags))
        return [len(inputs[1].quantization.scale) for _, inputs, _ in layers if len(inputs) == 3]

    assert counts() == [8, 8, 5]
    assert counts("--granularity", "tensor") == [1, 1, 1]


@pytest.mark.parametrize(("io_type", "zero_point"), [("int8", -128), ("uint8", 0)])
def test_input_range_lets_firmware_feed_raw_pixels(tool, cnn, io_type, zero_point):
    model, data = cnn[0], samples(cnn[0], low=20, high=200)
    result = tool.quantize(model, data, "--io", io_type, "--input-range", "image=0,255")
    assert load(result).get_input_details()[0]["quantization"] == (1, zero_point)
    (port,) = result.summary["inputs"]
    assert (port["name"], port["shape"], port["type"]) == ("image", [1, 8, 8, 3], io_type)
    assert (port["scale"], port["zero_point"]) == (1, zero_point)
    assert f"scale 1, zero point {zero_point}" in result.text
    assert json.loads(call("inspect", "--json", tool.output).stdout)["inputs"] == [port]
    assert "clips" in tool.quantize(model, data, "--input-range", "-1,1").warnings


@pytest.mark.parametrize(
    ("pattern", "kept"),
    [
        ("CONV_2D", {"CONV_2D"}),
        ("DEPTH.*|MEAN", {"DEPTHWISE_CONV_2D", "MEAN"}),
        ("^log", {"FULLY_CONNECTED"}),
    ],
)
def test_keep_float(tool, cnn, pattern, kept):
    result = tool.quantize(*cnn, "--keep-float", pattern, "--strict")
    assert set(float_operators(result)) == kept
    assert {op["reason"] for op in result.summary["float_operators"]} == {"--keep-float"}
    assert closeness(cnn[0], result, cnn[1]) > 30
    assert "matches no operator" in tool.quantize(*cnn, "--keep-float", "nothing").warnings


def test_keep_float_knows_operators_that_were_fused(tool, random):
    graph = new_graph()
    graph.output(graph.op("RELU", [dense(graph, graph.input((1, 4)), random, 4, name="inner")]))
    for pattern in ("inner", "RELU"):
        assert float_operators(tool.quantize(graph, samples(graph), "--keep-float", pattern)) == {
            "FULLY_CONNECTED": 1
        }


def test_emit_qdq_simulates_the_integer_model(tool, cnn):
    simulated, integer = tool.quantize(*cnn, "--emit", "qdq"), tool.quantize(*cnn)
    assert float_operators(simulated) == operators(cnn[0])
    assert operators(simulated)["QUANTIZE"] == 6
    assert closeness(integer, simulated, cnn[1]) > closeness(cnn[0], simulated, cnn[1]) > 30


def test_emit_mlir_prints_each_stage(tool, random):
    model, texts = lstm(random, (1, 3, 4), 5), {}
    for stage in ("normalized", "optimized", "calibrated", "casts", "fused"):
        texts[stage] = bytes(
            tool.quantize(model, samples(model), "--emit", "mlir", "--stage", stage)
        ).decode()
        subprocess.run(
            ["mlir-opt-19", "--allow-unregistered-dialect", tool.output],
            check=True,
            capture_output=True,
        )
    assert "quant." not in texts["normalized"] + texts["optimized"]
    assert "_intermediate = tensor<0x!quant.calibrated<f32<" in texts["calibrated"]
    assert texts["casts"].count("volatile}") > texts["fused"].count("volatile}") == 2
    assert "_intermediate = tensor<0x!quant.uniform<i16:f32, " in texts["fused"]


def test_auto_clips_inner_tails_but_not_logits(tool, random):
    graph = new_graph()
    hidden = dense(graph, graph.input((64, 32)), random, 32, name="hidden")
    logits = graph.op("RESHAPE", [dense(graph, hidden, random, 32, name="logits"), [64, 32]])
    data = samples(
        graph.output(graph.op("SOFTMAX", [logits], table=options("Softmax", beta=1))), 200
    )

    # Without the reservoir nothing is equalized, so the ranges can be compared.
    ranges = tool.calibrate(graph, data)
    (tool.folder / "ranges.reservoir.npz").unlink()

    def widths(estimator):
        result = tool.quantize(graph, None, "--ranges", ranges, "--estimator", estimator)
        assert closeness(graph, result, {"x0": data["x0"][:8]}) > 20
        return [np.ptp(quantized_range(result, name)) for name in ("hidden", "logits")]

    whole, auto = widths("minmax"), widths("auto")
    assert auto[0] < 0.9 * whole[0]
    assert auto[1] == whole[1]
    for estimator in ("mse", "percentile", "entropy"):
        assert widths(estimator)[1] < whole[1]
    assert (
        np.ptp(quantized_range(tool.quantize(graph, data, "--effort", "fast"), "logits"))
        == whole[1]
    )


def test_int16_uses_a_32_bit_bias_where_it_fits(tool, random):
    for size, expected in ((64, "int32"), (8000, "int64")):
        graph = new_graph()
        data = samples(graph.output(dense(graph, graph.input((1, size)), random, 3)))
        result = tool.quantize(graph, data, "--activations", "int16")
        assert {TYPES[t.type] for t in parse(result).subgraphs[0].tensors} == {
            "float32",
            "int8",
            "int16",
            expected,
        }
        assert closeness(graph, result, data) > 35


@pytest.mark.parametrize("command", ["", "calibrate", "compare", "inspect", "run", "optimize"])
def test_help(command):
    assert f"Usage: quantize {command}" in call(*command.split(), "--help").stdout
    assert "--help" in call(*command.split(), status=2).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--nonsense"], "--nonsense"),
        (["--mode", "best"], "static|dynamic"),
        (["--mode", "static"], "--data"),
        (["--strict"], "--data"),
        (["--mode", "dynamic", "--io", "int8"], "only with --mode static"),
        (["--threads", "0"], "above zero"),
        (["--std", "0"], "cannot be zero"),
        (["--mean", "1,x"], "'x' is not a valid number"),
        (["--keep-float", "("], "no regular expression"),
        (["--input-range", "1"], "LO,HI"),
    ],
    ids=str,
)
def test_bad_usage(tool, cnn, flags, words):
    assert words in tool.refusal(cnn[0], None, *flags, status=2)


def test_bad_models(tool, cnn):
    model, data = bytes(cnn[0]), cnn[1]
    assert "missing.tflite: No such file or directory. Check the path" in tool.refusal(
        tool.folder / "missing.tflite", data
    )
    assert "not a regular file" in tool.refusal(tool.folder, data)
    for content in (b"", b"<html>Not found</html>"):
        assert "not a .tflite model" in tool.refusal(content, data)
    for size in (20, len(model) // 2, len(model) - 20):
        assert "model.tflite: the model is truncated or corrupt" in tool.refusal(model[:size], data)


def test_a_model_with_nan_weights(tool):
    graph = new_graph()
    graph.output(graph.dense(graph.input((1, 2)), np.array([[1, np.nan]]), name="y"))
    assert "computes NaN, first in 'y'" in tool.refusal(graph, samples(graph))
    assert "FULLY_CONNECTED 'y': the weights hold NaN" in tool.refusal(graph)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_models_never_crash(tool, cnn, seed):
    random, model = np.random.default_rng(seed), np.frombuffer(bytes(cnn[0]), np.uint8)
    data, statuses = tool.data({"image": cnn[1]["image"][:2]}), set()
    for _ in range(60):
        damaged = model.copy()
        damaged[random.integers(len(model), size=3)] = random.choice([0, 1, 2, 3, 9, 127, 255], 3)
        statuses.add(
            call(
                tool.save(damaged.tobytes()), "-o", tool.output, *data, status=None, timeout=60
            ).returncode
        )
    assert statuses == {0, 1}


def test_outputs_that_cannot_be_written(tool, cnn):
    model = tool.save(cnn[0])
    for output, cause in (
        (tool.folder / "no" / "folder", "No such file"),
        (tool.folder, "Is a directory"),
        ("/dev/full", "No space left"),
        (model, "also uses that file"),
    ):
        assert f"cannot write {output}" in (message := call(model, "-o", output, status=1).stderr)
        assert cause in message
    assert model.read_bytes() == bytes(cnn[0])
    assert "cannot write" in tool.refusal(*cnn, "--json", tool.folder / "no" / "folder")


def test_a_write_that_fails_half_way_leaves_the_old_file(tool, cnn):
    model = tool.save(cnn[0])
    tool.output.write_text("precious")
    done = call(
        model,
        "-o",
        tool.output,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)),
    )
    assert "File too large" in done.stderr
    assert tool.output.read_text() == "precious"
    assert sorted(tool.folder.iterdir()) == [model, tool.output]


def test_progress_shows_only_on_a_terminal(tool, cnn):
    job = [tool.save(cnn[0]), "-o", tool.output, *tool.data(cnn[1])]
    assert call(*job).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([PROGRAM, *job], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while part := stream.read(1024):
            shown += part
    assert b"] 1/32 samples" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_inspect_and_compare_print_tables(tool, cnn):
    tool.quantize(*cnn, "--keep-float", "ADD")
    table = call("inspect", tool.output).stdout
    assert "of which 1 are float" in table
    assert ["0", "CONV_2D", "int8", "int8", "[1,", "8,", "8,", "8]", "13824", "first"] in map(
        str.split, table.splitlines()
    )
    job = ["compare", tool.save(cnn[0]), tool.output, *tool.data(cnn[1])]
    assert all(name in call(*job).stdout for name in ("first", "pooled", "top-1 agreement"))
    np.save(tool.folder / "labels.npy", np.zeros(5, int))
    assert (
        "has 5 labels, and the data has 32"
        in call(*job, "--labels", tool.folder / "labels.npy", status=1).stderr
    )
