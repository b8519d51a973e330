"""The GPU's path from the command line, on the stand-in device of tests/gpu/."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

from builder import Graph, Value, new_graph, options
from corpus import corpus_samples
from harness import BUILTIN, CORPUS, PROGRAM, ROOT, call, closeness, infer, samples, sqnr
from models import dense, lstm, small_cnn
from operator_cases import CASES
from placement import check_placement, placement

BUILD = Path(PROGRAM).parent
CUDA_MODULE = BUILD / "libqcast_cuda.so"
USED = "Used the GPU: a stand-in for tests"

needs_corpus = pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
needs_no_gpu = pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="there is a GPU")
needs_module = pytest.mark.skipif(not CUDA_MODULE.exists(), reason="CUDA was not found")


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setenv("QCAST_GPU_MODULE", str(BUILD / "libqcast_test_gpu.so"))


@pytest.fixture
def cnn(random):
    graph = small_cnn(random)
    return graph, samples(graph)


def check_ranges(tool, model, data):
    """The stand-in takes the job, and its ranges are the CPU's to 0.1%."""
    files = {}
    for device in ("cpu", "gpu"):
        path = tool.folder / f"{device}.json"
        done = call("calibrate", tool.save(model), "-o", path, *tool.data(data), "--device", device)
        assert (USED in done.stdout) == (device == "gpu"), done.stderr
        files[device] = json.loads(path.read_text())["tensors"]
    for got, wanted in zip(files["gpu"], files["cpu"], strict=True):
        size = max(abs(wanted["min"]), abs(wanted["max"]))
        assert got == pytest.approx(wanted, abs=1e-3 * size)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_operator_matches_litert_on_either_device(tool, stand_in, case):
    data = samples(case.model, 3, **case.bounds)
    ours = tool.run(case.model, data, "--device", "gpu").values()
    for expected, actual in zip(infer(case.model, data, BUILTIN), ours, strict=True):
        assert actual.dtype == expected.dtype
        assert sqnr(expected, actual) > 100


def test_the_main_job_is_as_accurate(tool, stand_in, cnn):
    on_gpu, on_cpu = (tool.quantize(*cnn, "--device", device) for device in ("gpu", "cpu"))
    assert USED in on_gpu.text and USED not in on_cpu.text
    assert not on_gpu.warnings
    graph, data = cnn
    assert closeness(graph, on_gpu, data) == pytest.approx(closeness(graph, on_cpu, data), abs=1)
    # Without calibration, only the Hessians are left for it.
    assert USED in tool.quantize(*cnn, "--device", "gpu", "--mode", "weight-only").text


def test_each_sample_has_its_own_recurrent_state(tool, stand_in, random):
    graph = lstm(random, (1, 5, 7), 12)
    x = graph.op("TANH", [Value(graph.proto.outputs.pop(), (1, 5, 12))])
    graph.output(dense(graph, x, random, 4))
    check_ranges(tool, graph, samples(graph, 140))


def test_a_composite_does_not_keep_what_follows_it_on_the_cpu(tool, stand_in, random):
    graph = new_graph()
    body = Graph(graph.model)
    body.output(body.op("TANH", [body.input((64, 256))]))
    table = options("StableHLOComposite", name="test.tanh", decompositionSubgraphIndex=1)
    table.compositeAttributes = [0, 0, 0, 36, 1]  # An empty map, as a FlexBuffer.
    x = graph.op("STABLEHLO_COMPOSITE", [graph.input((64, 256))], table=table)
    graph.output(dense(graph, x, random, 256))
    assert placement(tool.save(graph))["operators"][-1]["device"] == "gpu"
    check_ranges(tool, graph, samples(graph, 3))


def test_state_that_carries_over_stays_on_the_cpu(tool, stand_in, cnn):
    result = tool.quantize(*cnn, "--device", "gpu", "--keep-state")
    assert "each sample depends on the one before" in result.warnings
    assert USED not in result.text


def test_auto_leaves_a_small_job_to_the_cpu(tool, stand_in, cnn):
    result = tool.quantize(*cnn)
    assert USED not in result.text and not result.warnings


def test_a_wrong_device_is_an_error_when_it_was_asked_for(tool, stand_in, cnn, monkeypatch):
    monkeypatch.setenv("QCAST_TEST_GPU_FAULT", "wrong")
    assert "disagrees with the CPU on the values of 'first'" in tool.refusal(*cnn, "--device=gpu")


def test_a_module_that_does_not_load_is_an_error(tool, cnn, monkeypatch):
    monkeypatch.setenv("QCAST_GPU_MODULE", str(tool.folder / "missing.so"))
    assert "cannot load its back end" in tool.refusal(*cnn, "--device", "gpu")


