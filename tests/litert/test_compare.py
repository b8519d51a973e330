"""`compare`: errors by output and by layer, blame, and labels."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from builder import RELU, new_graph, options, pack
from corpus import corpus_labels, corpus_samples
from harness import CORPUS, EXAMPLE, NO_FLOOR, call, infer, parse, samples, sqnr
from models import conv, dense, identity

LAYERS = [f"layer{i}" for i in range(6)]


def residual_cnn(random):
    graph = new_graph()
    x = graph.input((1, 8, 8, 3), name="image")
    x = conv(graph, x, random, 8, activation=RELU, name=LAYERS[0])
    y = conv(graph, conv(graph, x, random, 8, name=LAYERS[1]), random, 8, name=LAYERS[2])
    x = graph.op("ADD", [x, y], name=LAYERS[3])
    pool = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    x = graph.op("MAX_POOL_2D", [conv(graph, x, random, 8, name=LAYERS[4])], (1, 4, 4, 8), pool)
    x = graph.op("RESHAPE", [x, [1, 128]], (1, 128))
    return graph.output(dense(graph, x, random, 10, name=LAYERS[5]))


def spoiled(tool, graph, data, name, factor, *flags):
    """Quantized with one tensor's range that many times too wide."""
    path = tool.calibrate(graph, data)
    ranges = json.loads(path.read_text())
    (entry,) = (entry for entry in ranges["tensors"] if entry["name"] == name)
    entry["min"], entry["max"] = entry["min"] * factor, entry["max"] * factor
    path.write_text(json.dumps(ranges))
    return tool.quantize(graph, None, "--ranges", path, *NO_FLOOR, *flags)


def by_blame(comparison):
    return sorted(comparison["layers"], key=lambda layer: -(layer["blame"] or 0))


@pytest.mark.parametrize("factor", [20, 0.2], ids=["coarse", "clipping"])
@pytest.mark.parametrize("name", ["image", *LAYERS])
def test_blame_ranks_a_spoiled_layer_first(tool, random, name, factor):
    graph = residual_cnn(random)
    data = samples(graph)
    comparison = tool.compare(graph, spoiled(tool, graph, data, name, factor), data)
    worst = by_blame(comparison)[0]
    assert worst["name"] == name
    assert worst["blame"] > 0.8
    assert worst["own_sqnr_db"] < 25
    if factor > 1:
        assert worst["unused_share"] == pytest.approx(1 - 1 / factor, abs=0.01)
        assert worst["clipped_share"] == 0
    else:
        assert worst["clipped_share"] > 0.1
    # The error reaches the layers after it, but it is not their own.
    assert all(layer["own_sqnr_db"] > 30 for layer in by_blame(comparison)[1:])
    assert comparison["layers"][-1]["sqnr_db"] < 27


@pytest.mark.parametrize("mode", ["static", "dynamic", "weight-only"])
@pytest.mark.parametrize("position", [0, 2, 4])
def test_blame_finds_spoiled_weights_in_a_file_without_names(tool, random, mode, position):
    graph = new_graph()
    x = graph.input((1, 4, 24))
    for index in range(5):
        x = dense(graph, x, random, 25 + index, activation=RELU, name=f"dense{index}")
    data = samples(graph.output(x))
    proto = parse(tool.quantize(graph, data, "--mode", mode, "--effort", "fast"))
    for tensor in proto.subgraphs[0].tensors:
        tensor.name = ""
        if list(tensor.shape) == [25 + position, 24 + position] and tensor.quantization:
            tensor.quantization.scale = tensor.quantization.scale * 0.7
    assert by_blame(tool.compare(graph, pack(proto), data))[0]["name"] == f"dense{position}"


def test_blame_is_what_keeping_the_layer_float_gains(tool, random):
    graph = new_graph()
    x = dense(graph, graph.input((1, 8, 32)), random, 32, name="first")
    matrix = random.normal(size=(32, 32)) / 6
    matrix[:, 0] = 3
    data = samples(graph.output(dense(graph, graph.dense(x, matrix, name="wide"), random, 16)))
    before = tool.quantize(graph, data, "--mode", "weight-only", "--effort", "fast")
    after = tool.quantize(graph, None, "--mode", "weight-only", "--keep-float", "wide")
    expected, *results = (infer(model, data)[0] for model in (graph, before, after))
    noise = [np.sum((result - expected) ** 2) for result in results]
    worst = by_blame(tool.compare(graph, before, data))[0]
    assert worst["name"] == "wide"
    assert worst["blame"] == pytest.approx(1 - noise[1] / noise[0], abs=0.03)


