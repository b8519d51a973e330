"""cuda_wheel.py UNPACKED_WHEEL PLATFORM FOLDER

Moves the GPU's module out of qcast's wheel, into a wheel of its own in FOLDER. That installs it
into the same package, and brings NVIDIA's wheels of the libraries that it links.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MODULE = Path("qcast", "libqcast_cuda.so")
# NVIDIA has dropped the suffix from most names with CUDA 13.
CUBLAS = {"12": "nvidia-cublas-cu12", "13": "nvidia-cublas>=13,<14"}


def main() -> None:
    unpacked, platform, folder = sys.argv[1:]
    version = Path(unpacked).name.partition("-")[2]
    with tempfile.TemporaryDirectory() as work:
        module, info = Path(work, MODULE), Path(work, f"qcast_cuda-{version}.dist-info")
        module.parent.mkdir()
        shutil.move(Path(unpacked, MODULE), module)
        needed = subprocess.check_output(["patchelf", "--print-needed", module], text=True)
        (cuda,) = re.findall(r"libcublas\.so\.(\d+)", needed)
        # The folders of the machine that built it mean nothing elsewhere.
        paths = subprocess.check_output(["patchelf", "--print-rpath", module], text=True)
        own = ":".join(path for path in paths.strip().split(":") if path.startswith("$ORIGIN"))
        subprocess.run(["patchelf", "--set-rpath", own, module], check=True)

        info.mkdir()
        shutil.copy("LICENSE", info)
        needs = [f"qcast=={version}", CUBLAS[cuda], f"nvidia-cudnn-cu{cuda}>=9,<10"]
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: qcast-cuda\nVersion: {version}\n"
            "Summary: The GPU back end of qcast\n"
            + "".join(f"Requires-Dist: {need}\n" for need in needs)
        )
        (info / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{platform}\n"
        )
        subprocess.run(["wheel", "pack", "--dest-dir", folder, work], check=True)


if __name__ == "__main__":
    main()
