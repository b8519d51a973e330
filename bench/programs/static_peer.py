"""Quantizes a .tflite to int8 with ai-edge-quantizer or TensorFlow, at the tool's defaults.

    static_peer.py aeq|tf MODEL SAMPLES.npz [RESULT]

It prints the seconds that it took to read the samples and calibrate. Without RESULT it ends there.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Samples = list[dict[str, np.ndarray]]
# A peer's two steps: from samples to ranges, and from those to a model.
Steps = tuple[Callable[[Samples], Any], Callable[[Any], bytes]]


def ai_edge_quantizer(model: str) -> Steps:
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_quantizer import Quantizer, recipe

    signature = next(iter(Interpreter(model).get_signature_list()))
    tool = Quantizer(model, recipe.static_wi8_ai8())
    return (
        lambda samples: tool.calibrate({signature: samples}, num_threads=1),
        lambda ranges: tool.quantize(ranges, enable_progress_report=False).quantized_model,
    )


def tensorflow(model: str) -> Steps:
    """What TFLiteConverter does with the float .tflite that it has made."""
    from tensorflow.lite.python.convert import mlir_quantize
    from tensorflow.lite.python.optimize.calibrator import Calibrator, add_intermediate_tensors

    tool = Calibrator(add_intermediate_tensors(Path(model).read_bytes()))
    return (
        lambda samples: tool.calibrate(lambda: (list(sample.values()) for sample in samples)),
        mlir_quantize,
    )


def main() -> None:
    peer, model, data, *result = sys.argv[1:]
    calibrate, quantize = {"aeq": ai_edge_quantizer, "tf": tensorflow}[peer](model)
    start = time.perf_counter()
    columns = {name: np.split(array, len(array)) for name, array in np.load(data).items()}
    rows = zip(*columns.values(), strict=True)
    ranges = calibrate([dict(zip(columns, row, strict=True)) for row in rows])
    seconds = time.perf_counter() - start
    if result:
        Path(result[0]).write_bytes(quantize(ranges))
    print(f"\n{seconds}")


if __name__ == "__main__":
    main()
