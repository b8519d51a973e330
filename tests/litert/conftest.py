import numpy as np
import pytest

from harness import Tool


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(7)
