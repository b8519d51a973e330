"""Measures the manual's tables, and prints them. docs/benchmarks.md says more."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import CalledProcessError

import accuracy
import calibration
import gpu_tables
import huge
import kernel_rates
import language
import manual
import performance
import scaling
import stablehlo
from catalogue import MODELS
from common import ROOT, Failure, Figures, Miss, Skip
from corpus import Corpus
from machine import processor
from workbench import PEERS, Workbench


@dataclass(frozen=True)
class Table:
    name: str
    group: str  # The name of its page.
    measure: Callable[[Workbench], Figures]
    is_on_page: bool = True


TABLES = [
    Table("job", "performance", performance.whole_job),
    Table("calibration", "performance", calibration.measure),
    Table("written", "performance", performance.written_models),
    Table("kernels", "performance", kernel_rates.measure),
    Table("scaling", "performance", lambda bench: scaling.measure(bench.new_folder())),
    Table("peers", "accuracy", accuracy.against_peers),
    Table("speed", "accuracy", accuracy.speed),
    Table("max", "accuracy", accuracy.most_effort),
    Table("budgets", "accuracy", accuracy.budgets),
    Table("llama", "language-models", language.measure),
    Table("huge", "language-models", lambda bench: huge.measure(bench.scratch)),
    Table("import", "stablehlo", lambda bench: stablehlo.measure(bench.new_folder())),
    Table("placement", "gpu", gpu_tables.placement),
    Table("gpu-times", "gpu", gpu_tables.times, is_on_page=False),
]


def show(table: Table, bench: Workbench, write: bool) -> bool:
    """Whether it was skipped, or else is complete and meets its goals."""
    print(f"## {table.name}\n", flush=True)
    miss = ""
    try:
        figures = table.measure(bench)
    except Miss as error:
        figures, miss = error.figures, f"Missed: {error}.\n\n"
    except Skip as reason:
        print(f"Skipped: {reason}.\n")
        return True
    except (Failure, CalledProcessError, OSError) as error:
        print(f"Failed: {error}\n")
        return False
    print(*(text for name, text in figures.items() if not name.endswith(".svg")), sep="\n")
    print(miss, end="", flush=True)
    if write and table.is_on_page:
        if table.group == "performance":
            figures["processor"] = f"Processor: {processor()}.\n"
        manual.rewrite(ROOT / "docs" / f"{table.group}.md", figures)
    return not miss


def main() -> None:
    names = list(dict.fromkeys(name for table in TABLES for name in (table.group, table.name)))
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"{', '.join(names)}; all by default")
    add("--models", nargs="+", default=[], metavar="NAME", help="in place of the manual's")
    add("--peers", nargs="*", default=PEERS, choices=PEERS, help="only these, or none")
    add("--corpus", type=Path, action="append", default=[], metavar="FOLDER", help="local files")
    add("--write", action="store_true", help="also put the figures into the manual")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(names):
        parser.error(f"there is no table {', '.join(sorted(unknown))}")
    try:
        corpus = Corpus(options.corpus)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read a corpus.json: {error}")
    if unknown := set(options.models) - set(MODELS) - set(corpus.entries):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    wanted = [table for table in TABLES if {table.name, table.group} & set(options.tables or names)]
    print(f"Processor: {processor()}.\n")
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as scratch:
        bench = Workbench(corpus, options.models, options.peers, Path(scratch))
        faults = [table.name for table in wanted if not show(table, bench, options.write)]
    if faults:
        sys.exit(f"These failed, or missed a goal: {', '.join(faults)}")


if __name__ == "__main__":
    main()
