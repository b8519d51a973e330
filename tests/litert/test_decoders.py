"""Language models as they ship: a cache, several signatures, a tokenizer and text."""

import struct
import zlib

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from decoders import (
    CHUNK,
    CONTEXT,
    SOURCE,
    WIDTH,
    Cached,
    Runner,
    divergence,
    divergences,
    ids,
)
from harness import (
    KERNELS,
    NO_FLOOR,
    call,
    constants,
    each_operator,
    float_operators,
    form,
    load,
    matrix_forms,
    operators,
    parse,
    sqnr,
)
from language import perplexity
from test_containers import MODEL, pack, unpack
from test_text import PROSE, byte_level

INT4 = ["--weights", "int4", "--block", 32]
JSON_TOKENIZER, WEIGHTS = 6, 7
SECTION = "tf_lite_prefill_decode"


@pytest.fixture
def model(random):
    return bytes(Cached(random).language_model())


@pytest.fixture
def text(tool):
    np.save(tool.folder / "ids.npy", ids(2000))
    return tool.folder / "ids.npy"


@pytest.fixture(scope="module")
def tokenizer():
    return byte_level()


def bundle(model, tokenizer):
    spec = tokenizer.to_str().encode()
    stored = struct.pack("<Q", len(spec)) + zlib.compress(spec)
    return pack((JSON_TOKENIZER, "", stored), (MODEL, SECTION, model))


def kept(result):
    return [step["name"] for step in result.summary["steps"] if step["kept"]]


def test_a_bundle_and_its_users_notes_are_the_whole_job(tool, model, tokenizer):
    notes, report = tool.save(PROSE.encode(), "notes.txt"), tool.folder / "report.html"
    result = tool.quantize(bundle(model, tokenizer), notes, *INT4, "--report", report)
    quantized = unpack(result)[1]
    plain = tool.quantize(model, None, *INT4, "--effort", "fast")
    assert divergence(model, quantized) < 0.7 * divergence(model, plain)
    assert operators(quantized)["STABLEHLO_COMPOSITE"] == 8
    assert not result.warnings
    assert len(result.text.splitlines()) < 36
    for word in ("prefill_8", "decode", "caches", "perplexity", "KL divergence", "top token"):
        assert word in result.text
    assert "kv_cache" not in result.text
    assert "A generated text" in report.read_text()

    tokens = tokenizer.encode(result.summary["check"]["continuation"]["prompt"]).ids
    start, runner = len(tokens), Runner(model)
    while len(tokens) < min(start + 16, CONTEXT):
        tokens.append(int(runner.logits(np.int32(tokens), 0)[-1].argmax()))
    written = b"".join(
        bytes(BYTE_OF[c] for c in tokenizer.id_to_token(token)) for token in tokens[start:]
    )
    assert result.summary["check"]["continuation"]["float"] == written.decode(errors="replace")


PRINTING = [b for b in range(256) if 32 < b < 127 or (b > 160 and b != 173)]
BYTE_OF = {chr(b): b for b in PRINTING} | {
    chr(256 + i): b for i, b in enumerate(sorted(set(range(256)) - set(PRINTING)))
}


@pytest.mark.parametrize(
    "flags",
    [INT4, [], [*INT4, "--mode", "weight-only"], ["--mode", "fp16"], ["--activations", "int16"]],
    ids=str,
)
def test_the_figures_are_litert_s(tool, model, text, flags):
    result = tool.quantize(model, text, *flags, "--effort", "fast")
    sizes = [CONTEXT, 2 * CHUNK, 3 * CHUNK, 2 * CHUNK] * 4
    texts = [ids(size, seed) for seed, size in enumerate(sizes)]
    np.save(text, np.concatenate(texts))
    figures = tool.compare(model, result, text)
    expected, actual = (
        np.array([runner.logits(tokens, len(tokens) - CHUNK) for tokens in texts])
        for runner in (Runner(model), Runner(result))
    )
    assert figures["tokens"] == len(texts) * CHUNK
    assert figures["kl_divergence"] == pytest.approx(divergences(expected, actual).mean(), rel=0.2)
    decoded = np.array([tokens[-CHUNK:] for tokens in texts])
    assert figures["perplexity"]["float"] == pytest.approx(perplexity(expected, decoded), rel=1e-4)


