"""The public models: how each becomes a .tflite, and which data it takes."""

from dataclasses import dataclass
from pathlib import Path

import environments
import sources
from common import GUESTS
from downloads import Checkpoint, File, Member
from processes import run

Channels = tuple[float, ...]
IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
CENTRED = (127.5,), (127.5,)
UNIT = (0,), (255,)
RAW = (0,), (1,)


@dataclass(frozen=True)
class Model:
    source: File | Member | Checkpoint
    data: str = ""
    labelled: bool = False
    mean_and_std: tuple[Channels, Channels] = RAW
    exporter: str = ""  # A loader in export_network.py, for weights from PyTorch.

    def write(self, path: Path) -> None:
        if isinstance(self.source, Checkpoint):
            weights = self.source.path()
        else:
            weights = path.with_suffix(".pth") if self.exporter else path
            weights.write_bytes(self.source.read())
        if self.exporter:
            script = GUESTS / "export_network.py"
            run(environments.python("torch"), script, self.exporter, weights, path)

    def write_tokens(self, sentences: Path, folder: Path) -> None:
        assert isinstance(self.source, Checkpoint)
        script = GUESTS / "tokenize_sentences.py"
        run(environments.python("torch"), script, self.source.path(), sentences, folder)


MODELS = {
    "resnet8": Model(sources.RESNET8, "cifar10", True),
    "kws": Model(sources.KWS, "kws", True),
    "autoencoder": Model(sources.AUTOENCODER, "toycar"),
    "vww": Model(sources.VWW, "photos", False, UNIT),
    "mnist_lstm": Model(sources.MNIST_LSTM, "mnist", True),
    "blazeface": Model(sources.BLAZEFACE, "photos", False, CENTRED),
    "hand_landmark": Model(sources.HAND_LANDMARK, "photos", False, UNIT),
    "selfie_segmentation": Model(sources.SELFIE, "photos", False, UNIT),
    "efficientnet_lite0": Model(sources.LITE0, "photos", True, ((127,), (128,)), "lite0"),
    "resnet18": Model(sources.RESNET18, "photos", True, IMAGENET, "timm"),
    "mobilenet_v3_small": Model(sources.MOBILENET_V3, "photos", True, IMAGENET, "timm"),
    "efficientnet_b0": Model(sources.EFFICIENTNET_B0, "photos", True, IMAGENET, "timm"),
    "vit": Model(sources.VIT, "photos", True, CENTRED, "picture-classifier"),
    "minilm": Model(sources.MINILM, "sst2", exporter="sentence-encoder"),
    "distilbert": Model(sources.DISTILBERT, "sst2", True, exporter="sentence-classifier"),
    # These are only inspected.
    "conformer": Model(sources.CONFORMER),
    "distilgpt2": Model(sources.DISTILGPT2, exporter="decoder"),
    "smollm2": Model(sources.SMOLLM2, exporter="decoder"),
}
