"""`run` and `compare` on a model with several signatures."""

import numpy as np
import pytest

from builder import Graph, Model
from harness import call, load, sqnr
from models import dense

KEYS = ("encode", "decode")


def two_signatures(keys=KEYS):
    """The same samples fit both."""
    model = Model()
    for key in keys:
        graph, random = Graph(model), np.random.default_rng(len(key) + ord(key[0]))
        graph.output(dense(graph, graph.input((1, 64)), random, 32, name=f"{key}d")).sign(key)
    return model


def results(model, key, data):
    runner = load(model).get_signature_runner(key)
    return [runner(x0=sample)[f"{key}d"] for sample in data]


@pytest.fixture
def data(tool, random):
    values = random.normal(size=(8, 1, 64)).astype("f4")
    np.save(tool.folder / "x.npy", values)
    return values, tool.folder / "x.npy"


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("port", ["", "x0="])
def test_the_data_names_the_signature(tool, data, key, port):
    (values, path), model = data, two_signatures()
    expected = results(model, key, values)
    assert sqnr(expected, tool.run(model, f"{key}:{port}{path}")[f"{key}d"]) > 100
    result = tool.quantize(two_signatures(KEYS[::-1]), None, "--mode", "weight-only")
    (output,) = tool.compare(model, result, f"{key}:{port}{path}")["outputs"]
    assert output["name"] == f"{key}d"
    assert output["sqnr_db"] == pytest.approx(sqnr(expected, results(result, key, values)), abs=0.1)


@pytest.mark.parametrize("port", ["", "x0="])
def test_an_unknown_signature_is_refused_with_the_real_ones(tool, data, port):
    model = tool.save(two_signatures())
    for command in ["run", "-o", tool.output], ["compare", model], ["-o", tool.output]:
        done = call(*command, model, "--data", f"decoder:{port}{data[1]}", status=1)
        assert "no signature 'decoder'. Its signatures are 'encode', 'decode'" in done.stderr


def test_a_signature_that_the_other_model_lacks(tool, data):
    models = tool.save(two_signatures()), tool.save(two_signatures(["encode", "more"]), "other")
    done = call("compare", *models, "--data", f"decode:{data[1]}", status=1)
    assert "no signature 'decode', only 'encode', 'more'" in done.stderr


def test_only_one_signature_is_taken_at_a_time(tool, data):
    model = tool.save(two_signatures())
    for command in ["run", "-o", tool.output], ["compare", model]:
        assert "only signature 'encode'" in call(*command, model, "--data", data[1]).stderr
        assert call(*command, model, "--data", f"decode:{data[1]}").stderr == ""
