"""A global model's files among a scene's inputs, and which of its runs a model is handed. All of it is made up."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from echo_of_runs import EchoOfRuns
from weather_runs import cf_run, write_cf_run, write_gfs_run

import npm
from npm.follow import FolderFeed, Follower
from npm.geo.grid import Box, Grid
from npm.prepare import prepare
from npm.scenes.fingerprint import fingerprint
from npm.support.errors import InputError, OutputError
from npm.support.times import HOUR

MIDNIGHT = pd.Timestamp("2030-07-15")
GRID = Grid.covering(Box(57, -11, 67, -2), 0.25)


def rates(start_hour, hours=15):
    """The tens tell the run, and the rest the hour. Only the east of 62 degrees and the north of -7 is wet."""
    wet = (GRID.x > 62) & (GRID.y[:, None] > -7)
    return (10 + 10 * start_hour / 6 + np.arange(hours) / 4)[:, None, None] * wet


def told(scene, hour, **options):
    """What a model is handed in a wet cell, for +1 to +3 h."""
    forecast = npm.forecast(scene, MIDNIGHT + hour * HOUR, EchoOfRuns(), **options)
    return forecast["rain"].isel(x=-1, y=-1).values.round(2).tolist()


@pytest.fixture
def images(tmp_path):
    scene = npm.simulate(MIDNIGHT, 14, bbox=(60, -8, 64, -5), step_minutes=60)
    scene["images"].to_dataset()[["ir105"]].to_netcdf(tmp_path / "images.nc")
    return tmp_path / "images.nc"


@pytest.fixture
def gfs(tmp_path, images):
    """The runs of 00 and 06 UTC, beside the images."""
    return {
        hour: write_gfs_run(tmp_path / "gfs", MIDNIGHT + hour * HOUR, rates(hour), GRID) for hour in (0, 6)
    }


def write_runs(folder, **attrs):
    return [
        write_cf_run(folder / f"{hour}.nc", MIDNIGHT + hour * HOUR, rates(hour), GRID, **attrs)
        for hour in (0, 6)
    ]


@pytest.mark.slow
def test_each_lead_is_the_hour_that_holds_it_in_the_newest_run_that_had_arrived(gfs, tmp_path):
    scene = npm.open_scene(tmp_path)
    assert list(scene.children) == ["images", "global_rain"]
    assert np.isnan(told(scene, 3)).all()
    assert told(scene, 9) == [12.5, 12.75, 13]
    assert told(pickle.loads(pickle.dumps(scene)), 10) == [21.25, 21.5, 21.75]
    rain = npm.forecast(scene, MIDNIGHT + 10 * HOUR, EchoOfRuns())["rain"][0]
    np.testing.assert_array_equal(rain > 1, (rain["y"] > -7) & (rain["x"] > 62))
    assert told(npm.open_scene(tmp_path, (62.5, -6.2, 62.7, -6.0)), 10, hours=1) == [21.25]


@pytest.mark.slow
def test_an_older_run_serves_where_the_newest_is_lost_or_damaged(gfs, tmp_path, caplog):
    before = fingerprint(npm.open_scene(tmp_path))
    gfs[6][7].write_bytes(gfs[6][7].read_bytes()[:-50])
    for later in gfs[6][8:]:
        later.unlink()
    scene = npm.open_scene(tmp_path)
    assert gfs[6][7].name in caplog.text and fingerprint(scene) != before
    assert told(scene, 10) == [21.25, 21.5, 13.25]
    limits = npm.forecast(scene, MIDNIGHT + 10 * HOUR, EchoOfRuns()).attrs["limits"]
    assert "GFS, from the run of 2030-07-15 06:00 UTC (4 h old), and of 2030-07-15 00:00 UTC where" in limits


def test_a_forecast_in_netcdf_is_never_observed_rain_and_takes_a_stated_delay(images, tmp_path, caplog):
    write_runs(tmp_path / "theirs")
    assumed = npm.open_scene(tmp_path)
    assert list(assumed.children) == ["images", "global_rain"] and "8 h after" in caplog.text
    assert told(assumed, 8) == [12.25, 12.5, 12.75]
    stated = npm.open_scene([images, f"{tmp_path / 'theirs'}+delay=2h"])
    assert told(stated, 8) == [20.75, 21, 21.25] and fingerprint(stated) != fingerprint(assumed)
    assert told(npm.open_scene([images, cf_run(MIDNIGHT, rates(0), GRID, source="GFS")]), 4) == [
        11.25,
        11.5,
        11.75,
    ]
    with pytest.raises(InputError, match="nothing that was observed"):
        npm.open_scene(tmp_path / "theirs")


@pytest.mark.slow
def test_the_commands_take_a_stated_delay_and_a_box_may_cross_the_seam_of_a_global_run(
    tmp_path, nowcast_here
):
    world = Grid.covering(Box(-180, -10, 180, 0), 1.0)
    write_cf_run(tmp_path / "theirs/run.nc", MIDNIGHT, np.ones((4, 10, 1)) * (1 + (world.x < 0)), world)
    scene = npm.simulate(MIDNIGHT, 2, bbox=(179, -6, 181, -5), step_minutes=60)
    scene["images"].to_dataset()[["ir105"]].to_netcdf(tmp_path / "images.nc")
    nowcast_here(
        "prepare", tmp_path / "images.nc", f"{tmp_path / 'theirs'}+delay=1h", "-o", tmp_path / "s.zarr"
    )
    rain = npm.forecast(npm.open_scene(tmp_path / "s.zarr"), model=EchoOfRuns())["rain"]
    np.testing.assert_allclose(rain[0, 0], [1] * 10 + [2] * 10, atol=1e-4)


def test_an_analysis_with_a_reference_time_is_still_observed_rain(images):
    rain = npm.simulate(MIDNIGHT, 2, bbox=(60, -8, 64, -5))["imerg"].to_dataset()
    period = ((), 0.0, {"standard_name": "forecast_period", "units": "hours"})
    rain = rain.assign_coords(forecast_reference_time=MIDNIGHT, forecast_period=period)
    assert list(npm.open_scene([images, rain]).children) == ["images", "other"]


def test_two_models_or_a_nowcast_are_left_out_by_name(images, tmp_path, caplog):
    write_cf_run(tmp_path / "a/gfs.nc", MIDNIGHT, rates(0), GRID, source="GFS")
    write_cf_run(tmp_path / "a/ifs.nc", MIDNIGHT, rates(0), GRID, source="ECMWF")
    write_cf_run(tmp_path / "b/short.nc", MIDNIGHT, rates(0, 3), GRID)
    for folder, said in (("a", "one model at a time"), ("b", "It is a nowcast")):
        assert list(npm.open_scene([images, tmp_path / folder]).children) == ["images"]
        assert said in caplog.text


@pytest.mark.slow
def test_a_store_a_saved_scene_and_a_scene_passed_on_keep_the_runs(images, tmp_path):
    first, second = write_runs(tmp_path / "theirs", source="GFS", simulated=1)
    prepare(npm.open_scene([images, first]), store := tmp_path / "store.zarr")
    assert told(npm.open_scene(store), 10) == [12.75, 13, 13.25]
    scene = npm.open_scene([images, first, second])
    assert prepare(scene, store).written == 15
    scene.to_netcdf(tmp_path / "saved.nc")
    for kept in (store, tmp_path / "saved.nc", scene):
        opened = npm.open_scene(kept)
        assert list(opened.children) == ["images", "global_rain"]
        assert told(opened, 9) == [12.5, 12.75, 13] and told(opened, 10) == [21.25, 21.5, 21.75]
    with pytest.raises(OutputError, match="arrive after 240 minutes, and these after 60"):
        prepare(npm.open_scene([images, f"{first}+delay=1h"]), store)


def test_runs_that_were_put_in_by_hand_in_another_layout_are_refused(images):
    scene = npm.open_scene(images)
    scene["global_rain"] = xr.DataTree(cf_run(MIDNIGHT, rates(0), GRID))
    with pytest.raises(InputError, match="is not laid out as"):
        told(scene, 9)


@pytest.mark.slow
def test_following_a_folder_forecasts_again_for_a_run_that_has_arrived_and_for_no_other(images, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    follower = Follower(FolderFeed([images, f"{folder}+delay=5h"]), EchoOfRuns())
    follower.update()
    assert "from the images alone" in " ".join(follower.status.notes)
    write_runs(folder, simulated=1)
    follower.update()
    bulletin = follower.bulletin
    assert bulletin.forecast["rain"][0, -1, -1] == pytest.approx(22) and not follower.status.notes
    write_cf_run(folder / "12.nc", MIDNIGHT + 12 * HOUR, rates(12), GRID, simulated=1)
    follower.update()
    assert follower.bulletin is bulletin
