import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tiny
import xarray as xr
from scipy import ndimage

import npm
from npm import NowcastError
from npm.nowcasters.infrared_rain import (
    TABLE_KELVIN,
    auto_estimator,
    fit_matching_table,
    gpi,
    probability_matched,
)
from npm.nowcasters.registry import MODEL_NAMES, SHIPPED
from npm.scenes.simulator import season

NOON = "2030-07-15T12:00"
TIBET, KOREA, SAHEL = (82, 29, 92, 36), (122, 34, 132, 41), (0, 8, 10, 15)


@pytest.fixture(scope="module")
def scene(storms):
    return storms.sel(time=slice("2030-07-15T06:00", "2030-07-15T14:00")).load()


@pytest.mark.slow
@pytest.mark.parametrize("model", MODEL_NAMES)
def test_every_nowcaster_keeps_the_contract(scene, model):
    holed = scene.copy(deep=True)
    holed["images/ir105"].values[:, 5:9, 10:20] = holed["imerg/rain"].values[:, 5:9, 10:20] = np.nan
    forecast = npm.forecast(holed, NOON, model)
    rain = forecast["rain"]
    assert rain.dims == ("lead", "y", "x") and rain.attrs["units"] == "mm/h" and forecast.attrs["simulated"]
    assert forecast["valid_time"].values[-1] == np.datetime64("2030-07-15T18:00")
    assert (rain.isnull() == holed["images/ir105"][0].isnull()).all()
    assert rain.min() >= 0 and rain.max() >= 1
    xr.testing.assert_identical(npm.forecast(holed.sel(time=slice(None, NOON)), None, model), forecast)


def test_the_published_formulas():
    assert auto_estimator(np.array([200, 210, 220, 235.0])) == pytest.approx(
        [72, 24.02, 6.69, 0.963], rel=1e-3
    )
    np.testing.assert_array_equal(gpi(np.array([234.9, 235, np.nan])), [3, 0, np.nan])


@pytest.mark.slow
def test_the_shipped_table_comes_from_the_training_days(data):
    days = [*data.glob("corpus/*_2019122[5-9].nc"), *data.glob("corpus/*_2016080[1-3].nc")]
    pairs = [xr.load_dataset(day) for day in days]
    kelvin, rain = (
        np.concatenate([pair[name].values.ravel() for pair in pairs]) for name in ("ir105", "rain")
    )
    assert probability_matched(TABLE_KELVIN) == pytest.approx(fit_matching_table(kelvin, rain), abs=0.006)


def test_advection_follows_a_moving_storm():
    y, x = np.indices((70, 100))
    frames = [290 - 90 * np.exp(-((x - 20 - 2 * t) ** 2 + (y - 45 + t) ** 2) / 80) for t in range(6)]
    rain = npm.forecast(tiny.scene_of(np.array(frames), SAHEL), model="advection")["rain"].values[-1]
    assert ndimage.center_of_mass(rain) == pytest.approx((45 - 11, 20 + 22), abs=2)


@pytest.mark.slow
def test_the_starter_follows_simulated_storms(storms):
    scores = npm.verify(storms, ["npm", "persistence"], start="2030-07-15T09:00", end="2030-07-15T14:00")
    rmse = scores["rmse"].sel(channel="ir105")
    assert (rmse.sel(model="npm") < rmse.sel(model="persistence")).all()
    assert scores["csi"].sel(model="npm", threshold=1)[0] > 0.5


@pytest.mark.slow
@pytest.mark.parametrize("box", [TIBET, KOREA, SAHEL])
@pytest.mark.parametrize("ground", ["235", "260", "speckled", "hills", "plateaus", "warming"])
def test_cold_motionless_ground_stays_dry(box, ground):
    random = np.random.default_rng(7)
    relief = ndimage.gaussian_filter(
        random.normal(size=(70, 100)), {"speckled": 0, "plateaus": 9}.get(ground, 3)
    )
    field = (
        np.full_like(relief, float(ground))
        if ground.isdigit()
        else 235 + 25 * (relief - relief.min()) / np.ptp(relief)
    )
    frames = np.repeat(field[None], 6, axis=0)
    if ground == "warming":
        frames += np.arange(6)[:, None, None] + random.normal(0, 0.3, frames.shape)
    forecast = npm.forecast(tiny.scene_of(frames, box, start="2021-01-10T03:00"))
    for name in ("rain", "past_rain"):
        assert (forecast[name] >= 1).mean(("y", "x")).max() < 0.01
    assert "temperature" in forecast.attrs["limits"]


@pytest.mark.parametrize("hour", range(0, 24, 6))
def test_clear_sky_stays_dry(hour):
    frames = 296 + np.random.default_rng(0).normal(0, 0.5, (6, 70, 100))
    forecast = npm.forecast(tiny.scene_of(frames, SAHEL, start=f"2021-08-02T{hour:02}:00"))
    assert forecast["rain"].max() < 1 and forecast["chance"].sel(threshold=1).mean() < 0.02
    assert forecast.attrs["limits"] == ""


