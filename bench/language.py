"""The table of docs/language-models.md: qcast beside llama.cpp, on SmolLM2."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import environments
import language_judge
import sources
from common import GUESTS, PROGRAM, Figures, Skip, note, table
from processes import CORES, Usage, in_litert, run
from workbench import Workbench

INT4 = "--weights int4 --block 32"
TEXTS, TOKENS = 12, 256
# Our flags, and the number and length of the texts that are scored. LiteRT's int16 kernels take
# most of a minute for each text.
CASES = {
    f"--data TEXT {INT4}": (TEXTS, TOKENS),
    f"--data TEXT {INT4} --max-size 92MB": (TEXTS, TOKENS),
    f"--data TEXT {INT4} --max-size 105MB": (TEXTS, TOKENS),
    INT4: (TEXTS, TOKENS),
    "--data TEXT --samples 28 --activations int16": (2, 512),
    "--data TEXT --activations int16 --weights int4": (3, 512),
}
LLAMA_CASES = ["--pure Q4_0", "Q4_0", "Q4_K_M"]
# About as many tokens as qcast reads.
MATRIX_CHUNKS = 24


def export_bundle(bench: Workbench) -> Path:
    def write(folder: Path) -> None:
        text = bench.corpus.data("wikitext2") / "evaluation.txt"
        script = GUESTS / "export_bundle.py"
        run(environments.python("torch"), script, sources.SMOLLM2.path(), text, folder)

    return bench.corpus.find("models/smollm2-bundle", write, is_folder=True)


def write_gguf(path: Path) -> None:
    with tarfile.open(sources.LLAMA_SOURCE.path()) as archive:
        archive.extractall(path.parent)
    (script,) = path.parent.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py")
    checkpoint = sources.SMOLLM2.path()
    run(environments.python("torch"), script, checkpoint, "--outtype=f32", "--outfile", path)


def cells(result: Path, rise: float, divergence: float, *steps: Usage) -> list[str]:
    quality = [f"{result.stat().st_size / 1e6:.1f}", f"{rise:+.1%}", f"{divergence:.3f}"]
    seconds, peak = sum(one.cpu_seconds for one in steps), max(one.peak_mb for one in steps)
    return [*quality, f"{seconds:.0f}", f"{peak:.0f}"]


def qcast_rows(bench: Workbench, data: Path) -> Iterator[list[str]]:
    folder, result = export_bundle(bench), bench.new_folder() / "result.litertlm"
    source, tokens = folder / "model.litertlm", np.load(folder / "evaluation.npy")
    for case, (count, length) in CASES.items():
        note(f"qcast: smollm2 {case}")
        flags = [data / "calibration.txt" if word == "TEXT" else word for word in case.split()]
        usage = run(PROGRAM, source, *flags, "-o", result)
        texts = tokens[: count * length].reshape(count, length)
        rise, divergence = in_litert(language_judge.score, source, result, texts)
        yield [f"`{case}`", *cells(result, rise, divergence, usage)]


def llama_rows(bench: Workbench, data: Path, programs: Path) -> Iterator[list[str]]:
    def llama(program: str, model: Path, *arguments: object) -> Usage:
        return run(programs / f"llama-{program}", "-m", model, "-t", len(CORES), *arguments)

    source, folder = bench.corpus.find("models/smollm2.gguf", write_gguf), bench.new_folder()
    matrix, logits, result = (folder / name for name in ("matrix.gguf", "logits", "result.gguf"))
    text = data / "calibration.txt"
    fitting = llama("imatrix", source, "-f", text, "--chunks", MATRIX_CHUNKS, "-o", matrix)
    method = ["-c", TOKENS, "--chunks", TEXTS, "--kl-divergence-base", logits]
    llama("perplexity", source, "-f", data / "evaluation.txt", *method)
    for case in LLAMA_CASES:
        note(f"llama.cpp: smollm2 {case}")
        *flags, kind = case.split()
        quantize = [programs / "llama-quantize", "--imatrix", matrix, *flags]
        usage = run(*quantize, source, result, kind, len(CORES))
        verdict = llama("perplexity", result, *method, "--kl-divergence")
        ratio, divergence = (
            float(re.findall(rf"Mean +{name} *: *([\d.]+)", verdict.log + verdict.output)[-1])
            for name in (r"PPL\(Q\)/PPL\(base\)", "KLD")
        )
        yield [f"llama.cpp `{case}`", *cells(result, ratio - 1, divergence, fitting, usage)]


def measure(bench: Workbench) -> Figures:
    if bench.chosen and "smollm2" not in bench.chosen:
        raise Skip("its model is smollm2")
    programs = environments.llama_programs() if "llama" in bench.peers else None
    data = bench.corpus.data("wikitext2")
    rows = [*qcast_rows(bench, data), *(llama_rows(bench, data, programs) if programs else [])]
    return {"llama": table(["Flags", "MB", "Perplexity", "KL", "CPU seconds", "Peak, MB"], rows)}
