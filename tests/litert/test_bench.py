"""Runs the benchmarks on the bundled example, with no peers and no network."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from zipfile import ZipFile

import numpy as np
import pytest

from harness import EXAMPLE, PROGRAM, ROOT, call, infer


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs Python in a copy of bench/, beside a copy of the manual."""
    for name in ("bench", "docs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    os.symlink(ROOT / "testdata", tmp_path / "testdata")
    monkeypatch.setenv("QCAST_PROGRAM", os.path.abspath(PROGRAM))
    monkeypatch.setenv("QCAST_BENCH_CACHE", str(tmp_path / "cache"))

    def run(*words, status=0):
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path / "bench")
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def bench(python, tmp_path):
    entry = {"model": str(EXAMPLE / "model.tflite"), "data": str(EXAMPLE), "labelled": True}
    (tmp_path / "corpus.json").write_text(json.dumps({"fashion": entry | {"std": 255}}))
    options = ["--corpus", tmp_path, "--models", "fashion", "--peers"]
    return lambda *words: python("main.py", *words, *options)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves a file in place of the one at an address."""
    folder = tmp_path / "mirror"

    def place(address):
        path = folder / address.removeprefix("https://")
        path.parent.mkdir(parents=True)
        return path

    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        monkeypatch.setenv("QCAST_BENCH_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever).start()
        yield place
        server.shutdown()


def cells(text, first):
    (line,) = (line for line in text.splitlines() if line.startswith(f"| {first} |"))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_the_accuracy_is_what_litert_gives(bench, tmp_path):
    source, result = EXAMPLE / "model.tflite", tmp_path / "result.tflite"
    call(source, "--data", EXAMPLE / "calibration.npz", "--std=255", "--strict", "-o", result)
    (pixels,) = np.load(EXAMPLE / "evaluation.npz").values()
    labels = np.load(EXAMPLE / "evaluation_labels.npy")
    data = {"image": pixels.reshape(-1, 1, 28, 28, 1) / np.float32(255)}
    (before,), (after,) = (infer(path.read_bytes(), data) for path in (source, result))

    decibels, peer, top1, size = cells(bench("peers"), "`fashion --strict`")
    expected = 10 * np.log10(np.sum(before**2) / np.sum((before - after) ** 2))
    assert float(decibels) == pytest.approx(expected, abs=0.5)
    hits = [np.mean(np.argmax(scores, -1).ravel() == labels) for scores in (before, after)]
    assert [float(x) / 100 for x in re.findall(r"[\d.]+", top1)] == pytest.approx(hits, abs=0.004)
    assert float(size) == pytest.approx(result.stat().st_size / source.stat().st_size, abs=0.006)
    assert peer == ""
    assert not (tmp_path / "cache").exists()


def test_only_the_measured_tables_are_rewritten(bench, tmp_path):
    printed = bench("job", "placement", "--write")
    assert "Skipped: it needs aeq or tf" in printed
    assert cells(printed, "fashion") == ["All", "100%", "1"]
    changed = [
        page.name
        for page in (ROOT / "docs").iterdir()
        if page.read_bytes() != (tmp_path / "docs" / page.name).read_bytes()
    ]
    assert changed == ["gpu.md"]
    old, new = ((root / "docs/gpu.md").read_text() for root in (ROOT, tmp_path))
    assert cells(new, "fashion") == ["All", "100%", "1"]
    table = re.compile("<!-- placement -->.*?<!-- end -->", re.DOTALL)
    assert table.split(old) == table.split(new)


def test_every_table_has_its_place_in_the_manual(python):
    code = "import main; [print(t.group, t.name) for t in main.TABLES if t.is_on_page]"
    for page, name in map(str.split, python("-c", code).splitlines()):
        assert f"<!-- {name} -->\n" in (ROOT / "docs" / f"{page}.md").read_text()


def test_a_model_with_a_wrong_hash_is_refused(python, mirror, tmp_path):
    address = python("-c", "import sources; print(sources.RESNET8.url)").strip()
    shutil.copy(EXAMPLE / "model.tflite", mirror(address))
    printed = python("main.py", "placement", "--models", "resnet8", status=1)
    assert hashlib.sha256((EXAMPLE / "model.tflite").read_bytes()).hexdigest() in printed
    assert "Failed" in printed and "| resnet8" not in printed
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_an_archive_is_checked_by_its_content(python, mirror):
    with ZipFile(mirror("https://github.com/a/b/archive/c.zip"), "w") as archive:
        archive.writestr("b-c/x.txt", "kept")
        archive.writestr("b-c/README", "passed over")
    listing = f"{hashlib.sha256(b'kept').hexdigest()}  x.txt\n"
    right = hashlib.sha256(listing.encode()).hexdigest()
    code = "from downloads import Tree; print(Tree('a/b', 'c', '.*txt', '{}').read())"
    assert "{'x.txt': b'kept'}" in python("-c", code.format(right))
    assert f"has the SHA256 {right}" in python("-c", code.format("0" * 64), status=1)
