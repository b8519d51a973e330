"""mAP: against pycocotools, for each kind of head, and with labels as people have them."""

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from builder import new_graph
from harness import NO_FLOOR, RAW, infer
from models import conv
from tasks import Stage, coco

WIDTH, HEIGHT = 96, 64
SIZE = np.array([WIDTH, HEIGHT] * 2)
MAP = ("--metric", "map")
COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})


def by_pycocotools(labels, outputs):
    """`outputs` are an SSD's boxes in pixels, classes, scores and counts."""
    truth = COCO()
    truth.dataset = labels
    truth.createIndex()
    found = [
        {"image_id": image["id"], "bbox": [x, y, u - x, v - y], "category_id": k, "score": score}
        for image, *lists, count in zip(labels["images"], *outputs, strict=True)
        for (y, x, v, u), k, score in list(zip(*(a.tolist() for a in lists), strict=True))[:count]
    ]
    evaluation = COCOeval(truth, truth.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_pycocotools(tool, seed):
    """Whole pixels and few scores make ties. One class has over 100 boxes in a picture."""
    random, count, rows = np.random.default_rng(seed), 24, 160
    corners = random.integers(0, 8, (count, 7, 2)) * 4
    truths = np.dstack([corners, corners + random.integers(3, 9, corners.shape) * 4])
    classes = random.choice(4, (count, 7), p=[0.7, 0.15, 0.1, 0.05])
    objects = [
        [
            {"bbox": [x, y, u - x, v - y], "category_id": k, "iscrowd": int(random.random() < 0.15)}
            for (y, x, v, u), k in zip(boxes.tolist(), own.tolist(), strict=True)
        ][: random.integers(8)]
        for boxes, own in zip(truths, classes, strict=True)
    ]
    labels = coco([(WIDTH, HEIGHT)] * count, objects, range(5), random.permutation(count).tolist())

    def detect(error):
        picked = np.arange(count)[:, None], random.integers(7, size=(count, rows))
        boxes = np.clip(
            truths[picked] + random.integers(-error, error + 1, (count, rows, 4)), 0, 64
        )
        is_wrong = random.random((count, rows)) < 0.1
        found = np.where(is_wrong, random.integers(5, size=(count, rows)), classes[picked])
        scores = random.integers(1, 16, (count, rows)) / 16
        return [boxes, found, scores, random.choice([0, 5, 20, rows], count)]

    sides = detect(2), detect(4)
    sides[1][3] = np.minimum(sides[0][3] + 3, rows)
    stage = Stage(tool, *sides)
    metric = stage.metric("--labels", stage.save("labels.json", labels))
    expected = [by_pycocotools(labels, side) for side in sides]
    assert min(expected) > 0.01
    assert [metric["float"], metric["quantized"]] == pytest.approx(expected, abs=1e-9)
    assert metric["drop_interval"][0] < metric["drop"] < metric["drop_interval"][1]
    assert stage.metric(*MAP)["float"] == 1


def scene(random, count=6, classes=3):
    """For each picture, two boxes that lie apart, as shares of its size; and their classes."""
    low = random.uniform(0.27, 0.32, (count, 2, 2)) + np.array([0, 0.23])[:, None]
    boxes = np.dstack([low, low + random.uniform(0.12, 0.17, low.shape)])
    return boxes, random.integers(classes, size=(count, 2))


def centred(boxes):
    return np.concatenate(
        [(boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]], -1
    )


def yolo_text(boxes, classes):
    rows = zip(classes, centred(boxes), strict=True)
    return "".join(f"{k} {' '.join(f'{x:.6f}' for x in box)}\n" for k, box in rows)


def yolo_folder(stage, boxes, classes, change=str.encode):
    for index, own in enumerate(zip(boxes, classes, strict=True)):
        stage.save(f"labels/{index:03}.txt", change(yolo_text(*own)))
    return stage.folder / "labels"


def coco_of(boxes, classes, size=(WIDTH, HEIGHT), categories=()):
    pixels = np.dstack([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]]) * (size * 2)
    objects = [
        [{"bbox": box, "category_id": k} for box, k in zip(*own, strict=True)]
        for own in zip(pixels.tolist(), classes.tolist(), strict=True)
    ]
    return coco([size] * len(boxes), objects, categories)


def ssd(boxes, classes):
    scores = np.full(classes.shape, 0.9)
    return [boxes[..., [1, 0, 3, 2]], classes, scores, np.full(len(boxes), 2)]


