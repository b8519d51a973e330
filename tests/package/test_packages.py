"""Installs qcast in each way, outside the checkout.

scripts/package and scripts/package-deb have to have run. The clean roots take root and debootstrap.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import EXAMPLE, PROGRAM, ROOT, build_the_manuals_program

MODEL, DATA = "model.tflite", "samples.npz"
JOB = (MODEL, "--data", DATA, "-o", "out.tflite")
# NumPy brings in the system's C++ library before qcast brings its own.
SCRIPT = f"import numpy, qcast; qcast.quantize('{MODEL}', data='{DATA}').save('out.tflite')"


# Other releases of the compiler and the libraries round otherwise, so each package is held to the
# program that was built from the same ones.
from_conda_forge = pytest.mark.parametrize("program", [ROOT / "build-package/quantize"], ids=[""])


@pytest.fixture
def program():
    return PROGRAM


@pytest.fixture
def check(tmp_path, monkeypatch, program):
    """Runs a command that must write the model that the built program does."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE / MODEL, MODEL)
    data = {"image": np.load(EXAMPLE / "calibration.npz")["image"] / np.float32(255)}
    np.savez(DATA, **data)
    subprocess.run([program, *JOB], check=True)
    expected = Path("out.tflite").rename("expected.tflite").read_bytes()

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
    check("env/bin/quantize", *JOB)
    check("env/bin/python", "-c", SCRIPT)


@from_conda_forge
def test_the_wheel(check, tmp_path):
    assert "-cp311-abi3-manylinux_2_28_" in newest("*.whl").name
    install(newest("*.whl"), check)
    assert any(tmp_path.glob("env/lib/*/site-packages/qcast/py.typed"))


@from_conda_forge
def test_the_wheel_in_a_clean_debian_13(check, tmp_path):
    """The root has Python 3.13 and no network, so this machine's pip fills a folder in it."""
    command = ["debootstrap", "--variant=minbase", "--include=python3", "trixie", "."]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    pip += ["--python-version=3.13", "--target=usr/lib/python3/dist-packages"]
    subprocess.run([*pip, newest("*.whl")], check=True)
    python = (shutil.which("chroot"), tmp_path, "/usr/bin/python3.13")
    check(*python, "-m", "qcast", *JOB)
    check(*python, "-c", SCRIPT)


@from_conda_forge
def test_the_archive_with_only_glibc_2_28(check, tmp_path):
    (glibc,) = ROOT.glob("build-conda-env/*-conda-linux-gnu/sysroot/lib64")
    shutil.copytree(glibc, "lib64", symlinks=True)
    os.symlink("lib64", "lib")
    subprocess.run(["tar", "-xf", newest("*.tar.gz")], check=True)
    (program,) = Path().glob("qcast-*/bin/quantize")
    # The loader finds the program's own folder through this link.
    os.makedirs("proc/self")
    os.symlink(f"/{program}", "proc/self/exe")
    check(shutil.which("chroot"), tmp_path, program, *JOB)


def test_pip_builds_the_last_commit(check, monkeypatch):
    monkeypatch.setenv("CXX", "c++")  # Under its usual name, the objects come from its cache.
    monkeypatch.setenv("CMAKE_ARGS", os.environ.get("QCAST_CMAKE_FLAGS", ""))
    install(f"git+file://{ROOT}", check)


def test_the_deb(check, tmp_path):
    """It is unpacked, since installing it would change this machine."""
    subprocess.run(["dpkg", "--extract", newest("*.deb"), "root"], check=True)
    check("root/usr/bin/quantize", *JOB)
    check(build_the_manuals_program(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/root/usr"))
    assert "libdnnl" in subprocess.check_output(
        ["dpkg", "-f", newest("*.deb"), "Depends"], text=True
    )
