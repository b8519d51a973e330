"""Runs programs, and measures their time and memory."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from common import Failure

T = TypeVar("T")
CORES = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Usage:
    output: str
    log: str
    seconds: float
    cpu_seconds: float
    peak_mb: float


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Holds this process, and those that it starts, to the first few cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, CORES[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def run(*command: object) -> Usage:
    with tempfile.NamedTemporaryFile("r") as usage:
        # A direct child would start with this process's peak.
        words = ["/usr/bin/time", "--quiet", "-f%U %S %M", f"-o{usage.name}", *map(str, command)]
        start = time.perf_counter()
        done = subprocess.run(words, capture_output=True, text=True, errors="replace")
        seconds = time.perf_counter() - start
        if done.returncode:
            last_words = "\n".join(done.stderr.splitlines()[-4:])[-600:]
            name = Path(str(command[0])).name
            raise Failure(f"{name} ended with status {done.returncode}: {last_words}")
        user, system, kibibytes = map(float, usage.read().split())
    return Usage(done.stdout, done.stderr, seconds, user + system, kibibytes * 1024 / 1e6)


def in_litert(function: Callable[..., T], *arguments: Any) -> T:
    """Calls it in another process, since a bad model can crash LiteRT."""
    with ProcessPoolExecutor(1) as pool:
        try:
            return pool.submit(function, *arguments).result()
        except (BrokenExecutor, RuntimeError, ValueError) as error:
            raise Failure(f"LiteRT cannot run the model: {error}") from error
