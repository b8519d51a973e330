"""Small networks in JAX, spelt as Flax spells them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn


class Weights:
    """Makes each array when it is first asked for."""

    def __init__(self, arrays=None):
        self.arrays, self.random = dict(arrays or {}), np.random.default_rng(0)

    def __call__(self, name, shape, deviation=None, mean=0):
        if name not in self.arrays:
            deviation = deviation or np.sqrt(2 / np.prod(shape[:-1]))
            self.arrays[name] = self.random.normal(mean, deviation, shape).astype(np.float32)
        return jnp.asarray(self.arrays[name])


def dense(w, name, x, size):
    return x @ w(f"{name}/kernel", (x.shape[-1], size)) + w(f"{name}/bias", (size,), 0.1)


def conv(w, name, x, size, kernel=3, stride=1, groups=1):
    filters = w(f"{name}/kernel", (kernel, kernel, x.shape[-1] // groups, size))
    layout = ("NHWC", "HWIO", "NHWC")
    x = lax.conv_general_dilated(
        x, filters, (stride,) * 2, "SAME", dimension_numbers=layout, feature_group_count=groups
    )
    factor = lax.rsqrt(w(f"{name}/var", (size,), 0.1, 1) + 1e-5) * w(
        f"{name}/scale", (size,), 0.1, 1
    )
    return (x - w(f"{name}/mean", (size,), 0.1)) * factor + w(f"{name}/bias", (size,), 0.1)


def layer_norm(w, name, x):
    mean = x.mean(-1)
    variance = jnp.maximum(0, (x * x).mean(-1) - mean * mean)
    factor = lax.rsqrt(variance[..., None] + 1e-6) * w(f"{name}/scale", x.shape[-1:], 0.1, 1)
    return (x - mean[..., None]) * factor + w(f"{name}/bias", x.shape[-1:], 0.1)


def mlp(w, x):
    x = nn.relu(dense(w, "first", x, 64))
    return dense(w, "last", nn.gelu(dense(w, "second", x, 64)), 32)


def resnet(w, x):
    x = nn.relu(conv(w, "stem", x, 16, 5, 2))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for name, size, stride in (("same", 16, 1), ("wider", 32, 2)):
        y = conv(w, f"{name}/b", nn.relu(conv(w, f"{name}/a", x, size, 3, stride)), size)
        x = nn.relu(y + (x if stride == 1 else conv(w, f"{name}/skip", x, size, 1, stride)))
    return dense(w, "head", x.mean((1, 2)), 32)


def mobilenet(w, x):
    x = nn.hard_swish(conv(w, "stem", x, 16, 3, 2))
    y = nn.relu6(conv(w, "expand", x, 48, 1))
    y = nn.silu(conv(w, "depthwise", y, 48, groups=48))
    gate = dense(w, "excite", nn.relu(dense(w, "squeeze", y.mean((1, 2)), 12)), 48)
    x = x + conv(w, "project", y * nn.hard_sigmoid(gate)[:, None, None], 16, 1)
    x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 2, 1), "VALID") / 4
    return dense(w, "head", x.reshape(x.shape[0], -1), 32)


def encoder(w, ids):
    x = jnp.take(w("embedding", (50, 32), 1), ids, axis=0) + w("positions", (ids.shape[1], 32), 0.5)
    for layer in ("one", "two"):
        h = layer_norm(w, f"{layer}/before", x)
        q, k, v = (
            jnp.einsum("btc,chd->bthd", h, w(f"{layer}/{n}/kernel", (32, 4, 8), 0.18))
            + w(f"{layer}/{n}/bias", (4, 8), 0.1)
            for n in "qkv"
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", q / np.float32(np.sqrt(8)), k)
        scores = jnp.where((ids > 0)[:, None, None], scores, jnp.finfo(jnp.float32).min)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", nn.softmax(scores), v)
        x = x + jnp.einsum("bthd,hdc->btc", mixed, w(f"{layer}/out", (4, 8, 32)))
        h = dense(w, f"{layer}/up", layer_norm(w, f"{layer}/after", x), 64)
        x = x + dense(w, f"{layer}/down", nn.gelu(h, approximate=False), 32)
    return dense(w, "head", layer_norm(w, "last", x)[:, 0], 32)


def rnn(w, x):
    own, recurrent = w("input", (x.shape[-1], 96)), w("recurrent", (32, 96), 0.15)
    bias = w("gates", (96,), 0.1)

    def step(h, row):
        (xr, xz, xn), (hr, hz, hn) = (
            jnp.split(y, 3, -1) for y in (row @ own + bias, h @ recurrent)
        )
        z = nn.sigmoid(xz + hz)
        h = (1 - z) * jnp.tanh(xn + nn.sigmoid(xr + hr) * hn) + z * h
        return h, h

    _, rows = lax.scan(step, jnp.zeros((x.shape[0], 32)), x.swapaxes(0, 1))
    return dense(w, "head", rows.swapaxes(0, 1), 8)


@dataclass
class Network:
    build: object
    shape: tuple
    # What a converter would write, and what must then be gone.
    has: str
    lacks: str

    def data(self, count=8, seed=0, batch=1):
        random, shape = np.random.default_rng(seed), (count, batch, *self.shape)
        if self.build is encoder:
            return {"x": random.integers(0, 50, shape).astype(np.int32)}
        return {"x": random.normal(size=shape).astype(np.float32)}

    def params(self):
        weights = Weights()
        jax.eval_shape(lambda x: self.build(weights, x), self.data()["x"][0])
        return weights.arrays

    def apply(self, p, x):
        return self.build(Weights(p), x)

    def closed(self):
        params = self.params()
        return lambda x: self.apply(params, x)


NETWORKS = {
    "mlp": Network(mlp, (24,), "FULLY_CONNECTED GELU", "TANH ADD MAXIMUM RELU"),
    "resnet": Network(
        resnet, (24, 24, 3), "CONV_2D MAX_POOL_2D MEAN", "MUL SUB PAD RELU TRANSPOSE"
    ),
    "mobilenet": Network(
        mobilenet,
        (16, 16, 3),
        "DEPTHWISE_CONV_2D HARD_SWISH LOGISTIC AVERAGE_POOL_2D",
        "EXP DIV MINIMUM SUM BROADCAST_TO",
    ),
    "encoder": Network(
        encoder,
        (12,),
        "EMBEDDING_LOOKUP BATCH_MATMUL SOFTMAX GELU SQUARED_DIFFERENCE RSQRT",
        "EXP DIV SUM REDUCE_ALL BROADCAST_TO",
    ),
    "rnn": Network(rnn, (10, 12), "WHILE FULLY_CONNECTED LOGISTIC TANH", "EXP BATCH_MATMUL"),
}
