"""What the benchmarks share."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.path.abspath(os.environ.get("QCAST_PROGRAM", ROOT / "build" / "quantize"))
CACHE = Path(os.environ.get("QCAST_BENCH_CACHE", ROOT / "build-bench")).resolve()
# Scripts that run in environments of their own.
GUESTS = ROOT / "bench" / "programs"

Json = dict[str, Any]
# Markdown, by the name of its place on a page of the manual.
Figures = dict[str, str]


class Skip(Exception):
    """A table cannot be measured here. The message says why."""


class Failure(Exception):
    """A download, a tool or LiteRT went wrong."""


class Miss(Exception):
    """The figures are complete, and one of them misses its goal."""

    def __init__(self, message: str, figures: Figures) -> None:
        super().__init__(message)
        self.figures = figures


def note(message: object) -> None:
    print(message, file=sys.stderr, flush=True)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """In Markdown."""
    if not rows:
        raise Skip("none of the chosen models has a row")
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["-"] * len(header), *rows))
