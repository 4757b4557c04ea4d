"""HDF5 attributes, which come as scalars, one-element arrays or bytes, according to the writer."""

from typing import Any

import numpy as np


def number(value: Any) -> float:
    return float(np.ravel(value)[0])


def text(value: Any) -> str:
    first = np.ravel(value)[0]
    return (first.decode() if isinstance(first, bytes) else str(first)).strip("\0 ")
