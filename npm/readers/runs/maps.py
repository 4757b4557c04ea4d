"""The maps of a run as a file holds them, and the steps that they make."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
import pandas as pd
from cachetools import LRUCache, cached

from npm.geo.grid import Grid
from npm.readers.runs.producers import Producer
from npm.support.errors import InputError, blaming
from npm.support.times import HOUR

LARGEST_FALL = 0.5  # mm; packing can leave a total this far below the one before it
KEPT_BYTES = 64 * 2**20  # of decoded windows. A total serves two steps, and a step several issue times

# Of the kinds of rain in one run, the first is used.
AMOUNT, MEAN_RATE, RATE = range(3)

Span = tuple[pd.Timedelta, pd.Timedelta]  # from and to, after the reference time; equal for an instant


@dataclass(frozen=True, eq=False)
class Field:
    """What all the maps of one variable share."""

    origin: Path | str  # the file, or a label for data in memory
    grid: Grid
    kind: int
    producer: Producer | None
    from_weather_model: bool = False  # as far as its format or its description tells
    simulated: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class StoredMap:
    """The mm that fall over a span, or the mm/h at an instant."""

    field: Field
    reference_time: pd.Timestamp
    member: int
    span: Span
    load: Callable[[slice, slice], np.ndarray]  # given rows and columns, with row 0 south. It must pickle

    @cached(
        LRUCache(KEPT_BYTES, lambda values: values.nbytes),
        key=lambda self, rows, columns: (self, rows.start, rows.stop, columns.start, columns.stop),
        lock=Lock(),
    )
    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """A window, which the caller must not change."""
        with blaming(self.field.origin):
            return np.array(self.load(rows, columns), "f4")

    def read_whole(self) -> np.ndarray:
        return self.read(slice(0, self.field.grid.ny), slice(0, self.field.grid.nx))


class Step(NamedTuple):
    """One member's rain between two leads that follow one another, or at an instant."""

    span: Span
    stored: StoredMap
    earlier: StoredMap | None = None  # the total before this step, where `stored` includes that

    def rate(self, rows: slice, columns: slice) -> np.ndarray:
        """mm/h."""
        values = self.stored.read(rows, columns)
        start, end = self.span
        if self.earlier is not None:
            before = self.earlier.read(rows, columns)
            # A total far below 0 is a fill value that the file does not declare.
            values = np.where(np.minimum(values, before) < -LARGEST_FALL, np.nan, values - before)
            if (values < -LARGEST_FALL).any():
                raise InputError(
                    f"{self.stored.field.origin}: its total falls by {-np.nanmin(values):.3g} mm from "
                    f"+{start / HOUR:g} to +{end / HOUR:g} h, so the amounts do not run from one start. "
                    "Give the file CF time bounds that say what each covers."
                )
        if start == end:
            return values
        return np.where(values < -LARGEST_FALL, np.nan, values.clip(0)) / np.float32((end - start) / HOUR)


def steps_of(maps: Iterable[StoredMap]) -> list[Step]:
    """The steps that one member's maps give, in order. One that cannot be had from them is left out.

    A total from the start, or from the start of a six-hour bucket, becomes a step by taking away the total before it.
    """
    by_end: dict[pd.Timedelta, dict[pd.Timedelta, StoredMap]] = defaultdict(dict)
    for stored in maps:
        by_end[stored.span[1]].setdefault(stored.span[0], stored)
    if instants := [Step((end, end), by_end[end][end]) for end in sorted(by_end) if end in by_end[end]]:
        return instants
    steps = []
    for before, end in pairwise([pd.Timedelta.min, *sorted(by_end)]):
        # The latest start first: the smaller a total, the more finely it is packed.
        for start, stored in sorted(by_end[end].items(), reverse=True):
            if start >= before:
                steps.append(Step((start, end), stored))
                break
            if start in by_end[before]:
                steps.append(Step((before, end), stored, by_end[before][start]))
                break
    return steps
