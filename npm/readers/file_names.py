"""What a file's name says, for files that do not say it themselves."""

import re
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath

import pandas as pd

from npm.support.errors import InputError

_TIME = re.compile(
    r"(?<!\d)(?P<year>(?:19|20|21)\d\d)(?P<dash>[-_.]?)(?P<month>[01]\d)(?P=dash)(?P<day>[0-3]\d)"
    r"(?:(?:[-_.T ]|-S|_T)?(?P<hour>[0-2]\d)(?:[-_.:h]?(?P<minute>[0-5]\d)(?:[-_.:]?(?P<second>[0-5]\d))?)?)?(?!\d)"
)
_DAY_OF_YEAR = re.compile(r"_s(\d{11})\d{3}(?!\d)")  # as GOES files are named
_ZONE = re.compile(  # just after a time
    r"(?<=\d)[-_. ]?(?P<zone>(?:[kjcemphbil][sd]t|[ce]es?t|ae[sd]t|lt|local)(?![a-z])"
    r"|(?:utc|gmt)[+-]\d\d?(?!\d)|\+\d\d)",
    re.IGNORECASE,
)


def times_in(name: str) -> list[pd.Timestamp]:
    """The times in a file's name, in UTC. Only a date with its year first is read."""
    if goes := _DAY_OF_YEAR.search(name):
        return [pd.to_datetime(goes[1], format="%Y%j%H%M")]
    times = []
    for match in _TIME.finditer(name):
        parts = {key: int(digits or 0) for key, digits in match.groupdict().items() if key != "dash"}
        with suppress(ValueError):  # digits that are no date
            times.append(pd.Timestamp(**parts).as_unit("ns"))
    if times and (zone := _ZONE.search(name)):
        raise InputError(f"The time in its name seems to be local ({zone['zone']}). Name the files by UTC.")
    return times


def without_times(name: str) -> str:
    return _TIME.sub("_", name)


def words_in(path: PurePath) -> list[str]:
    """The words of a file's name, each also joined to the next, and then its folder's name. In lower case."""
    words = re.findall(r"[^\W_]+", without_times(path.stem).lower())
    pairs = [first + second for first, second in pairwise(words)]
    return [*pairs, *words, re.sub(r"[\W_]", "", path.parent.name.lower())]
