"""Running finished networks over whole images, for the calibration and for the range of temperatures seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from npm.geo.grid import Grid
from npm.networks.runtime.runner import TILE, Runner
from npm.nowcasters.calibration import LeadCalibration
from npm.nowcasters.card import BACKGROUND_PERCENTILE
from npm.nowcasters.network_input import NetworkInput
from npm.support.errors import TrainingError
from npm.support.progress import Progress, track
from npm.training.calibrate import Cells, fit_calibration, fit_class_means
from npm.training.data import HeldOut

MAX_WINDOWS = 96
CELLS_PER_WINDOW = 12_000


class Survey(NamedTuple):
    calibration: list[LeadCalibration]
    class_means: list[float]
    kelvin_range: tuple[float, float]
    coldest_background: float


def _random_tile(grid: Grid, random: np.random.Generator) -> Grid:
    starts = [int(random.integers(max(size - TILE, 0) + 1)) for size in grid.shape]
    rows, columns = (
        range(start, min(start + TILE, size)) for start, size in zip(starts, grid.shape, strict=True)
    )
    return grid.subgrid(rows, columns)


def _logits(
    runner: Runner, given: NetworkInput, held: HeldOut, window: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """(step, rate, cell), from the issue time on."""
    conditions = given.conditions(held.archive.stamps[window[runner.architecture.past - 1]])
    now = runner.estimate(given.frames[:, -2:], conditions)[:, -1:]
    by_patch = torch.cat([now, runner.by_patch(given.frames, conditions)[1]], 1)
    rows, columns = np.divmod(cells, given.missing.shape[-1])
    return given.unpad(runner.to_cells(by_patch, given.frames))[..., rows, columns]


def survey(model: Runner, unseen: Sequence[tuple[Runner, HeldOut]], progress: Progress) -> Survey:
    """`unseen` pairs days with a network that has not learnt from them: a teacher, or else `model` itself."""
    architecture, random = model.architecture, np.random.default_rng(0)
    windows = [(runner, held, window) for runner, held in unseen for window in held.windows]
    chosen = np.unique(np.linspace(0, len(windows) - 1, MAX_WINDOWS).round().astype(int))
    largest = max(held.archive.grid.nx * held.archive.grid.ny for _, held in unseen)
    extremes, backgrounds, logits, own_logits, rain = [], [], [], [], []
    for index in track(chosen, "Calibrating", len(chosen), progress=progress):
        runner, held, window = windows[index]
        grid = _random_tile(held.archive.grid, random)
        images = held.archive.images_at(window[: architecture.past], grid)
        given = NetworkInput.build(images, architecture, model.stride)
        usable = np.flatnonzero(~given.missing.any(axis=0))
        if not len(usable):
            continue
        kelvin = images[architecture.channels[0]].values[-1].ravel()[usable]
        extremes += [float(kelvin.min()), float(kelvin.max())]
        backgrounds.append(float(np.percentile(kelvin, BACKGROUND_PERCENTILE)))
        if model.probabilistic:
            # Every region is sampled at one density, as if all its cells were counted.
            cells = usable[random.random(len(usable)) < CELLS_PER_WINDOW / min(largest, TILE**2)]
            logits.append(_logits(runner, given, held, window, cells))
            own_logits.append(logits[-1] if runner is model else _logits(model, given, held, window, cells))
            frames = window[architecture.past - 1 :]
            rain.append(held.archive.rain_at(frames, grid).reshape(len(frames), -1)[:, cells])
            rain[-1][~np.isin(held.archive.stamps[frames].date, np.array(held.days, object))] = np.nan
    if not extremes:
        raise TrainingError("The days kept for calibration hold no usable images. Change the recipe's split.")
    calibration, class_means = [], []
    if logits:
        sample = Cells(np.concatenate(logits, -1), np.concatenate(rain, -1))
        calibration = fit_calibration(sample, np.concatenate(own_logits, -1), architecture.rates)
        class_means = fit_class_means(sample.rain, architecture.rates)
    return Survey(calibration, class_means, (min(extremes), max(extremes)), min(backgrounds))
