"""One or more single-operator models for each operator that qcast describes."""

import re

import numpy as np

import rare_cases  # noqa: F401
from builder import RELU, RELU6, SAME, VALID, new_graph, options
from case_kit import CASES, IMAGE, INDICES, POSITIVE, ROWS, Case, In, case
from harness import ROOT
from models import lstm, weights

# The manual is generated from the descriptions, and a C++ test keeps it so.
MANUAL = (ROOT / "docs/operators.md").read_text()
FORMS = re.findall(r"^\| `(\w+)` \| (\S+) \| (\S+) \|", MANUAL, re.M)
HAS_FORM = {name: {"int8": int8 != "-", "int16": int16 != "-"} for name, int8, int16 in FORMS}

RANDOM = np.random.default_rng(1)


def w(*shape):
    return weights(RANDOM, *shape)


def bias(size):
    return RANDOM.normal(size=size) / 4


def window(kind, stride=1, padding=SAME, dilation=1, **fields):
    if dilation > 1:
        fields |= {"dilationHFactor": dilation, "dilationWFactor": dilation}
    return options(kind, strideH=stride, strideW=stride, padding=padding, **fields)


# With weights.
case(
    "CONV_2D",
    [IMAGE, w(7, 3, 3, 5), bias(7)],
    (1, 6, 8, 7),
    window("Conv2D", fusedActivationFunction=RELU6),
)
case("CONV_2D", [IMAGE, w(4, 2, 3, 5), bias(4)], (1, 3, 3, 4), window("Conv2D", 2, VALID))
case("CONV_2D", [(2, 7, 7, 6), w(4, 3, 3, 3), bias(4)], (2, 7, 7, 4), window("Conv2D", dilation=2))
case("CONV_2D", [IMAGE, w(1, 3, 3, 5), bias(1)], (1, 6, 8, 1), window("Conv2D"))
case(
    "DEPTHWISE_CONV_2D",
    [IMAGE, w(1, 3, 3, 5), bias(5)],
    (1, 3, 4, 5),
    window("DepthwiseConv2D", 2, depthMultiplier=1),
)
case(
    "DEPTHWISE_CONV_2D",
    [IMAGE, w(1, 3, 2, 10), bias(10)],
    (1, 6, 8, 10),
    window("DepthwiseConv2D", dilation=2, depthMultiplier=2),
)
case(
    "TRANSPOSE_CONV",
    [[1, 12, 16, 4], w(4, 3, 3, 5), IMAGE, bias(4)],
    (1, 12, 16, 4),
    window("TransposeConv", 2, fusedActivationFunction=RELU),
)
case(
    "TRANSPOSE_CONV",
    [[1, 14, 18, 3], w(3, 4, 4, 5), IMAGE],
    (1, 14, 18, 3),
    window("TransposeConv", 2, VALID),
)
case(
    "FULLY_CONNECTED",
    [ROWS, w(9, 12), bias(9)],
    (6, 9),
    options("FullyConnected", fusedActivationFunction=RELU),
)
case(
    "FULLY_CONNECTED",
    [ROWS, w(9, 12), None],
    (2, 3, 9),
    options("FullyConnected", keepNumDims=True),
)
case("FULLY_CONNECTED", [(3, 12), (5, 12), bias(5)], (3, 5), options("FullyConnected"))
case("BATCH_MATMUL", [ROWS, (2, 12, 4)], (2, 3, 4), options("BatchMatMul"))
case(
    "BATCH_MATMUL",
    [(2, 1, 12, 3), (4, 5, 12)],
    (2, 4, 3, 5),
    options("BatchMatMul", adjX=True, adjY=True),
)
case("BATCH_MATMUL", [ROWS, w(2, 12, 4)], (2, 3, 4), options("BatchMatMul"))
case("BATCH_MATMUL", [w(2, 4, 3), ROWS], (2, 4, 12), options("BatchMatMul"))
case("EMBEDDING_LOOKUP", [In((6,), "int32"), w(3, 10)], (6, 10), bounds=INDICES)
# A recurrent operator rounds several times on each of several steps.
RECURRENT = {"sqnr": 25}
for settings in (
    {},
    {"coupled": True},
    {"peephole": True, "time_major": True},
    {"outputs": 6},
    {"norm": True, "outputs": 6},
):
    CASES.append(
        Case(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            bytes(lstm(RANDOM, (2, 5, 7), 12, **settings)),
            **RECURRENT,
        )
    )
CASES.append(Case("LSTM", bytes(lstm(RANDOM, (2, 7), 12)), **RECURRENT))
CASES.append(
    Case("LSTM", bytes(lstm(RANDOM, (2, 7), 12, outputs=12, norm=True, peephole=True)), **RECURRENT)
)
svdf = new_graph()
svdf_inputs = [svdf.input((2, 7)), w(8, 7), w(8, 5), bias(4), svdf.state((2, 40))]
svdf.output(
    svdf.op("SVDF", svdf_inputs, (2, 4), options("SVDF", rank=2, fusedActivationFunction=RELU))
)
CASES.append(Case("SVDF", bytes(svdf)))

