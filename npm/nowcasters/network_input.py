"""From images on a grid to the tensors that a network takes."""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor
from torch.nn import functional as F

from npm.geo.climate import usual_rain
from npm.geo.grid import Grid
from npm.geo.terrain import terrain
from npm.geo.viewing import LimbCurve
from npm.networks.conditions import Conditions
from npm.networks.gaps import bridged
from npm.networks.past_rain.given import GIVEN_FRAMES, GivenRain
from npm.networks.system import Architecture
from npm.networks.wind import estimate_wind
from npm.nowcasters.protocol import RUN_START, Needs
from npm.nowcasters.stored_needs import needs_from
from npm.support.errors import InputError
from npm.support.quantities import GLOBAL_RAIN
from npm.support.times import HOUR

ON_TIME = 0.2  # steps; an image this near to its frame's time is taken as it is


def needs_for(architecture: Architecture, corrected: bool, limb_curve: LimbCurve = "mergir") -> Needs:
    return needs_from(asdict(architecture), corrected, limb_curve)


def stack_channels(images: xr.Dataset, architecture: Architecture) -> np.ndarray:
    """(time, input, y, x): the channels in K, and then any observed extra fields."""
    for extra in architecture.observed_extras:
        stated = images[extra.name].attrs.get("units")
        if stated and extra.units and stated != extra.units:
            raise InputError(
                f"The model takes {extra.name} in {extra.units}, and the scene has it in {stated}. Convert it. If the "
                f"two only differ in spelling, state them: --variable {extra.name}=NAME:{extra.units}."
            )
    return np.stack([images[name].values for name in architecture.inputs], axis=1)


def given_rain(past: xr.Dataset, step: pd.Timedelta) -> GivenRain:
    """From the inputs of a model that asks for past rain."""
    delay = (past.indexes["time"][-1] - past["rain_time"].values[-1]) / step
    return GivenRain(torch.from_numpy(past["rain"].values[None, -GIVEN_FRAMES:]), torch.tensor([delay]))


def run_ages(starts: pd.DatetimeIndex, issued: pd.Timestamp) -> np.ndarray:
    """The hours from each of `starts` to `issued`; 0 for a lead that has no run."""
    return np.nan_to_num(np.asarray((issued - starts) / HOUR, "f4"))


def fill_holes(frames: np.ndarray) -> np.ndarray:
    """Give each NaN in (..., y, x) its nearest value, so that a network sees no false edge there."""
    holes = np.isnan(frames)
    if not holes.any():
        return frames
    from scipy import ndimage

    filled = np.nan_to_num(frames)
    for index in np.ndindex(frames.shape[:-2]):
        if holes[index].any() and not holes[index].all():
            nearest = ndimage.distance_transform_edt(
                holes[index], return_distances=False, return_indices=True
            )
            filled[index] = frames[index][tuple(nearest)]
    return filled


def column_longitudes(grid: Grid) -> np.ndarray:
    return np.nan_to_num(grid.to_lonlat(grid.x, np.full(grid.nx, grid.y.mean()))[0])


def hours_by_column(architecture: Architecture, utc_hour: float, longitudes: np.ndarray) -> np.ndarray:
    offsets = longitudes / 15 if architecture.stage1.solar_time else np.zeros_like(longitudes)
    return ((utc_hour + offsets) % 24).astype("f4")


def hour_of(time: pd.Timestamp) -> float:
    return time.hour + time.minute / 60


