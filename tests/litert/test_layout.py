"""The folders depend on each other in one direction, as docs/architecture.md lists them."""

import re

import pytest

from harness import ROOT

TABLE = (ROOT / "docs" / "architecture.md").read_text()
FOLDERS = re.findall(r"^\| `(\w+)/` \|", TABLE, re.MULTILINE)


def includes(path):
    return re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE)


def sources(folder):
    return [path for path in (ROOT / folder).rglob("*") if path.suffix in (".h", ".cc", ".cu")]


def test_the_table_is_the_designs():
    expected = "base quant ir formats targets kernels data calibrate evaluate rewrite improve"
    assert [*expected.split(), "report", "pipeline", "cli", "python"] == FOLDERS


@pytest.mark.parametrize("folder", FOLDERS)
def test_no_folder_includes_one_below_it(folder):
    below = FOLDERS[FOLDERS.index(folder) + 1 :]
    assert sources(folder)
    for path in sources(folder):
        assert not [name for name in includes(path) if name.split("/")[0] in below], path


def test_the_public_headers_need_only_abseil():
    seen, waiting = set(), list((ROOT / "pipeline").glob("*.h"))
    while waiting:
        for name in set(includes(waiting.pop())) - seen:
            seen.add(name)
            waiting += [ROOT / name] * (ROOT / name).is_file()
    assert "ir/graph.h" in seen
    outside = {name for name in seen if "." in name and not (ROOT / name).is_file()}
    assert {name.split("/")[0] for name in outside} == {"absl"}
