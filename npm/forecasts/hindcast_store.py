"""The Zarr store of a hindcast. It is filled in a hidden folder, and takes its name once it is whole."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from filelock import FileLock, Timeout
from zarr.codecs import BloscCodec

from npm.forecasts.stacks import IDENTITY, NOTES
from npm.support.errors import OutputError

COMPRESSOR = BloscCodec(cname="lz4", shuffle="shuffle")  # as small as the default, in a third of the time
Store = Any  # a path, or one of Zarr's stores


class Record(NamedTuple):
    """What is noted for each issue time. In the finished store these are coordinates along `init_time`."""

    made: bool
    limits: str = ""
    repairs: str = ""
    overlaps_training: bool = False


def open_store(store: Store) -> xr.Dataset:
    """Lazy, with a chunk for each issue time."""
    stack = xr.open_zarr(store, consolidated=False, decode_coords="all", decode_timedelta=True)
    small = {
        name: data.compute() for name, data in stack.coords.variables.items() if name not in stack.indexes
    }
    return stack.assign_coords(small)


def create(store: Store, first: xr.Dataset, times: pd.DatetimeIndex, identity: str) -> None:
    """Room for forecasts like `first` at each of `times`. Whatever is never written reads as NaN."""
    variables = {}
    encoding = {}
    for name, data in first.data_vars.items():
        # A chunk holds the leads of one member or rate: large enough to compress, and small enough to read.
        chunks = (1,) * (data.ndim - 2) + data.shape[-3:] if data.ndim > 2 else (1, *data.shape)
        empty = dask.array.empty((len(times), *data.shape), dtype=data.dtype, chunks=(1, *data.shape))
        variables[name] = xr.Variable(("init_time", *data.dims), empty, {**data.attrs, "grid_mapping": "crs"})
        unwritten = np.nan if data.dtype.kind == "f" else 0
        encoding[name] = {"chunks": chunks, "fill_value": unwritten, "compressors": [COMPRESSOR]}
    coords = dict(first.drop_encoding().coords.variables)
    coords["init_time"] = xr.Variable("init_time", times, first["init_time"].attrs)
    valid_times = times.to_numpy()[:, None] + first["lead"].values
    coords["valid_time"] = xr.Variable(("init_time", "lead"), valid_times, first["valid_time"].attrs)
    changing = (*NOTES, "conditioned_day", "conditioned_hour")
    attrs = {key: value for key, value in first.attrs.items() if key not in changing}
    for name, coordinate in coords.items():
        if coordinate.dtype.kind == "U":
            coords[name] = coordinate.astype(object)  # Zarr 3 specifies only text of free length
    xr.Dataset(variables, coords, {**attrs, IDENTITY: identity}).to_zarr(
        store, mode="w", compute=False, consolidated=False, encoding=encoding
    )


def write(store: Store, index: int, forecast: xr.Dataset) -> None:
    """Issue times share no chunk, so several processes may write at once."""
    group = zarr.open_group(store, mode="r+", use_consolidated=False)
    for name, data in forecast.data_vars.items():
        array: Any = group[str(name)]
        array[index] = data.values


def add_records(store: Store, records: Sequence[Record]) -> None:
    table = pd.DataFrame(records).astype(dict.fromkeys(NOTES, object))
    coords = {name: ("init_time", column.to_numpy()) for name, column in table.items()}
    group = zarr.open_group(store, mode="r+", use_consolidated=False)
    attrs = {key: value for key, value in group.attrs.items() if key != "coordinates"}
    xr.Dataset(coords=coords, attrs=attrs).to_zarr(store, mode="a", consolidated=False)


@dataclass
class Draft:
    """A hindcast under way. With no folder it is in memory, and cannot resume."""

    store: Store
    log: Path | None = None
    records: list[Record] = field(default_factory=list)  # of the issue times that are done, in order

    def add(self, record: Record) -> None:
        self.records.append(record)
        if self.log:
            with self.log.open("a", encoding="ascii") as file:
                file.write(json.dumps(record) + "\n")


def identity_of(target: Path) -> str | None:
    """That of the hindcast at `target`; None if there is nothing there. Anything else is never replaced."""
    if not target.exists():
        return None
    with suppress(OSError, ValueError, KeyError):
        return str(zarr.open_group(target, mode="r", use_consolidated=False).attrs[IDENTITY])
    raise OutputError(f"{target} exists and is not a hindcast. Choose another name.")


@contextmanager
def drafting(target: Path, identity: str, announce: Callable[[str], None]) -> Iterator[Draft]:
    """The draft of `target`, taken up where the same work was stopped. It becomes `target` if the block ends well."""
    folder = target.with_name(f".{target.name}.unfinished")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock", blocking=False):
            draft = Draft(folder / "store", folder / f"{identity}.jsonl")
            _resume(draft, folder, announce)
            yield draft
            if target.exists():
                target.rename(folder / "replaced")
            draft.store.rename(target)
    except Timeout:
        raise OutputError(f"Another run is writing {target}.") from None
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error
    except Exception:
        if not (folder / "store").exists():  # nothing was made, so there is nothing to resume
            shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def _resume(draft: Draft, folder: Path, announce: Callable[[str], None]) -> None:
    assert draft.log is not None
    logs = list(folder.glob("*.jsonl"))
    whole_lines = []
    if draft.log in logs and draft.store.exists():
        whole_lines = draft.log.read_text(encoding="ascii").split("\n")[:-1]  # a kill may have cut the last
    elif logs and draft.log not in logs:
        announce("The files, the model or the options have changed since a run was stopped: starting again.")
    shutil.rmtree(folder / "replaced", ignore_errors=True)
    for log in logs:
        log.unlink()
    for line in whole_lines:
        draft.add(Record(*json.loads(line)))
    if draft.records:
        announce(f"Resuming a stopped run, which had done {len(draft.records)} issue times.")
    else:
        shutil.rmtree(draft.store, ignore_errors=True)
