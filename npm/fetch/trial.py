"""Trying a service as a first download would: list its files, fetch the smallest real piece, and read it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from npm.fetch import run
from npm.fetch.http.transfer import Client
from npm.fetch.live import available_pieces
from npm.fetch.providers.earthdata import LAST_DAY_OF_V07_FINAL
from npm.fetch.providers.originals import catalogue
from npm.fetch.providers.terrain import read_tile
from npm.fetch.registry import plugin_source
from npm.fetch.request import Request
from npm.fetch.source import Source
from npm.fetch.wording import format_age
from npm.geo.grid import Box
from npm.readers.runs.opening import open_runs
from npm.scenes.scene import open_scene
from npm.support.errors import DownloadError
from npm.support.plugins import plugin_names
from npm.support.times import HOUR, format_duration, format_time

MOST_TRIED = 3  # slots, since KMA has no listing, and a newest file may be damaged
LAND_TILE = (37, 127)


class _Sample(NamedTuple):
    longitude: int  # of the south-west corner of a box of one degree
    latitude: int
    hours_back: int = 6  # that are listed; more than the service's usual delay
    until: pd.Timestamp | None = None  # for one that is months late


_SAMPLES = {
    "gk2a": _Sample(126, 37),
    "himawari": _Sample(124, 39),
    "goes-east": _Sample(-99, 30),
    "goes-west": _Sample(-122, 37),
    "meteosat": _Sample(5, 12),
    "meteosat-iodc": _Sample(46, -20),
    "mrms": _Sample(-99, 30),
    "imerg-early": _Sample(5, 12, 24),
    "imerg-late": _Sample(5, 12, 72),
    "imerg-final": _Sample(5, 12, until=LAST_DAY_OF_V07_FINAL + 12 * HOUR),
    "mergir": _Sample(5, 12, 120),
    "kma": _Sample(126, 37),
    "gfs": _Sample(5, 12, 12),
}


class Trial(NamedTuple):
    source: Source | None  # whose key it needs
    run: Callable[[Client, Path], str]  # given an empty folder, it says what it read, or raises


def _has_values(paths: list[Path], box: Box | None) -> bool:
    (child, *_) = open_scene(paths, box, progress=None).children.values()
    field = next(iter(child.data_vars.values()))
    # A radar may be down over so small a box. An image of it is never empty.
    return bool(np.isfinite(field[0].values).any()) or field.name == "rain"


def _has_a_step(paths: list[Path]) -> bool:
    """Whether a weather model's files give their first step of rain."""
    (first,) = open_runs(paths).runs
    return bool(np.isfinite(first.steps[0][first.spans[0]].stored.read_whole()).any())


def _try_source(request: Request, box: Box, client: Client, folder: Path) -> str:
    shares = available_pieces(request, client, [])
    for slot in shares.index[shares == 1][::-1][:MOST_TRIED]:
        paths = run.download(request.at(pd.DatetimeIndex([slot])), client, folder).paths
        if paths and (_has_values(paths, box) if request.source.run_delay is None else _has_a_step(paths)):
            return f"Read a piece of {format_time(slot)}, which is {format_age(run.now() - slot)} old."
    period = (
        f"the {format_duration(request.slots[-1] - request.slots[0])} up to {format_time(request.slots[-1])}"
    )
    raise DownloadError(
        f"It answers, but has no file that can be read from {period}. Check this computer's clock, and the "
        "provider's notices of outages. If both are in order, please report this line."
    )


def _source_trial(name: str, sample: _Sample | None) -> Trial:
    """A plug-in has no sample, so it is tried in the middle of what it covers."""
    if sample is None:
        source = plugin_source(name)
        west, south, east, north = source.area
        longitude = (west + east) / 2 if source.longitude is None else source.longitude
        sample = _Sample(int(longitude), int((south + north) / 2), 24)
    box = Box(sample.longitude, sample.latitude, sample.longitude + 1, sample.latitude + 1)
    # Whole hours, since Meteosat's other slots need a further licence.
    last = sample.until or run.now().floor("h")
    request = Request(name, box, last - sample.hours_back * HOUR, last, ["ir105"], 60)
    if request.source.run_delay is not None:  # one lead will do
        request.parts = {min(request.parts)}
    return Trial(request.source, partial(_try_source, request, box))


def _try_terrain(client: Client, folder: Path) -> str:
    return f"Read a tile that rises to {read_tile(client, LAND_TILE).max():.0f} m."


def _try_corpus(client: Client, folder: Path) -> str:
    original = next(item for item in reversed(catalogue()) if item.key.startswith("p/"))
    client.download(original.url, path := original.under(folder), original.matches)
    _has_values([path], None)
    return "Read one file, whose checksum is right."


def service_names() -> list[str]:
    return [
        *_SAMPLES,
        "terrain",
        "corpus",
        *(name for name in plugin_names("sources") if name not in _SAMPLES),
    ]


def trial_of(name: str) -> Trial:
    """For one of `service_names`. No request is made until it is run."""
    if name in ("terrain", "corpus"):
        return Trial(None, _try_terrain if name == "terrain" else _try_corpus)
    return _source_trial(name, _SAMPLES.get(name))
