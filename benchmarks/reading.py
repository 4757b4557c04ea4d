"""Reading speed and memory, on files built for the run.

    python benchmarks/reading.py gk2a      # against satpy
    python benchmarks/reading.py prepare   # ten times the period
    python benchmarks/reading.py fetch     # bytes moved for the Yalu box
    python benchmarks/reading.py ranged    # six ranged downloads against one, at 0.5 s latency
    python benchmarks/reading.py archive   # one forecast from a folder of 5,000 files
    python benchmarks/reading.py cold      # `nowcast forecast` against importing torch and xarray

`gk2a` and `prepare` run each side in a fresh process, and time it after its imports. `archive` and `cold`
time whole commands. `cold` takes a day of the corpus from NOWCAST_DATA, or else simulates one.
"""

import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd

import npm.fetch
import npm.prepare
from npm.forecasts.inputs import load_images
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.readers.gk2a import KOREA
from npm.support.files import data_folder
from npm.support.quantities import CHANNELS

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
builders = import_module("builders")

HOURS = pd.date_range("2024-07-26T13:00", periods=6, freq="h")


def _timed(job: Callable[..., Any], *arguments: Any) -> tuple[float, float, Any]:
    if job is _with_satpy:
        import_module("satpy.scene")
    start = time.perf_counter()
    result = job(*arguments)
    seconds = time.perf_counter() - start
    # Linux's high-water mark for this process alone; getrusage would count the parent's.
    peak = next(line for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    return seconds, int(peak.split()[1]) / 1024, result


def measure(label: str, job: Callable[..., Any], *arguments: Any) -> tuple[float, float, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, megabytes, result = pool.submit(_timed, job, *arguments).result()
    print(f"{label:34} {seconds:6.1f} s {megabytes:6.0f} MB at peak")
    return seconds, megabytes, result


def _clouds(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return 250 + 30 * np.sin(2 * lon) * np.cos(3 * lat)


def _drifting_clouds(time: pd.Timestamp, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """An image that repeats another would count as missing."""
    return _clouds(lon + time.hour / 10, lat)


def _disks(folder: Path, channels: tuple[str, ...]) -> list[Path]:
    box = (111, 28, 139, 52)
    return [
        builders.gk2a(folder, hour, partial(_drifting_clouds, hour), channel, box=box, noise=True)
        for hour in HOURS
        for channel in channels
    ]


def _with_npm(folder: Path) -> np.ndarray:
    images = npm.open_scene(folder)["images"].to_dataset()
    grid = Grid.checked(-899_000, -899_000, 2000, 2000, 900, 900, KOREA)
    return load_images(images, HOURS, grid, Needs(CHANNELS, corrected=False)).to_array().values


def _with_satpy(folder: Path) -> np.ndarray:
    from pyresample import create_area_def
    from satpy import Scene

    warnings.filterwarnings("ignore", "The specified chunks")
    area = create_area_def("korea", KOREA, shape=(900, 900), area_extent=(-9e5, -9e5, 9e5, 9e5))
    names, frames = [name.upper() for name in CHANNELS], []
    for hour in HOURS:
        scene = Scene(reader="ami_l1b", filenames=list(map(str, folder.glob(f"*{hour:%Y%m%d%H%M}.nc"))))
        scene.load(names)
        resampled = scene.resample(area, resampler="nearest", radius_of_influence=5000).compute()
        frames.append([resampled[name].values[::-1] for name in names])
    return np.swapaxes(frames, 0, 1)


def gk2a(folder: Path) -> None:
    _disks(folder, CHANNELS)
    ours, _, values = measure("18 disks to 900 x 900, npm", _with_npm, folder)
    theirs, _, oracle = measure("18 disks to 900 x 900, satpy", _with_satpy, folder)
    print(
        f"{theirs / ours:.1f} times as fast; the two differ by {np.abs(values - oracle).mean():.2f} K on average"
    )


def _prepare(folder: Path) -> None:
    npm.prepare.prepare(npm.open_scene(folder), folder.with_suffix(".zarr"), 0.1)


def prepare(folder: Path) -> None:
    first = builders.mergir(
        folder, "2020-01-01", lambda lon, lat: _clouds(lon, lat).round(), extent=(-27, -5.5, 21, 19)
    )
    results = []
    for days in (2, 20):
        (archive := folder / f"{days}-days").mkdir()
        for index, hour in enumerate(pd.date_range("2020-01-01", periods=24 * days, freq="h")):
            path = shutil.copy(first, archive / f"merg_{hour:%Y%m%d%H}_4km-pixel.nc4")
            with netCDF4.Dataset(path, "a") as file:
                file["time"][:] += index / 24
                file["Tb"][:] += index % 10 / 10  # or it would be a frozen feed
        results.append(measure(f"prepare {days} days, {48 * days} frames", _prepare, archive))
    (short_time, short_memory, _), (long_time, long_memory, _) = results
    slower, larger = long_time / short_time, long_memory / short_memory
    print(f"Ten times the period: {slower:.1f} times the time, {larger:.2f} times the memory")


def fetch(folder: Path) -> None:
    import pytest

    disks = _disks(folder, ("ir105",))
    os.environ["NOWCAST_CACHE"] = str(folder / "cache")
    with pytest.MonkeyPatch.context() as patch, import_module("servers").serving(patch) as server:
        for disk in disks:
            server.add(disk)
        npm.fetch.fetch_scene("gk2a", (119, 36, 130, 44), HOURS[-1])
    print(
        f"The Yalu box and its margin move {server.bytes_sent / sum(d.stat().st_size for d in disks):.0%} of the bytes"
    )


def ranged(folder: Path) -> None:
    import pytest

    box, start = (-102, 28, -97, 32), pd.Timestamp("2025-07-04T06:00")
    real = sorted((data_folder() or folder).glob("formats/goes-abi/*L1b*"))  # its header is more scattered
    path = real[0] if real else builders.goes(folder, start, _clouds, box=box)
    seconds = {}
    with pytest.MonkeyPatch.context() as patch, import_module("servers").serving(patch) as server:
        for minute in "012345":
            server.add(
                path, f"OR_ABI-L1b-RadF-M6C13_G19_s202518506{minute}0206_e20251850609514_c20251850609599.nc"
            )
        for run, (count, latency) in enumerate([(1, 0.0), (1, 0.5), (6, 0.5)]):  # the first pays for imports
            server.latency, began = latency, time.perf_counter()
            end = start + pd.Timedelta(minutes=10 * (count - 1))
            fetched = npm.fetch.fetch("goes-east", box, start, end, step_minutes=10, folder=folder / str(run))
            assert len(fetched.paths) == count
            seconds[count] = time.perf_counter() - began
    print(f"One file {seconds[1]:.1f} s, six {seconds[6]:.1f} s: {seconds[6] / seconds[1]:.2f} times as long")


def _seconds(cache: Path, *arguments: object) -> float:
    """How long Python takes with these arguments."""
    began = time.perf_counter()
    environment = {**os.environ, "NOWCAST_CACHE": str(cache)}
    subprocess.run([sys.executable, *map(str, arguments)], check=True, env=environment, capture_output=True)
    return time.perf_counter() - began


def _forecast_seconds(cache: Path, given: Path) -> float:
    return _seconds(cache, "-m", "workbench.cli", "forecast", given, "-o", cache.with_name("forecast.nc"))


def archive(folder: Path) -> None:
    first = builders.mergir(folder, "2020-01-01", _clouds, extent=(0, 0, 6, 5))
    for count in (6, 5000):
        (folder / str(count)).mkdir()
        for index, hour in enumerate(pd.date_range("2020-01-01", periods=count, freq="h")):
            path = shutil.copy(first, folder / str(count) / f"merg_{hour:%Y%m%d%H}_4km-pixel.nc4")
            with netCDF4.Dataset(path, "a") as file:
                file["time"][:] += index / 24
                file["Tb"][:] += index % 10 / 10  # or it would be a frozen feed
    _forecast_seconds(folder / "cache", folder / "6")
    print(f"5,000 files, first run: {_forecast_seconds(folder / 'cache', folder / '5000'):.1f} s")
    runs = [
        [_forecast_seconds(folder / "cache", folder / count) for count in ("6", "5000")] for _ in range(3)
    ]
    few, many = map(statistics.median, zip(*runs, strict=True))
    print(f"Later runs: 6 files {few:.1f} s, 5,000 files {many:.1f} s: {many / few:.2f} times as long")


def cold(folder: Path) -> None:
    day = (data_folder() or folder) / "corpus" / "south-america_20191230.nc"
    if not day.exists():
        npm.simulate(bbox=(-90, -10, -60, 20))["images"].to_dataset()[["ir105"]].to_netcdf(
            day := folder / "day.nc"
        )
    _forecast_seconds(folder / "cache", day)  # so that the disk's cache is warm for both sides
    runs = [
        (
            _seconds(folder, "-c", "import torch, xarray"),
            _forecast_seconds(folder / f"empty{run}", day),
            _forecast_seconds(folder / "cache", day),
        )
        for run in range(5)
    ]
    imports, first, again = map(statistics.median, zip(*runs, strict=True))
    print(f"Importing torch and xarray: {imports:.2f} s")
    print(f"Forecast from {day.name}, not seen before: {first:.2f} s, {first / imports:.2f} times as long")
    print(f"The same with its header in the cache: {again:.2f} s, {again / imports:.2f} times as long")


if __name__ == "__main__":
    for benchmark in (gk2a, prepare, fetch, ranged, archive, cold):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
