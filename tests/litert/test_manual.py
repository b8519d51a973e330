"""Runs the manual's commands and programs, on the bundled example."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from decoders import Cached
from harness import EXAMPLE, PROGRAM, ROOT, blocks, build_the_manuals_program, call
from language import Decoder, text
from test_decoders import bundle
from test_tasks import write_face_landmarker
from test_text import CHAT, PROSE, byte_level

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = ["", "calibrate", "compare", "inspect", "run", "optimize", "target"]


def commands(page):
    scripts = [block.replace("\\\n", "") for block in blocks(page, "sh")]
    lines = [line for script in scripts for line in script.splitlines()]
    lines += [line[2:] for block in blocks(page, "console") for line in block.splitlines()[:1]]
    return [line for line in lines if line.startswith("quantize ") and "--device gpu" not in line]


@pytest.fixture
def folder(tmp_path, monkeypatch, random):
    """With the files that the manual names."""
    monkeypatch.chdir(tmp_path)
    os.symlink(ROOT / "testdata", "testdata")
    for name in ("model.tflite", "calibration.npz"):
        shutil.copy(EXAMPLE / name, name)
    (pictures,) = (array[:60] for array in np.load(EXAMPLE / "evaluation.npz").values())
    labels = np.load(EXAMPLE / "evaluation_labels.npy")[:60]
    for name in ("samples", "other", "all"):
        np.savez(f"{name}.npz", image=pictures / np.float32(255))
    np.savetxt("labels.csv", labels, "%d")
    for index, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
        os.makedirs(f"photos/{label}", exist_ok=True)
        Image.fromarray(picture.reshape(28, 28)).save(f"photos/{label}/{index}.png")
    call("model.tflite", "-o", "any.tflite", "--data", "samples.npz")
    call("optimize", "model.tflite", "-o", "model.mlir")
    decoder = bytes(Decoder(random, depth=8).add())
    Path("llm.tflite").write_bytes(decoder)
    Path("model.litertlm").write_bytes(bundle(Cached(random).language_model(), byte_level()))
    Path("notes.txt").write_text(PROSE)
    Path("chats.jsonl").write_text(f"{json.dumps({'messages': CHAT})}\n" * 9)
    write_face_landmarker(random)
    np.savez("tokens.npz", **text(8))
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_commands(folder, page):
    for line in commands(page):
        call(*shlex.split(line, comments=True)[1:])


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python(folder, qcast, page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert isinstance(names["result"], qcast.Result)


def test_cpp_against_an_installation(folder):
    prefix = folder / "prefix"
    subprocess.run(["cmake", "--install", Path(PROGRAM).parent, "--prefix", prefix], check=True)
    subprocess.run([build_the_manuals_program(folder, f"-DCMAKE_PREFIX_PATH={prefix}")], check=True)
    words = ["model.tflite", "--data", "samples.npz", "-o", "own.tflite"]
    subprocess.run([prefix / "bin/quantize", *words], check=True)
    assert Path("out.tflite").read_bytes() == Path("own.tflite").read_bytes()


def test_the_page_of_flags_is_current():
    page = "# Flags\n\nWhat `--help` prints. `QCAST_UPDATE_DOCS=1 scripts/test` writes this page.\n"
    for command in COMMANDS:
        help_text = call(*command.split(), "--help").stdout.strip()
        help_text = "\n".join(line.rstrip() for line in help_text.splitlines())
        page += f"\n## `{f'quantize {command}'.strip()}`\n\n```\n{help_text}\n```\n"
    if "QCAST_UPDATE_DOCS" in os.environ:
        (ROOT / "docs/flags.md").write_text(page)
    assert (ROOT / "docs/flags.md").read_text() == page
