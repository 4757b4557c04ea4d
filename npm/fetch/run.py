"""From a source, a box and a period to files on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from npm.errors import DownloadError
from npm.fetch.transfer import Progress
from npm.times import TimeLike

SOURCE_NAMES = (
    *("gk2a", "himawari", "goes-east", "goes-west", "meteosat"),
    *("mrms", "imerg-early", "imerg-late", "imerg-final", "mergir", "kma"),
)


@dataclass(frozen=True)
class Fetched:
    paths: list[Path]  # for `npm.open_scene(paths, bbox)`
    missing: list[pd.Timestamp]  # the slots that the source lacks, in whole or in part


def fetch(
    source: str,
    bbox: str | Sequence[float],
    start: TimeLike,
    end: TimeLike,
    *,
    channels: Sequence[str] = ("ir105",),
    step_minutes: int = 60,
    progress: Progress | None = None,
) -> Fetched:
    """Download the slots from `start` to `end`, inclusive, that the cache lacks. `progress` counts bytes."""
    raise DownloadError(f"{source} cannot be fetched yet.")


def cached(
    source: str,
    bbox: str | Sequence[float],
    start: TimeLike,
    end: TimeLike,
    *,
    channels: Sequence[str] = ("ir105",),
    step_minutes: int = 60,
) -> list[Path]:
    """What the cache holds of the same request. It uses no network."""
    return []
