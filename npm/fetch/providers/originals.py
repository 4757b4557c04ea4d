"""The public MERGIR and IMERG subsets behind the corpus and the first cases, checked by SHA-256."""

import csv
import hashlib
import os
import re
from collections.abc import Sequence
from datetime import date
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from npm.fetch.http.transfer import LOG, Client
from npm.support.errors import InputError
from npm.support.files import cache_folder, data_folder
from npm.support.progress import Progress, reporting

MEGABYTES_A_DAY = 32
_GITHUB = "https://raw.githubusercontent.com"
_ORIGINS = {  # by the first letter of a row's folder
    "A": (
        "south-america",
        f"{_GITHUB}/alramirezca/ATRACKCS/5efb29170b0debf2437dce690d3bb5be3004a17c/notebooks/1_input_data",
    ),
    "B": ("west-africa", f"{_GITHUB}/ATRACKCS/ATRACKCS/c004cab643e0561afca2e9c8729e70d501361a23/test/WA"),
}


class Original(NamedTuple):
    region: str
    day: date
    base: str
    key: str  # "tb/NAME" or "p/NAME"
    sha256: str

    @property
    def url(self) -> str:
        return f"{(os.environ.get('NOWCAST_ORIGINALS_URL') or self.base).rstrip('/')}/{self.key}"

    def under(self, root: Path) -> Path:
        return root / "native" / f"{self.region}-{self.day}" / Path(self.key).name

    def matches(self, path: Path) -> bool:
        return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256

    def find(self) -> Path | None:
        places = (self.under(root) for root in (data_folder(), cache_folder()) if root)
        return next(filter(self.matches, places), None)


@cache
def catalogue() -> tuple[Original, ...]:
    originals = []
    with Path(__file__).with_name("originals.tsv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            origin, folder = row["folder"].split("/")
            region, base = _ORIGINS[origin]
            day = date.fromisoformat(re.findall(r"\d{8}", row["name"])[0])
            originals.append(Original(region, day, base, f"{folder}/{row['name']}", row["sha256"]))
    return tuple(originals)


def region_days() -> dict[str, list[date]]:
    regions = sorted({item.region for item in catalogue()})
    return {name: sorted({item.day for item in catalogue() if item.region == name}) for name in regions}


def _select(region: str, days: Sequence[date]) -> list[Original]:
    known = region_days()
    if not days or not set(days) <= set(known.get(region, ())):
        held = "; ".join(f"{name} from {listed[0]} to {listed[-1]}" for name, listed in known.items())
        raise InputError(
            f"The public files do not hold {region} on {', '.join(map(str, days))}, only {held}."
        )
    return [item for item in catalogue() if item.region == region and item.day in days]


def find_originals(region: str, days: Sequence[date]) -> list[Path] | None:
    """The files of these days from `NOWCAST_DATA` or the cache; None if one is absent or damaged."""
    paths = [item.find() for item in _select(region, days)]
    return list(filter(None, paths)) if all(paths) else None


def fetch_originals(region: str, days: Sequence[date], *, progress: Progress = None) -> list[Path]:
    """Like `find_originals`, downloading what is absent. `progress` counts files.

    `NOWCAST_ORIGINALS_URL` names a mirror, which holds MERGIR under `tb/` and IMERG under `p/`.
    """
    wanted = _select(region, days)
    done: list[Path] = []
    counting = Lock()

    def obtain(item: Original) -> Path:
        if (path := item.find()) is None:
            path = item.under(cache_folder())
            client.download(item.url, path, item.matches)
        with counting:
            done.append(path)
            report(len(done), len(wanted))
        return path

    LOG.info("%s: up to %d files to download, about %d MB.", region, len(wanted), len(days) * MEGABYTES_A_DAY)
    with Client() as client, reporting(progress, "Downloading") as report:
        return client.each(obtain, wanted)
