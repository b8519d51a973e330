"""mIoU, keypoint distance, cosine similarity and word error rate; and Python's part in all."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from builder import new_graph, options
from harness import NO_FLOOR, RAW, infer, samples
from models import conv, small_cnn
from tasks import Stage, coco, save_pictures

MIOU, KEYPOINTS = ("--metric", "miou"), ("--metric", "keypoints")


def mean_iou(truth, found, ignored=255):
    truth, found = truth[truth != ignored], found[truth != ignored]
    ious = [
        np.sum((truth == k) & (found == k)) / np.sum((truth == k) | (found == k))
        for k in np.unique(truth)
    ]
    return np.mean(ious)


def noisy(random, masks, share, classes):
    return np.where(
        random.random(masks.shape) < share, random.integers(classes, size=masks.shape), masks
    )


def save_masks(stage, masks, mode="L"):
    (stage.folder / "masks").mkdir(exist_ok=True)
    for index, mask in enumerate(masks):
        path = stage.folder / "masks" / f"{index:03}.png"
        picture = Image.fromarray(mask.astype("u2" if mode == "I;16" else "u1"))
        if mode == "P":
            picture.putpalette(np.random.default_rng(0).bytes(768))
        if mode == "npy":
            np.save(path.with_suffix(".npy"), mask)
        else:
            picture.convert(mode).save(path)
    return stage.folder / "masks"


@pytest.mark.parametrize("form", ["L", "P", "RGB", "I;16", "npy", "array"])
def test_masks(tool, random, form):
    """The labels are finer than the output."""
    coarse = random.integers(4, size=(5, 16, 24))
    found = [noisy(random, coarse, share, 5) for share in (0.1, 0.3)]
    truth, *fine = (masks.repeat(4, 1).repeat(4, 2) for masks in (coarse, *found))
    truth[random.random(truth.shape) < 0.2] = 255
    stage = Stage(tool, *([np.eye(5)[masks]] for masks in found))
    labels = stage.save("masks.npy", truth) if form == "array" else save_masks(stage, truth, form)
    metric = stage.metric("--labels", labels, *MIOU * (form == "array"))
    assert [metric["float"], metric["quantized"]] == pytest.approx(
        [mean_iou(truth, f) for f in fine]
    )


@pytest.mark.parametrize(
    ("classes", "output"),
    [
        (5, lambda masks: np.eye(5)[masks].transpose(0, 3, 1, 2)),
        (5, lambda masks: masks),
        (2, lambda masks: masks),
        (2, lambda masks: 0.3 + 0.4 * masks[..., None]),
        (2, lambda masks: 0.4 * masks[..., None] - 0.2),
    ],
)
def test_outputs_of_segmenters(tool, random, classes, output):
    truth = random.integers(classes, size=(5, 16, 24))
    found = noisy(random, truth, 0.2, classes)
    found[3] = noisy(random, truth[3], 0.8, classes)
    stage = Stage(tool, [output(truth)], [output(found)])
    metric = stage.metric(*MIOU)
    assert [metric["float"], metric["quantized"]] == pytest.approx([1, mean_iou(truth, found)])
    assert metric["worst_samples"][0]["sample"] == "003.png"
    # Of two classes, white is one.
    masks = save_masks(stage, truth * (255 if classes == 2 else 1))
    assert stage.metric("--labels", masks)["quantized"] == pytest.approx(metric["quantized"])


def test_the_interval_is_the_jackknifes(tool, random):
    truth = random.integers(3, size=(40, 16, 24))
    found = noisy(random, truth, random.uniform(0, 0.5, (40, 1, 1)), 3)
    without = [mean_iou(np.delete(truth, i, 0), np.delete(found, i, 0)) for i in range(40)]
    low, high = Stage(tool, [truth], [found]).metric(*MIOU)["drop_interval"]
    assert (high - low) / 2 == pytest.approx(2.023 * np.sqrt(39 * np.var(without)), rel=1e-3)


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
def test_masks_follow_their_pictures(tool, random, resize):
    """The model names each pixel's brightest colour, which shows that it is a segmenter."""
    graph = new_graph()
    x = graph.input((1, 240, 240, 3))
    graph.output(graph.op("SOFTMAX", [x], table=options("Softmax", beta=1.0)))
    (tool.folder / "pictures").mkdir()
    (tool.folder / "masks").mkdir()
    for index, shape in enumerate([(4, 6), (8, 4)]):
        mask = random.integers(3, size=shape).repeat(20, 0).repeat(20, 1)
        Image.fromarray(np.eye(3, dtype="u1")[mask] * 255).save(
            tool.folder / f"pictures/{index}.png"
        )
        Image.fromarray(mask.astype("u1")).save(tool.folder / f"masks/{index}.png")
    flags = [*RAW, "--resize", resize, "--labels", tool.folder / "masks"]
    assert tool.compare(graph, graph, tool.folder / "pictures", *flags)["metric"]["float"] == 1


