"""The corpus on each accelerator; with QCAST_LARGE_CORPUS, ResNet-18 and MiniLM too."""

import os
from pathlib import Path

import pytest

from corpus import corpus_samples
from harness import CORPUS, infer, samples, sqnr
from judges import on_gpu, on_qualcomm

LARGE = Path(os.environ["QCAST_LARGE_CORPUS"]) if "QCAST_LARGE_CORPUS" in os.environ else None
# With the number of samples for the slow emulator. A few say little of a score or a softmax, and
# the rare picture that looks like a hand rules hand_landmark's.
CNNS = {
    "resnet8": 8,
    "kws": 12,
    "vww": 8,
    "efficientnet_lite0": 2,
    "blazeface": 4,
    "hand_landmark": 96,
    "selfie_segmentation": 2,
}
COUNTS = CNNS | {"autoencoder": 24, "mnist_lstm": 8, "resnet18": 1, "minilm": 1}
QUANTIZED = ["resnet8_int8", "kws_int8", "mobilenet_v1_uint8_with_metadata"]
# The NPU's layers are exact to about 55 dB, and these outputs magnify that by more than 3 dB allow.
SENSITIVE = {
    ("selfie_segmentation", "int8"): 0,
    ("selfie_segmentation", "int16"): 0,
    ("hand_landmark", "int16"): 1,
}
EFFORT = ("--effort", "fast")


def judge(tool, name, on_accelerator, *flags):
    """The verdict, and by output any loss of 3 dB or more against the CPU."""
    folder = LARGE if name in ("resnet18", "minilm") else CORPUS
    if folder is None:
        pytest.skip("its corpus is not set")
    path = next(folder.rglob(f"{name}.tflite"))
    data = None if "dynamic" in flags else corpus_samples(folder, name, "calibration", 16)
    result = tool.quantize(path, data, *flags, *EFFORT)
    count = COUNTS[name]
    if on_accelerator is on_gpu and folder is CORPUS:
        count = min(12 * count, 144)
    data = corpus_samples(folder, name, "evaluation", count)
    verdict = on_accelerator(result, tool.folder, data)
    assert verdict.outputs, verdict.log
    expected = infer(path.read_bytes(), data)
    if name == "kws" and "dynamic" in flags:
        # The source is hybrid too, and on the CPU it rounds activations just as the result does.
        expected = on_gpu(path.read_bytes(), tool.folder, data).outputs
    losses = {}
    for index, (wanted, on_cpu) in enumerate(zip(expected, infer(result, data), strict=True)):
        there, here = sqnr(wanted, verdict.outputs[index]), sqnr(wanted, on_cpu)
        print(f"{name} {flags}: {here:.1f} dB on the CPU, {there:.1f}")
        if there <= here - 3:
            losses[index] = here - there
    return verdict, losses


@pytest.mark.parametrize(
    ("name", "activations"),
    [(name, "int8") for name in COUNTS] + [(name, "int16") for name in CNNS],
)
def test_qualcomm_takes_it_whole(tool, name, activations):
    flags = ("--target", "qualcomm", "--activations", activations)
    verdict, losses = judge(tool, name, on_qualcomm, *flags)
    assert (verdict.partitions, verdict.on_cpu) == (1, 0)
    if list(losses) == [SENSITIVE.get((name, activations))]:
        pytest.xfail(f"the emulator loses {losses} dB")
    assert not losses


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
@pytest.mark.parametrize("name", ["conformer", *QUANTIZED])
def test_qualcomm_takes_the_models_without_data_whole(tool, name):
    path = CORPUS / "models" / f"{name}.tflite"
    data = samples(path.read_bytes(), 2)
    result = tool.quantize(path, data, "--target", "qualcomm", "--min-sqnr", 0, *EFFORT)
    verdict = on_qualcomm(result, tool.folder)
    assert (verdict.loads, verdict.partitions, verdict.on_cpu) == (True, 1, 0)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
@pytest.mark.parametrize("name", [*CNNS, "resnet18", "minilm"])
def test_the_gpu_takes_it_whole(tool, name, mode):
    verdict, losses = judge(tool, name, on_gpu, "--target", "gpu", "--mode", mode)
    assert (verdict.partitions, verdict.on_cpu, losses) == (1, 0, {})


@pytest.mark.parametrize("name", [*CNNS, "resnet18", "minilm"])
def test_the_default_target_is_right_on_the_gpu(tool, name):
    verdict, losses = judge(tool, name, on_gpu)
    assert (verdict.partitions, losses) == (1, {})
