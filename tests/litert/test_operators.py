"""Every operator, in every mode, against LiteRT."""

import re

import numpy as np
import pytest

from builder import Graph, new_graph, options
from harness import (
    BUILTIN,
    OPERATORS,
    closeness,
    float_operators,
    float_weights,
    infer,
    load,
    operators,
    samples,
    sqnr,
)
from isolated import attempt
from operator_cases import CASES, HAS_FORM, MANUAL

# LiteRT's own kernels lack these, so test_custom_operators.py judges them.
MEDIAPIPE = {
    "MaxPoolingWithArgmax2D",
    "MaxUnpooling2D",
    "Landmarks2TransformMatrix",
    "TransformLandmarks",
    "TransformTensorBilinear",
}
# By the manual's reason, the builtins that have no kernel.
REASONS = {
    reason: re.findall(r"\w+", names)
    for reason, names in re.findall(r"^\| ([^`].*) \| (`.*) \|$", MANUAL, re.M)
}

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def test_every_description_has_a_case():
    assert len(HAS_FORM) > 90
    assert HAS_FORM.keys() == {case.name for case in CASES} | MEDIAPIPE


def test_each_of_litert_s_builtins_has_a_kernel_or_a_reason():
    excused = {name for names in REASONS.values() for name in names}
    assert set(OPERATORS.values()) - HAS_FORM.keys() == excused


@pytest.mark.parametrize("reason", REASONS)
def test_the_reasons_are_right_about_what_litert_lacks(reason):
    for name in set(REASONS[reason]) - {"CUSTOM"}:
        graph = new_graph()
        graph.output(graph.op(name, [graph.input((1,))]))
        assert ("Didn't find op" in str(attempt(load, graph))) == reason.startswith(
            "LiteRT has no kernel"
        ), name


@each_case
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_float_kernel_matches(tool, case, device):
    data = samples(case.model, 4, **case.bounds)
    ours = tool.run(case.model, data, "--device", device).values()
    for expected, actual in zip(infer(case.model, data, BUILTIN), ours, strict=True):
        assert actual.dtype == expected.dtype
        assert actual.shape[1:] in (expected.shape[1:], expected.shape[2:])
        assert sqnr(expected, actual) > 100


@each_case
@pytest.mark.parametrize("activations", ["int8", "int16"])
def test_static(tool, case, activations):
    data = samples(case.model, **case.bounds)
    is_integer = HAS_FORM[case.name][activations]
    result = tool.quantize(
        case.model, data, "--activations", activations, *["--strict"] * is_integer
    )
    assert closeness(case.model, result, data) > case.sqnr
    assert not float_weights(result)
    if is_integer:
        assert not float_operators(result)


@pytest.mark.parametrize(
    "case", [c for c in CASES if float_weights(c.model)], ids=lambda case: case.name
)
@pytest.mark.parametrize(
    ("flags", "floor"),
    [
        (["--mode", "dynamic"], 33),
        (["--mode", "dynamic", "--granularity", "tensor"], 33),
        (["--mode", "weight-only"], 37),
        (["--mode", "fp16"], 60),
        (["--granularity", "tensor"], 25),
        (["--emit", "qdq"], 25),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_other_forms_of_weights(tool, case, flags, floor):
    data = samples(case.model, **case.bounds)
    result = tool.quantize(case.model, data, *flags)
    assert not float_weights(result)
    assert closeness(case.model, result, data) > floor
    assert result.summary["check"]["outputs"][0]["sqnr_db"] > floor


def test_random_numbers_are_neither_folded_nor_calibrated(tool):
    (case,) = (case for case in CASES if case.name == "RANDOM_UNIFORM")
    assert "RANDOM_UNIFORM" in operators(tool.optimize(case.model))
    assert "ADD" in float_operators(tool.quantize(case.model, samples(case.model)))


def test_a_scatter_that_may_add_stays_float(tool):
    graph = new_graph()
    graph.output(graph.op("SCATTER_ND", [[[0], [2], [0]], graph.input((3, 4)), [3, 4]], (3, 4)))
    assert "its integer sums wrap around" in tool.refusal(graph, samples(graph), "--strict")


def test_a_case_takes_its_last_branch_for_any_other_index(tool, random):
    graph = new_graph()
    branches = [Graph(graph.model) for _ in range(3)]
    for branch in branches:
        branch.output(branch.dense(branch.input((1, 8)), random.normal(size=(4, 8))))
    table = options("StablehloCase", branchSubgraphIndices=[branch.index for branch in branches])
    graph.output(
        graph.op("STABLEHLO_CASE", [graph.input((1,), "int32"), graph.input((1, 8))], (1, 4), table)
    )
    data = samples(graph, 64, low=-1, high=4)
    assert np.ptp(data["x0"]) == 4
    assert sqnr(infer(graph, data, BUILTIN)[0], *tool.run(graph, data).values()) > 100
    result = tool.quantize(graph, data)
    assert float_operators(result) == {"STABLEHLO_CASE": 1}
    assert closeness(graph, result, data) > 30
