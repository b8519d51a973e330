"""What the lists of operator cases are written with."""

from dataclasses import dataclass, field

from builder import new_graph

IMAGE, ROWS = (1, 6, 8, 5), (2, 3, 12)
POSITIVE = {"low": 0.5, "high": 4}
INDICES = {"low": 0, "high": 3}


@dataclass
class Case:
    name: str
    model: bytes
    bounds: dict = field(default_factory=dict)
    # What int8 must reach, in dB. Less than the default needs a reason.
    sqnr: float = 30


@dataclass
class In:
    shape: tuple
    dtype: str = "float32"


CASES = []


def case(name, inputs, shape=None, table=None, dtype="float32", outputs=1, **settings):
    """A tuple or an In is an input of the model; anything else is a constant."""
    graph = new_graph()
    inputs = [In(x) if isinstance(x, tuple) else x for x in inputs]
    values = [graph.input(x.shape, x.dtype) if isinstance(x, In) else x for x in inputs]
    if outputs == 1:
        graph.output(graph.op(name, values, shape, table, dtype=dtype))
    else:
        shapes = shape if isinstance(shape, list) else [shape] * outputs
        dtypes = dtype if isinstance(dtype, list) else [dtype] * outputs
        results = [graph.tensor(*pair) for pair in zip(shapes, dtypes, strict=True)]
        graph.add(name, values, results, table)
        graph.output(*results)
    CASES.append(Case(name, bytes(graph), **settings))
