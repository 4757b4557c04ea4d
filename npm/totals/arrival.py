"""When heavy rain begins at each place, from a forecast's members."""

from typing import NamedTuple

import numpy as np
import pandas as pd

HEAVY_RAIN = 4.0  # mm/h, as a mean over the place
QUANTILES = (0.1, 0.5, 0.9)
WORTH_A_TIME = 0.1  # pages and briefings speak of the arrival from this chance up
FEWEST_MEMBERS = 5  # in which it begins, for a time to be given


def is_worth_a_time(chance: float, onset_hours: float) -> bool:
    """Whether to say when heavy rain begins. It must be likely enough, and too few members give no time."""
    return bool(chance >= WORTH_A_TIME and pd.notna(onset_hours))


class Arrival(NamedTuple):
    """NaN where the forecast has no members, or a place is unknown."""

    chance: np.ndarray  # (lead, place): that heavy rain has begun by then
    hours: (
        np.ndarray
    )  # (quantile, lead, place): from the issue time, among the members in which it has begun by then


def onset_hours(rates: np.ndarray, hours: np.ndarray) -> np.ndarray:
    """When `rates` (step, ...) at `hours` first reach heavy rain, by a straight line between steps. NaN if never."""
    heavy = rates >= HEAVY_RAIN
    first = heavy.argmax(axis=0)
    earlier = np.maximum(first - 1, 0)
    before, after = (np.take_along_axis(rates, step[None], axis=0)[0] for step in (earlier, first))
    share = np.divide(HEAVY_RAIN - before, after - before, out=np.ones_like(after), where=after > before)
    return np.where(heavy.any(axis=0), hours[earlier] + share * (hours[first] - hours[earlier]), np.nan)


def arrival_of(onsets: np.ndarray, hours: np.ndarray) -> Arrival:
    """From each member's `onsets` (member, place), for leads of `hours`."""
    ordered = np.sort(np.ascontiguousarray(onsets.T), axis=-1)  # NaN goes last
    begun = np.array([np.count_nonzero(ordered <= lead + 1e-4, axis=-1) for lead in hours])
    # The k-th of n stands at k / (n + 1), as in the range of a total.
    ranks = np.rint(np.multiply.outer(QUANTILES, begun + 1) - 1).clip(0, np.maximum(begun - 1, 0)).astype(int)
    quantiles = ordered[np.arange(len(ordered)), ranks]
    return Arrival(begun / len(onsets), np.where(begun >= FEWEST_MEMBERS, quantiles, np.nan))
