"""What a download asks for, and how much of that is on disk or on offer."""

import copy
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from npm.fetch import cache
from npm.fetch.http.transfer import Client
from npm.fetch.registry import find_source
from npm.fetch.source import Piece, Remote, Source
from npm.geo.grid import Box
from npm.scenes.scene import BoxLike
from npm.support.errors import InputError, LimitError
from npm.support.files import data_folder
from npm.support.quantities import CHANNELS
from npm.support.times import TimeLike, format_time, parse_end, parse_time

MAX_SLOTS = 100_000
MAX_STEP_MINUTES = 1_000_000


class Request:
    """The pieces that a box and a period need of one source, and where they are."""

    def __init__(
        self, source: str, bbox: BoxLike, start: TimeLike, end: TimeLike, channels: Sequence[str], step: int
    ) -> None:
        box, first, last = Box.parse(bbox), parse_time(start), parse_end(end)
        self.source = find_source(source, box, first, step)
        if not channels or set(channels) - set(CHANNELS):
            raise InputError(f"The channels are {', '.join(CHANNELS)}, not {', '.join(channels) or 'none'}.")
        self.slots = _slots(self.source, first, last, step)
        # Whole degrees, so that boxes that differ a little share their files.
        self.box = Box(math.floor(box.west), math.floor(box.south), math.ceil(box.east), math.ceil(box.north))
        self.parts = self.source.parts(self.box if self.source.cuts else box, channels)
        self.step = pd.Timedelta(minutes=max(step, self.source.minutes))

    @property
    def pieces(self) -> set[Piece]:
        return {(slot, part) for slot in self.slots for part in self.parts}

    def at(self, times: pd.DatetimeIndex) -> "Request":
        """The same request for the slots that hold `times`. It shares this one's login."""
        moved = copy.copy(self)
        moved.slots = times.floor(f"{self.source.minutes}min").unique()
        return moved

    @property
    def typical_bytes(self) -> int:
        """Roughly what all the pieces take to download, from the size of a typical file."""
        typical = Remote("", "", self.source.typical_bytes)
        return len(self.pieces) * self.source.expected_bytes(typical, self.box)

    def target(self, root: Path, slot: pd.Timestamp, name: str) -> Path:
        area = "_".join(map(str, self.box)) if self.source.cuts else "whole"
        return root / self.source.name / area / f"{slot:%Y-%m-%d}" / name

    def _covers(self, area: str) -> bool:
        """Whether files in the folder called `area` were cut to a box that holds this request's."""
        with suppress(InputError):
            return area == "whole" or Box.parse(area.replace("_", ",")).overlap(self.box) >= self.box.area
        return False

    def on_disk(self, roots: Sequence[Path]) -> dict[Piece, Path]:
        """The file of each piece that has been downloaded under one of `roots`."""
        days = set(self.slots.strftime("%Y-%m-%d"))
        areas = [
            a for root in roots for a in sorted((root / self.source.name).glob("*")) if self._covers(a.name)
        ]
        found: dict[Piece, Path] = {}
        wanted = self.pieces
        for path in (path for area in areas for day in days for path in sorted((area / day).glob("*"))):
            for piece in self.source.pieces_in(path.name, self.parts) & wanted:
                found.setdefault(piece, path)
        held = cache.hold(found.values())
        return {piece: path for piece, path in found.items() if path in held}

    def offered(self, client: Client, pieces: set[Piece], present: pd.Timestamp) -> dict[Piece, Remote]:
        """The file that the service lists for each of `pieces`. Of two versions, the later by name is taken."""
        slots = pd.DatetimeIndex(sorted({slot for slot, _ in pieces if self.source.first <= slot <= present}))
        if slots.empty:
            return {}
        self.source.check_key()
        files = sorted(self.source.search(client, slots, self.parts))
        return {
            piece: file for file in files for piece in self.source.pieces_in(file.name, self.parts) & pieces
        }


def _slots(source: Source, first: pd.Timestamp, last: pd.Timestamp, step: int) -> pd.DatetimeIndex:
    if not 1 <= step <= MAX_STEP_MINUTES:
        raise InputError(f"The step is a number of minutes, from 1 to {MAX_STEP_MINUTES:,}, not {step}.")
    if last < first:
        raise InputError(f"The period ends at {format_time(last)}, before it starts at {format_time(first)}.")
    if last < source.first:
        raise InputError(f"{source.name} begins on {source.first:%Y-%m-%d}, after {format_time(last)}.")
    if source.run_delay is not None:  # from the newest run that had arrived when the period began
        first = max(source.first, (first - source.run_delay).floor(f"{source.minutes}min"))
    interval = pd.Timedelta(minutes=max(step, source.minutes))
    # In plain integers, since a Timedelta cannot hold 300 years.
    if (count := (last.value - first.value) // interval.value + 1) > MAX_SLOTS:
        raise LimitError(f"That is {count:,} slots; the limit is {MAX_SLOTS:,}. Fetch it a part at a time.")
    stamps = pd.DatetimeIndex([first.value + interval.value * slot for slot in range(count)])
    return stamps.floor(f"{source.minutes}min").unique()


def usual_roots() -> list[Path]:
    """Where downloads are looked for."""
    own = data_folder()
    return [*([own / "downloads"] if own else []), cache.downloads_folder()]