def test_masks_from_cocos_outlines(tool, random):
    truth = np.zeros((3, 64, 96), "u1")
    truth[0, 10:50, 20:70], truth[0, 20:30, 30:40] = 1, 2
    truth[1] = random.integers(2, size=(8, 4)).repeat(8, 0).repeat(24, 1)
    truth[2, 5:, 0] = 2
    packed = coco_mask.encode(np.asfortranarray(truth[1]))["counts"].decode()
    objects = [
        [
            {
                "category_id": 2,
                "bbox": [30, 20, 10, 10],
                "segmentation": [[30, 20, 40, 20, 40, 30, 30, 30]],
            },
            {
                "category_id": 1,
                "bbox": [20, 10, 50, 40],
                "segmentation": [[20, 10, 70, 10, 70, 50], [20, 10, 70, 50, 20, 50]],
            },
        ],
        [{"category_id": 1, "bbox": [0, 0, 96, 64], "segmentation": {"counts": packed}}],
        [{"category_id": 2, "bbox": [0, 5, 1, 59], "segmentation": {"counts": [5, 59, 95 * 64]}}],
    ]
    stage = Stage(tool, [np.eye(3)[truth]])
    labels = stage.save("labels.json", coco([(96, 64)] * 3, objects))
    assert stage.metric("--labels", labels, *MIOU)["float"] == 1


def test_bad_masks(tool, random):
    truth = random.integers(3, size=(4, 16, 24))
    stage = Stage(tool, [np.eye(3)[truth]])
    masks = save_masks(stage, truth * 4)
    assert "000.png: its mask has the class 4, and the model has 3" in stage.refusal(
        "--labels", masks
    )
    Image.new("RGB", (24, 16), "red").save(masks / "000.png")
    assert "it holds colours" in stage.refusal("--labels", masks)
    (masks / "000.png").unlink()
    assert "has no mask for" in stage.refusal("--labels", masks)
    assert "4 samples" in stage.refusal("--labels", stage.save("few.npy", truth[1:]), *MIOU)


