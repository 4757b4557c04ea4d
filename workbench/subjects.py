"""What a dashboard can show: a case, the user's own files, or a saved forecast."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import xarray as xr

import npm
from npm.forecasts.inputs import complete_issue_times, issue_time
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.scenes.scene import BoxLike, describe, images_of
from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.support.times import TimeLike
from workbench import layers
from workbench.cases import Case, open_case
from workbench.display import captions, geography

WIDE = 1.5  # width over height


@dataclass(frozen=True, eq=False)
class Subject:
    name: str  # in links
    title: str
    open: Callable[[], xr.DataTree]
    issue_times: pd.DatetimeIndex
    default_time: pd.Timestamp
    case: Case | None = None
    saved: xr.Dataset | None = None

    @property
    def wide(self) -> bool:
        """Whether two of its maps fill the width of a page."""
        grid = Grid.covering(self.case.box, 0.1) if self.case else Grid.of(self.open()["images"])
        return geography.aspect(grid) > WIDE


def of_case(case: Case) -> Subject:
    title = f"{case.title} (simulated)" if case.simulated else case.title
    return Subject(case.name, title, partial(open_case, case), case.issue_times, case.issue_time, case)


def of_scene(
    scene: xr.DataTree, name: str = "files", title: str = "Your files", time: TimeLike | None = None
) -> Subject:
    images = images_of(scene)
    times = complete_issue_times(images, Needs())
    times = times if len(times) else images.indexes["time"]
    default = times[-1] if time is None else issue_time(images, time)
    return Subject(name, title, lambda: scene, times.union([default]), default)


def of_forecast(forecast: xr.Dataset, name: str = "forecast", others: Sequence[xr.DataTree] = ()) -> Subject:
    """Other models run on the forecast's own input frames. Truth comes from the scene that covers it."""
    issued, grid = captions.issued(forecast), Grid.of(forecast)
    frames = {
        key: (("time", "y", "x"), forecast[f"past_{key}"].values) for key in layers.channels_of(forecast)
    }
    attrs = {
        "source": forecast.attrs.get("inputs", "unknown"),
        "simulated": int(captions.is_simulated(forecast)),
    }
    children = {
        "images": xr.Dataset(
            frames, {"time": (issued + forecast.indexes["past"]).rename("time"), **grid.coords()}, attrs
        )
    }
    for scene in others:
        for truth in layers.truths_of(scene):
            if Grid.of(scene[truth]).bounds().overlap(grid.bounds()):
                children.setdefault(truth, scene[truth].to_dataset())
    whole = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"simulated": attrs["simulated"]}), **children})
    title = f"{name} (simulated)" if attrs["simulated"] else name
    return Subject(name, title, lambda: whole, pd.DatetimeIndex([issued]), issued, saved=forecast)


def kind_of(path: PathLike) -> str:
    """ "forecast" or "scores" for a file that we wrote, else "data"."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".csv":
        raise InputError(
            f"{path} is a table. For the Skill page, write scores with `nowcast verify -o scores.nc`."
        )
    if path.suffix.lower() != ".nc" or not path.is_file():
        return "data"
    try:
        with xr.open_dataset(path, engine="netcdf4", decode_cf=False) as stored:
            if "format_version" not in stored.attrs or "lead" not in stored.dims:
                return "data"
            return "scores" if "model" in stored.dims else "forecast"
    except OSError:
        return "data"  # its reader says what is wrong with it


def of_files(
    paths: Sequence[PathLike], bbox: BoxLike | None = None, time: TimeLike | None = None
) -> list[Subject]:
    """A subject for each saved forecast, and for each region of satellite images."""
    saved = [Path(path) for path in paths if kind_of(path) == "forecast"]
    data = [path for path in paths if Path(path) not in saved]
    scenes = npm.open_scenes(data, bbox) if data else []
    subjects = [of_forecast(npm.open_forecast(path), path.name, scenes) for path in saved]
    regions = [scene for scene in scenes if "images" in scene.children or not saved]
    for number, scene in enumerate(regions, 1):
        title = "Your files" if len(regions) == 1 else f"Your files: {describe(scene)}"
        subjects.append(of_scene(scene, f"files-{number}", title, time))
    return subjects