def test_blame_finds_one_among_very_many_layers(tool, random):
    graph = new_graph()
    x = graph.input((1, 32))
    for index in range(300):
        turn = np.linalg.qr(random.normal(size=(32, 32)))[0]
        x = graph.dense(x, turn, name=f"turn{index}")
    data = samples(graph.output(x), 8)
    result = spoiled(tool, graph, data, "turn217", 60, "--effort", "fast")
    comparison = tool.compare(graph, result, data)
    assert by_blame(comparison)[0]["name"] == "turn217"
    assert sum(layer["blame"] for layer in comparison["layers"]) == pytest.approx(1)


def test_the_worst_slice_shows_what_the_whole_hides(tool, random):
    graph = new_graph()
    matrix = random.normal(size=(6, 16)) * np.array([[100, 100, 100, 100, 1, 100]]).T
    data = samples(graph.output(graph.dense(graph.input((1, 5, 16)), matrix)))
    result = tool.quantize(graph, data)
    (output,) = tool.compare(graph, result, data, "--device", "reference")["outputs"]
    (expected,), (actual,) = infer(graph, data), infer(result, data)
    assert output["sqnr_db"] > 30
    assert output["worst_slice"] == {
        "axis": 2,
        "index": 4,
        "sqnr_db": pytest.approx(sqnr(expected[..., 4], actual[..., 4]), abs=0.1),
    }


def test_accuracy_intervals_and_changed_samples(tool):
    graph, other = identity((1, 8)), new_graph()
    other.output(other.op("ADD", [other.input((1, 8)), [0.0] * 7 + [2.0]], name="y"))
    # The scores fall from class 0 to 6. Class 7 is second for ten samples, and else last.
    scores = np.tile(np.arange(8, 0, -1, dtype=np.float32) * 3, (100, 1))
    scores[:10, 7] = 23
    labels = np.array([0] * 8 + [7] * 2 + [0] * 70 + [4] * 15 + [5] * 5)
    np.save(tool.folder / "labels.npy", labels)
    found = tool.compare(graph, other, {"x0": scores}, "--labels", tool.folder / "labels.npy")
    assert found["top1_agreement"] == 0.9
    accuracy = found["accuracy"]
    assert (accuracy["float"], accuracy["quantized"]) == (0.78, 0.72)
    assert accuracy["float_interval"] == pytest.approx([0.6893, 0.8500], abs=1e-4)
    assert accuracy["drop_interval"] == pytest.approx([-0.0039, 0.1215], abs=5e-4)
    assert found["top5_accuracy"]["quantized"] == 0.95
    assert [
        (c["index"], c["float"], c["quantized"], c["label"]) for c in found["changed_samples"]
    ] == [(index, 0, 7, labels[index]) for index in range(10)]


@pytest.fixture
def pictures(tmp_path):
    """Thirty of the example's pictures in class folders, with their files and classes."""
    images = np.load(EXAMPLE / "evaluation.npz")["image"]
    labels = np.load(EXAMPLE / "evaluation_labels.npy")
    rows = []
    for label in range(10):
        folder = tmp_path / "pictures" / f"class {chr(ord('a') + label)}"
        folder.mkdir(parents=True)
        for number, index in enumerate(np.flatnonzero(labels == label)[:3]):
            file = folder / f"{label} {number}.png"
            Image.fromarray(images[index].reshape(28, 28).astype(np.uint8)).save(file)
            rows.append((file, label))
    return rows


def accuracy(tool, labels, status=0):
    model = EXAMPLE / "model.tflite"
    flags = ["--data", tool.folder / "pictures", "--std", 255, "--labels", labels, "--json", "-"]
    done = call("compare", model, model, *flags, status=status)
    return done.stderr if status else json.loads(done.stdout)["accuracy"]["float"]


TABLES = {
    "plain": lambda rows: "file,label\n" + "".join(f'"{f.name}",{c}\n' for f, c in rows),
    "no header, reversed": lambda rows: "".join(f'"{f.name}",{c}\n' for f, c in rows[::-1]),
    "spreadsheet": lambda rows: "\ufeffClass;Note;Path\r\n"
    + "".join(f"{c}.0;;{f.parent.name}\\{f.name}\r\n" for f, c in rows)
    + ";;\r\n",
    "names of classes": lambda rows: "".join(f"{f.stem}\t{f.parent.name}\n" for f, _ in rows),
    "other titles": lambda rows: "id\tbreed\n" + TABLES["names of classes"](rows),
    "spaces": lambda rows: "".join(f"{f.name} {c}\n" for f, c in rows),
    "one column": lambda rows: "y\n" + "".join(f"{c}\n" for _, c in rows),
}


