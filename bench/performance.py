"""Measures qcast beside its peers and XNNPACK, and rewrites the figures of docs/performance.md.

    TF_PYTHON=... PYTHON bench/performance.py TOOLS [--corpus FOLDER]... [--models NAME...]

TOOLS is the folder of the scoreboard. PYTHON has ai-edge-quantizer and Pillow, and TF_PYTHON has
TensorFlow. Leave two cores idle.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import chart
import threads
from common import PROGRAM, ROOT, Json, seconds, table

PAGE = ROOT / "docs" / "performance.md"
MODELS = ["resnet8", "vww", "efficientnet_lite0", "hand_landmark", "resnet18", "minilm"]
PEERS = {"aeq": "ai-edge-quantizer", "tf": "TensorFlow"}
FAST = ["--effort=fast"]
# The peers repair no model. accuracy.py times the repairs.
NO_FLOOR = "--min-sqnr=0"
# Enough for the median time of a written model.
EVALUATION_SAMPLES = 100
LEAST_SHARE_OF_TIME = 0.03


@dataclass
class Measured:
    speed: Json  # The cost of a sample: xnnpack_ms, and then by tool as a multiple of it.
    jobs: Json  # The scoreboard's results by tool, without those that fail.
    threads: list[float]
    kernels: list[list[str]]

    def faster_peer(self) -> Json:
        peers: list[Json] = [self.jobs[peer] for peer in PEERS if peer in self.jobs]
        return min(peers, key=lambda job: job["seconds"])


class Tools:
    def __init__(self, folder: Path, corpora: list[Path]) -> None:
        self.folder, self.corpora = folder, corpora
        self.models = {
            name: corpus / entry["model"]
            for corpus in (folder.parent / "corpus", *corpora)
            for name, entry in json.loads((corpus / "corpus.json").read_text()).items()
        }

    def run(self, script: str, model: str, tools: list[str], flags: list[str]) -> Json:
        with tempfile.NamedTemporaryFile("r") as board:
            command = [sys.executable, str(self.folder / script), model, f"--json={board.name}"]
            command += [f"--corpus={corpus}" for corpus in self.corpora]
            command += [f"--quantize={PROGRAM}", f"--tools={','.join(tools)}"]
            command += [f"--evaluation={EVALUATION_SAMPLES}", "--", *flags]
            subprocess.run(command, check=True, stdout=sys.stderr)
            results: Json = json.load(board)[model]
        return results

    def job(self, model: str, flags: list[str]) -> Json:
        result: Json = self.run("scoreboard.py", model, ["qcast"], [*flags, NO_FLOOR])["qcast"]
        if "error" in result:
            sys.exit(f"{model}: {result['error']}")
        return result


def kernel_rows(name: str, model: Path) -> list[list[str]]:
    """By type of operator: its share of the time, and of the peak."""

    def sums(*flags: str) -> dict[str, list[float]]:
        command = [str(Path(PROGRAM).with_name("kernel_bench")), str(model), *flags]
        totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for line in subprocess.check_output(command, text=True).splitlines():
            operator, _, macs, time = line.split("\t")
            totals[operator][0] += float(macs)
            totals[operator][1] += float(time)
        return totals

    def of_peak(totals: dict[str, list[float]], operator: str) -> str:
        rate, peak = (totals[key][0] / totals[key][1] for key in (operator, "peak"))
        return f"{rate / peak:.0%} of {2 * peak / 1e9:.0f}"

    best, avx2 = sums(), sums("avx2")
    whole = sum(time for operator, (_, time) in best.items() if operator != "peak")
    return [
        [name, f"`{kind}`", f"{time / whole:.0%}", of_peak(best, kind), of_peak(avx2, kind)]
        for kind, (macs, time) in best.items()
        if kind != "peak" and macs > 0 and time > LEAST_SHARE_OF_TIME * whole
    ]


def measure(tools: Tools, name: str) -> Measured:
    peers = tools.run("scoreboard.py", name, list(PEERS), [])
    jobs = {peer: job for peer, job in peers.items() if "error" not in job}
    speed = tools.run("speed.py", name, ["qcast", *jobs], FAST)
    speed["default"] = tools.run("speed.py", name, ["qcast"], [])["qcast"]
    jobs["fast"] = tools.job(name, [*FAST, "--strict"])
    jobs["strict"] = jobs["default"] = tools.job(name, [])
    if jobs["default"]["float_operators"]:
        jobs["strict"] = tools.job(name, ["--strict"])
    gains = threads.gains(tools.models[name], speed["xnnpack_ms"] / 1000)
    return Measured(speed, jobs, gains, kernel_rows(name, tools.models[name]))


def calibration_row(one: Measured) -> list[str]:
    tools = ["qcast", "default", *PEERS]
    costs = [f"{one.speed[tool]:.2f}" if tool in one.speed else "fails" for tool in tools]
    return [f"{one.speed['xnnpack_ms']:.3g}", *costs, ", ".join(f"{x:.2f}" for x in one.threads)]


def job_row(one: Measured) -> list[str]:
    peer = one.faster_peer()
    cells = [f"{peer['seconds']:.1f} s, {peer['peak_mb']:.0f} MB"]
    for job in (one.jobs["fast"], one.jobs["default"]):
        cells += [
            f"{peer['seconds'] / job['seconds']:.1f}",
            f"{job['peak_mb'] / peer['peak_mb']:.2f}",
        ]
    return cells


def written_row(one: Measured) -> list[str]:
    best = max(one.jobs[peer]["speedup"] for peer in PEERS if peer in one.jobs)
    ours = [one.jobs[job]["speedup"] for job in ("fast", "default", "strict")]
    return [f"{speedup:.2f}" for speedup in (best, *ours)]


def start_up(model: Path) -> str:
    def least(command: list[str]) -> float:
        def run() -> None:
            subprocess.run(command, check=True, capture_output=True)

        return 1000 * min(seconds(run) for _ in range(20))

    ours, python = least([PROGRAM, "inspect", str(model)]), least([sys.executable, "-c", ""])
    return f"`inspect` on {model.stem} takes {ours:.0f} ms, and an empty Python {python:.0f} ms.\n"


def figures(results: dict[str, Measured], smallest: Path) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    rows = {
        make: [[name, *make(one)] for name, one in results.items()]
        for make in (calibration_row, job_row, written_row)
    }
    return {
        "processor": f"Processor: {processor[1] if processor else 'unknown'}.\n",
        "calibration": table(
            ["Model", "XNNPACK, ms", "Fast", "Default", *PEERS.values(), "Two threads"],
            rows[calibration_row],
        ),
        "job": table(
            ["Model", "Faster peer", "Fast: speed", "memory", "Default: speed", "memory"],
            rows[job_row],
        ),
        "start": start_up(smallest),
        "written": table(
            ["Model", "Faster peer", "`--effort fast --strict`", "Default", "`--strict`"],
            rows[written_row],
        ),
        "kernels": table(
            ["Model", "Operator", "Of the time", "Of the peak, GFLOP/s", "With AVX2 alone"],
            [row for one in results.values() for row in one.kernels],
        ),
    }


def rewrite_page(parts: dict[str, str]) -> None:
    page = PAGE.read_text()
    for name, part in parts.items():
        before, start, rest = page.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            sys.exit(f"{PAGE} has no place for the figures of '{name}'")
        page = f"{before}{start}{part}\n{end}{after}"
    PAGE.write_text(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("--corpus", type=Path, action="append", default=[])
    parser.add_argument("--models", nargs="+", default=MODELS)
    options = parser.parse_args()
    tools = Tools(options.tools, options.corpus)
    if missing := set(options.models) - set(tools.models):
        parser.error(f"no corpus has {', '.join(sorted(missing))}")
    subprocess.run([ROOT / "scripts" / "build", "quantize", "kernel_bench"], check=True)
    results = {name: measure(tools, name) for name in options.models}
    rewrite_page(figures(results, tools.models[options.models[0]]))
    times = {
        name: [one.jobs.get(tool, {}).get("seconds") for tool in ("fast", "default", *PEERS)]
        for name, one in results.items()
    }
    series = ["qcast, fast", "qcast, default", *PEERS.values()]
    PAGE.with_suffix(".svg").write_text(chart.bars("The whole job, on one core", series, times))


if __name__ == "__main__":
    main()
