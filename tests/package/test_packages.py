"""Installs qcast in each way, outside the checkout. scripts/package has to have run."""

import os
import subprocess
import sys

import numpy as np
import pytest

from harness import EXAMPLE, ROOT, Tool, build_the_manuals_program

MODEL, DATA = EXAMPLE / "model.tflite", "samples.npz"
SCRIPT = f"import qcast; qcast.quantize('{MODEL}', data='{DATA}').save('out.tflite')"
SYSTEM_LIBRARIES = ("libc.", "libm.", "libstdc++", "libgcc_s", "libz.", "libpthread", "ld-linux")


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs a command that must write the bytes that the built program does."""
    monkeypatch.chdir(tmp_path)
    np.savez(DATA, image=np.load(EXAMPLE / "calibration.npz")["image"] / np.float32(255))
    expected = bytes(Tool(tmp_path).quantize(MODEL, tmp_path / DATA))

    def run(*command):
        subprocess.run(command, check=True, env={})
        assert (tmp_path / "out.tflite").read_bytes() == expected
        os.remove("out.tflite")

    return run


def newest(pattern):
    return max((ROOT / "dist").glob(pattern), key=os.path.getmtime)


def install(requirement, check):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "--quiet", requirement], check=True)
    check("env/bin/quantize", MODEL, "--data", DATA, "-o", "out.tflite")
    check("env/bin/python", "-c", SCRIPT)


def test_the_wheel(check, tmp_path):
    install(newest("*.whl"), check)
    (module,) = tmp_path.glob("env/lib/*/site-packages/qcast/_core*.so")
    assert module.with_name("py.typed").exists()
    linked = subprocess.run(["ldd", module], capture_output=True, text=True, check=True).stdout
    outside = [x.split()[0] for x in linked.splitlines() if "=>" in x and "qcast.libs" not in x]
    assert all(name.startswith(SYSTEM_LIBRARIES) for name in outside), outside


def test_pip_builds_the_last_commit(check, monkeypatch):
    monkeypatch.setenv("CXX", "c++")  # As in scripts/package.
    monkeypatch.setenv("CMAKE_ARGS", os.environ.get("QCAST_CMAKE_FLAGS", ""))
    install(f"git+file://{ROOT}", check)


def test_the_deb(check, tmp_path):
    """It is unpacked, since installing it would change this machine."""
    subprocess.run(["dpkg", "--extract", newest("*.deb"), "root"], check=True)
    check("root/usr/bin/quantize", MODEL, "--data", DATA, "-o", "out.tflite")
    os.symlink(MODEL, "model.tflite")
    check(build_the_manuals_program(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/root/usr"))
    assert "libdnnl" in subprocess.check_output(
        ["dpkg", "-f", newest("*.deb"), "Depends"], text=True
    )
