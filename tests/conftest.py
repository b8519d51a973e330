import importlib
import os
import warnings
from pathlib import Path

import numpy as np
import pytest

from harness import PROGRAM, Tool


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(7)


@pytest.fixture
def qcast(monkeypatch):
    """The Python package of the program's build, for child processes too."""
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("a build with sanitizers has no Python package")
    folder = Path(PROGRAM).parent / "python"
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    package = importlib.import_module("qcast")
    # pytest's main process cannot import this class, and would crash on receiving such a warning.
    warnings.simplefilter("ignore", package.QuantizationWarning)
    return package