@pytest.mark.parametrize("composite", [True, False])
@pytest.mark.parametrize("tied", [True, False])
def test_a_rotation_tames_outsized_weights(tool, random, text, tied, composite):
    source = Cached(random, tied=tied, composite=composite)
    for name, values in source.values.items():
        if name[:-1] in ("q", "k", "v", "gate", "up"):
            values[np.arange(len(values)), random.integers(0, WIDTH, len(values))] = 1.2
    model = bytes(source.language_model())
    result = tool.quantize(model, text, "--weights", "int4", *NO_FLOOR)
    assert "rotated residuals" in kept(result)
    added = operators(result)["FULLY_CONNECTED"] - operators(model)["FULLY_CONNECTED"]
    assert added == (3 if tied else 0)
    stored = {t.buffer for t, data in constants(result) if len(data) > 1000 and "int4" in form(t)}
    assert len(stored) == (15 if tied else 16)
    plain = tool.quantize(model, None, "--weights", "int4", "--effort", "fast")
    for kernels in KERNELS:
        assert divergence(model, result, kernels) < 0.6 * divergence(model, plain, kernels)


@pytest.mark.parametrize(("weights", "most"), [("int8", 0.002), ("int4", 0.3)])
def test_int16_has_an_integer_cache_and_no_float_layer(tool, model, text, weights, most):
    result = tool.quantize(model, text, "--activations", "int16", "--weights", weights)
    assert "FULLY_CONNECTED" not in float_operators(result)
    assert "DYNAMIC_UPDATE_SLICE" not in float_operators(result)
    scales = {}
    for signature in result.summary["signature_ports"].values():
        for port in signature["inputs"] + signature["outputs"]:
            assert (port["type"] == "int16") == ("cache" in port["name"])
            assert scales.setdefault(port["name"], port["scale"]) == port["scale"]
    for kernels in KERNELS:
        assert divergence(model, result, kernels) < most
    # An application may decode from the first token on.
    assert divergences(*(Runner(m).logits(ids(CHUNK), 0) for m in (model, result))).mean() < most


@pytest.mark.parametrize("count", [0, 20], ids=["no text", "one line"])
def test_the_model_writes_the_text_that_its_user_lacks(tool, random, text, count):
    model = bytes(Cached(random, tied=False).language_model())
    np.save(text, ids(count))
    result = tool.quantize(model, text if count else None, *INT4)
    assert result.summary["wrote_samples"]
    assert "Hessian-based rounding, layer by layer" in kept(result)
    plain = tool.quantize(model, None, *INT4, "--effort", "fast")
    assert divergence(model, result) < 0.8 * divergence(model, plain)
    again = tool.quantize(model, text if count else None, *INT4, "--threads", 1)
    assert bytes(again) == bytes(result)


def test_int16_needs_no_data(tool, random):
    model = bytes(Cached(random, tied=False).language_model())
    result = tool.quantize(model, None, "--activations", "int16")
    assert "FULLY_CONNECTED" not in float_operators(result)
    assert divergence(model, result) < 0.005


def test_a_size_mixes_blocks_and_int8(tool, random, text):
    source = Cached(random)
    source.values["o0"] /= 30  # So the first attention hardly counts.
    model = bytes(source.language_model())
    plain, recipe = tool.quantize(model, text, *INT4), tool.folder / "recipe.json"
    size = len(bytes(plain)) + 16_000
    result = tool.quantize(model, text, *INT4, "--max-size", size, "--save-recipe", recipe)
    assert len(bytes(result)) <= size
    forms = {name.split("/b")[-1] if "/b" in name else name[:4] for name in matrix_forms(result)}
    assert {"int8", "64"} <= forms
    assert divergence(model, result) < 0.7 * divergence(model, plain)
    assert bytes(tool.quantize(model, text, "--recipe", recipe)) == bytes(result)
    tight = len(bytes(plain)) - 500
    assert len(bytes(tool.quantize(model, text, *INT4, "--max-size", tight))) <= tight


def test_a_budget_and_the_floor_take_text(tool, model, text):
    for flags in (["--min-sqnr", 36], ["--mode", "static"]):
        assert divergence(model, tool.quantize(model, text, *flags)) < 0.4
    assert "KL divergence" in tool.refusal(model, text, "--weights", "int2", "--effort", "fast")


def test_inspect_fits_a_screen(tool, model):
    lines = call("inspect", tool.save(model)).stdout.splitlines()
    assert len(lines) < 50
    assert sum("4 of float32 [1, 1, 32, 64]" in line for line in lines) == 2


