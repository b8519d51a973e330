"""The time and memory of the whole job, and the speed of its result, beside the peers'."""

import sys
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, check_call

import chart
import judge
from common import PROGRAM, Failure, Figures, Skip, note, seconds, table
from subject import Subject
from workbench import STATIC_PEERS, Job, Workbench

MODELS = ["resnet8", "vww", "efficientnet_lite0", "hand_landmark", "resnet18", "minilm"]
# The peers repair no model. accuracy.py times the repairs.
DEFAULT = "--min-sqnr 0"
STRICT = f"{DEFAULT} --strict"
FAST = f"{STRICT} --effort fast"
# Enough for the median time of a written model.
TIMED_SAMPLES = 100


def peer_jobs(bench: Workbench, subject: Subject) -> dict[str, Job]:
    jobs = {peer: bench.peer_job(peer, subject) for peer in bench.static_peers()}
    return {peer: job for peer, job in jobs.items() if job}


def start_up(name: str, model: Path) -> str:
    def least(*command: str) -> float:
        return 1000 * min(seconds(lambda: check_call(command, stdout=DEVNULL)) for _ in range(20))

    ours, python = least(PROGRAM, "inspect", str(model)), least(sys.executable, "-c", "")
    return f"`inspect` on {name} takes {ours:.0f} ms, and an empty Python {python:.0f} ms.\n"


def whole_job(bench: Workbench) -> Figures:
    if not bench.static_peers():
        raise Skip("it needs aeq or tf among the peers")
    subjects, rows, times = bench.subjects(MODELS), [], {}
    for subject in subjects:
        peers = {peer: job.usage for peer, job in peer_jobs(bench, subject).items()}
        ours = [bench.job(subject, flags).usage for flags in (FAST, DEFAULT)]
        usages = [*ours, *map(peers.get, bench.static_peers())]
        times[subject.name] = [usage.seconds if usage else None for usage in usages]
        cells = ["fails", "", "", "", ""]
        if peers:
            best = min(peers.values(), key=lambda usage: usage.seconds)
            cells = [f"{best.seconds:.1f} s, {best.peak_mb:.0f} MB"]
            for one in ours:
                cells += [f"{best.seconds / one.seconds:.1f}", f"{one.peak_mb / best.peak_mb:.2f}"]
        rows.append([subject.name, *cells])
    header = ["Model", "Faster peer", "Fast: speed", "memory", "Default: speed", "memory"]
    series = ["qcast, fast", "qcast, default", *(STATIC_PEERS[p] for p in bench.static_peers())]
    return {
        "job": table(header, rows),
        "start": start_up(subjects[0].name, subjects[0].model),
        "performance.svg": chart.bars("The whole job, on one core", series, times),
    }


def written_row(bench: Workbench, subject: Subject) -> list[str]:
    def speed(job: Job) -> float:
        return judge.score(replace(subject, evaluation_count=TIMED_SAMPLES), job.result).speed

    theirs = []
    for peer, job in peer_jobs(bench, subject).items():
        try:
            theirs.append(speed(job))
        except Failure as failure:
            note(f"{STATIC_PEERS[peer]}: {failure}")
    default = bench.job(subject, DEFAULT)
    ours = [speed(bench.job(subject, FAST)), speed(default)]
    is_strict = not default.summary()["float_operators"]
    ours.append(ours[-1] if is_strict else speed(bench.job(subject, STRICT)))
    return [subject.name, f"{max(theirs):.2f}" if theirs else "", *(f"{x:.2f}" for x in ours)]


def written_models(bench: Workbench) -> Figures:
    header = ["Model", "Faster peer", "`--effort fast --strict`", "Default", "`--strict`"]
    return {"written": table(header, [written_row(bench, one) for one in bench.subjects(MODELS)])}
