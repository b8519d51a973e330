"""One function for each command of the program."""

import json
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from qcast._errors import QuantizationWarning, UsageError
from qcast._job import Job, Model, read_model
from qcast._options import (
    CalibrateOptions,
    CompareOptions,
    DataOptions,
    Metric,
    QuantizeOptions,
    Target,
)
from qcast._results import Comparison, Ranges, Result

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

if TYPE_CHECKING:
    import numpy as np


def _job(
    command: str, model: Model, data: Any, options: Mapping[str, Any], quantized: Model = ""
) -> Job:
    job = Job(command, model, options, quantized)
    if data is not None:
        from qcast._data import Sorter, add_parts  # The program starts without NumPy.

        add_parts(job, Sorter(job).parts(data))
    elif command != "quantize":
        raise UsageError(f"{command} needs data.")
    return job


def quantize(
    model: Model,
    data: Any = None,
    *,
    metric: Metric | Callable[[bytes], float] | None = None,
    **options: Unpack[QuantizeOptions],
) -> Result:
    """Quantizes a .tflite, .mlir, .litertlm or .task file, or a jax.export.Exported.

    A file is given as a path or as bytes.

    `data` is an array or a dict of arrays with the samples along the first axis, a path, or an
    iterable of samples or batches, or a function that returns one. `metric` is a name, or a
    function that scores a model's bytes, higher for better; `max_drop` is the most that it may
    lose. `report=True` adds the layers to the result's report. The other options are the
    program's flags.
    """
    if options.get("emit") == "c" and not options.get("output"):
        raise UsageError("emit='c' names the array after its file. Give that as output=.")
    job = _job("quantize", model, data, options)
    if callable(metric):
        outcome = job.run(_drop_from(metric(read_model(model)), metric))
    else:
        job.set("metric", metric)
        outcome = job.run()
    summary = json.loads(outcome["json"])
    return Result(outcome["products"][0], summary, outcome["text"], outcome["html"])


def _drop_from(score: float, metric: Callable[[bytes], float]) -> Callable[[bytes], float]:
    return lambda model: float(score) - float(metric(model))


def calibrate(
    model: Model, data: Any, *, client: Any = None, **options: Unpack[CalibrateOptions]
) -> Ranges:
    """Collects ranges, for `quantize(ranges=...)`.

    With a Dask `client`, the workers each take shards. They must see the data if it is a path;
    other data is sent to them.
    """
    if client is None:
        return Ranges(*_job("calibrate", model, data, options).run()["products"])
    if options.get("shard") or options.get("keep_state") or options.get("feed"):
        raise UsageError("shard, keep_state and feed do not go with a client.")
    from qcast import _cluster

    ranges, notes = _cluster.calibrate(read_model(model), data, options, client)
    for note in notes:
        warnings.warn(note, QuantizationWarning, stacklevel=2)
    return ranges


def compare(
    model: Model, quantized: Model, data: Any, **options: Unpack[CompareOptions]
) -> Comparison:
    """Runs a float model and a quantized one, and says how they differ and which layer is why."""
    outcome = _job("compare", model, data, options, quantized).run()
    comparison = Comparison(json.loads(outcome["json"]))
    comparison.text, comparison.html = outcome["text"], outcome["html"]
    return comparison


def inspect(
    model: Model,
    *,
    target: Target | None = None,
    runtime_version: str | None = None,
    placement: bool = False,
    params: Any = None,
) -> dict[str, Any]:
    """What `quantize inspect --json` holds."""
    options = {"target": target, "runtime_version": runtime_version, "placement": placement}
    job = Job("inspect", model, options | {"params": params})
    return dict(json.loads(job.run()["json"]))


def run(model: Model, data: Any, **options: Unpack[DataOptions]) -> "dict[str, np.ndarray]":
    """The raw outputs of a float or quantized model, by name, with samples along the first axis."""
    import numpy as np

    arrays = _job("run", model, data, options).run()["arrays"]
    return {name: np.ndarray(shape, dtype, content) for name, content, dtype, shape in arrays}
