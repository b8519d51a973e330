"""Quantized StableHLO, which XLA judges beside the same model in LiteRT."""

import json
import re

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from corpus import corpus_samples
from harness import BUILTIN, CORPUS, NO_FLOOR, ROOT, call, infer, operators, samples, sqnr
from networks import NETWORKS
from operator_cases import CASES
from xla import in_jax, in_xla, text_of

MODES = {
    "static": (),
    "per tensor": ("--granularity", "tensor"),
    "qdq": ("--emit", "qdq"),
    "int16": ("--activations", "int16"),
    "dynamic": ("--mode", "dynamic"),
    "weight-only": ("--mode", "weight-only"),
    "fp16": ("--mode", "fp16"),
    "blocks": ("--weights", "int4", "--block", 32),
}


def both(tool, model, data, *flags):
    """As StableHLO, and as a .tflite file."""
    tool.output = tool.folder / "out.mlir"
    module = tool.quantize(model, data, *flags)
    tool.output = tool.folder / "out.tflite"
    return module, tool.quantize(model, data, *flags)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", NETWORKS)
def test_xla_is_as_close_as_litert(tool, name, mode):
    network = NETWORKS[name]
    function, unseen = network.closed(), network.data(32, seed=1)
    text = text_of(function, unseen["x"][0])
    module, flatbuffer = both(tool, text, network.data(32), *MODES[mode], *NO_FLOOR)
    (expected,), (actual,) = in_jax(function, unseen), in_xla(module, unseen)
    gain = sqnr(expected, actual) - sqnr(expected, infer(flatbuffer, unseen)[0])
    # LiteRT's hybrid kernels round their inputs too, and its int16 ones are coarse in places.
    assert -1.5 < gain < (np.inf if mode in ("dynamic", "blocks", "int16") else 1.5)
    assert (b"!quant.uniform" in bytes(module)) == (mode != "fp16")
    read_back = sqnr(expected, *tool.run(module, unseen).values())
    assert read_back == pytest.approx(sqnr(expected, actual), abs=1.5)


def products(module):
    """The element types of each product's operands and result."""
    lines = re.findall(
        r'"stablehlo.(?:convolution|dot_general)".* : (\(.*)', bytes(module).decode()
    )
    return {tuple(re.findall(r"x(?:!quant.uniform<)?([if]\d+)", line)) for line in lines}


@pytest.mark.parametrize(
    ("mode", "types"),
    [
        ("static", ("i8", "i8", "i32")),
        ("qdq", ("f32", "f32", "f32")),
        ("dynamic", ("f32", "i8", "f32")),
        ("weight-only", ("f32", "f32", "f32")),
    ],
)
def test_products_take_the_types_of_their_mode(tool, mode, types):
    network = NETWORKS["resnet"]
    text = text_of(network.closed(), network.data()["x"][0])
    module, _ = both(tool, text, network.data(), *MODES[mode], "--effort", "fast")
    assert types in products(module)
    assert products(module) <= {types, ("f32", "f32", "f32")}
    assert re.search(
        rb"xi8>} : \(\) -> tensor<3x3x16x16x!quant.uniform<i8<-127:127>:f32:3|<16x3x3x16x!quant",
        bytes(module),
    )


def test_a_fused_module_is_read_back_as_integer_operators(tool):
    network = NETWORKS["resnet"]
    text = text_of(network.closed(), network.data()["x"][0])
    module, flatbuffer = both(tool, text, network.data(), "--effort", "fast")
    layers = [
        [
            layer
            for layer in tool.compare(text, result, network.data())["layers"]
            if "CONV" in layer["type"]
        ]
        for result in (module, flatbuffer)
    ]
    assert len(layers[0]) == 6
    for ours, theirs in zip(*layers, strict=True):
        # It is a share of a total, and the other layers round differently in the two files.
        del ours["blame"], theirs["blame"]
        assert ours == {
            key: pytest.approx(value, rel=0.02) if isinstance(value, float) else value
            for key, value in theirs.items()
        }


