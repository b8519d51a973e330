"""What the default effort adds to min/max and rounding to nearest, on samples it has not seen."""

import numpy as np
import pytest

from builder import RELU, RELU6, new_graph, options
from harness import (
    NO_FLOOR,
    TYPES,
    closeness,
    constants,
    each_operator,
    float_operators,
    operators,
    samples,
)
from models import conv, dense, layer_norm, small_cnn, weights

FAST = ("--effort", "fast", *NO_FLOOR)


def gain(tool, graph, data, unseen, *flags):
    """The default's result, and how many dB it has over --effort fast."""
    plain = closeness(graph, tool.quantize(graph, data, *FAST, *flags), unseen)
    result = tool.quantize(graph, data, *flags)
    return result, closeness(graph, result, unseen) - plain


def kept(result):
    return {step["name"] for step in result.summary["steps"] if step["kept"]}


def uneven_block(random, between, spread=30, channels=12):
    """A layer whose channels differ in size, what `between` adds, and one that evens them out."""
    graph = new_graph()
    gains = random.permutation(np.geomspace(1 / spread, 1, channels))
    x = graph.input((1, 8, 8, 6))
    x = graph.conv(x, weights(random, channels, 1, 1, 6) * gains[:, None, None, None], gains / 4)
    x, gains = between(graph, x, gains, random)
    if len(x.shape) == 2:
        return graph.output(graph.dense(x, weights(random, 8, len(gains)) / gains))
    return graph.output(graph.conv(x, weights(random, 8, 1, 1, len(gains)) / gains, np.zeros(8)))


def depthwise(graph, x, gains, random):
    filters = random.normal(size=(1, 3, 3, 2 * len(gains))) / 3
    y = graph.conv(x, filters, np.zeros(2 * len(gains)), activation=RELU, depthwise=True)
    return y, np.repeat(gains, 2)


def residual(graph, x, gains, random):
    filters = weights(random, len(gains), 1, 1, len(gains)) / gains * gains[:, None, None, None]
    return graph.op("ADD", [x, graph.conv(x, filters, 0 * gains, activation=RELU)]), gains


def padded(graph, x, gains, _):
    y = graph.op("PAD", [x, [[0, 0], [1, 0], [0, 0], [2, 1]]], (1, 9, 8, len(gains) + 3))
    return y, np.concatenate([[1, 1], gains, [1]])


def pooled(graph, x, gains, _):
    table = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    y = graph.op("MAX_POOL_2D", [x], (1, 4, 4, len(gains)), table)
    y = graph.op("AVERAGE_POOL_2D", [y], (1, 2, 2, len(gains)), table)
    return graph.op("RESHAPE", [y, [1, -1]], (1, 4 * len(gains))), np.tile(gains, 4)


def joined(graph, x, gains, _):
    parts = [graph.op("RELU", [x]), graph.op("ADD", [x, -gains])]
    table = options("Concatenation", axis=-1)
    return graph.op("CONCATENATION", parts, (1, 8, 8, 2 * len(gains)), table), np.tile(gains, 2)


BETWEEN = {
    "depthwise": depthwise,
    "residual": residual,
    "pad": padded,
    "pools": pooled,
    "concatenation": joined,
    "prelu": lambda graph, x, gains, _: (graph.op("PRELU", [x, gains[::-1] / 2]), gains),
    "relu6": lambda graph, x, gains, _: (graph.op("RELU6", [x]), gains),
}


@pytest.mark.parametrize("granularity", ["axis", "tensor"])
@pytest.mark.parametrize("between", BETWEEN)
def test_equalization_passes_through(tool, random, between, granularity):
    graph = uneven_block(random, BETWEEN[between])
    data, unseen = samples(graph, 64), samples(graph, 64, seed=1)
    result, gained = gain(tool, graph, data, unseen, "--strict", "--granularity", granularity)
    assert "equalization" in kept(result)
    assert gained > 9
    assert closeness(graph, result, unseen) > 29
    assert operators(result) == operators(tool.quantize(graph, data, *FAST, "--strict"))
    # The metadata lets compare match the scaled tensors.
    assert min(layer["sqnr_db"] for layer in tool.compare(graph, result, unseen)["layers"]) > 25


