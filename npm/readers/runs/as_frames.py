"""Forecasts that lie among a scene's files, as the frames of its child `global_rain`."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers.frames import Found, Frames
from npm.readers.global_rain import DELAY, HOURS_KEPT, hour_name
from npm.readers.remarks import Remark, remark_from_error
from npm.readers.runs.opening import open_runs
from npm.readers.runs.producers import ECMWF, GFS
from npm.readers.runs.run import Run, Runs
from npm.support.errors import NowcastError
from npm.support.files import file_version
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import HOUR

_SOURCES = {GFS.name: "GFS", ECMWF.name: "ECMWF"}  # any other is named for its folder, which may change
_DESCRIBED = {"units": "mm/h", "long_name": "Forecast rain rate"}


def _load(run: Run, hour: int, index: int, rows: slice, columns: slice) -> np.ndarray:
    edges = pd.date_range(run.reference_time + hour * HOUR, periods=2, freq=HOUR)
    window = run.grid.subgrid(range(run.grid.ny)[rows], range(run.grid.nx)[columns])
    return run.mean_rates(edges, window)[0]


def _version(run: Run, hour: int, origins: Sequence[Path | str], read_as: object) -> str:
    """Changes when that hour of the run does. Values in memory are read for it, and files are not."""
    if files := [origin for origin in origins if isinstance(origin, Path)]:
        return " ".join([*map(file_version, files), str(read_as)])
    return hashlib.sha256(_load(run, hour, 0, slice(None), slice(None)).tobytes()).hexdigest()


def _origins_by_hour(run: Run) -> list[list[Path | str]]:
    """For each hour of lead, the files that its mean is made from. A rate at an instant counts on either side."""
    reach = 0 if run.holds_means else run.usual_step / HOUR
    origins: list[dict[Path | str, None]] = [{} for _ in range(HOURS_KEPT)]
    for step in (step for member in run.steps for step in member.values()):
        first, last = math.floor(step.span[0] / HOUR - reach), math.ceil(step.span[1] / HOUR + reach)
        for of_hour in origins[max(first, 0) : last]:
            of_hour.update((part.field.origin, None) for part in (step.stored, step.earlier) if part)
    return list(map(list, origins))


def frames_of_runs(runs: Runs) -> Iterator[Frames]:
    """A lazy frame for each hour of each run, stamped at the start of the run."""
    attrs = {
        "source": _SOURCES.get(runs.name, "a global model"),
        DELAY: runs.delay / pd.Timedelta(minutes=1),
        "field_attrs": _DESCRIBED,
        **({"simulated": 1} if runs.simulated else {}),
    }
    for run in runs.runs:
        start = pd.DatetimeIndex([run.reference_time])
        for hour, origins in enumerate(_origins_by_hour(run)):
            if origins:
                load, version = partial(_load, run, hour), partial(_version, run, hour, origins, runs.read_as)
                name = hour_name(hour)
                yield Frames(
                    GLOBAL_RAIN, name, start, run.grid, load, str(origins[0]), attrs, content=version
                )


def _unless_nowcasts(runs: Runs, origins: Sequence[object]) -> Iterator[Found]:
    if runs.are_nowcasts:
        text = "It is a nowcast, not an observation or a global model's run. To score it, give it as --model."
        yield from (Remark(str(origin), text) for origin in origins)
    else:
        yield from frames_of_runs(runs)


def read_dataset_of_runs(dataset: xr.Dataset) -> Iterator[Found]:
    return _unless_nowcasts(open_runs(dataset), ["The Dataset"])


def read_files_of_runs(paths: Sequence[Path], endings: str = "") -> Iterator[Found]:
    """`endings` are what the user put after a path, such as "+delay=5h".

    A forecast can do without any run, so a file that cannot be used is left out with a remark.
    """
    while paths:
        try:
            runs = open_runs([f"{path}{endings}" for path in paths])
        except NowcastError as error:
            named = [path for path in paths if str(path) in str(error)]
            left_out = set(named if len(named) == 1 else paths)  # two are named if they are of two models
            yield from (remark_from_error(str(path), error) for path in sorted(left_out))
            paths = [path for path in paths if path not in left_out]
        else:
            yield from _unless_nowcasts(runs, paths)
            return
