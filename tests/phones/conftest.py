import pytest

from harness import Tool


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)