# Element by element.
for name in ("ADD", "SUB", "MUL"):
    case(
        name,
        [IMAGE, (1, 1, 8, 1)],
        table=options(name.title(), fusedActivationFunction=RELU),
        sqnr=27,
    )
    case(name, [ROWS, RANDOM.uniform(1, 2, 12)])
    case(name, [In(ROWS, "int32"), 3], dtype="int32", bounds=INDICES)
case("DIV", [ROWS, (12,)], bounds=POSITIVE)
case("DIV", [ROWS, 6.0])
case("SQUARED_DIFFERENCE", [ROWS, (3, 1)], sqnr=27)  # A square has a long tail.
for name in ("MAXIMUM", "MINIMUM"):
    case(name, [ROWS, (12,)])
    case(name, [ROWS, 0.5])
for name in ("POW", "FLOOR_DIV", "FLOOR_MOD"):
    case(name, [ROWS, (12,)], bounds=POSITIVE)
for name in ("FLOOR_DIV", "FLOOR_MOD"):
    case(
        name, [In(ROWS, "int32"), [-3] * 6 + [2] * 6], dtype="int32", bounds={"low": -9, "high": 9}
    )
for name in ("LOGICAL_AND", "LOGICAL_OR"):
    case(name, [In(ROWS, "bool"), In((12,), "bool")], dtype="bool")
case("LOGICAL_NOT", [In(ROWS, "bool")], dtype="bool")
case("ADD_N", [ROWS, ROWS, ROWS])
case("PRELU", [IMAGE, RANDOM.uniform(0, 0.5, (1, 1, 5))])
for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    case(name, [In(ROWS, "int32"), In((12,), "int32")], dtype="bool", bounds=INDICES)
for name in ("NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
    case(name, [ROWS, (12,)], dtype="bool", sqnr=17)  # Near ties fall either way.
case("SELECT", [In((2,), "bool"), ROWS, ROWS], ROWS)
case("SELECT_V2", [In((3, 1), "bool"), ROWS, 0.25], ROWS)
for name in (
    "RELU",
    "RELU6",
    "RELU_N1_TO_1",
    "RELU_0_TO_1",
    "HARD_SWISH",
    "ELU",
    "LOGISTIC",
    "TANH",
    "ABS",
    "NEG",
    "SQUARE",
    "SIGN",
    "ZEROS_LIKE",
    "SIN",
    "COS",
    "FLOOR",
    "CEIL",
    "ROUND",
):
    case(name, [ROWS], bounds={"low": -4, "high": 7})
case("LEAKY_RELU", [ROWS], table=options("LeakyRelu", alpha=0.2))
for approximate in (False, True):
    case("GELU", [ROWS], table=options("Gelu", approximate=approximate))
for name in ("EXP", "LOG", "SQRT", "RSQRT"):
    case(name, [ROWS], bounds=POSITIVE)
case("CAST", [ROWS], dtype="int32", bounds={"low": -9, "high": 9})
case("CAST", [In(ROWS, "bool")])
case("FAKE_QUANT", [ROWS], table=options("FakeQuant", min=-1.5, max=2.2, numBits=8))
pair = new_graph()
codes = pair.quantized(pair.op("QUANTIZE", [pair.input(ROWS)], dtype="int8"), 0.03, -7)
pair.output(pair.op("DEQUANTIZE", [codes]))
CASES += [Case(name, bytes(pair)) for name in ("QUANTIZE", "DEQUANTIZE")]

# Over axes and windows.
case("SOFTMAX", [ROWS], table=options("Softmax", beta=1.5))
case("LOG_SOFTMAX", [ROWS])
case("L2_NORMALIZATION", [ROWS], table=options("L2Norm"))
for name in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"):
    case(name, [IMAGE, [1, 2]], (1, 1, 1, 5), options("Reducer", keepDims=True))
    case(name, [ROWS, [-1, 0]], (3,), options("Reducer"))
case("REDUCE_PROD", [ROWS, [1]], (2, 12), options("Reducer"), bounds=POSITIVE)
for name in ("REDUCE_ANY", "REDUCE_ALL"):
    case(name, [In(ROWS, "bool"), [1]], (2, 12), options("Reducer"), "bool")
for name in ("ArgMax", "ArgMin"):
    case(
        name.upper().replace("G", "G_"),
        [ROWS, [1]],
        (2, 12),
        options(name, outputType=2),
        "int32",
        sqnr=15,
    )  # Near ties.
case("CUMSUM", [ROWS, 2], table=options("Cumsum", exclusive=True, reverse=True))
case("TOPK_V2", [(2, 4), 2], (2, 2), dtype=["float32", "int32"], outputs=2, sqnr=10)  # Near ties.
for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
    case(name, [IMAGE], (1, 3, 4, 5), window("Pool2D", 2, filterHeight=3, filterWidth=3), sqnr=28)
    case(name, [IMAGE], (1, 1, 1, 5), window("Pool2D", 1, VALID, filterHeight=6, filterWidth=8))
for kind in ("ResizeBilinear", "ResizeNearestNeighbor"):
    for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True}):
        name = "RESIZE_BILINEAR" if kind == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
        case(name, [IMAGE, [11, 5]], (1, 11, 5, 5), options(kind, **flags))

