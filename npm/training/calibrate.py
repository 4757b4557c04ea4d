"""After training: fit the calibration by lead, and note the range of temperatures that was seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from npm.networks.runtime.runner import TILE, Runner
from npm.networks.stage2.exceedance import ExceedanceConfig
from npm.nowcasters.calibration import LeadCalibration, ordered_logits
from npm.nowcasters.card import BACKGROUND_PERCENTILE
from npm.nowcasters.network_input import NetworkInput
from npm.support.errors import TrainingError
from npm.support.progress import track
from npm.training.archive import Archive

RATES = ExceedanceConfig.rates

MAX_WINDOWS = 96
CELLS_PER_WINDOW = 12_000
MIN_EVENTS = 30  # with fewer, a rate keeps the network's own odds
NEVER = 50.0  # a cut that no logit passes
MIN_CUT = -5.0  # rain is never drawn where its chance is under 0.7%


class Survey(NamedTuple):
    calibration: list[LeadCalibration]
    kelvin_range: tuple[float, float]
    coldest_background: float


def fit_logistic(logits: np.ndarray, events: np.ndarray) -> tuple[float, float]:
    """The slope and offset of Platt scaling, by Newton's method, drawn slightly towards no change."""
    if min(events.sum(), (~events).sum()) < MIN_EVENTS:
        return 1.0, 0.0
    design, unchanged = np.stack([logits, np.ones_like(logits)]).astype("f8"), np.array([1.0, 0.0])
    fitted = unchanged.copy()
    for _ in range(30):
        chance = expit(fitted @ design)
        curvature = design * (chance * (1 - chance)) @ design.T + np.eye(2)
        change = np.linalg.solve(curvature, design @ (chance - events) + fitted - unchanged)
        fitted -= change / max(1.0, np.abs(change).max())
        if np.abs(change).max() < 1e-3:
            break
    return (round(float(fitted[0]), 4), round(float(fitted[1]), 4)) if fitted[0] > 0.05 else (1.0, 0.0)


def fit_lead(logits: np.ndarray, rain: np.ndarray, area_bias: Sequence[float]) -> LeadCalibration:
    """From `logits` (rate, cell) and observed `rain` (cell): cuts that give each rate its observed area."""
    slope, offset = zip(*(fit_logistic(logits[k], rain >= rate) for k, rate in enumerate(RATES)), strict=True)
    candidates, cuts = ordered_logits(logits, slope, offset), []
    for k, rate in enumerate(RATES):
        wanted = min(round(area_bias[k] * np.count_nonzero(rain >= rate)), candidates.shape[1])
        cut = max(MIN_CUT, float(np.partition(candidates[k], -wanted)[-wanted])) if wanted else NEVER
        cuts.append(round(cut, 4))
        candidates = candidates[:, candidates[k] >= cut]
    return LeadCalibration(slope, offset, tuple(cuts))


def survey(
    runner: Runner, sources: Sequence[tuple[Archive, np.ndarray]], area_bias: Sequence[float], progress: bool
) -> Survey:
    """Run the finished network over windows spread evenly through `sources`, on whole images."""
    architecture, random = runner.architecture, np.random.default_rng(0)
    past = architecture.past
    windows = [(archive, window) for archive, some in sources for window in some]
    chosen = np.unique(np.linspace(0, len(windows) - 1, MAX_WINDOWS).round().astype(int))
    largest = max(archive.grid.nx * archive.grid.ny for archive, _ in sources)
    extremes, backgrounds, logits, rain = [], [], [], []
    for index in track(chosen, "Calibrating", len(chosen), progress=progress):
        archive, window = windows[index]
        starts = [int(random.integers(max(size - TILE, 0) + 1)) for size in archive.grid.shape]
        spans = (range(a, min(a + TILE, size)) for a, size in zip(starts, archive.grid.shape, strict=True))
        grid = archive.grid.subgrid(*spans)
        images = archive.images_at(window[:past], grid)
        given = NetworkInput.build(images, architecture, runner.stride)
        usable = np.flatnonzero(~given.missing.any(axis=0))
        if not len(usable):
            continue
        kelvin = images[architecture.channels[0]].values[-1].ravel()[usable]
        extremes += [float(kelvin.min()), float(kelvin.max())]
        backgrounds.append(float(np.percentile(kelvin, BACKGROUND_PERCENTILE)))
        if runner.probabilistic:
            conditions = given.conditions(archive.stamps[window[past - 1]])
            now = given.unpad(runner.estimate(given.frames[:, -2:], conditions))[-1:]
            output = np.concatenate([now, given.unpad(runner.forecast(given.frames, conditions)[1])])
            # Every region is sampled at one density, as if all its cells were counted.
            cells = usable[random.random(len(usable)) < CELLS_PER_WINDOW / min(largest, TILE**2)]
            logits.append(output.reshape(*output.shape[:2], -1)[..., cells])
            rain.append(archive.rain_at(window[past - 1 :], grid).reshape(len(output), -1)[:, cells])
    if not extremes:
        raise TrainingError("The days kept for calibration hold no usable images. Change the recipe's split.")
    calibration = []
    if logits:
        for at_lead, observed in zip(np.concatenate(logits, -1), np.concatenate(rain, -1), strict=True):
            known = np.isfinite(observed)
            if not (observed[known] >= RATES[0]).any():
                raise TrainingError(
                    "No rain was observed on the days kept for calibration, so the model would never forecast "
                    "any. Name wetter days under split.validation in the recipe."
                )
            calibration.append(fit_lead(at_lead[:, known], observed[known], area_bias))
    return Survey(calibration, (min(extremes), max(extremes)), min(backgrounds))
