"""Every operator, in every mode, against LiteRT."""

import pytest

from harness import BUILTIN, closeness, float_operators, float_weights, infer, samples, sqnr
from operator_cases import CASES, HAS_FORM

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def test_every_description_has_a_case():
    assert len(HAS_FORM) > 90
    assert HAS_FORM.keys() == {case.name for case in CASES}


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
