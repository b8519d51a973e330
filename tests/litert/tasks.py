"""Models whose outputs a test dictates, and labelled pictures for them."""

import json

import numpy as np
from PIL import Image

from builder import new_graph
from harness import RAW, call


def puppet(shapes, side, picture):
    """It takes a picture and both models' outputs, and gives those of one side."""
    graph = new_graph()
    if picture:
        graph.input(picture, name="image")
    for index, shape in enumerate(shapes):
        given = {name: graph.input(shape, name=f"{name}{index}") for name in "fq"}
        graph.output(graph.op("RESHAPE", [given[side], list(shape)], name=f"y{index}"))
    return graph


def save_pictures(folder, sizes, extension="png"):
    """Black ones, of those widths and heights."""
    folder.mkdir(exist_ok=True)
    for index, size in enumerate(sizes):
        Image.new("RGB", size).save(folder / f"{index:03}.{extension}")
    return folder


class Stage:
    """Two puppets and their data. Each side is a list of outputs, with the samples first."""

    def __init__(self, tool, of_float, of_quantized=None, sizes=None, picture=(1, 64, 96, 3)):
        self.folder = tool.folder
        shapes = [(1, *np.shape(output)[1:]) for output in of_float]
        self.words = [tool.save(puppet(shapes, side, picture), f"{side}.tflite") for side in "fq"]
        if picture:
            sizes = sizes or [picture[2:0:-1]] * len(of_float[0])
            pictures = save_pictures(tool.folder / "pictures", sizes)
            self.words += ["--data", f"image={pictures}", *RAW]
        for side, outputs in zip("fq", (of_float, of_quantized or of_float), strict=True):
            for index, output in enumerate(outputs):
                path = tool.folder / f"{side}{index}.npy"
                np.save(path, np.float32(output))
                self.words += ["--data", f"{side}{index}={path}"]

    def save(self, name, content):
        """A dict becomes JSON, and an array a .npy."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(path, content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def metric(self, *flags):
        return json.loads(call("compare", *self.words, "--json", "-", *flags).stdout).get("metric")

    def refusal(self, *flags, status=1):
        return call("compare", *self.words, *flags, status=status).stderr


def coco(sizes, annotations, categories=(), ids=None):
    """`annotations` has a list for each picture."""
    ids = list(ids or range(1, len(sizes) + 1))
    objects = [
        {"image_id": image, "iscrowd": 0, "area": 1, **one}
        for image, own in zip(ids, annotations, strict=True)
        for one in own
    ]
    return {
        "info": {},
        "images": [
            {"id": image, "file_name": f"{index:03}.png", "width": width, "height": height}
            for index, (image, (width, height)) in enumerate(zip(ids, sizes, strict=True))
        ],
        "annotations": [{"id": index + 1, **one} for index, one in enumerate(objects)],
        "categories": [{"id": category, "name": f"kind {category}"} for category in categories],
    }
