"""Files that may be gzip- or bzip2-compressed, read within a limit."""

import bz2
import gzip
from pathlib import Path

from npm.support.errors import LimitError

MAX_UNPACKED_BYTES = 256 * 2**20


def _too_large() -> LimitError:
    return LimitError(f"It unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MB.")


def read_start(path: Path, size: int) -> bytes:
    opener = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File}.get(path.suffix.lower())
    with opener(path) if opener else path.open("rb") as file:
        return file.read(size)


def read_whole(path: Path) -> bytes:
    content = read_start(path, MAX_UNPACKED_BYTES + 1)
    if len(content) > MAX_UNPACKED_BYTES:
        raise _too_large()
    return content


def stated_size(path: Path) -> int:
    """The unpacked size, without unpacking. gzip states it in its last bytes, so a cut file gives nonsense."""
    if path.suffix.lower() != ".gz":
        return path.stat().st_size
    with path.open("rb") as file:
        file.seek(-4, 2)
        return int.from_bytes(file.read(), "little")
