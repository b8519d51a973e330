"""TFLite Micro's arena, --max-ram, and GELU, against the real runtime."""

import pytest

from builder import new_graph, options
from devices import fits_in_micro, inspect, real_values, run_in_micro
from harness import CORPUS, TYPES, each_operator, infer, operators, samples, sqnr
from models import lstm, small_cnn
from phone_cases import INT16, mobile_block, upsampling, w

MICRO = ("--target", "micro", "--effort", "fast")


def check_arena(tool, model):
    """The prediction is enough, and a tenth less is not."""
    arena = inspect(tool, model, "--target", "micro")["target"]["arena_bytes"]
    assert fits_in_micro(model, arena)
    assert not fits_in_micro(model, int(arena / 1.1))
    return arena


def wide_layer():
    """Preparing it takes more than running it."""
    graph = new_graph()
    return graph.output(graph.dense(graph.input((1, 8)), w(640, 8), w(640)))


def funnel():
    graph = new_graph()
    x = graph.conv(graph.input((1, 32, 32, 3)), w(16, 3, 3, 3), w(16))
    for _ in range(3):
        x = graph.conv(x, w(16, 3, 3, 16), w(16), 2)
    return graph.output(x)


@pytest.mark.parametrize("flags", [(), INT16])
def test_the_arena_of_small_models(tool, random, flags):
    for model in (small_cnn(random), mobile_block(), upsampling(), wide_layer()):
        result = tool.quantize(model, samples(model), *MICRO, *flags)
        assert f"{check_arena(tool, result)} bytes" in result.text
    model = lstm(random, (4, 20, 16), 64)
    check_arena(tool, tool.quantize(model, samples(model), *MICRO))


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
@pytest.mark.parametrize("name", ["autoencoder", "kws", "resnet8", "vww"])
def test_the_arena_of_mlperf_tiny(tool, name):
    path = CORPUS / "models" / f"{name}.tflite"
    check_arena(tool, tool.quantize(path, samples(path.read_bytes(), 4), *MICRO, "--min-sqnr", 0))


def test_the_header_has_the_arena(tool):
    model = funnel()
    tool.output = tool.folder / "net.cc"
    arena = tool.quantize(model, samples(model), *MICRO, "--emit", "c").summary["target"]
    assert f"NET_ARENA_BYTES {arena['arena_bytes']}\n" in (tool.folder / "net.h").read_text()


def test_max_ram_keeps_int16_where_it_fits(tool):
    model = funnel()
    data = samples(model)
    flags = (*MICRO, "--io", "int8")
    narrow, wide = (tool.quantize(model, data, *flags, *more) for more in ((), INT16))
    budget = narrow.summary["target"]["arena_bytes"] + 2000
    assert not fits_in_micro(wide, budget)
    recipe = tool.folder / "recipe.json"
    result = tool.quantize(
        model, data, *flags, *INT16, "--max-ram", budget, "--save-recipe", recipe
    )
    assert fits_in_micro(result, budget)
    types = [TYPES[out[0].type] for name, _, out in each_operator(result) if name == "CONV_2D"]
    assert types == ["int8", "int8", "int16", "int16"]
    assert "--max-ram keeps 2 operators in int8" in result.warnings
    assert sqnr(*infer(model, data), *real_values(result, run_in_micro(result, data))) > 30
    assert tool.quantize(model, data, "--recipe", recipe).content == result.content


def test_max_ram_bounds_what_an_accuracy_budget_may_buy(tool):
    model = funnel()
    data, flags = samples(model), (*MICRO, "--io", "int16", "--min-sqnr", 50)
    free = tool.quantize(model, data, *flags).summary["target"]["arena_bytes"]
    assert "cannot be met" in tool.refusal(model, data, *flags, "--max-ram", free // 3)


def test_a_max_ram_that_cannot_be_met_is_refused(tool):
    model = funnel()
    data = samples(model)
    assert "the arena needs" in tool.refusal(model, data, *MICRO, "--max-ram", "16KiB")
    assert "--target micro" in tool.refusal(model, data, "--max-ram", "1MB", status=2)
    assert "such as" in tool.refusal(model, data, *MICRO, "--max-ram", "0.5", status=2)


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize(
    ("flags", "least"), [((), 34), (INT16, 60), (("--keep-float", "GELU"), 75)]
)
def test_gelu_runs_on_micro(tool, approximate, flags, least):
    graph = new_graph()
    graph.output(
        graph.op("GELU", [graph.input((1, 256))], None, options("Gelu", approximate=approximate))
    )
    data = samples(graph, low=-6, high=6)
    result = tool.quantize(graph, data, *MICRO, "--io", "float", *flags)
    assert "GELU" not in operators(result)
    assert sqnr(*infer(graph, data), *run_in_micro(result, data)) > least
