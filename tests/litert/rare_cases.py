"""The cases of the operators that image and language models seldom have."""

import numpy as np

from builder import RELU, SAME, VALID, Graph, new_graph, options
from case_kit import CASES, IMAGE, INDICES, ROWS, Case, In, case
from models import weights

FIRST = len(CASES)
RANDOM = np.random.default_rng(2)
TANH = 4


def add(name, graph, **settings):
    CASES.append(Case(name, bytes(graph), **settings))


def bias(size):
    return RANDOM.normal(size=size) / 4


# Volumes.
VOLUME = (2, 5, 6, 7, 3)


def volume(strides, padding=SAME, **fields):
    names = ("strideD", "strideH", "strideW")
    return options("Conv3D", padding=padding, **dict(zip(names, strides, strict=True)), **fields)


case(
    "CONV_3D",
    [VOLUME, weights(RANDOM, 3, 2, 3, 3, 4), bias(4)],
    (2, 3, 6, 3, 4),
    volume((2, 1, 3), fusedActivationFunction=RELU),
)
case(
    "CONV_3D",
    [VOLUME, weights(RANDOM, 2, 3, 1, 3, 4), None],
    (2, 3, 2, 7, 4),
    volume((1, 2, 1), VALID, dilationDFactor=2),
)
case(
    "CONV_3D_TRANSPOSE",
    [[2, 10, 6, 20, 4], weights(RANDOM, 3, 2, 4, 4, 3), VOLUME, bias(4)],
    (2, 10, 6, 20, 4),
    volume((2, 1, 3), fusedActivationFunction=RELU),
)
case(
    "CONV_3D_TRANSPOSE",
    [[2, 7, 13, 7, 4], weights(RANDOM, 2, 3, 1, 4, 3), VOLUME],
    (2, 7, 13, 7, 4),
    volume((1, 2, 1), VALID, dilationDFactor=2),
)


# Recurrent operators.
def rnn_direction(graph, batch, cells, inputs=7):
    matrices = [weights(RANDOM, cells, inputs), weights(RANDOM, cells, cells) / 2]
    return [*matrices, bias(cells), graph.state((batch, cells))]


for name, shape, table in (
    ("RNN", (2, 7), options("RNN", fusedActivationFunction=RELU)),
    (
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        (2, 5, 7),
        options("SequenceRNN", fusedActivationFunction=TANH),
    ),
    (
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        (5, 2, 7),
        options("SequenceRNN", fusedActivationFunction=TANH, timeMajor=True),
    ),
):
    graph = new_graph()
    inputs = [graph.input(shape), *rnn_direction(graph, 2, 12)]
    add(name, graph.output(graph.op(name, inputs, (*shape[:-1], 12), table)))


def lstm_direction(cells, outputs):
    """With a projection it has peepholes too."""
    is_plain = cells == outputs
    return [
        *(weights(RANDOM, cells, size) for size in [7] * 4 + [outputs] * 4),
        *(None if is_plain else bias(cells) for _ in range(3)),
        *(bias(cells) for _ in range(4)),
        *([None, None] if is_plain else [weights(RANDOM, outputs, cells), bias(outputs)]),
    ]


def bidirectional(kind, time_major, merges, auxiliary):
    """`auxiliary` is 0 for no such input, 1 for one without weights, and 2 for one with."""
    graph = new_graph()
    # With more, LiteRT's batch-major LSTM overruns its state when it merges.
    batch = 1 if merges and not time_major else 2
    shape = (5, batch, 7) if time_major else (batch, 5, 7)
    inputs = [graph.input(shape)]
    sizes = [12, 8]
    if kind == "RNN":
        inputs += rnn_direction(graph, batch, 12) + rnn_direction(graph, batch, 8)
    else:
        # LiteRT takes only directions of one size.
        sizes = [8 if time_major else 12] * 2
        inputs += lstm_direction(12, sizes[0]) + lstm_direction(12, sizes[1])
        inputs += [graph.state((batch, size)) for size in (sizes[0], 12) * 2]
    inputs.append(graph.input(shape) if auxiliary else None)
    for cells in sizes if kind == "RNN" else [12] * 8:
        inputs.append(weights(RANDOM, cells, 7) / 2 if auxiliary == 2 else None)
    results = [graph.tensor((*shape[:2], size)) for size in ([sum(sizes)] if merges else sizes)]
    table = options(
        f"BidirectionalSequence{kind}",
        fusedActivationFunction=TANH,
        timeMajor=time_major,
        mergeOutputs=merges,
    )
    graph.add(f"BIDIRECTIONAL_SEQUENCE_{kind}", inputs, results, table)
    add(f"BIDIRECTIONAL_SEQUENCE_{kind}", graph.output(*results))


