"""Seeded, simulated storms, for tests and for a first run with no data. No skill figure comes from them.

Every frame is a function of the seed and its time alone, so any period can be read lazily.
Storms are born most often in the local afternoon. The planted seasonal cycle peaks in mid-July:
storms are then more frequent, and the same cloud gives more rain.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage

from npm.geo.grid import Box, Grid
from npm.readers.frames import Frames
from npm.scenes.scene import BoxLike, assemble
from npm.support.quantities import CHANNELS
from npm.support.times import HOUR, TimeLike, parse_time

OPEN_OCEAN = (58.0, -12.0, 74.0, 0.0)
WETTEST_DAY = 196
LONGEST_LIFE = 16  # hours
BIRTHS = 0.007  # storms per square degree and hour, in the mean
WIND = (-0.16, 0.04)  # degrees an hour, eastward and northward
TEXTURE_CELL = 0.05  # degrees


class Storm(NamedTuple):
    """A storm that is born at (`lon`, `lat`) and drifts with `wind`."""

    born: pd.Timestamp
    lon: float
    lat: float
    life: float = 12.0  # hours
    radius: float = 0.9  # degrees, at its peak
    strength: float = 1.0
    wind: tuple[float, float] = WIND


def season(time: pd.Timestamp) -> float:
    """1 on the wettest day of the simulated year, and -1 six months later."""
    return math.cos(2 * math.pi * (time.day_of_year - WETTEST_DAY) / 365.25)


@lru_cache(maxsize=4)
def _texture(seed: int) -> np.ndarray:
    """Noise of unit variance that tiles the plane."""
    noise = np.random.default_rng(seed).normal(size=(512, 512))
    field = sum(size * ndimage.gaussian_filter(noise, size, mode="wrap") for size in (2.0, 5.0, 12.0))
    return (field / np.std(field)).astype("f4")


@dataclass(frozen=True)
class _Weather:
    seed: int
    box: Box
    planted: tuple[Storm, ...]

    def _born_in(self, hour: pd.Timestamp) -> list[Storm]:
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
                radius=random.uniform(0.35, 1.0),
                strength=random.uniform(0.65, 1.1),
                wind=(WIND[0] + random.normal(0, 0.03), WIND[1] + random.normal(0, 0.03)),
            )
            for _ in range(random.poisson(BIRTHS * around.area * daily * (1 + 0.4 * season(hour))))
        ]

    def _storms(self, time: pd.Timestamp) -> list[Storm]:
        hours = pd.date_range(end=time.floor("h"), periods=LONGEST_LIFE + 1, freq="h")
        return [*self.planted, *(storm for hour in hours for storm in _cached_births(self, hour))]

    def frame(self, variable: str, time: pd.Timestamp, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        hours = time.value / HOUR.value
        upwind = np.meshgrid(y - WIND[1] * hours, x - WIND[0] * hours, indexing="ij")
        where = np.array(upwind) / TEXTURE_CELL % 512
        texture = ndimage.map_coordinates(_texture(self.seed), where, order=1, mode="grid-wrap")
        cloud = np.zeros_like(texture)
        for storm in self._storms(time):
            age = (time - storm.born) / HOUR
            if 0 < age < storm.life:
                vigour = math.sin(math.pi * (age / storm.life) ** 0.75)
                radius = storm.radius * (0.45 + 0.75 * math.sqrt(age / storm.life))
                along_x = np.exp(-(((x - storm.lon - storm.wind[0] * age) / radius) ** 2))
                along_y = np.exp(-(((y - storm.lat - storm.wind[1] * age) / radius) ** 2))
                cloud += 1.9 * storm.strength * vigour * np.outer(along_y, along_x)
        depth = np.tanh(cloud * np.exp(0.3 * texture))
        if variable == "rain":
            rate = 14 * np.maximum((depth - 0.55) / 0.45, 0) ** 2.2 * np.exp(0.35 * texture)
            rate *= 1 + 0.7 * season(time)
            return np.where(rate >= 0.1, rate, 0)
        clear = 293 - 5 * np.maximum(texture, 0) ** 1.5
        window = clear - (clear - 197) * depth
        clear_vapour = {"ir105": np.inf, "wv063": 240 - 2 * texture, "wv073": 258 - 3 * texture}
        return np.minimum(window, clear_vapour[variable])


_cached_births = lru_cache(maxsize=4096)(_Weather._born_in)


def _load(
    weather: _Weather, child: str, variable: str, times: pd.DatetimeIndex, grid: Grid,
    index: int, rows: slice, columns: slice,
) -> np.ndarray:  # fmt: skip
    x, y = grid.x[columns], grid.y[rows]
    values = weather.frame(variable, times[index], x, y)
    if child == "radar":
        west, south, east, north = weather.box
        distance = np.hypot(x - (0.55 * west + 0.45 * east), y[:, None] - (south + north) / 2)
        values[distance > 0.42 * min(east - west, north - south)] = np.nan
    return values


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

    `storms` are added to the random ones, to stage an event.
    """
    box = Box.parse(bbox)
    weather = _Weather(seed, box, tuple(storms))
    first = parse_time(start)
    times = pd.date_range(first, first + hours * HOUR, freq=f"{step_minutes}min", inclusive="left")
    grid, fine = Grid.covering(box, resolution), Grid.covering(box, resolution / 2)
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
    return assemble(frames)[0]