@pytest.mark.parametrize("form", ["folders", "numbered folders", *TABLES])
def test_every_form_of_labels_gives_the_same_accuracy(tool, pictures, form):
    np.save(tool.folder / "labels.npy", [label for _, label in pictures])
    expected = accuracy(tool, tool.folder / "labels.npy")
    assert 0.6 < expected < 1
    labels = tool.folder / "pictures"
    if form in TABLES:
        labels = tool.folder / "labels.csv"
        labels.write_bytes(TABLES[form](pictures).encode())
    elif form == "numbered folders":
        for folder, label in {file.parent: label for file, label in pictures}.items():
            shutil.move(folder, labels / (f"0{label}" if label % 2 else str(label)))
    assert accuracy(tool, labels) == expected


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows[:-1], "has no row for"),
        (lambda rows: [*rows, (rows[4][0], 9)], "rows that disagree"),
        (lambda rows: [(file, label + 1) for file, label in rows], "its label is 10"),
        (lambda rows: [*rows[:-1], (rows[-1][0], "")], "row 31 has no class"),
        (lambda rows: [*rows[:-1], (rows[-1][0], '"9')], "stray quote"),
        (lambda rows: [*rows, (EXAMPLE / "unused.png", "NA")], "'NA' is no number"),
        (lambda rows: [(file, f"kind {label // 2}") for file, label in rows], "name 5 classes"),
    ],
)
def test_bad_labels_are_named(tool, pictures, change, words):
    (tool.folder / "labels.csv").write_text(TABLES["plain"](change(pictures)))
    assert words in accuracy(tool, tool.folder / "labels.csv", status=1)


@pytest.mark.parametrize("kind", ["logit", "LOGISTIC", "ARG_MAX"])
def test_an_output_of_one_value_is_a_class(tool, random, kind):
    graph = new_graph()
    x = graph.input((1, 4))
    data = samples(graph.output(x), 50)
    graph.proto.outputs.clear()
    if kind == "ARG_MAX":
        y = graph.op(kind, [x, 1], (1,), options("ArgMax", outputType=2), dtype="int32")
        labels = data["x0"].argmax(-1).ravel()
    else:
        y = graph.dense(x, np.ones((1, 4)))
        y = y if kind == "logit" else graph.op(kind, [y])
        labels = (data["x0"].sum(-1).ravel() > 0).astype(int)
    rows = [f"{index},{labels[index]}\n" for index in random.permutation(50)]
    (tool.folder / "labels.csv").write_text("id,label\n" + "".join(rows))
    found = tool.compare(graph.output(y), graph, data, "--labels", tool.folder / "labels.csv")
    assert found["accuracy"]["float"] == 1


@pytest.mark.skipif(CORPUS is None, reason="QCAST_CORPUS is not set")
@pytest.mark.parametrize(
    ("name", "quantized"),
    [("resnet8", "resnet8_int8"), ("kws", "kws_int8"), ("resnet8", None), ("blazeface", None)],
)
def test_figures_agree_with_litert(tool, name, quantized):
    path = CORPUS / "models" / f"{name}.tflite"
    if quantized:
        result = (CORPUS / "models" / f"{quantized}.tflite").read_bytes()
    else:
        result = tool.quantize(path, corpus_samples(CORPUS, name, "calibration", 16))
    data = corpus_samples(CORPUS, name, "evaluation", 64 if name == "blazeface" else 200)
    expected, actual = infer(path.read_bytes(), data), infer(result, data)
    flags = []
    if (labels := corpus_labels(CORPUS, name)) is not None:
        labels = labels[: len(actual[0])]
        np.save(tool.folder / "labels.npy", labels)
        flags = ["--labels", tool.folder / "labels.npy"]
    found = tool.compare(path, result, data, *flags)
    for output, wanted, got in zip(found["outputs"], expected, actual, strict=True):
        assert output["sqnr_db"] == pytest.approx(sqnr(wanted, got), abs=0.5)
    if labels is not None:
        top1 = np.mean(actual[0].reshape(len(labels), -1).argmax(1) == labels)
        assert found["accuracy"]["quantized"] == pytest.approx(top1, abs=0.005)
    assert sum(layer["blame"] is not None for layer in found["layers"]) >= 12


def test_the_tuned_path_rounds_as_xnnpack_does(tool, random):
    graph = residual_cnn(random)
    data = samples(graph, 64)
    result = tool.quantize(graph, data, "--io", "int8")
    (ours,), (theirs,) = tool.run(result, data).values(), infer(result, data, raw=True)
    assert np.mean(ours.ravel() != theirs.ravel()) < 0.01
