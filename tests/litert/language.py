"""A small decoder in the manner of Llama, with the outsized channels that real ones have."""

import numpy as np

from builder import Graph, Model, options
from models import weights

VOCABULARY, WIDTH, INNER, LENGTH = 320, 64, 128, 16


class SharedWeights:
    """A model whose subgraphs read the same buffers, for the arrays in `values`."""

    def __init__(self):
        self.model, self.buffers = Model(), {}

    def _constant(self, graph, name):
        values = self.values[name].astype(np.float32)
        if name not in self.buffers:
            self.buffers[name] = self.model.buffer(values.tobytes())
        tensor = graph.tensor(values.shape, name=name)
        graph[tensor].buffer = self.buffers[name]
        return tensor

    def __bytes__(self):
        return bytes(self.model)


class Decoder(SharedWeights):
    """Each call of `add` makes a subgraph that reads the same buffers."""

    def __init__(self, random, depth=2):
        super().__init__()
        self.depth = depth
        # Rows near a few directions make the inputs of the layers correlated.
        mixed = random.normal(size=(VOCABULARY, 8)) @ random.normal(size=(8, WIDTH))
        self.values = {"table": (mixed + random.normal(size=mixed.shape)) / 8}
        for block in range(depth + 1):
            self.values[f"gain{block}"] = random.permutation([12, 9, 7] + [1] * (WIDTH - 3)) / 3
        for block in range(depth):
            self.values[f"gate{block}"] = weights(random, INNER, WIDTH)
            self.values[f"up{block}"] = weights(random, INNER, WIDTH)
            self.values[f"down{block}"] = weights(random, WIDTH, INNER) / 2

    def add(self, key="serving_default", length=LENGTH, *, cache=False, logits=True):
        graph = Graph(self.model)
        tokens = graph.input((1, length), "int32", "tokens")
        ids = graph.op("RESHAPE", [tokens, [length]], (length,), dtype="int32")
        x = graph.op("EMBEDDING_LOOKUP", [ids, self._constant(graph, "table")], (length, WIDTH))
        x = graph.op("RESHAPE", [x, [1, length, WIDTH]], (1, length, WIDTH))
        past = graph.input((1, LENGTH, WIDTH), name="kv_cache") if cache else None
        for block in range(self.depth):
            x = self._block(graph, x, block)
            if cache and block == 0:
                past = graph.op("DYNAMIC_UPDATE_SLICE", [past, x, [0, 0, 0]], name="new_cache")
                keep = options("Reducer", keepDims=True)
                x = graph.op("ADD", [x, graph.op("MEAN", [past, [1]], (1, 1, WIDTH), keep)])
        if logits:
            table = self._constant(graph, "table")
            graph.output(graph.dense(self._norm(graph, x, self.depth), table, name="logits"))
        graph.output(*[past] * cache).sign(key)
        return self

    def _block(self, graph, x, block):
        y = self._norm(graph, x, block)
        gate, up = (
            graph.dense(y, self._constant(graph, name), name=name + "/out")
            for name in (f"gate{block}", f"up{block}")
        )
        y = graph.op("MUL", [graph.op("MUL", [gate, graph.op("LOGISTIC", [gate])]), up])
        y = graph.dense(y, self._constant(graph, f"down{block}"), name=f"down{block}/out")
        return graph.op("ADD", [x, y])

    def _norm(self, graph, x, block):
        rows, keep = (*x.shape[:-1], 1), options("Reducer", keepDims=True)
        energy = graph.op("MEAN", [graph.op("MUL", [x, x]), [-1]], rows, keep)
        x = graph.op("MUL", [x, graph.op("RSQRT", [graph.op("ADD", [energy, 1e-6])])])
        return graph.op("MUL", [x, self._constant(graph, f"gain{block}")])


def text(count, seed=0, length=LENGTH):
    tokens = np.random.default_rng(seed).integers(0, VOCABULARY, (count, 1, length))
    return {"tokens": tokens.astype(np.int32)}


def log_softmax(logits):
    logits = logits.astype(float) - logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def perplexity(logits, tokens):
    chosen = np.take_along_axis(log_softmax(logits)[..., :-1, :], tokens[..., 1:, None], -1)
    return np.exp(-chosen.mean())
