"""Where a region's images, its observed rain and a global model's rain come from."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from npm.fetch.global_model import input_request
from npm.fetch.http.transfer import Client
from npm.fetch.providers.earthdata import LAST_DAY_OF_V07_FINAL
from npm.fetch.registry import SATELLITE_NAMES, SOURCE_NAMES, find_source
from npm.fetch.request import Request
from npm.fetch.run import download, fetch
from npm.fetch.source import Source
from npm.geo.grid import Box
from npm.geo.regrid import frames_at
from npm.readers.discovery import Inputs
from npm.readers.paths import expand
from npm.readers.runs.as_frames import frames_of_runs
from npm.readers.runs.opening import open_runs
from npm.scenes.child import build_child
from npm.scenes.fingerprint import frame_marks
from npm.scenes.runs import OLDEST_RUN
from npm.scenes.scene import open_rain, open_scene, rain_of, truth_name
from npm.scenes.surroundings import has_frames
from npm.support.errors import InputError
from npm.support.plugins import plugin_names
from npm.support.quantities import CHANNELS, GLOBAL_RAIN
from npm.support.times import HOUR, format_duration, match_times, parse_end

RAIN_SOURCES = ("mrms", "imerg-final", "imerg-late", "imerg-early", "kma")
# Roughly the contiguous United States. The grid of MRMS is far larger than what its radars see.
MRMS_COVERAGE = (
    Box(-125, 32, -106, 49),
    Box(-106, 28.5, -83, 49),
    Box(-100, 26, -96, 28.5),
    Box(-83, 25, -79, 45),
    Box(-79, 33.5, -74, 45),
    Box(-74, 40, -67, 47),
)
LEAST_RADAR_SHARE = 0.5  # of a box, for MRMS to be chosen
LEAST_OBSERVED_SHARE = 2 / 3  # of a day's frames, for that day to be drawn from the user's own rain


def _step_minutes(times: pd.DatetimeIndex) -> int:
    return int((times[1] - times[0]) / pd.Timedelta(minutes=1))


@dataclass(frozen=True)
class Service:
    """A source that is downloaded from. It is known by name, so that it can be sent to a cluster."""

    name: str
    box: Box
    first: pd.Timestamp
    last: pd.Timestamp = pd.Timestamp.max
    channels: tuple[str, ...] = ("ir105",)

    @classmethod
    def of(cls, source: Source, box: Box) -> "Service":
        """Every satellite has the water vapour channels. MERGIR and the sources of rain have none."""
        return cls(
            source.name, box, source.first, channels=("ir105",) if source.longitude is None else CHANNELS
        )

    def covers(self, times: pd.DatetimeIndex) -> bool:
        return self.first <= times[0] and times[-1] <= self.last

    def mark(self, times: pd.DatetimeIndex) -> str:
        """Changes with whatever decides the frames at `times`."""
        return f"{self.name} {self.channels}"

    def request(self, times: pd.DatetimeIndex) -> Request:
        return Request(self.name, self.box, times[0], times[-1], self.channels, _step_minutes(times))

    def frames(self, times: pd.DatetimeIndex, folder: Path) -> xr.DataTree:
        """Download the frames at `times` into `folder`, and open them."""
        paths = fetch(
            self.name, self.box, times[0], times[-1],
            channels=self.channels, step_minutes=_step_minutes(times), folder=folder,
        ).paths  # fmt: skip
        if not paths:
            reason = self.request(times).source.why_absent(list(times))
            raise InputError(f"{self.name} has no file for it. {reason}".strip())
        scene = open_scene(paths, self.box, progress=None)
        if "images" not in scene.children:
            return _rain_at(scene, times)
        images = scene["images"].to_dataset()
        if absent := [name for name in self.channels if name not in images]:
            raise InputError(f"{self.name} has no {' or '.join(absent)} for it.")
        whole = np.all([has_frames(images[name]) for name in self.channels], axis=0)
        images = images[list(self.channels)].isel(time=whole)
        return xr.DataTree.from_dict({"images": _chosen(images, match_times(images.indexes["time"], times))})


@dataclass(frozen=True)
class GfsRuns(Service):
    """The runs of GFS, for a model that takes `global_rain`. `times` are always a day's frames."""

    past: int = 1  # of those frames, how many lie up to the first issue time
    leads: int = 1  # and how many after the last

    def covers(self, times: pd.DatetimeIndex) -> bool:
        return self.first <= times[0] - OLDEST_RUN

    def request(self, times: pd.DatetimeIndex) -> Request:
        issue_times = times[self.past - 1 : -self.leads]
        return input_request(issue_times, times[-1] - issue_times[-1])

    def frames(self, times: pd.DatetimeIndex, folder: Path) -> xr.DataTree:
        with Client() as client:
            paths = download(self.request(times), client, folder).paths
        if not paths:
            raise InputError(f"{self.name} has no run for it.")
        child, _ = build_child(list(frames_of_runs(open_runs(paths))), self.box, self.box, {})
        return xr.DataTree.from_dict({GLOBAL_RAIN: child})


