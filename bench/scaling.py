"""Shows how the main job's time and memory grow with ten times the samples, and the operators.

    .venv/bin/python bench/scaling.py

It fails if more samples take over 20% more memory, or anything grows over 12 times. Times are
the processor's, the least of three runs. Run scripts/build and scripts/python-env first.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import PROGRAM, ROOT

sys.path.append(str(ROOT / "testdata"))
import builder

SHAPE = (1, 16, 16, 8)
MOST_MEMORY_RATIO, MOST_TIME_RATIO = 1.2, 12
# What grows, the numbers of operators and of samples before it does, and the flags.
CASES = [
    ("samples", 30, 3000, "--effort fast"),
    ("samples", 30, 3000, ""),
    ("operators", 600, 16, "--effort fast"),
    ("operators", 600, 16, ""),
    ("operators", 200, 16, "--report report.html"),
    ("operators", 3000, 0, ""),
]


def network(operators: int) -> bytes:
    """Residual blocks of three operators."""
    graph, random, channels = builder.new_graph(), np.random.default_rng(0), SHAPE[3]
    x = graph.input(SHAPE)
    for _ in range(operators // 3):
        filters = random.normal(size=(channels, 3, 3, channels)) / 8
        y = graph.conv(x, filters, random.normal(size=channels) / 4, activation=builder.RELU)
        y = graph.conv(y, random.normal(size=(channels, 1, 1, channels)) / 200, np.zeros(channels))
        x = graph.op("ADD", [x, y])
    return bytes(graph.output(x))


def measure(operators: int, samples: int, flags: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes, on one thread."""
    model, data, usage = folder / "model.tflite", folder / "data.npy", folder / "usage"
    model.write_bytes(network(operators))
    np.save(data, np.random.default_rng(1).standard_normal((samples, *SHAPE), np.float32))
    command = ["/usr/bin/time", "-f%U %S %M", f"-o{usage}", PROGRAM, str(model), "--threads=1"]
    command += [f"-o{folder}/result.tflite", *flags.split(), *[f"--data={data}"] * (samples > 0)]
    # The deepest network is poor, and its repair is work that the others do not have.
    command += ["--min-sqnr=0"]
    runs = []
    for _ in range(3):
        subprocess.run(command, check=True, capture_output=True, cwd=folder)
        user, system, kilobytes = map(float, usage.read_text().split())
        runs.append((user + system, kilobytes / 1e3))
    return min(runs)


def main() -> None:
    print("| Operators | Samples | Flags | Seconds | Peak, MB |\n|-|-|-|-|-|")
    fits = True
    for grown, operators, samples, flags in CASES:
        more = (operators * 10, samples) if grown == "operators" else (operators, samples * 10)
        with tempfile.TemporaryDirectory() as folder:
            (time, peak), (new_time, new_peak) = (
                measure(*sizes, flags, Path(folder)) for sizes in ((operators, samples), more)
            )
        cells = [
            str(a) if a == b else f"{a} to {b}"
            for a, b in zip((operators, samples), more, strict=True)
        ]
        cells += [flags and f"`{flags}`", f"{time:.2f} to {new_time:.2f} ({new_time / time:.1f}x)"]
        cells += [f"{peak:.0f} to {new_peak:.0f} ({new_peak / peak:.2f}x)"]
        print("|", " | ".join(cells), "|", flush=True)
        fits &= new_time <= MOST_TIME_RATIO * time
        fits &= new_peak <= (MOST_TIME_RATIO if grown == "operators" else MOST_MEMORY_RATIO) * peak
    sys.exit(not fits)


if __name__ == "__main__":
    main()
