"""What the paths that a user types stand for. It imports nothing heavy, so that a typo is refused at once."""

import glob
import os
import re
from pathlib import Path

from npm.support.errors import InputError
from npm.support.files import PathLike

_ENDING = re.compile(r"\+(delay|rain)=([^+]*)$")


def split_endings(given: PathLike) -> tuple[str, dict[str, str]]:
    """A path, and what follows it as "+delay=5h" or "+rain=NAME"."""
    path, said = os.fspath(given), {}
    while (ending := _ENDING.search(path)) and not os.path.exists(path):  # noqa: PTH110  (it takes any text)
        path, said[ending[1]] = path[: ending.start()], ending[2]
    return path, said


def _matches(folder: Path, parts: tuple[str, ...]) -> list[Path]:
    """The paths that match. A part is a pattern only if nothing has that very name, as `data [2030]` may."""
    if not parts:
        return [folder]
    part, rest = parts[0], parts[1:]
    if part == "**":
        below = glob.glob("**" if not rest else "**/", root_dir=folder, recursive=True)  # noqa: PTH207
        names = ["", *below]
    elif (folder / part).exists():
        names = [part]
    else:
        literal_brackets = part.replace("[", "[[]")
        names = glob.glob(part, root_dir=folder) or glob.glob(literal_brackets, root_dir=folder)  # noqa: PTH207
    return [match for name in names for match in _matches(folder / name, rest)]


def expand(given: PathLike) -> list[Path]:
    """The files and folders that a path or a glob names. None at all is an error."""
    try:
        path = Path(given).expanduser().absolute()
        matches = [path] if path.exists() else _matches(Path(path.anchor), path.parts[1:])
    except (OSError, RuntimeError) as error:
        raise InputError(f"Cannot look for {given}: {getattr(error, 'strerror', None) or error}.") from error
    if not matches:
        raise InputError(f"There is no file or folder {path}.")
    return matches
