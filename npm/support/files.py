"""Where data is kept, and how results reach the disk whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from npm.support.errors import OutputError

PathLike = str | os.PathLike[str]


def data_folder() -> Path | None:
    """`NOWCAST_DATA`, which is only ever read."""
    folder = os.environ.get("NOWCAST_DATA")
    return Path(folder).expanduser() if folder else None


def cache_folder() -> Path:
    """`NOWCAST_CACHE`, else the user's cache folder. Downloads go here."""
    return Path(os.environ.get("NOWCAST_CACHE") or platformdirs.user_cache_dir("npm-workbench")).expanduser()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A hidden name beside `path`, renamed to it once the block has written a file or folder there."""
    target = Path(path).expanduser()
    partial = target.with_name(f".{target.stem}.{uuid.uuid4().hex[:8]}.partial{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(target)
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        elif partial.exists():
            partial.unlink()