def heatmaps(points):
    maps = np.zeros((len(points), 16, 24, points.shape[1]))
    for sample, k in np.ndindex(points.shape[:2]):
        x, y = (points[sample, k] // 4).astype(int)
        maps[sample, y, x, k] = 1
    return maps


@pytest.mark.parametrize(
    "output",
    [
        lambda points: points / [96, 64],
        lambda points: np.dstack([points, points[..., :1]]).reshape(len(points), -1),
        lambda points: np.dstack([points[..., ::-1] / [64, 96], points[..., :1] * 0])[:, None],
        heatmaps,
    ],
    ids=["shares", "MediaPipe", "MoveNet", "heatmaps"],
)
def test_keypoints(tool, random, output):
    """The pictures are twice the input's size. The last point is not labelled."""
    truth = random.integers(2, 12, (6, 7, 2)) * 4 + 2
    moved = truth + np.array([[12, 16]] * 6 + [[0, 0]])
    stage = Stage(tool, [output(truth)], [output(moved)], [(192, 128)] * 6)
    assert stage.metric(*KEYPOINTS)["quantized"] == pytest.approx(6 / 7 * 20 / 96)
    rows = np.dstack([2 * truth, np.tile([2] * 6 + [0], (6, 1))])
    people = [
        [
            {"category_id": 1, "bbox": [0, 0, 9, 9], "keypoints": one.ravel().tolist()}
            for one in (own + np.array([50, 0, 0]), own)
        ]
        for own in rows
    ]
    for labels in (stage.save("a.npy", rows), stage.save("a.json", coco([(192, 128)] * 6, people))):
        metric = stage.metric(*KEYPOINTS, "--labels", labels)
        assert [metric["float"], metric["drop"]] == pytest.approx([0, 20 / 96], abs=1e-6)
    few = stage.save("few.npy", rows[:, :5])
    assert "no output holds the labels' 5 keypoints" in stage.refusal(*KEYPOINTS, "--labels", few)


def mean_cosine(a, b):
    a, b = (np.reshape(x, (len(x), -1)) for x in (a, b))
    return np.mean(np.sum(a * b, 1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def test_cosine_similarity(tool, random):
    truth = random.normal(size=(9, 20)) * random.uniform(0.1, 10, (9, 1))
    sides = [truth + random.normal(size=truth.shape) * error for error in (0.1, 0.5)]
    stage = Stage(tool, *([side] for side in sides), picture=None)
    assert stage.metric() is None
    assert stage.metric("--metric", "cosine")["quantized"] == pytest.approx(mean_cosine(*sides))
    metric = stage.metric("--metric", "cosine", "--labels", stage.save("a.npy", truth))
    expected = [mean_cosine(truth, side) for side in sides]
    assert [metric["float"], metric["quantized"]] == pytest.approx(expected)


def test_max_drop_bounds_the_cosine(tool, random):
    graph = small_cnn(random)
    data, unseen = samples(graph, 60), samples(graph, 200, seed=1)

    def drop(*flags):
        result = tool.quantize(graph, data, *NO_FLOOR, "--metric", "cosine", *flags)
        return 100 * (1 - mean_cosine(infer(graph, unseen)[0], infer(result, unseen)[0]))

    budget = drop() / 3
    assert drop("--max-drop", budget) <= budget


LETTERS = "_|abcdefghijklmnopqrstuvwxyz'"
VOCABULARY = {"<pad>" if token == "_" else token: k for k, token in enumerate(LETTERS)}
SAID = ["Hello, world!", "It\u2019s a cat", "Go"]


def speech(frames, letters=LETTERS):
    return np.array(
        [np.eye(len(letters))[[letters.index(c) for c in f"{own:_<24}"]] for own in frames]
    )


def recognizer(tool, arrange=lambda scores: scores, letters=LETTERS):
    """Of six words, the float model gets one wrong. The other also drops one and adds one."""
    of_float = ["hhel_llo||world", "it's|a|_|cap", "go"]
    of_quantized = ["hel_lo|world", "it's|cap", "go|oo_n"]
    sides = ([arrange(speech(side, letters))] for side in (of_float, of_quantized))
    return Stage(tool, *sides)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n".join(SAID)),
        ("a.txt", "\ufeff002 GO\r\n000 HELLO WORLD\r\n001 IT'S A CAT\r\n\r\n"),
        ("a.txt", "".join(f"00{i}.png|{text}\n" for i, text in enumerate(SAID)).encode("utf-16")),
        ("a.csv", "".join(f'clips/00{i}.png,"{text}"\n' for i, text in enumerate(SAID))),
        ("a.csv", "Text\n" + "".join(f'"{text}"\n' for text in SAID)),
        (
            "a.tsv",
            "who\tpath\tsentence\n" + "".join(f"x\t00{i}\t{t}\n" for i, t in enumerate(SAID)),
        ),
    ],
)
def test_transcripts(tool, name, content):
    stage = recognizer(tool)
    vocabulary = stage.save("vocab.json", VOCABULARY)
    metric = stage.metric("--vocabulary", vocabulary, "--labels", stage.save(name, content))
    assert [metric["float"], metric["quantized"], metric["drop"]] == pytest.approx(
        [1 / 6, 3 / 6, 2 / 6]
    )


@pytest.mark.parametrize(
    ("name", "content", "letters"),
    [
        ("a.json", json.dumps(list(VOCABULARY)), LETTERS),
        ("a.txt", "".join(f"{token} {k}\r\n" for token, k in VOCABULARY.items()), LETTERS),
        ("a.txt", "\n".join(LETTERS[1:]).replace("|", " "), LETTERS[1:] + "_"),
    ],
)
def test_vocabularies(tool, name, content, letters):
    stage = recognizer(tool, lambda scores: scores.transpose(0, 2, 1), letters)
    metric = stage.metric("--vocabulary", stage.save(name, content))
    assert [metric["float"], metric["quantized"]] == pytest.approx([0, 2 / 6])


def test_bad_transcripts_and_vocabularies(tool):
    stage = recognizer(tool)

    def refusal(name, content):
        vocabulary = stage.save("vocab.json", VOCABULARY)
        return stage.refusal("--vocabulary", vocabulary, "--labels", stage.save(name, content))

    assert "no transcript for" in refusal("a.txt", "000 a\n001 b\n")
    assert "has 2 transcripts" in refusal("a.txt", "one\ntwo\n")
    assert "is not UTF-8" in refusal("a.txt", "caf\xe9\nb\nc\n".encode("latin-1"))
    assert "Put quotes" in refusal("a.csv", "file,text\n000,a, b\n001,c\n002,d\n")
    assert "--vocabulary" in stage.refusal("--metric", "wer", status=2)
    short = ["--vocabulary", stage.save("short.json", {"<pad>": 0, "a": 1})]
    assert "has 2 tokens" in stage.refusal(*short)
    assert "only with --metric wer" in stage.refusal(*short, *MIOU, status=2)


def test_class_folders_may_hold_other_files(tool, random):
    (tool.folder / "photos").mkdir()
    for k in range(5):
        save_pictures(tool.folder / "photos" / str(k), [(8, 8)], "jpg")
    (tool.folder / "photos/0/000.txt").write_text("a caption")
    graph, photos = small_cnn(random), tool.folder / "photos"
    found = tool.compare(graph, graph, photos, *RAW, "--labels", photos)
    assert found["accuracy"]["float"] == 0.2
    assert "metric" not in found


def test_labels_that_do_not_fit_stop_the_main_job(tool, random):
    graph, pictures = small_cnn(random), save_pictures(tool.folder / "pictures", [(8, 8)] * 8)
    (tool.folder / "labels.json").write_text(json.dumps(coco([(8, 8)] * 8, [[]] * 8)))
    message = tool.refusal(graph, pictures, *RAW, "--labels", tool.folder / "labels.json")
    assert "mAP needs the boxes and scores" in message


def test_python(qcast, tool, random):
    graph = new_graph()
    graph.output(conv(graph, graph.input((1, 8, 8, 3), name="image"), random, 4))
    data = samples(graph, 20)
    masks = infer(graph, data)[0][:, 0].argmax(-1)
    result = qcast.quantize(graph, data, metric="miou", labels=masks, max_drop=20)
    assert result.summary["check"]["metric"]["float"] == 1
    metric = qcast.compare(graph, result, data, metric="miou", labels=masks)["metric"]
    found = qcast.run(result, data).popitem()[1].reshape(20, 8, 8, 4).argmax(-1)
    assert metric["quantized"] == pytest.approx(mean_iou(masks, found))

    models = recognizer(tool).words[:2]
    data = {name: tool.folder / f"{name}.npy" for name in ("f0", "q0")}
    data["image"] = tool.folder / "pictures"
    found = qcast.compare(*models, data, std=1, labels=SAID, vocabulary=VOCABULARY)
    assert found["metric"]["quantized"] == pytest.approx(3 / 6)
