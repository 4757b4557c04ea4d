"""Every file and variable that is given is either used, or accounted for by a remark."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

LOG = logging.getLogger("npm")
MOST_WARNINGS = 5

Kind = Literal[
    "stray",  # left out, as anyone would expect: a README, another channel, a quality flag
    "left out",  # though the user may have meant it to be used
    "unusable rain",  # left out; a job that needs rain and has no other gives this as its error
    "assumed",  # used, on a reading of the file that it does not state
]


class Remark(NamedTuple):
    origin: str  # the file
    text: str  # full sentences
    kind: Kind = "left out"

    def __str__(self) -> str:
        return f"{self.origin}: {self.text}"


def remark_from_error(origin: str, error: Exception, kind: Kind = "left out") -> Remark:
    """The error's words, less the name of the file at their start."""
    text = re.sub(rf"^(Cannot read )?{re.escape(origin)}: ", "", str(error))
    return Remark(origin, text[:1].upper() + text[1:], kind)


def summarise(remarks: Iterable[Remark], most: int | None = MOST_WARNINGS) -> list[str]:
    """A line for each thing that is said, however many files it is said of."""
    origins: dict[str, dict[str, None]] = defaultdict(dict)
    for remark in remarks:
        origins[remark.text][remark.origin] = None
    lines = []
    for text, files in origins.items():
        others = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
        lines.append(f"{next(iter(files))}{others}: {text}")
    if most is not None and len(lines) > most:
        return [*lines[:most], f"And {len(lines) - most:,} more; `nowcast inspect` lists them all."]
    return lines


def warn_of(remarks: Iterable[Remark]) -> None:
    """Log what a user would not expect."""
    remarks = list(remarks)
    for line in summarise(remark for remark in remarks if remark.kind in ("left out", "unusable rain")):
        LOG.warning("Left out: %s", line)
    for line in summarise(remark for remark in remarks if remark.kind == "assumed"):
        LOG.warning("Assumed: %s", line)
