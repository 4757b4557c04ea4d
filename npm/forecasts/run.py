"""From a scene to a forecast."""

import copy

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.finer_steps import parts_of_a_step, with_finer_steps
from npm.forecasts.global_rain import GlobalRuns, global_rain_note, with_global_rain
from npm.forecasts.inputs import check_size, cut_to, issue_time, load_images, model_grid
from npm.forecasts.layout import aligned, laid_out
from npm.forecasts.local_correction import with_local_correction
from npm.forecasts.members import check_members, draw_members
from npm.forecasts.observed_extras import check_extras, with_extras
from npm.forecasts.outside import look_up
from npm.forecasts.past_frames import PastFrames, image_needs
from npm.forecasts.past_rain import rain_input_name, with_past_rain
from npm.forecasts.stored_model import StoredModel
from npm.forecasts.unseen import with_unseen
from npm.geo.grid import Grid
from npm.geo.terrain import FINE, terrain
from npm.nowcasters.outside import OutsideModel
from npm.nowcasters.protocol import DEFAULT_HOURS, Needs, Nowcaster, Swappable, name_of, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.scenes.area import area_of
from npm.scenes.runs import between
from npm.scenes.scene import images_of, is_simulated, rain_names
from npm.scenes.surroundings import margin_for, with_surroundings
from npm.support.errors import ModelError
from npm.support.notes import Holes, with_notes
from npm.support.times import HOUR, TimeLike


def forecast(
    scene: xr.DataTree,
    time: TimeLike | None = None,
    model: ModelLike = "npm",
    hours: float | None = None,
    day: TimeLike | None = None,
    hour: float | None = None,
    *,
    step: str | pd.Timedelta | None = None,
    members: int = 0,
    seed: int = 0,
    device: str = "auto",
    fill_gaps: bool = False,
) -> xr.Dataset:
    """Forecast rain from the images of `scene` up to `time`.

    Weather blows in, so a scene that was opened with a box is forecast with a margin around it, as far as
    its files reach. The result is the box alone.

    Parameters
    ----------
    scene
        From `npm.open_scene` or `npm.simulate`.
    time
        The last input frame; None is the latest. UTC unless it names an offset.
    model
        A name, a model folder, or an object with the nowcaster protocol.
    hours
        How far ahead, in the model's own steps: up to 24, and no further than a network was trained. The default
        is 6, or all the leads of a model that ends sooner.
    day, hour
        A date and a UTC hour that the model is told in place of the true ones. The date changes the month's climate,
        and any learnt embedding. The images stay as they are.
    step
        Such as "10min", for frames between the model's own leads. The totals at those leads stay as they are.
    members, seed
        How many equally likely storms to draw, and from which seed. See `npm.draw_members`.
    device
        Where a network runs: "cpu", "cuda", "cuda:1" or "mps". "auto" takes a GPU for a large network.
    fill_gaps
        For a model that needs all its frames: interpolate one that is missing, and say so in `repairs`.

    Returns
    -------
    A Dataset on the model's grid, NaN where an input was missing. Along (lead, y, x) it has `rain`, the
    map to look at, and `mean_rain`, the expected rate, both in mm/h; and `total`, the expected mm since
    the issue time. The inputs are `past_ir105(past, y, x)` and so on. Where the model has them, it adds
    `past_rain`, `chance`, `odds`, `motion`, `unseen` and the forecast channels.

    Examples
    --------
    >>> scene = npm.simulate(hours=6, bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, members=3)
    >>> forecast["total"].sel(lead="6h").attrs["units"]
    'mm'
    >>> forecast["member_rain"].shape
    (3, 6, 30, 40)
    """
    check_members(members, seed)
    nowcaster = load_model(model, device)
    if day is not None or hour is not None:
        if not isinstance(nowcaster, Swappable):
            raise ModelError(f"{name_of(nowcaster)} has no day or hour embedding to swap.")
        nowcaster = nowcaster.swapped(day, hour)
    parts_of_a_step(needs_of(nowcaster).step, step)  # a wrong step is refused before the work
    inputs = ModelInputs(scene)
    result = inputs.forecast(nowcaster, issue_time(inputs.images, time), hours, fill_gaps=fill_gaps)
    result = with_finer_steps(result, step)
    if members and "member_rain" not in result:
        return draw_members(result, members, seed)
    return result


