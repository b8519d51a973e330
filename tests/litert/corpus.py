"""Reads the samples that a corpus.json pairs with each model."""

import json

import numpy as np
from PIL import Image

from harness import load


def corpus_samples(folder, name, split, count):
    """`count` pictures, or four times as many of the smaller samples; None without an entry."""
    entry = json.loads((folder / "corpus.json").read_text()).get(name)
    if entry is None:
        return None
    details = load((folder / entry["model"]).read_bytes()).get_input_details()
    source, samples = folder / entry["data"] / split, {}
    for detail in details:
        shape = detail["shape"]
        if source.is_dir():
            files = sorted(source.glob("*.jpg"))[:count]
            values = np.stack(
                [Image.open(f).convert("RGB").resize(shape[2:0:-1], Image.BILINEAR) for f in files]
            )
        else:
            arrays = np.load(f"{source}.npz")
            (key,) = (key for key in arrays if len(details) == 1 or key in detail["name"])
            values = arrays[key][: 4 * count]
        values = (values - np.float32(entry.get("mean", 0))) / np.float32(entry.get("std", 1))
        samples[detail["name"]] = values.astype(detail["dtype"]).reshape(-1, *shape)
    return samples


def corpus_labels(folder, name):
    """The classes of the evaluation samples, or None."""
    entry = json.loads((folder / "corpus.json").read_text())[name]
    if not entry["labelled"]:
        return None
    if (table := folder / entry["data"] / "evaluation_labels.csv").exists():
        return np.loadtxt(table, int, delimiter=",", skiprows=1, usecols=1)
    return np.load(folder / entry["data"] / "evaluation_labels.npy")
