"""Seeded, simulated storms, for tests and for a first run with no data. No skill figure comes from them.

Every frame is a function of the seed and its time alone, so any period can be read lazily.
Storms are born most often in the local afternoon. The planted seasonal cycle peaks in mid-July:
storms are then more frequent, and the same cloud gives more rain.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import xarray as xr

from npm.geo.grid import Box, Grid, check_frame_size
from npm.readers.frames import Frames
from npm.scenes.regions import Assembly
from npm.scenes.scene import BoxLike
from npm.scenes.storms import FIBRES, REACH, WIND, storm_fields, texture
from npm.scenes.storms import Storm as Storm
from npm.support.errors import InputError, LimitError
from npm.support.quantities import CHANNELS
from npm.support.times import HOUR, TimeLike, parse_time

OPEN_OCEAN = (58.0, -12.0, 74.0, 0.0)
WETTEST_DAY = 196
LONGEST_LIFE = 16  # hours
BIRTHS = 0.007  # storms per square degree and hour, in the mean
TEXTURE_CELL = 0.08  # degrees
CLEAR_SEA, ANVIL_TOP, OVERSHOOT = (
    295.0,
    211.0,
    22.0,
)  # K; a core's top is up to this much colder than the anvil
CACHED_CELLS = 2**16  # in a window whose storms are kept for the next variable
MAX_FRAMES = 1_000_000  # 57 years of half hours


def season(time: pd.Timestamp) -> float:
    """1 on the wettest day of the simulated year, and -1 six months later."""
    return math.cos(2 * math.pi * (time.day_of_year - WETTEST_DAY) / 365.25)


@dataclass(frozen=True)
class _Weather:
    seed: int
    box: Box
    planted: tuple[Storm, ...]

    def _born_in(self, hours_since_1970: int) -> list[Storm]:
        hour = pd.Timestamp(hours_since_1970 * HOUR.value)
        random = np.random.default_rng([self.seed, hour.toordinal(), hour.hour])
        # Storms drift in from outside the box.
        around = Box(self.box.west - 1, self.box.south - 1.5, self.box.east + 3, self.box.north + 1)
        solar = hour.hour + (around.west + around.east) / 30
        daily = 1 + 0.6 * math.cos(2 * math.pi * (solar - 14) / 24)
        return [
            Storm(
                hour + random.random() * HOUR,
                random.uniform(around.west, around.east),
                random.uniform(around.south, around.north),
                life=random.uniform(8, LONGEST_LIFE),
                radius=0.3 + 1.1 * random.random() ** 2,
                strength=random.uniform(0.65, 1.1),
                wind=(WIND[0] + random.normal(0, 0.03), WIND[1] + random.normal(0, 0.03)),
            )
            for _ in range(random.poisson(BIRTHS * around.area * daily * (1 + 0.4 * season(hour))))
        ]

    def _storms(self, time: pd.Timestamp) -> list[Storm]:
        last = time.value // HOUR.value
        hours = range(last - LONGEST_LIFE, last + 1)
        return [*self.planted, *(storm for hour in hours for storm in _cached_births(self, hour))]

    def _convection(self, time: pd.Timestamp, window: Grid) -> np.ndarray:
        """The anvils and the cores of all the storms, as (2, y, x)."""
        x, y = window.x, window.y
        fields = np.zeros((2, *window.shape), "f4")
        for storm in self._storms(time):
            age = (time.value - storm.born.value) / HOUR.value
            if not 0 < age < storm.life:
                continue
            east, north = x - storm.lon - storm.wind[0] * age, y - storm.lat - storm.wind[1] * age
            reach = (-REACH * storm.radius, REACH * storm.radius)
            columns, rows = slice(*east.searchsorted(reach)), slice(*north.searchsorted(reach))
            if fields[:, rows, columns].size:
                fields[:, rows, columns] += storm_fields(storm, self.seed, age, east[columns], north[rows])
        return fields

    def frame(self, variable: str, time: pd.Timestamp, window: Grid) -> np.ndarray:
        x, y = window.x, window.y
        hours = time.value / HOUR.value
        rows, columns = (y - WIND[1] * hours) / TEXTURE_CELL, (x - WIND[0] * hours) / TEXTURE_CELL
        fine = texture(self.seed, rows, columns)
        convection = _cached_convection if window.nx * window.ny <= CACHED_CELLS else _Weather._convection
        anvil, cores = convection(self, time, window)
        if variable == "rain":
            steady = 2.5 * np.maximum(np.tanh(anvil * np.exp(0.35 * fine) - 0.9), 0)
            rate = (steady + 20 * np.tanh(0.8 * cores) ** 2) * np.exp(0.3 * fine)
            rate *= 1 + 0.7 * season(time)
            return np.where(rate >= 0.1, rate, 0)
        # Between the storms lie fields of low cumulus, and streaks of thin cirrus. Neither rains.
        moisture = texture(self.seed, rows / 4, columns / 4)
        cumulus = np.tanh(np.maximum(fine + 0.7 * moisture - 0.7, 0))
        cirrus = np.tanh(np.maximum(texture(self.seed, 0.7 * rows + 90, 0.7 * columns, FIBRES) - 1.1, 0))
        background = CLEAR_SEA - 0.8 * moisture - 11 * cumulus - 20 * cirrus
        cover = 1 - np.exp(-1.9 * anvil - 3 * cores)
        kelvin = background + cover * (ANVIL_TOP + 2.5 * fine - background) - OVERSHOOT * np.tanh(0.8 * cores)
        clear_vapour = {"ir105": np.inf, "wv063": 240 - 2 * moisture, "wv073": 258 - 3 * moisture}
        return np.minimum(kelvin, clear_vapour[variable])


_cached_births = lru_cache(maxsize=4096)(_Weather._born_in)
_cached_convection = lru_cache(maxsize=16)(_Weather._convection)  # a training window's images, then its rain


def _load(
    weather: _Weather, child: str, variable: str, times: pd.DatetimeIndex, grid: Grid,
    index: int, rows: slice, columns: slice,
) -> np.ndarray:  # fmt: skip
    x, y = grid.x[columns], grid.y[rows]
    values = weather.frame(variable, times[index], replace(grid, x0=x[0], y0=y[0], nx=len(x), ny=len(y)))
    if child == "radar":
        west, south, east, north = weather.box
        distance = np.hypot(x - (0.55 * west + 0.45 * east), y[:, None] - (south + north) / 2)
        values[distance > 0.42 * min(east - west, north - south)] = np.nan
    return values


def _clock(first: pd.Timestamp, hours: float, step_minutes: float) -> pd.DatetimeIndex:
    if not (hours > 0 and step_minutes >= 1):
        raise InputError(
            f"A simulation needs some hours and a step of a minute or more, not {hours:g} and {step_minutes:g}."
        )
    count = hours * 60 / step_minutes
    if count > MAX_FRAMES:
        raise LimitError(f"That is {count:,.0f} frames; the limit is {MAX_FRAMES:,}. Simulate fewer hours.")
    if first.value + count * step_minutes * 60e9 > pd.Timestamp.max.value:
        raise LimitError(
            f"The simulation would pass the year {pd.Timestamp.max.year}, the last that can be held."
        )
    return pd.date_range(first, periods=math.ceil(count), freq=pd.Timedelta(minutes=step_minutes))


def simulate(
    start: TimeLike = "2030-07-15",
    hours: int = 24,
    *,
    bbox: BoxLike = OPEN_OCEAN,
    resolution: float = 0.1,
    step_minutes: int = 30,
    seed: int = 0,
    storms: tuple[Storm, ...] = (),
) -> xr.DataTree:
    """A lazy, simulated scene: three channels, IMERG-like rain, and finer radar with a coverage edge.

    Parameters
    ----------
    start, hours, step_minutes
        The first frame, the length of the period, and the time between frames.
    bbox, resolution
        The area (west, south, east, north) and the side of a cell, in degrees.
    seed
        The same seed gives the same weather.
    storms
        Added to the random ones, to stage an event.

    Returns
    -------
    A scene with the children `images` (K), `imerg` and `radar` (mm/h), as `open_scene` gives one. It and
    whatever is made from it are labelled as simulated.

    Examples
    --------
    >>> scene = npm.simulate("2030-07-15", hours=6, bbox=(60, -8, 64, -5))
    >>> list(scene.children), scene["images/ir105"].shape
    (['images', 'imerg', 'radar'], (12, 30, 40))
    """
    box = Box.parse(bbox)
    weather = _Weather(seed, box, tuple(storms))
    times = _clock(parse_time(start), hours, step_minutes)
    if not 0 < resolution <= 10:
        raise InputError(f"The resolution is in degrees, above 0 and up to 10, not {resolution:g}.")
    grid, fine = Grid.covering(box, resolution), Grid.covering(box, resolution / 2)
    check_frame_size(*fine.shape)
    layout = [
        *(("images", name, grid) for name in CHANNELS),
        ("imerg", "rain", grid),
        ("radar", "rain", fine),
    ]
    attrs = {"source": "simulated", "simulated": 1}
    frames = [
        Frames(
            child,
            name,
            times,
            cells,
            partial(_load, weather, child, name, times, cells),
            "simulated",
            attrs,
            content=partial(repr, weather),
        )
        for child, name, cells in layout
    ]
    return Assembly(frames).scenes[0]