@dataclass(frozen=True, eq=False)
class OwnRain:
    """The user's own radar or other gridded rain, which is read where it lies."""

    scene: xr.DataTree
    name = "your own files"

    def covers(self, times: pd.DatetimeIndex) -> bool:
        rain = self.scene[truth_name(self.scene)].to_dataset()
        return bool(np.mean(frames_at(rain, times) >= 0) >= LEAST_OBSERVED_SHARE)

    def mark(self, times: pd.DatetimeIndex) -> str:
        return " ".join(frame_marks(rain_of(_rain_at(self.scene, times))))

    def frames(self, times: pd.DatetimeIndex, folder: Path) -> xr.DataTree:
        return _rain_at(self.scene, times)


Supply = Service | OwnRain


def _chosen(child: xr.Dataset, indices: np.ndarray) -> xr.Dataset:
    if (indices < 0).all():
        raise InputError(f"{child.attrs.get('source', 'The data')} has no whole frame at the times wanted.")
    return child.isel(time=np.unique(indices[indices >= 0]))


def _rain_at(scene: xr.DataTree, times: pd.DatetimeIndex) -> xr.DataTree:
    name = truth_name(scene)
    rain = scene[name].to_dataset()
    return xr.DataTree.from_dict({name: _chosen(rain, frames_at(rain, times))})


def _most_months(services: Sequence[Service], days: Sequence[pd.DatetimeIndex]) -> Service:
    """The first of those that have days in the most calendar months."""
    return max(services, key=lambda service: len({times[0].month for times in days if service.covers(times)}))


def choose_images(name: str, box: Box, wide: Box, days: Sequence[pd.DatetimeIndex]) -> Service:
    """The satellite that a live forecast would use, unless an older source has more of the year.

    Parameters
    ----------
    box, wide
        The region, and the area around it that is downloaded.
    days
        The frame times of each day that might be drawn, in order.
    """
    earliest, latest = days[0][0], days[-1][-1]
    if name.strip().lower() != "auto":
        source = find_source(name, box, latest)
        if not source.has_images:
            raise InputError(
                f"{source.name} has no images. Choose from auto, {', '.join(SATELLITE_NAMES)}, mergir."
            )
        return Service.of(source, wide)
    services = []
    for wanted, when in (("auto", latest), ("auto", earliest), ("mergir", latest)):
        with suppress(InputError):  # it cannot see the box
            services.append(Service.of(find_source(wanted, box, when), wide))
    if not services:
        raise InputError(f"No satellite that can be downloaded sees the box {box}. The order is W,S,E,N.")
    return _most_months(services, days)


def _automatic_truth(box: Box, wide: Box, days: Sequence[pd.DatetimeIndex]) -> Service:
    def service(name: str) -> Service:
        return Service.of(find_source(name, box, days[-1][-1]), wide)

    final = replace(service("imerg-final"), last=parse_end(LAST_DAY_OF_V07_FINAL.date()))
    best_first = [final, service("imerg-late")]
    if sum(map(box.overlap, MRMS_COVERAGE)) >= LEAST_RADAR_SHARE * box.area:
        best_first.insert(0, service("mrms"))
    return _most_months(best_first, days)


def _own_rain(given: Inputs, box: Box, wide: Box, variables: Mapping[str, str] | None) -> OwnRain:
    if isinstance(given, str | os.PathLike):
        try:
            expand(given)
        except InputError as error:
            raise InputError(
                f"{error} The truth is your own files, or auto, {', '.join(RAIN_SOURCES)}."
            ) from None
    scenes = open_rain(given, wide, variables=variables)
    if len(scenes) != 1:
        raise InputError(
            f"The truth must hold rain on one grid over the box {box}, and it has {len(scenes)}."
        )
    rain = rain_of(scenes[0])
    if "period" in rain.coords and (longest := pd.Timedelta(rain["period"].values.max())) > HOUR:
        raise InputError(
            f"The truth is a mean over {format_duration(longest)}. A model needs rain for an hour or less."
        )
    return OwnRain(scenes[0])


def choose_truth(
    truth: Inputs, box: Box, wide: Box, days: Sequence[pd.DatetimeIndex], variables: Mapping[str, str] | None
) -> Supply:
    """A source by its name, or the user's files. "auto" is MRMS under its radars, else IMERG Final, else Late."""
    name = truth.strip().lower() if isinstance(truth, str) else None
    if name not in ("auto", *SOURCE_NAMES, *map(str.lower, plugin_names("sources"))):
        return _own_rain(truth, box, wide, variables)
    if variables:
        raise InputError("--variable names the rain in your own files. Give those as --truth.")
    if name == "auto":
        return _automatic_truth(box, wide, days)
    source = find_source(str(name), box, days[-1][-1])
    if not source.has_observed_rain:
        raise InputError(
            f"{source.name} has no rain that was observed. Give your own files, or auto, {', '.join(RAIN_SOURCES)}."
        )
    return Service.of(source, wide)
