"""From the files that a user gives to the runs in them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from npm.readers import mrms
from npm.readers.cf import open_header, origin_of
from npm.readers.listing import walk
from npm.readers.memory import origin_in_memory
from npm.readers.paths import expand, split_endings
from npm.readers.registry import Readers
from npm.readers.remarks import LOG
from npm.readers.runs import cf, grib
from npm.readers.runs.cf_clock import has_reference_time
from npm.readers.runs.maps import StoredMap, steps_of
from npm.readers.runs.producers import LONGEST_NOWCAST, UNKNOWN_MODEL_DELAY, Producer
from npm.readers.runs.run import Run, Runs
from npm.support.errors import InputError, NowcastError, blaming
from npm.support.files import PathLike
from npm.support.numbers import parse_duration
from npm.support.times import HOUR, format_time

RunsLike = PathLike | Sequence[PathLike] | xr.Dataset

_DATA_NAME = re.compile(r"(?i)\.(nc[34]?|netcdf|cdf|h5|zarr|gri?b[12]?)$")
_GRIB_NAME = re.compile(r"(?i)\.gri?b[12]?$")
FILES_LOOKED_AT = 20


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _is_grib(path: Path) -> bool:
    return path.is_file() and _first_bytes(path).startswith(grib.MAGIC)


def data_files(paths: Iterable[PathLike]) -> list[Path]:
    """The NetCDF, Zarr and GRIB among files, folders and patterns. GRIB is known by its first bytes too."""
    found = set()
    for given in paths:
        for match in expand(given):
            for path, is_store in walk(match) if match.is_dir() else [(match, False)]:
                with blaming(path):
                    if is_store or _DATA_NAME.search(path.name) or _is_grib(path):
                        found.add(path)
    return sorted(found)


def holds_runs(path: Path) -> bool:
    """Whether one file or Zarr store is a forecast of another program, by its header."""
    with suppress(NowcastError), blaming(path):
        if _is_grib(path):
            start = _first_bytes(path)
            return start[7] != 2 or start[6] != mrms.DISCIPLINE
        Readers().choose(path)
        with open_header(path) as (dataset, _):
            return "format_version" not in dataset.attrs and has_reference_time(dataset)
    return False


def names_runs(given: PathLike) -> bool:
    """Whether a file, a folder or a pattern stands for another program's forecasts, by its first few files."""
    path, said = split_endings(given)
    with suppress(InputError):
        files = data_files([path])[:FILES_LOOKED_AT]
        return bool(said) or any(_GRIB_NAME.search(file.name) or holds_runs(file) for file in files)
    return bool(said)


def _maps_in(path: Path, choice: cf.Choice, readers: Readers) -> list[StoredMap]:
    with blaming(path):
        if _is_grib(path):
            if any(choice):
                raise InputError("GRIB says itself what its rain is, so it takes no +rain=.")
            return grib.read(path)
        if _GRIB_NAME.search(path.name):
            raise InputError("It does not begin as GRIB does. Get it again, or move it away.")
        readers.choose(path)  # it refuses a file that would hang the HDF5 library
        with open_header(path) as (dataset, _):
            return cf.read(dataset, origin_of(path, dataset), choice)


def _check_one_model(maps: Sequence[StoredMap]) -> None:
    first, compared = maps[0].field, False
    seen: dict[object, StoredMap] = {}
    for stored in maps:
        field = stored.field
        if field is not first and (field.producer != first.producer or not field.grid.same_as(first.grid)):
            differ = "grids" if field.producer == first.producer else "producers"
            raise InputError(
                f"{first.origin} and {field.origin} have different {differ}. Give one model at a time."
            )
        twin = seen.setdefault((stored.reference_time, stored.member, stored.span), stored)
        if twin.field.origin != field.origin and not compared:  # one pair tells copies from two models
            compared = True
            if not np.allclose(twin.read_whole(), stored.read_whole(), atol=0.1, equal_nan=True):
                raise InputError(
                    f"{twin.field.origin} and {field.origin} both hold +{stored.span[1] / HOUR:g} h of the run of "
                    f"{format_time(stored.reference_time)}, and differ. Give one model at a time, or number "
                    "the members with a `realization` coordinate."
                )


