"""Which clouds bring a place's rain. Each is cleared from all the input frames, and the model is run again."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import forecast_totals
from npm.forecasts.clouds import CLEAR_SKY, cores_in, followed_back
from npm.forecasts.inputs import cut_to
from npm.forecasts.run import ModelInputs, run_nowcaster
from npm.forecasts.stored_model import StoredModel
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Nowcaster, card_of, checksum_of, name_of, needs_of
from npm.nowcasters.registry import ModelLike, load_model
from npm.scenes.surroundings import margin_for
from npm.support.errors import InputError, ModelError
from npm.support.times import HOUR
from npm.totals.footprints import EARTH, Footprints, Place

CANDIDATES = 5  # clouds that are tried, at a run of the model each
MOST_NAMED = 3
LEAST_SHARE = 0.1  # of the total; a cloud that brings less is not named
TRACK_DEGREES = 1.2  # a cloud this far from the air that passes over the place is still a likely cause


class Cloud(NamedTuple):
    """One cloud, as it is in the last image."""

    rain_mm: float  # clearing it takes at least this much from the total
    longitude: float  # of the middle of its core
    latitude: float
    distance_km: float  # from the place to that middle
    bearing: float  # from the place, in degrees clockwise from north
    is_overhead: bool
    width_km: float  # of a circle as large as its core
    coldest_kelvin: float
    speed_kmh: float  # NaN if the frames do not show it
    heading: float  # in degrees clockwise from north


@dataclass(frozen=True)
class CloudCredit:
    total_mm: float
    clouds: list[Cloud]  # the most rain first
    cells: (
        xr.DataArray
    )  # (past, y, x): the number of the cloud in `clouds`, from 1, that covers each cell; or 0
    clear_sky_mm: float  # what the model expects with no cloud at all
    climate_mm: (
        float | None
    )  # what the month's climate adds, or takes if negative; None if the model is not told it

    @property
    def other_cloud_mm(self) -> float:
        """What is owed to smaller clouds, and to several together."""
        return max(self.total_mm - self.clear_sky_mm - sum(cloud.rain_mm for cloud in self.clouds), 0)


def _total_at(forecast: xr.Dataset, place: Place) -> float:
    return float(Footprints.of([place], Grid.of(forecast)).mean(forecast_totals(forecast).values[-1])[0][0])


def cleared(past: xr.Dataset, where: np.ndarray | bool) -> xr.Dataset:
    """Images (time, y, x) with a clear sky in the cells of `where`. Holes stay holes."""
    clear = {
        name: past[name].where(~(where & (past[name] < sky)), sky)
        for name, sky in CLEAR_SKY.items()
        if name in past
    }
    return past.assign(clear)


def _around(past: xr.Dataset, place: Place, degrees: float) -> xr.Dataset:
    cells = Footprints.of([place], grid := Grid.of(past))
    reach = round(degrees / grid.resolution)
    spans = {"y": cells.rows, "x": cells.columns}
    return past.isel(
        {dim: slice(max(at.min() - reach, 0), at.max() + reach + 1) for dim, at in spans.items()}
    )


def _motion(run: xr.Dataset, kelvin: np.ndarray, step: pd.Timedelta) -> np.ndarray:
    """(x and y, y, x) in cells an hour: the model's own, else optical flow. NaN with only one frame."""
    if "motion" in run:
        return run["motion"].transpose("component", "y", "x").values
    if len(kelvin) < 2 or np.isnan(kelvin[-2]).all():
        return np.full((2, *kelvin.shape[1:]), np.nan)
    from npm.nowcasters.optical_flow import estimate_motion  # OpenCV is slow to import

    return estimate_motion(kelvin[-2:], 300, 190).transpose(2, 0, 1) * (HOUR / step)


def _likeliest(cores: np.ndarray, kelvin: np.ndarray, track: np.ndarray, resolution: float) -> np.ndarray:
    """The numbers of the cores with most cold cloud near `track`, which is (point, 2) rows and columns."""
    rows, columns = np.nonzero(cores)
    apart = np.hypot(rows[:, None] - track[:, 0], columns[:, None] - track[:, 1]).min(axis=1) * resolution
    coldness = np.nan_to_num(CLEAR_SKY["ir105"] - kelvin[rows, columns]).clip(0)
    weights = np.bincount(cores[rows, columns], coldness * np.exp(-((apart / TRACK_DEGREES) ** 2)), 1)
    best_first = np.argsort(-weights)[:CANDIDATES]
    return best_first[weights[best_first] > 0]


