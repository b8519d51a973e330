"""MediaPipe's .task bundles, which the tests pack and unpack with Python's zipfile."""

import io
import json
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from builder import new_graph
from harness import call, closeness, infer, matrix_forms, operators, parse, samples, sqnr
from models import dense, small_cnn, weights, with_metadata

DETECTOR, LANDMARKS, SHAPES = "detector.tflite", "hand.task/landmarks.tflite", "shapes.tflite"


def bundle(files, leading=b"", method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    file.write(leading)
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.comment = b"a comment"
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, (2023, 5, 3, 18, 1, 0))
            archive.writestr(entry, bytes(content), method)
    return file.getvalue()


def members(task, start=0):
    """All files by path, as MediaPipe takes them: where they lie."""
    content, found = bytes(task), {}
    archive = zipfile.ZipFile(io.BytesIO(content))
    for entry in archive.infolist():
        offset = entry.header_offset + 30
        offset += sum(struct.unpack_from("<HH", content, offset - 4))
        own = content[offset : offset + entry.file_size]
        assert own == archive.read(entry)
        assert start is None or (start + offset) % 16 == 0
        if entry.filename.endswith(".task"):
            inner = members(own, None if start is None else start + offset)
            found |= {f"{entry.filename}/{name}": file for name, file in inner.items()}
        else:
            found[entry.filename] = own
    return found


def labelled(graph):
    file = io.BytesIO(bytes(graph))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "left\nright")
    return file.getvalue()


@pytest.fixture
def files(random):
    """Two models that take pictures, each scaled its own way, and one that takes points."""
    shapes = new_graph()
    shapes.output(dense(shapes, shapes.input((1, 21, 64), name="points"), random, 64))
    hand = {
        "landmarks.tflite": labelled(with_metadata(small_cnn(random, 12, 12), [0], [255])),
        "géométrie.bin": random.bytes(1001),
    }
    return {
        DETECTOR: with_metadata(small_cnn(random), [127.5], [127.5]),
        "empty": b"",
        "hand.task": bundle(hand, b"\0"),
        SHAPES: shapes,
    }


def write_face_landmarker(random):
    """The files that the manual names."""
    shapes = new_graph()
    shapes.output(dense(shapes, shapes.input((1, 64)), random, 8))
    detector = with_metadata(small_cnn(random), [127.5], [127.5])
    task = bundle({"face_detector.tflite": detector, "face_blendshapes.tflite": shapes})
    Path("face_landmarker.task").write_bytes(task)
    np.save("points.npy", samples(shapes)["x0"])


@pytest.fixture
def photos(tool, random):
    (folder := tool.folder / "photos").mkdir()
    for index in range(16):
        pixels = random.integers(0, 256, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).resize((24, 24), Image.Resampling.NEAREST).save(
            folder / f"{index}.png"
        )
    return folder


def modes(result):
    return {section["model_type"]: section["mode"] for section in result.summary["sections"]}


@pytest.mark.parametrize("leading", [b"", b"\0\0\0\0", b"any bytes"])
def test_models_are_quantized_and_the_rest_is_kept(tool, files, leading):
    result = tool.quantize(bundle(files, leading))
    before, after = members(bundle(files), None), members(result)
    assert list(after) == list(before)
    assert modes(result) == dict.fromkeys([DETECTOR, LANDMARKS, SHAPES], "dynamic")
    for name, content in before.items():
        assert after[name] == (bytes(tool.quantize(content)) if name in modes(result) else content)
    assert zipfile.ZipFile(io.BytesIO(after[LANDMARKS])).read("labels.txt") == b"left\nright"
    assert [entry.name for entry in parse(after[DETECTOR]).metadata] == [b"TFLITE_METADATA"]
    assert bytes(result).startswith(leading + b"PK\3\4")
    archive = zipfile.ZipFile(io.BytesIO(bytes(result)))
    assert archive.comment == b"a comment"
    assert archive.getinfo(SHAPES).date_time == (2023, 5, 3, 18, 1, 0)
    assert result.summary["size_bytes"] == len(bytes(result))


def test_other_ways_to_zip_give_the_same_models(tool, files):
    expected = members(tool.quantize(bundle(files)))
    for task in b"\0\0" + bundle(files), bundle(files, method=zipfile.ZIP_DEFLATED):
        assert members(tool.quantize(task)) == expected


