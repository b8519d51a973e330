"""Qualcomm's compiler and emulator, and LiteRT's GPU accelerator on Mesa's software Vulkan.

scripts/check-phones installs them. None needs a phone.
"""

import ctypes
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.options import GpuOptions, HardwareAccelerator, Options
from flatbuffers import flexbuffers

from harness import ROOT, load, parse
from isolated import attempt

HOME = ROOT / "build-phones"
PACKAGES = next(HOME.glob("qnn/lib/python*/site-packages"))


@dataclass
class Verdict:
    log: str
    loads: bool = False
    partitions: int = 0
    on_cpu: int = 0  # Operators.
    outputs: list = field(default_factory=list)  # Real values, each over all samples.


def _codes(detail, value):
    scale, zero_point = detail["quantization"]
    if scale:
        limits = np.iinfo(detail["dtype"])
        value = np.clip(np.round(value / np.float32(scale)) + zero_point, limits.min, limits.max)
    return np.ascontiguousarray(value, detail["dtype"])


def _values(detail, codes):
    scale, zero_point = detail["quantization"]
    return (codes.astype(float) - zero_point) * scale if scale else codes


def on_qualcomm(model, folder, data=None):
    """Compiles for a Snapdragon 8 Gen 3. With data, it runs the one partition on the emulator."""
    source, compiled = folder / "source.tflite", folder / "compiled.tflite"
    source.write_bytes(bytes(model))
    litert = PACKAGES / "ai_edge_litert"
    flags = {
        "cmd": "apply",
        "model": source,
        "o": compiled,
        "libs": litert / "vendors/qualcomm/compiler",
        "soc_manufacturer": "Qualcomm",
        "soc_model": "SM8650",
    }
    done = subprocess.run(
        [litert / "tools/apply_plugin_main", *(f"--{k}={v}" for k, v in flags.items())],
        env=os.environ | {"LD_LIBRARY_PATH": str(PACKAGES / "onnxruntime_qnn")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    verdict = Verdict(done.stdout, loads=done.returncode == 0)
    pattern = r"selected (\d+) ops, from a total of (\d+) ops. resulted in (\d+)"
    for taken, total, partitions in re.findall(pattern, done.stdout):
        verdict.on_cpu += int(total) - int(taken)
        verdict.partitions += int(partitions)
    if data and verdict.loads and (verdict.partitions, verdict.on_cpu) == (1, 0):
        verdict.outputs = _emulate(model, compiled.read_bytes(), data, folder)
    return verdict


def _emulate(model, compiled, data, folder):
    (op,) = parse(compiled).subgraphs[0].operators
    options = flexbuffers.Loads(bytes(op.customOptions))
    start = options["bytecode_offset"]
    (folder / "bytecode").write_bytes(compiled[start : start + options["bytecode_size"]])
    interpreter = load(model)
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    def name(detail):
        return re.sub(r"[^A-Za-z0-9_]+", "_", detail["name"])

    np.savez(
        folder / "inputs.npz",
        **{name(d): _codes(d, x) for d, x in zip(inputs, data.values(), strict=True)},
    )
    np.savez(folder / "outputs.npz", **{name(d): np.zeros(d["shape"], d["dtype"]) for d in outputs})
    script = Path(__file__).with_name("emulator.py")
    subprocess.run(
        [HOME / "qnn/bin/python", script, options["name"]],
        cwd=folder,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        check=True,
    )
    with np.load(folder / "outputs.npz") as arrays:
        return [_values(detail, arrays[name(detail)]) for detail in outputs]


def _run_on_gpu(model, data, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    os.environ["VK_ICD_FILENAMES"] = str(next(HOME.glob("mesa/share/vulkan/icd.d/lvp_icd*")))
    ctypes.CDLL(str(HOME / "mesa/lib/libvulkan.so.1"))
    both = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    compiled = CompiledModel.from_buffer(
        model, options=Options(both, gpu_options=GpuOptions(enforce_f32=True))
    )
    if not data:
        return []
    interpreter, proto = load(model), parse(model)
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()

    key = next(iter(compiled.get_signature_list()))
    names = {detail["index"]: detail["name"] for detail in inputs + outputs}
    for signature in (proto.signatureDefs or [])[:1]:
        names |= {p.tensorIndex: p.name.decode() for p in signature.inputs + signature.outputs}

    def buffers(create, details):
        return {names[d["index"]]: create(key, names[d["index"]]) for d in details}

    given = buffers(compiled.create_input_buffer_by_name, inputs)
    results = buffers(compiled.create_output_buffer_by_name, outputs)
    rows = []
    for sample in zip(*data.values(), strict=True):
        for buffer, detail, value in zip(given.values(), inputs, sample, strict=True):
            buffer.write(_codes(detail, value))
        compiled.run_by_name(key, given, results)
        rows.append(
            [
                _values(d, buffer.read(int(np.prod(d["shape"])), d["dtype"]))
                for buffer, d in zip(results.values(), outputs, strict=True)
            ]
        )
    return [np.stack(column) for column in zip(*rows, strict=True)]


def on_gpu(model, folder, data=None):
    """Loads the model on the GPU, with the CPU beside it, and runs any data in float32."""
    outputs = attempt(_run_on_gpu, bytes(model), data, folder / "gpu.log", patience=600)
    log = (folder / "gpu.log").read_text(errors="replace")
    if isinstance(outputs, Exception):
        return Verdict(f"{log}\n{outputs}")
    left = re.findall(r"(\d+) operations will run on the CPU", log)
    # A subgraph has at most one, which starts again whenever its caller is prepared.
    partitions = min(
        log.count("Initializing WebGPU-based API from graph"),
        len(parse(model).subgraphs) - log.count("No operations will run on the GPU"),
    )
    return Verdict(log, True, partitions, sum(map(int, left)), outputs)


JUDGES = {"gpu": on_gpu, "qualcomm": on_qualcomm}
