"""Scores a quantized model against the float one, with LiteRT and nothing of qcast."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from processes import cores, in_litert
from runner import Runner, count
from subject import Subject

CASTS = schema.BuiltinOperator.QUANTIZE, schema.BuiltinOperator.DEQUANTIZE


@dataclass(frozen=True)
class Score:
    sqnr: list[float]  # Of each output, in dB.
    top1: list[float]  # Of the float model and the quantized one. Empty without labels.
    size: float  # As a share of the float model's, and
    speed: float  # as a multiple of it.
    float_operators: int


def count_float_operators(path: Path) -> int:
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    return sum(
        any(graph.tensors[i].type == schema.TensorType.FLOAT32 for i in operator.outputs)
        for graph in model.subgraphs
        for operator in graph.operators
        if codes[operator.opcodeIndex] not in CASTS
    )


def compare(subject: Subject, quantized: Path) -> Score:
    samples, source, result = subject.evaluation(), Runner(subject.model), Runner(quantized)
    energies, classes = [], []
    for row in range(count(samples)):
        pairs = list(zip(source.run(samples, row), result.run(samples, row), strict=True))
        energies.append([(np.sum(a**2), np.sum((a - b) ** 2)) for a, b in pairs])
        classes.append([scores.argmax() for scores in pairs[0]])
    signal, noise = np.sum(energies, axis=0).clip(1e-30).T
    top1 = (np.transpose(classes) == subject.labels()).mean(1).tolist() if subject.labelled else []
    return Score(
        (10 * np.log10(signal / noise)).tolist(),
        top1,
        quantized.stat().st_size / subject.model.stat().st_size,
        float(np.median(source.times) / np.median(result.times)),
        count_float_operators(quantized),
    )


def score(subject: Subject, quantized: Path) -> Score:
    with cores(1):
        return in_litert(compare, subject, quantized)
