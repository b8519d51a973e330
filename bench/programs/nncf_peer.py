"""Quantizes a .tflite with NNCF at its best settings, and prints each output's SQNR as JSON.

    nncf_peer.py MODEL CALIBRATION.npz EVALUATION.npz

OpenVINO reads the model, and runs both forms of it.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

# Or they send telemetry.
os.environ.update(NNCF_CI="1", OPENVINO_TELEMETRY_OPTOUT="1", CI="true")

import nncf
import numpy as np
import openvino
from nncf.quantization import advanced_parameters, range_estimator


def read_samples(path: str, model: Any) -> list[list[np.ndarray]]:
    shapes = [
        [max(size.get_min_length(), 1) for size in port.partial_shape] for port in model.inputs
    ]
    return [
        [value.reshape(shape) for value, shape in zip(sample, shapes, strict=True)]
        for sample in zip(*np.load(path).values(), strict=True)
    ]


def run(model: Any, samples: list[list[np.ndarray]]) -> list[np.ndarray]:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(model, "CPU", settings)
    results = [compiled(sample).to_tuple() for sample in samples]
    return [np.array(output, float) for output in zip(*results, strict=True)]


def main() -> None:
    path, calibration, evaluation = sys.argv[1:]
    model = openvino.Core().read_model(path)
    fitted, unseen = (read_samples(file, model) for file in (calibration, evaluation))
    model.reshape({port: value.shape for port, value in zip(model.inputs, unseen[0], strict=True)})
    expected = run(model, unseen)
    # Without those instructions OpenVINO's sums overflow, unless the weights give up a bit.
    has_dot_products = "vnni" in Path("/proc/cpuinfo").read_text()
    fixes = advanced_parameters.OverflowFix
    quantized = nncf.quantize(
        model,
        nncf.Dataset(fitted),
        subset_size=len(fitted),
        preset=nncf.QuantizationPreset.MIXED,
        fast_bias_correction=False,
        advanced_parameters=advanced_parameters.AdvancedQuantizationParameters(
            overflow_fix=fixes.DISABLE if has_dot_products else fixes.ENABLE,
            activations_range_estimator_params=range_estimator.RangeEstimatorParametersSet.HISTOGRAM,
        ),
    )
    pairs = zip(expected, run(quantized, unseen), strict=True)
    print(json.dumps([10 * np.log10(np.sum(a**2) / np.sum((a - b) ** 2)) for a, b in pairs]))


if __name__ == "__main__":
    main()
