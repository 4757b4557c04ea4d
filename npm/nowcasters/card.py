"""What a model says about itself: how it is built, what it learnt from, and where that ends."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
import pydantic
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.networks.system import Architecture
from npm.nowcasters.calibration import LeadCalibration

FORMAT_VERSION = 2
SEASON_DAYS = 30  # a date this close to a training day is in a season that the model has seen
LATITUDE_MARGIN = 1.0  # degrees
BACKGROUND_PERCENTILE = 90  # of the infrared, as a stand-in for the temperature of clear ground
BACKGROUND_MARGIN = 10.0  # K


class Region(pydantic.BaseModel):
    box: tuple[float, float, float, float]
    images: str
    truth: str
    simulated: bool
    days: list[dt.date]  # used for weights, validation or calibration
    test_days: list[dt.date]  # held back from all of them


class ModelCard(pydantic.BaseModel):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    architecture: Architecture
    calibration: list[LeadCalibration]  # for observed frames, then for each lead; empty if there is none
    rain_calibration: list[LeadCalibration] = []  # the same for odds that observed rain has corrected
    class_means: list[float]  # mm/h: the mean of the rain from each rate of the ladder to the next
    regions: list[Region]  # a fine-tuned model lists its parent's first
    corrected_images: bool  # for viewing angle
    kelvin_range: tuple[float, float]  # of the first channel
    coldest_background: float  # K
    recipe: dict[str, Any]
    parent: str = ""  # the checksum of the model that it was tuned from
    training_seconds: float
    software: str
    licence: str
    checksum: str = ""  # SHA-256 of the weights

    @property
    def simulated(self) -> bool:
        """Whether it has seen nothing but simulated weather."""
        return all(region.simulated for region in self.regions)

    @property
    def days_of_year(self) -> list[int]:
        return sorted({day.timetuple().tm_yday for region in self.regions for day in region.days})

    @property
    def whole_year(self) -> bool:
        return all(self._season_seen(day) for day in range(1, 366))

    def _season_seen(self, day_of_year: int) -> bool:
        apart = np.abs(np.array(self.days_of_year) - day_of_year)
        return bool(np.minimum(apart, 366 - apart).min() <= SEASON_DAYS)

    def has_seen(self, times: pd.DatetimeIndex, box: Box, simulated: bool) -> bool:
        """Whether any of `times` falls on a training day of a region that overlaps `box`."""
        days = set(times.date)
        return any(
            region.simulated == simulated
            and Box(*region.box).overlap(box)
            and not days.isdisjoint(region.days)
            for region in self.regions
        )

    def limits(self, past: xr.Dataset, day_of_year: int, leads: pd.TimedeltaIndex) -> str:
        """One line on where this input lies outside the training data; empty if it does not."""
        notes = []
        box = Grid.of(past).bounds()
        south, north = min(r.box[1] for r in self.regions), max(r.box[3] for r in self.regions)
        if box.south < south - LATITUDE_MARGIN or box.north > north + LATITUDE_MARGIN:
            notes.append(f"latitude (trained on {_latitude(south)} to {_latitude(north)})")
        if not self._season_seen(day_of_year):
            notes.append(f"season (no training day within {SEASON_DAYS} days of this date)")
        kelvin = past[self.architecture.channels[0]].values[-1]
        kelvin, (low, high) = kelvin[np.isfinite(kelvin)], self.kelvin_range
        if np.mean((kelvin < low) | (kelvin > high)) > 0.005:
            notes.append(f"temperature (trained on {low:.0f} to {high:.0f} K)")
        elif np.percentile(kelvin, BACKGROUND_PERCENTILE) < self.coldest_background - BACKGROUND_MARGIN:
            notes.append("temperature (colder ground or wider overcast than in training)")
        trained = self.architecture.leads * self.architecture.step_minutes / 60
        if leads[-1] > pd.Timedelta(hours=trained):
            notes.append(f"lead (past the trained range of +{trained:g} h)")
        line = f"Outside the model's training: {'; '.join(notes)}." if notes else ""
        return f"Trained on simulated weather only. {line}".strip() if self.simulated else line


def _latitude(degrees: float) -> str:
    return f"{abs(degrees):.0f}°{'S' if degrees < 0 else 'N'}"


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """The content of a `model.json` of any earlier format, in today's."""
    if stored["format_version"] == 1:
        # Its ladder was fixed, and is the default of `ExceedanceConfig`. The means are the corpus's.
        class_means = [0.53, 1.42, 2.82, 5.5, 10.6, 22.6] if stored["calibration"] else []
        stored = {**stored, "format_version": 2, "class_means": class_means}
        stage2 = stored["architecture"]["stage2"]
        if stage2["kind"] == "stegogan":
            stage2 = {**stage2, "split": stage2["blocks"] - 1, "pool": 0}
            stored["architecture"] = {**stored["architecture"], "stage2": stage2}
    return stored
