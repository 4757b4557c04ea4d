"""The runs of one model: when each starts and arrives, and its rain at any time on any grid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from npm.geo.grid import Grid
from npm.readers.frames import Frames
from npm.readers.runs.maps import Span, Step
from npm.support.times import HOUR, LEAST_TOLERANCE, format_duration

Weights = dict[Span, float]  # the share of each step in a rate


def lead_tolerance(step: pd.Timedelta) -> pd.Timedelta:
    """By how much a scan's stamp may miss a lead, in a run with this `step`."""
    return min(LEAST_TOLERANCE, step / 3)


def _load(step: Step, index: int, rows: slice, columns: slice) -> np.ndarray:
    return step.rate(rows, columns)


@dataclass(frozen=True, eq=False)
class Run:
    """One forecast of another program. Its values are read when they are asked for."""

    reference_time: pd.Timestamp
    grid: Grid
    steps: Sequence[Mapping[Span, Step]]  # for each member, in order of lead

    @property
    def members(self) -> int:
        return len(self.steps)

    @cached_property
    def spans(self) -> list[Span]:
        """The leads that each step runs from and to. They are equal if the run holds rates at instants."""
        fullest = max(self.steps, key=len)
        return list(fullest)

    @property
    def holds_means(self) -> bool:
        return self.spans[0][0] != self.spans[0][1]

    @property
    def end(self) -> pd.Timestamp:
        return self.reference_time + self.spans[-1][1]

    @cached_property
    def usual_step(self) -> pd.Timedelta:
        """The commonest gap between its first leads. Weather models take longer steps after some days."""
        ends = sorted({pd.Timedelta(0), *(lead for span in self.spans[:48] for lead in span)})
        early = [later - lead for lead, later in pairwise(ends) if lead < 48 * HOUR]
        return pd.Series(early or [HOUR]).mode().iloc[0]

    @property
    def files(self) -> list[Path]:
        maps = (
            part for member in self.steps for step in member.values() for part in (step.stored, step.earlier)
        )
        return sorted({part.field.origin for part in maps if part and isinstance(part.field.origin, Path)})

    def frames(self, span: Span, member: int = 0) -> Frames:
        """One step as a lazy frame of rain in mm/h, stamped at its start."""
        step = self.steps[member][span]
        times, origin = pd.DatetimeIndex([self.reference_time + span[0]]), str(step.stored.field.origin)
        return Frames(
            "other", "rain", times, self.grid, partial(_load, step), origin, period=span[1] - span[0]
        )

    def has(self, times: pd.DatetimeIndex) -> bool:
        """Whether it has an instant at each of `times` after the first, or whole steps from each to the next."""
        leads = self._leads(times)
        if not self.holds_means:
            return self._own_leads.isin(leads[1:]).sum() == len(leads) - 1
        return bool(leads.isin(self._own_leads).all() and self._weights_of_means(leads[0], leads[-1]))

    def mean_rates(self, edges: pd.DatetimeIndex, grid: Grid) -> np.ndarray:
        """mm/h (period, y, x) from each of the valid times `edges` to the next, as the mean of the members.

        Rain is taken as steady within a step, and as linear between instants. What the run lacks is NaN.
        """
        total = reduce(np.add, (self.member_means(edges, grid, member) for member in range(self.members)))
        return total / np.float32(self.members)

    def member_means(self, edges: pd.DatetimeIndex, grid: Grid, member: int) -> np.ndarray:
        """As `mean_rates`, of one member."""
        weights_of = self._weights_of_means if self.holds_means else self._weights_of_instants
        return self._combined([weights_of(*span) for span in pairwise(self._leads(edges))], grid, member)

    def member_instants(self, times: pd.DatetimeIndex, grid: Grid, member: int) -> np.ndarray:
        """mm/h (time, y, x) of a run that holds instants."""
        return self._combined([self._weights_at(lead) for lead in self._leads(times)], grid, member)

    @cached_property
    def _own_leads(self) -> pd.TimedeltaIndex:
        return pd.TimedeltaIndex(sorted({lead for span in self.spans for lead in span})).as_unit("ns")

    def _leads(self, times: pd.DatetimeIndex) -> pd.TimedeltaIndex:
        """`times` as leads. A scan is stamped some seconds into its slot, so one that near a lead is moved to it."""
        leads, own = (times - self.reference_time).as_unit("ns"), self._own_leads
        nearest = own.get_indexer(leads, "nearest", tolerance=lead_tolerance(self.usual_step))
        return leads.where(nearest < 0, own[nearest])

    def _weights_of_means(self, start: pd.Timedelta, end: pd.Timedelta) -> Weights:
        within = (span for span in self.spans if span[0] < end and span[1] > start)
        weights = {span: (min(span[1], end) - max(span[0], start)) / (end - start) for span in within}
        return weights if sum(weights.values()) > 1 - 1e-6 else {}

    def _weights_at(self, lead: pd.Timedelta) -> Weights:
        own = self._own_leads
        after = int(own.searchsorted(lead))
        if after == len(own) or own[after] - lead > self.usual_step:
            return {}
        if (
            own[after] == lead or after == 0
        ):  # the first rate is held back to the start, as for our own models
            return {self.spans[after]: 1.0}
        if (gap := own[after] - own[after - 1]) > self.usual_step:
            return {}
        share = (lead - own[after - 1]) / gap
        return {self.spans[after - 1]: 1 - share, self.spans[after]: share}

    def _weights_of_instants(self, start: pd.Timedelta, end: pd.Timedelta) -> Weights:
        """By the trapezoid rule."""
        weights: Weights = {}
        for first, last in pairwise([start, *(lead for lead in self._own_leads if start < lead < end), end]):
            at_ends = self._weights_at(first), self._weights_at(last)
            if not all(at_ends):
                return {}
            for span, share in (item for at_end in at_ends for item in at_end.items()):
                weights[span] = weights.get(span, 0) + share * (last - first) / (end - start) / 2
        return weights

    def _combined(self, each: Sequence[Weights], grid: Grid, member: int) -> np.ndarray:
        rates = np.full((len(each), *grid.shape), np.nan, "f4")
        whole = slice(0, grid.ny), slice(0, grid.nx)
        for index, weights in enumerate(each):
            if weights and weights.keys() <= self.steps[member].keys():
                rates[index] = sum(
                    share * self.frames(span, member).read_on(grid, 0, *whole)
                    for span, share in weights.items()
                )
        return rates


