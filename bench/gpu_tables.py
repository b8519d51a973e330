"""Where real models' operators are placed, which needs no GPU, and gpu.py's times on one."""

import json
import os
import subprocess
from collections import Counter, defaultdict

import environments
from accuracy import CNNS
from common import PROGRAM, ROOT, Figures, Miss, Skip, table
from machine import has_gpu
from processes import run
from workbench import Workbench

MODELS = [*sorted(CNNS), "distilgpt2", "smollm2", "vit", "conformer"]
MODELS += ["distilbert", "minilm", "mnist_lstm"]


def placement(bench: Workbench) -> Figures:
    alike = defaultdict(list)
    for name in bench.chosen or MODELS:
        command = [PROGRAM, "inspect", bench.corpus.model(name), "--placement", "--json=-"]
        plan = json.loads(run(*command).output)
        left = Counter(one["type"] for one in plan["operators"] if one["device"] == "cpu")
        others = ", ".join(f"{count} `{kind}`" for kind, count in left.items())
        taken = f"All but {others}" if left else "All"
        share = f"{plan['gpu_macs'] / max(plan['macs'], 1):.0%}"
        alike[taken, share, str(len(plan["transfers"]))].append(name)
    header = ["Model", "Operators on the GPU", "Multiply-accumulates", "Transfers"]
    return {"placement": table(header, [[", ".join(v), *cells] for cells, v in alike.items()])}


def times(_: Workbench) -> Figures:
    if not has_gpu():
        raise Skip("there is no NVIDIA GPU here")
    settings = os.environ | {"PYTHONPATH": str(ROOT / "testdata"), "QCAST_PROGRAM": PROGRAM}
    command = [environments.python("torch"), ROOT / "bench" / "gpu.py"]
    done = subprocess.run(command, env=settings, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise Miss("gpu.py fails", {"gpu-times": done.stdout})
    return {"gpu-times": done.stdout}