@pytest.mark.parametrize("gate", ["HARD_SWISH", "LOGISTIC"])
@pytest.mark.parametrize("channels", [8, 21])
def test_collapse(tool, random, gate, channels):
    graph = new_graph()
    gains = random.permutation(np.geomspace(0.01, 100, channels))
    x = conv(graph, graph.input((1, 10, 10, 3)), random, channels)
    filters = random.normal(size=(1, 3, 3, channels)) / 3 * gains
    x = graph.conv(x, filters, np.zeros(channels), depthwise=True, name="block/depthwise")
    y = graph.op(gate, [x], name="block/gate")
    if gate == "LOGISTIC":
        y = graph.op("MUL", [x, y], name="block/swish")
    filters = weights(random, 6, 1, 1, channels) / gains
    graph.output(graph.conv(y, filters, np.zeros(6), name="block/project"))
    data, unseen = samples(graph), samples(graph, seed=1)

    plain = tool.quantize(graph, data, *FAST, "--strict", "--report", tool.folder / "report.html")
    assert closeness(graph, plain, unseen) < 10
    layers = plain.summary["check"]["layers"]
    assert max(layers, key=lambda layer: layer["blame"] or 0)["name"].startswith("block/")
    assert "block/" in (tool.folder / "report.html").read_text().split("Most to blame")[1][:500]

    result = tool.quantize(graph, data, "--strict")
    assert closeness(graph, result, unseen) > 28
    assert not float_operators(result)
    assert not result.warnings


def alike(random, count, shape, rank=3):
    """Samples whose channels move together about a mean, as real activations do."""
    mixing = np.random.default_rng(3).normal(size=(rank, shape[-1]))
    values = random.normal(size=(count, *shape[:-1], rank)) @ mixing + 2
    return {"x0": (values + 0.02 * random.normal(size=values.shape)).astype(np.float32)}


@pytest.mark.parametrize("mode", ["dynamic", "weight-only"])
@pytest.mark.parametrize("kind", ["dense", "wide", "convolution", "grouped", "depthwise"])
def test_weights_are_rounded_for_the_data(tool, random, kind, mode):
    graph = new_graph()
    shape = {"dense": (1, 8, 48), "wide": (1, 8, 1300)}.get(kind, (1, 7, 7, 16))
    x = graph.input(shape)
    data, unseen = (alike(random, 48, shape) for _ in range(2))
    if kind == "depthwise":
        y = graph.conv(x, random.normal(size=(1, 3, 3, 16)), np.zeros(16), depthwise=True)
    else:
        size = {"convolution": (3, 3, 16), "grouped": (3, 3, 8)}.get(kind, shape[-1:])
        # One large weight makes a row's steps coarse.
        filters = weights(random, 12, *size)
        filters.reshape(12, -1)[:, 0] = 3
        y = (graph.dense if len(size) == 1 else graph.conv)(x, filters, np.zeros(12))
    result, gained = gain(tool, graph.output(y), data, unseen, "--mode", mode)
    assert kept(result) >= {"Hessian-based rounding"}
    assert gained > (3 if kind == "depthwise" or mode == "dynamic" else 12)


def test_bias_correction_looks_only_where_the_activation_does_not_clip(tool, random):
    graph = new_graph()
    matrix = random.normal(size=(64, 64)) / 100
    matrix[:, 0] = 1
    graph.output(graph.dense(graph.input((1, 16, 64)), matrix, np.zeros(64), activation=RELU6))

    def draw():
        # Half of the rows are far below zero, and there the other inputs have the other sign.
        side = random.choice([-1, 1], (32, 1, 16, 1))
        values = side * (1 + 0.05 * random.normal(size=(32, 1, 16, 64)))
        values[..., :1] = np.where(side > 0, 3, -30)
        return {"x0": values.astype(np.float32)}

    result, gained = gain(tool, graph, draw(), draw(), "--mode", "weight-only")
    assert "bias correction" in kept(result)
    assert gained > 15