def _upwind_track(cells: Footprints, drift: np.ndarray, hours: float) -> np.ndarray:
    """(point, 2): the rows and columns from which air reaches some of the place's cells within `hours`."""
    some = slice(None, None, 1 + len(cells.rows) // 20)
    rows, columns = cells.rows[some], cells.columns[some]
    moved = np.linspace(0, hours, 13)[:, None, None] * drift[::-1, rows, columns].T
    return (np.column_stack([rows, columns]) - moved).reshape(-1, 2)


def _described(
    rain_mm: float, core: np.ndarray, kelvin: np.ndarray, motion: np.ndarray, grid: Grid, place: Place
) -> Cloud:
    rows, columns = np.nonzero(core)
    x, y = grid.x[columns].mean(), grid.y[rows].mean()
    across, up = np.mean(motion[:, core], axis=1)

    def from_middle(columns: float, rows: float) -> tuple[float, float]:
        """The bearing and the km to a point so many cells away."""
        bearing, _, metres = EARTH.inv(*middle, *grid.to_lonlat(x + columns * grid.dx, y + rows * grid.dy))
        return float(bearing % 360), float(metres / 1000)

    middle, inside = grid.to_lonlat(x, y), place.shape.representative_point()
    bearing, _, metres = EARTH.inv(inside.x, inside.y, *middle)
    heading, speed = from_middle(across, up) if np.isfinite(across) else (np.nan, np.nan)
    area_km2 = len(rows) * from_middle(1, 0)[1] * from_middle(0, 1)[1]
    return Cloud(
        rain_mm,
        float(middle[0]),
        float(middle[1]),
        distance_km=float(metres / 1000),
        bearing=float(bearing % 360),
        is_overhead=bool(Footprints.of([place], grid).mean(core.astype("f4"))[0][0] >= 0.5),
        width_km=float(2 * np.sqrt(area_km2 / np.pi)),
        coldest_kelvin=float(np.nanmin(kelvin[core])),
        speed_kmh=speed,
        heading=heading,
    )


def _without_climate(model: Nowcaster) -> Nowcaster | None:
    card = card_of(model)
    has_climate = card is not None and card.architecture.climate is not None
    return model.without_climate() if has_climate and hasattr(model, "without_climate") else None


def credit_clouds(
    forecast: xr.Dataset, scene: xr.DataTree, place: Place, model: ModelLike | None = None
) -> CloudCredit:
    """Which clouds bring the rain that a forecast expects at a place, where they are and how they move.

    A cloud is a cold core of the last image with its fringe, followed back through all the frames. Its credit is
    what the total loses when it is cleared, less any part of that which a cloud with more credit already has.

    Parameters
    ----------
    forecast, scene
        A forecast, and the scene that it was made from. The total is that at its last lead.
    place
        A point or an area.
    model
        The one that made the forecast; by default, the one that it names.

    Returns
    -------
    `total_mm`; up to three `clouds`, each with its `rain_mm`, position, width, speed and heading; the `cells` that
    they cover; `other_cloud_mm`; `clear_sky_mm`; and `climate_mm`, which is a part of all those and not beside them.

    Examples
    --------
    >>> scene = npm.simulate(hours=6, bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, model="gpi")
    >>> credit = npm.totals.credit_clouds(forecast, scene, npm.totals.Place.around("Reef", 62, -6))
    >>> credit.cells.dims
    ('past', 'y', 'x')
    """
    nowcaster = load_model(forecast.attrs["model"] if model is None else model)
    needs, leads = needs_of(nowcaster), forecast.indexes["lead"]
    if isinstance(nowcaster, StoredModel):
        raise ModelError(
            "A hindcast cannot be run again with a cloud cleared. Choose the model that made it."
        )
    if model is None and checksum_of(nowcaster) != forecast.attrs.get("model_checksum", ""):
        raise ModelError(
            f"{name_of(nowcaster)} no longer has the weights that made this forecast. Give those as `model`."
        )
    if needs.reference or "ir105" not in needs.channels:
        raise ModelError(
            f"{name_of(nowcaster)} does not forecast from infrared images, so no cloud explains it."
        )
    if np.isnan(total := _total_at(forecast, place)):
        raise InputError(
            f"There is no forecast for {place.name} to explain: it is off the map, or in a hole."
        )
    issued, hours = pd.Timestamp(forecast["init_time"].values[()]), leads[-1] / HOUR
    whole = ModelInputs(scene).past(nowcaster, issued, hours)
    past = _around(whole, place, margin_for(hours))
    grid, kelvin = Grid.of(past), past["ir105"].values
    base = run_nowcaster(nowcaster, past, needs.leads(hours))
    # The runs see only the ground around the place, so their totals are scaled to that of the forecast.
    scale = total / own if (own := _total_at(base, place)) > 0 else 1

    def total_with(images: xr.Dataset, model: Nowcaster = nowcaster) -> float:
        return scale * _total_at(run_nowcaster(model, images, needs.leads(hours)), place)

    motion, cores = _motion(base, kelvin, needs.step), cores_in(kelvin[-1], grid.resolution)
    drift = np.nan_to_num(motion)
    clouds = followed_back(cores, drift * (needs.step / HOUR), len(kelvin), grid.resolution)
    track = _upwind_track(Footprints.of([place], grid), drift, hours)
    losses = {
        number: total - total_with(cleared(past, clouds == number))
        for number in _likeliest(cores, kelvin[-1], track, grid.resolution)
    }
    named: dict[int, float] = {}
    left = total
    for number in sorted(losses, key=losses.__getitem__, reverse=True)[:MOST_NAMED]:
        if losses[number] > LEAST_SHARE * total:
            after = (
                total_with(cleared(past, np.isin(clouds, [*named, number])))
                if named
                else total - losses[number]
            )
            if (credit := min(losses[number], left - after)) > LEAST_SHARE * total:
                named[number], left = credit, after

    ranked = sorted(named, key=named.__getitem__, reverse=True)
    numbers = sum((rank * (clouds == number) for rank, number in enumerate(ranked, 1)), np.zeros_like(clouds))
    cells = past["ir105"].copy(data=numbers).reindex(y=whole["y"], x=whole["x"], fill_value=0)
    on_map = cut_to(cells.to_dataset(name="cloud"), Grid.of(forecast))["cloud"].values
    neutral = _without_climate(nowcaster)
    return CloudCredit(
        total,
        [_described(named[number], cores == number, kelvin[-1], motion, grid, place) for number in ranked],
        forecast["past_ir105"].copy(data=on_map).rename("cloud").drop_attrs(deep=False),
        min(total_with(cleared(past, True)), total - sum(named.values())),
        None if neutral is None else total - total_with(past, neutral),
    )
