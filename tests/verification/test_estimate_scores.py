"""Scores of the estimate, and gauges that are left out of a correction."""

import numpy as np
import pandas as pd
import pytest
import tiny
import xarray as xr
from daily import gauges_of

import npm
from npm.support.errors import InputError
from npm.verification.files import open_scores


@pytest.fixture(scope="module")
def scene():
    """Two days. What fell is twice the estimate of `gpi`, which is 3 mm/h or nothing."""
    images = npm.simulate(hours=49, bbox=(60, -8, 63, -5), step_minutes=60)["images"].to_dataset().load()
    images = images[["ir105"]].drop_vars("surroundings")
    rain = 2 * npm.estimate(xr.DataTree.from_dict({"images": images}), model="gpi")["mean_rain"]
    return xr.DataTree.from_dict(
        {"images": images, "imerg": rain.assign_attrs(units="mm/h").to_dataset(name="rain")}
    )


def as_table(gauges, path):
    """Of the mm in each reading."""
    table = (gauges * (gauges["period"] / pd.Timedelta("1h"))).to_dataframe("rain_mm").reset_index()
    table["end (UTC)"] = table["time"] + table["period"]
    table[["station", "latitude", "longitude", "end (UTC)", "rain_mm"]].to_csv(
        path, index=False, date_format="%Y-%m-%d %H:%M"
    )
    return path


@pytest.mark.slow
def test_an_estimate_is_scored_image_by_image_against_a_field(scene, tmp_path):
    scores = npm.verify(scene, "gpi", hours=0, thresholds=[1, 4], output=tmp_path / "scores.nc").isel(model=0)
    wet = (scene["imerg/rain"] > 0).mean().item()
    assert scores["csi"].values.tolist() == [1, 0] and scores["cases"] == scene["imerg/rain"].size
    expected = {"volume_bias": 0.5, "correlation": 1, "rain_mae": 3 * wet, "rain_rmse": 3 * wet**0.5}
    assert {name: scores[name].item() for name in expected} == pytest.approx(expected)
    xr.testing.assert_identical(open_scores(tmp_path / "scores.nc").isel(model=0), scores)
    xr.testing.assert_identical(
        npm.verify(scene, npm.estimate(scene, model="gpi"), thresholds=[1, 4]).isel(model=0), scores
    )


@pytest.mark.slow
def test_daily_gauges_score_the_estimate_of_their_whole_days(scene, tmp_path, nowcast_here):
    gauges = gauges_of(scene["imerg/rain"]).isel(time=[0, 1])
    gauges[1, 0] = np.nan
    files, table = tiny.write_scene(scene, tmp_path / "days.nc"), as_table(gauges, tmp_path / "daily.csv")
    said = nowcast_here("verify", files, "--model", "gpi", "--truth", table, "-o", tmp_path / "scores.csv")
    rows = pd.read_csv(tmp_path / "scores.csv").query("threshold == 10").set_index("station")
    assert "RMSE, mm" in said and rows["cases"].tolist() == [17, 1, *[2] * 8]
    days = [
        npm.estimate(scene, day, day, "gpi")["total"][5::10, 5::10] for day in ("2030-07-15", "2030-07-16")
    ]
    estimated = np.reshape(days, (2, 9))[gauges.notnull()].sum()
    assert rows.loc["all", "volume_bias"] == pytest.approx(estimated / (24 * gauges.sum().item()), rel=1e-3)
    with pytest.raises(InputError, match="Give the images"):
        npm.verify(None, npm.forecast(scene, model="gpi"), gauges)


@pytest.mark.slow
def test_no_gauge_both_corrects_a_model_and_scores_it(scene, tmp_path, nowcast_here):
    def scores_with(gauges):
        model = npm.load_model("npm-local", gauges=gauges)
        return npm.verify(images, model, truth, start=issued, end=issued, hours=1, members=0)

    images, issued = scene.drop_nodes("imerg"), "2030-07-15T09:00"
    truth = gauges_of(scene["imerg/rain"], "1h") + 0.5 + np.arange(49)[:, None] / 100
    scores = scores_with(truth)
    assert scores["region"].values.tolist() == ["gauge 0", "gauge 1", "gauge 2"]
    assert "So 3 were withheld" in scores.attrs["note"] and not scores["flattered"].any()
    xr.testing.assert_identical(scores_with(truth.where(truth["latitude"] > -7, 9)), scores)
    assert not scores_with(truth.where(truth["latitude"] < -7, 0)).identical(scores)

    table, files = as_table(truth, tmp_path / "hourly.csv"), tiny.write_scene(scene, tmp_path / "days.nc")
    options = (
        "--model",
        "npm-local",
        "--gauges",
        table,
        "--time",
        issued,
        "--hours",
        1,
        "--amounts",
        "period",
    )
    assert "and 9 gauge(s)" in nowcast_here("forecast", files, *options, "-o", tmp_path / "forecast.nc")
