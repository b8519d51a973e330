"""MediaPipe's custom operators, against XNNPACK where it has them, and else against NumPy."""

import struct

import numpy as np
import pytest

from builder import new_graph
from harness import XNNPACK, closeness, float_operators, infer, samples, sqnr
from models import conv

SAME, VALID = 1, 2
CROP = {
    "left_rotation_idx": 1,
    "right_rotation_idx": 4,
    "target_rotation_radians": 0.3,
    "subset_idxs": [0, 2, 3, 5, 6],
    "output_height": 5,
    "output_width": 7,
    "scale_x": 1.5,
    "scale_y": 1.2,
}


def pool(size, stride, padding=VALID):
    """Sizes are (height, width)."""
    return struct.pack("10i", padding, *stride[::-1], *size[::-1], *[0] * 5)


def transform(graph, name, inputs, shape=None, settings=None):
    result = graph.op(name, inputs, shape, settings)
    graph.model.proto.operatorCodes[graph.model.code(name)].version = 2
    return result


def pool_and_unpool(graph, x, between=lambda pooled: pooled):
    small = (1, x.shape[1] // 2, x.shape[2] // 3, x.shape[3])
    pooled, places = graph.tensor(small), graph.tensor(small)
    table = pool((2, 3), (2, 3))
    graph.add("MaxPoolingWithArgmax2D", [x], [pooled, places], table)
    return graph.op("MaxUnpooling2D", [between(pooled), places], x.shape, table)


def test_unpooling_undoes_pooling(tool):
    graph = new_graph()
    data = samples(graph.output(pool_and_unpool(graph, graph.input((1, 6, 12, 5)))), 3)
    (actual,) = tool.run(graph, data).values()
    windows = data["x0"].reshape(3, 3, 2, 4, 3, 5)
    expected = np.where(windows == windows.max((2, 4), keepdims=True), windows, 0)
    assert np.array_equal(expected.ravel(), actual.ravel())


def test_pooling_counts_its_taps_from_the_padding(tool):
    graph = new_graph()
    results = [graph.tensor((1, 3, 4, 2)) for _ in range(2)]
    graph.add(
        "MaxPoolingWithArgmax2D", [graph.input((1, 5, 7, 2))], results, pool((3, 3), (2, 2), SAME)
    )
    data = samples(graph.output(*results), 1)
    largest, places = tool.run(graph, data).values()
    padded = np.pad(data["x0"][0, 0], [(1, 1), (1, 1), (0, 0)], constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))[::2, ::2].reshape(
        -1, 9
    )
    assert np.array_equal(windows.max(1), largest.ravel())
    assert np.array_equal(windows.argmax(1), places.astype(int).ravel())


def test_layers_around_the_pools_become_integer(tool, random):
    graph = new_graph()
    x = pool_and_unpool(
        graph, graph.input((1, 6, 12, 8)), lambda pooled: conv(graph, pooled, random, 8)
    )
    data = samples(graph.output(conv(graph, x, random, 4)))
    assert sqnr(infer(graph, data, XNNPACK)[0], *tool.run(graph, data).values()) > 100
    result = tool.quantize(graph, data)
    assert float_operators(result) == {"CUSTOM": 2}
    assert closeness(graph, result, data, kernels=[XNNPACK]) > 25


def turn(angle):
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def crop_matrix(points):
    """For x and y, as a product of a shift, a scaling, a rotation and a shift."""
    dx, dy = points[CROP["right_rotation_idx"]] - points[CROP["left_rotation_idx"]]
    angle = CROP["target_rotation_radians"] - np.arctan2(dy, dx)
    upright = points[CROP["subset_idxs"]] @ turn(angle).T
    size = np.array([CROP["output_width"], CROP["output_height"]])
    linear = turn(-angle) * np.ptp(upright, axis=0) * [CROP["scale_x"], CROP["scale_y"]] / size
    centre = turn(-angle) @ (upright.max(0) + upright.min(0)) / 2
    matrix = np.eye(4)
    matrix[:2, :2], matrix[:2, 3] = linear, centre - linear @ size / 2
    return matrix


def warp(image, matrix):
    centres = np.mgrid[: CROP["output_height"], : CROP["output_width"]][::-1].reshape(2, -1) + 0.5
    x, y = matrix[:2, :2] @ centres + matrix[:2, 3:] - 0.5
    rows, columns = (
        np.maximum(1 - abs(at[:, None] - np.arange(size)), 0)
        * ((at >= 0) & (at <= size - 1))[:, None]
        for at, size in ((y, image.shape[0]), (x, image.shape[1]))
    )
    return np.einsum("pr,pc,rcd->pd", rows, columns, image)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_crop_around_landmarks(tool, random, dimensions):
    graph = new_graph()
    shapes = [(1, 8, 3), (1, 9, 11, 4), (1, 6, dimensions)]
    face, image, inner = map(graph.input, shapes)
    matrix = transform(graph, "Landmarks2TransformMatrix", [face], (1, 4, 4), CROP)
    size = {name: CROP[name] for name in ("output_height", "output_width")}
    graph.output(
        matrix,
        transform(graph, "TransformTensorBilinear", [image, matrix], (1, 5, 7, 4), size),
        transform(graph, "TransformLandmarks", [inner, matrix]),
    )
    data = {
        f"x{i}": random.uniform(0, 9, (4, *shape)).astype("f4") for i, shape in enumerate(shapes)
    }
    results = tool.run(graph, data).values()
    for (face, image, inner), actual in zip(
        zip(*data.values(), strict=True), zip(*results, strict=True), strict=True
    ):
        matrix = crop_matrix(face[0, :, :2].astype(float))
        moved = inner[0].copy()
        moved[:, :2] = moved[:, :2] @ matrix[:2, :2].T + matrix[:2, 3]
        assert min(map(sqnr, (matrix, warp(image[0], matrix), moved), actual)) > 100


def test_a_transform_of_another_version_passes_through(tool):
    graph = new_graph()
    graph.output(graph.op("TransformLandmarks", [graph.input((1, 6, 2)), graph.input((1, 4, 4))]))
    assert tool.quantize(graph, samples(graph)).summary["check"] is None
