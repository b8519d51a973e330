"""Data that would be misread: an open or doubled scale, flags that do nothing, unlike ranges."""

import json
import stat

import numpy as np
import pytest
from PIL import Image

from builder import new_graph
from harness import EXAMPLE, RAW, call, load, quantized_range, samples
from models import identity, small_cnn, with_metadata

MODEL, PIXELS = EXAMPLE / "model.tflite", EXAMPLE / "calibration.npz"


@pytest.fixture(params=["pictures", "array", "files", "raw"])
def pixels(request, tool, random):
    """The flags for four 8 x 8 pictures in each form."""
    values = random.integers(0, 256, (4, 8, 8, 3), np.uint8)
    (folder := tool.folder / "pixels").mkdir()
    if request.param == "array":
        return tool.data({"image": values})
    if request.param == "raw":
        values.tofile(folder / "all.bin")
        return ["--data", folder / "all.bin", "--raw-type", "uint8"]
    for index, picture in enumerate(values):
        if request.param == "files":
            np.save(folder / f"{index}.npy", picture)
        else:
            Image.fromarray(picture).save(folder / f"{index}.png")
    return ["--data", folder]


def test_pixels_need_a_scale(tool, random, pixels):
    model = tool.save(small_cnn(random))
    out = ["-o", tool.output]
    for command in (
        [model, *out],
        ["calibrate", model, *out],
        ["run", model, *out],
        ["compare", model, model],
    ):
        message = call(*command, *pixels, status=1).stderr
        for choice in (
            "--std 255 ",
            "--mean 127.5 --std 127.5",
            "--mean 123.675,",
            "--std 1 for raw",
        ):
            assert choice in message
        assert not tool.output.exists()
    assert "samples span 0 to 255" in tool.quantize(model, None, *pixels, *RAW).text
    described = with_metadata(small_cnn(random), [127.5], [127.5])
    assert "samples span -1 to 1" in tool.quantize(described, None, *pixels).text


def test_labels_show_which_scale_fits(tool):
    labels = ["--labels", EXAMPLE / "evaluation_labels.npy"]
    assert "The labels fit --std 255 best" in tool.refusal(
        MODEL, EXAMPLE / "evaluation.npz", *labels
    )


@pytest.mark.parametrize(
    ("low", "high", "flags"),
    [
        (0, 1, ["--std", 255]),
        (-1, 1, ["--mean", 127.5, "--std", 127.5]),
        (-2, 2.6, ["--mean", 124, "--std", 58]),
    ],
)
def test_data_is_not_scaled_twice(tool, random, low, high, flags):
    model = small_cnn(random)
    assert "scaled already" in tool.refusal(model, samples(model, low=low, high=high), *flags)
    # Black frames at the start show nothing.
    frames = samples(model, 40, low=0, high=255)
    frames["image"][:20] = 0
    assert tool.quantize(model, frames, *flags).summary["samples"] == 40


def two_inputs():
    graph = new_graph()
    return graph.output(graph.op("ADD", [graph.input((1, 4)), graph.input((1, 4))], name="y"))


def test_each_input_may_have_its_own_scale(tool):
    data = {"x0": np.full((1, 4), 51, np.uint8), "x1": np.full((1, 4), 0.5)}
    assert "--std INPUT=255" in tool.refusal(two_inputs(), data, "--std", 255)
    assert tool.run(two_inputs(), data, "--std", "x0=255")["y"] == pytest.approx(0.7)
    assert "names 'x2'" in tool.refusal(two_inputs(), data, "--std", "x2=255", status=2)


@pytest.mark.parametrize("mode", ["static", "dynamic"])
def test_samples_that_are_all_the_same(tool, random, mode):
    model = small_cnn(random)
    for one in (np.zeros((1, 8, 8, 3)), samples(model, 1)["image"]):
        assert "never varies" in tool.refusal(model, {"image": one.repeat(20, 0)}, "--mode", mode)


def test_one_input_that_never_varies(tool, random):
    data = {"x0": random.normal(size=(20, 4)), "x1": np.zeros((20, 4))}
    assert "input 'x1' never varies" in tool.refusal(two_inputs(), data)
    pinned = tool.quantize(two_inputs(), data, "--input-range", "x1=0,2", "--io", "int8")
    assert quantized_range(pinned, "x1") == pytest.approx((0, 2))
    mask = tool.quantize(two_inputs(), data | {"x1": np.ones((20, 4))}, "--io", "int8")
    assert quantized_range(mask, "x1") == pytest.approx((0, 1))


@pytest.mark.parametrize(
    "flags",
    [
        ["--bgr"],
        ["--resize", "crop"],
        ["--sample-rate", 8000],
        ["--raw-type", "int8"],
        ["--columns", 1],
        ["--decimal", "comma"],
    ],
    ids=lambda flags: flags[0],
)
def test_a_flag_for_another_kind_of_file(tool, random, flags):
    model = small_cnn(random)
    assert f"{flags[0]} would do nothing" in tool.refusal(model, samples(model), *flags, status=2)


@pytest.mark.parametrize(
    "flags",
    [
        ["--std", 255],
        ["--mean", 1],
        ["--samples", 5],
        ["--bgr"],
        ["--keep-state"],
        ["--feed", "a=b"],
    ],
    ids=lambda flags: flags[0],
)
def test_a_data_flag_without_data(tool, flags):
    ranges = tool.calibrate(MODEL, PIXELS, "--std", 255, "--samples", 8)
    assert flags[0] in tool.refusal(MODEL, None, *flags, status=2)
    assert flags[0] in tool.refusal(MODEL, None, "--ranges", ranges, *flags, status=2)


