"""Exports a language model as a float model.litertlm, and a text's tokens as evaluation.npy.

export_bundle.py CHECKPOINT TEXT FOLDER
"""

import importlib
import os
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

EXPORTERS = "litert_torch.generative.export_hf"


def import_exporter() -> Any:
    """litert-torch 0.10 cannot be imported beside `kernels`, and one model needs TensorFlow."""
    os.environ["USE_HUB_KERNELS"] = "0"
    left_out: dict[str, Any] = {
        "kernels": None,
        f"{EXPORTERS}.model_ext.bonsai_flux2.bonsai_flux2": MagicMock(),
    }
    sys.modules.update(left_out)
    return importlib.import_module(f"{EXPORTERS}.export").export


def main() -> None:
    checkpoint, text, folder = sys.argv[1:]
    export = import_exporter()
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(checkpoint).encode(Path(text).read_text("utf-8"))
    np.save(Path(folder, "evaluation.npy"), np.array(tokens, np.int32))
    export(checkpoint, folder, prefill_lengths=[128], cache_length=512, quantization_recipe="none")


if __name__ == "__main__":
    main()