def _assembled(maps: Sequence[StoredMap]) -> tuple[Run, ...]:
    by_run: dict[pd.Timestamp, dict[int, list[StoredMap]]] = defaultdict(lambda: defaultdict(list))
    for stored in maps:
        by_run[stored.reference_time][stored.member].append(stored)
    runs = []
    for reference_time, members in sorted(by_run.items()):
        steps = [{step.span: step for step in steps_of(members[number])} for number in sorted(members)]
        runs.append(Run(reference_time, maps[0].field.grid, steps))
    return tuple(runs)


def _assumed_producer(name: str, runs: Sequence[Run], from_weather_model: bool) -> Producer:
    if from_weather_model or max(run.end - run.reference_time for run in runs) > LONGEST_NOWCAST:
        return Producer(name, UNKNOWN_MODEL_DELAY)
    return Producer(name, pd.Timedelta(0), makes_nowcasts=True)


def parse_delay(given: str | pd.Timedelta) -> pd.Timedelta:
    at_once = given == pd.Timedelta(0) or re.fullmatch(r"0+ ?(h|min|s)?", str(given))
    return pd.Timedelta(0) if at_once else parse_duration(given, "the delay")


def _name_of(paths: Sequence[str]) -> str:
    """That of the one file or folder; for a pattern or a list, that of the folder which holds them."""
    shared = Path(os.path.commonpath([Path(path).expanduser().absolute() for path in paths] or [Path.cwd()]))
    return _DATA_NAME.sub("", next(path for path in (shared, *shared.parents) if path.exists()).name)


def open_runs(given: RunsLike, delay: str | pd.Timedelta | None = None) -> Runs:
    """The runs in files, folders or patterns, or in a Dataset. Only the headers are read.

    A path may end in "+delay=5h", and in "+rain=NAME[:UNITS][:running|:steps]". `delay` comes before the first.
    """
    said: dict[str, str] = {}
    if isinstance(given, xr.Dataset):
        name, label = str(given.attrs.get("model", "outside")), "The Dataset"
        with blaming(label):
            maps = cf.read(given, origin_in_memory(given, label=label, product="xarray"), cf.Choice())
    else:
        listed: Any = [given] if isinstance(given, str | os.PathLike) else given
        split = [split_endings(path) for path in listed]
        paths, said = (
            [path for path, _ in split],
            {key: text for _, more in split for key, text in more.items()},
        )
        name, label = _name_of(paths), ", ".join(paths[:3])
        choice, readers = cf.Choice.parse(said.get("rain", "")), Readers()
        maps = [stored for path in data_files(paths) for stored in _maps_in(path, choice, readers)]
    if not maps:
        raise InputError(f"{label or 'The list'} holds no forecast of rain in NetCDF, Zarr or GRIB.")
    best_kind = min(stored.field.kind for stored in maps)
    maps = [stored for stored in maps if stored.field.kind == best_kind]
    _check_one_model(maps)
    runs, field = _assembled(maps), maps[0].field
    producer = field.producer or _assumed_producer(name, runs, field.from_weather_model)
    stated = said.get("delay") if delay is None else delay
    if stated is None and field.producer is None:
        kind = (
            "a nowcast, which is there at once"
            if producer.makes_nowcasts
            else "a weather model's, which is late"
        )
        LOG.warning(
            "Assumed: the delay of %s is not known. Its runs are taken for %s: each counts from %g h after its "
            "start. To state the delay, put +delay=4h or the like after the path.",
            name,
            kind,
            producer.delay / HOUR,
        )
    late_by = producer.delay if stated is None else parse_delay(stated)
    return Runs(
        producer.name,
        runs,
        field.grid,
        late_by,
        are_nowcasts=producer.makes_nowcasts and late_by < HOUR,
        simulated=any(stored.field.simulated for stored in maps),
        read_as=given if isinstance(given, xr.Dataset) else said.get("rain", ""),
    )
