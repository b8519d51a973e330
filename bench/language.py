"""Prints the table of docs/language-models.md: qcast beside llama.cpp.

    .venv/bin/python bench/language.py TOOLS EXPORT [--llama FOLDER --gguf FILE] [--only ROW...]

TOOLS is the folder of the scripts that make EXPORT and judge a bundle in LiteRT. Neither is in the
repository. FOLDER has llama.cpp's programs, and FILE is the same model as a float GGUF.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import PROGRAM, table

INT4 = "--weights int4 --block 32"
# Our flags, and the judge's. LiteRT's int16 kernels take most of a minute for each text.
CASES = {
    f"--data TEXT {INT4}": "",
    f"--data TEXT {INT4} --max-size 92MB": "",
    f"--data TEXT {INT4} --max-size 105MB": "",
    INT4: "",
    "--data TEXT --samples 28 --activations int16": "--prefill 384 --texts 2",
    "--data TEXT --activations int16 --weights int4": "--prefill 384 --texts 3",
}
LLAMA_CASES = ["--pure Q4_0", "Q4_0", "Q4_K_M"]
# As the judge does.
PROTOCOL = ["-c", "256", "--chunks", "12"]


def run(*command: str | Path) -> tuple[str, list[str]]:
    """What it printed, and its CPU seconds and peak in MB."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as child:
        assert child.stdout is not None
        text = child.stdout.read().decode(errors="replace")
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = status
    if status:
        sys.exit(text)
    return text, [f"{usage.ru_utime + usage.ru_stime:.0f}", f"{usage.ru_maxrss * 1024 / 1e6:.0f}"]


def figures(path: Path, rise: float, divergence: float) -> list[str]:
    return [f"{path.stat().st_size / 1e6:.1f}", f"{rise:+.1%}", f"{divergence:.3f}"]


def qcast_row(case: str, folder: Path, options: argparse.Namespace) -> list[str]:
    flags = [options.fit if word == "TEXT" else word for word in case.split()]
    model, output = options.export / "model.litertlm", folder / "model.litertlm"
    text, cost = run(PROGRAM, model, *flags, "-o", output)
    judge = [sys.executable, options.tools / "judge_language_model.py", options.export, output]
    verdict = json.loads(run(*judge, *CASES[case].split())[0].splitlines()[-1])
    print(text, verdict, file=sys.stderr, flush=True)
    return [f"`{case}`", *figures(output, verdict["perplexity_rise"], verdict["kl"]), *cost]


def llama_rows(cases: list[str], folder: Path, options: argparse.Namespace) -> list[list[str]]:
    threads = str(len(os.sched_getaffinity(0)))

    def llama(program: str, model: Path, *arguments: str | Path) -> tuple[str, list[str]]:
        return run(options.llama / f"llama-{program}", "-m", model, "-t", threads, *arguments)

    matrix, logits, output = (folder / name for name in ("matrix.gguf", "logits", "model.gguf"))
    # About as many tokens as qcast reads.
    _, cost = llama("imatrix", options.gguf, "-f", options.fit, "--chunks", "24", "-o", matrix)
    base: list[str | Path] = [*PROTOCOL, "--kl-divergence-base", logits]
    llama("perplexity", options.gguf, "-f", options.fit.with_name("evaluation.txt"), *base)
    rows = []
    for case in cases:
        *flags, kind = case.split()
        quantize = [options.llama / "llama-quantize", "--imatrix", matrix, *flags]
        _, own = run(*quantize, options.gguf, output, kind, threads)
        text, _ = llama("perplexity", output, *base, "--kl-divergence")
        ratio, divergence = (
            float(re.findall(rf"Mean +{name} *: *([\d.]+)", text)[-1])
            for name in (r"PPL\(Q\)/PPL\(base\)", "KLD")
        )
        total = [str(int(cost[0]) + int(own[0])), max(cost[1], own[1], key=int)]
        rows.append([f"llama.cpp `{case}`", *figures(output, ratio - 1, divergence), *total])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path)
    parser.add_argument("export", type=Path)
    parser.add_argument("--llama", type=Path)
    parser.add_argument("--gguf", type=Path)
    parser.add_argument("--only", nargs="+", type=int, help="qcast's rows, from 1")
    options = parser.parse_args()
    options.fit = options.tools.parent / "corpus/data/wikitext2/calibration.txt"
    cases = [case for i, case in enumerate(CASES, 1) if not options.only or i in options.only]
    with tempfile.TemporaryDirectory() as folder:
        rows = [qcast_row(case, Path(folder), options) for case in cases]
        if options.llama:
            rows += llama_rows(LLAMA_CASES, Path(folder), options)
    print(table(["Flags", "MB", "Perplexity", "KL", "CPU seconds", "Peak, MB"], rows))


if __name__ == "__main__":
    main()
