"""From the paths that a user gives to the data files among them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from npm.readers.paths import expand
from npm.readers.registry import Readers
from npm.readers.remarks import Remark
from npm.support.errors import InputError, blaming
from npm.support.files import PathLike

# What lies beside data, and what a shell's `*` hands over by name.
_STRAY = re.compile(
    r"(?i)^(readme|licen[cs]e|checksum|manifest|makefile|dem)|sums?$"
    r"|\.(md5?|sha\d*|te?xt|xml|(geo)?json|ya?ml|toml|[ct]sv|log|pdf|png|jpe?g|gif|html?|db|ini|py|ipynb|sh"
    r"|sh[px]|dbf|prj|cpg|gpkg|kml|tfw|ovr|idx|safetensors)$"
)


def _is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def _walk(folder: Path, seen: set[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file and Zarr store, and whether it is a store. Hidden names are half-written, or the system's."""
    if _is_zarr(folder):
        yield folder, True
    elif (real := folder.resolve()) not in seen:
        seen.add(real)
        with blaming(folder), os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if entry.name[0] != ".")
        for name, is_folder in entries:
            if is_folder:
                yield from _walk(folder / name, seen)
            else:
                yield folder / name, False


def sort_files(paths: Iterable[PathLike], readers: Readers) -> tuple[list[Path], list[Remark]]:
    """The data files, in an order that does not depend on how they were given, and a remark on each other."""
    listed = list(paths)
    files: dict[str, Path] = {}
    others: dict[str, Path] = {}
    for given in listed:
        for match in expand(given):
            # A file that is named outright is tried whatever it is called.
            outright = match.name == Path(given).name and (len(listed) == 1 or not _STRAY.search(match.name))
            for path, wanted in _walk(match, set()) if match.is_dir() else [(match, outright)]:
                (files if wanted or readers.know(path.name) else others)[str(path)] = path
    remarks = [
        Remark(name, "It is not a satellite or rain file.", "stray")
        if _STRAY.search(path.name)
        else Remark(
            name, "Its name is of no known format. If it is NetCDF, give it by name; if packed, unpack it."
        )
        for name, path in sorted(others.items())
        if name not in files
    ]
    if listed and not files:
        example = f" It has {Path(remarks[0].origin).name}, for one." if remarks else ""
        raise InputError(
            f"{', '.join(map(str, listed[:3]))} holds no satellite or rain file of a known format.{example}"
        )
    return [files[name] for name in sorted(files)], remarks


def list_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The data files among files, folders and globs."""
    return sort_files([paths] if isinstance(paths, str | os.PathLike) else paths, Readers())[0]
