"""Classical conversions from infrared temperature (K) to rain (mm/h). NaN stays NaN."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from npm.geo.grid import Box

TABLE_FILE = Path(__file__).with_name("matching_table.json")
TABLE_KELVIN = np.arange(170.0, 300.5, 0.5)
TABLE_PERIODS = (
    (Box(-90, -10, -60, 20), "2019-12-25", "2019-12-29"),
    (Box(-27, -5.5, 21, 19), "2016-08-01", "2016-08-03"),
)
AUTO_ESTIMATOR_CAP = 72.0  # mm/h


def gpi(kelvin: np.ndarray) -> np.ndarray:
    """The GOES Precipitation Index (Arkin and Meisner, 1987): 3 mm/h below 235 K."""
    return np.where(np.isnan(kelvin), np.nan, 3.0 * (kelvin < 235)).astype("f4")


def auto_estimator(kelvin: np.ndarray) -> np.ndarray:
    """The curve of Vicente, Scofield and Menzel (1998), capped, without their corrections."""
    return np.minimum(1.1183e11 * np.exp(-3.6382e-2 * kelvin.astype("f8") ** 1.2), AUTO_ESTIMATOR_CAP).astype(
        "f4"
    )


def fit_matching_table(kelvin: np.ndarray, rain: np.ndarray) -> np.ndarray:
    """The rain at each of `TABLE_KELVIN` that is exceeded as often as the image is colder."""
    valid = np.isfinite(kelvin) & np.isfinite(rain)
    ordered = np.sort(kelvin[valid])
    # Temperatures come in steps, so take the middle of each run of equal values.
    rank = (
        np.searchsorted(ordered, TABLE_KELVIN, "left") + np.searchsorted(ordered, TABLE_KELVIN, "right")
    ) / 2
    return np.quantile(rain[valid], 1 - rank / len(ordered))


@cache
def _shipped_table() -> np.ndarray:
    return np.array(json.loads(TABLE_FILE.read_text())["rain"])


def table_has_seen(times: pd.DatetimeIndex, box: Box) -> bool:
    """Whether the shipped table was fitted on any of these times, in a region that overlaps `box`."""
    days = times.normalize()
    return any(
        fitted.overlap(box) and ((days >= first) & (days <= last)).any()
        for fitted, first, last in TABLE_PERIODS
    )


def probability_matched(kelvin: np.ndarray) -> np.ndarray:
    """By the shipped table, fitted on the corpus's training days."""
    return np.interp(kelvin, TABLE_KELVIN, _shipped_table()).astype("f4")
