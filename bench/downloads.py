"""The kinds of public source. Each is downloaded once, and checked against its SHA-256."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import huggingface_hub
import pooch

from common import CACHE, Failure

FOLDER = CACHE / "downloads"


def download(url: str, sha256: str | None) -> Path:
    mirror = os.environ.get("QCAST_BENCH_MIRROR")
    address = url.replace("https:/", mirror.rstrip("/"), 1) if mirror else url
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{Path(url).name}"
    try:
        return Path(pooch.retrieve(address, sha256, name, FOLDER))
    except (OSError, ValueError) as error:
        raise Failure(f"{address}: {error}") from error


def check(what: object, actual: str, expected: str) -> None:
    if actual != expected:
        raise Failure(f"{what} has the SHA256 {actual}, and should have {expected}")


@dataclass(frozen=True)
class File:
    url: str
    sha256: str

    def path(self) -> Path:
        return download(self.url, self.sha256)

    def read(self) -> bytes:
        return self.path().read_bytes()


@dataclass(frozen=True)
class Member:
    """A file in a wheel."""

    wheel: File
    name: str

    def read(self) -> bytes:
        with ZipFile(self.wheel.path()) as archive:
            return archive.read(self.name)


@dataclass(frozen=True)
class Tree:
    """Those files of a commit on GitHub whose paths match a pattern.

    GitHub may compress an archive anew, so the hash is of what `sha256sum` prints for the files.
    """

    repository: str
    commit: str
    pattern: str
    sha256: str

    def read(self) -> dict[str, bytes]:
        """In the order of their paths."""
        path = download(f"https://github.com/{self.repository}/archive/{self.commit}.zip", None)
        with ZipFile(path) as archive:
            members = {member.partition("/")[2]: member for member in archive.namelist()}
            names = sorted(name for name in members if re.fullmatch(self.pattern, name))
            files = {name: archive.read(members[name]) for name in names}
        sums = "".join(f"{hashlib.sha256(files[name]).hexdigest()}  {name}\n" for name in names)
        check(f"The content of {path}", hashlib.sha256(sums.encode()).hexdigest(), self.sha256)
        return files


@dataclass(frozen=True)
class Checkpoint:
    """A model on Hugging Face. The hash is of its weights."""

    repository: str
    commit: str
    sha256: str

    def path(self) -> Path:
        folder = huggingface_hub.snapshot_download(
            self.repository,
            revision=self.commit,
            cache_dir=FOLDER,
            allow_patterns=["*.json", "*.txt", "model.safetensors"],
            ignore_patterns="*/*",
        )
        weights = Path(folder, "model.safetensors")
        check(weights, pooch.file_hash(weights), self.sha256)
        return Path(folder)
