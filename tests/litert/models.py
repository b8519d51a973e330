"""Small models that several tests share."""

import flatbuffers
import numpy as np

from builder import RELU, new_graph, options


def weights(random, *shape):
    """Scaled so that a layer keeps the size of its input."""
    return random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))


def dense(graph, x, random, outputs, **settings):
    matrix = weights(random, outputs, x.shape[-1])
    return graph.dense(x, matrix, random.normal(size=outputs) / 4, **settings)


def conv(graph, x, random, outputs, size=3, **settings):
    filters = weights(random, outputs, size, size, x.shape[3])
    return graph.conv(x, filters, random.normal(size=outputs) / 4, **settings)


def small_cnn(random, height=8, width=8, channels=3):
    graph = new_graph()
    x = graph.input((1, height, width, channels), name="image")
    x = conv(graph, x, random, 8, activation=RELU, name="first")
    y = graph.conv(
        x, random.normal(size=(1, 3, 3, 8)) / 3, np.zeros(8), depthwise=True, name="second"
    )
    x = graph.op("ADD", [x, y], name="sum")
    x = graph.op("MEAN", [x, [1, 2]], (1, 8), options("Reducer"), name="pooled")
    return graph.output(dense(graph, x, random, 5, name="logits")).sign()


def identity(shape, dtype="float32"):
    """Shows what the model was fed."""
    graph = new_graph()
    x = graph.input(shape, dtype)
    order = np.arange(len(shape))
    return graph.output(graph.op("TRANSPOSE", [x, order], dtype=dtype, name="y"))


def lstm(
    random,
    shape,
    cells,
    *,
    outputs=None,
    coupled=False,
    peephole=False,
    norm=False,
    time_major=False,
):
    """With `outputs` it has a projection. A shape of rank 2 makes the one-step operator."""
    graph = new_graph()
    x = graph.input(shape)
    size, batch = outputs or cells, shape[1 if time_major else 0]

    def gates(make, wanted=True, count=4):
        return [make() if wanted and (i > 0 or not coupled) else None for i in range(count)]

    inputs = [
        x,
        *gates(lambda: weights(random, cells, shape[-1])),
        *gates(lambda: weights(random, cells, size)),
        *gates(lambda: random.normal(size=cells) / 4, peephole, 3),
        *gates(lambda: random.normal(size=cells) / 4),
        *(
            [weights(random, size, cells), random.normal(size=size) / 8]
            if outputs
            else [None, None]
        ),
        graph.state((batch, size)),
        graph.state((batch, cells)),
        *gates(lambda: random.uniform(0.5, 1.5, cells), norm),
    ]
    if len(shape) == 2:
        kind, table = "LSTM", options("LSTM", fusedActivationFunction=4)
    else:
        kind = "UNIDIRECTIONAL_SEQUENCE_LSTM"
        table = options(
            "UnidirectionalSequenceLSTM",
            fusedActivationFunction=4,
            timeMajor=time_major,
            cellClip=10,
        )
    return graph.output(graph.op(kind, inputs, (*shape[:-1], size), table))


def layer_norm(graph, x, epsilon=1e-6):
    rows, keep = (*x.shape[:-1], 1), options("Reducer", keepDims=True)
    mean = graph.op("MEAN", [x, [-1]], rows, keep)
    variance = graph.op("MEAN", [graph.op("SQUARED_DIFFERENCE", [x, mean]), [-1]], rows, keep)
    factor = graph.op("RSQRT", [graph.op("ADD", [variance, epsilon])])
    return graph.op("MUL", [graph.op("SUB", [x, mean]), factor])


def with_metadata(graph, mean=None, deviation=None, sample_rate=None):
    """MediaPipe's, with the first input's normalization or its rate."""
    builder = flatbuffers.Builder()

    def table(slot, child, tag=None):
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        if tag:
            builder.PrependUint8Slot(0, tag, 0)
        return builder.EndObject()

    def alone(child):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(child)
        return builder.EndVector()

    if sample_rate:
        builder.StartObject(1)
        builder.PrependUint32Slot(0, sample_rate, 0)
        port = table(3, table(1, builder.EndObject(), tag=4))
    else:
        lists = [builder.CreateNumpyVector(np.float32(values)) for values in (mean, deviation)]
        builder.StartObject(2)
        for slot, values in enumerate(lists):
            builder.PrependUOffsetTRelativeSlot(slot, values, 0)
        port = table(4, alone(table(1, builder.EndObject(), tag=1)))
    builder.Finish(table(3, alone(table(2, alone(port)))), b"M001")
    graph.model.metadata("TFLITE_METADATA", bytes(builder.Output()))
    return graph


def one_weak_tensor(random, common=30):
    """Eight layers. One result carries a large common part that the next layer cancels."""
    graph = new_graph()
    x = graph.input((1, 4, 32))
    for index in range(8):
        matrix = weights(random, 32, 32) * 1.4
        if index == 3:
            x = graph.dense(x, matrix + common * weights(random, 1, 32), name="weak")
        elif index == 4:
            x = graph.dense(x, matrix - matrix.mean(axis=1, keepdims=True), name="after")
        else:
            x = graph.dense(x, matrix, np.zeros(32), activation=RELU * (index < 7))
    return graph.output(x)
