"""Times calibration beside float inference in XNNPACK, and on one thread beside two.

    .venv/bin/python bench/calibration.py [MODEL.tflite...]

A cost per sample is the difference between a long run and a short one, so start-up does not count.
Without arguments it takes the bundled example. Run scripts/build and scripts/python-env first.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("QCAST_PROGRAM", str(ROOT / "build" / "quantize"))
REPEATS = 4
SHORT_RUN = 8
SECONDS_OF_WORK = 2.0
MAX_DATA_BYTES = 800e6
# The effort and the number of threads.
SETTINGS = [("fast", 1), ("fast", 2), ("default", 1), ("default", 2)]


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(model: Path, folder: Path) -> list[str]:
    interpreter = Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    random = np.random.default_rng(0)
    sample = {}
    for detail in interpreter.get_input_details():
        sample[detail["name"]] = random.uniform(0, 2, detail["shape"]).astype(detail["dtype"])
        interpreter.set_tensor(detail["index"], sample[detail["name"]])
    inference = min(seconds(interpreter.invoke) for _ in range(10 * REPEATS))

    size = sum(array.nbytes for array in sample.values())
    count = 2 * max(int(min(SECONDS_OF_WORK / inference, MAX_DATA_BYTES / size)) // 2, 8)
    runs = (SHORT_RUN, SHORT_RUN + count)
    for rows in runs:
        arrays = {name: np.broadcast_to(x, (rows, *x.shape)) for name, x in sample.items()}
        np.savez(folder / f"{rows}.npz", allow_pickle=False, **arrays)

    def calibrate(rows: int, effort: str, threads: int) -> float:
        command = [PROGRAM, "calibrate", str(model), "-o", str(folder / "ranges.json")]
        command += [f"--data={folder}/{rows}.npz", f"--effort={effort}", f"--threads={threads}"]
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    # The settings take turns, so that a busy moment does not fall on one of them.
    times = [
        [[calibrate(rows, *setting) for rows in runs] for setting in SETTINGS]
        for _ in range(REPEATS)
    ]
    fast, fast_on_two, default, default_on_two = np.diff(np.min(times, axis=0)).ravel() / count
    ratios = (fast / inference, default / inference, fast / fast_on_two, default / default_on_two)
    return [model.stem, f"{1000 * inference:.3g}", *(f"{ratio:.2f}" for ratio in ratios)]


def main() -> None:
    models = [Path(name) for name in sys.argv[1:]] or [ROOT / "testdata/fashion_mnist/model.tflite"]
    print("| Model | XNNPACK, ms | Fast | Default | Two threads, fast | Two threads, default |")
    print("|-|-|-|-|-|-|")
    for model in models:
        with tempfile.TemporaryDirectory() as folder:
            print("|", " | ".join(measure(model, Path(folder))), "|", flush=True)


if __name__ == "__main__":
    main()
