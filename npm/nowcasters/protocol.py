"""What a nowcaster is, and what it may ask for."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pandas as pd
import xarray as xr

THRESHOLDS = (1.0, 4.0, 8.0)  # mm/h
FIELD = ("lead", "y", "x")


@dataclass(frozen=True)
class Needs:
    """The input that a model owns. The defaults are the starter's."""

    channels: tuple[str, ...] = ("ir105",)
    resolution: float = 0.1  # degrees
    step_minutes: int = 60
    frames: int = 6  # how many it is handed, the last at the issue time
    required: int = 6  # how many of the last of them must exist; the others may be all NaN
    corrected: bool = True  # it learnt from images corrected for viewing angle, as MERGIR is

    @property
    def step(self) -> pd.Timedelta:
        return pd.Timedelta(minutes=self.step_minutes)

    def offsets(self) -> pd.TimedeltaIndex:
        """The input times relative to the issue time, oldest first."""
        return pd.TimedeltaIndex([self.step * index for index in range(1 - self.frames, 1)]).as_unit("ns")

    def leads(self, hours: float) -> pd.TimedeltaIndex:
        count = int(hours * 60 // self.step_minutes)
        return pd.TimedeltaIndex([self.step * index for index in range(1, count + 1)]).as_unit("ns")


@runtime_checkable
class Nowcaster(Protocol):
    """Anything with this method. It may also have `name` (a string) and `needs` (a `Needs`)."""

    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        """From images (time, y, x) in K, give `rain(lead, y, x)` in mm/h on the same grid.

        It may add `chance(threshold, lead, y, x)`, forecast channels, `past_rain(past, y, x)`
        and attributes.
        """
        ...


def needs_of(model: Nowcaster) -> Needs:
    return getattr(model, "needs", Needs())


def name_of(model: Nowcaster) -> str:
    return str(getattr(model, "name", type(model).__name__))
