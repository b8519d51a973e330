"""Writes each fuzz target's first inputs, from the tests' builders: seeds.py FOLDER."""

import io
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import exact_cases
import functions
import test_containers
import test_hazards
import test_recipes
import test_structure
import test_text
import test_tfl
import xla
from builder import Graph, Model, new_graph, options
from harness import ROOT
from models import small_cnn
from operator_cases import CASES

FORMATS = ROOT / "testdata" / "formats"
# A mutation of a larger file would nearly always hit its weights.
MOST_BYTES = 16384


def branches() -> Graph:
    model = Model()
    main = Graph(model)
    for name in ("ABS", "NEG"):
        branch = Graph(model)
        branch.output(branch.op(name, [branch.input((1, 4))]))
    table = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    inputs = [main.input((1,), "bool"), main.input((1, 4))]
    return main.output(main.op("IF", inputs, (1, 4), table))


def container(model: bytes) -> bytes:
    """Its sections are not aligned, which keeps it small."""
    start = 256
    sections = [(test_containers.MODEL, "tf_lite_embedder", start, start + len(model))]
    return bytes(test_containers.header(sections).ljust(start, b"\0") + model)


def models() -> Iterator[bytes]:
    random = np.random.default_rng(0)
    yield from (case.model for case in CASES)
    exact_cases.DRAWS = 1
    yield from (case.built[0] for case in exact_cases.INTEGER + exact_cases.HYBRID)
    yield bytes(small_cnn(random))
    yield container(bytes(small_cnn(random, 4, 4, 1)))
    yield bytes(branches())
    yield bytes(test_hazards.loop(random, 4))
    yield bytes(test_hazards.accumulator(4))
    yield bytes(test_structure.transformer(random, tokens=4, width=8))
    yield bytes(test_structure.composite("x", lambda graph, x: graph.op("TANH", [x]), (1, 4)))
    for form in ("pairs", "fake"):
        graph = new_graph()
        yield bytes(graph.output(test_structure.rounded(graph, graph.input((1, 4)), form, 0.1, 3)))


def arrays() -> Iterator[bytes]:
    def saved(save: Any, *values: Any, **named: Any) -> bytes:
        save(file := io.BytesIO(), *values, **named)
        return file.getvalue()

    for dtype in ("?", "u1", ">i2", "i8", "f2", "f4", ">f8", "longdouble", "c8", "U2", "i4,f4"):
        for shape in ((3,), (4, 3), (3, 2, 3)):
            values = (np.arange(np.prod(shape)) % 2).reshape(shape).astype(dtype)
            yield saved(np.save, values)
            yield saved(np.save, np.asfortranarray(values))
            yield saved(np.savez, x=values, names=["a", "b"])
            yield saved(np.savez_compressed, np.asfortranarray(values))


def tables() -> Iterator[bytes]:
    for text in (
        "1,2,3,4,5,6\n7,8,9,10,11,12\n",
        '\ufeffTitle\r\n\r\nid;a;b;c;label\r\n1;1,5;"1.234,5";TRUE;0\r\n0;2;\u22123;1e3;1\r\n',
        ",0,1,2\n1,0.5,1,2\n0,3,4,5\n",
        "# saved\n1 2 3\n4 5 6\n",
        'file\tclass\n"a/0.png"\tcat\na\\1.png\tdog\nb/1\tcat\n',
        "a/0.png 0\na/1.png 1\nb/1.png 2\n",
        "label\n0\n1\n2\n",
    ):
        yield text.encode()


def ranges() -> Iterator[bytes]:
    stored = json.loads((FORMATS / "ranges-v1.json").read_text())
    yield json.dumps(stored, separators=(",", ":")).encode()
    stored["statistics"] = stored["statistics"][:1]
    stored["statistics"][0] |= {"channel_lows": [-1, 0], "channel_highs": [1, 2]}
    stored["reservoir"]["samples"] = stored["reservoir"]["samples"][:2]
    yield json.dumps(stored).encode()
    stored["tensors"] = stored["tensors"][:2]
    yield json.dumps(stored).encode()


def recipes() -> Iterator[bytes]:
    yield (FORMATS / "recipe-v1.json").read_bytes()
    static = test_recipes.rule(activation_tensor_config={"num_bits": 8, "symmetric": False})
    for rules in ([static], *(rules for rules, _ in test_recipes.RULES.values())):
        yield json.dumps(rules).encode()
    yield json.dumps({"default": "dynamic_wi8_afp32", "other": [static]}).encode()


def profiles() -> Iterator[bytes]:
    yield (FORMATS / "target-v1.json").read_bytes()
    yield from (path.read_bytes() for path in sorted(ROOT.glob("targets/profiles/*")))


def tokenizers() -> Iterator[bytes]:
    makers: dict[str, Any] = test_text.TOKENIZERS
    return (make().to_str().encode() for make in makers.values())


def modules() -> Iterator[bytes]:
    for index, (function, shape, _) in enumerate(functions.FUNCTIONS.values()):
        text = xla.text_of(function, np.zeros(shape, np.float32), batch=index % 2)
        text = xla.generic(text) if index % 5 == 0 else text
        yield re.sub(rb"^#loc.*\n| loc\(#loc\d*\)", b"", text, flags=re.MULTILINE)
    yield test_tfl.TRAINED.encode()


def main() -> None:
    makers = {
        "model": models,
        "mlir": modules,
        "npy": arrays,
        "csv": tables,
        "ranges": ranges,
        "recipe": recipes,
        "profile": profiles,
        "tokenizer": tokenizers,
    }
    for target, make in makers.items():
        (folder := Path(sys.argv[1]) / target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(make()):
            if len(seed) <= MOST_BYTES:
                (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
