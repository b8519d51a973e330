"""Installs each peer, and the exporter, in an environment of its own in the cache."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from common import CACHE, Skip, note

PACKAGES = {
    "aeq": ["ai-edge-quantizer==0.10.0", "ai-edge-litert==2.3.0"],
    "tf": ["tensorflow-cpu==2.22.1"],
    "nncf": ["nncf==3.4.0", "openvino==2026.5.1"],
    "torch": [
        "litert-torch==0.10.0",
        "litert-converter==0.5.0",
        "ai-edge-litert==2.3.0",
        "jax==0.10.2",
        "torch==2.14.1",
        "timm==1.0.32",
        "transformers==5.27.1",
        "efficientnet-lite-pytorch==0.1.0",
        "sentencepiece==0.2.3",
        "pydantic<2.12",  # Spares pip the search for one that suits xdsl.
    ],
}
# llama.cpp's converter imports it. It needs a newer typing-extensions than litert-torch's xdsl
# declares, so pip finds no solution for both at once.
AFTERWARDS = {"torch": ["mistral-common==1.13.1"]}
MODULES = {"aeq": "ai_edge_quantizer", "tf": "tensorflow", "nncf": "nncf", "torch": "litert_torch"}
LLAMA = "llama.cpp=9222=cpu*"


def installed(name: str, packages: Sequence[str], *commands: Sequence[str | Path]) -> Path:
    """Runs the commands, unless the environment already has just those packages."""
    folder, wanted = CACHE / "environments" / name, "\n".join(packages)
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        note(f"Installing {' '.join(packages)}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        settings = os.environ | {"CI": "true", "NNCF_CI": "1"}  # Or NNCF sends telemetry.
        for command in commands:
            subprocess.run(command, check=True, cwd=folder.parent, stdout=sys.stderr, env=settings)
        stamp.write_text(wanted)
    return folder / "bin"


def python(name: str) -> Path:
    create = [sys.executable, "-m", "venv", name]
    own = [f"{name}/bin/python", "-I"]
    first, later = PACKAGES[name], AFTERWARDS.get(name, [])
    installs = [[*own, "-m", "pip", "install", "--quiet", *step] for step in (first, later) if step]
    # Or a broken installation would pass for a peer that fails on every model.
    probe = [*own, "-c", f"import {MODULES[name]}"]
    return installed(name, [*first, *later], create, *installs, probe) / "python"


def llama_programs() -> Path:
    if not shutil.which("micromamba"):
        raise Skip("llama.cpp is installed with micromamba, which is not on the PATH")
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix=./llama", "-cconda-forge"]
    return installed("llama", [LLAMA], [*create, LLAMA])
