"""From the paths that a user gives to the data files among them."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from npm.readers.paths import expand, split_endings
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


def walk(folder: Path, seen: set[Path] | None = None) -> Iterator[tuple[Path, bool]]:
    """Each file and Zarr store, and whether it is a store. Hidden names are half-written, or the system's."""
    seen = set() if seen is None else seen
    if _is_zarr(folder):
        yield folder, True
    elif (real := folder.resolve()) not in seen:
        seen.add(real)
        with blaming(folder), os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if entry.name[0] != ".")
        for name, is_folder in entries:
            if is_folder:
                yield from walk(folder / name, seen)
            else:
                yield folder / name, False


def _remark_on(name: str, given_by_name: bool) -> Remark:
    """Why a file is not read."""
    if name.lower().endswith((".csv", ".tsv")):
        text = "It is a table, not a grid. Gauges are given to `nowcast verify` as --truth, or alone to `inspect`."
        return Remark(name, text, "left out" if given_by_name else "stray")
    if _STRAY.search(Path(name).name):
        return Remark(name, "It is not a satellite or rain file.", "stray")
    return Remark(
        name,
        "Its name is of no known format. If it is NetCDF, give it by name; if packed, unpack it; if satpy reads "
        "it, name that reader with --reader.",
    )


def sort_files(paths: Iterable[PathLike], readers: Readers) -> tuple[list[Path], list[Remark]]:
    """The data files, in an order that does not depend on how they were given, and a remark on each other."""
    listed = list(paths)
    files: dict[str, Path] = {}
    others: dict[str, Path] = {}
    for given in listed:
        for match in expand(given):
            # A file that is named outright is tried whatever it is called.
            outright = match.name == Path(given).name and (len(listed) == 1 or not _STRAY.search(match.name))
            for path, wanted in walk(match) if match.is_dir() else [(match, outright)]:
                (files if wanted or readers.know(path.name) else others)[str(path)] = path
    by_name = {str(Path(given).expanduser()) for given in listed}
    remarks = [_remark_on(name, name in by_name) for name in sorted(others) if name not in files]
    if listed and not files:
        example = f" It has {Path(remarks[0].origin).name}, for one." if remarks else ""
        raise InputError(
            f"{', '.join(map(str, listed[:3]))} holds no satellite or rain file of a known format.{example}"
        )
    return [files[name] for name in sorted(files)], remarks


def list_files(paths: PathLike | Iterable[PathLike], reader: str | None = None) -> list[Path]:
    """The data files among files, folders and globs. `reader` names one of satpy's."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return sort_files([split_endings(path)[0] for path in listed], Readers(reader))[0]
