"""A float model with its samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from runner import Arrays, input_details


@dataclass(frozen=True)
class Subject:
    name: str
    model: Path
    data: Path
    labelled: bool
    mean: tuple[float, ...]
    std: tuple[float, ...]
    # The most samples to use. None is all.
    calibration_count: int | None = None
    evaluation_count: int | None = None

    def calibration(self) -> Arrays:
        return self.read("calibration", self.calibration_count)

    def evaluation(self) -> Arrays:
        return self.read("evaluation", self.evaluation_count)

    def labels(self) -> np.ndarray:
        path = self.data / "evaluation_labels.csv"
        if path.exists():
            labels = np.loadtxt(path, int, delimiter=",", skiprows=1, usecols=1)
        else:
            labels = np.load(path.with_suffix(".npy"))
        return labels[: self.evaluation_count]

    def read(self, part: str, count: int | None) -> Arrays:
        """By input, as the model takes them, with a sample in each row."""
        inputs, arrays = input_details(self.model), {}
        for name, detail in inputs.items():
            if (self.data / part).is_dir():
                files = sorted((self.data / part).glob("*.jpg"))[:count]
                values = np.array([read_picture(file, *detail["shape"][1:3]) for file in files])
            else:
                with np.load(self.data / f"{part}.npz") as stored:
                    values = stored[name if len(inputs) > 1 else stored.files[0]][:count]
            values = values.astype(detail["dtype"]).reshape(-1, *detail["shape"][1:])
            if values.dtype == np.float32:
                values -= np.array(self.mean, np.float32)
                values /= np.array(self.std, np.float32)
            arrays[name] = values
        return arrays


def read_picture(path: Path, height: int, width: int) -> Image.Image:
    return Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