@needs_no_gpu
def test_no_gpu_is_a_clear_error(tool, cnn):
    assert "no NVIDIA driver. Use --device cpu." in tool.refusal(*cnn, "--device", "gpu")


@needs_no_gpu
@needs_module
def test_the_cuda_module_loads_and_finds_no_driver(tool, cnn, monkeypatch):
    monkeypatch.setenv("QCAST_GPU_MODULE", str(CUDA_MODULE))
    assert "the NVIDIA driver is missing, or too old" in tool.refusal(*cnn, "--device", "gpu")


@needs_module
@pytest.mark.parametrize("part", ["graph", "cnn", "engines_precompiled"])
def test_a_broken_part_of_cudnn_is_an_error_and_no_abort(tool, cnn, monkeypatch, part):
    (library := tool.folder / f"libcudnn_{part}.so.9").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tool.folder))
    monkeypatch.setenv("QCAST_GPU_MODULE", str(CUDA_MODULE))
    assert f"cannot load its back end: {library}" in tool.refusal(*cnn, "--device", "gpu")


@needs_module
def test_the_installed_cuda_module_finds_its_libraries_without_the_loaders_cache(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path], check=True)
    command = ["ld.so", "--inhibit-cache", "--list", tmp_path / "lib" / CUDA_MODULE.name]
    found = subprocess.check_output(command, text=True, env={"PATH": os.environ["PATH"]})
    assert "libcudnn_cnn.so.9 => /" in found and "not found" not in found


def machine_code(content):
    """The compute capabilities for which nvcc's fat binaries in a file hold machine code."""
    for found in re.finditer(b"\x50\xed\x55\xba\x01\x00\x10\x00", content):
        place = found.start() + 16
        end = place + struct.unpack_from("<Q", content, found.end())[0]
        while place < end <= len(content):
            kind, header, size, capability = struct.unpack_from("<HxxIQ12xI", content, place)
            if kind == 2:
                yield capability
            place += header + size


@needs_module
def test_the_cuda_module_has_code_for_turing_ampere_and_hopper():
    assert {75, 80, 90} <= set(machine_code(CUDA_MODULE.read_bytes()))


def test_the_program_links_no_cuda_library():
    libraries = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert "libdnnl" in libraries and "libcu" not in libraries


def test_compare_refuses_the_gpu(tool, stand_in, cnn):
    model = tool.save(cnn[0])
    done = call("compare", model, model, *tool.data(cnn[1]), "--device", "gpu", status=2)
    assert "compare does not run on the GPU" in done.stderr


def test_inspect_shows_costs_devices_and_transfers(tool, random):
    graph = new_graph()
    x = dense(graph, graph.input((64, 256)), random, 256, name="wide")
    graph.output(graph.op("CUMSUM", [x, 1], table=options("Cumsum"), name="sums"))
    result = placement(tool.save(graph))
    assert [(op["device"], op["obstacle"]) for op in result["operators"]] == [
        ("gpu", None),
        ("cpu", "the GPU has no such kernel"),
    ]
    assert [(t["name"], t["to"], t["bytes"]) for t in result["transfers"]] == [
        ("x0", "gpu", 65536),
        ("wide", "cpu", 65536),
    ]
    parts = [op[op["device"] + "_seconds"] for op in result["operators"]]
    assert result["seconds"] == pytest.approx(
        sum(parts) + sum(t["seconds"] for t in result["transfers"])
    )
    text = call("inspect", tool.save(graph), "--placement").stdout
    assert "1 of 2 operators, with 100.00% of the multiply-accumulates" in text
    assert "to cpu" in text and "sums: the GPU has no such kernel" in text


def test_the_benchmark_runs(tmp_path, stand_in):
    command = [sys.executable, ROOT / "bench/gpu.py", "--tiny"]
    settings = os.environ | {"PYTHONPATH": str(ROOT / "testdata"), "QCAST_PROGRAM": str(PROGRAM)}
    done = subprocess.run(command, capture_output=True, text=True, env=settings, check=True)
    assert "| resnet18 |" in done.stdout and "| vit_b_16 |" in done.stdout


NETWORKS = ["autoencoder", "blazeface", "conformer", "efficientnet_lite0", "hand_landmark"]
NETWORKS += ["kws", "resnet8", "selfie_segmentation", "vww"]


@needs_corpus
@pytest.mark.parametrize("name", NETWORKS)
def test_real_networks_go_to_the_gpu(name):
    check_placement(CORPUS / "models" / f"{name}.tflite")


@needs_corpus
@pytest.mark.parametrize("name", ["blazeface", "kws", "mnist_lstm", "selfie_segmentation"])
def test_real_networks_have_the_cpus_ranges(tool, stand_in, name):
    data = corpus_samples(CORPUS, name, "calibration", 3)
    check_ranges(tool, CORPUS / "models" / f"{name}.tflite", data)
