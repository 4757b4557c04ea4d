"""A made-up format: NumPy's .npz, with images in Celsius."""

import numpy as np
import xarray as xr

from npm.readers.registry import Reader


def read(path):
    dims = ("time", "lat", "lon")
    with np.load(path) as arrays:
        fields = {
            "ir105": (dims, arrays["celsius"], {"units": "degC"}),
            "rain": (dims, arrays["rain"], {"units": "mm/h"}),
        }
        return xr.Dataset(fields, {name: arrays[name] for name in dims})


READER = Reader(name="arrays", pattern=r"\.npz$", read=read)
