"""Small decoders as they ship, with attention and a cache, and LiteRT's verdict on them."""

import numpy as np
from flatbuffers import flexbuffers

from builder import Graph, options
from harness import XNNPACK, load
from language import SharedWeights, log_softmax
from models import weights

VOCABULARY, WIDTH, INNER, DEPTH = 320, 64, 128, 2
CONTEXT, CHUNK, SOURCE = 32, 8, 6


class Cached(SharedWeights):
    """In the manner of litert-torch's exports. Its stream has a few outsized channels."""

    def __init__(self, random, *, tied=True, composite=True):
        super().__init__()
        self.composite = composite
        loud = random.permutation([14, 9] + [1] * (WIDTH - 2))
        mixed = random.normal(size=(VOCABULARY, 8)) @ random.normal(size=(8, WIDTH))
        self.values = {"table": (mixed + random.normal(size=mixed.shape)) / 8}
        self.values["places"] = random.normal(size=(1, WIDTH))
        self.head = "table" if tied else "head"
        self.values["head"] = weights(random, VOCABULARY, WIDTH) * 2
        self.values["gain"] = random.uniform(1, 2, WIDTH) / loud
        for block in range(DEPTH):
            for name in "qkvo":
                self.values[f"{name}{block}"] = weights(random, WIDTH, WIDTH) / 2
            for name in ("gate", "up"):
                self.values[f"{name}{block}"] = weights(random, INNER, WIDTH)
            self.values[f"down{block}"] = weights(random, WIDTH, INNER) * loud[:, None] / 4
            for name in ("before", "after"):
                self.values[f"{name}{block}"] = random.uniform(0.5, 2, WIDTH)

    def language_model(self):
        return self.add(f"prefill_{CHUNK}", CHUNK, logits=False).add("decode", 1)

    def translator(self, *, cache):
        graph = Graph(self.model)
        source = graph.input((1, SOURCE, WIDTH), name="features")
        graph.output(graph.dense(source, self._constant(graph, "up0"), name="hidden")).sign(
            "encode"
        )
        return self.add("decode", 1 if cache else CHUNK, cache=cache, encoded=True)

    def add(self, key, length, *, logits=True, cache=True, encoded=False):
        graph, shape = Graph(self.model), (1, length, WIDTH)
        tokens = graph.input((1, length), "int32", "tokens")
        positions = graph.input((length,), "int32", "input_pos")
        mask = graph.input((1, 1, length, CONTEXT if cache else length), name="mask")
        ids = graph.op("RESHAPE", [tokens, [length]], (length,), dtype="int32")
        x = graph.op("EMBEDDING_LOOKUP", [ids, self._constant(graph, "table")], shape[1:])
        x = graph.op("RESHAPE", [x, list(shape)], shape)
        if encoded:
            hidden = graph.input((1, SOURCE, INNER), name="encoded")
            mean = graph.op("MEAN", [hidden, [1]], (1, 1, INNER), options("Reducer", keepDims=True))
            x = graph.op("ADD", [x, graph.dense(mean, self.values["down1"] / 4)])
        places = graph.op("RESHAPE", [positions, [1, length, 1]], (1, length, 1), dtype="int32")
        angles = [graph.op("CAST", [places]), self._constant(graph, "places")]
        turns = graph.op("COS", [graph.op("MUL", angles, shape)])
        first = graph.op("SLICE", [positions, [0], [1]], (1,), dtype="int32")
        joined = options("Concatenation", axis=0)
        start = graph.op("CONCATENATION", [[0, 0], first, [0]], (4,), joined, dtype="int32")
        mask = graph.op("CONCATENATION", [mask], table=joined)  # Exporters repeat it for each head.
        caches = []
        for block in range(DEPTH):
            y = self._norm(graph, x, f"before{block}")
            is_last = block == DEPTH - 1 and not logits
            parts = {}
            for name in "kv" if is_last else "qkv":
                part = self._dense(graph, y, f"{name}{block}")
                part = part if name == "v" else graph.op("MUL", [part, turns])
                parts[name] = graph.op("RESHAPE", [part, [1, *shape]], (1, *shape))
            for name in "kv" * cache:
                port = f"kv_cache_{name}_{block}"
                past = graph.input((1, 1, CONTEXT, WIDTH), name=port)
                parts[name] = graph.op(
                    "DYNAMIC_UPDATE_SLICE", [past, parts[name], start], name=port
                )
                caches.append(parts[name])
            if is_last:
                break
            y = graph.op("RESHAPE", [attention(graph, **parts, mask=mask), list(shape)], shape)
            x = graph.op("ADD", [x, self._dense(graph, y, f"o{block}")])
            y = self._norm(graph, x, f"after{block}")
            gate, up = (self._dense(graph, y, f"{name}{block}") for name in ("gate", "up"))
            y = graph.op("MUL", [graph.op("MUL", [gate, graph.op("LOGISTIC", [gate])]), up])
            x = graph.op("ADD", [x, self._dense(graph, y, f"down{block}")])
        graph.output(*caches)
        if logits:
            y = self._norm(graph, x, "gain")
            graph.output(graph.dense(y, self._constant(graph, self.head), name="logits"))
        graph.sign(key)
        return self

    def _dense(self, graph, x, name):
        return graph.dense(x, self._constant(graph, name), name=f"{name}/out")

    def _norm(self, graph, x, name):
        gain = self._constant(graph, name)
        if not self.composite:
            return rms_norm(graph, x, gain)
        body = Graph(self.model)
        body.output(rms_norm(body, body.input(x.shape), body.input(gain.shape)))
        table = options(
            "StableHLOComposite", name="odml.rms_norm", decompositionSubgraphIndex=body.index
        )
        table.compositeAttributes = list(flexbuffers.Dumps({"epsilon": 1e-6}))
        return graph.op("STABLEHLO_COMPOSITE", [x, gain], table=table)


