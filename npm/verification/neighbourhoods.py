"""Scores that look at the cells around each cell."""

from collections.abc import Sequence

import cv2
import numpy as np

from npm.verification.sums import Sums

SCALES = (1, 3, 5, 9, 17, 33)  # the side of an FSS window, in cells
ONSET_SIDE = 11  # cells
ONSET_RATE = 1.0  # mm/h


def dry_all_around(rain: np.ndarray) -> np.ndarray:
    """The cells whose whole neighbourhood was observed to be under 1 mm/h, so that later rain there is new."""
    not_dry = ~(rain < ONSET_RATE)
    return cv2.dilate(not_dry.view("u1"), np.ones((ONSET_SIDE, ONSET_SIDE), "u1")) == 0


def fraction_sums(forecast: np.ndarray, observed: np.ndarray, thresholds: Sequence[float]) -> Sums:
    """(threshold, scale): FSS is 1 - `fraction_error` / `fraction_worst` (Roberts and Lean, 2008).

    Unobserved cells and those beyond the edge hold no event on either side, and centre no window.
    """
    known = np.isfinite(forecast) & np.isfinite(observed)
    weight = None if known.all() else known.astype("f4")

    def fractions(events: np.ndarray, side: int) -> np.ndarray:
        shares = cv2.boxFilter(events.view("u1"), cv2.CV_32F, (side, side), borderType=cv2.BORDER_CONSTANT)
        return shares if weight is None else shares * weight

    error = np.zeros((len(thresholds), len(SCALES)))
    worst = np.zeros_like(error)
    for row, threshold in enumerate(thresholds):
        forecast_events = (forecast >= threshold) & known
        observed_events = (observed >= threshold) & known
        for column, side in enumerate(SCALES):
            said = fractions(forecast_events, side)
            seen = fractions(observed_events, side)
            error[row, column] = cv2.norm(said, seen, cv2.NORM_L2SQR)
            worst[row, column] = cv2.norm(said, cv2.NORM_L2SQR) + cv2.norm(seen, cv2.NORM_L2SQR)
    return {"fraction_error": error, "fraction_worst": worst}
