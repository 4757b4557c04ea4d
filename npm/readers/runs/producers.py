"""Who made a forecast, which says how long after its reference time a run can be had."""

import re
from typing import NamedTuple

import pandas as pd

from npm.support.times import HOUR


class Producer(NamedTuple):
    name: str
    delay: pd.Timedelta
    makes_nowcasts: bool = False


GFS = Producer("gfs", 4 * HOUR)
ECMWF = Producer("ecmwf", 8 * HOUR)  # its open data, which is slower than what members get
PYSTEPS = Producer("pysteps", 0 * HOUR, makes_nowcasts=True)  # from its last image, as our own models count

UNKNOWN_MODEL_DELAY = ECMWF.delay  # the longest that is known, so that no run is used too early
LONGEST_NOWCAST = 12 * HOUR  # a run of unknown origin that goes further is taken for a weather model's

_WORDS = {r"\bgfs\b|global forecast system": GFS, r"\b(ecmw?f|a?ifs)\b|european centre for medium": ECMWF}


def producer_named_in(text: str) -> Producer | None:
    """The one producer that a file's description names, unless only as what another model starts from."""
    words = text.lower().replace("_", " ")
    if re.search(r"driven|forc(ed|ing)|initiali[sz]ed (from|with|by)|boundar|downscal|nested|\bwrf\b", words):
        return None
    named = [producer for pattern, producer in _WORDS.items() if re.search(pattern, words)]
    return named[0] if len(named) == 1 else None
