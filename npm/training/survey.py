"""Running finished networks over whole images, for the calibration and for the range of temperatures seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from npm.forecasts.global_rain import with_global_rain
from npm.geo.grid import Grid
from npm.networks.past_rain.correction import RainCorrection, corrected_steps
from npm.networks.past_rain.given import GIVEN_FRAMES, GivenRain
from npm.networks.runtime.runner import TILE, Runner
from npm.nowcasters.calibration import LeadCalibration
from npm.nowcasters.card import BACKGROUND_PERCENTILE
from npm.nowcasters.network_input import NetworkInput
from npm.support.errors import TrainingError
from npm.support.progress import Progress, track
from npm.support.quantities import GLOBAL_RAIN
from npm.training.augmentation import lateness
from npm.training.calibrate import Cells, fit_calibration, fit_class_means
from npm.training.data import HeldOut

MAX_WINDOWS = 96
CELLS_PER_WINDOW = 12_000

WithRain = tuple[RainCorrection, GivenRain]


class Survey(NamedTuple):
    calibration: list[LeadCalibration]
    class_means: list[float]
    kelvin_range: tuple[float, float]
    coldest_background: float
    rain_calibration: Sequence[LeadCalibration] = ()
    global_rain_calibration: Sequence[LeadCalibration] = ()


def _random_tile(grid: Grid, side: int, random: np.random.Generator) -> Grid:
    starts = [int(random.integers(max(size - side, 0) + 1)) for size in grid.shape]
    rows, columns = (
        range(start, min(start + side, size)) for start, size in zip(starts, grid.shape, strict=True)
    )
    return grid.subgrid(rows, columns)


def _logits(
    runner: Runner, given: NetworkInput, issued: pd.Timestamp, cells: np.ndarray, with_rain: WithRain | None
) -> np.ndarray:
    """(step, rate, cell), from the issue time on."""
    conditions, wind = given.conditions(issued), given.wind()
    future, later = runner.by_patch(given.frames, conditions, wind, runner.architecture.corrected_leads)
    logits = torch.cat([runner.estimate(given.frames[:, -2:], conditions)[:, -1:], later], 1)
    if with_rain:
        correction, rain = with_rain
        images = torch.cat([given.frames[:, -1:], future], 1)[0, :, :1]
        rain = rain._replace(rain=given.pad(rain.rain, np.nan))
        with torch.no_grad():
            steps = corrected_steps(correction, list(logits[0]), images, rain, given.terrain, wind)
            logits = torch.stack([corrected for corrected, _ in steps])[None]
    rows, columns = np.divmod(cells, given.missing.shape[-1])
    return given.unpad(runner.to_cells(logits, given.frames))[..., rows, columns]


def _unseen_and_own_logits(
    runner: Runner,
    model: Runner,
    given: NetworkInput,
    issued: pd.Timestamp,
    cells: np.ndarray,
    with_rain: WithRain | None,
) -> np.ndarray:
    """(2, step, rate, cell): those of `runner`, which has not seen that day, and those of `model`."""
    unseen = _logits(runner, given, issued, cells, with_rain)
    return np.stack([unseen, unseen if runner is model else _logits(model, given, issued, cells, with_rain)])


def _blend_calibration(
    plain: Cells,
    logits: np.ndarray,
    covered: np.ndarray,
    rates: Sequence[float],
    earlier: Sequence[LeadCalibration],
) -> list[LeadCalibration]:
    """For blended `logits` (2, step, rate, cell) at the cells of `plain` that runs `covered` (lead, cell)."""
    if len(lacking := np.flatnonzero(~covered.any(axis=1))):
        raise TrainingError(
            f"On the days kept for calibration, no run of the global model reaches lead {lacking[0] + 1} over this "
            "area. Add its later leads to the data, or lower model.leads."
        )
    rain = np.concatenate([plain.rain[:1], np.where(covered, plain.rain[1:], np.nan)])
    return fit_calibration(plain._replace(logits=logits[0], rain=rain), logits[1], rates, earlier)


def _given_rain(held: HeldOut, window: np.ndarray, grid: Grid, prefers_half_step: bool) -> GivenRain:
    """Radar is up to date, and a mean over half an hour is half a step old. The calibration serves both."""
    needs = held.archive.needs
    times = held.archive.stamps[window[needs.frames - GIVEN_FRAMES : needs.frames]]
    rain, delay = held.archive.rain_from(times - needs.step / 2, grid), 0.5
    if not prefers_half_step or np.isnan(rain[-1]).all():
        rain, delay = held.archive.rain_at(window[needs.frames - GIVEN_FRAMES : needs.frames], grid), 0.0
    return GivenRain(torch.from_numpy(rain[None]), torch.tensor([delay]))


def survey(
    model: Runner,
    unseen: Sequence[tuple[Runner, HeldOut]],
    progress: Progress,
    correction: RainCorrection | None = None,
    earlier: Sequence[LeadCalibration] = (),
) -> Survey:
    """`unseen` pairs days with a network that has not learnt from them: a teacher, or else `model` itself.

    With a `correction`, it is the corrected odds that are calibrated, where there is observed rain.
    `earlier` is the calibration of the model that it was tuned from.
    """
    architecture, random = model.architecture, np.random.default_rng(0)
    windows = [(runner, held, window) for runner, held in unseen for window in held.windows]
    chosen = np.unique(np.linspace(0, len(windows) - 1, MAX_WINDOWS).round().astype(int))
    tile = TILE * architecture.wind_pooling
    largest = max(held.archive.grid.nx * held.archive.grid.ny for _, held in unseen)
    extremes, backgrounds, logits, blended, covered, rain, climates = [], [], [], [], [], [], []
    for index in track(chosen, "Calibrating", len(chosen), progress=progress):
        runner, held, window = windows[index]
        grid = _random_tile(held.archive.grid, tile, random)
        images = held.archive.images_at(window[: architecture.past], grid)
        given = NetworkInput.build(images, architecture, model.stride)
        known, with_rain = ~given.missing.any(axis=0), None
        if correction is not None:
            with_rain = correction, _given_rain(held, window, grid, prefers_half_step=random.random() < 0.5)
            known &= with_rain[1].covered[0, 0].bool().numpy()
        usable = np.flatnonzero(known)
        if not len(usable):
            continue
        kelvin = images[architecture.channels[0]].values[-1].ravel()[usable]
        extremes += [float(kelvin.min()), float(kelvin.max())]
        backgrounds.append(float(np.percentile(kelvin, BACKGROUND_PERCENTILE)))
        if model.probabilistic:
            # Every region is sampled at one density, as if all its cells were counted.
            cells = usable[random.random(len(usable)) < CELLS_PER_WINDOW / min(largest, tile**2)]
            issued = held.archive.stamps[window[architecture.past - 1]]
            logits.append(_unseen_and_own_logits(runner, model, given, issued, cells, with_rain))
            if held.archive.runs:  # some are late, as in training
                images = with_global_rain(images, held.archive.runs, lateness(np.random.default_rng(index)))
                with_runs = given.with_global_rain(images)
                blended.append(_unseen_and_own_logits(runner, model, with_runs, issued, cells, None))
                covered.append(
                    np.isfinite(images[GLOBAL_RAIN].values).reshape(architecture.leads, -1)[:, cells]
                )
            if (climate := given.climate(issued)) is not None:
                climates.append(given.unpad(climate).ravel()[cells])
            frames = window[architecture.past - 1 : architecture.past + architecture.corrected_leads]
            rain.append(held.archive.rain_at(frames, grid).reshape(len(frames), -1)[:, cells])
            rain[-1][~np.isin(held.archive.stamps[frames].date, np.array(held.days, object))] = np.nan
    if not extremes:
        raise TrainingError("The days kept for calibration hold no usable images. Change the recipe's split.")
    calibration, blend_calibration, class_means = [], [], []
    if logits:
        climate_of_cells = np.concatenate(climates) if climates else None
        unseen_logits, own_logits = np.concatenate(logits, -1)
        sample = Cells(unseen_logits, np.concatenate(rain, -1), climate_of_cells)
        calibration = fit_calibration(sample, own_logits, architecture.rates, earlier)
        if blended:
            blend_calibration = _blend_calibration(
                sample, np.concatenate(blended, -1), np.concatenate(covered, -1), architecture.rates, earlier
            )
        class_means = fit_class_means(sample.rain, architecture.rates)
    return Survey(
        calibration,
        class_means,
        (min(extremes), max(extremes)),
        min(backgrounds),
        global_rain_calibration=blend_calibration,
    )
