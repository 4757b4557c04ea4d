"""The readers, and the choice of one for a file. Other packages add theirs by entry point."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from npm.readers import (
    cf,
    geotiff,
    gk2a,
    goes,
    imerg,
    kma,
    memory,
    mergir,
    mrms,
    odim,
    sat2rdr,
    satpy_formats,
    store,
)
from npm.readers.frames import Found, RunFileError, UnusedFileError
from npm.readers.probe import probe
from npm.readers.remarks import LOG
from npm.support.errors import InputError, PluginError
from npm.support.plugins import group_of, load_plugin, plugin_names

HDF5_MAGIC, CLASSIC_MAGIC = b"\x89HDF\r\n\x1a\n", b"CDF"
_HDF5_NAME = r"(?i)\.(nc[34]?|netcdf|cdf|h5|he5|hdf5?|rt-h5)$"


@dataclass(frozen=True)
class Reader:
    """A file format. Offer one under the entry-point group `npm_workbench.readers`.

    Parameters
    ----------
    name
        Of the format, for messages.
    pattern
        A regular expression that is searched for in a file's name.
    read
        Given the file's path, it returns an xarray Dataset, which is checked as a NetCDF file is; or, so
        that values are read only when needed, `Frames` with a `Remark` on anything that it leaves out.
    rain_only
        The format holds no images, so a fault in such a file does not stop a forecast.
    takes_variables
        `read` has a second argument, the user's `--variable` choices.

    Examples
    --------
    >>> import numpy as np
    >>> import xarray as xr
    >>> from npm.readers.registry import Reader
    >>> def read(path):
    ...     cells = {"lat": [9.05, 9.15], "lon": [10.05, 10.15, 10.25]}
    ...     return xr.DataArray(np.loadtxt(path), cells, name="ir105", attrs={"units": "K"}).to_dataset()
    >>> READER = Reader("tables", pattern="[.]ir$", read=read)
    """

    name: str
    pattern: str
    read: Callable[..., xr.Dataset | Iterable[Found]]
    rain_only: bool = False
    takes_variables: bool = False

    def contents(self, path: Path, variables: Mapping[str, str]) -> list[Found]:
        found = self.read(path, variables) if self.takes_variables else self.read(path)
        if isinstance(found, xr.Dataset | xr.DataArray):
            return list(memory.read(found, variables, label=str(path), path=path, product=self.name))
        return list(found)


def _nothing(path: Path) -> Iterable[Found]:
    return ()


def _run_file(path: Path) -> Iterable[Found]:
    raise RunFileError


_GENERAL = Reader("NetCDF or Zarr", _HDF5_NAME, cf.read, takes_variables=True)
_STORE = Reader("prepared scene", "", store.read)
_IMERG = Reader("IMERG", r"3IMERG.*\.(?i:hdf5|rt-h5|nc4?)$", imerg.read, rain_only=True, takes_variables=True)
# The first pattern found in a file's name picks its reader.
_BY_NAME = (
    _IMERG,
    Reader("MERGIR", r"^merg_\d{10}_4km.*\.nc4?$", mergir.read, takes_variables=True),
    Reader("GOES ABI", goes.NAME.pattern + r".*\.nc$", goes.read, takes_variables=True),
    Reader("another channel of GK2A", r"(?i)^gk2a_ami_le1b_(?!ir105|wv063|wv073).*\.nc$", _nothing),
    Reader("KMA HSP", r"(?i)RDR_CMP_HSP.*\.(bin|gz)$", kma.read, rain_only=True),
    Reader("MRMS", r"(?i)\.(grib2|grb2)( ?\(\d+\))?(\.gz)?$", mrms.read, rain_only=True),
    Reader("a weather model's GRIB", r"(?i)\.(gri?b1?|pgrb2\w*\.\dp\d+\.f\d{3})$", _run_file),
    Reader("Sat2Rdr", r"^\d{12}(?!\d).*\.npy$", sat2rdr.read),
    Reader("GeoTIFF", r"(?i)\.(geo)?tiff?$", geotiff.read, takes_variables=True),
)
# Otherwise a name at the root of an HDF5 file does.
_BY_CONTENT = {
    gk2a.VARIABLE: Reader("GK2A", "", gk2a.read),
    "what": Reader("ODIM", "", odim.read, rain_only=True),
    imerg.GROUP: _IMERG,
}
BUILT_IN = {reader.name: reader for reader in (_GENERAL, _STORE, *_BY_NAME, *_BY_CONTENT.values())}


def _plugin(name: str) -> Reader:
    offered = load_plugin("readers", name)
    if not isinstance(offered, Reader):
        raise PluginError(f"{name!r} of {group_of('readers')} is not an npm.readers.registry.Reader.")
    return offered


def _not_netcdf(start: bytes) -> str:
    if not start:
        return "it is empty"
    if re.match(rb"(?i)\s*<(!doctype|html|\?xml)", start):
        return "it is a web page, perhaps saved by a download that failed"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the data"
    if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"BZh")):
        return "it is compressed, and must be unpacked first"
    if b"\0" not in start:
        return "it is text, such as a table of gauges, not a grid"
    return "it is of no known format, or its first bytes are damaged"


class Readers:
    """The readers that are installed now. Those of other packages come first.

    `satpy_reader` is the name of one of satpy's, to try besides those whose files are known by their names.
    """

    def __init__(self, satpy_reader: str | None = None) -> None:
        self.series = satpy_formats.series(satpy_reader)
        self.plugins: list[Reader] = []
        for name in plugin_names("readers"):
            try:
                self.plugins.append(_plugin(name))
            except PluginError as error:  # it must not stop the reading of other formats
                LOG.warning("%s", error)
        patterns = [_HDF5_NAME, *(reader.pattern for reader in (*self.plugins, *_BY_NAME))]
        self._known = list(map(re.compile, patterns))

    def know(self, name: str) -> bool:
        """Whether a file's name is that of some format."""
        return any(pattern.search(name) for pattern in self._known) or any(
            series.knows(name) for series in self.series
        )

    def plugin_for(self, path: Path) -> Reader | None:
        return next((reader for reader in self.plugins if re.search(reader.pattern, path.name)), None)

    def by_name(self, path: Path) -> Reader | None:
        named = (reader for reader in _BY_NAME if re.search(reader.pattern, path.name))
        return self.plugin_for(path) or next(named, None)

    def choose(self, path: Path) -> Reader:
        """The reader of a file or store. An HDF5 file is safe to open once this returns."""
        named = self.by_name(path)
        if path.is_dir():
            return _STORE if store.is_store(path) else _GENERAL
        if named and (named.read is _nothing or not re.search(_HDF5_NAME, path.name)):
            return named
        with path.open("rb") as file:
            start = file.read(2056)
        if any(start.startswith(HDF5_MAGIC, offset) for offset in (0, 512, 1024, 2048)):
            names, fault = probe(path)
            marked = [_BY_CONTENT[name] for name in names if name in _BY_CONTENT]
            if fault and not marked and named not in self.plugins:
                raise InputError(f"Cannot read {path}: {fault}. Get it again, or move it away.")
            return named or next(iter(marked), _GENERAL)
        if start.startswith(CLASSIC_MAGIC) or named in self.plugins:
            return named or _GENERAL
        if re.search(_HDF5_NAME, path.name):
            raise InputError(f"Cannot read {path}: {_not_netcdf(start)}. Get it again, or move it away.")
        raise UnusedFileError(f"Cannot read it: {_not_netcdf(start)}.")
