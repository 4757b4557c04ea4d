"""From the paths that a user gives to the frames in them."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from npm.errors import InputError
from npm.files import PathLike
from npm.sources import cf, imerg, mergir
from npm.sources.frames import Frames

Reader = Callable[[Path], Iterator[Frames]]

# The first pattern found in a file's name picks its reader.
_READERS: list[tuple[str, Reader]] = [
    (r"3IMERG.*\.(hdf5|nc4?)$", imerg.read),
    (r"^merg_.*\.nc4?$", mergir.read),
    (r"\.(nc4?|netcdf)$", cf.read),
]


def _reader(path: Path) -> Reader | None:
    return next((read for pattern, read in _READERS if re.search(pattern, path.name, re.IGNORECASE)), None)


def _files(given: PathLike) -> list[Path]:
    path = Path(given).expanduser()
    if path.is_file():
        return [path]
    matches = [path] if path.is_dir() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"There is no file or folder {path}.")
    inside = [file for match in matches for file in (match.rglob("*") if match.is_dir() else [match])]
    files = [file for file in inside if file.is_file() and not file.name.startswith(".") and _reader(file)]
    if not files:
        raise InputError(f"{path} holds no satellite or rain file of a known format.")
    return files


def find_frames(paths: PathLike | Iterable[PathLike]) -> list[Frames]:
    """Read the headers of files, folders and globs, in an order that does not depend on how they were given."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not listed:
        raise InputError("No input was given.")
    frames: list[Frames] = []
    for path in sorted({file.absolute() for given in listed for file in _files(given)}):
        try:
            found = list((_reader(path) or cf.read)(path))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot read {path}: it is cut short or of an unknown format ({error})."
            ) from error
        if not found:
            raise InputError(f"{path} holds no infrared image and no rain.")
        frames += found
    return frames
