"""Operands and options that do not fit give an error that names the operator, and never a crash."""

import numpy as np
import pytest

from builder import new_graph, options, pack
from harness import call, parse, samples
from rare_cases import DETECTION, RARE_CASES
from test_custom_operators import CROP, pool, transform


def run(tool, model, data):
    return call("run", tool.save(model), "-o", tool.output, *tool.data(data), status=None)


def gather(**fields):
    fine = {
        "offsetDims": [1],
        "collapsedSliceDims": [0],
        "startIndexMap": [0],
        "indexVectorDim": 1,
        "sliceSizes": [1, 4],
    }
    return options("StablehloGather", **fine | fields)


MEL = {"upper_frequency_limit": 4000, "filterbank_channel_count": 4, "dct_coefficient_count": 2}


@pytest.mark.parametrize(
    ("name", "shape", "others", "table", "cause"),
    [
        ("SEGMENT_SUM", (3, 4), [[1, 0, 2]], None, "not sorted"),
        ("UNSORTED_SEGMENT_MAX", (3, 4), [[0, 1, 2], 2], None, "index 2 is outside"),
        ("REVERSE_SEQUENCE", (2, 4), [[1, 5]], options("ReverseSequence", seqDim=1), "length 5"),
        ("DILATE", (3, 4), [[1, 0], 0.0], None, "numbers from 1"),
        ("STABLEHLO_GATHER", (3, 4), [[[0]]], gather(sliceSizes=[1, 5]), "larger than its input"),
        ("STABLEHLO_GATHER", (3, 4), [[[0]]], gather(startIndexMap=[2]), "axis 2 does not exist"),
        ("AudioSpectrogram", (64, 1), [], {"window_size": 16}, "its stride is 0"),
        ("Mfcc", (1, 2, 9), [[4000]], MEL, "frequencies from 0 to 4000"),
        (
            "TFLite_Detection_PostProcess",
            (1, 2, 4),
            [np.ones((1, 2, 9)), np.ones((2, 4))],
            DETECTION,
            "3 classes",
        ),
        ("MaxUnpooling2D", (1, 1, 1, 1), [[[[[4.0]]]]], pool((2, 2), (2, 2)), "outside its window"),
        (
            "MaxUnpooling2D",
            (1, 2, 1, 1),
            [np.zeros((1, 2, 1, 1))],
            pool((2, 2), (9, 2)),
            "is outside 0 to 3",
        ),
        ("Landmarks2TransformMatrix", (1, 6, 3), [], CROP, "no landmark 6"),
    ],
)
def test_the_error_gives_the_cause(tool, name, shape, others, table, cause):
    graph = new_graph()
    inputs = [graph.input(shape), *others]
    add = transform if name.startswith("Landmarks") else type(graph).op
    done = run(
        tool,
        graph.output(add(graph, name, inputs, shape, table)),
        {"x0": np.ones((1, *shape), "f4")},
    )
    assert done.returncode == 1
    assert name in done.stderr
    assert cause in done.stderr


def damaged(model, random):
    """With one input of an operator absent or of other sizes, or an output less."""
    proto = parse(model)
    graph = proto.subgraphs[0]
    op = graph.operators[random.integers(len(graph.operators))]
    op.inputs, place = list(op.inputs), random.integers(len(op.inputs))
    harm = random.integers(4)
    if harm == 0:
        op.inputs[place] = -1
    elif harm == 1:
        op.inputs[place] = random.choice(op.inputs)
    elif harm == 2 and len(op.outputs) > 1:
        op.outputs = op.outputs[:-1]
    elif (tensor := graph.tensors[op.inputs[place]]).buffer and len(tensor.shape):
        tensor.shape = [*tensor.shape[:-1], tensor.shape[-1] - 1]
    else:
        graph.tensors[op.outputs[-1]].type = 9  # int8
    return pack(proto)


@pytest.mark.parametrize("case", RARE_CASES, ids=lambda case: case.name)
def test_damage_never_crashes(tool, random, case):
    data = samples(case.model, 1, **case.bounds)
    for _ in range(6):
        done = run(tool, damaged(case.model, random), data)
        assert done.returncode == 0 or (done.returncode == 1 and done.stderr.startswith("error: "))
