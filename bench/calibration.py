"""The cost of one more calibration sample: the difference between a long run and a short one."""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common import PROGRAM, Failure, Figures, note, table
from performance import MODELS
from processes import CORES, cores, run
from runner import Arrays, Runner, count
from subject import Subject
from workbench import STATIC_PEERS, Workbench, save_samples

ROUNDS = 3
DISTINCT_SAMPLES = 8
SHORT_RUN = 4
# A long run has as many more samples as XNNPACK infers in that time. The peers need fewer: they
# take several times as long, and time themselves after their imports.
OUR_SECONDS, PEER_SECONDS = 1.5, 0.25
LEAST_SAMPLES, MOST_SAMPLES, MOST_BYTES = 16, 20_000, 500e6
EFFORTS = ["fast", "default"]


@dataclass(frozen=True)
class Contender:
    calibrate: Callable[[Path], float]  # Gives the seconds for a file of samples.
    more_samples: int


def inference_seconds(subject: Subject, samples: Arrays) -> float:
    with cores(1):
        runner = Runner(subject.model)
        for row in [*range(count(samples))] * 3:
            runner.run(samples, row)
    return min(runner.times)


def qcast(subject: Subject, effort: str, threads: int) -> Callable[[Path], float]:
    def calibrate(data: Path) -> float:
        command = [PROGRAM, "calibrate", subject.model, "-o", data.with_name("ranges.json")]
        command += ["--data", data, "--effort", effort, f"--threads={threads}", "--device=cpu"]
        with cores(threads):
            return run(*command).seconds

    return calibrate


def peer(command: list[object], result: Path) -> Callable[[Path], float]:
    def calibrate(data: Path) -> float:
        # The first run goes on to write a model, so that a peer that cannot gets no figure.
        files = [data] if result.exists() else [data, result]
        with cores(1):
            return float(run(*command, *files).output.split()[-1])

    return calibrate


def contenders(bench: Workbench, subject: Subject, samples: Arrays) -> dict[str, Contender]:
    inference = inference_seconds(subject, samples)
    most = min(MOST_SAMPLES, MOST_BYTES / sum(array[0].nbytes for array in samples.values()))
    ours, theirs = (
        int(np.clip(work / inference, LEAST_SAMPLES, most)) // 2 * 2
        for work in (OUR_SECONDS, PEER_SECONDS)
    )
    return {
        f"{effort} {threads}": Contender(qcast(subject, effort, threads), ours)
        for effort in EFFORTS
        for threads in (1, 2)[: len(CORES)]
    } | {
        name: Contender(peer(bench.peer_command(name, subject), bench.new_folder() / name), theirs)
        for name in bench.static_peers()
    }


def costs(bench: Workbench, subject: Subject) -> dict[str, float]:
    """Seconds for a sample, by contender and for `xnnpack`. A peer that fails is left out."""
    samples, folder = subject.read("calibration", DISTINCT_SAMPLES), bench.new_folder()
    running = contenders(bench, subject, samples)
    files = {}
    for more in {0, *(one.more_samples for one in running.values())}:
        rows = np.arange(SHORT_RUN + more) % count(samples)
        files[more] = save_samples(folder / f"{more}.npz", {k: v[rows] for k, v in samples.items()})
    # They take turns, so that a busy moment does not fall on all runs of one of them.
    inference, times = math.inf, defaultdict(list)
    for _ in range(ROUNDS):
        inference = min(inference, inference_seconds(subject, samples))
        for name, one in list(running.items()):
            try:
                times[name].append([one.calibrate(files[more]) for more in (0, one.more_samples)])
            except Failure as failure:
                if name not in STATIC_PEERS:
                    raise
                note(f"{STATIC_PEERS[name]}: {failure}")
                del running[name]
    shutil.rmtree(folder)
    return {"xnnpack": inference} | {
        name: np.diff(np.min(times[name], axis=0)).item() / one.more_samples
        for name, one in running.items()
    }


def row(bench: Workbench, subject: Subject) -> list[str]:
    note(f"Calibrating {subject.name}")
    cost = costs(bench, subject)
    cells = [subject.name, f"{1000 * cost['xnnpack']:.3g}"]
    for name in [*(f"{effort} 1" for effort in EFFORTS), *bench.static_peers()]:
        cells.append(f"{cost[name] / cost['xnnpack']:.2f}" if name in cost else "fails")
    if len(CORES) < 2:
        return [*cells, "needs two cores"]
    return [*cells, ", ".join(f"{cost[f'{e} 1'] / cost[f'{e} 2']:.2f}" for e in EFFORTS)]


def measure(bench: Workbench) -> Figures:
    header = ["Model", "XNNPACK, ms", "Fast", "Default"]
    header += [*(STATIC_PEERS[name] for name in bench.static_peers()), "Two threads"]
    return {"calibration": table(header, [row(bench, one) for one in bench.subjects(MODELS)])}
