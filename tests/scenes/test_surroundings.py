"""A scene shows its box, and its coordinate `surroundings` leads to what lies around it."""

import os
import pickle
import shutil
from pathlib import Path

import builders
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import npm
from npm.geo.grid import Box, Grid
from npm.scenes.area import area_of
from npm.scenes.fingerprint import fingerprint
from npm.scenes.stack import unread_stack
from npm.scenes.surroundings import with_surroundings
from npm.support.errors import InputError

BOX = (12, 2, 13, 3)
SEED = 1  # rain blows into the box


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("wide") / "scene.nc"
    npm.simulate(hours=3, bbox=(10, 0, 17, 4), seed=SEED).to_netcdf(path)
    return path


def without_link(scene):
    return scene.map_over_datasets(lambda child: child.drop_vars("surroundings", errors="ignore"))


def changed(path, change, box=BOX):
    return xr.DataTree.from_dict({"images": change(npm.open_scene(path, box)["images"].to_dataset())})


def total(scene):
    return npm.forecast(scene, model="advection")["total"].values


@pytest.mark.slow
def test_the_surroundings_are_the_files_own_cells_as_far_as_they_reach(path):
    scene = npm.open_scene(path, BOX)
    assert Grid.of(scene["images"]).bounds() == BOX
    wide = with_surroundings(pickle.loads(pickle.dumps(scene)), 1.5)
    assert unread_stack(wide["images"]["ir105"].variable)
    xr.testing.assert_identical(wide, without_link(npm.open_scene(path, (10.5, 0.5, 14.5, 4))))


def test_a_scene_with_nothing_around_it_is_returned_as_it_is(path, storms):
    for scene in (npm.open_scene(path), storms):
        assert with_surroundings(scene) is scene


def test_selected_times_and_cells_are_honoured(path):
    whole = npm.open_scene(path)
    cut = whole.sel(time=slice("2030-07-15T00:30", "2030-07-15T01:00"), x=slice(12, 13), y=slice(2, 3))
    for scene in (cut, cut.copy(deep=True).load()):
        xr.testing.assert_identical(with_surroundings(scene), without_link(whole.isel(time=[1, 2])))


@pytest.mark.slow
def test_values_changed_inside_the_box_are_kept(path):
    scene = npm.open_scene(path, BOX).load()
    scene["images"]["ir105"].values[1, 1:-1, 1:-1] = 160
    wide = with_surroundings(scene)["images"]["ir105"]
    assert (wide[1].sel(x=slice(12.1, 12.9), y=slice(2.1, 2.9)) == 160).all() and (wide == 160).sum() == 64
    assert fingerprint(with_surroundings(scene)) != fingerprint(with_surroundings(npm.open_scene(path, BOX)))


HARMLESS = {
    "where": lambda images: images.assign(ir105=images["ir105"].where(images["ir105"] > 0)),
    "one field": lambda images: xr.where(images["ir105"] > 0, images["ir105"], 0).to_dataset(name="ir105"),
    "doubles": lambda images: images.astype("f8").clip(150, 350),
    "dask": lambda images: images.chunk(time=1).map_blocks(lambda block: block * 1),
    "celsius": lambda images: (images["ir105"] - 273.15).assign_attrs(units="degC").to_dataset(),
    "north first": lambda images: images.sortby("y", ascending=False),
    "transposed": lambda images: images.transpose("x", "y", "time"),
    "and back": lambda images: images.transpose("x", "y", "time").transpose("time", "y", "x"),
    "rejoined": lambda images: xr.combine_by_coords(
        [images.isel(time=[2, 3, 4, 5]), images.isel(time=[0, 1])]
    ),
    "no encoding": lambda images: images.load().drop_encoding(),
    "opened again": lambda images: npm.open_scene(images["ir105"])["images"].to_dataset(),
    "another clock": lambda images: images.assign_coords(time=images["time"] + pd.Timedelta("30min")),
}


@pytest.mark.slow
@pytest.mark.parametrize("work", HARMLESS)
def test_harmless_work_on_a_box_leaves_its_forecast_as_it_was(path, work):
    right = total(npm.open_scene(path, BOX))
    assert not np.allclose(total(without_link(npm.open_scene(path, BOX))), right, atol=0.5)
    np.testing.assert_allclose(total(changed(path, HARMLESS[work])), right, atol=0.05)