for kind in ("RNN", "LSTM"):
    for settings in (
        (True, False, 0),
        (False, True, 0),
        (False, False, 1),
        (True, False, 1),
        (True, True, 2),
    ):
        bidirectional(kind, *settings)


# Sound. Complex numbers stay inside the models.
def spectrum(graph, shape, lengths):
    result = (*shape[:-2], lengths[0], lengths[1] // 2 + 1)
    return graph.op("RFFT2D", [graph.input(shape), lengths], result, dtype="complex64")


def parts(graph, z):
    return graph.output(*(graph.op(name, [z]) for name in ("REAL", "IMAG")))


for shape, lengths in (((3, 1, 50), [1, 64]), ((2, 5, 9), [4, 8]), ((3, 2), [8, 2])):
    graph = new_graph()
    add("RFFT2D", parts(graph, spectrum(graph, shape, lengths)))
graph = new_graph()
z = graph.op("RESHAPE", [spectrum(graph, (3, 1, 16), [1, 16]), [3, 9]], (3, 9), dtype="complex64")
z = graph.op("TRANSPOSE", [z, [1, 0]], (9, 3), dtype="complex64")
add("COMPLEX_ABS", graph.output(graph.op("COMPLEX_ABS", [z])))
graph = new_graph()
mask = graph.op("CAST", [graph.input((9,))], dtype="complex64")
z = graph.op("MUL", [spectrum(graph, (3, 1, 16), [1, 16]), mask], dtype="complex64")
add("REAL", parts(graph, graph.op("MUL", [z, z], dtype="complex64")))
graph = new_graph()
z = spectrum(graph, (4, 4), [4, 4])
add("IMAG", graph.output(graph.op("IMAG", [z]), graph.op("CAST", [z])))
case("ATAN2", [ROWS, ROWS])
for squares in (False, True):
    settings = {"window_size": 48, "stride": 20, "magnitude_squared": squares}
    case("AudioSpectrogram", [(150, 2)], (2, 6, 33), settings)
for highest, bands in ((4000, 20), (8000, 40)):
    settings = {
        "lower_frequency_limit": 20.0,
        "upper_frequency_limit": float(highest),
        "filterbank_channel_count": bands,
        "dct_coefficient_count": 13,
    }
    case("Mfcc", [(2, 3, 129), [16000]], (2, 3, 13), settings, bounds={"low": 0, "high": 9})

# Boxes.
UNIT = {"low": 0, "high": 1}
case(
    "NON_MAX_SUPPRESSION_V4",
    [(30, 4), (30,), 20, 0.2, 0.3],
    [(20,), ()],
    dtype="int32",
    outputs=2,
    bounds=UNIT,
)
for sigma in (0.0, 0.3):
    case(
        "NON_MAX_SUPPRESSION_V5",
        [(30, 4), (30,), 20, 0.5, 0.3, sigma],
        [(20,), (20,), ()],
        dtype=["int32", "float32", "int32"],
        outputs=3,
        bounds=UNIT,
    )
DETECTION = {
    "max_detections": 6,
    "max_classes_per_detection": 1,
    "num_classes": 3,
    "nms_score_threshold": 0.1,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}
for columns, settings in (
    (4, {}),
    (3, {"max_classes_per_detection": 2}),
    (4, {"use_regular_nms": True, "detections_per_class": 3}),
    (4, {"use_regular_nms": True, "nms_score_threshold": 2.0}),
):
    rows = 6 * settings.get("max_classes_per_detection", 1)
    case(
        "TFLite_Detection_PostProcess",
        [(1, 40, 4), (1, 40, columns), RANDOM.uniform(0.2, 0.8, (40, 4))],
        [(1, rows, 4), (1, rows), (1, rows), (1,)],
        DETECTION | settings,
        outputs=4,
    )

# Scattering, segments and lookups.
case(
    "SCATTER_ND",
    [[[[1, 2], [0, 0], [3, 1]], [[0, 1], [2, 2], [3, 0]]], ROWS, [4, 3, 12]],
    (4, 3, 12),
    bounds={"low": -1, "high": 4},
)
case(
    "SCATTER_ND",
    [In((6, 1), "int32"), In((6, 2), "int32"), [3, 2]],
    (3, 2),
    dtype="int32",
    bounds=INDICES,
)
SPARSE = options("SparseToDense")
case("SPARSE_TO_DENSE", [[[0, 1], [1, 3], [2, 0]], [3, 4], (3,), 0.5], (3, 4), SPARSE)
case("SPARSE_TO_DENSE", [[1, 4], [6], (), -0.5], (6,), SPARSE)
case("MATRIX_DIAG", [ROWS], (*ROWS, 12), bounds={"low": -1, "high": 4})
case("MATRIX_SET_DIAG", [ROWS, (2, 3)])
case("REVERSE_SEQUENCE", [ROWS, [12, 0, 5]], table=options("ReverseSequence", seqDim=2, batchDim=1))
case("REVERSE_SEQUENCE", [ROWS, [2, 1, 0]], table=options("ReverseSequence", seqDim=0, batchDim=1))
case("SEGMENT_SUM", [(5, 4), [0, 0, 1, 2, 2]], (3, 4))
for name in ("SUM", "PROD", "MAX", "MIN"):
    case(f"UNSORTED_SEGMENT_{name}", [ROWS, [[2, 0, -1], [1, 2, 2]], 3], (3, 12))
    case(
        f"UNSORTED_SEGMENT_{name}",
        [In((4,), "int32"), [2, 0, 2, 0], 4],
        (4,),
        dtype="int32",
        bounds=INDICES,
    )
for combiner in range(3):
    places = [[0, 0], [0, 1], [2, 0], [2, 1], [2, 2]]
    case(
        "EMBEDDING_LOOKUP_SPARSE",
        [In((5,), "int32"), places, [3, 3], RANDOM.uniform(1, 2, 5), weights(RANDOM, 3, 12)],
        (3, 12),
        options("EmbeddingLookupSparse", combiner=combiner),
        bounds=INDICES,
    )
case(
    "HASHTABLE_LOOKUP",
    [In((6,), "int32"), [-4, 0, 2], (3, 5)],
    [(6, 5), (6,)],
    dtype=["float32", "uint8"],
    outputs=2,
    bounds=INDICES,
)
case(
    "UNIQUE",
    [In((60,), "int32")],
    [(3,), (60,)],
    options("Unique"),
    "int32",
    outputs=2,
    bounds=INDICES,
)
case("BUCKETIZE", [ROWS], table=options("Bucketize", boundaries=[-1.0, 0.0, 0.5]), dtype="int32")
case(
    "BUCKETIZE",
    [In(ROWS, "int32")],
    table=options("Bucketize", boundaries=[0.0, 1.5]),
    dtype="int32",
    bounds=INDICES,
)
case("RANK", [ROWS], (), dtype="int32")

# Over windows.
case(
    "L2_POOL_2D",
    [IMAGE],
    (1, 3, 4, 5),
    options("Pool2D", strideH=2, strideW=2, filterHeight=3, filterWidth=3),
)
case(
    "LOCAL_RESPONSE_NORMALIZATION",
    [IMAGE],
    table=options("LocalResponseNormalization", radius=1, bias=2.0, alpha=0.5, beta=0.75),
)
case("DILATE", [ROWS, [1, 3, 2], 0.5], (2, 7, 23))
for function in range(1, 5):
    graph = new_graph()
    lists = [graph.constant(sizes, "int64") for sizes in ([1, 2, 3], [1, 1, 4], [1, 2, 1])]
    table = options("ReduceWindow", reduceFunction=function)
    add(
        "REDUCE_WINDOW",
        graph.output(graph.op("REDUCE_WINDOW", [graph.input(ROWS), 0.5, *lists], (2, 1, 3), table)),
    )

# StableHLO.
WIDE = {"low": -90, "high": 90}
for name in ("ADD", "MULTIPLY", "MAXIMUM", "MINIMUM", "AND"):
    case(f"STABLEHLO_{name}", [In(ROWS, "int32")] * 2, dtype="int32", bounds=WIDE)
case(
    "STABLEHLO_PAD",
    [ROWS, 0.5],
    (3, 5, 10),
    options(
        "StablehloPad",
        edgePaddingLow=[1, 0, -3],
        edgePaddingHigh=[0, 0, 1],
        interiorPadding=[0, 1, 0],
    ),
)
case(
    "STABLEHLO_GATHER",
    [ROWS, In((4, 2), "int32")],
    (2, 4, 5),
    options(
        "StablehloGather",
        offsetDims=[0, 2],
        collapsedSliceDims=[1],
        startIndexMap=[2, 1],
        indexVectorDim=1,
        sliceSizes=[2, 1, 5],
    ),
)
case(
    "STABLEHLO_GATHER",
    [ROWS, [[9, -1, 3], [1, 2, 0]]],
    (3, 3, 5),
    options(
        "StablehloGather",
        offsetDims=[1, 2],
        collapsedSliceDims=[0],
        startIndexMap=[2, 0],
        indexVectorDim=0,
        sliceSizes=[1, 3, 5],
    ),
)


def region(graph, name):
    """The index of a new subgraph that joins two numbers, or else returns the second."""
    body = Graph(graph.model)
    pair = [body.input(()), body.input(())]
    return body.output(body.op(name, pair) if name else pair[1]).index


for name in (None, "STABLEHLO_ADD", "STABLEHLO_MAXIMUM"):
    graph = new_graph()
    table = options(
        "StablehloScatter",
        updateWindowDims=[0, 2],
        insertedWindowDims=[1],
        scatterDimsToOperandDims=[2, 1],
        indexVectorDim=1,
        updateComputationSubgraphIndex=region(graph, name),
    )
    inputs = [graph.input(ROWS), [[0, 1], [3, 1], [9, 2], [1, 7]], graph.input((2, 4, 5))]
    add("STABLEHLO_SCATTER", graph.output(graph.op("STABLEHLO_SCATTER", inputs, table=table)))
for name in ("STABLEHLO_ADD", "STABLEHLO_MINIMUM"):
    graph = new_graph()
    table = options(
        "StablehloReduceWindow",
        windowDimensions=[1, 2, 3],
        windowStrides=[1, 1, 2],
        baseDilations=[1, 2, 1],
        windowDilations=[1, 1, 2],
        padding=[0, 0, 1, 0, -1, 2],
        bodySubgraphIndex=region(graph, name),
    )
    add(
        "STABLEHLO_REDUCE_WINDOW",
        graph.output(
            graph.op("STABLEHLO_REDUCE_WINDOW", [graph.input(ROWS), 0.5], (2, 5, 5), table)
        ),
    )

# Bits, hashes and random numbers.
case("BITWISE_XOR", [In(ROWS, "int32"), In((12,), "int32")], dtype="int32", bounds=WIDE)
case("RIGHT_SHIFT", [In(ROWS, "int32"), [-1, 40, *range(10)]], dtype="int32", bounds=WIDE)
case("STABLEHLO_SHIFT_LEFT", [In((12,), "int32"), list(range(12))], dtype="int32", bounds=WIDE)
case("BITCAST", [ROWS], (*ROWS, 4), dtype="uint8")
case("BITCAST", [In((3, 2), "int16")], (3,), dtype="int32", bounds=WIDE)
case(
    "LSH_PROJECTION",
    [bias((3, 5)), In((4, 2), "int32")],
    (3,),
    options("LSHProjection", type=1),
    "int32",
    bounds=WIDE,
)
case(
    "LSH_PROJECTION",
    [bias((3, 5)), In((4, 9), "int32"), (4,)],
    (15,),
    options("LSHProjection", type=2),
    "int32",
    bounds=WIDE,
)
# The hash takes another way at 8, 16, 32 and 64 bytes, of which the seed has four.
for width in (3, 4, 12, 13, 28, 29, 60, 61, 124, 200):
    case(
        "LSH_PROJECTION",
        [np.linspace(-1, 1, 30).reshape(6, 5), In((4, width), "int8")],
        (30,),
        options("LSHProjection", type=2),
        "int32",
        bounds={"low": -100, "high": 100},
    )
SEEDS = options("Random", seed=2**40 + 3, seed2=-5)
for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
    graph = new_graph()
    noise = graph.op(name, [[5, 6]], (5, 6), SEEDS)
    add(name, graph.output(graph.op("ADD", [noise, graph.input((6,))])))
case("MULTINOMIAL", [(3, 5), 21], (3, 21), SEEDS, "int64")
for algorithm, words, dtype in ((0, 2, "int32"), (1, 3, "int64"), (2, 2, "int32")):
    case(
        "STABLEHLO_RNG_BIT_GENERATOR",
        [In((words,), "uint64")],
        [(words,), (7,)],
        options("StablehloRngBitGenerator", algorithm=algorithm),
        ["uint64", dtype],
        outputs=2,
        bounds={"high": 2**62},
    )

RARE_CASES = CASES[FIRST:]
