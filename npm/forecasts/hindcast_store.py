"""The Zarr store of a hindcast. It is in Zarr's format 2, which GDAL reads too."""

import json
import zlib
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import dask.array
import numcodecs
import numpy as np
import pandas as pd
import xarray as xr
import zarr

from npm.forecasts.packing import DIFFERENCE_BIAS, Packing, cf_attrs, packed, packing_of
from npm.forecasts.stacks import IDENTITY, LAYOUT_CHECKSUM, TEXTS
from npm.support.errors import InputError
from npm.support.kept import StoredIdentity
from npm.support.times import format_time

Store = Any  # a path, or one of Zarr's stores

COMPRESSOR = numcodecs.Zstd(level=6, checksum=True)  # level 9 saves 1.5% more, in half as much time again
# Left to itself xarray picks the units that suit the first times, and misreads any that are appended.
TIME_ENCODING = {"units": "microseconds since 1970-01-01", "dtype": "i8"}


class IssueRecord(NamedTuple):
    """What is noted for each issue time. In the finished store these are coordinates along `init_time`."""

    made: bool
    limits: str = ""
    repairs: str = ""
    notes: str = "[]"
    overlaps_training: bool = False
    checksum: int = 0  # of the above, and of that time's files

    def checksum_with(self, files: Iterable[Path]) -> int:
        return _checksum(files, zlib.crc32(json.dumps(self[:-1]).encode()))


def open_store(store: Store) -> xr.Dataset:
    """Lazy, with a chunk for each issue time."""
    stack = xr.open_zarr(store, consolidated=False, decode_coords="all", decode_timedelta=True)
    stack = stack.set_coords(
        [name for name in IssueRecord._fields if name in stack]
    )  # appending unmarks them
    small = {
        name: data.compute() for name, data in stack.coords.variables.items() if name not in stack.indexes
    }
    for name, field in stack.data_vars.items():
        field.attrs.pop("_CRS", None)
        if "scale_factor" in field.encoding:  # JSON has only doubles, so xarray unpacks to those
            stack[name] = field.astype("f4").drop_encoding()
            stack[name].encoding = {"grid_mapping": "crs"}
    return stack.assign_coords(small)


def check_nothing_is_lost(stack: xr.Dataset, folder: Path) -> None:
    """Refuse a hindcast that lacks a file, which Zarr would read as missing rain without a word."""
    if LAYOUT_CHECKSUM not in stack.attrs or "made" not in stack.coords:  # format 2 left out empty chunks
        return
    made = np.flatnonzero(stack["made"].values)
    for name, endings in ChunkFiles(folder).endings.items():
        if stack[name].dtype.kind == "f":  # when xarray appends, it leaves out a chunk that is all False
            held = {file.name for file in (folder / name).iterdir()}
            if lost := [index for index in made if any(f"{index}.{end}" not in held for end in endings)]:
                raise InputError(
                    f"The hindcast {folder} is damaged: it has lost part of `{name}` for "
                    f"{format_time(stack['init_time'].values[lost[0]])}. The command that made it mends it."
                )


def _filters(packing: Packing | None, field: xr.DataArray) -> list[Any]:
    if packing is None or not packing.smooth:
        return []  # GDAL has no shuffle
    # Differences along x; then rows become columns, for differences along y. All are in numcodecs.
    return [
        numcodecs.Delta(packing.dtype),
        numcodecs.FixedScaleOffset(-DIFFERENCE_BIAS, 1, packing.dtype),
        numcodecs.Shuffle(np.dtype(packing.dtype).itemsize * field.sizes["x"]),
        numcodecs.Delta("u1"),
    ]


