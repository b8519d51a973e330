"""Spreads the shards of a calibration over a Dask cluster."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qcast._data import Part, Sorter, add_parts, as_array
from qcast._job import Job, is_path
from qcast._results import Ranges

# Enough that a lost worker takes little with it. Each sends back a reservoir.
SHARDS_PER_WORKER = 2


@dataclass(frozen=True)
class Parcel:
    model: bytes
    options: Mapping[str, Any]
    data: list[Part]


def calibrate_shard(parcel: Parcel, index: int, count: int) -> tuple[Ranges, list[str]]:
    job = Job("calibrate", parcel.model, {**parcel.options, "shard": (index, count)})
    add_parts(job, parcel.data)
    outcome = job.run(warns=False)
    return Ranges(*outcome["products"]), outcome["warnings"]


def _same(parcel: Parcel) -> Parcel:
    return parcel


def _portable(value: Any) -> Any:
    if not is_path(value):
        return as_array(value)
    return os.path.abspath(value) if os.path.exists(value) else value


def calibrate(
    model: bytes, data: Any, options: Mapping[str, Any], client: Any
) -> tuple[Ranges, list[str]]:
    parts = Sorter(Job("calibrate", model, options)).parts(data)
    parts = [(place, _portable(value)) for place, value in parts]
    # Unlike scattered data, a task's result is made again when its worker dies.
    parcel = client.submit(_same, Parcel(model, options, parts), pure=False)
    count = SHARDS_PER_WORKER * max(len(client.nthreads()), 1)
    futures = [client.submit(calibrate_shard, parcel, i, count, pure=False) for i in range(count)]
    try:
        shards, warnings = zip(*(future.result() for future in futures), strict=True)
    finally:
        client.cancel([parcel, *futures])
    merged = Job(
        "quantize", model, {"ranges": shards, "params": options.get("params")}
    ).request.merge_ranges()
    return Ranges(*merged), list(dict.fromkeys(note for own in warnings for note in own))