def test_limits_name_latitude_and_season():
    forecast = npm.forecast(tiny.scene_of(np.full((6, 70, 100), 295.0), KOREA, start="2021-04-20"))
    line = forecast.attrs["limits"]
    assert all(word in line for word in ("latitude", "season")) and "temperature" not in line


@pytest.mark.parametrize(("few", "many"), [(3, 6), (6, 12)])
def test_a_longer_forecast_begins_with_the_shorter(scene, few, many):
    shorter, longer = (npm.forecast(scene, NOON, hours=hours) for hours in (few, many))
    xr.testing.assert_equal(longer.isel(lead=slice(few), step=slice(few + 1)), shorter)


def test_rain_does_not_drop_at_the_seventh_hour(scene):
    rate = npm.forecast(scene, NOON, hours=12)["mean_rain"].mean(("y", "x")).values
    assert rate[6] > 0.7 * rate[5] and rate[-1] > 0.25 * rate[5]


@pytest.mark.slow
@pytest.mark.parametrize("lost", [[7], [9], [10], [11], [7, 8, 9]])
def test_the_starter_forecasts_through_lost_images_and_names_them(scene, lost):
    hourly = scene.sel(time=pd.date_range(end=NOON, periods=6, freq="h"))
    gappy = hourly.isel(time=[hour - 7 for hour in range(7, 13) if hour not in lost])
    whole, bridged = npm.forecast(hourly), npm.forecast(gappy)
    assert all(f"{hour:02}:00" in bridged.attrs["repairs"] for hour in lost)
    totals = [forecast["total"][-1].values.ravel() for forecast in (whole, bridged)]
    assert totals[1].sum() == pytest.approx(totals[0].sum(), rel=0.15) and np.corrcoef(totals)[0, 1] > 0.9


def test_a_swap_changes_the_future_and_not_the_past(scene):
    plain = npm.forecast(scene, NOON)
    xr.testing.assert_identical(npm.forecast(scene, NOON, day="2030-07-15", hour=12), plain)
    for swap, told in (({"day": "2031-01-15"}, ("2031-01-15", 12)), ({"hour": 0}, ("2030-07-15", 0))):
        swapped = npm.forecast(scene, NOON, **swap)
        assert (swapped.attrs["conditioned_day"], swapped.attrs["conditioned_hour"]) == told
        assert not swapped["ir105"].equals(plain["ir105"])
        xr.testing.assert_equal(
            swapped[["past_ir105", "past_rain", "valid_time"]],
            plain[["past_ir105", "past_rain", "valid_time"]],
        )
    for bad in ({"hour": 24}, {"day": "15/01/2031"}, {"model": "gpi", "hour": 3}):
        with pytest.raises(NowcastError):
            npm.forecast(scene, NOON, **bad)


@pytest.mark.slow
def test_the_seasonal_demo_recovers_the_planted_cycle():
    # Unseen storms in April, midway between the seasons, under each month's embedding.
    scene = npm.simulate("2030-04-15", 48, step_minutes=60, seed=11, bbox=(60, -10, 70, -2)).load()
    dates = pd.date_range("2030-01-01", periods=12, freq="MS") + pd.Timedelta(days=14)
    times = ("2030-04-15T12:00", "2030-04-16T12:00")
    means = [
        np.mean([npm.forecast(scene, t, "seasonal-demo", day=date)["rain"].mean() for t in times])
        for date in dates
    ]
    assert np.corrcoef(means, [season(date) for date in dates])[0, 1] > 0.9
    assert means[6] > 2 * means[0]
    assert npm.load_model("seasonal-demo").card.whole_year and not npm.load_model("npm").card.whole_year


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder, card: (folder / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda folder, card: (folder / "model.safetensors").unlink(), "no model.safetensors"),
        (lambda folder, card: card.update(format_version=99), "later release"),
        (lambda folder, card: card["architecture"]["stage1"].update(hidden=10**6), "Cannot read the model"),
        (
            lambda folder, card: card["architecture"]["stage1"].update(kind="os.system"),
            "Cannot read the model",
        ),
        (lambda folder, card: card.pop("regions"), "regions"),
    ],
)
def test_a_damaged_model_folder_is_named(tmp_path, damage, cause):
    folder = shutil.copytree(SHIPPED["npm"], tmp_path / "copy")
    card = json.loads((folder / "model.json").read_text())
    damage(folder, card)
    (folder / "model.json").write_text(json.dumps(card))
    with pytest.raises(NowcastError, match=cause):
        npm.load_model(folder)


def test_an_unknown_model_or_device_gets_the_choices():
    with pytest.raises(NowcastError, match="persistence, advection"):
        npm.load_model("persistance")
    with pytest.raises(NowcastError, match="auto or cpu"):
        npm.load_model("npm", "abacus")
