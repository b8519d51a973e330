"""Finds models and data in local folders, or else makes them in the cache."""

import json
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import data_sets
from catalogue import MODELS
from common import CACHE, Failure, Json, note
from subject import Subject


class Corpus:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = [folder.resolve() for folder in folders]
        self.entries: dict[str, tuple[Path, Json]] = {
            name: (folder, entry)
            for folder in self.folders
            for name, entry in json.loads((folder / "corpus.json").read_text()).items()
        }

    def find(self, name: str, write: Callable[[Path], object], is_folder: bool = False) -> Path:
        """`name` is a path in a corpus. What `write` leaves unfinished never gets that name."""
        for folder in [*self.folders, CACHE]:
            if (folder / name).exists():
                return folder / name
        note(f"Preparing {name}")
        path = CACHE / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            if is_folder:
                draft.mkdir()
            write(draft)
            return draft.rename(path)

    def model(self, name: str) -> Path:
        if name in self.entries:
            folder, entry = self.entries[name]
            return folder / str(entry["model"])
        return self.find(f"models/{name}.tflite", MODELS[name].write)

    def data(self, name: str) -> Path:
        return self.find(f"data/{name}", data_sets.MAKERS[name], is_folder=True)

    def subject(self, name: str) -> Subject:
        if name in self.entries:
            folder, entry = self.entries[name]
            data, labelled = folder / entry["data"], entry.get("labelled", False)
            mean = tuple(np.ravel(entry.get("mean", 0)).tolist())
            std = tuple(np.ravel(entry.get("std", 1)).tolist())
        else:
            model = MODELS[name]
            if not model.data:
                raise Failure(f"{name} has no samples")
            data, labelled, (mean, std) = self.data(model.data), model.labelled, model.mean_and_std
            if model.data == "sst2":
                tokenize = partial(model.write_tokens, data)
                data = self.find(f"data/{name}", tokenize, is_folder=True)
        return Subject(name, self.model(name), data, labelled, mean, std)
