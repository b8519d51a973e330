"""Sorts Python's data by signature and input."""

import io
import math
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from qcast._errors import Error, UsageError
from qcast._job import Job, is_path

# A value of --data: SIGNATURE:INPUT=, or a part of that, and a path or an array.
Part = tuple[str, Any]


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):  # PyTorch's, perhaps on a GPU or of a type that NumPy lacks.
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    try:
        array = np.asarray(value)
        dtype = array.dtype.newbyteorder("=") if array.dtype.kind in "biuf" else np.dtype("f4")
        return np.asarray(array, dtype if dtype.itemsize <= 8 else "f8", order="C")
    except (TypeError, ValueError) as error:
        raise Error(f"a {type(value).__name__} is no array of numbers: {error}") from None


def _leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(tree, Mapping):
        branches = list(tree.items())
    elif isinstance(tree, list | tuple):
        branches = list(zip(getattr(tree, "_fields", range(len(tree))), tree, strict=True))
    else:
        yield path, tree
        return
    for key, branch in branches:
        yield from _leaves(branch, f"{path}/{key}" if path else str(key))


def encode_params(tree: Any) -> bytes:
    """An .npz of the arrays in nested dicts and lists, by their paths."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path, leaf in _leaves(tree):
            if leaf is not None:
                with archive.open(f"{path}.npy", "w", force_zip64=True) as member:
                    np.save(member, as_array(leaf))
    return file.getvalue()


@dataclass(frozen=True)
class Input:
    signature: str
    name: str
    tensor_name: str
    shape: list[int]  # -1 where it is dynamic.

    def samples_in(self, value: np.ndarray) -> Iterable[np.ndarray]:
        """The value is one sample, or a batch of them."""
        rank = len(self.shape)
        if self.shape == [-1] or -1 in self.shape[1:]:
            has_batch_axis = rank > 1 and abs(self.shape[0]) == 1
            is_one = value.ndim <= rank - has_batch_axis
        else:
            is_row = value.ndim < rank and value.size == math.prod(self.shape[1:])
            is_one = is_row or value.size == abs(math.prod(self.shape))
        return [value] if is_one or value.ndim == 0 else value


class Spool:
    """One input's samples from an iterable, which may be larger than memory.

    They go to a file without a name, and come back mapped: an array for each run of like ones.
    """

    def __init__(self, files: ExitStack) -> None:
        self.file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self.runs: list[tuple[int, np.dtype[Any], list[int]]] = []

    def add(self, sample: np.ndarray) -> None:
        _, dtype, shape = self.runs[-1] if self.runs else (0, None, [])
        if not self.runs or (dtype, shape[1:]) != (sample.dtype, list(sample.shape)):
            self.runs.append((self.file.tell(), sample.dtype, [0, *sample.shape]))
        self.runs[-1][2][0] += 1
        self.file.write(sample.tobytes())

    def arrays(self) -> list[np.ndarray]:
        self.file.write(b"\0")  # An empty file cannot be mapped.
        self.file.flush()
        mapped = np.memmap(self.file, mode="r")
        return [np.ndarray(shape, dtype, mapped, start) for start, dtype, shape in self.runs]


def add_parts(job: Job, parts: list[Part]) -> None:
    for place, value in parts:
        job.set("data", place + (os.fspath(value) if is_path(value) else job.add_array(value)))


class Sorter:
    def __init__(self, job: Job) -> None:
        self.signatures: dict[str, list[Input]] = {}
        for fields in job.request.inputs():
            self.signatures.setdefault(fields[0], []).append(Input(*fields))

    def parts(self, data: Any, signature: str = "") -> list[Part]:
        prefix = f"{signature}:" if signature else ""
        if is_path(data):
            return [(prefix, data)]
        if isinstance(data, list | tuple) and data and all(map(is_path, data)):
            return [(prefix, path) for path in data]
        if isinstance(data, Mapping):
            if not signature and data and data.keys() <= self.signatures.keys():
                return [part for key, own in data.items() for part in self.parts(own, key)]
            return [(f"{prefix}{port.name}=", value) for port, value in self._bind(data, signature)]
        if hasattr(data, "shape"):
            return [(prefix, data)]
        if callable(data) and not isinstance(data, Iterable):
            data = data()
        if isinstance(data, bytes) or not (
            isinstance(data, Iterable) or hasattr(data, "__getitem__")
        ):
            raise UsageError(
                f"data is a {type(data).__name__}. Give an array, a dict of arrays, a path, or an "
                "iterable of samples."
            )
        return self._stream(data, signature)

    def _stream(self, items: Iterable[Any], signature: str) -> list[Part]:
        spools: dict[str, Spool] = {}
        with ExitStack() as files:
            for item in items:
                key, sample = signature, item
                # TensorFlow's way to name a signature.
                if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
                    key, sample = item
                for port, value in self._bind(sample, key):
                    place = f"{key}:{port.name}=" if key else f"{port.name}="
                    if place not in spools:
                        spools[place] = Spool(files)
                    for one in port.samples_in(as_array(value)):
                        spools[place].add(np.asarray(one))
            parts = [(place, array) for place, spool in spools.items() for array in spool.arrays()]
        if not parts:
            raise Error("the data holds no samples. A generator can be read only once.")
        return parts

    def _bind(self, sample: Any, signature: str) -> list[tuple[Input, Any]]:
        """What is for no input, such as a label, is left out."""
        if signature and signature not in self.signatures:
            raise Error(f"the model has no signature '{signature}', only {list(self.signatures)}.")
        choices = [self.signatures[signature]] if signature else list(self.signatures.values())
        if not choices:
            raise Error("the model has no input that takes data. Leave out the data.")
        ports = choices[0]
        if isinstance(sample, Mapping):
            known = {n: p for own in choices for p in own for n in (p.tensor_name, p.name)}
            bound = [(known[name], value) for name, value in sample.items() if name in known]
            if not bound and len(sample) == len(ports) == 1:
                return [(ports[0], *sample.values())]
            if not bound:
                names = [port.name for port in ports]
                raise Error(f"the data has {list(sample)}, and the model's inputs are {names}.")
            return bound
        if not isinstance(sample, list | tuple) or not sample:
            sample = [sample]
        elif isinstance(sample[0], Mapping):
            return self._bind(sample[0], signature)
        elif len(ports) == 1 and isinstance(sample, list) and not _is_array(sample[0]):
            sample = [sample]  # Nested lists of numbers.
        if len(sample) < len(ports):
            raise Error(f"a sample has {len(sample)} arrays, and the model {len(ports)} inputs.")
        return list(zip(ports, sample, strict=False))


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and not isinstance(value, np.generic)
