"""Runs clang-tidy on every file of a build, but not again on one that has passed as it is."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

# From this release on it skips the system headers, which makes it three times as fast.
TIDY = "clang-tidy-22"
# The stable_sort of libstdc++ 12 calls a function that the same library marks as deprecated.
OLD_LIBRARY = "-Wno-deprecated-declarations"
ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "qcast" / "tidy"
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
GCC_ONLY = re.compile(r" --param=\S+")


@cache
def common_inputs() -> bytes:
    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout
    settings = [*ROOT.glob("*/.clang-tidy"), ROOT / ".clang-tidy", *ROOT.glob("formats/*/*.fbs")]
    return version + b"".join(path.read_bytes() for path in sorted(settings))


def with_headers(path: Path, found: set[Path]) -> set[Path]:
    """The file, and the project's own headers that it includes."""
    if path.is_file() and path not in found:
        found.add(path)
        for name in INCLUDE.findall(path.read_text()):
            with_headers(ROOT / name, found)
    return found


def sources(build: Path) -> dict[Path, str]:
    """With their flags. Those of a unity build come one by one, which shows a missing include."""
    flags: dict[Path, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        files = INCLUDE.findall(unit.read_text()) if unit.parent.name == "Unity" else [str(unit)]
        command = GCC_ONLY.sub("", entry["command"].partition(" -o ")[0])
        flags |= dict.fromkeys(map(Path, files), command)
    return flags


def passes(source: Path, compiling: str) -> bool:
    digest = hashlib.sha256(common_inputs() + compiling.replace(str(ROOT), "").encode())
    for path in sorted(with_headers(source, set())):
        digest.update(path.read_bytes())
    stamp = CACHE / digest.hexdigest()
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", str(source), "--", *shlex.split(compiling)[1:], OLD_LIBRARY]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


def main() -> None:
    flags = sources(Path(sys.argv[1]))
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, flags, flags.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
