"""`--emit mlir` is the real `tfl` dialect, and qcast reads it back."""

import json
import subprocess
import sys
from pathlib import Path

import flatbuffers
import numpy as np
import pytest

from corpus import corpus_samples
from harness import (
    BUILTIN,
    CORPUS,
    EXAMPLE,
    NO_FLOOR,
    call,
    closeness,
    infer,
    matrix_forms,
    operators,
    parse,
    quantized_range,
    samples,
)
from operator_cases import CASES

FAST = ("--effort", "fast", *NO_FLOOR)
MODEL = EXAMPLE / "model.tflite"


def converter(command, *paths):
    """The files that it refuses, with its reasons."""
    script = Path(__file__).with_name("converter.py")
    done = subprocess.run([sys.executable, script, command, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return dict(line.split(" ", 1) for line in done.stdout.splitlines())


def there_and_back(tool, name, model, seen, unseen, *flags):
    """Returns the text's file. Back as a .tflite file, it must compute the very same."""
    direct = tool.quantize(model, seen, *flags)
    path = tool.save(tool.quantize(model, seen, *flags, "--emit", "mlir"), f"{name}.mlir")
    back = tool.optimize(path)
    for wanted, got in zip(
        infer(direct, unseen, BUILTIN), infer(back, unseen, BUILTIN), strict=True
    ):
        np.testing.assert_array_equal(got, wanted, name)
    return path


def test_each_operator_verifies_and_survives(tool):
    paths = []
    for index, case in enumerate(CASES):
        data = samples(case.model, 4, **case.bounds)
        text = tool.quantize(case.model, data, *FAST, "--emit", "mlir")
        paths.append(tool.save(text, f"{case.name}-{index}.mlir"))
        direct = tool.quantize(case.model, data, *FAST)
        np.testing.assert_equal(
            list(tool.run(paths[-1], data).values()),
            list(tool.run(direct, data).values()),
            case.name,
        )
    assert converter("verify", *paths) == {}


@pytest.mark.skipif(not CORPUS, reason="needs QCAST_CORPUS")
def test_every_corpus_model_verifies_and_survives(tool):
    paths = []
    for path in sorted(CORPUS.glob("models/*.tflite")):
        seen = corpus_samples(CORPUS, path.stem, "calibration", 2)
        unseen = seen or samples(path.read_bytes(), 2)
        paths.append(there_and_back(tool, path.stem, path, seen, unseen, *FAST))
    assert len(paths) > 10
    assert converter("verify", *paths) == {}


@pytest.mark.skipif(not CORPUS, reason="needs QCAST_CORPUS")
def test_every_conformance_model_verifies_and_is_read_back(tool):
    paths = []
    for index, path in enumerate(sorted(CORPUS.glob("conformance/*/*.tflite"))):
        text = tool.folder / f"{path.stem}-{index}.mlir"
        if call(path, "-o", text, "--emit", "mlir", *FAST, status=None).returncode == 0:
            paths.append(text)
            call("inspect", text)
    assert len(paths) > 100
    assert converter("verify", *paths) == {}


def test_each_mode_and_stage_verifies_and_the_converter_writes_the_same_model(tool):
    model, data = MODEL.read_bytes(), samples(MODEL.read_bytes(), 8)
    modes = [
        (),
        ("--activations", "int16"),
        ("--io", "uint8"),
        ("--mode", "dynamic"),
        ("--mode", "weight-only"),
        ("--mode", "fp16"),
        ("--weights", "int4", "--block", 32),
        ("--weights", "int2", "--mode", "weight-only"),
    ]
    paths = [
        there_and_back(tool, i, model, data, data, *FAST, *mode) for i, mode in enumerate(modes)
    ]
    for stage in ("normalized", "calibrated", "casts"):
        text = tool.quantize(model, data, *FAST, "--emit", "mlir", "--stage", stage)
        paths.append(tool.save(text, f"{stage}.mlir"))
    paths.append(
        tool.save(tool.quantize(model, None, "--emit", "mlir", "--elide-weights"), "short.mlir")
    )
    assert converter("verify", *paths) == {}
    assert b'dense<"0x' not in paths[-1].read_bytes()
    assert "its values are left out of the text" in tool.refusal(paths[-1])
    assert converter("convert", paths[0]) == {}
    converted = Path(f"{paths[0]}.tflite").read_bytes()
    assert np.array_equal(infer(converted, data), infer(tool.quantize(model, data, *FAST), data))


def test_the_converter_s_own_text_is_read(tool):
    names = (
        "ADD",
        "ARG_MAX",
        "CONV_2D",
        "MIRROR_PAD",
        "PACK",
        "SPLIT",
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
    )
    cases = [next(case for case in CASES if case.name == name) for name in names]
    paths = [tool.save(case.model, f"{case.name}.tflite") for case in cases]
    assert converter("print", *paths) == {}
    for case, path in zip(cases, paths, strict=True):
        data = samples(case.model, 2, **case.bounds)
        assert (
            closeness(case.model, tool.optimize(Path(f"{path}.mlir")), data, kernels=[BUILTIN])
            == np.inf
        )


@pytest.mark.parametrize(
    ("stage", "marker"), [("calibrated", b"quantfork.stats"), ("casts", b"quant.qcast")]
)
def test_a_stage_brings_its_ranges(tool, stage, marker):
    model, data = MODEL.read_bytes(), samples(MODEL.read_bytes(), 16)
    text = bytes(tool.quantize(model, data, *FAST, "--emit", "mlir", "--stage", stage))
    assert marker in text
    direct = tool.quantize(model, data, *FAST)
    for spelling in (text, text.replace(b'"quant.', b'"quantfork.')):
        result = tool.quantize(spelling, None, *FAST)
        assert result.summary["mode"] == "static"
        assert operators(result) == operators(direct)
        assert closeness(direct, result, data) > 40


TRAINED = """
func.func @main(%x: tensor<1x2xf32> loc("x")) -> tensor<1x2xf32> {
  %0 = "tf.FakeQuantWithMinMaxArgs"(%x) {min = -1.0 : f32, max = 1.55 : f32} : (tensor<1x2xf32>) -> tensor<1x2xf32>
  %w = arith.constant dense<[[0.5, -1.0], [2.0, 0.25]]> : tensor<2x2xf32>
  %low = "tf.Const"() {value = dense<[-2.54, -1.27]> : tensor<2xf32>} : () -> tensor<2xf32>
  %high = "tf.Const"() {value = dense<[2.54, 1.27]> : tensor<2xf32>} : () -> tensor<2xf32>
  %1 = "tf.FakeQuantWithMinMaxVarsPerChannel"(%w, %low, %high) {narrow_range = true} : (tensor<2x2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2x2xf32>
  %2 = "tfl.batch_matmul"(%0, %1) : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %min = "tf.Const"() {value = dense<-4.0> : tensor<f32>} : () -> tensor<f32>
  %max = "tf.Const"() {value = dense<6.2> : tensor<f32>} : () -> tensor<f32>
  %3 = "tf.FakeQuantWithMinMaxVars"(%2, %min, %max) {num_bits = 8 : i64} : (tensor<1x2xf32>, tensor<f32>, tensor<f32>) -> tensor<1x2xf32> loc("y")
  return %3 : tensor<1x2xf32>
}
"""  # noqa: E501


def test_tensorflow_s_fake_quantization_gives_the_scales(tool):
    result = tool.quantize(TRAINED.encode(), None, "--io", "int8")
    assert operators(result) == {"FULLY_CONNECTED": 1}
    assert quantized_range(result, "x") == pytest.approx((-1, 1.55))
    assert quantized_range(result, "y") == pytest.approx((-4, 6.2))
    assert matrix_forms(result) == ["int8/2"]
    (actual,) = infer(result, {"x": np.array([[[1.0, 0.5]]], np.float32)})
    assert actual.ravel() == pytest.approx([1.5, -0.875], abs=0.021)


def test_names_signatures_and_metadata_survive(tool):
    proto = parse(MODEL.read_bytes())
    name = 'a "name", with\\ \n and é'.encode()
    graph = proto.subgraphs[0]
    graph.tensors[graph.inputs[0]].name, graph.tensors[graph.outputs[0]].name = name, name + b"!"
    builder = flatbuffers.Builder()
    builder.Finish(proto.Pack(builder), b"TFL3")
    model = bytes(builder.Output())
    direct = tool.quantize(model)
    text = tool.save(tool.quantize(model, None, "--emit", "mlir"), "named.mlir")
    assert converter("verify", text) == {}
    facts = [
        json.loads(call("inspect", path, "--json").stdout) for path in (tool.save(direct), text)
    ]
    for key in ("inputs", "outputs", "signatures", "signature_ports", "metadata", "operators"):
        assert facts[0][key] == facts[1][key]
