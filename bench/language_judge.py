"""Scores a language model in LiteRT by llama-perplexity's method, through its cache."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from runner import Arrays, decode, encode

# The tokens of one prefill, and those at the end of each text that are decoded.
STEP = 128
HIDDEN = -1e30


def advance(signature: Any, text: np.ndarray, positions: np.ndarray, cache: Arrays) -> Any:
    """The cache passes as it is, so signatures with different scales get a bad score."""
    detail = signature.get_input_details()["mask"]
    is_later = np.arange(detail["shape"][-1]) > positions[:, None]
    mask = encode((HIDDEN * is_later).reshape(detail["shape"]), detail)
    return signature(tokens=text[positions][None], input_pos=positions, mask=mask, **cache)


def predictions(bundle: Path, texts: np.ndarray) -> Iterator[np.ndarray]:
    """The logarithms of the next token's probabilities, after each decoded token."""
    contents = bundle.read_bytes()
    model = Interpreter(model_content=contents[contents.index(b"TFL3") - 4 :], num_threads=1)
    prefill, step = map(model.get_signature_runner, (f"prefill_{STEP}", "decode"))
    *prefilled, decoded = np.arange(texts.shape[1], dtype=np.int32).reshape(-1, STEP)
    ports = {name: port for name, port in step.get_input_details().items() if "cache" in name}
    for text in texts:
        cache = {name: encode(np.zeros(port["shape"]), port) for name, port in ports.items()}
        for positions in prefilled:
            cache = advance(prefill, text, positions, cache)
        for position in decoded[:-1, None]:
            cache = advance(step, text, position, cache)
            logits = decode(cache.pop("logits").ravel(), step.get_output_details()["logits"])
            logits -= logits.max()
            yield logits - np.log(np.exp(logits).sum())


def score(source: Path, quantized: Path, texts: np.ndarray) -> tuple[float, float]:
    """The perplexity's rise, as a share, and the mean KL divergence."""
    following = texts[:, 1 - STEP :].ravel()
    steps = zip(following, predictions(source, texts), predictions(quantized, texts), strict=True)
    loss, divergence = np.mean([(p[t] - q[t], np.exp(p) @ (p - q)) for t, p, q in steps], axis=0)
    return float(np.expm1(loss)), float(divergence)