def usual_anchors():
    """TensorFlow's ssd_anchor_generator, with the settings of its MobileNets."""
    scales, anchors = [*np.linspace(0.2, 0.95, 6), 1], []
    for layer, scale in enumerate(scales[:-1]):
        shapes = [(scale, ratio) for ratio in (1, 2, 1 / 2, 3, 1 / 3)]
        shapes.append((np.sqrt(scale * scales[layer + 1]), 1))
        rows, columns = (-(-side // (16 << layer)) for side in (HEIGHT, WIDTH))
        anchors += [
            [(y + 0.5) / rows, (x + 0.5) / columns, size / ratio**0.5, size * ratio**0.5]
            for y, x in np.ndindex(rows, columns)
            for size, ratio in (shapes if layer else [(0.1, 1), *shapes[1:3]])
        ]
    return np.array(anchors)


def head(kind, boxes, classes, anchors=None):
    """Outputs that hold the boxes. Where the application suppresses copies, there is one that
    outranks the second box."""
    anchors = usual_anchors() if anchors is None else anchors
    count, rows = len(boxes), len(anchors)
    corners, scores = np.tile([0.1, 0.1, 0.2, 0.2], (count, rows, 1)), np.zeros((count, rows, 3))
    for row, which, score in [(7, 0, 0.9), (rows - 2, 1, 0.5), (80, 0, 0.7 * ("DETR" not in kind))]:
        corners[:, row], scores[np.arange(count), row, classes[:, which]] = boxes[:, which], score
    centres, best = centred(corners), scores.max(2, keepdims=True)
    logits = np.log(np.dstack([scores, 1 - best]) + 1e-5) + 3
    odds = np.log((scores + 1e-5) / (1 - scores))
    shifts = 10 * (centres[..., 1::-1] - anchors[:, :2]) / anchors[:, 2:]
    offsets = np.dstack([shifts, 5 * np.log(centres[..., :1:-1] / anchors[:, 2:])])
    lists = ssd(boxes, classes)
    return {
        "YOLOv5": [np.dstack([centres, best, scores > 0])],
        "YOLOv5 in pixels": [np.dstack([centres * SIZE, best, scores > 0])],
        "YOLOv8": [np.dstack([centres, scores]).transpose(0, 2, 1)],
        "YOLOv8 in pixels": [np.dstack([centres * SIZE, scores]).transpose(0, 2, 1)],
        "YOLOv8 with masks": [
            np.dstack([centres, scores, odds]).transpose(0, 2, 1),
            np.zeros((count, 16, 24, 3)),
        ],
        "YOLOv10": [np.dstack([corners * SIZE, best * (best != 0.7), scores.argmax(2)])],
        "YOLOv4": [centres * SIZE, scores],
        "DETR": [logits, centres],
        "RT-DETR": [centres, odds],
        "SSD": lists,
        "SSD from TensorFlow 2": [lists[2], lists[0], lists[3], lists[1]],
        "SSD with corners": [corners[..., [1, 0, 3, 2]], scores],
        "SSD with offsets": [offsets, np.dstack([5 - 10 * best, odds])],
        "SSD with offsets and shares": [scores, offsets],
    }[kind]


HEADS = ["YOLOv5", "YOLOv5 in pixels", "YOLOv8", "YOLOv8 in pixels", "YOLOv8 with masks"]
HEADS += ["YOLOv10", "YOLOv4", "DETR", "RT-DETR", "SSD", "SSD from TensorFlow 2"]
HEADS += ["SSD with corners", "SSD with offsets", "SSD with offsets and shares"]


@pytest.mark.parametrize("kind", HEADS)
def test_heads(tool, random, kind):
    boxes, classes = scene(random)
    # At an overlap of 0.72, a box passes five of the ten thresholds.
    narrow = boxes.copy()
    narrow[..., 2] -= 0.28 * (boxes[..., 2] - boxes[..., 0])
    stage = Stage(tool, head(kind, boxes, classes), head(kind, narrow, classes))
    for flags in (["--labels", yolo_folder(stage, boxes, classes)], MAP):
        metric = stage.metric(*flags)
        assert [metric["float"], metric["quantized"]] == pytest.approx([1, 0.5])
        assert metric["labelled"] == (flags != MAP)


def test_anchors_of_ones_own(tool, random):
    boxes, classes = scene(random)
    anchors = random.uniform(0.2, 0.8, (100, 4))
    stage = Stage(tool, head("SSD with offsets", boxes, classes, anchors))
    labels = ["--labels", yolo_folder(stage, boxes, classes)]
    assert "Give the model's with --anchors" in stage.refusal(*labels)
    assert stage.metric(*labels, "--anchors", stage.save("anchors.npy", anchors))["float"] == 1
    assert "--anchors has 99" in stage.refusal("--anchors", stage.save("a.npy", anchors[1:]))


@pytest.mark.parametrize(
    ("of_model", "of_labels"),
    [
        (range(80), COCO_IDS),
        (COCO_IDS, range(80)),
        (np.subtract(COCO_IDS, 1), range(80)),
        (np.subtract(COCO_IDS, 1), COCO_IDS),
        (COCO_IDS, COCO_IDS),
        (range(1, 81), range(80)),
        (range(80), range(10, 810, 10)),
    ],
)
def test_the_usual_numberings_of_classes(tool, random, of_model, of_labels):
    boxes, classes = scene(random, classes=80)
    stage = Stage(tool, ssd(boxes, np.array(of_model)[classes]))
    listed = () if of_labels is COCO_IDS else of_labels
    labels = coco_of(boxes, np.array(of_labels)[classes], categories=listed)
    assert stage.metric("--labels", stage.save("labels.json", labels))["float"] == 1


def test_classes_in_another_order_are_refused(tool, random):
    boxes, classes = scene(random, count=16, classes=4)
    stage = Stage(tool, ssd(boxes, classes))
    message = stage.refusal("--labels", yolo_folder(stage, boxes, np.array([2, 0, 3, 1])[classes]))
    assert "Number them in the model's order" in message


def test_one_herd_of_the_wrong_class_is_no_other_order(tool):
    left = np.arange(8)[None, :, None] / 8
    boxes = np.dstack([left, left * 0, left + 0.1, left * 0 + 0.5]).repeat(2, 0)
    found = [boxes[..., [1, 0, 3, 2]], np.full((2, 8), 7), np.full((2, 8), 0.9), np.full(2, 8)]
    stage = Stage(tool, found)
    assert stage.metric("--labels", yolo_folder(stage, boxes, np.full((2, 8), 3)))["float"] == 0


def as_resized(tool, resize):
    """The box of what is white in each picture, as the model gets it."""
    graph = new_graph()
    graph.output(graph.op("ABS", [graph.input((1, 400, 600, 3))]))
    (seen,) = tool.run(graph, tool.folder / "pictures", *RAW, "--resize", resize).values()
    places = [np.argwhere(one.reshape(400, 600, 3)[..., 0] > 127)[:, ::-1] for one in seen]
    return np.array([[[*own.min(0), *own.max(0) + 1]] for own in places]) / ([600, 400] * 2)


@pytest.mark.parametrize("resize", ["stretch", "crop", "letterbox"])
@pytest.mark.parametrize("as_stored", [False, True])
def test_boxes_follow_their_pictures(tool, resize, as_stored):
    """Through each EXIF orientation. Labels for the stored pixels show that by their size."""
    turns = [None, 0, 3, 1, 5, 2, 6, 4]  # Pillow's, that undo the orientations.
    upright = Image.new("RGB", (900, 500))
    upright.paste("white", (250, 100, 560, 330))
    (tool.folder / "pictures").mkdir()
    sizes, objects = [], []
    for index, turn in enumerate(turns):
        stored, exif = upright if turn is None else upright.transpose(turn), Image.Exif()
        exif[0x112] = index + 1
        stored.save(tool.folder / "pictures" / f"{index:03}.jpg", exif=exif)
        labelled = stored if as_stored and index >= 4 else upright
        x, y, u, v = labelled.getbbox()
        sizes.append(labelled.size)
        objects.append([{"bbox": [x, y, u - x, v - y], "category_id": 0}])
    boxes = as_resized(tool, resize).repeat(2, 1)
    stage = Stage(tool, [*ssd(boxes, np.zeros((8, 2)))[:3], np.ones(8)])
    for path in (tool.folder / "pictures").glob("*.png"):
        path.unlink()
    labels = stage.save("labels.json", coco(sizes, objects))
    assert stage.metric("--labels", labels, "--resize", resize)["float"] == 1


def as_polygons(text):
    rows = [[float(word) for word in line.split()] for line in text.splitlines()]
    return "".join(
        f"{k} {x - w / 2} {y} {x} {y - h / 2} {x + w / 2} {y} {x} {y + h / 2}\n"
        for k, x, y, w, h in rows
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n" + text.replace(" ", " \t").replace("\n", " \n\n").strip()).encode(),
        lambda text: text.replace(".", ",").encode(),
        lambda text: text.replace(" ", ",").encode(),
        lambda text: text.replace("\n", " 0.5 0.5 2 0 0 0\n").encode(),
        lambda text: as_polygons(text).encode(),
    ],
)
def test_yolo_labels_as_people_save_them(tool, random, change):
    boxes, classes = scene(random)
    stage = Stage(tool, ssd(boxes, classes))
    stage.save("labels/classes.txt", "cat\ndog\nbird\n")
    assert stage.metric("--labels", yolo_folder(stage, boxes, classes, change))["float"] == 1


def test_a_picture_without_a_label_file_is_empty(tool, random):
    boxes, classes = scene(random)
    stage = Stage(tool, ssd(boxes, classes))
    labels = yolo_folder(stage, boxes, classes)
    for name in ("000.txt", "001.txt"):
        (labels / name).write_text("")
    with_empty_files = stage.metric("--labels", labels)
    assert with_empty_files["float"] < 1
    for name in ("000.txt", "001.txt"):
        (labels / name).unlink()
    assert stage.metric("--labels", labels) == with_empty_files
    assert "2 of the 6 pictures have no label file" in stage.refusal("--labels", labels, status=0)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("002.txt", "0 .5 .5 .1 .1\n0 40 30 20 10", "002.txt, line 2: its box is not within"),
        ("002.txt", "cat .5 .5 .1 .1", "'cat' is no number"),
        ("002.txt", "0 .5 .5 .1 .1 .9", "it has 6 numbers"),
        ("002.txt", "0.5 .5 .5 .1 .1", "its class is 0.5"),
        ("other.txt", "0 .5 .5 .1 .1", "The first is named other.txt"),
    ],
)
def test_bad_yolo_labels(tool, random, name, text, words):
    stage = Stage(tool, ssd(*scene(random)))
    assert words in stage.refusal("--labels", stage.save(f"labels/{name}", text).parent)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda labels: labels.pop("images"), "lacks COCO's lists"),
        (lambda labels: labels["images"].pop(), "no entry for"),
        (lambda labels: labels["images"][1].pop("width"), "'images[1].width' is missing"),
        (lambda labels: labels["images"][1].update(id=1), "that of another image"),
        (lambda labels: labels["images"][1].update(file_name="a/000.png"), "could be for"),
        (lambda labels: labels["images"][1].update(width=64, height=96), "Turn one of them"),
        (lambda labels: labels["annotations"][3]["bbox"].pop(), "'annotations[3].bbox' must be"),
        (lambda labels: labels["annotations"][0].update(segments_info=[]), "is panoptic"),
    ],
)
def test_bad_coco_labels(tool, random, change, words):
    boxes, classes = scene(random)
    stage, labels = Stage(tool, ssd(boxes, classes)), coco_of(boxes, classes)
    change(labels)
    assert words in stage.refusal("--labels", stage.save("labels.json", labels))


