"""Prints the tables of docs/accuracy.md: qcast beside its peers.

    .venv/bin/python bench/accuracy.py TOOLS [--corpus FOLDER]... [--only CASE...]

TOOLS is the folder of the scoreboard, which judges every result in LiteRT, and of the peers' scores
on it. Neither it nor the models are in the repository. A case whose model no corpus has is skipped.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from common import PROGRAM, Json, table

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
# Those that the floor repairs.
POOR_MODELS = ["mobilenet_v3_small", "efficientnet_b0", "hand_landmark", "selfie_segmentation"]


@dataclass(frozen=True)
class Case:
    model: str
    flags: str = ""
    board_flags: str = ""

    def __str__(self) -> str:
        return f"{self.model} {self.flags}".strip()


CASES = [
    *(Case(model, "--strict") for model in [*CNNS, "mnist_lstm"]),
    Case("efficientnet_lite0", "--strict --granularity tensor"),
    Case("minilm"),
    Case("distilbert"),
    Case("distilbert", "--strict"),
    # As many samples as the peers had.
    Case("vit", board_flags="--calibration 64 --evaluation 200"),
    *(
        Case(model, "--min-sqnr 25")
        for model in ("blazeface", "hand_landmark", "selfie_segmentation")
    ),
    Case("efficientnet_lite0", "--min-sqnr 30"),
    *(Case(model, flags) for model in POOR_MODELS for flags in ("--min-sqnr 0", "")),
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


def floor_row(case: Case, ours: Json) -> list[str]:
    summary, top1 = ours["summary"], ours.get("accuracy")
    raised = f"{summary['repair']['cost']:.0%}" if summary["repair"] else ""
    figures = [decibels(ours["sqnr_db"]), "{:.1%}, {:.1%}".format(*top1) if top1 else ""]
    figures += [summary["mode"], raised, f"{ours['size_ratio']:.2f}", f"{ours['seconds']:.0f}"]
    return [f"`{case}`", *figures]


def print_table(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(table(header, rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--corpus", type=Path, action="append", default=[])
    parser.add_argument("--only", nargs="+", help="cases, as the tables name them")
    options = parser.parse_args()
    folders = [options.tools.parent / "corpus", *options.corpus]
    models = {name for one in folders for name in json.loads((one / "corpus.json").read_text())}
    scores = json.loads((options.tools / "peer-scores.json").read_text())["static"]
    results, budgets, floors, gains = [], [], [], []
    for case in CASES:
        if case.model not in models or (options.only and str(case) not in options.only):
            continue
        ours = score(case, options)
        if case.model in POOR_MODELS and case.flags in ("--min-sqnr 0", ""):
            floors.append(floor_row(case, ours))
            continue
        if ours["summary"]["budget_trials"]:
            budgets.append(budget_row(case, ours))
            continue
        peers = [peer for peer in scores[case.model].values() if "error" not in peer]
        results.append(result_row(case, ours, peers))
        if case.model in CNNS and case.flags == "--strict":
            gains.append(mean(ours["sqnr_db"]) - mean(best_sqnr(peers)))
    print_table(
        ["Case", "SQNR, dB", "Top-1: float, qcast", "Mode", "Raised", "Size", "Seconds"], floors
    )
    top1 = "Top-1: float, qcast, peer"
    print_table(["Case", "SQNR, dB", "Better peer", top1, "Size (peer)"], results)
    if gains:
        print(f"The mean gain over the first {len(gains)} rows is {mean(gains):.1f} dB.\n")
    print_table(["Case", "SQNR, dB", "Float operators", "Cost", "Size", "Seconds"], budgets)


if __name__ == "__main__":
    main()
