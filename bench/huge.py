"""Quantizes a generated model too large for a flatbuffer, and runs the result in LiteRT."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from common import PROGRAM, ROOT, Figures, Miss, table
from processes import in_litert, run

sys.path.append(str(ROOT / "testdata"))
import builder

WIDTH, TOKENS, HEADER_BYTES, ROWS_AT_ONCE = 4096, 8, 1 << 20, 1024
# The table alone is larger than the memory that a job may take.
VOCABULARY = 72 * ROWS_AT_ONCE
GIGABYTES, MOST_MB = 5, 1000
JOBS = [
    "--effort fast",
    "--weights int4 --block 32 --effort fast",
    "--weights int4 --block 32",
    "--mode fp16",
]


def generate(path: Path, gigabytes: float) -> None:
    """A language model: a tied table around residual dense layers."""
    graph, random = builder.new_graph(), np.random.default_rng(0)
    with path.open("wb") as file:
        file.seek(HEADER_BYTES)

        def matrix(rows: int) -> builder.Value:
            buffer = schema.BufferT()
            buffer.offset, buffer.size = file.tell(), 4 * rows * WIDTH
            for _ in range(rows // ROWS_AT_ONCE):
                file.write(((random.random((ROWS_AT_ONCE, WIDTH), np.float32) - 0.5) / 128).data)
            value = graph.tensor((rows, WIDTH))
            graph[value].buffer = len(graph.model.proto.buffers)
            graph.model.proto.buffers.append(buffer)
            return value

        embeddings = matrix(VOCABULARY)
        x = graph.op(
            "EMBEDDING_LOOKUP", [graph.input((TOKENS,), "int32"), embeddings], (TOKENS, WIDTH)
        )
        while file.tell() < gigabytes * 1e9:
            y = graph.op("MUL", [x, random.uniform(0.5, 1.5, WIDTH)])
            x = graph.op("ADD", [x, graph.dense(y, matrix(WIDTH))])
        file.seek(0)
        file.write(bytes(graph.output(graph.dense(x, embeddings))))


def logits(model: Path) -> np.ndarray:
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()
    interpreter.set_tensor(
        interpreter.get_input_details()[0]["index"], np.arange(TOKENS, dtype="i")
    )
    interpreter.invoke()
    return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


def measure(scratch: Path) -> Figures:
    rows, peaks = [], []
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        model, result = Path(folder, "float.tflite"), Path(folder, "result.tflite")
        generate(model, GIGABYTES)
        expected = in_litert(logits, model)
        for flags in JOBS:
            usage = run(PROGRAM, model, "-o", result, *flags.split())
            noise = expected - in_litert(logits, result)
            sqnr = 10 * np.log10(np.sum(expected**2) / np.sum(noise**2))
            cells = [f"{result.stat().st_size / 1e9:.2f}", f"{usage.seconds:.0f}"]
            rows.append([f"`{flags}`", *cells, f"{usage.peak_mb:.0f}", f"{sqnr:.1f}"])
            peaks.append(usage.peak_mb)
    header = ["Flags", "Result, GB", "Seconds", "Peak, MB", "SQNR in LiteRT, dB"]
    figures = {"huge": table(header, rows)}
    if max(peaks) >= MOST_MB:
        raise Miss("a job took over 1 GB", figures)
    return figures