def detector(random, ending="LOGISTIC", bias=0.0):
    """It has the shapes of a YOLOv8 for 32 by 32 pixels."""
    graph = new_graph()
    x = conv(graph, graph.input((1, 32, 32, 3), name="image"), random, 8, size=8, stride=8)
    x = graph.dense(
        graph.op("RESHAPE", [x, [1, 128]], (1, 128)),
        random.normal(size=(147, 128)) / 6,
        np.full(147, float(bias)),
    )
    x = graph.op("RESHAPE", [graph.op(ending, [x]), [1, 7, 21]], (1, 7, 21))
    return graph.output(x)


def test_a_guess_stops_no_job(tool, random):
    data = {"image": random.normal(size=(16, 32, 32, 3)).astype("f4")}
    result = tool.quantize(detector(random), data)
    assert result.summary["check"]["metric"]["name"] == "map"
    assert "with the float model as the truth" in result.text
    # Of the same shapes, but its values are no scores.
    other = detector(random, "TANH")
    result = tool.quantize(other, data)
    assert "metric" not in result.summary["check"]
    assert not result.warnings
    assert "[1, 7, 21], are not those" in tool.refusal(other, data, *MAP)


def test_a_model_that_finds_nothing_meets_no_budget(tool, random):
    graph = detector(random, bias=-20)
    data = {"image": random.normal(size=(16, 32, 32, 3)).astype("f4")}
    assert "finds nothing" in tool.quantize(graph, data, *MAP, *NO_FLOOR).warnings
    assert "nothing to bound" in tool.refusal(graph, data, "--max-drop", 10)


def test_max_drop_holds_on_other_pictures(tool, random):
    graph = detector(random)
    data, unseen = ({"image": random.normal(size=(n, 32, 32, 3)).astype("f4")} for n in (200, 300))

    def drop(*flags):
        result = tool.quantize(graph, data, *NO_FLOOR, *flags)
        stage = Stage(tool, *([infer(model, unseen)[0][:, 0]] for model in (graph, result)))
        return 100 * stage.metric(*MAP)["drop"]

    assert drop() > 3
    assert drop("--max-drop", 3) <= 3
    assert "Give at least 500" in tool.refusal(graph, data, "--max-drop", 0.2)
