"""Why here? How much each input frame and cell drove a place's expected total."""

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from npm.forecasts.amounts import running_totals
from npm.forecasts.clouds import CLEAR_SKY
from npm.forecasts.inputs import cut_to, issue_time, model_grid
from npm.forecasts.run import ModelInputs
from npm.geo.cells import cell_at
from npm.geo.grid import Grid
from npm.networks.wind import mirrored_wind
from npm.nowcasters.calibration import climate_shift
from npm.nowcasters.network_input import NetworkInput
from npm.nowcasters.neural import NeuralNowcaster
from npm.nowcasters.protocol import name_of
from npm.nowcasters.rain_fields import RainFields
from npm.nowcasters.registry import ModelLike, load_model
from npm.scenes.scene import is_simulated
from npm.support.errors import InputError, ModelError
from npm.support.times import HOUR, TimeLike

# Cells of `wind_resolution` on each side of the place, which hold all but a trace of the influence.
REACH = 96
PATH_STEPS = 12


def explain(
    scene: xr.DataTree,
    time: TimeLike | None = None,
    *,
    longitude: float,
    latitude: float,
    model: ModelLike = "npm",
    hours: float | None = None,
) -> xr.DataArray:
    """How many mm of a place's expected total are owed to the cloud in each input frame and cell.

    The method is integrated gradients (Sundararajan and others, 2017): the cloud is faded in from a clear
    sky, and each cell is credited with what it adds on the way. The wind is held as it was found, and
    any global model's rain as it was given.

    Parameters
    ----------
    scene
        From `npm.open_scene` or `npm.simulate`.
    time
        The issue time; None is the latest.
    longitude, latitude
        The place, in degrees.
    model
        One that gives odds.
    hours
        The total runs from the issue time to this lead, within the model's trained range.

    Returns
    -------
    `influence(past, y, x)` in mm, on the forecast's cells. It is negative where cloud lowered the total,
    and NaN where a frame has a hole. Its attributes are `total_mm`; `clear_sky_mm`, the total with no cloud;
    and `outside_mm`, the influence of the margin around a box. The influences add up to about
    `total_mm - clear_sky_mm`.

    Examples
    --------
    >>> scene = npm.simulate(hours=6, bbox=(60, -8, 64, -5))
    >>> why = npm.explain(scene, longitude=62.05, latitude=-6.55)
    >>> by_frame = why.sum(["y", "x"])
    >>> by_frame.dims
    ('past',)
    """
    nowcaster = load_model(model, "cpu")
    if not isinstance(nowcaster, NeuralNowcaster) or not nowcaster.card.calibration:
        raise ModelError(f"{name_of(nowcaster)} cannot be explained: that needs a network that gives odds.")
    if nowcaster.needs.past_rain:
        raise ModelError(
            f"{nowcaster.name} also takes observed rain, and only the images' part can be explained."
        )
    needs, architecture = nowcaster.needs, nowcaster.card.architecture
    leads = needs.leads(hours)
    inputs = ModelInputs(scene)
    box = model_grid(inputs.images, needs)
    if cell_at(box, longitude, latitude) is None:
        raise InputError(
            f"Longitude {longitude:g}, latitude {latitude:g} lies outside the scene, {box.bounds()}."
        )
    issued = issue_time(inputs.images, time)
    past = inputs.past(nowcaster, issued, leads[-1] / HOUR)
    row, column = cell_at(Grid.of(past), longitude, latitude) or (0, 0)
    reach = REACH * architecture.wind_pooling
    near = {"y": slice(max(row - reach, 0), row + reach), "x": slice(max(column - reach, 0), column + reach)}
    given = NetworkInput.build(past.isel(near), architecture, nowcaster.runner.stride).with_gaps_bridged(past)
    given = given.with_global_rain(past.isel(near))
    row, column = row - near["y"].start, column - near["x"].start
    if needs.lacks_input(given.missing[:, row, column]):
        raise InputError("The images have a hole at that place, so it has no forecast to explain.")

    # The hours that the rate at each step counts for, as in every total.
    steps = np.eye(len(leads) + 1, dtype="f4")[:, None]
    weights = torch.from_numpy(running_totals(steps[0], steps[1:], leads)[-1, 0])
    total = _Total(nowcaster, given, nowcaster.told_time(issued), weights, (row, column))
    # An extra field stays as it was observed, since no value of it is known to mean a clear sky.
    sky = [CLEAR_SKY.get(name, np.nan) for name in architecture.inputs]
    clear = torch.from_numpy(architecture.normalise(np.array(sky, "f4")[:, None, None]))
    cloudless = torch.fmax(given.frames, clear)

    influence = np.zeros(past[needs.channels[0]].shape, "f4")
    influence[:, near["y"], near["x"]] = given.unpad(
        _integrated_gradients(total, cloudless, given.frames).sum(2)
    )
    influence[np.isnan(past[needs.channels[0]].values)] = np.nan
    coords = {"past": needs.offsets(), "init_time": issued, **Grid.of(past).coords()}
    shown = cut_to(xr.Dataset({"influence": (("past", "y", "x"), influence)}, coords), box)["influence"]
    with torch.no_grad():
        return shown.assign_attrs(
            units="mm",
            long_name=f"Influence on the expected {leads[-1] / HOUR:g}-hour total",
            longitude=longitude,
            latitude=latitude,
            total_mm=float(total(given.frames)),
            clear_sky_mm=float(total(cloudless)),
            outside_mm=float(np.nansum(influence) - shown.sum()),
            model=nowcaster.name,
            simulated=int(is_simulated(scene)),
        )


