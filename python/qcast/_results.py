"""What the commands return."""

import html
import os
from dataclasses import dataclass, field
from typing import Any

from qcast import _core
from qcast._errors import UsageError

Path = str | os.PathLike[str]


def _framed(page: str) -> str:
    """In a frame, the report's styles stay out of the notebook."""
    style = "width: 100%; height: 40em; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


@dataclass(frozen=True, repr=False)
class Result:
    """A quantized model. It prints as its summary, and shows its report in a notebook."""

    content: bytes
    summary: dict[str, Any]
    """What the program's --json holds."""
    text: str
    html: str

    def save(self, path: Path) -> None:
        """Replaces the file in one step."""
        is_text = self.content.startswith(b"module ")
        if os.path.splitext(path)[1] == (".tflite" if is_text else ".mlir"):
            held, emit = ("MLIR text", "tflite") if is_text else ("a flatbuffer", "stablehlo")
            raise UsageError(
                f"{os.fspath(path)} would hold {held}. Quantize with emit='{emit}', or rename it."
            )
        _core.write([(os.fsencode(path), self.content, False)])

    def __bytes__(self) -> bytes:
        return self.content

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return _framed(self.html)


class Comparison(dict[str, Any]):
    """What `quantize compare --json` holds. It prints as text, and has a report like a Result."""

    text: str
    html: str

    def __str__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return _framed(self.html)


@dataclass(frozen=True)
class Ranges:
    """A ranges file, with its reservoir, which holds some of your samples."""

    content: bytes = field(repr=False)
    reservoir: bytes = field(default=b"", repr=False)

    @classmethod
    def load(cls, path: Path) -> "Ranges":
        with open(path, "rb") as ranges:
            content = ranges.read()
        try:
            with open(_core.reservoir_path(os.fsencode(path)), "rb") as reservoir:
                return cls(content, reservoir.read())
        except FileNotFoundError:
            return cls(content)

    def save(self, path: Path) -> None:
        """Writes the reservoir beside the file, for its owner alone to read."""
        name = os.fsencode(path)
        files = [(name, self.content, False), (_core.reservoir_path(name), self.reservoir, True)]
        _core.write([file for file in files if file[1]])