def test_a_scale_for_ids(tool):
    message = tool.refusal(identity((1, 2), "int32"), {"x": [[1, 2]]}, "--std", 2, status=2)
    assert "would do nothing" in message


def shard(tool, name, *flags):
    path = tool.calibrate(
        MODEL, PIXELS, "--shard", name, *flags, name=f"{len(list(tool.folder.iterdir()))}.json"
    )
    return f"--ranges={path}"


def test_ranges_of_unlike_scalings_do_not_merge(tool):
    first = shard(tool, "0/2", "--std", 255)
    (scaling,) = json.loads((tool.folder / "0.json").read_text())["scaling"]
    assert (scaling["input"], scaling["std"]) == ("image", [255])
    message = tool.refusal(MODEL, None, first, shard(tool, "1/2", *RAW))
    assert "was read with --std 1 here, and with --std 255 before" in message
    alike = shard(tool, "1/2", "--mean", 0, "--std", 255)
    assert tool.quantize(MODEL, None, first, alike).summary["samples"] == 200
    assert "was read with" in tool.refusal(MODEL, EXAMPLE / "evaluation.npz", *RAW, first, alike)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["0/3", "2/3"], "shard 1/3 of 200 samples is missing"),
        (["1/2"], "shard 0/2 of 200 samples is missing"),
        (["0/2", "1/3", "2/3"], "shard 1/3 overlaps shard 0/2"),
        (["0/2", "1/2", "0/1"], "overlaps"),
        (["0/1", "0/1"], "given twice"),
        (["0/2", "3/4", "2/4"], None),
    ],
    ids=str,
)
def test_shards_cover_the_data_once(tool, names, words):
    flags = [shard(tool, name, "--std", 255) for name in names]
    if words:
        assert words in tool.refusal(MODEL, None, *flags)
    else:
        assert bytes(tool.quantize(MODEL, None, *flags)) == bytes(
            tool.quantize(MODEL, PIXELS, "--std", 255)
        )


def test_shards_of_different_data_do_not_complete_each_other(tool):
    flags = shard(tool, "0/2", "--std", 255), shard(tool, "1/2", "--std", 255, "--samples", 50)
    assert "is missing" in tool.refusal(MODEL, None, *flags)


@pytest.mark.parametrize(("classes", "count"), [(2, 100), (10, 100), (5, 40), (10, 50)])
def test_samples_do_not_fall_into_step_with_classes(tool, classes, count):
    taken = tool.run(identity((1,)), {"x": np.arange(1000)}, "--samples", count)["y"].astype(int)
    assert (taken * count // 1000).tolist() == list(range(count))
    shares = np.bincount(taken % classes, minlength=classes) * classes / count
    assert shares.min() > 0
    assert shares.max() < 2.5


def test_stored_samples_are_their_owners_alone(tool):
    reservoir = tool.folder / "ranges.reservoir.npz"
    for _ in range(2):
        tool.calibrate(MODEL, PIXELS, "--std", 255, "--samples", 8)
        assert stat.S_IMODE(reservoir.stat().st_mode) == 0o600
        reservoir.chmod(0o644)


@pytest.mark.parametrize("form", ["folder", "array"])
def test_results_name_no_folder_above_the_data(tool, random, form):
    (folder := tool.folder / "patients" / "ward 3").mkdir(parents=True)
    values = 1000 + random.normal(size=(30, 8))
    for index, row in enumerate(values):
        np.save(folder / f"{index}.npy", row)
    (folder / "broken.npy").symlink_to("gone")
    (folder / "stray.gif").touch()
    np.save(tool.folder / "all.npy", values)
    data, model = folder.parent if form == "folder" else tool.folder / "all.npy", identity((1, 8))
    report, flags = (
        tool.folder / "report.html",
        ["--skip-unreadable", "--io", "int8", "--min-sqnr", 0],
    )
    result = tool.quantize(model, data, "--report", report, *flags)
    changed = result.summary["check"]["changed_samples"]
    assert changed[0]["sample"].startswith("ward 3/" if form == "folder" else "sample ")
    compared = tool.compare(model, result, data, "--skip-unreadable")
    for text in (json.dumps(result.summary), report.read_text(), json.dumps(compared)):
        assert tool.folder.name not in text


@pytest.mark.parametrize(("mean", "deviation"), [(127.5, 127.5), (0, 255), (127, 128)])
def test_a_uint8_input_takes_the_raw_pixels_that_mediapipe_feeds(tool, random, mean, deviation):
    model = with_metadata(small_cnn(random), [mean] * 3, [deviation] * 3)
    dim = {"image": random.integers(90, 180, (32, 8, 8, 3), np.uint8)}
    result = tool.quantize(model, dim, "--io", "uint8")
    scale, zero_point = load(result).get_input_details()[0]["quantization"]
    assert scale == pytest.approx(1 / deviation, rel=1e-6)
    assert abs(zero_point - mean) <= 0.5
    assert "For MediaPipe, give --io uint8" in tool.quantize(model, dim, "--io", "int8").warnings


def test_no_uint8_input_has_a_mean_for_each_channel(tool, random):
    model = with_metadata(small_cnn(random), [124, 116, 104], [58])
    assert "no one scale and zero point" in tool.refusal(model, samples(model), "--io", "uint8")
