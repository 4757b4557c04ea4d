"""Equally likely storms, drawn from a forecast's odds.

Each cell turns a Gaussian field into a rate by its own ladder of chances, so the members agree with
`chance` and `mean_rain` by construction. The field decides only which cells are wet together.
"""

from collections.abc import Iterator
from itertools import chain
from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import RATE_ATTRS, TOTAL_ATTRS, running_totals
from npm.forecasts.noise import StormNoise
from npm.geo.grid import Grid
from npm.support.errors import InputError, LimitError, ModelError
from npm.support.times import HOUR

MAX_MEMBERS = 1000
MAX_MEMBER_VALUES = 250_000_000  # in `member_rain`; with `member_total` that is 2 GB
BATCH_VALUES = 50_000  # of the members that are drawn together, which should stay in the processor's cache
MEMBER_FIELD = ("member", "lead", "y", "x")


class Member(NamedTuple):
    rain: np.ndarray  # (lead, y, x), mm/h
    total: np.ndarray  # (lead, y, x), mm since the issue time


def has_members(forecast: xr.Dataset) -> bool:
    """Whether it holds members, or the odds to draw them from."""
    return "member_rain" in forecast or "odds" in forecast


def check_members(count: int, seed: int) -> None:
    if not isinstance(count, Integral) or not 0 <= count <= MAX_MEMBERS:
        raise InputError(f"The number of members is a whole number from 0 to {MAX_MEMBERS}, not {count!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"The seed is a whole number, 0 or more, not {seed!r}.")


def member_batches(forecast: xr.Dataset, count: int, seed: int = 0) -> Iterator[Member]:
    """The members that `forecast` holds, whatever their number; else `count` drawn ones.

    They come several at a time, along a first axis. In a small window, one at a time is ten times as slow.
    """
    if "member_rain" not in forecast:
        return _drawn(forecast, count, seed)
    rain, total = (forecast[name].transpose(*MEMBER_FIELD).values for name in ("member_rain", "member_total"))
    return (Member(rain[some], total[some]) for some in _batches(len(rain), rain[0].size))


def members_of(forecast: xr.Dataset, count: int, seed: int = 0) -> Iterator[Member]:
    """The members of `member_batches`, one at a time."""
    return chain.from_iterable(map(Member, *batch) for batch in member_batches(forecast, count, seed))


def _batches(count: int, values_each: int) -> list[slice]:
    size = max(1, BATCH_VALUES // values_each)
    return [slice(start, start + size) for start in range(0, count, size)]


def draw_members(forecast: xr.Dataset, members: int, seed: int = 0) -> xr.Dataset:
    """Add ensemble members to a forecast, new or saved.

    Parameters
    ----------
    forecast
        One that holds `odds`, as those of the model `npm` do.
    members
        How many. They replace any that the forecast holds.
    seed
        The same seed gives the same members, for any box or leads that are selected. The first
        members of a large draw are those of a small one.

    Returns
    -------
    The forecast with `member_rain` (mm/h) and `member_total` (mm since the issue time), both
    (member, lead, y, x).

    Examples
    --------
    >>> forecast = npm.forecast(npm.simulate(hours=6, bbox=(60, -8, 64, -5)))
    >>> totals = npm.draw_members(forecast, 20)["member_total"].sel(lead="6h")
    >>> chance_of_30_mm = (totals >= 30).mean("member")
    >>> chance_of_30_mm.dims
    ('y', 'x')
    """
    check_members(members, seed)
    if "lead" not in forecast.dims:
        return draw_members(with_lead_axis(forecast), members, seed).squeeze("lead")
    shape = (members, *(forecast.sizes[dim] for dim in MEMBER_FIELD[1:]))
    if np.prod(shape) > MAX_MEMBER_VALUES:
        raise LimitError(
            f"{members} members of this forecast hold {np.prod(shape):,} values; the limit is "
            f"{MAX_MEMBER_VALUES:,}. Ask for fewer, or for a smaller box."
        )
    rain, total = np.empty((2, *shape), "f4")
    for index, member in enumerate(members_of(forecast.drop_dims("member", errors="ignore"), members, seed)):
        rain[index], total[index] = member
    encoding = {"grid_mapping": "crs"}
    drawn = forecast.drop_dims("member", errors="ignore").assign(
        member_rain=xr.Variable(MEMBER_FIELD, rain, RATE_ATTRS["member_rain"], encoding),
        member_total=xr.Variable(MEMBER_FIELD, total, TOTAL_ATTRS["member_total"], encoding),
    )
    return drawn.assign_coords(member=np.arange(members, dtype="i4")).assign_attrs(member_seed=seed)


def with_lead_axis(forecast: xr.Dataset) -> xr.Dataset:
    """Undo the selection of one lead. The odds, the inputs and the correction never had that axis."""
    if "lead" in forecast.dims:
        return forecast
    by_lead = [
        name
        for name, data in forecast.data_vars.items()
        if set(data.dims) <= {"init_time", "member", "threshold", "y", "x"} and name != "correction"
    ]
    restored = forecast[by_lead].expand_dims("lead").transpose(..., "lead", "y", "x")
    return forecast.drop_vars([*by_lead, "lead"]).assign(restored)


def _drawn(forecast: xr.Dataset, count: int, seed: int) -> Iterator[Member]:
    if "odds" not in forecast:
        raise ModelError(
            f"This forecast of {forecast.attrs.get('model', 'the model')} holds no odds to draw members from. "
            "The model `npm` gives them, and so does any with an exceedance stage 2."
        )
    steps = forecast.indexes["step"]
    wanted = steps.get_indexer(forecast.indexes["lead"])
    steps = steps[: wanted.max() + 1]
    odds = forecast["odds"].isel(step=slice(len(steps))).transpose("rate", "step", "y", "x").values
    ladder = _Quantiles(odds, forecast["rate"].values, forecast["class_mean"].values)
    motion = forecast["motion"].transpose("component", "y", "x").values if "motion" in forecast else None
    own_step = pd.Timedelta(minutes=forecast.attrs.get("model_step_minutes", 0))
    noise = StormNoise(Grid.of(forecast), np.asarray(steps / HOUR), motion, max(1, own_step // steps[1]))
    for some in _batches(count, odds[0].size):
        rain = ladder.rates_at(noise.draw(seed, range(count)[some])).swapaxes(0, 1)  # (step, member, y, x)
        total = running_totals(rain[0], rain[1:], steps[1:])
        yield Member(rain[wanted].swapaxes(0, 1), total[wanted - 1].swapaxes(0, 1))


class _Quantiles:
    """Each cell's distribution of rain, as a function of a standard normal value."""

    def __init__(self, odds: np.ndarray, rates: np.ndarray, class_means: np.ndarray) -> None:
        from scipy.special import ndtri

        self.odds = odds.reshape(len(rates), -1)
        self.wet_below = ndtri(odds[0])
        self.dry = np.where(np.isnan(odds[0]), np.nan, 0).astype("f4")
        self.floors = rates.astype("f4")
        self.widths = np.append(np.diff(rates), class_means[-1] - rates[-1]).astype("f4")
        # A uniform share, raised to this power, has the class's mean.
        self.powers = (self.widths / (class_means - rates) - 1).astype("f4")

    def rates_at(self, normal: np.ndarray) -> np.ndarray:
        """mm/h, from `normal` (member, step, y, x)."""
        from scipy.special import ndtr

        rain = np.repeat(self.dry[None], len(normal), axis=0)
        wet = np.flatnonzero(normal < self.wet_below)
        chance, odds = ndtr(normal.ravel()[wet]), self.odds.take(wet % self.dry.size, axis=1)
        rung = (chance < odds[1:]).sum(axis=0)
        top, cells = rung == len(odds) - 1, np.arange(len(wet))
        upper = odds[rung, cells]
        lower = np.where(top, 0, odds[np.minimum(rung + 1, len(odds) - 1), cells])
        share = ((upper - chance) / np.maximum(upper - lower, 1e-12)).clip(0, 1 - 1e-6)
        # The top class has no end: its excess is exponential.
        excess = np.where(top, -np.log1p(-share), share ** self.powers[rung])
        rain.ravel()[wet] = self.floors[rung] + self.widths[rung] * excess
        return rain
