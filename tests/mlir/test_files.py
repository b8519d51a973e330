"""StableHLO and its weights as users bring them: to the program, and to Python."""

import json
import struct

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir import dialects, ir

from harness import call, infer, sqnr
from networks import NETWORKS
from xla import export, in_jax, in_xla, text_of

MLP = NETWORKS["mlp"]
DATA = MLP.data(16)


def nested(params):
    tree = {}
    for path, array in params.items():
        layer, name = path.split("/")
        tree.setdefault(layer, {})[name] = array
    return {"params": tree}


def apply(variables, x):
    layers = variables["params"].items()
    return MLP.apply({f"{a}/{b}": array for a, own in layers for b, array in own.items()}, x)


@pytest.fixture(scope="module")
def module():
    return text_of(apply, nested(MLP.params()), DATA["x"][0])


def safetensors(arrays):
    names = {"float32": "F32", "bfloat16": "BF16", "float64": "F64"}
    header, data = {"__metadata__": {"format": "flax"}}, b""
    for name, array in arrays.items():
        ends = [len(data), len(data) + array.nbytes]
        header[name] = {
            "dtype": names[array.dtype.name],
            "shape": array.shape,
            "data_offsets": ends,
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def npz(tool, arrays):
    np.savez_compressed(tool.folder / "params.npz", **arrays)
    return ["--params", tool.folder / "params.npz"]


@pytest.mark.parametrize(
    "spelling",
    ["{}/{}", "params.{}.{}", "variables['params']['{}']['{}']", "['params']['{}']['{}']"],
)
def test_weights_are_found_by_their_paths(tool, module, spelling):
    params = {spelling.format(*path.split("/")): array for path, array in MLP.params().items()}
    expected = in_jax(MLP.closed(), DATA)[0]
    assert sqnr(expected, *tool.run(module, DATA, *npz(tool, params)).values()) > 100
    for dtype, least in ((np.float32, 100), (np.float64, 100), (jnp.bfloat16, 40)):
        stored = {name: array.astype(dtype) for name, array in params.items()}
        path = tool.save(safetensors(stored), "model.safetensors")
        assert sqnr(expected, *tool.run(module, DATA, "--params", path).values()) > least


def test_wrong_weights_are_refused(tool, module):
    params = MLP.params()
    refusal = lambda arrays: tool.refusal(module, DATA, *npz(tool, arrays))  # noqa: E731
    lacking = {name: array for name, array in params.items() if name != "last/bias"}
    assert "no array for variables['params']['last']['bias']" in refusal(lacking)
    turned = params | {"first/kernel": params["first/kernel"].T}
    assert "shape [24, 64], and 'first/kernel' of --params has [64, 24]" in refusal(turned)
    assert "fits both" in refusal({"bias": params["first/bias"]})
    assert "no array of --params (w) has the name of an argument" in refusal({"w": np.ones(2)})
    assert "is int64" in refusal(params | {"last/bias": np.ones(32, int)})
    short = tool.save(safetensors(params)[:-4], "short.safetensors")
    assert "it is truncated" in tool.refusal(module, DATA, "--params", short)
    assert "Give the weights with --params" in tool.refusal(module, DATA)
    assert "Give the weights with --params" in tool.quantize(module).warnings
    flags = npz(tool, params)
    assert (
        "this command also uses" in call(tool.save(module), *flags, "-o", flags[1], status=1).stderr
    )
    assert "--params is for MLIR" in tool.refusal(
        tool.optimize(module, *flags), None, *flags, status=2
    )


def test_ranges_belong_to_their_weights(tool, module):
    ranges = tool.calibrate(module, DATA, *npz(tool, MLP.params()))
    stored = tool.save(safetensors(dict(reversed(MLP.params().items()))), "same.safetensors")
    assert (
        tool.quantize(module, None, "--ranges", ranges, "--params", stored).summary["mode"]
        == "static"
    )
    others = npz(tool, {name: 2 * array for name, array in MLP.params().items()})
    assert "another model" in tool.refusal(module, None, "--ranges", ranges, *others)


def test_the_tools_and_the_report_take_modules(tool, module):
    flags, report = npz(tool, MLP.params()), tool.folder / "report.html"
    tool.output = tool.folder / "out.mlir"
    result = tool.quantize(module, DATA, *flags, "--report", report)
    assert "FULLY_CONNECTED" in report.read_text()
    assert result.summary["predicted_speed"] is None
    facts = json.loads(call("inspect", tool.save(module), *flags, "--json").stdout)
    assert [port["name"] for port in facts["inputs"] + facts["outputs"]] == ["x", "result"]
    unseen = MLP.data(16, seed=1)
    judged = sqnr(*in_jax(MLP.closed(), unseen), *in_xla(result, unseen))
    compared = tool.compare(module, result, unseen, *flags)
    assert compared["outputs"][0]["sqnr_db"] == pytest.approx(judged, abs=0.2)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"\n// Exported today.\n{text}".encode(),
    ],
    ids=["windows", "powershell", "comment"],
)
def test_text_as_people_save_it(tool, save):
    text = text_of(MLP.closed(), DATA["x"][0])
    assert tool.optimize(save(text.decode())) == tool.optimize(text)


