"""A small folder in the layout of Sat2Rdr, with made-up storms on both sides of the paper's split."""

from functools import partial

import builders
import numpy as np
import pandas as pd

# Each day has 12 images from 00:00, as many as one sample. The last is after the paper's test year.
DAYS = {"train": ["2023-06-27", "2023-06-29"], "test": ["2023-07-01", "2024-01-10", "2024-07-26"]}


def _rain(lon, lat, time):
    east = 125.5 + 0.2 * time.hour + 0.03 * time.day
    return 20 * np.exp(-((lon - east) ** 2 + (lat - 36) ** 2) / 0.8)


def _cloud(lon, lat, time):
    return 285 - 4 * _rain(lon, lat, time) + np.sin(9 * lon + time.hour) * np.cos(7 * lat)


def build(folder, whole=False):
    """The images are of the radar's window, or with `whole` of all 900 x 900 cells."""
    for part, days in DAYS.items():
        for time in (time for day in days for time in pd.date_range(day, periods=12, freq="h")):
            builders.sat2rdr(folder / part / f"{time:%Y/%m}", time, partial(_cloud, time=time), whole=whole)
            if time.month != 1 or time.hour in (5, 6):  # January has one forecast to score, which is quicker
                builders.sat2rdr(folder / part / f"{part}B", time, partial(_rain, time=time), radar=True)
    return folder
