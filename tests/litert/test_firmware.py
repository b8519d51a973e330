"""What firmware needs: a model's costs, and the model as a C array."""

import re
import subprocess

import numpy as np
import pytest

from builder import new_graph, options
from devices import inspect
from harness import call, samples
from models import conv, dense, lstm, small_cnn, weights

COMPILERS = {"c": ["gcc", "-xc", "-std=c11"], "c++": ["g++", "-xc++", "-std=c++11"]}
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

# Writes the array to standard output, and what the header says to standard error.
MAIN = r"""
#include <stdint.h>
#include <stdio.h>
#include "copy.h"
#include "copy.h"
int main(void) {
  const int shape[@_INPUT_0_RANK] = @_INPUT_0_SHAPE;
  fwrite($_data, 1, @_SIZE, stdout);
  fprintf(stderr, "%d %d %.9g %d %.9g %d %s", (int)((uintptr_t)$_data % 16), shape[1],
          @_INPUT_0_SCALE, -@_INPUT_0_ZERO_POINT, @_OUTPUT_0_SCALE, @_OUTPUT_0_ZERO_POINT,
          @_INPUT_0_NAME);
  return 0;
}
"""
HOSTILE = '*/ "\\\n#error ??/ $name %s é'


def compile_and_run(folder, *sources):
    """Each source is a language and a path."""
    objects = [folder / f"{i}.o" for i in range(len(sources))]
    for (language, path), result in zip(sources, objects, strict=True):
        subprocess.run([*COMPILERS[language], *WARNINGS, "-c", path, "-o", result], check=True)
    subprocess.run(["g++", *objects, "-o", folder / "main"], check=True)
    return subprocess.run([folder / "main"], capture_output=True, check=True)


def emit(tool, model, name, *flags, status=0):
    output = tool.folder / name
    return call(tool.save(model), "--emit", "c", "-o", output, *flags, status=status)


@pytest.mark.parametrize("languages", [("c", "c"), ("c", "c++"), ("c++", "c"), ("c++", "c++")])
@pytest.mark.parametrize(
    ("stem", "identifier"), [("net", "net"), ('8 "bit*\n', "model_8__bit__")], ids=["plain", "odd"]
)
def test_the_array_holds_the_model(tool, random, languages, stem, identifier):
    graph = new_graph()
    model = graph.output(dense(graph, graph.input((1, 7), name=HOSTILE), random, 3))
    data = {"x": random.uniform(-1, 3, (8, 7))}
    result = tool.quantize(model, data, "--target", "micro")
    emit(tool, model, f"{stem}.c", *tool.data(data), "--target", "micro")
    (tool.folder / f"{stem}.h").rename(tool.folder / "copy.h")
    main = tool.folder / "main.c"
    main.write_text(MAIN.replace("$", identifier).replace("@", identifier.upper()))
    source = (tool.folder / f"{stem}.c").rename(tool.folder / "array.c")
    done = compile_and_run(tool.folder, *zip(languages, (source, main), strict=True))

    assert done.stdout == result.content
    *numbers, name = done.stderr.decode().split(" ", 6)
    (x,), (y,) = result.summary["inputs"], result.summary["outputs"]
    expected = [0, 7, x["scale"], -x["zero_point"], y["scale"], y["zero_point"]]
    np.testing.assert_array_equal(np.float32(numbers), np.float32(expected))
    assert name == HOSTILE


def test_the_header_registers_the_operators(tool, random):
    graph = new_graph()
    x = conv(graph, graph.input((1, 4, 4, 2)), random, 2)
    x = graph.op(
        "L2_NORMALIZATION",
        [graph.op("PADV2", [x, np.zeros((4, 2), int) + 1, 1.0], (3, 6, 6, 4))],
        table=options("L2Norm"),
    )
    model = graph.output(graph.op(HOSTILE, [graph.op("TFLite_Detection_PostProcess", [x])]))
    emit(tool, model, "net.cc", "--mode", "weight-only", "--target", "micro")
    methods = ["Conv2D", "Dequantize", "L2Normalization", "PadV2", "DetectionPostprocess"]
    resolver = "".join(f'int Add{m}() {{ puts("{m}"); return status; }}\n' for m in methods)
    (tool.folder / "main.cc").write_text(f"""
        #include <stdio.h>
        #include "net.h"
        struct Resolver {{ int status; {resolver} }};
        int main() {{
          Resolver good = {{0}}, full = {{1}};
          const char* others[] = NET_OTHER_OPERATORS;
          fprintf(stderr, "%d %s", NET_OPERATOR_COUNT, others[0]);
          return !net_register_operators(good) || net_register_operators(full);
        }}""")
    done = compile_and_run(tool.folder, ("c++", tool.folder / "main.cc"))
    assert sorted(done.stdout.decode().split()) == sorted(2 * methods)
    assert done.stderr.decode() == f"6 {HOSTILE}"


def test_both_files_are_written_or_neither(tool, random):
    model = small_cnn(random)
    assert ".c, .cc or .cpp" in emit(tool, model, "net.h", status=2).stderr
    (tool.folder / "net.h").mkdir()
    emit(tool, model, "net.c", status=1)
    assert not (tool.folder / "net.c").exists()

    source = tool.save(model, "source.h")
    assert "also uses" in emit(tool, source, "source.c", status=1).stderr
    assert "also uses" in emit(tool, model, "a.c", "--json", tool.folder / "a.h", status=1).stderr
    assert source.read_bytes() == bytes(model)


def test_costs_of_a_network(tool, random):
    model = small_cnn(random)
    info = inspect(tool, model)
    macs = {"first": 64 * 8 * 27, "second": 64 * 8 * 9, "logits": 8 * 5}
    assert {op["name"]: op["macs"] for op in info["operator_macs"]} == macs
    assert info["macs"] == sum(macs.values())
    assert info["flash_bytes"] == len(bytes(model))
    # The ADD has both its inputs and its output, of 8 x 8 x 8 each.
    assert info["peak_activation_bytes"] == 3 * 512 * 4
    result = tool.quantize(model, samples(model), "--target", "micro")
    text = call("inspect", tool.save(result)).stdout
    assert re.search(rf"activations +{3 * 512} bytes", text)
    assert re.search(rf"MACs +{info['macs']}\n", text)


def test_macs_of_other_products(tool, random):
    assert inspect(tool, lstm(random, (2, 5, 6), 4))["macs"] == 2 * 5 * 4 * 4 * (6 + 4)
    graph = new_graph()
    operands = [graph.input((2, 7, 3)), graph.input((7, 5))]
    product = graph.op("BATCH_MATMUL", operands, (2, 3, 5), options("BatchMatMul", adjX=True))
    operands = [[1, 8, 8, 6], weights(random, 6, 2, 2, 3), graph.input((1, 4, 4, 3))]
    table = options("TransposeConv", strideH=2, strideW=2)
    graph.output(product, graph.op("TRANSPOSE_CONV", operands, (1, 8, 8, 6), table))
    assert [op["macs"] for op in inspect(tool, graph)["operator_macs"]] == [30 * 7, 16 * 72]
