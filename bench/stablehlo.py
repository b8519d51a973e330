"""How the time and memory of importing StableHLO grow with a module's size."""

import sys
from pathlib import Path

import numpy as np

from common import PROGRAM, Figures, table
from processes import Usage, run

# jaxlib's parser is the peer. It only parses, where qcast also builds and simplifies the graph.
PEER = (
    "import sys; from jax._src.interpreters.mlir import ir, make_ir_context; "
    "ir.Module.parse(open(sys.argv[1]).read(), make_ir_context())"
)
SIZES = 10**7, 10**8
# By name: the width of each dense layer, and whether its weights are in decimals.
FORMS = {
    "weights in hexadecimal": (512, False),
    "weights in decimals": (512, True),
    "operations": (2, False),
}


def write_module(path: Path, size: int, width: int, in_decimals: bool) -> None:
    random, row = np.random.default_rng(0), f"tensor<1x{width}xf32>"
    matrix = f"tensor<{width}x{width}xf32>"
    with path.open("w") as file:
        file.write(f"func.func @main(%x0: {row}) -> {row} {{\n")
        layer = 0
        while file.tell() < size:
            weights = random.normal(size=(width, width)).astype(np.float32)
            values = f'"0x{weights.tobytes().hex()}"'
            if in_decimals:
                values = str([[f"{x:.7e}" for x in line] for line in weights]).replace("'", "")
            file.write(
                f"%w{layer} = stablehlo.constant dense<{values}> : {matrix}\n"
                f"%y{layer} = stablehlo.dot_general %x{layer}, %w{layer}, "
                f"contracting_dims = [1] x [0] : ({row}, {matrix}) -> {row}\n"
                f"%x{layer + 1} = stablehlo.tanh %y{layer} : {row}\n"
            )
            layer += 1
        file.write(f"return %x{layer} : {row}\n}}\n")


def ratios(usage: Usage, other: Usage) -> str:
    return f"{usage.cpu_seconds / other.cpu_seconds:.1f}x, {usage.peak_mb / other.peak_mb:.1f}x"


def measure(folder: Path) -> Figures:
    rows, path = [], folder / "module.mlir"
    for name, form in FORMS.items():
        usages = []
        for size in SIZES:
            write_module(path, size, *form)
            usages.append(run(PROGRAM, "inspect", path))
        (small, large), peer = usages, run(sys.executable, "-c", PEER, path)
        cost = f"{large.cpu_seconds:.1f} s, {large.peak_mb:.0f} MB"
        rows.append([name, cost, ratios(large, small), ratios(large, peer)])
    header = ["The text is mostly", "100 MB take", "Against 10 MB", "Against jaxlib"]
    return {"import": table(header, rows)}
