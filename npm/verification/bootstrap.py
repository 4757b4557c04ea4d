"""Intervals by a moving-block bootstrap over issue times."""

import warnings

import numpy as np
import pandas as pd

RESAMPLES = 1000
BLOCK = pd.Timedelta(hours=6)  # forecasts this close share their targets
LONG_BLOCK = pd.Timedelta(hours=24)  # takes in the daily cycle, once the period affords it
MIN_BLOCKS = 5
LONG_FROM_BLOCKS = 20
COVERAGE = 0.95


def resample_weights(times: pd.DatetimeIndex) -> tuple[np.ndarray, pd.Timedelta] | None:
    """(resample, time): how often each of the sorted `times` is drawn. None if the period is too short.

    Regions that share a time are drawn together. Blocks wrap around, so every time is as likely.
    """
    if len(times) < MIN_BLOCKS:
        return None
    spacing = pd.Series(times).diff().median()
    block = LONG_BLOCK if len(times) * min(spacing, LONG_BLOCK) >= LONG_FROM_BLOCKS * LONG_BLOCK else BLOCK
    length = max(1, int(np.ceil(block / spacing)))
    if len(times) < MIN_BLOCKS * length:
        return None
    starts = np.random.default_rng(0).integers(len(times), size=(RESAMPLES, -(-len(times) // length)))
    weights = np.empty((RESAMPLES, len(times)), "u2")
    for row, chosen in zip(weights, starts, strict=True):
        drawn = (chosen[:, None] + np.arange(length)).ravel()[: len(times)] % len(times)
        row[:] = np.bincount(drawn, minlength=len(times))
    return weights, block


def interval(resampled: np.ndarray) -> np.ndarray:
    """(resample, ...) to (..., 2). NaN where over a tenth of the resamples have no score."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # all-NaN scores
        bounds = np.nanquantile(resampled, [(1 - COVERAGE) / 2, (1 + COVERAGE) / 2], axis=0)
    return np.moveaxis(np.where(np.isnan(resampled).mean(axis=0) > 0.1, np.nan, bounds), 0, -1)
