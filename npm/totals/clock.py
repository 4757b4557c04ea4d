"""When each frame of observed rain holds: at an instant, or as the mean of a period that starts at its stamp."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from npm.support.times import HOUR, TOLERANCE

LONGEST_PERIOD = HOUR  # a mean over longer says too little of any one time in it

Weights = dict[int, float]  # the hours that each frame, by its index, counts for


@dataclass(frozen=True)
class RainClock:
    stamps: pd.DatetimeIndex
    periods: pd.TimedeltaIndex  # 0 for an instant
    longest_gap: pd.Timedelta  # instants further apart than this have a frame missing between them

    @classmethod
    def of(cls, rain: xr.DataArray) -> Self:
        """From the coordinates `time` and, if there is one, `period`."""
        stamps = pd.DatetimeIndex(rain.indexes["time"])
        periods = rain["period"].values if "period" in rain.coords else np.timedelta64(0, "ns")
        usual_step = pd.Series(stamps).diff().median() if len(stamps) > 1 else HOUR
        return cls(
            stamps, pd.TimedeltaIndex(np.broadcast_to(periods, len(stamps))), 1.5 * min(usual_step, HOUR)
        )

    def weights(self, start: pd.Timestamp, end: pd.Timestamp) -> Weights | None:
        """How the frames add up to the total from `start` to `end`; None if they do not cover that window."""
        if self.stamps.empty:
            return None
        # A window may open just before its first frame, so that frame says which kind it is made of.
        opening = max(int(self.stamps.searchsorted(start + TOLERANCE, "right")) - 1, 0)
        if self.periods[opening] > pd.Timedelta(0):
            return self._weights_of_means(start, end)
        return self._weights_of_instants(start, end)

    def _weights_of_means(self, start: pd.Timestamp, end: pd.Timestamp) -> Weights | None:
        """Periods are laid end to end, so running means that overlap are not counted twice.

        Rain is taken as steady within a period that the window cuts, unless the period is over an hour.
        """
        weights: Weights = {}
        reached = start
        while reached < end:
            index = self._period_holding(reached)
            if index is None:
                break
            opens = self.stamps[index]
            closes = opens + self.periods[index]
            if self.periods[index] > LONGEST_PERIOD and max(reached - opens, closes - end) > TOLERANCE:
                break
            weights[index] = (min(closes, end) - reached) / HOUR
            reached = min(closes, end)
        if not weights:
            return None
        last = max(weights)
        if end - reached > self._slack(last):
            return None
        weights[last] += (end - reached) / HOUR
        return weights

    def _period_holding(self, time: pd.Timestamp) -> int | None:
        """The latest frame that has begun by `time` and not ended, else one that is about to begin."""
        coming = int(self.stamps.searchsorted(time, "right"))
        if coming > 0 and time < self.stamps[coming - 1] + self.periods[coming - 1]:
            return coming - 1
        if coming < len(self.stamps) and self.stamps[coming] - time <= self._slack(coming):
            return coming
        return None

    def _slack(self, index: int) -> pd.Timedelta:
        """How far a mean is held past its period: enough for clocks that differ, never for a missing frame."""
        return min(TOLERANCE, self.periods[index] / 3)

    def _weights_of_instants(self, start: pd.Timestamp, end: pd.Timestamp) -> Weights | None:
        """The trapezoid rule: rain changes linearly between frames.

        The frame next to an end of the window is held up to that end if it is less than a step, and at
        most 10 minutes, away.
        """
        stamps = self.stamps
        gap = self.longest_gap
        first = max(int(stamps.searchsorted(start, "right")) - 1, 0)
        last = min(int(stamps.searchsorted(end, "left")), len(stamps) - 1)
        if first < last and stamps[first + 1] - stamps[first] > gap and stamps[first] < start:
            first += 1
        if first < last and stamps[last] - stamps[last - 1] > gap and stamps[last] > end:
            last -= 1
        held = max(stamps[first] - start, end - stamps[last])
        hours = np.asarray((stamps[first : last + 1] - start) / HOUR)
        if held > min(TOLERANCE, gap / 2) or (np.diff(hours) > gap / HOUR).any():
            return None
        if self.periods[first : last + 1].max() > LONGEST_PERIOD:
            return None
        span = (end - start) / HOUR
        nodes = np.unique([0, *hours.clip(0, span), span])
        shares = (np.trapezoid(np.interp(nodes, hours, alone), nodes) for alone in np.eye(len(hours)))
        return {index: float(share) for index, share in enumerate(shares, first) if share > 0}
