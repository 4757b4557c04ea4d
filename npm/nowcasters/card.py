"""What a model says about itself: how it is built, what it learnt from, and where that ends."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd
import pydantic
import xarray as xr

from npm.geo.grid import Box, Grid
from npm.geo.viewing import LimbCurve
from npm.networks.system import Architecture
from npm.nowcasters.calibration import LeadCalibration
from npm.support.notes import Note, OtherGlobalModel, OutsideTraining, SimulatedTraining
from npm.support.quantities import GLOBAL_RAIN

FORMAT_VERSION = 4
SEASON_DAYS = 30  # a date this close to a training day is in a season that the model has seen
LATITUDE_MARGIN = 1.0  # degrees
BACKGROUND_PERCENTILE = 90  # of the infrared, as a stand-in for the temperature of clear ground
BACKGROUND_MARGIN = 10.0  # K


class Region(pydantic.BaseModel):
    box: tuple[float, float, float, float]
    images: str
    truth: str
    global_model: str = ""  # whose rain it was given, if it takes `global_rain`
    simulated: bool
    days: list[dt.date]  # used for weights, validation or calibration
    test_days: list[dt.date]  # held back from all of them


class ModelCard(pydantic.BaseModel):
    """The content of `model.json`."""

    format_version: int = FORMAT_VERSION
    architecture: Architecture
    calibration: list[LeadCalibration]  # for observed frames, then for each lead; empty if there is none
    rain_calibration: list[LeadCalibration] = []  # the same for odds that observed rain has corrected
    global_rain_calibration: list[LeadCalibration] = []  # and for odds that a global model has had a say in
    class_means: list[float]  # mm/h: the mean of the rain from each rate of the ladder to the next
    regions: list[Region]  # a fine-tuned model lists its parent's first
    corrected_images: bool  # for viewing angle
    limb_curve: LimbCurve = "mergir"  # with which raw images are corrected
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
    def global_models(self) -> list[str]:
        """Those whose rain it was given in training."""
        return sorted({region.global_model for region in self.regions} - {""})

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

    def limits(self, past: xr.Dataset, day_of_year: int) -> list[Note]:
        """Where this input lies outside the training data."""
        box = Grid.of(past).bounds()
        south, north = min(r.box[1] for r in self.regions), max(r.box[3] for r in self.regions)
        new_latitude = box.south < south - LATITUDE_MARGIN or box.north > north + LATITUDE_MARGIN
        kelvin = past[self.architecture.channels[0]].values[-1]
        kelvin, (low, high) = kelvin[np.isfinite(kelvin)], self.kelvin_range
        new_temperature = np.mean((kelvin < low) | (kelvin > high)) > 0.005
        overcast = np.mean(kelvin < self.coldest_background - BACKGROUND_MARGIN) > BACKGROUND_PERCENTILE / 100
        outside = OutsideTraining(
            latitudes=(south, north) if new_latitude else (),
            season_days=0 if self._season_seen(day_of_year) else SEASON_DAYS,
            kelvin_range=(low, high) if new_temperature else (),
            cold_background=bool(overcast and not new_temperature),
        )
        notes: list[Note] = [SimulatedTraining()] if self.simulated else []
        given = past[GLOBAL_RAIN].attrs.get("source") if GLOBAL_RAIN in past.coords else ""
        if given and given not in self.global_models:
            notes.append(OtherGlobalModel(given, self.global_models))
        return notes if outside == OutsideTraining() else [*notes, outside]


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
    if (
        stored["format_version"] == 2
    ):  # any raw images that it learnt from were corrected by the earlier curve
        stored = {**stored, "format_version": 3, "limb_curve": "pyspectral"}
    if stored["format_version"] == 3:  # it found the wind on its own cells, however fine
        architecture = stored["architecture"]
        finest = min(architecture["resolution"], Architecture.wind_resolution)
        stored = {**stored, "format_version": 4, "architecture": {**architecture, "wind_resolution": finest}}
    return stored