def encoder(random, pre_norm, width=32):
    """Two feed-forward blocks with a few outsized channels, as trained transformers have."""
    graph = new_graph()
    x = graph.input((1, 12, width))
    outsized = np.where(np.arange(width) % 16 == 3, 40.0, 1.0)

    def norm(value, gamma):
        value = graph.op("MUL", [layer_norm(graph, value), gamma])
        return graph.op("ADD", [value, random.normal(size=width) / 10])

    for _ in range(2):
        y = norm(x, outsized)
        x = x if pre_norm else y
        y = graph.dense(y, weights(random, 64, width) / outsized, np.zeros(64))
        y = graph.op("GELU", [y], table=options("Gelu"))
        matrix = weights(random, width, 64) * (1 if pre_norm else outsized[:, None])
        x = graph.op("ADD", [x, graph.dense(y, matrix, np.zeros(width))])
    matrix = weights(random, 8, width) / (1 if pre_norm else outsized)
    return graph.output(graph.dense(x, matrix, np.zeros(8)))


@pytest.mark.parametrize("strict", [[], ["--strict"]], ids=["default", "strict"])
@pytest.mark.parametrize("pre_norm", [True, False], ids=["pre-norm", "post-norm"])
def test_transformer_blocks(tool, random, pre_norm, strict):
    graph = encoder(random, pre_norm)
    data, unseen = samples(graph), samples(graph, seed=1)
    result, gained = gain(tool, graph, data, unseen, *strict)
    assert gained > 8
    assert closeness(graph, result, unseen) > (25 if strict else 27)
    types = {(name, TYPES[outputs[0].type]) for name, _, outputs in each_operator(result)}
    assert {kind for name, kind in types if name == "FULLY_CONNECTED"} == {"int8"}
    assert ("RSQRT", "int16" if strict else "float32") in types
    assert not strict or not float_operators(result)
    if pre_norm:
        # The norm's own constants take up the factors.
        made = {outputs[0].name for _, _, outputs in each_operator(result)}
        assert sum(name.endswith(b"/scaled") for name in made) <= 3


def channels_for_things(random, count, slope, bias):
    """A block whose GELU has a channel for each thing, and the inputs that fire them."""
    graph, things = new_graph(), random.normal(size=(count, 128))
    x = layer_norm(graph, graph.input((1, 4, 128)))
    outsized = np.where(np.arange(count) < 2, 30.0, 1.0)
    x = graph.dense(x, things * slope * outsized[:, None], np.full(count, bias))
    x = graph.op("GELU", [x], table=options("Gelu"))
    graph.output(graph.dense(x, weights(random, 16, count) / outsized, np.zeros(16)))
    return graph, things


def test_channels_that_were_quiet_may_fire_on_other_samples(tool, random):
    """Each channel after the GELU stands for one thing, and a sample brings just one of them."""
    graph, things = channels_for_things(random, 256, slope=1 / 16, bias=-2.0)

    def draw():
        values = random.normal(size=(48, 1, 4, 128))
        values[:, 0, 0] = things[random.integers(256, size=48)]
        return {"x0": values.astype(np.float32)}

    result, gained = gain(tool, graph, draw(), draw())
    assert "equalization" in kept(result)
    assert gained > 1


def test_channels_that_never_passed_zero_have_room_before_the_gelu(tool):
    """The samples bring a tenth of the things. The other channels have only been negative."""

    def gained(random):
        graph, things = channels_for_things(random, 512, slope=1 / 8, bias=-5.0)
        unseen, data = (
            {"x0": things[random.integers(512, size=(count, 1, 4))].astype(np.float32)}
            for count in (64, 16)
        )
        return gain(tool, graph, data, unseen)[1]

    assert np.mean([gained(np.random.default_rng(seed)) for seed in range(3)]) > 3