def rms_norm(graph, x, gain):
    rows, keep = (*x.shape[:-1], 1), options("Reducer", keepDims=True)
    energy = graph.op("MEAN", [graph.op("MUL", [x, x]), [-1]], rows, keep)
    x = graph.op("MUL", [x, graph.op("RSQRT", [graph.op("ADD", [energy, 1e-6])])])
    return graph.op("MUL", [x, gain])


def attention(graph, q, k, v, mask):
    scores = graph.op("BATCH_MATMUL", [q, k], mask.shape, options("BatchMatMul", adjY=True))
    scores = graph.op("ADD", [graph.op("MUL", [scores, 0.5]), mask])
    shares = graph.op("SOFTMAX", [scores], table=options("Softmax", beta=1))
    return graph.op("BATCH_MATMUL", [shares, v], q.shape, options("BatchMatMul"))


def ids(count, seed=0):
    return np.random.default_rng(seed).integers(0, VOCABULARY, count).astype(np.int32)


class Runner:
    """Calls the signatures in LiteRT, and hands on the caches as they are."""

    def __init__(self, model, kernels=XNNPACK):
        interpreter = load(model, kernels)
        self.calls = {
            k: interpreter.get_signature_runner(k) for k in interpreter.get_signature_list()
        }

    def logits(self, tokens, prefilled, **others):
        details = self.calls["decode"].get_input_details()
        state = {
            name: np.full(detail["shape"], detail["quantization"][1], detail["dtype"])
            for name, detail in details.items()
            if "cache" in name
        }
        for start in range(0, prefilled, CHUNK):
            state = self.calls[f"prefill_{CHUNK}"](**inputs(tokens, start, CHUNK), **state)
        rows = []
        for start in range(prefilled, len(tokens)):
            state = self.calls["decode"](**inputs(tokens, start, 1), **state, **others)
            rows.append(state.pop("logits")[0, 0])
        return np.array(rows)


def inputs(tokens, start, count):
    positions = np.arange(start, start + count, dtype=np.int32)
    mask = np.where(np.arange(CONTEXT) <= positions[:, None], 0, -1e30).astype(np.float32)
    return {"tokens": tokens[None, positions], "input_pos": positions, "mask": mask[None, None]}


def divergences(expected, actual):
    before, after = log_softmax(expected), log_softmax(actual)
    return np.sum(np.exp(before) * (before - after), axis=-1)


def divergence(model, result, kernels=XNNPACK):
    """On tokens that no job has had, up to the end of the cache."""
    runners = Runner(model, kernels), Runner(result, kernels)
    texts = ids((24, CONTEXT), seed=9)
    return np.mean([divergences(*(r.logits(text, 2 * CHUNK) for r in runners)) for text in texts])
