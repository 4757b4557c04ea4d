"""The odds of a total at each place, from a forecast's equally likely members."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from npm.forecasts.members import has_members, members_of
from npm.totals.footprints import Footprints

MEMBERS = 200  # a chance of 50% is then good to 3.5 points, and one of 10% to 2
RANGE = (0.1, 0.9)
TILE = 128  # cells; places in one tile are drawn together, so that the ground between far places is skipped
VALUES_AT_ONCE = 30_000_000  # of members, leads and places


class Odds(NamedTuple):
    """NaN where the forecast has no members, or a place is unknown."""

    low: np.ndarray  # mm (lead, place)
    high: np.ndarray
    chances: np.ndarray  # (amount, lead, place)


def likely_range(members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 10% and 90% quantiles of `members`, whose last axis is the member.

    The k-th of n sorted members stands at k / (n + 1), which is NumPy's method "weibull". From nine members
    up, the range then holds a further member 8 times in 10; NumPy's default would give 7 with twenty.
    """
    ordered = np.sort(members, axis=-1)  # many times quicker than np.quantile
    count = ordered.shape[-1]

    def quantile(share: float) -> np.ndarray:
        position = float(np.clip(share * (count + 1) - 1, 0, count - 1))
        below = int(position)
        weight = position - below
        return (1 - weight) * ordered[..., below] + weight * ordered[..., min(below + 1, count - 1)]

    unknown = np.isnan(ordered[..., -1])
    low, high = (np.where(unknown, np.nan, quantile(share)) for share in RANGE)
    return low, high


def member_count(forecast: xr.Dataset, wanted: int) -> int:
    """How many members `forecast` gives: those that it holds, else as many as are wanted if it can draw them."""
    if not wanted or not has_members(forecast):
        return 0
    return forecast.sizes["member"] if "member_total" in forecast else wanted


def member_totals(
    forecast: xr.Dataset, footprints: Footprints, count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The indices of some places and their mm (lead, place, member), until all on the grid have come.

    A member is the same storm in any window of the forecast. So only the ground around each group of places
    is drawn, and a place's totals do not depend on which others are listed.
    """
    leads = forecast.sizes["lead"]
    for places in _neighbours(footprints, most=max(1, VALUES_AT_ONCE // (count * leads))):
        window, inside = footprints.window(places)
        totals = np.empty((count, leads, len(places)), "f4")
        for index, member in enumerate(members_of(forecast.isel(window), count, seed)):
            totals[index], _ = inside.mean(member.total)
        yield places, np.ascontiguousarray(np.moveaxis(totals, 0, -1))


def odds_at(
    forecast: xr.Dataset, footprints: Footprints, amounts: Sequence[float], count: int, seed: int
) -> Odds:
    """The likely range of each place's running total, and the chance that it reaches each of `amounts` in mm."""
    shape = (forecast.sizes["lead"], len(footprints))
    odds = Odds(np.full(shape, np.nan), np.full(shape, np.nan), np.full((len(amounts), *shape), np.nan))
    if not count:
        return odds
    for places, totals in member_totals(forecast, footprints, count, seed):
        low, high = likely_range(totals)
        odds.low[:, places] = low
        odds.high[:, places] = high
        for index, amount in enumerate(amounts):
            odds.chances[index][:, places] = np.where(np.isnan(low), np.nan, (totals >= amount).mean(axis=-1))
    return odds


def _neighbours(footprints: Footprints, most: int) -> Iterator[np.ndarray]:
    """The indices of the places on the grid, in groups of at most `most` that start in one tile."""
    shares = footprints.shares
    on_grid = np.flatnonzero(np.diff(shares.indptr))
    first_cell = shares.indices[shares.indptr[on_grid]]
    rows = footprints.rows[first_cell]
    columns = footprints.columns[first_cell]
    tiles = (rows // TILE) * (columns.max(initial=0) + 1) + columns // TILE
    for tile in np.unique(tiles):
        in_tile = tiles == tile
        south_first = on_grid[in_tile][np.argsort(rows[in_tile], kind="stable")]
        yield from np.array_split(south_first, -(-len(south_first) // most))
