"""Spectrograms stay precise, and each recording of a stream starts afresh."""

import numpy as np
import pytest
import soundfile

from builder import RELU, VALID, new_graph
from harness import NO_FLOOR, closeness, float_operators, float_weights, infer, samples
from models import dense, lstm

FRAMES, WINDOW, BINS, BANDS = 4, 64, 33, 16


def keyword_spotter(random, transform):
    graph = new_graph()
    wave = graph.input((1, FRAMES * WINDOW))
    shape = (1, FRAMES, 1, BINS)
    frames = graph.op("RESHAPE", [wave, [1, FRAMES, 1, WINDOW]], (*shape[:3], WINDOW))
    frames = graph.op("MUL", [frames, np.hanning(WINDOW)])
    if transform == "fft":
        spectrum = graph.op("RFFT2D", [frames, [1, WINDOW]], shape, dtype="complex64")
        size = graph.op("COMPLEX_ABS", [spectrum])
        power = graph.op("MUL", [size, size])
    else:
        angles = 2 * np.pi * np.outer(np.arange(BINS), np.arange(WINDOW)) / WINDOW
        parts = [
            graph.conv(frames, part(angles)[:, None, None], np.zeros(BINS), padding=VALID)
            for part in (np.cos, np.sin)
        ]
        power = graph.op("ADD", [graph.op("MUL", [part, part]) for part in parts])
    bands = np.maximum(2 - abs(np.arange(BINS) - 2 * np.arange(1, BANDS + 1)[:, None]), 0)
    x = graph.op("LOG", [graph.dense(power, bands / 2, np.full(BANDS, 1e-9), activation=RELU)])
    x = graph.op("RESHAPE", [x, [1, FRAMES * BANDS]], (1, FRAMES * BANDS))
    return graph.output(dense(graph, dense(graph, x, random, 32, activation=RELU), random, 32))


def tones(count, seed):
    """From loud to 60 dB quieter, over a little noise."""
    random = np.random.default_rng(seed)
    phases = random.uniform(0.2, 3, (count, 1, 1)) * np.arange(FRAMES * WINDOW)
    waves = np.sin(phases) + 1e-3 * random.normal(size=phases.shape)
    return {"x": (waves * 10 ** random.uniform(-3, 0, (count, 1, 1))).astype("f4")}


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
@pytest.mark.parametrize(("transform", "layers"), [("fft", 1), ("convolutions", 3)])
def test_a_front_end_is_precise_up_to_its_logarithm(tool, random, transform, layers, mode):
    graph = keyword_spotter(random, transform)
    result = tool.quantize(graph, tones(100, 0), "--mode", mode, "--effort", "fast", *NO_FLOOR)
    assert len(float_weights(result)) == layers
    assert closeness(graph, result, tones(50, 1)) > 30
    if mode == "static":
        assert float_operators(result)["FULLY_CONNECTED"] == 1
        assert "front end" in result.text


def test_a_logarithm_behind_a_network_makes_no_front_end(tool, random):
    graph = new_graph()
    x = dense(graph, graph.input((1, 40)), random, 40, activation=RELU)
    x = dense(graph, x, random, 40)
    graph.output(graph.op("LOG", [graph.op("ADD", [graph.op("MUL", [x, x]), 1.0])]))
    assert not float_weights(tool.quantize(graph, samples(graph), *NO_FLOOR))


def running_sum():
    graph = new_graph()
    x, total = graph.input((1, 4), name="x"), graph.input((1, 4), name="total")
    return graph.output(graph.op("ADD", [x, total], name="sum"))


@pytest.mark.parametrize("layout", ["sounds", "arrays", "flags", "folders"])
def test_each_recording_starts_from_fresh_state(tool, random, layout):
    recordings = [random.integers(-99, 99, (steps, 1, 4)).astype("f4") / 128 for steps in (3, 1, 5)]
    (folder := tool.folder / "recordings").mkdir()
    for index, steps in enumerate(recordings):
        if layout == "sounds":
            # What is left over is less than a window.
            soundfile.write(folder / f"{index}.wav", [*steps.ravel(), 0.5], 16000)
        elif layout == "folders":
            (folder / str(index)).mkdir()
            for step, values in enumerate(steps):
                np.save(folder / str(index) / f"{step}.npy", values)
        else:
            np.save(folder / f"{index}.npy", steps)
    paths = sorted(folder.iterdir()) if layout == "flags" else [folder]
    flags = [f"--data=x={path}" for path in paths]
    (sums,) = tool.run(running_sum(), None, *flags, "--feed", "sum=total").values()
    expected = np.concatenate([np.cumsum(steps, 0) for steps in recordings])
    assert np.array_equal(sums.ravel(), expected.ravel())


def test_recurrent_state_passes_only_within_a_recording(tool, random):
    graph = lstm(random, (1, 1, 4), 6)
    recordings = random.normal(size=(2, 5, 1, 1, 4)).astype("f4")
    flags = ["--keep-state"]
    for index, steps in enumerate(recordings):
        np.save(tool.folder / f"{index}.npy", steps)
        flags += ["--data", tool.folder / f"{index}.npy"]
    (actual,) = tool.run(graph, None, *flags).values()
    expected = [infer(graph, {"x": steps}, keep_state=True)[0] for steps in recordings]
    assert np.allclose(actual.ravel(), np.ravel(expected), atol=1e-5)
