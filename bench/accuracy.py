"""The tables of docs/accuracy.md: qcast beside its peers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mean

import judge
import peer_scores
from catalogue import MODELS
from common import Figures, table
from subject import Subject
from workbench import Job, Workbench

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
STRICT, MAX, BUDGET = "--strict", "--effort max", "--min-sqnr 25"


@dataclass(frozen=True)
class Case:
    model: str
    flags: str = ""
    calibration_count: int | None = None
    evaluation_count: int | None = None


PEER_CASES = [
    *(Case(model, STRICT) for model in [*CNNS, "mnist_lstm"]),
    Case("efficientnet_lite0", f"{STRICT} --granularity tensor"),
    Case("minilm"),
    Case("distilbert"),
    Case("distilbert", STRICT),
    Case("vit", calibration_count=64, evaluation_count=200),  # The peers take long on it.
]
SPEED_CASES = [
    *(Case(model, flags) for model in PHONE_NETWORKS for flags in ("", STRICT)),
    *(Case(model) for model in [*CNNS, "mnist_lstm"]),
]
MAX_CASES = [Case(model, MAX) for model in CNNS]
BUDGET_CASES = [
    *(Case(model, BUDGET) for model in ("blazeface", "hand_landmark", "selfie_segmentation")),
    Case("efficientnet_lite0", "--min-sqnr 30"),
]


@dataclass(frozen=True)
class Result:
    subject: Subject
    flags: str
    job: Job
    score: judge.Score

    def first_cells(self) -> list[str]:
        return [f"`{f'{self.subject.name} {self.flags}'.strip()}`", decibels(self.score.sqnr)]


def results(bench: Workbench, cases: Sequence[Case], usual_flags: str) -> list[Result]:
    """A chosen model that is not one of the manual's gets the table's usual flags."""
    wanted = [case for case in cases if not bench.chosen or case.model in bench.chosen]
    wanted += [Case(model, usual_flags) for model in bench.chosen if model not in MODELS]
    done = []
    for case in wanted:
        subject = replace(
            bench.corpus.subject(case.model),
            calibration_count=case.calibration_count,
            evaluation_count=case.evaluation_count,
        )
        job = bench.job(subject, case.flags)
        done.append(Result(subject, case.flags, job, judge.score(subject, job.result)))
    return done


def decibels(values: Sequence[float]) -> str:
    return "/".join(f"{value:.1f}" for value in values)


def percents(values: Sequence[float]) -> str:
    return ", ".join(f"{value:.1%}" for value in values)


def best_sqnr(peers: Sequence[judge.Score]) -> list[float]:
    return [max(column) for column in zip(*(peer.sqnr for peer in peers), strict=True)]


def mean_gain(bench: Workbench, done: Sequence[Result], flags: str) -> str:
    """A paragraph to follow the table."""
    gains = [
        mean(one.score.sqnr) - mean(best_sqnr(peers))
        for one in done
        if one.subject.name in CNNS and one.flags == flags
        if (peers := peer_scores.static_scores(bench, one.subject))
    ]
    if not gains:
        return ""
    return (
        f"\nOn {len(gains)} of the networks, the mean gain over the better of TensorFlow and "
        f"ai-edge-quantizer is {mean(gains):.1f} dB.\n"
    )


def against_peers(bench: Workbench) -> Figures:
    done, rows = results(bench, PEER_CASES, STRICT), []
    for one in done:
        peers = peer_scores.static_scores(bench, one.subject)
        top1, size = one.score.top1, f"{one.score.size:.2f}"
        if peers:
            size += f" ({min(peer.size for peer in peers):.2f})"
            top1 = top1 and [*top1, max(peer.top1[1] for peer in peers)]
        rows.append([*one.first_cells(), decibels(best_sqnr(peers)), percents(top1), size])
    header = ["Case", "SQNR, dB", "Better peer", "Top-1: float, qcast, peer", "Size (peer)"]
    return {"peers": table(header, rows) + mean_gain(bench, done, STRICT)}


def speed(bench: Workbench) -> Figures:
    done, rows = results(bench, SPEED_CASES, ""), []
    for one in done:
        cells = [percents(one.score.top1), str(one.score.float_operators), f"{one.score.size:.2f}"]
        cells.append(f"{one.score.speed:.2f} ({one.job.summary()['predicted_speed']:.2f})")
        rows.append([*one.first_cells(), *cells, f"{one.job.usage.seconds:.0f}"])
    header = ["Case", "SQNR, dB", "Top-1: float, qcast", "Float operators", "Size"]
    header += ["Speed (predicted)", "Seconds"]
    return {"speed": table(header, rows) + mean_gain(bench, done, "")}


def most_effort(bench: Workbench) -> Figures:
    done, rows = results(bench, MAX_CASES, MAX), []
    for one in done:
        nncf = ""
        if "nncf" in bench.peers:
            nncf = decibels(peer_scores.nncf_sqnr(bench, one.subject) or []) or "fails"
        cells = [nncf, str(one.score.float_operators), f"{one.job.usage.seconds:.0f}"]
        rows.append([*one.first_cells(), *cells])
    header = ["Case", "SQNR, dB", "NNCF", "Float operators", "Seconds"]
    return {"max": table(header, rows) + mean_gain(bench, done, MAX)}


def budgets(bench: Workbench) -> Figures:
    rows = []
    for one in results(bench, BUDGET_CASES, BUDGET):
        cost = next(t["cost"] for t in one.job.summary()["budget_trials"] if t["chosen"])
        cells = [str(one.score.float_operators), f"{cost:.0%}", f"{one.score.size:.2f}"]
        rows.append([*one.first_cells(), *cells, f"{one.job.usage.seconds:.1f}"])
    header = ["Case", "SQNR, dB", "Float operators", "Cost", "Size", "Seconds"]
    return {"budgets": table(header, rows)}
