"""Prints the tables of docs/accuracy.md: qcast beside its peers.

    .venv/bin/python bench/accuracy.py TOOLS [--corpus FOLDER]... [--nncf PYTHON] [--only CASE...]

TOOLS is the folder of the scoreboard, which judges every result in LiteRT, and of the peers' scores
on it. Neither it nor the models are in the repository. A case whose model no corpus has is skipped.
PYTHON is one that can run nncf_peer.py.
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import numpy as np

from common import PROGRAM, ROOT, Json, table

CNNS = [
    "resnet8",
    "kws",
    "autoencoder",
    "vww",
    "efficientnet_lite0",
    "blazeface",
    "hand_landmark",
    "selfie_segmentation",
    "resnet18",
]
PHONE_NETWORKS = ["mobilenet_v3_small", "efficientnet_b0"]


@dataclass(frozen=True)
class Case:
    model: str
    flags: str = ""
    board_flags: str = ""

    def __str__(self) -> str:
        return f"{self.model} {self.flags}".strip()


PEER_CASES = [
    *(Case(model, "--strict") for model in [*CNNS, "mnist_lstm"]),
    Case("efficientnet_lite0", "--strict --granularity tensor"),
    Case("minilm"),
    Case("distilbert"),
    Case("distilbert", "--strict"),
    # As many samples as the peers had.
    Case("vit", board_flags="--calibration 64 --evaluation 200"),
]
MAX_CASES = [Case(model, "--effort max") for model in CNNS]
SPEED_CASES = [
    *(Case(model, flags) for model in PHONE_NETWORKS for flags in ("", "--strict")),
    *(Case(model) for model in [*CNNS, "mnist_lstm"]),
]
BUDGET_CASES = [
    *(
        Case(name, "--min-sqnr 25")
        for name in ("blazeface", "hand_landmark", "selfie_segmentation")
    ),
    Case("efficientnet_lite0", "--min-sqnr 30"),
]


def score(case: Case, options: argparse.Namespace) -> Json:
    """The scoreboard's verdict, with the main job's summary."""
    with tempfile.TemporaryDirectory() as folder:
        board, summary = Path(folder, "board.json"), Path(folder, "summary.json")
        command = [sys.executable, options.tools / "scoreboard.py", case.model, "--tools=qcast"]
        command += [f"--corpus={corpus}" for corpus in options.corpus]
        command += [f"--quantize={PROGRAM}", f"--json={board}", *case.board_flags.split()]
        command += ["--", f"--json={summary}", *case.flags.split()]
        subprocess.run(command, check=True, stdout=sys.stderr)
        result: Json = json.loads(board.read_text())[case.model]["qcast"]
        if fault := result.get("error") or result.get("builtin_error"):
            sys.exit(f"{case}: {fault}")
        return result | {"summary": json.loads(summary.read_text())}


def decibels(values: list[float]) -> str:
    return "/".join(f"{value:.1f}" for value in values)


def best_sqnr(peers: list[Json]) -> list[float]:
    return [max(column) for column in zip(*(peer["sqnr_db"] for peer in peers), strict=True)]


def result_row(case: Case, ours: Json, peers: list[Json]) -> list[str]:
    top1 = ""
    if "accuracy" in ours:
        top1 = "{:.1%}, {:.1%}".format(*ours["accuracy"])
        top1 += f", {max(peer['accuracy'][1] for peer in peers):.1%}"
    size = f"{ours['size_ratio']:.2f} ({min(peer['size_ratio'] for peer in peers):.2f})"
    figures = [decibels(ours["sqnr_db"]), decibels(best_sqnr(peers)), top1, size]
    return [f"`{case}`", *figures]


def budget_row(case: Case, ours: Json) -> list[str]:
    floats = sum(ours["float_operators"].values())
    cost = next(trial["cost"] for trial in ours["summary"]["budget_trials"] if trial["chosen"])
    figures = [decibels(ours["sqnr_db"]), str(floats), f"{cost:.0%}", f"{ours['size_ratio']:.2f}"]
    return [f"`{case}`", *figures, f"{ours['seconds']:.1f}"]


def speed_row(case: Case, ours: Json) -> list[str]:
    top1 = "{:.1%}, {:.1%}".format(*ours["accuracy"]) if "accuracy" in ours else ""
    speed = f"{ours['speedup']:.2f} ({ours['summary']['predicted_speed']:.2f})"
    floats = str(sum(ours["float_operators"].values()))
    figures = [top1, floats, f"{ours['size_ratio']:.2f}", speed, f"{ours['seconds']:.0f}"]
    return [f"`{case}`", decibels(ours["sqnr_db"]), *figures]


def score_nncf(model: str, options: argparse.Namespace) -> str:
    sys.path.append(str(options.tools))
    case = importlib.import_module("corpus").read(*options.folders)[model]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{part}.npz") for part in ("calibration", "evaluation")]
        for file in files:
            np.savez(file, **case.samples(file.stem))
        command = [options.nncf, ROOT / "bench" / "nncf_peer.py", case.model, *files]
        done = subprocess.run(command, capture_output=True, text=True)
    return "fails" if done.returncode else decibels(json.loads(done.stdout.splitlines()[-1]))


def print_table(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(table(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--corpus", type=Path, action="append", default=[])
    parser.add_argument("--nncf", help="a Python that has nncf and openvino")
    parser.add_argument("--only", nargs="+", help="cases, as the tables name them")
    options = parser.parse_args()
    options.folders = [options.tools.parent / "corpus", *options.corpus]
    models = {m for one in options.folders for m in json.loads((one / "corpus.json").read_text())}
    scores = json.loads((options.tools / "peer-scores.json").read_text())["static"]

    def run(cases: list[Case]) -> dict[Case, Json]:
        wanted = [case for case in cases if not options.only or str(case) in options.only]
        return {case: score(case, options) for case in wanted if case.model in models}

    def peers(case: Case) -> list[Json]:
        return [peer for peer in scores[case.model].values() if "error" not in peer]

    def print_gain(results: dict[Case, Json], flags: str) -> None:
        gains = [
            mean(ours["sqnr_db"]) - mean(best_sqnr(peers(case)))
            for case, ours in results.items()
            if case.model in CNNS and case.flags == flags
        ]
        if gains:
            print(f"The mean gain of {len(gains)} CNNs with '{flags}' is {mean(gains):.2f} dB.\n")

    results = run(PEER_CASES)
    header = ["Case", "SQNR, dB", "Better peer", "Top-1: float, qcast, peer", "Size (peer)"]
    print_table(header, [result_row(case, ours, peers(case)) for case, ours in results.items()])
    print_gain(results, "--strict")

    results = run(SPEED_CASES)
    header = ["Case", "SQNR, dB", "Top-1: float, qcast", "Float operators", "Size"]
    header += ["Speed (predicted)", "Seconds"]
    print_table(header, [speed_row(*result) for result in results.items()])
    print_gain(results, "")

    results = run(MAX_CASES)
    rows = [speed_row(*result) for result in results.items()]
    if options.nncf:
        header.append("NNCF")
        for row, case in zip(rows, results, strict=True):
            row.append(score_nncf(case.model, options))
    print_table(header, rows)
    print_gain(results, "--effort max")

    header = ["Case", "SQNR, dB", "Float operators", "Cost", "Size", "Seconds"]
    print_table(header, [budget_row(*result) for result in run(BUDGET_CASES).items()])


if __name__ == "__main__":
    main()
