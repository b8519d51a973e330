"""How the time and memory of importing StableHLO grow with a module's size."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import PROGRAM, table

# jaxlib's parser is the peer. It only parses, where qcast also builds and simplifies the graph.
PEER = (
    "import sys; from jax._src.interpreters.mlir import ir, make_ir_context; "
    "ir.Module.parse(open(sys.argv[1]).read(), make_ir_context())"
)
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


def cost(*command: object) -> tuple[float, float]:
    """CPU seconds, and the peak memory in MB."""
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "module.mlir"
        for name, form in FORMS.items():
            costs = []
            for size in (10**7, 10**8):
                write_module(path, size, *form)
                costs.append(cost(PROGRAM, "inspect", path))
            (small_s, small_mb), (seconds, mb) = costs
            peer_s, peer_mb = cost(sys.executable, "-c", PEER, path)
            rows.append(
                [
                    name,
                    f"{seconds:.1f} s, {mb:.0f} MB",
                    f"{seconds / small_s:.1f}x, {mb / small_mb:.1f}x",
                    f"{seconds / peer_s:.1f}x, {mb / peer_mb:.1f}x",
                ]
            )
    print(table(["The text is mostly", "100 MB take", "Against 10 MB", "Against jaxlib"], rows))


if __name__ == "__main__":
    main()