APART_FROM_THE_MARGIN = {
    "warmer": (lambda images: images + 3, "differs from theirs at the edge"),
    "coarser": (lambda images: images.coarsen(x=2, y=2).mean(), "regridded"),
    "thinned": (lambda images: images.isel(x=slice(None, None, 2)), "regridded"),
    "moved": (lambda images: images.assign_coords(x=images["x"] + 0.5), "differs from theirs"),
    "a day on": (
        lambda images: images.load().assign_coords(time=images["time"] + pd.Timedelta("1D")),
        "have no ir105 at 2030-07-16",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("work", APART_FROM_THE_MARGIN)
def test_work_that_the_margin_lacks_is_refused_and_both_remedies_serve(path, work):
    change, cause = APART_FROM_THE_MARGIN[work]
    with pytest.raises(InputError, match=cause):
        total(changed(path, change))
    total(without_link(changed(path, change)))
    wide = with_surroundings(npm.open_scene(path, BOX))["images"].to_dataset()
    whole = total(changed(path, change, box=None))  # the margin takes in all of the file
    np.testing.assert_allclose(total(xr.DataTree.from_dict({"images": change(wide)})), whole, atol=1e-4)


def test_changed_rain_does_not_stop_a_model_that_takes_none(path):
    scene = npm.open_scene(path, BOX)
    scene["radar"] = scene["radar"].to_dataset().coarsen(x=2, y=2).mean()
    np.testing.assert_array_equal(total(scene), total(npm.open_scene(path, BOX)))


@pytest.mark.parametrize(("hours", "degrees"), [(1, 8), (6, 8), (12, 15.2)])
def test_the_margin_grows_past_six_hours(hours, degrees):
    class Watcher:
        def forecast(self, past, leads):
            self.bounds = Grid.of(past).bounds()
            return (
                (0 * past["ir105"].isel(time=-1, drop=True)).expand_dims(lead=leads).to_dataset(name="rain")
            )

    wide = builders.weather(6).isel(lat=[0], lon=[0], drop=True).squeeze(drop=True)
    wide = wide.expand_dims(lat=np.arange(-19.5, 20), lon=np.arange(-9.5, 40)).assign_attrs(check_images=0)
    npm.forecast(npm.open_scene(wide, (12, 2, 14, 4)), model=(model := Watcher()), hours=hours)
    assert model.bounds.east - 14 == pytest.approx(np.ceil(degrees))


def test_the_surroundings_may_cross_the_seam_of_a_global_file(tmp_path):
    lon = np.arange(-179.5, 180)
    rain = xr.DataArray(lon % 360 / 32, {"lon": lon}, name="rain", attrs={"units": "mm/h"})
    rain.expand_dims(time=[pd.Timestamp("2024")], lat=np.arange(-9.5, 10)).to_netcdf(tmp_path / "globe.nc")
    for box, west in (((175, 0, 178, 3), 170.5), ((-178, 0, -175, 3), 177.5)):
        row = with_surroundings(npm.open_scene(tmp_path, box).load(), 5)["other"]["rain"][0, 0]
        np.testing.assert_array_equal(32 * row, west + np.arange(13))


def test_a_projected_scene_stands_for_the_wider_box(tmp_path):
    builders.gk2a(tmp_path, "2024-07-26", builders.storm(125, 38), area="ko", box=(124, 37, 126, 39))
    images = with_surroundings(npm.open_scene(tmp_path, (126, 37, 127, 38)), 2)["images"]
    assert area_of(Grid.of(images), images.attrs) == pytest.approx(Box(124, 35, 129, 40))
    assert images["ir105"].min() < 206 and images["satellite_longitude"] == 128.2


@pytest.mark.slow
def test_the_fingerprint_follows_files_selections_and_values(path, tmp_path):
    copy = Path(shutil.copy(path, tmp_path))
    before = fingerprint(scene := npm.open_scene(copy, BOX))
    assert fingerprint(npm.open_scene(copy, BOX)) == before != fingerprint(scene.isel(time=[0]))
    loaded = scene.compute()
    unchanged = fingerprint(loaded)
    loaded["radar"]["rain"].values[1, 2, 3] = 7
    assert fingerprint(loaded) != unchanged
    os.utime(copy, (0, 0))
    assert fingerprint(npm.open_scene(copy, BOX)) != before
    seeds = [fingerprint(npm.simulate(hours=1, bbox=BOX, seed=seed)) for seed in (0, 0, 1)]
    assert seeds[0] == seeds[1] != seeds[2]