@pytest.mark.parametrize("name", NETWORKS)
def test_an_open_batch_stays_open(tool, name):
    network = NETWORKS[name]
    function, unseen = network.closed(), network.data(4, seed=1, batch=5)
    text = text_of(function, unseen["x"][0], batch=1)
    module, flatbuffer = both(tool, text, network.data(32), "--effort", "fast")
    (expected,) = in_jax(function, unseen)
    in_litert = sqnr(expected, infer(flatbuffer, unseen)[0])
    assert sqnr(expected, in_xla(module, unseen)[0]) > in_litert - 1.5 > 20


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_halves_compute_in_float32_and_keep_their_ports(tool, dtype):
    network = NETWORKS["mlp"]
    params = {name: array.astype(dtype) for name, array in network.params().items()}
    data = network.data(32)
    halves = {"x": data["x"].astype(dtype)}
    text = text_of(lambda x: network.apply(params, x), halves["x"][0])
    (expected,) = in_jax(lambda x: network.apply(params, x), halves)
    assert sqnr(expected, *tool.run(text, data).values()) > 38
    module, flatbuffer = both(tool, text, data)
    (actual,) = in_xla(module, halves)
    assert actual.dtype == dtype
    assert sqnr(expected, actual) > 28
    assert "GELU" in operators(flatbuffer)


def test_what_cannot_be_raised_stays_as_it_is(tool, random):
    first, second = (random.normal(size=(64, 64)).astype(np.float32) / 8 for _ in range(2))

    def function(x):
        ranked = jnp.sort((x @ first).astype(jnp.float16)).astype(jnp.float32)
        bits = lax.population_count((jnp.abs(x) * 9).astype(jnp.int32))
        return (ranked + jnp.fft.fft(x).real / 8) @ second + bits

    data = {"x": random.normal(size=(16, 1, 64)).astype(np.float32)}
    text = text_of(function, data["x"][0])
    tool.output = tool.folder / "out.mlir"
    module = tool.quantize(text, data)
    for kept in (b"stablehlo.sort", b"stablehlo.fft", b"stablehlo.popcnt"):
        assert kept in bytes(module)
    assert ("i8", "i8", "i32") in products(module)
    assert "layers: 2 in int8" in module.text
    assert sqnr(*in_jax(function, data), *in_xla(module, data)) > 30
    tool.output = tool.folder / "out.tflite"
    assert "LiteRT has no operators for stablehlo.sort" in tool.refusal(text, data)


MANUAL = (ROOT / "docs/stablehlo.md").read_text()
WITHOUT_FORM = set(re.findall(r"`(\w+)`", MANUAL.split("have no StableHLO form")[1].split("##")[0]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_operator_of_litert(tool, case):
    data = samples(case.model, 8, **case.bounds)
    tool.output = tool.folder / "out.mlir"
    done = call("optimize", tool.save(case.model), "-o", tool.output, status=None)
    if done.returncode != 0:
        assert re.search(r"cannot write (\w+)", done.stderr)[1] in WITHOUT_FORM
        assert not tool.output.exists()
        return
    expected = infer(case.model, data, BUILTIN)
    for wanted, got in zip(expected, in_xla(tool.output.read_bytes(), data), strict=True):
        assert got.dtype == wanted.dtype
        assert sqnr(wanted, got) > 100
    module, flatbuffer = both(tool, case.model, data, "--effort", "fast", *NO_FLOOR)
    for wanted, got, theirs in zip(
        expected, in_xla(module, data), infer(flatbuffer, data, BUILTIN), strict=True
    ):
        assert sqnr(wanted, got) > min(sqnr(wanted, theirs) - 1.5, 100)


@pytest.mark.parametrize("name", json.loads((CORPUS / "corpus.json").read_text()) if CORPUS else [])
def test_corpus_model(tool, name):
    path = CORPUS / "models" / f"{name}.tflite"
    seen, unseen = (
        corpus_samples(CORPUS, name, split, 4) for split in ("calibration", "evaluation")
    )
    module, flatbuffer = both(tool, path, seen, "--effort", "fast", *NO_FLOOR)
    expected = infer(path.read_bytes(), unseen)
    for wanted, got, theirs in zip(
        expected, in_xla(module, unseen), infer(flatbuffer, unseen), strict=True
    ):
        assert sqnr(wanted, got) > sqnr(wanted, theirs) - 1.5
