"""Sums from one forecast. They add up over forecasts, and every score is a ratio of them."""

import cv2
import numpy as np

from npm.support.quantities import THRESHOLDS

OUTCOMES = ("hits", "misses", "false_alarms", "correct_negatives")
SCALES = (1, 3, 5, 9, 17, 33)  # the side of an FSS window, in cells
RELIABILITY_BINS = 10
AREA_SIDES = (1, 3, 9, 27)  # of the squares over which totals are averaged, in cells
AMOUNTS = (0.0, 0.5, 2.0, 5.0, 10.0, 20.0, 40.0)  # mm: the lower edges of the classes of forecast totals
OBSERVED_TOTALS = np.concatenate([[0.0], np.geomspace(0.05, 800, 85)])  # mm: lower edges, 12% apart

ONSET_SIDE = 11  # cells
ONSET_RATE = 1.0  # mm/h

Counts = dict[str, np.ndarray]


def add_counts(total: Counts, more: Counts) -> Counts:
    for name, values in more.items():
        total[name] = total[name] + values if name in total else values
    return total


def contingency(
    forecast: np.ndarray, observed: np.ndarray, groups: np.ndarray | int = 0, size: int = 1
) -> np.ndarray:
    """(group, threshold, outcome) counts. An event is rain >= the threshold; a NaN on either side is left out."""
    levels = len(THRESHOLDS) + 1
    forecast_level, observed_level = (
        sum((rain >= t).view("u1") for t in THRESHOLDS) for rain in (forecast, observed)
    )
    code = (np.asarray(groups, "i4") * levels + forecast_level) * levels + observed_level
    valid = np.isfinite(forecast) & np.isfinite(observed)
    joint = np.bincount(code[valid], minlength=size * levels**2).reshape(size, levels, levels)
    quadrants = [
        [joint[:, k:, k:], joint[:, :k, k:], joint[:, k:, :k], joint[:, :k, :k]] for k in range(1, levels)
    ]
    return np.array([[part.sum((1, 2)) for part in row] for row in quadrants]).transpose(2, 0, 1)


def dry_all_around(rain: np.ndarray) -> np.ndarray:
    """The cells whose whole neighbourhood was observed to be under 1 mm/h, so that later rain there is new."""
    not_dry = ~(rain < ONSET_RATE)
    return cv2.dilate(not_dry.view("u1"), np.ones((ONSET_SIDE, ONSET_SIDE), "u1")) == 0


def fraction_sums(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """(threshold, scale, 2): the numerator and denominator of 1 - FSS (Roberts and Lean, 2008).

    Unobserved cells and those beyond the edge hold no event on either side, and centre no window.
    """
    valid = np.isfinite(forecast) & np.isfinite(observed)
    sums = np.zeros((len(THRESHOLDS), len(SCALES), 2))
    weight = None if valid.all() else valid.astype("f4")
    for k, threshold in enumerate(THRESHOLDS):
        events = [((rain >= threshold) & valid).view("u1") for rain in (forecast, observed)]
        for j, side in enumerate(SCALES):
            f, o = (
                cv2.boxFilter(e, cv2.CV_32F, (side, side), borderType=cv2.BORDER_CONSTANT) for e in events
            )
            if weight is not None:
                f, o = f * weight, o * weight
            sums[k, j] = (
                cv2.norm(f, o, cv2.NORM_L2SQR),
                cv2.norm(f, cv2.NORM_L2SQR) + cv2.norm(o, cv2.NORM_L2SQR),
            )
    return sums


def chance_sums(chance: np.ndarray, events: np.ndarray) -> tuple[float, np.ndarray]:
    """The summed squared error, and for each bin of chance: cells, summed chance and events."""
    bins = np.minimum((chance * RELIABILITY_BINS).astype(int), RELIABILITY_BINS - 1)
    table = [np.bincount(bins, weights, RELIABILITY_BINS) for weights in (None, chance, events)]
    return float(np.square(chance - events, dtype="f8").sum()), np.stack(table, axis=-1)


def totals_histogram(forecast: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """(area, amount, observed total): how often each forecast class of areal total met each observed one."""
    histogram = np.zeros((len(AREA_SIDES), len(AMOUNTS), len(OBSERVED_TOTALS)))
    for k, side in enumerate(AREA_SIDES):
        rows, columns = (size // side for size in forecast.shape)
        f, o = (
            total[: rows * side, : columns * side].reshape(rows, side, columns, side).mean((1, 3))
            for total in (forecast, observed)
        )
        valid = np.isfinite(f) & np.isfinite(o)
        amount = np.searchsorted(AMOUNTS, f[valid].clip(0), "right") - 1
        code = amount * len(OBSERVED_TOTALS) + np.searchsorted(OBSERVED_TOTALS, o[valid], "right") - 1
        histogram[k] = np.bincount(code, minlength=histogram[k].size).reshape(histogram[k].shape)
    return histogram
