"""Installs qcast in each way, outside the checkout.

scripts/package and scripts/package-deb have to have run. The clean roots take root and mmdebstrap.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import EXAMPLE, PROGRAM, ROOT, build_the_manuals_program

MODEL, DATA = "model.tflite", "samples.npz"
WHEEL = "qcast-*.whl"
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


def mmdebstrap(*arguments):
    subprocess.run(["mmdebstrap", "--quiet", *arguments], check=True)


@pytest.fixture(scope="module")
def keyrings(tmp_path_factory):
    """Debian 13 has Ubuntu's keys, and Debian 12 does not."""
    root = tmp_path_factory.mktemp("keys")
    mmdebstrap("--variant=extract", "--include=ubuntu-keyring", "trixie", root)
    folder = root / "usr/share/keyrings"
    shutil.copy("/usr/share/keyrings/debian-archive-keyring.gpg", folder)
    return folder


def newest(pattern):
    return max((ROOT / "dist").glob(pattern), key=os.path.getmtime)


def install(check, *requirements):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "--quiet", *requirements], check=True)
    check("env/bin/quantize", *JOB)
    check("env/bin/python", "-c", SCRIPT)


@from_conda_forge
def test_the_wheel(check, tmp_path):
    assert "-cp310-abi3-manylinux_2_28_" in newest(WHEEL).name
    install(check, newest(WHEEL))
    assert any(tmp_path.glob("env/lib/*/site-packages/qcast/py.typed"))


@from_conda_forge
@pytest.mark.parametrize(
    ("release", "version"), [("jammy", "3.10"), ("trixie", "3.13")], ids=["ubuntu22.04", "debian13"]
)
def test_the_wheel_in_a_clean_root(check, tmp_path, keyrings, release, version):
    """The root has its own Python and no network, so this machine's pip fills a folder in it."""
    options = ["--variant=apt", "--include=python3", f"--keyring={keyrings}"]
    mmdebstrap(*options, "--skip=check/empty", release, ".")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    pip += [f"--python-version={version}", "--target=usr/lib/python3/dist-packages"]
    # pip takes the wheel's conditions to be about its own Python.
    subprocess.run([*pip, newest(WHEEL), "typing-extensions"], check=True)
    python = (shutil.which("chroot"), tmp_path, f"/usr/bin/python{version}")
    check(*python, "-m", "qcast", *JOB)
    check(*python, "-c", SCRIPT)


@from_conda_forge
def test_the_gpus_wheel_loads_nvidias_wheels(check, tmp_path, program):
    if not program.with_name("libqcast_cuda.so").exists():
        pytest.skip("this machine has no CUDA")
    install(check, newest(WHEEL), newest("qcast_cuda-*.whl"))
    (module,) = tmp_path.glob("env/lib/*/site-packages/qcast/libqcast_cuda.so")
    command = ["env/bin/quantize", *JOB, "--device", "gpu"]
    variables = {"QCAST_GPU_MODULE": str(module), "CUDA_VISIBLE_DEVICES": "", "LD_DEBUG": "libs"}
    log = subprocess.run(command, env=variables, capture_output=True, text=True).stderr
    loaded = re.findall(r"calling init: (.*/libcu(?:dnn|blas).*)", log)
    assert len(loaded) >= 8
    assert all(path.startswith(str(tmp_path)) for path in loaded)
    assert "cannot load" not in log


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
    install(check, f"git+file://{ROOT}")


def test_the_deb(check, tmp_path):
    """It is unpacked, since installing it would change this machine."""
    subprocess.run(["dpkg", "--extract", newest("*.deb"), "root"], check=True)
    check("root/usr/bin/quantize", *JOB)
    check(build_the_manuals_program(tmp_path, f"-DCMAKE_PREFIX_PATH={tmp_path}/root/usr"))
    assert "libdnnl" in subprocess.check_output(
        ["dpkg", "-f", newest("*.deb"), "Depends"], text=True
    )