def create(store: Store, first: xr.Dataset, times: pd.DatetimeIndex, identity: StoredIdentity) -> None:
    """Room for forecasts like `first` at each of `times`. Whatever is never written reads as NaN."""
    variables = {}
    encoding: dict[Any, dict[str, Any]] = dict.fromkeys(("init_time", "valid_time"), TIME_ENCODING)
    for name, data in first.data_vars.items():
        # A chunk holds the leads of one member or rate: large enough to compress, and small enough to read.
        chunks = (1,) * (data.ndim - 2) + data.shape[-3:] if data.ndim > 2 else (1, *data.shape)
        empty = dask.array.empty((len(times), *data.shape), dtype=data.dtype, chunks=(1, *data.shape))
        variables[name] = xr.Variable(("init_time", *data.dims), empty, {**data.attrs, "grid_mapping": "crs"})
        packing = packing_of(name, data)
        encoding[name] = {"chunks": chunks, "filters": _filters(packing, data), "compressors": [COMPRESSOR]}
        if packing:
            encoding[name] |= {"dtype": packing.dtype, **cf_attrs(packing)}
    coords = dict(first.drop_encoding().coords.variables)
    coords["init_time"] = xr.Variable("init_time", times, first["init_time"].attrs)
    valid_times = times.to_numpy()[:, None] + first["lead"].values
    coords["valid_time"] = xr.Variable(("init_time", "lead"), valid_times, first["valid_time"].attrs)
    changing = (*TEXTS, "conditioned_day", "conditioned_hour")
    attrs = {key: value for key, value in first.attrs.items() if key not in changing}
    for variable in variables.values():  # where GDAL looks for it
        variable.attrs["_CRS"] = {"wkt": first["crs"].attrs["crs_wkt"]}
    xr.Dataset(variables, coords, {**attrs, IDENTITY: json.dumps(identity)}).to_zarr(
        store, mode="w", compute=False, consolidated=False, encoding=encoding, zarr_format=2
    )
    if isinstance(store, Path):
        _group(store, "r+").attrs[LAYOUT_CHECKSUM] = ChunkFiles(store).layout_checksum()


def _group(store: Store, mode: Any = "r") -> Any:
    return zarr.open_group(store, mode=mode, use_consolidated=False)


def write(store: Store, index: int, forecast: xr.Dataset) -> None:
    """Issue times share no chunk, so several processes may write at once."""
    group = _group(store, "r+")
    for name in map(str, forecast.data_vars):
        group[name].with_config({"write_empty_chunks": True})[index] = packed(forecast, name)


def add_records(store: Store, records: Sequence[IssueRecord]) -> None:
    group = _group(store, "r+")
    for name in set(IssueRecord._fields) & set(group.array_keys()):
        del group[name]
    table = pd.DataFrame(records).astype(dict.fromkeys(TEXTS, object))
    coords = {name: ("init_time", column.to_numpy()) for name, column in table.items()}
    attrs = {key: value for key, value in group.attrs.items() if key != "coordinates"}
    xr.Dataset(coords=coords, attrs=attrs).to_zarr(store, mode="a", consolidated=False, zarr_format=2)


def read_records(store: Store) -> list[IssueRecord]:
    stack = open_store(store)
    return [
        IssueRecord(*row)
        for row in zip(*(stack[name].values.tolist() for name in IssueRecord._fields), strict=True)
    ]


def stored_identity(store: Store) -> StoredIdentity:
    """Raises if `store` is no hindcast. Format 2 kept one digest of everything, and gives no parts."""
    text = _group(store).attrs[IDENTITY]
    return json.loads(text) if text.startswith("{") else {}


def _checksum(files: Iterable[Path], start: int = 0) -> int:
    for file in files:
        start = zlib.crc32(file.read_bytes(), start) if file.is_file() else start
    return start


class ChunkFiles:
    """The files of a store on disk, for telling whether any has been lost or changed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.endings: dict[
            str, list[str]
        ] = {}  # for each field, its files' names after the issue time's index
        for name, array in sorted(_group(folder).arrays()):
            if "grid_mapping" in array.attrs:
                positions = product(*map(range, array.cdata_shape[1:]))
                self.endings[name] = [".".join(map(str, position)) for position in positions]

    def of_time(self, index: int) -> list[Path]:
        return [self.folder / name / f"{index}.{end}" for name, ends in self.endings.items() for end in ends]

    def layout_checksum(self) -> int:
        """Of the coordinates, and of what describes each field."""
        arrays = [path for path in sorted(self.folder.glob("[!.]*")) if path.name not in IssueRecord._fields]
        return _checksum(
            file for path in arrays for file in sorted(path.glob(".z*" if path.name in self.endings else "*"))
        )

    def layout_is_sound(self) -> bool:
        return bool(_group(self.folder).attrs.get(LAYOUT_CHECKSUM) == self.layout_checksum())
