"""Reading speed and memory, on files built for the run.

    python benchmarks/reading.py gk2a      # against satpy
    python benchmarks/reading.py prepare   # ten times the period
    python benchmarks/reading.py fetch     # bytes moved for the Yalu box

Each side runs in a fresh process, and is timed after its imports.
"""

import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd

import npm.prepare
from npm.fetch import fetch_scene
from npm.forecasts.inputs import load_images
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.readers.gk2a import KOREA
from npm.support.quantities import CHANNELS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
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


def _disks(folder: Path, channels: tuple[str, ...]) -> list[Path]:
    box = (113, 28, 139, 47)
    return [builders.gk2a(folder, hour, _clouds, c, box=box, noise=True) for hour in HOURS for c in channels]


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
        fetch_scene("gk2a", (119, 36, 130, 44), HOURS[-1])
    print(
        f"The Yalu box and its margin move {server.bytes_sent / sum(d.stat().st_size for d in disks):.0%} of the bytes"
    )


if __name__ == "__main__":
    for benchmark in (gk2a, prepare, fetch):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
