"""Each rewrite, on the accelerator that it is for."""

import pytest

from harness import infer, samples, sqnr
from judges import JUDGES, on_gpu
from phone_cases import CASES, EACH_CASE, SAFE_BY_DEFAULT


def check(model, result, verdict, data):
    assert verdict.loads, verdict.log
    for wanted, on_cpu, got in zip(
        infer(model, data), infer(result, data), verdict.outputs, strict=True
    ):
        # Float16 and the accelerators' tables have about 60 dB.
        assert sqnr(wanted, got) > min(sqnr(wanted, on_cpu), 60) - 3


@pytest.mark.parametrize(("target", "name"), EACH_CASE)
def test_the_accelerator_takes_it_whole_and_gets_it_right(tool, target, name):
    model, flags = CASES[target][name]
    data = samples(model, 16)
    result = tool.quantize(model, data, "--target", target, *flags)
    verdict = JUDGES[target](result, tool.folder, data)
    assert (verdict.partitions, verdict.on_cpu) == (1, 0), verdict.log
    check(model, result, verdict, data)


@pytest.mark.parametrize("name", SAFE_BY_DEFAULT)
def test_the_default_target_is_right_on_the_gpu(tool, name):
    model, flags = SAFE_BY_DEFAULT[name]
    data = samples(model, 16)
    result = tool.quantize(model, data, *flags, "--effort", "fast")
    check(model, result, on_gpu(result, tool.folder, data), data)