def test_bytecode_gets_the_call_that_makes_text_of_it(tool):
    exported = export(MLP.closed(), DATA["x"][0])
    clean = tool.optimize(exported.mlir_module().encode())
    for content in (exported.mlir_module_serialized, bytes(exported.serialize())):
        advice = tool.refusal(content).strip().rsplit(" is ", 1)[1]
        names = {"jax": jax, "dialects": dialects, "ir": ir, "bytes": content}
        converted = tool.optimize(eval(advice, names).encode())
        assert np.array_equal(infer(converted, DATA), infer(clean, DATA))


def test_names_stay_text(tool):
    name = 'x"><script>\\ \n é'
    text = text_of(lambda tree: {name: MLP.closed()(tree[name])}, {name: DATA["x"][0]})
    tool.output = tool.folder / "out.mlir"
    result = tool.quantize(text, DATA)
    assert in_xla(result, DATA)[0].shape == (16, 1, 32)
    facts = json.loads(call("inspect", tool.output, "--json").stdout)
    for side in ("inputs", "outputs"):
        assert facts[side][0]["name"] == result.summary[side][0]["name"]
        assert "<script>" in facts[side][0]["name"]


def test_the_output_s_name_chooses_its_format(tool):
    text = text_of(MLP.closed(), DATA["x"][0])
    assert bytes(tool.quantize(text))[4:8] == b"TFL3"
    assert b"stablehlo.dot_general" in bytes(tool.quantize(text, None, "--emit", "stablehlo"))
    tool.output = tool.folder / "out.tflite"
    assert "Name it .mlir" in tool.refusal(text, None, "--emit", "stablehlo", status=2)
    tool.output = tool.folder / "out.mlir"
    assert "would not hold MLIR" in tool.refusal(text, None, "--emit", "tflite", status=2)
    assert "--max-size does not go with StableHLO" in tool.refusal(
        text, None, "--max-size", 0.5, status=2
    )


def test_python_takes_an_exported_function_and_a_tree(qcast, tmp_path):
    variables = nested(MLP.params())
    exported = export(apply, variables, DATA["x"][0], batch=1)
    samples, expected = DATA["x"][:, 0], in_jax(MLP.closed(), DATA)[0]
    assert sqnr(expected, qcast.run(exported, samples, params=variables)["result"]) > 100
    assert qcast.inspect(exported, params=variables)["operators"]["FULLY_CONNECTED"] == 3
    result = qcast.quantize(exported, samples, params=variables, emit="stablehlo")
    assert sqnr(expected, *in_xla(result, DATA)) > 30
    assert qcast.compare(exported, result, samples, params=variables)["outputs"][0]["sqnr_db"] > 30
    with pytest.raises(qcast.UsageError, match="would hold MLIR text"):
        result.save(tmp_path / "model.tflite")
    flatbuffer = qcast.quantize(exported, samples, params=variables)
    assert sqnr(expected, *infer(flatbuffer, DATA)) > 30
    with pytest.raises(qcast.UsageError, match="emit='stablehlo'"):
        flatbuffer.save(tmp_path / "model.mlir")