def test_a_model_is_known_by_its_content(tool, files):
    result = tool.quantize(bundle({"TF_LITE_PREFILL_DECODE": files[SHAPES], "._x.tflite": b"?"}))
    assert matrix_forms(members(result)["TF_LITE_PREFILL_DECODE"]) == ["int8/64"]


def test_pictures_go_to_the_models_that_take_pictures(tool, files, photos):
    flags = ["--resize", "crop", "--mode", "static"]
    result = tool.quantize(bundle(files), photos, *flags)
    assert modes(result) == {DETECTOR: "static", LANDMARKS: "static", SHAPES: "dynamic"}
    assert f"'{SHAPES}' does not take the data" in result.warnings
    for name in DETECTOR, LANDMARKS:
        alone = tool.quantize(members(bundle(files), None)[name], photos, *flags)
        assert members(result)[name] == bytes(alone)


@pytest.mark.parametrize("place", ["", "shapes:", "shapes=", "shapes.tflite:points="])
def test_each_model_may_have_its_own_data(tool, files, photos, place):
    data = samples(files[SHAPES])
    _, points = tool.data(data)
    flags = ["--data", f"{place}{points}", "--input-range", "points=-9,9", "--mode", "static"]
    result = tool.quantize(bundle(files), f"landmarks:{photos}", "--bgr", *flags)
    assert modes(result) == {DETECTOR: "dynamic", LANDMARKS: "static", SHAPES: "static"}
    assert members(result)[SHAPES] == bytes(tool.quantize(files[SHAPES], data, *flags[2:]))
    assert result.summary["sections"][-1]["sqnr_db"] > 25


def test_data_that_is_for_no_model_is_refused(tool, files, photos):
    for data in f"palm:{photos}", {"x": np.zeros((4, 77), "f4")}:
        assert f"'{DETECTOR}', '{LANDMARKS}', '{SHAPES}'" in tool.refusal(bundle(files), data)
    twins = bundle({"a.task": files["hand.task"], "b.task": files["hand.task"]})
    assert "Give the whole name" in tool.refusal(twins, f"landmarks:{photos}")
    result = tool.quantize(twins, f"b.task/landmarks:{photos}", "--mode", "static")
    assert modes(result)["a.task/landmarks.tflite"] == "dynamic"


def fragile(random, layers):
    """The result is a small difference, which rounding the weights or the data loses."""
    graph = new_graph()
    x = graph.input((1, 64))
    if layers == "weights":
        matrix = weights(random, 64, 64)
        near = matrix + weights(random, 64, 64) / 1000
        return graph.output(graph.op("SUB", [graph.dense(x, matrix), graph.dense(x, near)]))
    raised = graph.op("ADD", [x, np.tile([1000.0, 0.0], 32)])
    return graph.output(graph.dense(raised, weights(random, 64, 64) * np.tile([0, 1], 32)))


def test_a_model_that_would_be_poor_without_data_comes_out_right(tool, files, random):
    files |= {"weights.tflite": fragile(random, "weights"), "data.tflite": fragile(random, "data")}
    saved = tool.folder / "saved.json"
    result = tool.quantize(bundle(files), None, "--save-recipe", saved)
    assert modes(result)["weights.tflite"] is None
    assert members(result)["weights.tflite"] == bytes(files["weights.tflite"])
    assert "'weights.tflite' stays as it is" in result.warnings
    assert modes(result)["data.tflite"] == "weight-only"
    graph = files["data.tflite"]
    assert closeness(graph, members(result)["data.tflite"], samples(graph)) > 35
    assert bytes(tool.quantize(bundle(files), None, "--recipe", saved)) == bytes(result)
    assert modes(tool.quantize(bundle(files), None, "--min-sqnr", 0))["weights.tflite"] == "dynamic"


def test_a_model_that_the_flags_would_ruin_stays_as_it_is(tool, files, random):
    models = {SHAPES: files[SHAPES], "weights.tflite": fragile(random, "weights")}
    flags = ["--strict"]
    for index, graph in enumerate(models.values()):
        flags += tool.data(samples(graph), f"{index}.npz")
    result = tool.quantize(bundle(models), None, *flags)
    assert modes(result) == {SHAPES: "static", "weights.tflite": None}
    del models[SHAPES]
    assert "would be ruined" in tool.refusal(bundle(models), None, "--strict", *flags[3:])


