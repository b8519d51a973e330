"""Shows how the main job's time and memory grow with ten times the samples, and the operators.

More samples may take 20% more memory, and nothing may grow over 12 times. Times are the
processor's, the least of three runs.
"""

import sys
from contextlib import chdir
from pathlib import Path

import numpy as np

from common import PROGRAM, ROOT, Figures, Miss, table
from processes import run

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


def cost(operators: int, samples: int, flags: str, folder: Path) -> tuple[float, float]:
    """Seconds and peak megabytes, on one thread."""
    model, data = folder / "model.tflite", folder / "data.npy"
    model.write_bytes(network(operators))
    np.save(data, np.random.default_rng(1).standard_normal((samples, *SHAPE), np.float32))
    command = [PROGRAM, str(model), "-oresult.tflite", "--threads=1", *flags.split()]
    command += [f"--data={data}"] * (samples > 0)
    # The deepest network is poor, and its repair is work that the others do not have.
    command += ["--min-sqnr=0"]
    with chdir(folder):
        runs = [run(*command) for _ in range(3)]
    return min((usage.cpu_seconds, usage.peak_mb) for usage in runs)


def measure(folder: Path) -> Figures:
    rows, fits = [], True
    for grown, operators, samples, flags in CASES:
        more = (operators * 10, samples) if grown == "operators" else (operators, samples * 10)
        (time, peak), (new_time, new_peak) = (
            cost(*sizes, flags, folder) for sizes in ((operators, samples), more)
        )
        cells = [
            str(a) if a == b else f"{a} to {b}"
            for a, b in zip((operators, samples), more, strict=True)
        ]
        cells += [flags and f"`{flags}`", f"{time:.2f} to {new_time:.2f} ({new_time / time:.1f}x)"]
        rows.append([*cells, f"{peak:.0f} to {new_peak:.0f} ({new_peak / peak:.2f}x)"])
        fits &= new_time <= MOST_TIME_RATIO * time
        fits &= new_peak <= (MOST_TIME_RATIO if grown == "operators" else MOST_MEMORY_RATIO) * peak
    figures = {"scaling": table(["Operators", "Samples", "Flags", "Seconds", "Peak, MB"], rows)}
    if not fits:
        raise Miss("a row grows beyond its limit", figures)
    return figures
