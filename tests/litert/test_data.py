"""Samples as people save them, and the ranges file."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builder import Value, new_graph
from harness import (
    EXAMPLE,
    PROGRAM,
    RAW,
    ROOT,
    closeness,
    float_operators,
    quantized_range,
    samples,
    sqnr,
)
from models import identity, small_cnn


def fed(tool, model, data, *flags):
    return tool.run(model, data, *flags)["y"]


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "<i2", ">u2", "i4", "u4", ">i8", "u8", "f2", ">f4", "f8", "g", ">g", "?"]
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_arrays_of_any_type_and_order(tool, random, dtype, order):
    values = random.integers(0, 100, (5, 2, 3)).astype(dtype).copy(order)
    np.save(tool.folder / "data.npy", values)
    np.savez_compressed(tool.folder / "packed.npz", anything=values)
    for name in ("data.npy", "packed.npz"):
        assert np.array_equal(fed(tool, identity((1, 2, 3)), tool.folder / name, *RAW), values)


@pytest.mark.parametrize(
    ("model", "given", "result"),
    [
        ((1, 4, 2, 1), (6, 1, 4, 2, 1), (6, 4, 2, 1)),
        ((1, 4, 2, 1), (6, 4, 2), (6, 4, 2, 1)),
        ((-1, 4), (6, 4), (6, 4)),
        ((3, 4), (6, 3, 4), (6, 3, 4)),
        ((3, 4), (6, 4), (2, 3, 4)),
    ],
)
def test_samples_with_and_without_the_batch_axis(tool, random, model, given, result):
    values = random.normal(size=given).astype("float32")
    assert np.array_equal(fed(tool, identity(model), {"x": values}), values.reshape(result))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (np.ones((2, 3), "c8"), "'c8' is complex"),
        (np.array([[1], [2, 3]], object), "holds Python objects"),
        (np.zeros(3, "i4,f4"), "has named fields"),
        (np.zeros((2, 3), "M8[s]"), "'M8[s]' is not a plain number"),
    ],
)
def test_other_types_are_refused_unless_no_input_takes_them(tool, values, words):
    model = identity((1, 3))
    assert words in tool.refusal(model, {"x0": values})
    assert fed(tool, model, {"names": values, "x0": [[1, 2, 3]]}).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("name", ["data.npy", "data.npz"])
def test_a_column_major_array_larger_than_its_window(tool, name):
    values = np.zeros((3, 5, 600_000)).T
    values += np.arange(600_000).reshape(-1, 1, 1) * 16 + np.arange(15).reshape(5, 3)
    (np.save if name == "data.npy" else np.savez)(tool.folder / name, values)
    actual = fed(tool, identity((1, 5, 3)), tool.folder / name, "--samples", 6)
    rows = actual[:, 0, 0].astype(int) // 16
    assert (rows // 100_000).tolist() == list(range(6))
    assert np.array_equal(actual, values[rows])


def test_a_zip_that_expands_too_far_is_refused(tool):
    np.save(tool.folder / "x.npy", np.zeros((1 << 20, 1), "f4"))
    with zipfile.ZipFile(path := tool.folder / "data.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.write(tool.folder / "x.npy", "x.npy")
    assert "the limit is 1100 times" in tool.refusal(identity((1, 1)), path)
    np.savez_compressed(path, np.zeros((1 << 22, 1), "f4"))
    assert fed(tool, identity((1, 1)), path, "--samples", 1).tolist() == [[0]]


def test_raw_files(tool):
    model, values = identity((1, 2, 2)), np.arange(8).reshape(2, 2, 2)
    values.astype("f4").tofile(path := tool.folder / "all.bin")
    assert np.array_equal(fed(tool, model, path), values)
    assert "is read as 2 samples of float32" in tool.quantize(model, path).warnings
    (folder := tool.folder / "raw").mkdir()
    for index, sample in enumerate(values):
        sample.astype("u1").tofile(folder / f"{index}.bin")
    assert np.array_equal(fed(tool, model, folder, "--raw-type", "uint8", *RAW), values)
    assert "has 4 bytes, and a sample of shape [1, 2, 2] in float32 has 16" in tool.refusal(
        model, folder
    )
    values[0].astype("f4").tofile(folder / "0.bin")
    assert "the bytes of 4 samples" in tool.refusal(model, folder, "--raw-type", "uint8", *RAW)


def bytes_read(*arguments):
    with subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])


@pytest.mark.parametrize("name", ["data.npy", "data.npz"])
def test_a_shard_reads_only_its_share(tool, random, name):
    values = random.normal(size=(200, 10_000)).astype("float32")
    (np.save if name == "data.npy" else np.savez)(path := tool.folder / name, values)
    ranges, model = tool.folder / "ranges.json", tool.save(identity((1, 10_000)))
    count = bytes_read("calibrate", model, "--data", path, "--shard", "19/20", "-o", ranges)
    # The loader and the sanitizers read files of their own in every run.
    assert values.nbytes / 20 < count < bytes_read("--version") + values.nbytes / 12
    seen = json.loads(ranges.read_text())["tensors"][0]
    assert np.float32(seen["max"]) == values[190:].max()


def test_several_files_follow_each_other_and_samples_spread_over_all(tool):
    for name, start in (("a", 0), ("b", 50)):
        np.save(tool.folder / f"{name}.npy", np.arange(start, start + 50))
    flags = [
        "--data",
        tool.folder / "a.npy",
        "--data",
        f"x0={tool.folder / 'b.npy'}",
        "--samples",
        4,
    ]
    assert (fed(tool, identity((1,)), None, *flags) // 25).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "shape", [(1, 2, 2, 3), (1, 3, 2, 2)], ids=["channels last", "channels first"]
)
def test_mean_and_std_for_each_channel(tool, shape):
    values = fed(tool, identity(shape), {"x": np.full(shape, 10)}, "--mean", "-2,4,6", "--std", 2)
    assert np.moveaxis(values, shape.index(3), 0).reshape(3, -1).tolist() == [
        [6] * 4,
        [3] * 4,
        [2] * 4,
    ]


def test_a_quantized_input_takes_codes_or_values(tool):
    graph = identity((1, 4), "int8")
    for tensor in (0, 1):
        graph.quantized(Value(tensor, ()), 2.0, 10)
    assert fed(tool, graph, {"x": np.int8([[1, 3, 5, -128]])}).tolist() == [[1, 3, 5, -128]]
    assert fed(tool, graph, {"x": np.float32([[1, 3, 5, 999]])}).tolist() == [[10, 12, 12, 127]]


@pytest.mark.parametrize(
    ("mode", "extension"),
    [
        ("RGB", "jpg"),
        ("L", "JPEG"),
        ("CMYK", "jpg"),
        ("RGB", "png"),
        ("RGBA", "PNG"),
        ("P", "png"),
        ("L", "png"),
    ],
)
@pytest.mark.parametrize(
    "shape", [(1, 20, 30, 3), (1, 3, 90, 70), (1, 20, 30, 1), (1, 20, 30)], ids=str
)
def test_pictures_are_stretched_as_pillow_does(tool, random, mode, extension, shape):
    (tool.folder / "pictures" / "nested").mkdir(parents=True)
    paths = [tool.folder / "pictures" / f"{name}.{extension}" for name in ("a", "nested/b", "z")]
    for path, size in zip(paths, [(64, 48), (31, 77), (30, 20)], strict=True):
        coarse = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
        coarse.resize(size, Image.NEAREST).convert(mode).save(path)
    for stray in (".DS_Store", "._a.jpg", "notes.txt"):
        (tool.folder / "pictures" / stray).write_text("not a picture")
    is_planar = shape[1] == 3
    height, width = shape[2:] if is_planar else shape[1:3]
    pictures = (
        Image.open(path).convert("RGB").resize((width, height), Image.BILINEAR) for path in paths
    )
    expected = np.stack([picture.convert("RGB" if 3 in shape else "L") for picture in pictures])
    actual = fed(tool, identity(shape), tool.folder / "pictures", *RAW)
    assert sqnr(np.moveaxis(expected, 3, 1) if is_planar else expected, actual) > 40


def test_bad_data(tool, random):
    model, path = small_cnn(random), tool.folder / "data.npz"
    good = samples(model)["image"]
    message = tool.refusal(model, {"image": good.reshape(-1, 3, 8, 8)})
    assert "the shape [32, 3, 8, 8] does not fit input 'image'" in message
    assert "shape [N, 8, 8, 3]" in message
    assert "Name the arrays after the inputs" in tool.refusal(
        model, {"x": good, "labels": np.zeros(32)}
    )
    assert "not a plain number" in tool.refusal(model, {"image": np.array(["text"])})
    assert "is infinite" in tool.refusal(model, {"image": good * np.inf})
    assert "--mean and --std give 2 channels" in tool.refusal(
        model, {"image": good}, "--mean", "1,2"
    )
    assert "missing.npy: No such file" in tool.refusal(model, tool.folder / "missing.npy")

    np.savez(path, good)
    whole = path.read_bytes()
    for content, cause in (
        (whole[:-99], "truncated"),
        (whole[:999] + b"?" + whole[1000:], "CRC"),
        (b"1,2\n", "not a NumPy file"),
    ):
        path.write_bytes(content)
        assert cause in tool.refusal(model, path)
    np.save(path := tool.folder / "data.npy", good)
    path.write_bytes(path.read_bytes()[:-1])
    assert "truncated" in tool.refusal(model, path)
    assert "cannot" in tool.refusal(identity((1, 2), "int32"), {"x": [[1, 2.5]]})


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_bad_pictures(tool, random, extension):
    (folder := tool.folder / "pictures").mkdir()
    assert "holds no samples" in tool.refusal(small_cnn(random), folder)
    Image.fromarray(random.integers(0, 256, (99, 99, 3), np.uint8)).save(
        path := folder / f"cut.{extension}"
    )
    assert "does not take a picture" in tool.refusal(identity((1, 5)), folder)
    path.write_bytes(path.read_bytes()[:2000])
    assert f"cut.{extension}, input 'image': cannot decode" in tool.refusal(
        small_cnn(random), folder, *RAW
    )


def test_several_inputs_need_names_and_equal_counts(tool):
    graph = new_graph()
    graph.output(graph.op("SUB", [graph.input((1,)), graph.input((1,))], name="y"))
    assert fed(tool, graph, {"x1": [1], "labels": [7], "x0": [3]}).tolist() == [2]
    assert "no data for input 'x1'" in tool.refusal(graph, {"x0": [3]})
    assert "the same number" in tool.refusal(graph, {"x0": [3], "x1": [1, 2]})
    assert "which input" in tool.refusal(graph, {"x": [3]})


def test_ranges_and_shards_give_the_same_model(tool, random):
    model = small_cnn(random)
    data = samples(model, 300)
    direct = tool.quantize(model, data)
    whole = tool.calibrate(model, data)
    assert tool.quantize(model, None, "--ranges", whole) == direct
    shards = [
        f"--ranges={tool.calibrate(model, data, '--shard', f'{i}/3', name=f'{i}.json')}"
        for i in (2, 0, 1)
    ]
    assert tool.quantize(model, None, *shards) == direct
    assert "given twice" in tool.refusal(model, None, *shards, shards[0])
    assert "another model" in tool.refusal(small_cnn(random), None, "--ranges", whole)

    (tool.folder / "ranges.reservoir.npz").unlink()
    without_samples = tool.quantize(model, None, "--ranges", whole)
    assert closeness(model, without_samples, data) > 30
    assert not without_samples.summary["steps"]
    assert without_samples.summary["check"] is None


def test_an_edited_range_is_used_as_written(tool, random):
    model = small_cnn(random)
    path = tool.calibrate(model, samples(model))
    ranges = json.loads(path.read_text())
    (entry,) = (entry for entry in ranges["tensors"] if entry["name"] == "first")

    def edited(**changes):
        entry.update(changes)
        path.write_text("\ufeff" + json.dumps(ranges, indent=1))
        return model, None, "--ranges", path

    ranges["samples"] = 32.0
    assert bytes(tool.quantize(*edited())) == bytes(tool.quantize(model, samples(model)))
    assert quantized_range(tool.quantize(*edited(max=51)), "first") == pytest.approx((0, 51))
    assert "tensor 'first': the range 60:51" in tool.refusal(*edited(min=60))
    assert "as numbers" in tool.refusal(*edited(min="0"))
    assert "'frist'" in tool.quantize(*edited(min=0, name="frist")).warnings
    ranges["version"] = 2
    assert "newer qcast" in tool.refusal(*edited())
    path.write_text(path.read_text()[:-9])
    assert "not a valid ranges file" in tool.refusal(model, None, "--ranges", path)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"samples": 32', '"samples": 1e30', "is no whole number"),
        ("[[0,1]]", "[[1,1]]", "1 is no whole number from 0 to 0"),
        ("[[0,1]]", "[" * 99 + "]" * 99, "nested over 64 levels"),
        ('"min":', '"max":0,"min":', "the key 'max' is given twice"),
        ('"histogram":[', '"histogram":[[0,-1],', "-1 is no whole number"),
        ('"highest":[', '"highest":[[3e38,0],', "a peak is beyond"),
        ('"subgraph":0,"inputs"', '"subgraph":1,"inputs"', "does not fit the model's inputs"),
        ('"inputs":1', '"inputs":0', "does not fit the model's inputs"),
    ],
    ids=range(8),
)
def test_a_damaged_ranges_file(tool, random, old, new, words):
    model = small_cnn(random)
    path = tool.calibrate(model, samples(model))
    path.write_text(path.read_text().replace(old, new, 1))
    assert words in tool.refusal(model, None, "--ranges", path)


def test_a_reservoir_of_another_shape(tool, random):
    model = small_cnn(random)
    path = tool.calibrate(model, samples(model, 1))
    np.savez(tool.folder / "ranges.reservoir.npz", sample_0_input_0=np.zeros((1, 8, 3), "f4"))
    assert "does not fit the model's inputs" in tool.refusal(model, None, "--ranges", path)


def test_a_stored_ranges_file_of_version_1_opens(tool):
    model, stored = EXAMPLE / "model.tflite", ROOT / "testdata" / "formats" / "ranges-v1.json"
    result = tool.quantize(model, None, "--ranges", stored)
    assert not float_operators(result)
    assert (result.summary["samples"], result.summary["check"]["samples"], result.warnings) == (
        8,
        2,
        "",
    )
    data = {"image": np.load(EXAMPLE / "evaluation.npz")["image"][:99] / np.float32(255)}
    assert closeness(model.read_bytes(), result, data) > 20
