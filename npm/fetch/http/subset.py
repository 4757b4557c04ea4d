"""Cutting a box out of an HDF5 file on a server, moving only the chunks that it touches."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from npm.fetch.http.ranges import RemoteFile
from npm.fetch.source import cut_window
from npm.geo.grid import Box
from npm.readers.cf_axes import placement
from npm.support.netcdf import write_netcdf

HDF5 = b"\x89HDF\r\n\x1a\n"
Window = dict[str, np.ndarray]  # the indices to keep along each dimension
# From the whole file, undecoded, to the variables and attributes to keep and the window on them.
Selector = Callable[[xr.Dataset], tuple[xr.Dataset, Window]]


def cf_window(raw: xr.Dataset, name: str, box: Box) -> Window:
    place = placement(raw, name)
    rows, columns = cut_window(place.grid, box)
    return {
        place.y_dim: np.sort(np.take(place.rows, rows)),
        place.x_dim: np.sort(np.take(place.columns, columns, mode="wrap")),
    }


def _spans(stored: h5py.Dataset, dims: tuple, window: Mapping[str, np.ndarray]) -> Iterator[tuple[int, int]]:
    if stored.chunks is None:
        if (start := stored.id.get_offset()) is not None:
            yield start, start + stored.id.get_storage_size()
        return
    corners = [
        (np.unique(window.get(dim, np.arange(size)) // side) * side).tolist()
        for dim, size, side in zip(dims, stored.shape, stored.chunks, strict=True)
    ]
    for corner in itertools.product(*corners):
        chunk = stored.id.get_chunk_info_by_coord(corner)
        if chunk.byte_offset is not None:
            yield chunk.byte_offset, chunk.byte_offset + chunk.size


def _compact(indices: np.ndarray) -> slice | np.ndarray:
    return slice(indices[0], indices[-1] + 1) if indices[-1] - indices[0] == len(indices) - 1 else indices


def save_subset(remote: RemoteFile, target: Path, select: Selector, group: str | None = None) -> None:
    """Write the selection as NetCDF with the original's names, packing and attributes."""
    with (
        h5py.File(remote) as file,
        xr.open_dataset(remote, engine="h5netcdf", group=group, decode_cf=False, phony_dims="access") as raw,
    ):
        kept, window = select(raw)
        fields = [name for name, data in kept.variables.items() if set(window) <= set(data.dims)]
        # h5py holds one lock for all threads while it reads, so the bulk is fetched outside it.
        remote.prefetch(
            [span for name in fields for span in _spans(file[group or "/"][name], kept[name].dims, window)]
        )
        cut = kept.isel({dim: _compact(indices) for dim, indices in window.items()}).drop_encoding().load()
    write_netcdf(cut, target, {name: {"zlib": True, "complevel": 1} for name in fields})
