"""Runs a model in stock LiteRT, with XNNPACK and one thread."""

from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from common import Json, seconds

Arrays = dict[str, np.ndarray]


def by_name(interpreter: Interpreter, details: list[Json]) -> dict[str, Json]:
    """In the graph's order. A port has its name in the first signature, or else its tensor's."""
    names: dict[int, str] = {}
    for signature in list(interpreter._get_full_signature_list().values())[:1]:
        names = {i: name for side in ("outputs", "inputs") for name, i in signature[side].items()}
    return {names.get(one["index"]) or str(one["name"]): one for one in details}


def input_details(model: Path) -> dict[str, Json]:
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(model), experimental_op_resolver_type=kernels)
    return by_name(interpreter, interpreter.get_input_details())


def encode(values: np.ndarray, detail: Json) -> np.ndarray:
    scale, zero_point = detail["quantization"]
    if scale:
        codes = np.iinfo(detail["dtype"])
        values = (np.rint(values / scale) + zero_point).clip(codes.min, codes.max)
    return values.astype(detail["dtype"])


def decode(codes: np.ndarray, detail: Json) -> np.ndarray:
    scale, zero_point = detail["quantization"]
    return np.asarray((codes.astype(float) - zero_point) * (scale or 1))


class Runner:
    def __init__(self, model: Path) -> None:
        self.interpreter = Interpreter(str(model), num_threads=1)
        self.interpreter.allocate_tensors()
        self.inputs = by_name(self.interpreter, self.interpreter.get_input_details())
        self.outputs = self.interpreter.get_output_details()
        self.times: list[float] = []  # Of each inference.

    def run(self, samples: Arrays, row: int) -> list[np.ndarray]:
        """Takes and gives real values, whatever the types of the ports."""
        self.interpreter.reset_all_variables()
        # A quantizer may rename the inputs or reorder them.
        names = self.inputs if self.inputs.keys() == samples.keys() else samples
        for name, detail in zip(names, self.inputs.values(), strict=True):
            values = samples[name][row : row + 1]
            self.interpreter.set_tensor(detail["index"], encode(values, detail))
        self.times.append(seconds(self.interpreter.invoke))
        return [decode(self.interpreter.get_tensor(one["index"]), one) for one in self.outputs]


def count(samples: Arrays) -> int:
    return len(next(iter(samples.values())))