class _Total:
    """One cell's expected total as a function of the input frames, through which gradients pass."""

    def __init__(
        self,
        model: NeuralNowcaster,
        given: NetworkInput,
        told: pd.Timestamp,
        hours: Tensor,
        cell: tuple[int, int],
    ) -> None:
        card, self.device = model.card, model.runner.device
        self.passes = model.runner.passes
        self.conditions = given.conditions(told).to(self.device)
        self.wind = given.wind().to(self.device)
        self.hours = hours
        self.cell = (cell[0] + given.inner[0].start, cell[1] + given.inner[1].start)
        self.rates, climate = card.architecture.rates, model.climate(given, told)
        self.climate = torch.zeros(()) if climate is None else climate[0][self.cell]
        fields = RainFields(card, model.runner, given)
        calibration = [fields.calibration_at(step, self.cell) for step in range(len(hours))]
        self.climate_weight = torch.tensor([lead.climate for lead in calibration])
        self.slope = torch.tensor([lead.slope for lead in calibration])
        self.offset = torch.tensor([lead.offset for lead in calibration])
        self.class_steps = torch.tensor(np.diff(card.class_means, prepend=0), dtype=torch.float32)

    def __call__(self, frames: Tensor) -> Tensor:
        frames = frames.to(self.device)
        first = self.passes[0][0]
        now = first.estimate(frames[:, -2:], self.conditions.terrain)[:, -1:]
        later = []
        for member, dims in self.passes:
            mirrored = frames.flip(dims), self.conditions.flip(dims), mirrored_wind(self.wind, dims)
            later.append(member.by_patch(*mirrored, leads=len(self.hours) - 1)[1].flip(dims))
        by_patch = torch.cat([now, torch.stack(later).mean(0)], 1)
        logits = first.to_cells(by_patch, frames)[0, :, :, self.cell[0], self.cell[1]].cpu()
        logits = logits + (self.climate_weight * climate_shift(logits.T, self.climate, self.rates))[:, None]
        odds = (logits * self.slope + self.offset).cummin(1).values.sigmoid()
        return self.hours @ odds @ self.class_steps


def _integrated_gradients(total: _Total, start: Tensor, end: Tensor) -> Tensor:
    gradients = torch.zeros_like(end)
    with torch.enable_grad():
        for share in (torch.arange(PATH_STEPS) + 0.5) / PATH_STEPS:
            frames = torch.lerp(start, end, share).requires_grad_()
            gradients += torch.autograd.grad(total(frames), frames)[0]
    return gradients * (end - start) / PATH_STEPS
