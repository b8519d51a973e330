"""The options of each command, named as the program's flags."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from qcast._results import Path, Ranges

Numbers = float | Sequence[float]
Target = Path | Mapping[str, Any]
Metric = Literal["top-1", "map", "miou", "keypoints", "cosine", "wer"]


class DataOptions(TypedDict, total=False):
    params: Any
    mean: Numbers | Mapping[str, Numbers]
    std: Numbers | Mapping[str, Numbers]
    sample_rate: int
    tokenizer: Path
    resize: Literal["stretch", "crop", "letterbox"]
    bgr: bool
    raw_type: str
    columns: str | Sequence[str | int]
    decimal: Literal["point", "comma"]
    skip_unreadable: bool
    samples: int
    keep_state: bool
    feed: Mapping[str, str]
    threads: int
    device: Literal["auto", "cpu", "gpu", "reference"]
    target: Target


class GraphOptions(DataOptions, total=False):
    effort: Literal["default", "fast", "max"]
    activations: Literal["int8", "int16"]
    input_shape: Sequence[int] | Mapping[str, Sequence[int]]
    strict: bool
    runtime_version: str


class CalibrateOptions(GraphOptions, total=False):
    shard: tuple[int, int] | str


class LabelOptions(TypedDict, total=False):
    labels: Any
    vocabulary: Path | Mapping[str, int] | Sequence[str]
    anchors: Any


class CompareOptions(DataOptions, LabelOptions, total=False):
    metric: Metric
    json: Path
    html: Path


class QuantizeOptions(GraphOptions, LabelOptions, total=False):
    mode: Literal["static", "dynamic", "weight-only", "fp16"]
    weights: Literal["int8", "int4", "int2"]
    block: int
    max_size: float | str
    max_ram: int | str
    granularity: Literal["axis", "tensor"]
    io: Literal["float", "int8", "uint8", "int16"]
    input_range: Sequence[float] | Mapping[str, Sequence[float]]
    output_range: Sequence[float] | Mapping[str, Sequence[float]]
    keep_float: str | Sequence[str]
    recipe: Path | Sequence[Mapping[str, Any]] | Mapping[str, Any]
    min_sqnr: float
    max_drop: float
    estimator: Literal["auto", "minmax", "mse", "percentile", "entropy"]
    ranges: Path | Ranges | Sequence[Path | Ranges]
    emit: Literal["tflite", "qdq", "mlir", "c", "stablehlo", "stablehlo-qdq"]
    elide_weights: bool
    stage: Literal["fused", "normalized", "optimized", "calibrated", "casts"]
    output: Path
    json: Path
    report: Path | bool
    save_recipe: Path
