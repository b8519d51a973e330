"""bundle.py FOLDER BINARY...

Copies the libraries that the binaries take from this conda environment to FOLDER/lib, and their
licences to FOLDER/licenses. The binaries then look for them in ../lib. On macOS it copies only
the licences, and leaves the rest to delocate.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX = Path(sys.prefix)
RUNTIME = {"libstdc++.so.6": "libqcast_c++.so.6", "libgcc_s.so.1": "libqcast_gcc.so.1"}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def libraries_of(binary: Path) -> set[Path]:
    if sys.platform == "darwin":
        from delocate.libsana import walk_library

        return {Path(path) for path in walk_library(str(binary)) if path.startswith(str(PREFIX))}
    names = re.findall(r"^\s(\S+) =>", run("ldd", binary), re.MULTILINE)
    return {path for name in names if (path := PREFIX / "lib" / name).exists()}


def copy_licences(libraries: set[Path], folder: Path) -> None:
    files = {str(path.resolve().relative_to(PREFIX.resolve())) for path in libraries}
    for record in PREFIX.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if files.isdisjoint(package["files"]):
            continue
        (target := folder / package["name"]).mkdir(parents=True)
        (target / "NOTICE").write_text("{name} {version}, under {license}\n".format(**package))
        for text in Path(package["extracted_package_dir"]).glob("info/licenses/**/*"):
            if text.is_file():
                shutil.copy(text, target)


def rename_runtime(lib: Path, binaries: list[Path]) -> None:
    """The compiler's libraries are newer than the system's, which other Python modules load.

    Under their usual names the two sets would share some symbols, such as those of the locales.
    """
    symbols: set[str] = set()
    for old, new in RUNTIME.items():
        run("patchelf", "--set-soname", new, (lib / old).rename(lib / new))
        symbols.update(re.findall(r" (\w+)@", run("nm", "--dynamic", "--defined-only", lib / new)))
    paths = [*lib.iterdir(), *binaries]
    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"{symbol} qcast_{symbol}\n" for symbol in symbols)
        names.flush()
        run("patchelf", "--rename-dynamic-symbols", names.name, *paths)
    for old, new in RUNTIME.items():
        run("patchelf", "--replace-needed", old, new, *paths)
    # auditwheel would take the names of their versions for demands on the system's libraries.
    version = re.compile(rb"\0(?:GLIBCXX|CXXABI|GCC)_\d")
    for path in paths:
        path.write_bytes(version.sub(lambda found: found[0].lower(), path.read_bytes()))


def main() -> None:
    folder, *binaries = map(Path, sys.argv[1:])
    libraries = {library for binary in binaries for library in libraries_of(binary)}
    copy_licences(libraries, folder / "licenses")
    if sys.platform == "darwin":
        return
    (lib := folder / "lib").mkdir()
    for path in [*(shutil.copy(library, lib) for library in libraries), *binaries]:
        run("strip", "--strip-unneeded", path)
        run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", path)
    rename_runtime(lib, binaries)


if __name__ == "__main__":
    main()
