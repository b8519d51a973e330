"""One run of the benchmarks: what was chosen, and the jobs that its tables share."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import environments
from common import GUESTS, PROGRAM, Failure, Json, note
from corpus import Corpus
from processes import Usage, cores, run
from readable import write_for_peers
from runner import Arrays
from subject import Subject

STATIC_PEERS = {"aeq": "ai-edge-quantizer", "tf": "TensorFlow"}
PEERS = [*STATIC_PEERS, "nncf", "llama"]


@dataclass(frozen=True)
class Job:
    result: Path
    usage: Usage

    def summary(self) -> Json:
        """Only of qcast."""
        summary: Json = json.loads(self.usage.output)
        return summary


def save_samples(path: Path, samples: Arrays) -> Path:
    np.savez(path, allow_pickle=False, **samples)
    return path


@dataclass
class Workbench:
    corpus: Corpus
    chosen: list[str]  # Models. With none, each table takes the manual's.
    peers: list[str]
    scratch: Path
    jobs: dict[tuple[Subject, str], Job] = field(default_factory=dict)
    peer_jobs: dict[tuple[Subject, str], Job | None] = field(default_factory=dict)

    def subjects(self, usual: Sequence[str]) -> list[Subject]:
        return [self.corpus.subject(name) for name in self.chosen or usual]

    def static_peers(self) -> list[str]:
        return [peer for peer in STATIC_PEERS if peer in self.peers]

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def calibration_file(self, subject: Subject) -> Path:
        path = self.scratch / f"{subject.name}-{subject.calibration_count}.npz"
        return path if path.exists() else save_samples(path, subject.calibration())

    def peer_command(self, peer: str, subject: Subject) -> list[object]:
        """The samples come next."""
        model = self.scratch / f"{subject.name}.tflite"
        if not model.exists():
            write_for_peers(subject.model, model)
        return [environments.python(peer), GUESTS / "static_peer.py", peer, model]

    def job(self, subject: Subject, flags: str) -> Job:
        """qcast's main job, on one core."""
        if (subject, flags) not in self.jobs:
            note(f"qcast: {subject.name} {flags}")
            result, data = self.new_folder() / "result.tflite", self.calibration_file(subject)
            command = [PROGRAM, subject.model, "-o", result, "--data", data, "--mode=static"]
            with cores(1):
                usage = run(*command, "--threads=1", "--device=cpu", "--json=-", *flags.split())
            self.jobs[subject, flags] = Job(result, usage)
        return self.jobs[subject, flags]

    def peer_job(self, peer: str, subject: Subject) -> Job | None:
        """A peer's, on the same core and samples. None if it fails."""
        if (subject, peer) not in self.peer_jobs:
            command = [*self.peer_command(peer, subject), self.calibration_file(subject)]
            result = self.new_folder() / "result.tflite"
            note(f"{STATIC_PEERS[peer]}: {subject.name}")
            try:
                with cores(1):
                    self.peer_jobs[subject, peer] = Job(result, run(*command, result))
            except Failure as failure:
                note(failure)
                self.peer_jobs[subject, peer] = None
        return self.peer_jobs[subject, peer]
