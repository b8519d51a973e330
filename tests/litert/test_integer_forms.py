"""The integer forms that the table of operators denies, against the runtime.

test_operators.py checks the other direction: with --strict, each form that the table has must come
out right in LiteRT.
"""

import numpy as np
import pytest

from builder import TYPES, pack, schema
from harness import BUILTIN, infer, parse, samples, sqnr
from isolated import attempt
from operator_cases import CASES, HAS_FORM

# The kernels that pass this test and that qcast does not use, with the reasons.
BOTH = ("int8", "int16")
SUMS = "it computes on bare codes, so sums wrap around and products are wrong"
UNUSED = {
    "EMBEDDING_LOOKUP": (["int16"], "the table would be twice as large as the hybrid form's"),
    "FLOOR_MOD": (BOTH, "it computes on bare codes, and stops at a divisor that rounds to zero"),
    "HASHTABLE_LOOKUP": (BOTH, "a missing key gives the code 0, whatever the zero point is"),
    "NEG": (BOTH, "it negates bare codes, and the lowest one stays negative"),
    "REDUCE_WINDOW": (BOTH, SUMS),
    "STABLEHLO_REDUCE_WINDOW": (BOTH, SUMS),
    "STABLEHLO_SCATTER": (BOTH, SUMS),
}


def naive_forms(model, data, results, dtype):
    """The model with symmetric integers for all its floats, in each way that some kernel asks."""
    for way in ("shared", "own", "narrow constants", "unit output"):
        proto = parse(model)
        graph = proto.subgraphs[0]
        values = dict(zip([*graph.inputs, *graph.outputs], [*data.values(), *results], strict=True))
        floats = {i: t for i, t in enumerate(graph.tensors) if t.type == schema.TensorType.FLOAT32}
        stored = {i: proto.buffers[t.buffer] for i, t in floats.items() if t.buffer}
        values |= {i: buffer.data.view("float32") for i, buffer in stored.items()}
        sizes = {i: float(np.abs(values.get(i, 1)).max()) or 1 for i in floats}
        for i, tensor in floats.items():
            own = np.dtype("int8" if way == "narrow constants" and i in stored else dtype)
            scale = (max(sizes.values()) if way == "shared" else sizes[i]) / np.iinfo(own).max
            if way == "unit output" and i in graph.outputs:
                scale = -1 / np.iinfo(own).min
            tensor.type, tensor.quantization = TYPES[own], schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [0]
            if i in stored:
                stored[i].data = np.round(values[i] / scale).astype(own).view("uint8")
        yield pack(proto)


def worst_sqnr(model, data, expected):
    return min(map(sqnr, expected, infer(model, data, BUILTIN)))


def is_computed(case, dtype):
    data = samples(case.model, 4, **case.bounds)
    expected = infer(case.model, data, BUILTIN)
    for model in naive_forms(case.model, data, expected, dtype):
        worst = attempt(worst_sqnr, model, data, expected)
        if not isinstance(worst, Exception) and worst > 15:
            return True
    return False


def float_cases(name):
    """Those that are this operator alone, on floats."""
    graphs = ((case, parse(case.model).subgraphs[0]) for case in CASES if case.name == name)
    return [
        case
        for case, graph in graphs
        if len(graph.operators) == 1
        and any(tensor.type == schema.TensorType.FLOAT32 for tensor in graph.tensors)
    ]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_litert_computes_no_form_that_the_table_denies(dtype):
    denied = [name for name, forms in HAS_FORM.items() if not forms[dtype]]
    denied.remove("LSH_PROJECTION")  # Its floats are seeds, whose bytes it hashes.
    computed = {
        name for name in denied if any(is_computed(case, dtype) for case in float_cases(name))
    }
    assert computed == {name for name, (dtypes, _) in UNUSED.items() if dtype in dtypes}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("PRELU", "int16"),
        ("LESS", "int16"),
        ("REDUCE_PROD", "int16"),
        ("SCATTER_ND", "int8"),
        ("TANH", "int16"),
    ],
)
def test_the_search_finds_forms_that_need_care(name, dtype):
    assert any(is_computed(case, dtype) for case in float_cases(name))