def test_a_recipe_names_its_models(tool, files):
    (recipe := tool.folder / "recipe.json").write_text('{"shapes": "dynamic_wi4c_afp32"}')
    archive = zipfile.ZipFile(
        io.BytesIO(bytes(tool.quantize(bundle(files), None, "--recipe", recipe, "--min-sqnr", 0)))
    )
    assert matrix_forms(archive.read(SHAPES)) == ["int4/64"]
    assert archive.read("hand.task") == files["hand.task"]


def test_a_size_is_of_the_whole_bundle(tool, files):
    flags = ["--weights", "int4", "--block", 32, "--min-sqnr", 0]
    small = tool.quantize(bundle(files), None, *flags)
    room = len(bytes(tool.quantize(files[SHAPES]))) - len(members(small)[SHAPES])
    for spare, form in (room - 100, "int4/b32"), (room + 300, "int8/64"):
        limit = len(bytes(small)) + spare
        result = tool.quantize(bundle(files), None, *flags, "--max-size", limit)
        assert len(bytes(result)) <= limit
        assert matrix_forms(members(result)[SHAPES]) == [form]


def test_inspect_describes_each_file(tool, files):
    path = tool.save(bundle(files), "x.task")
    found = {
        file["name"]: file for file in json.loads(call("inspect", path, "--json").stdout)["files"]
    }
    assert {name: file["size_bytes"] for name, file in found.items()} == {
        name: len(content) for name, content in members(bundle(files), None).items()
    }
    assert found["empty"]["model"] is None
    assert found[LANDMARKS]["model"]["inputs"][0]["shape"] == [1, 12, 12, 3]
    text = call("inspect", path).stdout
    assert all(name in text for name in [*found, "points"])


def test_run_and_compare_take_the_model_that_the_data_is_for(tool, files, photos):
    task, graph = bundle(files), files[DETECTOR]
    data = samples(graph)
    assert sqnr(infer(graph, data)[0], tool.run(task, data)["logits"]) > 100
    assert (
        "fits several"
        in call("run", tool.save(task), "-o", tool.output, "--data", photos, status=1).stderr
    )
    result = tool.quantize(task)
    alone = tool.compare(graph, members(result)[DETECTOR], photos)
    assert tool.compare(task, result, f"detector:{photos}") == alone


def test_python_gives_data_by_model(qcast, files, photos):
    points = samples(files[SHAPES])["points"]
    data = {"detector": photos, "shapes": iter(points)}
    result = qcast.quantize(bundle(files), data, mode="static")
    assert modes(result) == {DETECTOR: "static", LANDMARKS: "dynamic", SHAPES: "static"}
    assert operators(members(result)[SHAPES])["QUANTIZE"] == 1
    assert qcast.compare(bundle(files), result, {"shapes": points})["samples"] == len(points)


def test_a_damaged_bundle_is_refused(tool, files):
    whole = deep = bundle(files)
    for _ in range(8):
        deep = bundle({"next.task": deep})
    with (
        pytest.warns(UserWarning, match="Duplicate"),
        zipfile.ZipFile(twice := io.BytesIO(whole), "a") as archive,
    ):
        archive.writestr(SHAPES, b"")
    size = whole.rindex(b"PK\1\2") + 24
    for content, message in (
        (whole[:-30], "truncated or damaged"),
        (
            whole[:200] + b"????" + whole[204:],
            f"{DETECTOR}: the bundle is truncated or damaged (CRC",
        ),
        (whole[:size] + b"\xf0" * 4 + whole[size + 4 :], "claims more bytes"),
        (bundle(files | {"hand.task": b"no zip"}), "hand.task: the bundle is"),
        (bundle(files | {SHAPES: b"no model" * 9}), f"'{SHAPES}': not a .tflite"),
        (bundle({"notes.txt": b"text"}), "holds no .tflite model"),
        (twice.getvalue(), "twice"),
        (deep, "nest deeper"),
    ):
        assert message in tool.refusal(content)
    assert "do not go with a .task" in tool.refusal(whole, None, "--emit", "mlir", status=2)
