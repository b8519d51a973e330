"""Turns each public data set into a corpus's folder of calibration and evaluation samples."""

import gzip
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import sources

# Of the input of MLPerf Tiny's int8 keyword model, for which the features are stored.
KWS_SCALE, KWS_ZERO_POINT = np.float32(0.5847029), 83


def save(
    folder: Path, calibration: np.ndarray, evaluation: np.ndarray, labels: np.ndarray | None = None
) -> None:
    np.savez(folder / "calibration.npz", x=calibration)
    np.savez(folder / "evaluation.npz", x=evaluation)
    if labels is not None:
        np.save(folder / "evaluation_labels.npy", labels.astype(np.int32))


def decode(picture: bytes) -> Image.Image:
    return Image.open(io.BytesIO(picture)).convert("RGB")


def cifar10(folder: Path) -> None:
    files = sources.CIFAR10.read()

    def classes_in_turn(part: str) -> np.ndarray:
        names = sorted((n for n in files if n.startswith(part)), key=lambda n: Path(n).name)
        return np.array([decode(files[name]) for name in names])

    test = classes_in_turn("test")
    save(folder, classes_in_turn("train"), test, np.arange(len(test)) % 10)


def kws(folder: Path) -> None:
    files = sources.SPEECH_COMMANDS.read()
    codes = np.frombuffer(b"".join(files.values()), np.int8).reshape(-1, 49, 10, 1)
    features = (codes.astype(np.float32) - KWS_ZERO_POINT) * KWS_SCALE
    labels = np.array([int(Path(name).stem.rpartition("_")[2]) for name in files])
    save(folder, features[:200], features[200:], labels[200:])


def mnist(folder: Path) -> None:
    pixels = np.frombuffer(gzip.decompress(sources.MNIST_IMAGES.read()), np.uint8, offset=16)
    labels = np.frombuffer(gzip.decompress(sources.MNIST_LABELS.read()), np.uint8, offset=8)
    digits = pixels.reshape(-1, 28, 28) / np.float32(255)
    save(folder, digits[:200], digits[200:1700], labels[200:1700])


def toycar(folder: Path) -> None:
    """Windows of five frames. The two parts share no frame."""
    halves = np.frombuffer(sources.TOYCAR.read(), np.float32).reshape(2, -1)
    first, second = np.lib.stride_tricks.sliding_window_view(halves, 5 * 128, axis=1)[:, ::128]
    save(folder, first, second)


def photos(folder: Path) -> None:
    """ImageNet's usual crop. Every fifth class calibrates."""
    labels = "file,label\n"
    for label, data in enumerate(sources.PHOTOS.read().values()):
        picture = decode(data)
        width, height = (round(side * 256 / min(picture.size)) for side in picture.size)
        left, top = (width - 224) // 2, (height - 224) // 2
        picture = picture.resize((width, height), Image.Resampling.BICUBIC)
        path = folder / ("evaluation" if label % 5 else "calibration") / f"{label:04}.jpg"
        path.parent.mkdir(exist_ok=True)
        picture.crop((left, top, left + 224, top + 224)).save(path, quality=82)
        labels += f"{path.name},{label}\n" if label % 5 else ""
    (folder / "evaluation_labels.csv").write_text(labels)


def sst2(folder: Path) -> None:
    """Most training rows are short phrases, unlike the sentences that are scored."""
    header, *rows = sources.SST2_TRAIN.read().splitlines(keepends=True)
    sentences = [row for row in rows if len(row.partition(b"\t")[0].split()) >= 12]
    (folder / "calibration.tsv").write_bytes(b"".join([header, *sentences[:256]]))
    (folder / "evaluation.tsv").write_bytes(sources.SST2_TEST.read())


def wikitext2(folder: Path) -> None:
    """The whole lines among the first 200,000 characters."""
    parts = {"calibration": sources.WIKITEXT_VALID, "evaluation": sources.WIKITEXT_TEST}
    for part, source in parts.items():
        text = source.read().decode()[:200_000]
        (folder / f"{part}.txt").write_bytes(text[: text.rindex("\n") + 1].encode())


MAKERS: dict[str, Callable[[Path], None]] = {
    make.__name__: make for make in (cifar10, kws, mnist, toycar, photos, sst2, wikitext2)
}
