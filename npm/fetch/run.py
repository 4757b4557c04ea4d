"""From a source, a box and a period to files on disk, under SOURCE/AREA/DAY/."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import pandas as pd

from npm.fetch import cache
from npm.fetch.http.transfer import LOG, Client, NotFoundError, Progress
from npm.fetch.registry import find_source
from npm.fetch.source import Remote, Source
from npm.fetch.wording import format_bytes, format_slots
from npm.geo.grid import Box
from npm.scenes.scene import BoxLike
from npm.support.errors import InputError, LimitError, OutputError, blaming
from npm.support.files import PathLike, data_folder
from npm.support.quantities import CHANNELS
from npm.support.times import TimeLike, format_time, parse_end, parse_time

MAX_SLOTS = 100_000
Piece = tuple[pd.Timestamp, str]  # a slot, and one of its parts


@dataclass(frozen=True)
class Fetched:
    paths: list[Path]  # for `npm.open_scene(paths, bbox)`
    missing: list[pd.Timestamp]  # the slots that the source lacks, in whole or in part


def now() -> pd.Timestamp:
    return pd.Timestamp.now("UTC").tz_convert(None)


class _Request:
    def __init__(
        self, source: str, bbox: BoxLike, start: TimeLike, end: TimeLike, channels: Sequence[str], step: int
    ) -> None:
        box, first, last = Box.parse(bbox), parse_time(start), parse_end(end)
        self.source = find_source(source, box, first)
        if not channels or set(channels) - set(CHANNELS):
            raise InputError(f"The channels are {', '.join(CHANNELS)}, not {', '.join(channels) or 'none'}.")
        self.slots = _slots(self.source, first, last, step)
        # Whole degrees, so that boxes that differ a little share their files.
        self.box = Box(math.floor(box.west), math.floor(box.south), math.ceil(box.east), math.ceil(box.north))
        parts = self.source.parts(self.box if self.source.cuts else box, channels)
        self.pieces = {(slot, part) for slot in self.slots for part in parts}

    def target(self, root: Path, slot: pd.Timestamp, name: str) -> Path:
        area = "_".join(map(str, self.box)) if self.source.cuts else "whole"
        return root / self.source.name / area / f"{slot:%Y-%m-%d}" / name

    def _covers(self, area: str) -> bool:
        with suppress(InputError):
            return area == "whole" or Box.parse(area.replace("_", ",")).overlap(self.box) >= self.box.area
        return False

    def on_disk(self, roots: Sequence[Path]) -> dict[Piece, Path]:
        days = set(self.slots.strftime("%Y-%m-%d"))
        areas = [
            a for root in roots for a in sorted((root / self.source.name).glob("*")) if self._covers(a.name)
        ]
        found: dict[Piece, Path] = {}
        for path in (path for area in areas for day in days for path in sorted((area / day).glob("*"))):
            if (piece := self.source.identify(path.name)) and piece in self.pieces:
                found.setdefault(piece, path)
        held = cache.hold(found.values())
        return {piece: path for piece, path in found.items() if path in held}

    def offered(self, client: Client, pieces: set[Piece]) -> dict[Piece, Remote]:
        """Of two versions of a file, the later by name."""
        present = now()
        slots = pd.DatetimeIndex(sorted({slot for slot, _ in pieces if self.source.first <= slot <= present}))
        if slots.empty:
            return {}
        self.source.check_key()
        named = (
            (self.source.identify(file.name), file) for file in sorted(self.source.search(client, slots))
        )
        return {piece: file for piece, file in named if piece and piece in pieces}


def _slots(source: Source, first: pd.Timestamp, last: pd.Timestamp, step: int) -> pd.DatetimeIndex:
    if step < 1:
        raise InputError(f"The step is a number of minutes, at least 1, not {step}.")
    if last < first:
        raise InputError(f"The period ends at {format_time(last)}, before it starts at {format_time(first)}.")
    if last < source.first:
        raise InputError(f"{source.name} begins on {source.first:%Y-%m-%d}, after {format_time(last)}.")
    interval = pd.Timedelta(minutes=max(step, source.minutes))
    if (count := (last - first) // interval + 1) > MAX_SLOTS:
        raise LimitError(f"That is {count:,} slots; the limit is {MAX_SLOTS:,}. Fetch it a part at a time.")
    return pd.date_range(first, last, freq=interval).floor(f"{source.minutes}min").unique()


def _roots() -> list[Path]:
    own = data_folder()
    return [*([own / "downloads"] if own else []), cache.downloads_folder()]


def cached(
    source: str,
    bbox: BoxLike,
    start: TimeLike,
    end: TimeLike,
    *,
    channels: Sequence[str] = ("ir105",),
    step_minutes: int = 60,
) -> list[Path]:
    """The files that `fetch` would find on disk. It uses no network."""
    return sorted(_Request(source, bbox, start, end, channels, step_minutes).on_disk(_roots()).values())


def latest_hour(source: str, bbox: BoxLike, channels: Sequence[str], hours_back: int) -> pd.Timestamp | None:
    """The last whole hour that the source has in full, or failing that in part."""
    hours, in_part = pd.date_range(end=now().floor("h"), periods=hours_back + 1, freq="h"), None
    for hour in hours[::-1]:
        request = _Request(source, bbox, hour, hour, channels, 60)
        absent = request.pieces - set(request.on_disk(_roots()))
        with Client(request.source.key_advice) as client:
            absent -= set(request.offered(client, absent))
        if not absent:
            return hour
        if in_part is None and absent != request.pieces:
            in_part = hour
    return in_part


class _Meter:
    """Bytes against an estimate, from several threads."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self.done, self.total, self.progress, self.lock = 0, total, progress, Lock()

    def add(self, count: int) -> None:
        with self.lock:
            self.done = min(self.done + count, self.total)
            if self.progress:
                self.progress(self.done, self.total)