@dataclass(frozen=True, eq=False)
class Runs:
    """The runs of one model, on one grid, oldest first."""

    name: str
    runs: tuple[Run, ...]
    grid: Grid
    delay: pd.Timedelta  # from a run's reference time until it can be had
    are_nowcasts: bool = False
    simulated: bool = False
    # All but the files that decides the values: the user's choices, and data in memory.
    read_as: object = None

    @cached_property
    def reference_times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex([run.reference_time for run in self.runs]).as_unit("ns")

    @cached_property
    def arrival_times(self) -> pd.DatetimeIndex:
        return self.reference_times + self.delay

    @property
    def arrival_in_words(self) -> str:
        """To follow "a run counts from"."""
        return f"{format_duration(self.delay)} after its start" if self.delay else "its start"

    @property
    def files(self) -> list[Path]:
        return sorted({path for run in self.runs for path in run.files})

    def identity_for_resuming(self) -> object:
        return self.name, self.delay.value, self.read_as, self.files

    @cached_property
    def longest_lead(self) -> pd.Timedelta:
        return max((run.end - run.reference_time for run in self.runs), default=pd.Timedelta(0))

    def _useful(self, first: pd.Timestamp, last: pd.Timestamp) -> list[Run]:
        oldest = self.reference_times.searchsorted(first - self.longest_lead)
        return [
            run
            for run in self.runs[oldest : self.arrival_times.searchsorted(last, "right")]
            if run.end > first
        ]

    def arrived(self, by: pd.Timestamp) -> list[Run]:
        """The runs that had arrived `by` then and go on after it, the newest first."""
        return self._useful(by, by)[::-1]

    def between(self, first: pd.Timestamp, last: pd.Timestamp) -> Self:
        """Only the runs that could serve an issue time from `first` to `last`."""
        return replace(self, runs=tuple(self._useful(first, last)))
