"""Hits, misses and false alarms, and the scores that come from them. All scoring of events goes through here."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npm.support.quantities import THRESHOLDS


def ratio(top: ArrayLike, bottom: ArrayLike) -> np.ndarray:
    """`top / bottom`, and NaN where there is nothing to divide by."""
    unknown = np.full(np.broadcast(top, bottom).shape, np.nan)
    return np.divide(top, bottom, out=unknown, where=np.greater(bottom, 0))


class Outcomes(NamedTuple):
    """Counts of cells, as arrays of one shape. They add up over forecasts. A score with no events is NaN."""

    hits: np.ndarray
    misses: np.ndarray
    false_alarms: np.ndarray
    correct_negatives: np.ndarray

    @property
    def csi(self) -> np.ndarray:
        """The critical success index: hits over all cells where rain fell or was forecast. 1 is perfect."""
        return ratio(self.hits, self.hits + self.misses + self.false_alarms)

    @property
    def pod(self) -> np.ndarray:
        """The probability of detection: the share of the events that were forecast. 1 is perfect."""
        return ratio(self.hits, self.hits + self.misses)

    @property
    def far(self) -> np.ndarray:
        """The false alarm ratio: the share of the forecast events that did not happen. 0 is perfect."""
        return ratio(self.false_alarms, self.hits + self.false_alarms)

    @property
    def bias(self) -> np.ndarray:
        """The frequency bias: the forecast area over the observed area. 1 is perfect."""
        return ratio(self.hits + self.false_alarms, self.hits + self.misses)

    def scores(self) -> dict[str, np.ndarray]:
        return {"csi": self.csi, "pod": self.pod, "far": self.far, "bias": self.bias}


def count_outcomes(
    forecast: np.ndarray,
    observed: np.ndarray,
    thresholds: float | Sequence[float] = THRESHOLDS,
    groups: np.ndarray | int = 0,
    group_count: int | None = None,
) -> Outcomes:
    """Compare a forecast with what was observed, cell by cell.

    Parameters
    ----------
    forecast, observed
        Arrays of one shape. A cell that is NaN on either side is left out.
    thresholds
        One, or several in rising order. An event is a value at or above the threshold.
    groups, group_count
        To count apart by lead, hour or region: each cell's group, from 0 to below `group_count`.

    Returns
    -------
    Counts of shape (group, threshold), less the first without groups, and the second for one threshold.

    Examples
    --------
    >>> float(count_outcomes(np.array([2, 2, 0, 0]), np.array([2, np.nan, 2, np.nan]), 1.0).csi)
    0.5
    """
    rates = np.atleast_1d(thresholds).tolist()
    levels = len(rates) + 1

    def level(values: np.ndarray) -> np.ndarray:
        """How many of the thresholds each cell reaches."""
        return np.add.reduce([(values >= rate).view("u1") for rate in rates], dtype="u1")

    code = (np.asarray(groups, "i4") * levels + level(forecast)) * levels + level(observed)
    known = np.isfinite(forecast) & np.isfinite(observed)
    joint = np.bincount(code[known], minlength=(group_count or 1) * levels**2).reshape(-1, levels, levels)
    # at_least[group, f, o] counts the cells whose forecast reaches level f and whose truth reaches level o.
    at_least = joint[:, ::-1, ::-1].cumsum(1).cumsum(2)[:, ::-1, ::-1]
    hits = at_least.diagonal(axis1=1, axis2=2)[:, 1:]
    misses = at_least[:, 0, 1:] - hits
    false_alarms = at_least[:, 1:, 0] - hits
    correct_negatives = at_least[:, 0, :1] - hits - misses - false_alarms
    shape = (*([] if group_count is None else [group_count]), *np.shape(thresholds))
    return Outcomes(*(counts.reshape(shape) for counts in (hits, misses, false_alarms, correct_negatives)))
