"""Functions of JAX that between them export to each form that qcast raises."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, nn

RANDOM = np.random.default_rng(0)
ROWS, IMAGE, PLANES = (2, 5, 6), (2, 7, 6, 4), (2, 4, 7, 6)


def weights(*shape):
    return (RANDOM.normal(size=shape) / 2).astype(np.float32)


def conv(kernel, strides, padding, layout=("NHWC", "HWIO", "NHWC"), **options):
    filters = weights(*kernel)
    return lambda x: lax.conv_general_dilated(
        x, filters, strides, padding, dimension_numbers=layout, **options
    )


def window(reducer, start, sizes, strides, padding, **options):
    return lambda x: lax.reduce_window(x, start, reducer, sizes, strides, padding, **options)


def einsum(spec, *shape):
    matrix = weights(*shape)
    return lambda x: jnp.einsum(spec, x, matrix)


def places(x, count):
    return (jnp.abs(x) * 7).astype(jnp.int32) % count


def same_average(x):
    sums = window(lax.add, 0.0, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    return sums(x) / sums(jnp.ones((1, *x.shape[1:3], 1)))


def two_planar_layers(x):
    x = nn.relu(PLANAR[0](x) * GAINS[:, None, None] + 1)
    x = window(lax.max, -jnp.inf, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")(x)
    return PLANAR[1](x * nn.sigmoid(x.mean((2, 3), keepdims=True))).mean((2, 3))


def group_norm(x):
    groups = x.reshape(*x.shape[:3], 2, 2)
    axes = (1, 2, 4)
    centred = groups - groups.mean(axes, keepdims=True)
    return (centred / jnp.sqrt(groups.var(axes, keepdims=True) + 1e-5)).reshape(x.shape)


def stacked_layers(x):
    return lax.scan(lambda h, w: (jnp.tanh(h @ w), None), x, STACK)[0]


def nested_loops(x):
    inner = lambda _, h: lax.fori_loop(0, 2, lambda _, g: jnp.tanh(g @ STACK[0]) + x, h)  # noqa: E731
    return lax.fori_loop(0, 3, inner, x)


def rotary(x):
    angles = jnp.arange(5.0)[:, None] * 100 ** (-jnp.arange(3.0) / 3)
    even, odd = x[..., ::2], x[..., 1::2]
    turned = even * jnp.cos(angles) - odd * jnp.sin(angles), even * jnp.sin(angles)
    return jnp.stack(turned, -1).reshape(x.shape)


KEY = jax.random.PRNGKey(0)
PLANAR = [conv((4, 4, 3, 3), (1, 1), "SAME", ("NCHW", "OIHW", "NCHW")) for _ in range(2)]
GAINS, STACK, TABLE, SLOPES = weights(4), weights(3, 6, 6), weights(9, 4), weights(6)

# By name: the function, its input's shape, and the operator that it must become.
FUNCTIONS = {
    "relu": (nn.relu, ROWS, "RELU"),
    "relu6": (lambda x: nn.relu6(4 * x), ROWS, "MUL"),
    "clip": (lambda x: jnp.clip(x, -1, 1), ROWS, "RELU_N1_TO_1"),
    "far clip": (lambda x: jnp.clip(x * 1e4, 0, 5e3), ROWS, "MINIMUM"),
    "sigmoid": (nn.sigmoid, ROWS, "LOGISTIC"),
    "quick gelu": (lambda x: x * nn.sigmoid(1.702 * x), ROWS, "LOGISTIC"),
    "gelu": (nn.gelu, ROWS, "GELU"),
    "exact gelu": (lambda x: nn.gelu(x, False), ROWS, "GELU"),
    "gelu by erf": (lambda x: x / 2 * (1 + lax.erf(x / 2**0.5)), ROWS, "GELU"),
    "elu": (nn.elu, ROWS, "ELU"),
    "selu": (nn.selu, ROWS, "EXP"),
    "leaky relu": (lambda x: nn.leaky_relu(x, 0.2), ROWS, "LEAKY_RELU"),
    "prelu": (lambda x: jnp.where(x >= 0, x, SLOPES * x), ROWS, "PRELU"),
    "hard swish": (nn.hard_swish, ROWS, "HARD_SWISH"),
    "mish": (nn.mish, ROWS, "TANH"),
    "softmax": (nn.softmax, ROWS, "SOFTMAX"),
    "softmax of columns": (lambda x: nn.softmax(x, 1), ROWS, "SOFTMAX"),
    "log softmax": (nn.log_softmax, ROWS, "LOG_SOFTMAX"),
    "logsumexp": (lambda x: nn.logsumexp(x, -1), ROWS, "SUM"),
    "standardize": (nn.standardize, ROWS, "SQUARED_DIFFERENCE"),
    "norm of equal values": (lambda x: nn.standardize(0 * x + 1, epsilon=1e-12), ROWS, "RSQRT"),
    "clamped variance": (lambda x: lax.rsqrt(jnp.maximum(0, x) + 1e-9) / 1e4, ROWS, "ADD"),
    "unused key": (
        lambda x: x + jnp.zeros_like(jax.random.split(KEY)[0, 0], np.float32),
        ROWS,
        "RESHAPE",
    ),
    "group norm": (group_norm, IMAGE, "MEAN"),
    "l2 norm": (lambda x: x / jnp.linalg.norm(x, axis=-1, keepdims=True), ROWS, "RSQRT"),
    "rounding": (
        lambda x: jnp.round(x) + lax.round(3 * x) + jnp.ceil(x) * jnp.floor(x),
        ROWS,
        "ROUND",
    ),
    "remainders": (lambda x: x % 0.7 + jnp.fmod(x, -0.6) + x // 0.3, ROWS, "FLOOR_MOD"),
    "powers": (lambda x: jnp.abs(x) ** 1.5 + x**3 + jnp.cbrt(x) + jnp.expm1(x), ROWS, "POW"),
    "angles": (lambda x: jnp.arctan2(x, 0.5) + jnp.tan(x / 4) + jnp.sign(x), ROWS, "ATAN2"),
    "truths": (lambda x: ((x > 0) ^ (x < 1)) & ~(x > 2) | jnp.isinf(x), ROWS, "LOGICAL_AND"),
    "one hot": (lambda x: nn.one_hot(places(x[:, 0], 5), 5), ROWS, "EQUAL"),
    "causal mask": (lambda x: jnp.tril(x) + jnp.eye(5, 6), ROWS, "SELECT_V2"),
    "rotary": (rotary, ROWS, "CONCATENATION"),
    "reductions": (lambda x: x.max(1) + x.min(1) + x.prod(1) + x.sum(), ROWS, "REDUCE_PROD"),
    "mean of the batch": (lambda x: x - x.mean(0), ROWS, "SUB"),
    "any": (lambda x: (x > 1).any(1) & (x > -2).all(1), ROWS, "REDUCE_ANY"),
    "argmax": (lambda x: jnp.argmax(jnp.round(x), 1) - jnp.argmin(x, 1), ROWS, "ARG_MAX"),
    "top k": (lambda x: lax.top_k(x, 2), ROWS, "TOPK_V2"),
    "cumsum": (lambda x: x.cumsum(1) + lax.cumsum(x, 2, reverse=True), ROWS, "CUMSUM"),
    "cummax": (lambda x: lax.cummax(x, 1), ROWS, "MAX_POOL_2D"),
    "heads": (einsum("btc,chd->bthd", 6, 2, 3), ROWS, "FULLY_CONNECTED"),
    "two summed axes": (einsum("btc,cto->bo", 6, 5, 3), ROWS, "FULLY_CONNECTED"),
    "weights first": (lambda x: SLOPES[None, :5] @ x, ROWS, "FULLY_CONNECTED"),
    "vector": (lambda x: x @ SLOPES, ROWS, "FULLY_CONNECTED"),
    "splat weights": (lambda x: x @ jnp.ones((6, 2000)), ROWS, "FULLY_CONNECTED"),
    "weights by step": (einsum("btc,tco->bto", 5, 6, 3), ROWS, "BATCH_MATMUL"),
    "gram": (lambda x: jnp.einsum("bhwc,bhwd->bcd", x, x), IMAGE, "BATCH_MATMUL"),
    "outer product": (lambda x: jnp.einsum("bt,bc->btc", x[..., 0], x[:, 0]), ROWS, "BATCH_MATMUL"),
    "attention": (lambda x: nn.dot_product_attention(x, x, x, is_causal=True), IMAGE, "SOFTMAX"),
    "uneven padding": (conv((3, 2, 4, 5), (2, 1), ((2, 0), (-1, 3))), IMAGE, "CONV_2D"),
    "dilated": (conv((3, 3, 4, 5), (1, 1), "SAME", rhs_dilation=(2, 1)), IMAGE, "CONV_2D"),
    "grouped": (conv((3, 3, 2, 6), (1, 1), "VALID", feature_group_count=2), IMAGE, "CONV_2D"),
    "multiplied": (
        conv((3, 3, 1, 8), (2, 2), "SAME", feature_group_count=4),
        IMAGE,
        "DEPTHWISE_CONV_2D",
    ),
    "line": (conv((3, 6, 4), (2,), ((2, 0),), ("NWC", "WIO", "NWC")), ROWS, "CONV_2D"),
    "planar line": (conv((4, 5, 3), (1,), "SAME", ("NCW", "OIW", "NCW")), ROWS, "CONV_2D"),
    "volume": (
        conv((2, 3, 3, 2, 3), (1, 2, 1), "SAME", ("NDHWC", "DHWIO", "NDHWC")),
        (2, 3, 5, 4, 2),
        "CONV_3D",
    ),
    "transposed": (
        conv((3, 4, 4, 5), (1, 1), ((2, 1), (2, 2)), lhs_dilation=(2, 2)),
        IMAGE,
        "TRANSPOSE_CONV",
    ),
    "transposed whole": (
        conv((3, 2, 4, 5), (1, 1), ((2, 3), (0, 1)), lhs_dilation=(2, 3)),
        IMAGE,
        "TRANSPOSE_CONV",
    ),
    "spread groups": (
        conv((3, 3, 1, 4), (1, 1), ((1, 1),) * 2, lhs_dilation=(2, 2), feature_group_count=4),
        IMAGE,
        "DEPTHWISE_CONV_2D",
    ),
    "planar layers": (two_planar_layers, PLANES, "MEAN"),
    "same average": (same_average, IMAGE, "AVERAGE_POOL_2D"),
    "window sums": (window(lax.add, 0.0, (1, 2, 1), (1, 2, 1), "SAME"), ROWS, "AVERAGE_POOL_2D"),
    "mapped pool": (
        lambda x: jax.vmap(window(lax.max, -jnp.inf, (1, 2, 2, 1), (1, 2, 2, 1), "VALID"))(x[None])[
            0
        ],
        IMAGE,
        "MAX_POOL_2D",
    ),
    "padded pool": (
        window(lax.max, -jnp.inf, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))),
        IMAGE,
        "MAX_POOL_2D",
    ),
    "least of windows": (
        window(lax.min, jnp.inf, (1, 2, 2), (1, 1, 2), "VALID"),
        ROWS,
        "STABLEHLO_REDUCE_WINDOW",
    ),
    "slices": (
        lambda x: x[:, 1:4, ::2] + x[:, -1, None, :3] + x[:, ::-1][:, :3, 3:],
        ROWS,
        "REVERSE_V2",
    ),
    "halves of a batch": (
        lambda x: jnp.concatenate([x, 2 * x])[: x.shape[0]],
        ROWS,
        "CONCATENATION",
    ),
    "rows as a batch": (lambda x: (x.reshape(-1, 6) @ STACK[0]).reshape(x.shape), ROWS, "RESHAPE"),
    "pads": (
        lambda x: lax.pad(
            jnp.pad(x, ((0, 0), (1, 2), (0, 0)), "reflect"), 0.5, ((0, 0, 0), (-1, 2, 1), (1, 0, 0))
        ),
        ROWS,
        "PADV2",
    ),
    "tile": (lambda x: jnp.tile(x, (1, 2, 1)) + jnp.repeat(x, 2, 1), ROWS, "BROADCAST_TO"),
    "roll": (lambda x: jnp.roll(x, 2, 1), ROWS, "CONCATENATION"),
    "nearest": (lambda x: jax.image.resize(x, (x.shape[0], 10, 12, 4), "nearest"), IMAGE, "GATHER"),
    "bilinear": (
        lambda x: jax.image.resize(x, (x.shape[0], 14, 9, 4), "bilinear"),
        IMAGE,
        "FULLY_CONNECTED",
    ),
    "embedding": (lambda x: jnp.asarray(TABLE)[places(x, 12) - 2], ROWS, "EMBEDDING_LOOKUP"),
    "columns": (lambda x: x[:, :, np.array([4, 0, 0])], ROWS, "GATHER"),
    "along an axis": (lambda x: jnp.take_along_axis(x, places(x[..., :2], 6), 2), ROWS, "GATHER"),
    "pairs of indices": (lambda x: jnp.asarray(TABLE)[places(x, 9), places(x, 4)], ROWS, "GATHER"),
    "patches": (
        lambda x: jax.vmap(
            lambda y: lax.dynamic_slice(y, (places(y[0, 0], 5), places(y[1, 1], 6)), (2, 3))
        )(x),
        ROWS,
        "GATHER",
    ),
    "moving window": (
        lambda x: lax.dynamic_slice_in_dim(x, places(x.sum(), 7) - 1, 3, 1),
        ROWS,
        "GATHER",
    ),
    "update": (
        lambda x: lax.dynamic_update_slice_in_dim(x, -x[:, :2], places(x.sum(), 6), 1),
        ROWS,
        "DYNAMIC_UPDATE_SLICE",
    ),
    "set": (
        lambda x: x.at[:, 1].set(2.0).at[:, np.array([0, 0, 3])].add(1.0),
        ROWS,
        "STABLEHLO_SCATTER",
    ),
    "set a slice": (lambda x: x.at[:, 1:3, 2:].set(-x[:, :2, :4]), ROWS, "DYNAMIC_UPDATE_SLICE"),
    "cond": (lambda x: lax.cond(x.sum() > 0, lambda y: y @ STACK[0], jnp.tanh, x), ROWS, "IF"),
    "switch": (
        lambda x: lax.switch(places(x.sum(), 3), [jnp.sin, lambda y: y, jnp.ones_like], x),
        ROWS,
        "STABLEHLO_CASE",
    ),
    "while": (
        lambda x: lax.while_loop(lambda y: jnp.abs(y).max() < 50, lambda y: y * 2 + x, x),
        ROWS,
        "WHILE",
    ),
    "nested loops": (nested_loops, ROWS, "WHILE"),
    "stacked layers": (stacked_layers, ROWS, "FULLY_CONNECTED"),
    "outputs as they came": (lambda x: (x, x, jnp.zeros_like(x), SLOPES), ROWS, "RESHAPE"),
}