def test_errors_name_the_cause(tool, model, tokenizer, text):
    notes = tool.save(PROSE.encode(), "notes.txt")
    assert "--tokenizer" in tool.refusal(model, notes)
    message = tool.refusal(bundle(model, tokenizer), f"prefill:{text}")
    assert "'prefill_8', 'decode'" in message
    message = tool.refusal(bundle(model, tokenizer), f"decode:{notes}")
    assert "calls every signature itself" in message
    np.save(text, ids(99) + 300)
    assert "knows only 320 tokens" in tool.refusal(model, text)
    for command in ("run", "calibrate"):
        np.save(text, ids(99))
        done = call(command, tool.save(model), "--data", text, "-o", tool.output, status=2)
        assert "text" in done.stderr


def test_samples_share_their_empty_caches(tool, random):
    model = Cached(random).language_model()
    for graph in model.model.proto.subgraphs[:1]:
        spare = schema.TensorT()
        spare.name, spare.shape = "spare_cache", [1, 4 << 20]
        graph.inputs.append(len(graph.tensors))
        graph.tensors.append(spare)
    data = {
        "tokens": ids((40, 1, CHUNK)),
        "input_pos": np.tile(np.arange(CHUNK, dtype=np.int32), (40, 1)),
        "mask": np.triu(np.full((40, 1, 1, CHUNK, CONTEXT), -1e30, "f4"), 1),
    }
    assert tool.quantize(model, data, *INT4).summary["held_out_samples"] == 40 // 5


def split_off_weights(model):
    """The model, and the bytes of its TFLiteWeights section."""
    proto, stored, places = parse(model), b"", {}
    group = schema.ExternalBufferGroupT()
    group.name = "tflite_weights"
    proto.externalBufferGroups, proto.externalBuffers = [group], []
    for graph in proto.subgraphs:
        for tensor in graph.tensors:
            data = proto.buffers[tensor.buffer].data
            if data is None or len(data) < 1000:
                continue
            if tensor.buffer not in places:
                entry = places[tensor.buffer] = schema.ExternalBufferT()
                entry.id, entry.offset, entry.length = 1 << 31 | len(places), len(stored), len(data)
                proto.externalBuffers.append(entry)
                stored += bytes(data)
            tensor.externalBuffer, tensor.buffer = places[tensor.buffer].id, 0
    for buffer in places:
        proto.buffers[buffer].data = None
    builder = flatbuffers.Builder()
    builder.Finish(proto.Pack(builder), b"TFL3")
    return bytes(builder.Output()), stored


def test_weights_in_a_section_of_their_own_are_quantized(tool, model):
    graph, stored = split_off_weights(model)
    others = (4, "", b"a tokenizer")
    flags = [*INT4, "--effort", "fast"]
    result = tool.quantize(
        pack((MODEL, SECTION, graph), (WEIGHTS, SECTION, stored), others), None, *flags
    )
    assert bytes(unpack(result)[0]) == bytes(tool.quantize(model, None, *flags))
    assert unpack(result)[1:] == [others[2]]
    cut = pack((MODEL, SECTION, graph), (WEIGHTS, SECTION, stored[:-9]))
    assert "weights are truncated" in tool.refusal(cut)


@pytest.mark.parametrize("cache", [True, False])
def test_a_decoder_is_calibrated_on_what_it_writes_for_its_encoder(tool, random, cache):
    model = bytes(Cached(random).translator(cache=cache))
    features = random.normal(size=(41, 1, SOURCE, WIDTH)).astype("f4")
    result = tool.quantize(model, {"features": features[1:]}, "--activations", "int16", *NO_FLOOR)
    assert "FULLY_CONNECTED" not in float_operators(result)
    assert result.summary["check"]["kl_divergence"] < 0.01
    dense = [form(inputs[0]) for op, inputs, _ in each_operator(result) if op == "FULLY_CONNECTED"]
    assert set(dense) == {"int16/1"}

    def logits(content):
        encoded = load(content).get_signature_runner("encode")(features=features[0])["hidden"]
        tokens = np.zeros(CHUNK, np.int32)
        if cache:
            return Runner(content).logits(tokens, 0, encoded=encoded)
        mask = np.triu(np.full((1, 1, CHUNK, CHUNK), -1e30, "f4"), 1)
        positions = np.arange(CHUNK, dtype=np.int32)
        decode = load(content).get_signature_runner("decode")
        return decode(tokens=tokens[None], input_pos=positions, mask=mask, encoded=encoded)[
            "logits"
        ]

    assert sqnr(logits(model), logits(result)) > 25
