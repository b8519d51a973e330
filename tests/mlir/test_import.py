"""What JAX exports computes the same in qcast, in LiteRT and, written back, in XLA."""

import numpy as np
import pytest

from functions import FUNCTIONS
from harness import KERNELS, infer, operators
from networks import NETWORKS
from xla import generic, in_jax, in_xla, text_of


def assert_same(expected, actual):
    for wanted, got in zip(expected, actual, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_allclose(got.reshape(wanted.shape), wanted, rtol=1e-4, atol=1e-4)


def assert_imports(tool, text, data, expected, *flags):
    """Returns the .tflite file."""
    assert_same(expected, tool.run(text, data, *flags).values())
    tool.output = tool.folder / "written.mlir"
    assert_same(expected, in_xla(tool.optimize(text, *flags), data))
    tool.output = tool.folder / "written.tflite"
    converted = tool.optimize(text, *flags)
    for kernels in KERNELS:
        assert_same(expected, infer(converted, data, kernels))
    return converted


@pytest.mark.parametrize("batch", [None, 1], ids=["fixed", "open"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(tool, random, name, batch):
    function, shape, operator = FUNCTIONS[name]
    data = {"x": random.normal(size=(3, *shape)).astype(np.float32)}
    text = text_of(function, data["x"][0], batch=batch)
    converted = assert_imports(tool, text, data, in_jax(function, data))
    assert operator in operators(converted)
    assert tool.optimize(generic(text)) == converted


@pytest.mark.parametrize("name", NETWORKS)
def test_network(tool, name):
    network = NETWORKS[name]
    function, data = network.closed(), network.data()
    found = operators(
        assert_imports(tool, text_of(function, data["x"][0]), data, in_jax(function, data))
    )
    assert set(network.has.split()) <= found.keys()
    assert not set(network.lacks.split()) & found.keys()


@pytest.mark.parametrize("name", NETWORKS)
def test_network_with_weights_as_arguments_and_an_open_batch(tool, name):
    network = NETWORKS[name]
    params, data = network.params(), network.data(batch=3)
    np.savez(tool.folder / "params.npz", **params)
    text = text_of(network.apply, params, data["x"][0], batch=1)
    expected = in_jax(network.closed(), data)
    found = operators(
        assert_imports(tool, text, data, expected, "--params", tool.folder / "params.npz")
    )
    assert set(network.has.split()) <= found.keys()


def test_planar_layers_are_transposed_only_at_their_ends(tool):
    function, shape, _ = FUNCTIONS["planar layers"]
    found = operators(tool.optimize(text_of(function, np.zeros(shape, np.float32))))
    assert (found["TRANSPOSE"], found["MUL"], found["CONV_2D"]) == (1, 1, 2)


def test_a_scan_over_layers_is_unrolled(tool):
    function, shape, _ = FUNCTIONS["stacked layers"]
    found = operators(tool.optimize(text_of(function, np.zeros(shape, np.float32))))
    assert found == {"FULLY_CONNECTED": 3, "TANH": 3}
