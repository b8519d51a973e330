"""ai-edge-quantizer's recipes, and those that --save-recipe writes."""

import json

import numpy as np
import pytest

from builder import new_graph
from harness import (
    CORPUS,
    ROOT,
    closeness,
    constants,
    each_operator,
    form,
    matrix_forms,
    parse,
    samples,
)
from language import Decoder, text
from models import dense, small_cnn, weights


def rule(regex=".*", operation="*", bits=8, algorithm="min_max_uniform_quantize", **config):
    weights = {"num_bits": bits, "granularity": config.pop("granularity", "CHANNELWISE")}
    config = {"weight_tensor_config": weights, "compute_precision": "INTEGER", **config}
    return {"regex": regex, "operation": operation, "algorithm_key": algorithm, "op_config": config}


def recipe(tool, content):
    (tool.folder / "recipe.json").write_text(json.dumps(content))
    return ["--recipe", tool.folder / "recipe.json"]


@pytest.fixture
def chain(random):
    graph = new_graph()
    x = graph.input((1, 64))
    for name, outputs in (("first", 64), ("second", 32), ("last", 8)):
        x = dense(graph, x, random, outputs, name=name)
    return graph.output(x)


FLOAT = {"algorithm": "no_quantize"}
HALF = {
    "algorithm": "float_casting",
    "compute_precision": "FLOAT",
    "explicit_dequantize": True,
    "weight_tensor_config": {"num_bits": 16, "dtype": "FLOAT"},
}
RULES = {
    "no rule": ([], "float32 float32 float32"),
    "one name": ([rule("second")], "float32 int8/32 float32"),
    "names end in a semicolon": ([rule("first$"), rule("last;$")], "float32 float32 int8/8"),
    "the last match wins": ([rule(), rule("s.;", bits=4)], "int4/64 int8/32 int4/8"),
    "a regex keeps its place": (
        [rule(), rule("last", **FLOAT), rule(operation="FULLY_CONNECTED", bits=4)],
        "int4/64 int4/32 float32",
    ),
    "a star erases its group": (
        [rule(operation="FULLY_CONNECTED"), rule(granularity="BLOCKWISE_32")],
        "float32 float32 float32",
    ),
    "an unfit star is skipped": (
        [rule(), rule("last", granularity="BLOCKWISE_32")],
        "int8/64 int8/32 int8/8",
    ),
    "lookaheads": ([rule("^(?!.*second)")], "int8/64 float32 int8/8"),
    "small layers": ([rule(min_weight_elements=2048)], "int8/64 int8/32 float32"),
    "one scale": ([rule(granularity="TENSORWISE")], "int8/1 int8/1 int8/1"),
    "blocks": ([rule(bits=4, granularity="BLOCKWISE_32")], "int4/b32 int4/b32 int4/b32"),
    "float16": ([rule(), rule("first", **HALF)], "float16 int8/32 int8/8"),
}


@pytest.mark.parametrize("case", RULES)
def test_rules(tool, chain, case):
    rules, forms = RULES[case]
    result = tool.quantize(chain, None, *recipe(tool, rules))
    assert matrix_forms(result) == forms.split()
    assert closeness(chain, result, samples(chain)) > (14 if "int4" in forms else 33)


def test_a_recipe_by_its_name(tool, chain):
    result = tool.quantize(chain, None, "--recipe", "dynamic_wi4b32_afp32")
    assert matrix_forms(result) == ["int4/b32"] * 3


@pytest.mark.parametrize("algorithm", ["OCTAV", "GPTQ", "OSCAR"])
def test_a_missing_algorithm_gets_the_nearest(tool, chain, algorithm):
    result = tool.quantize(chain, None, *recipe(tool, [rule(bits=4, algorithm=algorithm)]))
    assert algorithm in result.warnings
    assert matrix_forms(result) == ["int4/64", "int4/32", "int4/8"]


@pytest.mark.parametrize("algorithm", ["HADAMARD_ROTATION", "DECOMPOSED_HADAMARD_ROTATION"])
@pytest.mark.parametrize("size", [None, 16])
def test_a_hadamard_rotation_spreads_outsized_weights(tool, random, algorithm, size):
    graph, loud = new_graph(), np.where(np.arange(64) % 16 == 0, 12, 1)
    ids = graph.input((8,), "int32")
    rows = graph.op("EMBEDDING_LOOKUP", [ids, weights(random, 40, 64) * loud], (8, 64))
    graph.output(graph.dense(graph.input((8, 64)), weights(random, 32, 64) * loud), rows)
    data = samples(graph, low=0, high=40)
    data["x1"] -= 20
    plain, rotating = rule(bits=4), rule(bits=4, algorithm=algorithm)
    if size:
        rotating["op_config"]["weight_tensor_config"]["max_hadamard_size"] = size
    before, after = (tool.quantize(graph, None, *recipe(tool, [one])) for one in (plain, rotating))
    assert not after.warnings
    shapes = {tuple(t.shape) for t, _ in constants(after) if "hadamard" in t.name.decode()}
    assert shapes == {(size or 64, size or 64)}
    assert closeness(graph, after, data) > closeness(graph, before, data) + 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"regex": ".*"}], "operation"),
        ([rule("(")], "no regular expression"),
        ([rule(operation="CONV")], "builtin operator"),
        ([rule(algorithm="octav")], "OCTAV"),
        ([rule(bits=3)], "8, 4 or 2"),
        ([rule(colour=1)], "colour"),
        ([rule(compute_precision="FLOAT")], "explicit_dequantize"),
        ([rule(operation="ADD")], "ADD"),
        ([7], "object"),
        ({"tf_lite_embedder": []}, ".litertlm"),
        ({"default": "missing.json"}, "missing.json"),
        ({"format": "qcast-recipe", "version": 2}, "version"),
        ({"format": "qcast-recipe", "version": 1, "options": {"weights": 4}}, "weights"),
    ],
)
def test_a_bad_recipe_is_refused(tool, chain, content, message):
    error = tool.refusal(chain, None, *recipe(tool, content))
    assert "recipe.json" in error
    assert message in error