# Moving data.
case("RESHAPE", [ROWS, [4, -1]], (4, 18))
case("RESHAPE", [ROWS], (72,), options("Reshape", newShape=[72]))
case("SQUEEZE", [(1, 4, 1, 3)], (1, 4, 3), options("Squeeze", squeezeDims=[-2]))
case("EXPAND_DIMS", [ROWS, -1], (*ROWS, 1))
case("TRANSPOSE", [IMAGE, [0, 3, 1, 2]], (1, 5, 6, 8))
case("SLICE", [ROWS, [0, 1, 4], [-1, 2, 5]], (2, 2, 5))
case(
    "STRIDED_SLICE",
    [ROWS, [1, 0, -2], [2, 0, 0], [1, 1, -3]],
    (3, 4),
    options("StridedSlice", shrinkAxisMask=1, endMask=2),
)
case(
    "STRIDED_SLICE",
    [ROWS, [0, 0, 1], [0, 0, 9], [1, 1, 2]],
    (2, 3, 1, 4),
    options("StridedSlice", ellipsisMask=1, newAxisMask=2),
)
case("DYNAMIC_UPDATE_SLICE", [ROWS, (1, 2, 11), In((3,), "int32")], bounds=INDICES)
case(
    "CONCATENATION", [ROWS, (2, 1, 12), w(2, 2, 12)], (2, 6, 12), options("Concatenation", axis=-2)
)
case("PACK", [ROWS, ROWS], (2, 2, 3, 12), options("Pack", valuesCount=2, axis=1))
case("UNPACK", [ROWS], (2, 12), options("Unpack", num=3, axis=1), outputs=3)
case("SPLIT", [2, ROWS], (2, 3, 4), options("Split", numSplits=3), outputs=3)
case(
    "SPLIT_V", [ROWS, [5, -1], 2], [(2, 3, 5), (2, 3, 7)], options("SplitV", numSplits=2), outputs=2
)
PADS = [[0, 0], [1, 2], [3, 0], [0, 1]]
case("PAD", [IMAGE, PADS], (1, 9, 11, 6))
case("PADV2", [IMAGE, PADS, 9.0], (1, 9, 11, 6))
for mode in (0, 1):
    case("MIRROR_PAD", [IMAGE, PADS], (1, 9, 11, 6), options("MirrorPad", mode=mode))
case("GATHER", [ROWS, [[2, 0], [1, 1]]], (2, 2, 2, 12), options("Gather", axis=1))
case("GATHER", [ROWS, [[2, 0], [1, 1]]], (2, 3, 2), options("Gather", axis=2, batchDims=1))
case("GATHER", [w(3, 400), In((5,), "int32")], (5, 400), options("Gather"), bounds=INDICES)
case("GATHER_ND", [ROWS, [[1, 2], [0, 0], [1, 0]]], (3, 12))
case("TILE", [ROWS, [2, 1, 2]], (4, 3, 24))
case("BROADCAST_TO", [(3, 1), [2, 3, 4]], (2, 3, 4))
case("REVERSE_V2", [ROWS, [1]])
case("FILL", [[2, 3], ()], (2, 3))
case("SPACE_TO_DEPTH", [IMAGE], (1, 3, 4, 20), options("SpaceToDepth", blockSize=2))
case("DEPTH_TO_SPACE", [(1, 3, 4, 12)], (1, 6, 8, 3), options("DepthToSpace", blockSize=2))
case("SPACE_TO_BATCH_ND", [IMAGE, [2, 3], [[1, 1], [4, 0]]], (6, 4, 4, 5))
case("BATCH_TO_SPACE_ND", [(12, 4, 4, 5), [2, 3], [[1, 1], [4, 0]]], (2, 6, 8, 5))

# Shapes and indices.
case("SHAPE", [ROWS], (3,), options("Shape", outType=2), "int32")
case("WHERE", [ROWS], (72, 3), dtype="int64")
case(
    "BROADCAST_ARGS", [In((1,), "int32"), [4, 1]], (2,), dtype="int32", bounds={"low": 1, "high": 5}
)
case(
    "ONE_HOT",
    [In((2, 4), "int32"), 3, 2.0, -1.0],
    (2, 3, 4),
    options("OneHot", axis=1),
    bounds=INDICES,
)
sequence = new_graph()
steps = sequence.op("RANGE", [1.0, 7.0, 0.5], (12,))
CASES.append(
    Case("RANGE", bytes(sequence.output(sequence.op("ADD", [sequence.input(ROWS), steps]))))
)
