"""The peers' accuracy. A score stays in the cache until something that it rests on changes."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import pooch

import environments
import judge
from common import CACHE, GUESTS, ROOT, Failure, note
from machine import processor
from processes import run
from subject import Subject
from workbench import Workbench, save_samples

CODE = [
    *(ROOT / "bench" / f"{name}.py" for name in ("judge", "readable", "runner", "subject")),
    *sorted(GUESTS.glob("*_peer.py")),
]


def remembered(peer: str, subject: Subject, measure: Callable[[], Any]) -> Any:
    """None if the peer fails. That is not kept, since it may be the machine's fault."""
    data = sorted(path for path in subject.data.rglob("*") if path.is_file())
    files = [pooch.file_hash(path) for path in (subject.model, *data, *CODE)]
    key = repr([environments.PACKAGES[peer], processor(), subject, files]).encode()
    path = CACHE / "scores" / f"{subject.name}-{peer}-{hashlib.sha256(key).hexdigest()[:16]}.json"
    if not path.exists():
        try:
            text = json.dumps(measure())
        except Failure as failure:
            note(f"{peer} has no score for {subject.name}: {failure}")
            return None
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


def static_score(bench: Workbench, peer: str, subject: Subject) -> judge.Score | None:
    """Its speed may be from another run, so no table shows that."""

    def measure() -> Any:
        if job := bench.peer_job(peer, subject):
            return asdict(judge.score(subject, job.result))
        raise Failure("it cannot quantize the model")

    fields = remembered(peer, subject, measure)
    return judge.Score(**fields) if fields else None


def static_scores(bench: Workbench, subject: Subject) -> list[judge.Score]:
    scores = (static_score(bench, peer, subject) for peer in bench.static_peers())
    return [score for score in scores if score]


def nncf_sqnr(bench: Workbench, subject: Subject) -> list[float] | None:
    def measure() -> Any:
        command = [environments.python("nncf"), GUESTS / "nncf_peer.py", subject.model]
        unseen = save_samples(bench.scratch / "unseen.npz", subject.evaluation())
        note(f"NNCF: {subject.name}")
        output = run(*command, bench.calibration_file(subject), unseen).output
        return json.loads(output.splitlines()[-1])

    sqnr: list[float] | None = remembered("nncf", subject, measure)
    return sqnr
