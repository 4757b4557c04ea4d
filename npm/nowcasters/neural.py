"""NPM as a nowcaster."""

from dataclasses import dataclass, replace
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from npm.geo.grid import Box
from npm.networks.memory import reusing_memory
from npm.networks.runtime.runner import Runner
from npm.networks.wind import estimate_wind
from npm.nowcasters.card import ModelCard
from npm.nowcasters.model_folder import CARD_FILE, read_model
from npm.nowcasters.network_input import NetworkInput, hour_of, needs_for
from npm.nowcasters.protocol import FIELD, Needs
from npm.support.errors import InputError, ModelError
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR, TimeLike, parse_time


@lru_cache(maxsize=4)
def _load(folder: Path, device: str, modified: int) -> tuple[Runner, ModelCard]:
    """`modified` is only part of the cache key: a retrained folder is read again."""
    system, card = read_model(folder)
    return Runner(system, device), card


@dataclass(frozen=True)
class NeuralNowcaster:
    name: str
    card: ModelCard
    runner: Runner
    day: pd.Timestamp | None = None
    hour: float | None = None

    @classmethod
    def load(cls, folder: Path, name: str, device: str = "auto") -> "NeuralNowcaster":
        card_file = folder / CARD_FILE
        runner, card = _load(
            folder.resolve(), device, card_file.stat().st_mtime_ns if card_file.exists() else 0
        )
        return cls(name, card, runner)

    @property
    def needs(self) -> Needs:
        return needs_for(self.card.architecture, self.card.corrected_images)

    def has_seen(self, times: pd.DatetimeIndex, box: Box, simulated: bool) -> bool:
        return self.card.has_seen(times, box, simulated)

    def swapped(self, day: TimeLike | None, hour: float | None) -> "NeuralNowcaster":
        """The same model, told that it is another date or UTC hour."""
        config = self.card.architecture.stage1
        if (day is not None and not config.day_embedding) or (hour is not None and not config.hour_embedding):
            raise ModelError(f"{self.name} was trained without that embedding.")
        if hour is not None and not (isinstance(hour, Real) and 0 <= hour < 24):
            raise InputError(f"The hour is in UTC, from 0 to below 24, not {hour!r}.")
        return replace(self, day=None if day is None else parse_time(day), hour=hour)

    @reusing_memory()
    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        architecture, issued = self.card.architecture, past.indexes["time"][-1]
        date = (issued if self.day is None else self.day).normalize()
        told = date + (hour_of(issued) if self.hour is None else self.hour) * HOUR
        given = NetworkInput.build(past, architecture, self.runner.stride)
        unknown = given.missing.any(axis=0)

        frames, images, rain, chance = given.frames, [], [], []
        for done in range(0, len(leads), architecture.leads):
            future, output = self.runner.forecast(frames, given.conditions(told + done * self.needs.step))
            frames = torch.cat([frames, future], 1)[:, -architecture.past :]
            images.append(architecture.to_kelvin(given.unpad(future)[: len(leads) - done]))
            for lead, field in enumerate(given.unpad(output)[: len(leads) - done], start=done + 1):
                rain.append(self._rain(field, lead))
                if self.card.calibration:
                    chance.append(self.card.calibration[min(lead, architecture.leads)].odds(field))
                elif len(field) > 1:
                    chance.append(field[1:])

        variables = {"rain": xr.Variable(FIELD, np.stack(rain))}
        coords: dict[str, Any] = {"component": ["x", "y"]}
        if self.card.calibration:
            rates = architecture.stage2.rates
            now = given.unpad(self.runner.estimate(given.frames[:, -2:], given.conditions(issued)))[-1]
            odds = np.stack([self.card.calibration[0].odds(now), *chance], axis=1)
            variables["odds"] = xr.Variable(("rate", "step", "y", "x"), odds)
            chance = list(odds[[rates.index(t) for t in THRESHOLDS], 1:].swapaxes(0, 1))
            coords |= {
                "rate": list(rates),
                "class_mean": ("rate", self.card.class_means),
                "step": leads.insert(0, pd.Timedelta(0)),
            }
        if chance:
            variables["chance"] = xr.Variable(("threshold", *FIELD), np.stack(chance, axis=1))
            coords["threshold"] = list(THRESHOLDS)
        for name, kelvin in zip(architecture.channels, np.concatenate(images).swapaxes(0, 1), strict=True):
            variables[name] = xr.Variable(FIELD, kelvin)
        for variable in variables.values():
            variable.values[..., unknown] = np.nan
        variables["past_rain"] = xr.Variable(("past", "y", "x"), self._estimate(given, issued))
        wind = given.unpad(estimate_wind(given.frames))
        variables["motion"] = xr.Variable(("component", "y", "x"), wind * (HOUR / self.needs.step))
        attrs = {
            "model_checksum": self.card.checksum,
            "conditioned_day": f"{date:%Y-%m-%d}",
            "conditioned_hour": hour_of(told),
            "trained_hours": architecture.leads * self.needs.step / HOUR,
            "limits": self.card.limits(past, told.day_of_year, leads),
        }
        return xr.Dataset(variables, coords, attrs)

    def estimate_rain(self, images: xr.Dataset) -> np.ndarray:
        """Stage 2 alone: mm/h (time, y, x) in consecutive observed frames."""
        given = NetworkInput.build(images, self.card.architecture, self.runner.stride)
        return self._estimate(given, images.indexes["time"][-1])

    def _estimate(self, given: NetworkInput, time: pd.Timestamp) -> np.ndarray:
        output = given.unpad(self.runner.estimate(given.frames, given.conditions(time)))
        rain = np.stack([self._rain(field, 0) for field in output])
        # Each estimate also leans on the frame before it; the first, on the second.
        rain[given.missing | given.missing[[1, *range(len(rain) - 1)]]] = np.nan
        return rain

    def _rain(self, output: np.ndarray, lead: int) -> np.ndarray:
        """mm/h from stage 2's output for one frame. Leads past the trained range use the last one's cuts."""
        calibration = self.card.calibration
        return (
            calibration[min(lead, len(calibration) - 1)].rain(output, self.card.architecture.stage2.rates)
            if calibration
            else output[0]
        )
