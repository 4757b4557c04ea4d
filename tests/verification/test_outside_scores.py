"""Other programs' forecasts as models: each score against one that is counted here from the arrays."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from weather_runs import HOUR, cf_run, export_with_pysteps, write_cf_run, write_gfs_run

import npm
from npm.forecasts.stored_model import model_or_hindcast
from npm.geo.grid import Grid
from npm.support.errors import InputError, MissingFrameError
from npm.verification.files import open_scores
from npm.verification.one_case import case_scores
from npm.verification.summary import summarise
from npm.verification.verdict import verdict

START = pd.Timestamp("2024-07-26")
GRID = Grid(4.0, 10.0, 0.25, 0.25, 12, 8)
RANDOM = np.random.default_rng(3)
HALF_HOURS = RANDOM.gamma(0.5, 4, (60, *GRID.shape)).astype("f4")
HOURLY = HALF_HOURS.reshape(30, 2, *GRID.shape).mean(axis=1)


def observed(rates=HALF_HOURS, grid=GRID, step="30min", means=True):
    coords = {"time": pd.date_range(START, periods=len(rates), freq=step), **grid.coords()}
    rain = xr.DataArray(rates, coords, ("time", "y", "x"), "rain", {"units": "mm/h"})
    return rain.assign_coords(period=("time", [pd.Timedelta(step)] * len(rates))) if means else rain


def scene_of(rain, with_images=False):
    children = {"other": rain.to_dataset()}
    if with_images:  # cold where it rains, on the hour
        kelvin = (290 - 20 * rain[::2]).clip(190).drop_vars("period").assign_attrs(units="K")
        children["images"] = kelvin.to_dataset(name="ir105")
    return xr.DataTree.from_dict(children)


def counts(said, fell, threshold):
    """Hits, misses and false alarms, for each lead."""
    known = np.isfinite(said + fell)
    said, fell = said >= threshold, fell >= threshold
    return [(known & case).sum(axis=(-2, -1)) for case in (said & fell, ~said & fell, said & ~fell)]


def counted_by(scores, model, threshold):
    chosen = scores.sel(model=model, threshold=threshold)
    return [chosen[name].values for name in ("hits", "misses", "false_alarms")]


@pytest.mark.slow
def test_an_ensemble_of_real_pysteps_scores_as_its_arrays_do(tmp_path, nowcast_here):
    from pysteps import nowcasts
    from scipy.ndimage import gaussian_filter

    projection = "+proj=aea +lat_1=10 +lat_2=14 +lat_0=12 +lon_0=5 +ellps=WGS84"
    grid = Grid.checked(-63e3, -47e3, 2000, 2000, 64, 48, projection)
    storm = (gaussian_filter(RANDOM.normal(size=grid.shape), 3, mode="wrap") * 60).clip(0)
    radar = np.array([np.roll(storm, step, axis=1) for step in range(9)], "f4")
    decibels = np.where(radar[:3] > 0.1, 10 * np.log10(radar[:3].clip(0.1)), -15) + RANDOM.random(
        radar[:3].shape
    ) * (radar[:3] > 0.1)
    wind = np.stack([np.ones(grid.shape), np.zeros(grid.shape)])
    settings = {
        "n_ens_members": 4,
        "n_cascade_levels": 3,
        "precip_thr": -10,
        "kmperpixel": 2,
        "timestep": 10,
        "seed": 1,
    }
    members = nowcasts.get_method("steps")(decibels, wind, 6, **settings)
    members = np.where(members < -10, 0, 10 ** (members / 10)).astype("f4")
    issued = START + pd.Timedelta("20min")
    theirs = export_with_pysteps(tmp_path / "steps.nc", issued, members, grid, 10, projection)
    rain = observed(radar, grid, "10min", means=False).assign_attrs(grid_mapping="crs")
    rain.to_netcdf(tmp_path / "radar.nc")

    nowcast_here("verify", tmp_path / "radar.nc", "--model", theirs, "-o", tmp_path / "scores.nc")
    scores = open_scores(tmp_path / "scores.nc")
    fell, mean = radar[3:], members.mean(axis=0)
    assert (scores.attrs["forecasts"], scores["members"].item(), scores.sizes["lead"]) == (1, 4, 6)
    for threshold in (1, 4, 8):
        expected = counts(mean, fell, threshold)
        assert np.sum(expected, axis=1).all()
        np.testing.assert_array_equal(counted_by(scores, "pysteps", threshold), expected)
    spread = np.abs(members[:, None] - members).sum(axis=(0, 1)) / (2 * 4 * 3)
    crps = np.nanmean(np.abs(members - fell).mean(axis=0) - spread, axis=(1, 2))
    np.testing.assert_allclose(scores["crps"][0], crps, rtol=1e-4)
    known = np.where(np.isnan(mean), np.nan, 1)
    brier, base = (
        np.nanmean(known * cells, axis=(1, 2))
        for cells in (((members >= 1).mean(0) - (fell >= 1)) ** 2, fell >= 1)
    )
    np.testing.assert_allclose(scores["brier_skill"][0, :, 0], 1 - brier / (base * (1 - base)), rtol=1e-4)
    np.testing.assert_array_equal(npm.open_forecast(theirs)["member_rain"], members)


@pytest.mark.slow
def test_each_issue_time_takes_the_newest_run_that_had_arrived(tmp_path):
    runs = {start: RANDOM.gamma(0.5, 4, (12, *GRID.shape)).astype("f4") for start in (0, 6, 12)}
    for start, rates in runs.items():
        write_cf_run(tmp_path / f"{start}.nc", START + start * HOUR, rates, GRID, source="GFS")
    scores = npm.verify(scene_of(observed()), tmp_path / "*.nc", hours=2)
    assert (scores.attrs["first_issue_time"], scores.attrs["forecasts"]) == ("2024-07-26T04:00Z", 19)
    expected = 0
    for issued in range(4, 23):
        start = min((issued - 4) // 6 * 6, 12)
        expected += np.array(counts(runs[start][issued - start :][:2], HOURLY[issued:][:2], 1))
    np.testing.assert_array_equal(counted_by(scores, "gfs", 1), expected)
    assert "A run of gfs counts from 4 hours after its start" in scores.attrs["note"]
    sooner = npm.verify(scene_of(observed()), f"{tmp_path}+delay=1h", hours=2)
    assert sooner.attrs["first_issue_time"] == "2024-07-26T01:00Z"


@pytest.mark.slow
def test_the_delay_is_kept_when_runs_are_opened_or_saved_first(tmp_path):
    write_cf_run(tmp_path / "a.nc", START, [HOURLY[:8], 2 * HOURLY[:8]], GRID, source="GFS")
    direct = npm.verify(scene_of(observed()), tmp_path / "a.nc")
    npm.save_forecast(npm.open_forecast(tmp_path / "a.nc"), tmp_path / "saved.nc")
    for given in (
        xr.load_dataset(tmp_path / "a.nc"),
        npm.open_forecast(tmp_path / "a.nc"),
        tmp_path / "saved.nc",
    ):
        scores = npm.verify(scene_of(observed()), given)
        assert scores.attrs["first_issue_time"] == "2024-07-26T04:00Z" and scores["model"].item() == "gfs"
        np.testing.assert_allclose(scores["crps"], direct["crps"], atol=0.03)


def test_true_means_over_three_hours_are_perfect_and_their_rival_is_averaged_too():
    true_means = HOURLY[:24].reshape(8, 3, *GRID.shape).mean(axis=1)
    theirs = cf_run(START, true_means, GRID, "3h", source="ECMWF IFS")
    instants = cf_run(START, HOURLY[:24], GRID, source="GFS").drop_vars("step_bounds")
    instants["tp"].attrs["units"] = "mm/h"
    scores = npm.verify(scene_of(observed()), [theirs, instants], end=START + 9 * HOUR)
    assert scores.attrs["forecasts"] == 1 and list(scores.indexes["lead"] / HOUR) == [3, 6]
    assert (scores["csi"].sel(model="ecmwf", threshold=[1, 4]) == 1).all()
    at = HOURLY[8:15].copy()  # the rates at 09:00 to 15:00, of which the first is not known to verify
    trapezoids = ((np.concatenate([at[1:2], at[1:-1]]) + at[1:]) / 2).reshape(2, 3, *GRID.shape).mean(axis=1)
    np.testing.assert_array_equal(counted_by(scores, "gfs", 1), counts(trapezoids, true_means[3:5], 1))


@pytest.mark.slow
def test_over_periods_the_brier_skill_does_not_depend_on_how_many_members_are_drawn(storms):
    grid, start = Grid.of(storms["imerg"].to_dataset()), storms["images"].indexes["time"][0]
    theirs = cf_run(start, np.zeros((24, *grid.shape)), grid, source="GFS")
    few, many = (
        npm.verify(storms, ["npm", theirs], hours=2, members=count)["brier_skill"].sel(
            model="npm", threshold=1
        )
        for count in (3, 30)
    )
    assert few.mean().item() == pytest.approx(many.mean().item(), abs=0.05)


def test_hourly_means_do_not_become_three_hourly_ones_when_leads_are_dropped(tmp_path):
    opened = npm.open_forecast(write_cf_run(tmp_path / "a.nc", START, HOURLY[:18], GRID, source="GFS"))
    assert (npm.verify(scene_of(observed()), [opened.isel(lead=slice(3, None))])["csi"] == 1).all()
    with pytest.raises(InputError, match="The runs of gfs"):
        npm.verify(scene_of(observed()), [opened.isel(lead=slice(2, None, 3))])


def test_two_delays_of_one_model_are_told_apart(tmp_path):
    path = write_cf_run(tmp_path / "a.nc", START, HOURLY[:14], GRID, source="GFS")
    note = npm.verify(scene_of(observed()), [path, f"{path}+delay=6h"]).attrs["note"]
    assert "A run of gfs counts from 4 hours" in note and "A run of gfs (2) counts from 6 hours" in note


def test_inspect_says_how_runs_are_read(tmp_path, nowcast_here):
    for start in (0, 6):
        rates = np.ones((2, 8, *GRID.shape))
        write_cf_run(tmp_path / f"{start}.nc", START + start * HOUR, rates, GRID, "3h", source="ECMWF")
    said = nowcast_here("inspect", tmp_path).splitlines()
    assert said[0].startswith("Forecasts of ecmwf, to give as --model: 8 x 12 cells of 0.25 x 0.25 degrees")
    assert "2 times, 2024-07-26 00:00 UTC to 2024-07-26 06:00 UTC" in said[1]
    assert said[2:] == [
        "  rain up to +24 h, as means over steps of 3 hours, in 2 members",
        "  a run counts from 8 hours after its start",
    ]


def test_a_nowcast_is_scored_only_as_it_arrives_but_can_be_shown_later(tmp_path):
    path = write_cf_run(tmp_path / "ours.nc", START + 2 * HOUR, HOURLY[2:8], GRID)
    scene = scene_of(observed(), with_images=True)
    assert npm.verify(scene, path, hours=1).attrs["forecasts"] == 1
    later = npm.forecast(scene, START + 4 * HOUR, npm.load_model(path), hours=3)
    np.testing.assert_allclose(later["total"][-1], HOURLY[4:7].sum(axis=0), rtol=1e-5)
    with pytest.raises(MissingFrameError, match="No run of ours had arrived by 2024-07-26 01:00"):
        npm.forecast(scene, START + HOUR, path)


def test_one_case_is_counted_as_verify_counts_it():
    scene, theirs = scene_of(observed(), with_images=True), cf_run(START, HOURLY[1:13], GRID, source="GFS")
    issued = START + 5 * HOUR
    scores = npm.verify(scene, ["gpi", theirs], start=issued, end=issued, thresholds=1)
    model = model_or_hindcast(theirs)
    forecasts = {"gpi": npm.forecast(scene, issued, "gpi"), "gfs": npm.forecast(scene, issued, model)}
    table = case_scores(forecasts, scene["other/rain"], [1])
    np.testing.assert_array_equal(table["hits"], scores["hits"].values.ravel())


def test_gauges_score_a_run_with_no_other_file():
    cells = observed(HOURLY, step="1h").isel(
        y=xr.Variable("station", [1, 5]), x=xr.Variable("station", [2, 9])
    )
    gauges = cells.rename(x="longitude", y="latitude").drop_vars("crs").assign_coords(station=["a", "b"])
    scores = npm.verify(None, cf_run(START, HOURLY[:12], GRID, source="GFS"), gauges)
    assert scores.attrs["forecasts"] == 3 and scores["crps"].max() < 1e-5


@pytest.mark.parametrize(
    ("start", "hours", "message"),
    [
        (START, 3, r"end at \+3 h, and arrive 4 h after"),
        (START - 48 * HOUR, 12, "start at 2024-07-24 00:00 UTC"),
    ],
)
def test_runs_that_cannot_be_scored_say_why(start, hours, message):
    with pytest.raises(InputError, match=message):
        npm.verify(scene_of(observed()), cf_run(start, HOURLY[:hours], GRID, source="GFS"))


@pytest.mark.slow
def test_one_command_downloads_gfs_and_answers_in_words(services, clock, tmp_path, nowcast_here):
    write_gfs_run(tmp_path / "bucket", START, HOURLY[:12], GRID, services)
    scene = scene_of(observed(), with_images=True).sel(time=slice(START + 4 * HOUR, START + 9 * HOUR))
    scene.to_netcdf(tmp_path / "scene.nc")
    arguments = ("--model", "gpi", "--model", "gfs", "--hours", 3, "-o", tmp_path / "scores.csv")
    said = nowcast_here("verify", tmp_path / "scene.nc", *arguments)
    assert (
        "At 1 mm/h, gpi is behind gfs up to +3 h, the last lead scored, but the period is too short" in said
    )
    assert len(services.sent) == 2 * 12


def test_the_verdict_names_only_what_the_intervals_show():
    leads = pd.to_timedelta(range(1, 7), "h")
    coords = {"model": ["npm"], "rival": ["gfs"], "lead": leads, "threshold": [1.0]}
    difference = xr.DataArray(np.reshape([0.3, 0.2, 0.11, 0.05, -0.2, -0.3], (1, 1, 6, 1)), coords)
    bounds = difference + xr.DataArray([-0.1, 0.1], {"bound": ["low", "high"]})
    scores = xr.Dataset({"csi_difference": difference, "csi_difference_interval": bounds})
    assert verdict(scores, "npm", "gfs", 1.0) == (
        "At 1 mm/h, npm is better than gfs up to +3 h, cannot be told apart from it at +4 h and is worse than it "
        "from +5 h to +6 h."
    )


def test_scores_without_another_program_have_no_verdict():
    assert "by lead" not in summarise(
        npm.verify(scene_of(observed(), True), ["gpi"], end=START + 5 * HOUR, hours=1)
    )


@pytest.mark.slow
def test_totals_of_many_runs_come_from_their_steps(tmp_path, nowcast_here):
    for start in (0, 6):
        write_gfs_run(tmp_path / "gfs", START + start * HOUR, HOURLY[start : start + 7], GRID)
    (tmp_path / "places.csv").write_text("name,latitude,longitude\nHere,10.5,5.25\n")
    said = nowcast_here(
        "totals", tmp_path / "gfs", "--areas", tmp_path / "places.csv", "-o", tmp_path / "t.csv"
    )
    expected = np.concatenate([HOURLY[start : start + 7, 2, 5].cumsum() for start in (0, 6)])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "t.csv")["rain_mm"], expected, atol=2e-3)
    assert "would have arrived 4 hours after its start" in said


def test_a_real_grib_of_lead_0_opens_as_a_forecast(data):
    rain = npm.open_forecast(data / "formats/weather-models/gfs.2026081406.f000.crop.grib2")["rain"]
    assert rain.sel(y=32.25, x=118).item() == rain.max() == pytest.approx(32.24, abs=0.005)


def test_a_finer_step_spreads_each_mean_evenly(tmp_path):
    path = write_cf_run(tmp_path / "a.nc", START, HOURLY[:8], GRID, source="GFS")
    fine = npm.forecast(scene_of(observed(), True), START + 4 * HOUR, path, hours=2, step="30min")
    np.testing.assert_allclose(fine["total"], (HOURLY[4:6].repeat(2, axis=0) / 2).cumsum(axis=0), rtol=1e-5)
