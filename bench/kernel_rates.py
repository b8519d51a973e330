"""How near the float kernels come to the core's peak, as kernels.cc measures it."""

from collections import defaultdict
from pathlib import Path

from common import PROGRAM, Figures, Skip, table
from performance import MODELS
from processes import cores, run
from workbench import Workbench

KERNEL_BENCH = Path(PROGRAM).with_name("kernel_bench")
LEAST_SHARE_OF_TIME = 0.03

# By type of operator, and for `peak`: the multiply-accumulates and the seconds.
Totals = dict[str, list[float]]


def sums(model: Path, *flags: str) -> Totals:
    with cores(1):
        lines = run(KERNEL_BENCH, model, *flags).output.splitlines()
    totals: Totals = defaultdict(lambda: [0.0, 0.0])
    for line in lines:
        operator, _, macs, time = line.split("\t")
        totals[operator][0] += float(macs)
        totals[operator][1] += float(time)
    return totals


def of_peak(totals: Totals, operator: str) -> str:
    rate, peak = (totals[key][0] / totals[key][1] for key in (operator, "peak"))
    return f"{rate / peak:.0%} of {2 * peak / 1e9:.0f}"


def rows(name: str, model: Path) -> list[list[str]]:
    best, avx2 = sums(model), sums(model, "avx2")
    whole = sum(time for operator, (_, time) in best.items() if operator != "peak")
    return [
        [name, f"`{kind}`", f"{time / whole:.0%}", of_peak(best, kind), of_peak(avx2, kind)]
        for kind, (macs, time) in best.items()
        if kind != "peak" and macs > 0 and time > LEAST_SHARE_OF_TIME * whole
    ]


def measure(bench: Workbench) -> Figures:
    if not KERNEL_BENCH.exists():
        raise Skip(f"there is no {KERNEL_BENCH}")
    header = ["Model", "Operator", "Of the time", "Of the peak, GFLOP/s", "With AVX2 alone"]
    names = bench.chosen or MODELS
    return {"kernels": table(header, [r for n in names for r in rows(n, bench.corpus.model(n))])}
