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
_STARTS_FROM_ANOTHER = r"driven|forc(ed|ing)|initiali[sz]ed (from|with|by)|boundar|downscal|nested"
_OTHER_WEATHER_MODELS = (
    r"\b(wrf|hrrr|rrfs|mpas|icon|cosmo|arome|arpege|aladin|harmonie|[ghr]r?dps|gefs|unified model)\b"
)


def _words(text: str) -> str:
    return text.lower().replace("_", " ")


def producer_named_in(text: str) -> Producer | None:
    """The one producer that a file's description names, unless only as what another model starts from."""
    words = _words(text)
    if re.search(f"{_STARTS_FROM_ANOTHER}|{_OTHER_WEATHER_MODELS}", words):
        return None
    named = [producer for pattern, producer in _WORDS.items() if re.search(pattern, words)]
    return named[0] if len(named) == 1 else None


def describes_weather_model(text: str) -> bool:
    """Whether a file's description names any weather model, other than as a part of a nowcast."""
    words = _words(text)
    patterns = (*_WORDS, _OTHER_WEATHER_MODELS, r"\bnwp\b|numerical weather")
    return "nowcast" not in words and any(re.search(pattern, words) for pattern in patterns)
