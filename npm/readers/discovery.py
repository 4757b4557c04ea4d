"""From the paths that a user gives to the frames in them."""

import glob
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import h5py

from npm.readers import cf, gk2a, goes, himawari, imerg, kma, mergir, mrms, odim, sat2rdr, seviri, store
from npm.readers.cf_names import check_variables
from npm.readers.frames import Frames, UnusedFileError
from npm.support.errors import InputError, blaming
from npm.support.files import PathLike

Reader = Callable[[Path], Iterable[Frames]]

# Formats whose files are read together.
_SERIES: dict[str, Callable[[Sequence[Path]], Iterable[Frames]]] = {
    himawari.NAME.pattern + r".*\.(DAT|bz2)$": himawari.read,
    seviri.NATIVE.pattern + r".*\.nat$": seviri.read_native,
    seviri.HRIT.pattern + r"(\.bz2)?$": seviri.read_hrit,
}
# The first pattern found in a file's name picks its reader.
_READERS: dict[str, Reader] = {
    r"3IMERG.*\.(?i:hdf5|rt-h5|nc4?)$": imerg.read,
    r"^merg_\d{10}_4km.*\.nc4?$": mergir.read,
    goes.NAME.pattern + r".*\.nc$": goes.read,
    r"(?i)^gk2a_ami_le1b_(?!ir105|wv063|wv073).*\.nc$": lambda path: (),
    r"(?i)RDR_CMP_HSP.*\.(bin|gz)$": kma.read,
    r"(?i)\.(grib2|grb2)( ?\(\d+\))?(\.gz)?$": mrms.read,
    r"^\d{12}(?!\d).*\.npy$": sat2rdr.read,
}
_BY_CONTENT = r"(?i)\.(nc[34]?|netcdf|cdf|h5|he5|hdf5?)$"
# A shell's `*` hands these over by name.
_STRAY = r"(?i)^(readme|licen[cs]e|checksum|manifest|dem)|sums?$|\.(md5?|sha\d*|te?xt|xml|json|[ct]sv|log|pdf|png|jpg|html?|tiff?|db|ini)$"  # noqa: E501


def _is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def _is_known(path: Path) -> bool:
    return any(re.search(pattern, path.name) for pattern in (*_SERIES, *_READERS, _BY_CONTENT))


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Files and Zarr stores of known kinds. Hidden names are half-written files, or the system's own."""
    if not path.is_dir():
        if _is_known(path):
            yield path
    elif _is_zarr(path):
        yield path
    elif (real := path.resolve()) not in seen:
        seen.add(real)
        with blaming(path):
            entries = sorted(path.iterdir())
        for entry in entries:
            if not entry.name.startswith("."):
                yield from _walk(entry, seen)


def list_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The data files among files, folders and globs, in an order that does not depend on how they were given."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise InputError("No input was given.")
    files: set[Path] = set()
    for path in (Path(given).expanduser().absolute() for given in listed):
        if path.is_file():
            if _is_known(path) or len(listed) == 1 or not re.search(_STRAY, path.name):
                files.add(path)
            continue
        matches = [path] if path.is_dir() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file or folder {path}.")
        files.update(file for match in matches for file in _walk(match, set()))
    if not files:
        raise InputError(
            f"{', '.join(map(str, listed[:3]))} holds no satellite or rain file of a known format."
        )
    return sorted(files)


def _reader(path: Path, variables: Mapping[str, str]) -> Reader:
    general = partial(cf.read, variables=variables)
    if path.is_dir():
        return store.read if store.is_store(path) else general
    for pattern, read in _READERS.items():
        if re.search(pattern, path.name):
            return read
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            for mark, read in ((gk2a.VARIABLE, gk2a.read), ("what", odim.read), ("Grid", imerg.read)):
                if mark in file:
                    return read
    return general


def find_frames(
    paths: PathLike | Iterable[PathLike], variables: Mapping[str, str] | None = None
) -> list[Frames]:
    """Read the headers of files, folders and globs. A damaged file stops it; one of no use is passed over."""
    variables, files = check_variables(variables or {}), list_files(paths)
    frames: list[Frames] = []
    unused: list[str] = []
    single = set(files)
    for pattern, read_series in _SERIES.items():
        series = [path for path in files if re.search(pattern, path.name)]
        frames += read_series(series)
        single -= set(series)
    for path in sorted(single):
        try:
            with blaming(path):
                frames += _reader(path, variables)(path)
        except UnusedFileError as error:
            unused.append(str(error))
    reasons = unused[:3] + [f"And {len(unused) - 3} more files."] * (len(unused) > 3)
    if absent := set(variables.values()) - {part.attrs.get("variable") for part in frames}:
        raise InputError(" ".join([f"No file has a variable called {', '.join(sorted(absent))}.", *reasons]))
    if not frames:
        other_channels = f"{files[0]} holds none of the channels at 10.5, 6.3 and 7.3 micrometres."
        raise InputError("\n".join(reasons) or other_channels)
    for reason in reasons:
        logging.getLogger("npm").warning("Passed over %s", reason)
    return frames