def _make_room(expected: int, held: Sequence[Path]) -> None:
    needed = expected + sum(p.stat().st_size for p in held if p.is_relative_to(cache.downloads_folder()))
    if needed > cache.size_limit():
        raise LimitError(
            f"This needs about {format_bytes(needed)}, and the cache is kept to "
            f"{format_bytes(cache.size_limit())}. Raise NOWCAST_CACHE_GB, or fetch to a folder with --output."
        )
    cache.trim(expected)


def _save(request: _Request, client: Client, remote: Remote, target: Path, in_cache: bool) -> Path | None:
    """None if the file has gone from the server since it was listed, or is damaged there."""
    try:
        with cache.download_lock(target) if in_cache else nullcontext():
            if not target.exists():
                with blaming(remote.name):
                    request.source.save(client, remote, request.box, target)
                if in_cache:
                    cache.record(target)
    except NotFoundError:
        return None
    except InputError as error:
        LOG.warning("Left out of the download: %s", error)
        return None
    return target


def fetch(
    source: str,
    bbox: BoxLike,
    start: TimeLike,
    end: TimeLike,
    *,
    channels: Sequence[str] = ("ir105",),
    step_minutes: int = 60,
    progress: Progress | None = None,
    announce: Callable[[str], None] | None = None,
    folder: PathLike | None = None,
) -> Fetched:
    """Download what is not yet on disk of the slots from `start` to `end`, inclusive.

    Parameters
    ----------
    progress
        Called with the bytes moved and the bytes expected, from any thread.
    announce
        Told how much there is to download, before any of it is, and then which slots do not exist.
        By default these lines go to the logger `npm.fetch`.
    folder
        Where to keep the files for good. By default they go to the cache, which drops old ones.
    """
    request, in_cache = _Request(source, bbox, start, end, channels, step_minutes), folder is None
    root = cache.downloads_folder() if folder is None else Path(folder).expanduser().absolute()
    name, announce = request.source.name, announce or LOG.info
    try:
        found = request.on_disk(_roots() if in_cache else [root])
        with Client(request.source.key_advice) as client:
            wanted = request.offered(client, request.pieces - set(found))
            expected = sum(request.source.expected_bytes(remote, request.box) for remote in wanted.values())
            if wanted and in_cache:
                _make_room(expected, list(found.values()))
            size = f", about {format_bytes(expected)}" if wanted else ""
            announce(f"{name}: {len(wanted)} file(s) to download{size}; {len(found)} on disk.")
            meter = _Meter(expected, progress if wanted else None)
            client.on_bytes = meter.add

            def save(piece: Piece) -> Path | None:
                target = request.target(root, piece[0], wanted[piece].name)
                return _save(request, client, wanted[piece], target, in_cache)

            new = {piece: path for piece, path in zip(wanted, client.each(save, wanted), strict=True) if path}
            meter.add(expected)
        if new and in_cache:
            cache.trim()
    except OSError as error:
        raise OutputError(f"Cannot keep downloads in {root}: {error.strerror or error}.") from error
    missing = sorted({slot for slot, _ in request.pieces - set(found) - set(new)})
    if missing:
        runs = "".join(
            f"\n  {run}" for run in format_slots(missing, max(step_minutes, request.source.minutes))
        )
        announce(f"{name}: {len(missing):,} slot(s) do not exist, in whole or in part:{runs}")
    return Fetched(sorted([*found.values(), *new.values()]), missing)