class ModelInputs:
    """What forecasts for one scene are made from. It is lazy, and can be sent to another process.

    Parameters
    ----------
    truth
        The child that a reference is handed; by default the scene's first.
    """

    def __init__(self, scene: xr.DataTree, truth: str | None = None) -> None:
        self.images = images_of(scene)
        self._scene = scene
        self._truth = truth
        self._widened: dict[float, xr.DataTree] = {}  # by the degrees of margin
        self._frames: dict[tuple[Needs, float], PastFrames] = {}

    def around(self, first: pd.Timestamp, last: pd.Timestamp) -> "ModelInputs":
        """The same, with only the frames from `first` to `last`."""
        part = copy.copy(self)
        part.images = self.images.sel(time=slice(first, last))
        part._scene = between(self._scene, first, last)
        part._widened, part._frames = {}, {}
        return part

    def _wide(self, hours: float) -> xr.DataTree:
        """The scene with the margin from which weather blows in within `hours`."""
        if (margin := margin_for(hours)) not in self._widened:
            self._widened[margin] = with_surroundings(self._scene, margin)
        return self._widened[margin]

    def past(
        self,
        nowcaster: Nowcaster,
        issued: pd.Timestamp,
        hours: float = DEFAULT_HOURS,
        *,
        fill_gaps: bool | None = None,
    ) -> xr.Dataset:
        """What the nowcaster is handed: its frames up to `issued`, over the box and a margin for `hours`."""
        needs, wide = needs_of(nowcaster), self._wide(hours)
        key = (image_needs(needs), margin_for(hours))
        if key not in self._frames:
            self._frames[key] = PastFrames(images_of(wide), key[0], model_grid(self.images, needs))
        past = with_extras(self._frames[key].at(issued, fill_gaps=fill_gaps), wide, needs)
        check_extras(past, needs)
        if needs.history_hours:
            past = with_local_correction(past, wide, nowcaster)
        if needs.global_rain:
            past = with_global_rain(past, GlobalRuns(wide, needs))
        if needs.past_rain:
            return with_past_rain(past, wide, needs, name_of(nowcaster), self._truth)
        return past

    def frames(self, times: pd.DatetimeIndex, grid: Grid, needs: Needs) -> xr.Dataset:
        """The channels and extra fields at any `times`, as a model with these `needs` would be handed them."""
        return with_extras(load_images(self.images, times, grid, needs), self._scene, needs)

    @property
    def rain_names(self) -> list[str]:
        return rain_names(self._scene)

    def rain_input(self, needs: Needs) -> str:
        """The child whose rain a model with these `needs` is handed; empty if it takes none."""
        return rain_input_name(self._scene, needs, self._truth) if needs.past_rain else ""

    def forecast(
        self,
        nowcaster: Nowcaster,
        issued: pd.Timestamp,
        hours: float | None,
        *,
        fill_gaps: bool | None = None,
    ) -> xr.Dataset:
        """The forecast for the scene's box, on the model's grid."""
        needs = needs_of(nowcaster)
        if isinstance(nowcaster, StoredModel):
            return nowcaster.look_up(issued, hours, model_grid(self.images, needs))
        if isinstance(nowcaster, OutsideModel):
            return self._labelled(look_up(nowcaster, issued, hours, forecast_grid(self.images, nowcaster)))
        leads = needs.leads(hours)
        hours = leads[-1] / HOUR
        check_size(model_grid(images_of(self._wide(hours)), needs), len(leads))
        past = self.past(nowcaster, issued, hours, fill_gaps=fill_gaps)
        result = cut_to(run_nowcaster(nowcaster, past, leads), model_grid(self.images, needs))
        names = (*needs.channels, *needs.extras)
        missing = np.any([np.isnan(result[f"past_{name}"].values) for name in names], axis=0)
        if (holes := needs.lacks_input(missing)).any():
            result = with_notes(result, Holes(float(holes.mean())))
        if needs.global_rain:
            result = with_notes(result, global_rain_note(cut_to(past, Grid.of(result)), len(leads)))
        if needs.resolution < FINE:
            result.attrs["terrain"] = terrain(Grid.of(past)).attrs["source"]
        return self._labelled(result.assign_attrs(inputs=str(self.images.attrs.get("source", "unknown"))))

    def _labelled(self, result: xr.Dataset) -> xr.Dataset:
        simulated = is_simulated(self._scene) or bool(result.attrs.get("simulated"))
        if simulated:  # a field that is taken out of the forecast keeps its coordinates, and so this mark
            result = result.assign_coords(init_time=result["init_time"].assign_attrs(simulated=1))
        return result.assign_attrs(
            title="Simulated rain forecast" if simulated else "Rain forecast",
            simulated=int(simulated),
        )


def forecast_grid(images: xr.Dataset, nowcaster: Nowcaster) -> Grid:
    """The cells of its forecasts for these images. Another program's forecasts keep their own."""
    if isinstance(nowcaster, OutsideModel):
        return nowcaster.grid_over(area_of(Grid.of(images), images.attrs))
    return model_grid(images, needs_of(nowcaster))


def run_nowcaster(nowcaster: Nowcaster, past: xr.Dataset, leads: pd.TimedeltaIndex) -> xr.Dataset:
    """Run a model on frames that are already on its grid, and give the result the forecast layout."""
    name, needs = name_of(nowcaster), needs_of(nowcaster)
    output = aligned(nowcaster.forecast(past.copy(deep=True), leads), Grid.of(past), leads, name)
    result = with_unseen(laid_out(output, past, leads, name), np.isnan(past[needs.channels[0]].values[-1]))
    for key in result.data_vars:
        result.variables[key].encoding = {"grid_mapping": "crs"}
    if needs.past_rain:
        result.attrs["rain_input"] = past.attrs.get("rain_input", "")
    if needs.history_hours:
        result.attrs["corrected_by"] = past.attrs.get("corrected_by", "")
    if needs.reference:
        result.attrs["reference"] = 1
    return result
