"""Hands Python's values to a request of the library, and runs it."""

import json
import os
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from numbers import Real
from typing import Any, Protocol, SupportsBytes

from qcast import _core
from qcast._errors import QuantizationWarning, UsageError
from qcast._results import Ranges


class Exported(Protocol):
    def mlir_module(self) -> str: ...


Model = str | os.PathLike[str] | bytes | bytearray | memoryview | SupportsBytes | Exported


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def read_model(model: Any) -> bytes:
    if is_path(model):
        with open(model, "rb") as file:
            return file.read()
    if hasattr(model, "mlir_module"):  # A jax.export.Exported.
        return str(model.mlir_module()).encode()
    if not isinstance(model, bytes | bytearray | memoryview | SupportsBytes):
        raise UsageError(
            f"the model is of type {type(model).__name__}. "
            "Give a path, bytes, or a jax.export.Exported."
        )
    return bytes(model)


def _are_texts(value: Any) -> bool:
    """Digits alone are classes."""
    return (
        isinstance(value, list | tuple)
        and all(isinstance(item, str) for item in value)
        and not all(item.isdigit() for item in value)
    )


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, for JSON."""
    if not hasattr(value, "tolist"):
        raise UsageError(f"JSON cannot hold a {type(value).__name__}.")
    return value.tolist()


class Job:
    """What is in memory gets a name, by which options and messages refer to it."""

    def __init__(
        self, command: str, model: Any, options: Mapping[str, Any], quantized: Any = ""
    ) -> None:
        models = {"model": model, "quantized": quantized}
        paths = [os.fsencode(value if is_path(value) else key) for key, value in models.items()]
        self.request = _core.Request(command, *paths)
        self._names = 0
        for key, value in models.items():
            if not is_path(value):
                self.request.add_content(key.encode(), read_model(value))
        for option, value in options.items():
            self.set(option, value)

    def set(self, option: str, value: Any, key: str = "") -> None:
        if value is None or value is False:
            return
        flag = option.replace("_", "-")
        if value is True or is_path(value):
            self.request.set(flag, key, os.fsencode("" if value is True else value), [])
        elif isinstance(value, Ranges):
            name = self._add_content(option, value.content)
            if value.reservoir:
                self.request.add_content(_core.reservoir_path(name.encode()), value.reservoir)
            self.set(option, name)
        elif option == "params":
            from qcast._data import encode_params  # The program starts without NumPy.

            self.set(option, self._add_content(option, encode_params(value)))
        elif option in ("recipe", "target"):
            self.set(option, self._add_content(option, json.dumps(value).encode()))
        elif option == "vocabulary" or (option == "labels" and isinstance(value, Mapping)):
            self.set(option, self._add_file(f"{option}.json", json.dumps(value, default=_plain)))
        elif option == "labels" and _are_texts(value):
            lines = "".join(" ".join(text.split()) + "\n" for text in value)
            self.set(option, self._add_file("labels.txt", lines))
        elif option in ("labels", "anchors"):
            self.set(option, self.add_array(value))
        elif isinstance(value, Mapping):
            for name, item in value.items():
                self.set(option, item, name)
        else:
            value = value.tolist() if hasattr(value, "tolist") else value
            items = list(value) if isinstance(value, Iterable) else [value]
            if items and all(isinstance(item, Real) for item in items):
                self.request.set(flag, key, b"", items)
            elif isinstance(value, Iterable):
                for item in items:
                    self.set(option, item, key)
            else:
                raise UsageError(f"{option} cannot be a {type(value).__name__}.")

    def add_array(self, value: Any) -> str:
        from qcast._data import as_array  # The program starts without NumPy.

        array, name = as_array(value), self._new_name("array")
        self.request.add_array(name, array.ravel(), array.dtype.name, array.shape)
        return name

    def run(
        self, drop: Callable[[bytes], float] | None = None, warns: bool = True
    ) -> "_core.Outcome":
        """On a thread of its own, so that this one is free to notice Ctrl-C."""
        stop = _core.Stop()
        with ThreadPoolExecutor(1) as thread:
            try:
                future = thread.submit(self.request.run, stop, drop)
                while not future.done():  # The signal may reach another thread, and not wake this.
                    wait([future], timeout=0.1)
                outcome = future.result()
            finally:
                stop.request()
        for warning in outcome["warnings"] if warns else []:
            warnings.warn(warning, QuantizationWarning, stacklevel=3)
        return outcome

    def _add_content(self, kind: str, content: bytes) -> str:
        name = self._new_name(kind)
        self.request.add_content(name.encode(), content)
        return name

    def _add_file(self, name: str, text: str) -> str:
        """For what the library reads only from a file. It lasts as long as the job."""
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder)
        path = os.path.join(folder, name)
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
        return path

    def _new_name(self, kind: str) -> str:
        self._names += 1
        return f"<{kind} {self._names}>"