@dataclass(frozen=True)
class NetworkInput:
    """Frames padded out to the network's global lattice, so that two boxes agree where they overlap."""

    frames: Tensor  # (1, time, channel, y, x), normalised
    missing: np.ndarray  # (time, y, x), before padding
    terrain: Tensor
    longitudes: np.ndarray
    inner: tuple[slice, slice]
    architecture: Architecture
    grid: Grid
    gaps: Tensor | None = None  # as in `Conditions`, once lost frames have been bridged
    global_rain: Tensor | None = None  # as in `Conditions`, if any run has rain here
    run_age: Tensor | None = None

    @classmethod
    def build(cls, images: xr.Dataset, architecture: Architecture, stride: int) -> Self:
        grid, kelvin = Grid.of(images), stack_channels(images, architecture)
        first = (int(np.floor(grid.y0 / grid.dy + 1e-3)), int(np.floor(grid.x0 / grid.dx + 1e-3)))
        margins = [
            (start % stride, -(start + size) % stride) for start, size in zip(first, grid.shape, strict=True)
        ]

        def padded(values: np.ndarray) -> Tensor:
            return torch.from_numpy(np.pad(values, [(0, 0)] * (values.ndim - 2) + margins, mode="edge"))[None]

        ground = terrain(grid)
        return cls(
            padded(fill_holes(architecture.normalise(kelvin))),
            np.isnan(kelvin).any(axis=1),
            padded(architecture.terrain_input(ground["elevation"].values, ground["land"].values)),
            np.pad(column_longitudes(grid), margins[1], mode="edge"),
            (slice(margins[0][0], margins[0][0] + grid.ny), slice(margins[1][0], margins[1][0] + grid.nx)),
            architecture,
            grid,
        )

    def with_gaps_bridged(self, past: xr.Dataset) -> Self:
        """For a model that copes with lost frames: those of `past`, and the holes in earlier ones, made good."""
        if not self.architecture.bridges_gaps:
            return self
        wanted = past.indexes["time"]
        taken = pd.DatetimeIndex(past["image_time"].values) if "image_time" in past.coords else wanted
        step = pd.Timedelta(minutes=self.architecture.step_minutes)
        offsets = np.asarray((taken - wanted) / step)
        times = np.arange(1 - len(wanted), 1) + np.where(np.abs(offsets) < ON_TIME, 0, offsets)
        times[self.missing.all(axis=(1, 2))] = np.nan
        holes = self.missing & ~self.missing[-1]
        if not holes.any() and not (times % 1).any():
            return self
        padded_holes, pooling = self.pad(torch.from_numpy(holes), False), self.architecture.wind_pooling
        frames, gaps = bridged(self.frames[0], times.tolist(), padded_holes, pooling=pooling)
        return replace(self, frames=frames[None], gaps=gaps[None])

    def wind(self) -> Tensor:
        """(1, 2, y, x): cells a step along x and y."""
        return estimate_wind(self.frames, self.architecture.wind_pooling)

    def with_global_rain(self, past: xr.Dataset) -> Self:
        """For a model that takes it: the global rain of `past`, if it has any."""
        row = self.architecture.global_rain
        if row is None or GLOBAL_RAIN not in past.coords or np.isnan(past[GLOBAL_RAIN].values).all():
            return self
        rain = self.extended(torch.from_numpy(row.scaled(past[GLOBAL_RAIN].values)))
        ages = run_ages(pd.DatetimeIndex(past[RUN_START].values), past.indexes["time"][-1])
        return replace(self, global_rain=rain[None], run_age=torch.from_numpy(ages)[None])

    def climate(self, date: pd.Timestamp) -> Tensor | None:
        """(1, y, x): the usual rain of `date`, scaled; None for a model that does not take it."""
        if self.architecture.climate is None:
            return None
        scaled = self.architecture.climate.scaled(usual_rain(self.grid, date))
        return self.extended(torch.from_numpy(scaled)[None])

    def extended(self, maps: Tensor) -> Tensor:
        """(n, y, x) out to the size of `frames`, by repeating the edges."""
        return F.pad(maps, self._margins, mode="replicate")

    def conditions(self, time: pd.Timestamp) -> Conditions:
        hours = hours_by_column(self.architecture, hour_of(time), self.longitudes)
        day = torch.tensor([float(time.day_of_year)])
        return Conditions(
            self.terrain, day, torch.from_numpy(hours)[None], self.gaps, self.global_rain, self.run_age
        )

    @property
    def _margins(self) -> tuple[int, int, int, int]:
        """The cells of padding: west, east, south and north."""
        (rows, columns), (height, width) = self.inner, self.frames.shape[-2:]
        return columns.start, width - columns.stop, rows.start, height - rows.stop

    def pad(self, cells: Tensor, value: float) -> Tensor:
        """(..., y, x) out to the size of `frames`."""
        return F.pad(cells, self._margins, value=value)

    def unpad(self, output: Tensor) -> np.ndarray:
        return output[0, ..., self.inner[0], self.inner[1]].numpy()
