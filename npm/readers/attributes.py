"""HDF5 files and their attributes, which come as scalars, one-element arrays or bytes, according to the writer."""

from pathlib import Path
from typing import Any

import numpy as np


def open_hdf5(path: Path) -> Any:
    """An `h5py.File`. h5py has its own copy of the library, and its own lock around it."""
    import h5py

    return h5py.File(path)


def number(value: Any) -> float:
    return float(np.ravel(value)[0])


def text(value: Any) -> str:
    first = np.ravel(value)[0]
    return (first.decode() if isinstance(first, bytes) else str(first)).strip("\0 ")
