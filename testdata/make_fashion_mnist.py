"""Trains the example classifier, and writes it with its samples to fashion_mnist/.

Needs Debian's dataset-fashion-mnist, and torch beside requirements-dev.txt.
"""

import gzip
from pathlib import Path
from typing import Any

import numpy as np
import torch

from builder import RELU, VALID, new_graph, options

DATASET = Path("/usr/share/datasets/fashion-mnist")
FOLDER = Path(__file__).resolve().parent / "fashion_mnist"
EPOCHS, BATCH = 4, 128
# Input channels, output channels, filter size, stride, and whether it is depthwise.
LAYERS = [
    (1, 16, 3, 1, False),
    (16, 32, 3, 2, False),
    (32, 32, 3, 1, True),
    (32, 48, 1, 1, False),
    (48, 48, 3, 2, True),
    (48, 64, 1, 1, False),
]
FEATURES = 4 * 4 * 64


def read_split(name: str) -> tuple[Any, Any]:
    def read(kind: str, header: int) -> Any:
        data = gzip.decompress((DATASET / f"{name}-{kind}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 28, 28, 1), read("labels-idx1", 8)


def train(images: Any, labels: Any) -> Any:
    torch.manual_seed(0)
    network = torch.nn.Sequential()
    for inputs, outputs, size, stride, depthwise in LAYERS:
        groups = inputs if depthwise else 1
        convolution = torch.nn.Conv2d(inputs, outputs, size, stride, groups=groups, bias=False)
        network.extend([convolution, torch.nn.BatchNorm2d(outputs), torch.nn.ReLU()])
    network.extend([torch.nn.Flatten(), torch.nn.Linear(FEATURES, 10)])
    x = torch.tensor(images).permute(0, 3, 1, 2) / 255
    y = torch.tensor(labels).long()
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, EPOCHS * (len(x) // BATCH + 1))
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
            schedule.step()
    return network.eval().requires_grad_(False)


def export(network: Any) -> bytes:
    graph = new_graph()
    x = graph.input((1, 28, 28, 1), name="image")
    for index, (*_, stride, depthwise) in enumerate(LAYERS):
        layer = torch.nn.utils.fuse_conv_bn_eval(network[3 * index], network[3 * index + 1])
        weights = layer.weight.numpy().transpose((1, 2, 3, 0) if depthwise else (0, 2, 3, 1))
        x = graph.conv(
            x, weights, layer.bias.numpy(), stride, VALID, RELU, depthwise, f"conv{index}"
        )
    x = graph.op("RESHAPE", [x, [1, FEATURES]], (1, FEATURES), name="features")
    # Torch flattens channels first, and LiteRT channels last.
    weights = network[-1].weight.numpy().reshape(10, 64, -1).transpose(0, 2, 1).reshape(10, -1)
    x = graph.dense(x, weights, network[-1].bias.numpy(), name="logits")
    scores = graph.op("SOFTMAX", [x], table=options("Softmax", beta=1), name="scores")
    return bytes(graph.output(scores).sign())


def main() -> None:
    images, labels = read_split("train")
    test_images, test_labels = read_split("t10k")
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "model.tflite").write_bytes(export(train(images, labels)))
    np.savez_compressed(FOLDER / "calibration.npz", image=images[:200])
    np.savez_compressed(FOLDER / "evaluation.npz", image=test_images[:1000])
    np.save(FOLDER / "evaluation_labels.npy", test_labels[:1000])


if __name__ == "__main__":
    main()