def test_rules_and_flags_do_not_mix(tool, chain):
    flags = recipe(tool, [rule()])
    assert "--weights" in tool.refusal(chain, None, *flags, "--weights", "int4", status=2)


def test_static_rules_need_data(tool, chain):
    assert "--data" in tool.refusal(chain, None, "--recipe", "static_wi8_ai8", status=2)


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--mode weight-only --granularity tensor",
        "--weights int4 --keep-float second",
        "--activations int16 --io int16 --effort fast",
        "--target micro --io float --input-range=-3,3 --estimator mse",
        "--min-sqnr 48",
        "--recipe static_wi8_ai8",
    ],
)
def test_a_saved_recipe_repeats_its_run(tool, random, flags):
    graph, saved = small_cnn(random), tool.folder / "saved.json"
    data = samples(graph)
    first = tool.quantize(graph, data, *flags.split(), "--save-recipe", saved)
    assert bytes(tool.quantize(graph, data, "--recipe", saved)) == bytes(first)


def test_a_flag_at_its_default_overrides_a_saved_recipe(tool, chain):
    saved = tool.folder / "saved.json"
    narrow = tool.quantize(chain, None, "--weights", "int4", "--save-recipe", saved)
    wide = tool.quantize(chain, None, "--recipe", saved, "--weights", "int8")
    assert matrix_forms(wide) == matrix_forms(tool.quantize(chain, None)) != matrix_forms(narrow)


def test_a_saved_recipe_keeps_what_a_size_bought(tool, random):
    model, saved = Decoder(random).add(), tool.folder / "saved.json"
    flags = ["--weights", "int4", "--block", 32, "--max-size", 0.24, "--save-recipe", saved]
    first = tool.quantize(model, text(16), *flags)
    assert {name[:4] for name in matrix_forms(first)} == {"int4", "int8"}
    assert bytes(tool.quantize(model, text(16), "--recipe", saved)) == bytes(first)
    assert matrix_forms(tool.quantize(model, None, "--recipe", saved)) == matrix_forms(first)


def test_a_recipe_of_version_1_opens(tool, chain):
    result = tool.quantize(chain, None, "--recipe", ROOT / "testdata/formats/recipe-v1.json")
    assert matrix_forms(result) == ["int4/b32", "int8/32", "float32"]


# What ai-edge-quantizer makes of conv_fc_mnist.tflite: the operands of its convolution and of
# its two dense layers, then its input and output.
PLAIN, FLOAT_PORTS = "float32 float32 float32", "float32 float32"
DYNAMIC = ["float32 int8/8 float32", "float32 int8/32 float32", "float32 int8/10", FLOAT_PORTS]
ROTATION = "float32 float32"
PEER = {
    "default_a16w8": [
        "int16/1 int8/8 int64/8",
        "int16/1 int8/32 int64/32",
        "int16/1 int8/10",
        "int16/1 int16/1",
    ],
    "default_a8w8": [
        "int8/1 int8/8 int32/8",
        "int8/1 int8/32 int32/32",
        "int8/1 int8/10",
        "int8/1 int8/1",
    ],
    "default_af32w4float": [
        "float32 (int4/8) float32",
        "float32 (int4/32) float32",
        "float32 (int4/10)",
        FLOAT_PORTS,
    ],
    "default_af32w8float": [
        "float32 (int8/8) float32",
        "float32 (int8/32) float32",
        "float32 (int8/10)",
        FLOAT_PORTS,
    ],
    "dynamic_legacy_wi8_afp32": [PLAIN, DYNAMIC[1], "float32 float32", FLOAT_PORTS],
    "dynamic_wi4_afp32_hadamard": [
        PLAIN,
        ROTATION,
        "float32 int4/32 float32",
        ROTATION,
        "float32 int4/10",
        FLOAT_PORTS,
    ],
    "dynamic_wi8_afp32_hadamard": [PLAIN, ROTATION, DYNAMIC[1], ROTATION, *DYNAMIC[2:]],
    "dynamic_wi8_afp32_litertlm": DYNAMIC,
    "dynamic_wi8_afp32": DYNAMIC,
    "sample_advanced_usage": [
        "(int8/1) float32 float32",
        "(int8/1) (int4/32)",  # An ADD has the bias, which a GPU would lose here.
        "float32 (int4/10)",
        "int8/1 int8/1",
    ],
}


def layer_forms(model):
    """What comes through a DEQUANTIZE is in brackets."""
    listed, graph = list(each_operator(model)), parse(model).subgraphs[0]
    sources = {out[0].name: f"({form(ins[0])})" for op, ins, out in listed if op == "DEQUANTIZE"}
    return [
        *(
            " ".join(sources.get(tensor.name, form(tensor)) for tensor in inputs if tensor)
            for name, inputs, _ in listed
            if name in ("CONV_2D", "FULLY_CONNECTED")
        ),
        " ".join(form(graph.tensors[i]) for i in (*graph.inputs, *graph.outputs)),
    ]


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
@pytest.mark.parametrize("name", PEER)
def test_the_peers_recipes_give_its_types(tool, name):
    folder = CORPUS / "conformance/aeq"
    model = (folder / "conv_fc_mnist.tflite").read_bytes()
    data = samples(model, low=0, high=1)
    result = tool.quantize(model, data, "--recipe", folder / f"recipes/{name}_recipe.json")
    assert layer_forms(result) == PEER[name]
    assert closeness(model, result, data) > 10