@pytest.mark.parametrize("gate", ["HARD_SWISH", "LOGISTIC"])
def test_channels_of_a_swish_have_room_for_things_that_no_sample_had(tool, random, gate):
    """Each channel stands for one thing, and the samples bring about half of them."""
    graph, things = new_graph(), random.normal(size=(128, 1, 1, 256))
    outsized = np.where(np.arange(128) < 2, 100.0, 1.0)
    x = graph.input((1, 2, 2, 256))
    x = graph.conv(x, things * outsized[:, None, None, None] / 16, np.zeros(128))
    y = graph.op(gate, [x])
    if gate == "LOGISTIC":
        y = graph.op("MUL", [x, y])
    graph.output(graph.conv(y, weights(random, 16, 1, 1, 128) / outsized, np.zeros(16)))
    values = random.normal(size=(128, 1, 2, 2, 256)) / 4
    values[:, :, :1, :1] += things[random.integers(128, size=(128, 1))]

    result = tool.quantize(graph, {"x0": values.astype(np.float32)}, "--strict", *NO_FLOOR)
    # On samples that were not fitted. Channels that fill their ranges lose 15 dB there.
    gains = {step["name"]: step["gain_db"] for step in result.summary["steps"]}
    assert gains["a convolution for each gate"] > -8


@pytest.mark.parametrize("kind", ["transformer", "gate"])
def test_a_recipe_gets_no_other_types_or_operators(tool, random, kind):
    def gated(graph, x, gains, _):
        return graph.op("HARD_SWISH", [graph.op("MUL", [x, 30.0])]), gains

    def layout(*flags):
        result = tool.quantize(graph, data, *flags)
        return [(name, outputs[0].type) for name, _, outputs in each_operator(result)]

    graph = encoder(random, False) if kind == "transformer" else uneven_block(random, gated, 300)
    data, recipe = samples(graph), ("--recipe", "static_wi8_ai8", *NO_FLOOR)
    assert layout() != layout(*FAST)
    assert layout(*recipe) == layout(*recipe, *FAST)


@pytest.mark.parametrize("count", [1, 4, 8])
@pytest.mark.parametrize("seed", range(3))
def test_few_samples_do_no_harm(tool, seed, count):
    random = np.random.default_rng(seed)
    for graph in (small_cnn(random), uneven_block(random, BETWEEN["relu6"], spread=3)):
        data, unseen = samples(graph, count, seed), samples(graph, 64, seed=99)
        assert gain(tool, graph, data, unseen)[1] > -1.5


def test_shared_weights_are_still_stored_once(tool, random):
    graph = new_graph()
    matrix = graph.constant(weights(random, 40, 40) * np.geomspace(0.02, 1, 40)[:, None])
    x = graph.dense(graph.dense(graph.input((1, 40)), matrix, activation=RELU), matrix)
    data = samples(graph.output(dense(graph, x, random, 4)))
    sizes = [len(values) for _, values in constants(tool.quantize(graph, data))]
    assert sizes.count(1600) == 1


@pytest.mark.parametrize("effort", ["default", "max"])
def test_threads_do_not_change_the_bytes(tool, random, effort):
    graph = uneven_block(random, residual)
    data = samples(graph, 40)
    results = [tool.quantize(graph, data, "--effort", effort, "--threads", n) for n in (1, 3)]
    assert "equalization" in kept(results[0])
    assert results[0].content == results[1].content


@pytest.mark.parametrize("seed", range(6))
def test_samples_outside_the_reservoir_are_not_clipped(tool, seed):
    random, graph = np.random.default_rng(seed), new_graph()
    x = graph.input((1, 16))
    for _ in range(2):
        matrix = weights(random, 24, x.shape[1]) * np.exp(random.normal(size=(24, 1)))
        x = graph.dense(x, matrix, random.normal(size=24) - 1, activation=RELU)
    graph.output(dense(graph, x, random, 6))
    data = {"x0": random.standard_t(5, (3000, 1, 16)).astype(np.float32)}
    assert gain(tool, graph, data, data)[1] > -0.5


def test_scaled_tensors_are_matched_without_names_and_after_a_second_run(tool, random):
    graph = uneven_block(random, depthwise)
    for tensor in graph.proto.tensors[1:]:
        tensor.name = ""
    data = samples(graph)
    once = tool.quantize(graph, data)
    assert "equalization" in kept(once)
    for result in (once, tool.quantize(once.content, data)):
        layers = tool.compare(graph, result, data)["layers"]
        assert len(layers) == 4
        assert min(layer["sqnr_db"] for layer in layers) > 25
