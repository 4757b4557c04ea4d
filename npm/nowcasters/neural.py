"""NPM as a nowcaster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from npm.geo.grid import Box
from npm.networks.runtime.memory import reusing_memory
from npm.networks.runtime.runner import Runner
from npm.nowcasters.calibration import expected_rate
from npm.nowcasters.card import ModelCard
from npm.nowcasters.local import SHIFT, Local, correction_map
from npm.nowcasters.network_input import NetworkInput, hour_of, needs_for
from npm.nowcasters.protocol import FIELD, Estimate, Needs
from npm.nowcasters.rain_fields import RainFields, round_odds
from npm.support.errors import InputError, ModelError
from npm.support.notes import with_notes
from npm.support.quantities import THRESHOLDS
from npm.support.times import HOUR, TimeLike, parse_time


class FromImages(NamedTuple):
    """What the two stages give, on the padded grid."""

    wind: Tensor
    frames: Tensor  # (1, lead, channel, y, x), normalised
    outputs: list[Tensor]  # of stage 2, from the issue time on


@dataclass(frozen=True)
class NeuralNowcaster:
    name: str
    card: ModelCard
    runner: Runner
    day: pd.Timestamp | None = None
    hour: float | None = None
    uses_climate: bool = True
    local: Local | None = None  # if it is corrected by the last day's observed rain

    @property
    def needs(self) -> Needs:
        needs = needs_for(self.card.architecture, self.card.corrected_images, self.card.limb_curve)
        return replace(needs, history_hours=self.local.history_hours) if self.local else needs

    def has_seen(self, times: pd.DatetimeIndex, box: Box, simulated: bool) -> bool:
        return self.card.has_seen(times, box, simulated)

    def swapped(self, day: TimeLike | None, hour: float | None) -> "NeuralNowcaster":
        """The same model, told that it is another date or UTC hour. The date also decides the climate."""
        architecture = self.card.architecture
        if day is not None and not (architecture.stage1.day_embedding or architecture.climate):
            raise ModelError(f"{self.name} was trained without the day embedding, and takes no climate.")
        if hour is not None and not architecture.stage1.hour_embedding:
            raise ModelError(f"{self.name} was trained without the hour embedding.")
        if hour is not None and not (isinstance(hour, Real) and 0 <= hour < 24):
            raise InputError(f"The hour is in UTC, from 0 to below 24, not {hour!r}.")
        return replace(self, day=None if day is None else parse_time(day), hour=hour)

    def without_climate(self) -> "NeuralNowcaster":
        """The same model, as if every place had 130 mm a month. The difference is what the climate adds."""
        return replace(self, uses_climate=False)

    @reusing_memory()
    def forecast(self, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
        architecture, issued = self.card.architecture, past.indexes["time"][-1]
        self.needs.leads(leads[-1] / HOUR)  # it refuses leads that were not trained
        told = self.told_time(issued)
        given = NetworkInput.build(past, architecture, self.runner.stride).with_gaps_bridged(past)
        given = given.with_global_rain(past)
        wind = given.wind()
        frames, outputs = self.runner.by_patch(given.frames, given.conditions(told), wind, len(leads))
        observed = list(self.runner.estimate(given.frames, given.conditions(issued))[0])
        shift = given.extended(torch.from_numpy(past[SHIFT].values)) if SHIFT in past.coords else None
        fields = RainFields(self.card, self.runner, given, self.climate(given, told), shift)

        result = self._rain_fields(past, fields, FromImages(wind, frames, [observed[-1], *outputs[0]]), leads)
        images = architecture.to_kelvin(given.unpad(frames))
        for index, name in enumerate(architecture.channels):
            result[name] = (FIELD, images[:, index])
        if (unknown := self.needs.lacks_input(given.missing)).any():
            for variable in result.data_vars.values():
                variable.values[..., unknown] = np.nan
        result["past_rain"] = (("past", "y", "x"), self._estimate(fields, observed))
        result["motion"] = (("component", "y", "x"), given.unpad(wind) * (HOUR / self.needs.step))
        if self.local:
            result["correction"] = correction_map(past)
        result = with_notes(result, *self.card.limits(past, told.day_of_year))
        return result.assign_coords(component=["x", "y"]).assign_attrs(
            model_checksum=self.card.checksum,
            conditioned_day=f"{told:%Y-%m-%d}",
            conditioned_hour=hour_of(told),
            trained_hours=architecture.leads * self.needs.step / HOUR,
        )

    def climate(self, given: NetworkInput, told: pd.Timestamp) -> Tensor | None:
        return given.climate(told) if self.uses_climate else None

    def told_time(self, issued: pd.Timestamp) -> pd.Timestamp:
        """The date and hour that the model is told."""
        date = (issued if self.day is None else self.day).normalize()
        return date + (hour_of(issued) if self.hour is None else self.hour) * HOUR

    def _rain_fields(
        self, past: xr.Dataset, fields: RainFields, run: FromImages, leads: pd.TimedeltaIndex
    ) -> xr.Dataset:
        """`rain`; and `chance` and `odds`, as far as stage 2 gives them."""
        rates, chance_dims = self.card.architecture.rates, ("threshold", *FIELD)
        if not rates:
            rain, *chances = fields.plain(run.outputs[1:])
            if not chances:
                return xr.Dataset({"rain": (FIELD, rain)})
            return xr.Dataset(
                {"rain": (FIELD, rain), "chance": (chance_dims, np.stack(chances))},
                {"threshold": list(THRESHOLDS)},
            )
        odds = np.empty((len(rates), len(leads) + 1, *fields.given.missing.shape[1:]), "f4")
        maps = self._rain_maps(past, fields, run, odds)
        round_odds(odds)
        chance = odds[[rates.index(threshold) for threshold in THRESHOLDS], 1:]
        variables = {
            "rain": (FIELD, np.stack(maps[1:])),
            "chance": (chance_dims, chance),
            "odds": (("rate", "step", "y", "x"), odds),
        }
        coords = {
            "threshold": list(THRESHOLDS),
            "rate": list(rates),
            "class_mean": ("rate", self.card.class_means),
            "step": leads.insert(0, pd.Timedelta(0)),
        }
        return xr.Dataset(variables, coords)

    def _rain_maps(
        self, past: xr.Dataset, fields: RainFields, run: FromImages, odds: np.ndarray
    ) -> Sequence[np.ndarray]:
        """`rain` for each step, whose chances are written into `odds`."""
        return [fields.rain(output, step, odds[:, step]) for step, output in enumerate(run.outputs)]

    def estimate_rain(self, images: xr.Dataset) -> np.ndarray:
        """Stage 2 alone: mm/h (time, y, x) in consecutive observed frames."""
        given = NetworkInput.build(images, self.card.architecture, self.runner.stride)
        outputs = self.runner.estimate(given.frames, given.conditions(images.indexes["time"][-1]))
        return self._estimate(RainFields(self.card, self.runner, given), list(outputs[0]))

    def estimate_last(self, pair: xr.Dataset) -> Estimate:
        """Stage 2 alone, on the second of two observed frames."""
        given = NetworkInput.build(pair, self.card.architecture, self.runner.stride)
        output = self.runner.estimate(given.frames, given.conditions(pair.indexes["time"][-1]), first=1)[0, 0]
        fields, missing = RainFields(self.card, self.runner, given), given.missing.any(axis=0)
        if not (rates := self.card.architecture.rates):
            rain = np.where(missing, np.nan, fields.plain([output])[0, 0])
            return Estimate(rain, rain)
        odds = np.empty((len(rates), *missing.shape), "f4")
        rain = np.where(missing, np.nan, fields.rain(output, 0, odds))
        round_odds(odds)
        odds[:, missing] = np.nan
        return Estimate(rain, expected_rate(odds, np.array(self.card.class_means)), odds)

    def _estimate(self, fields: RainFields, outputs: list[Tensor]) -> np.ndarray:
        if self.card.architecture.rates:
            rain = np.stack([fields.rain(output, 0) for output in outputs])
        else:
            rain = fields.plain(outputs)[0]
        missing = fields.given.missing
        if (
            fields.given.gaps is None
        ):  # each estimate also leans on the frame before it; the first, on the second
            missing = missing | missing[[1, *range(len(rain) - 1)]]
        rain[missing] = np.nan
        return rain
