"""Observed rain as an input: what a model is handed, the correction of `npm-radar`, and PreDiff's parts."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import xarray as xr

import npm
from npm.forecasts.past_rain import with_past_rain
from npm.forecasts.run import ModelInputs
from npm.geo.grid import Grid
from npm.geo.regrid import regrid
from npm.networks.past_rain.cuboids import CuboidAttention
from npm.networks.past_rain.given import GivenRain
from npm.networks.past_rain.prediff import PreDiff, PreDiffConfig, signal_and_noise
from npm.networks.stage2.draws import matched_mean
from npm.nowcasters.model_folder import read_model
from npm.nowcasters.protocol import Needs
from npm.nowcasters.registry import SHIPPED
from npm.training.recipe import load_recipe

NOON = pd.Timestamp("2021-03-01T12:00")
TAKES_RAIN = Needs(past_rain=True)


def counting_scene(minutes=30, period=0, until="2021-03-01T14:00", child="radar"):
    """The rain in each frame is the hour of its stamp."""
    scene = tiny.scene_of(np.full((15, 30, 40), 280.0))
    stamps = pd.date_range("2021-03-01", until, freq=f"{minutes}min", unit="ns")
    hours = xr.DataArray(stamps.hour + stamps.minute / 60, {"time": stamps})
    rain = (hours + 0 * scene["images/ir105"][0].drop_vars("time")).astype("f4").to_dataset(name="rain")
    if period:
        rain.coords["period"] = ("time", np.full(len(stamps), np.timedelta64(period, "m"), "m8[ns]"))
    scene[child] = rain
    return scene


def handed(scene, needs=TAKES_RAIN):
    past = scene["images"].to_dataset().sel(time=NOON + needs.offsets())
    return with_past_rain(past, scene, needs, "It")


@pytest.mark.parametrize(
    ("options", "latest"),
    [
        ({}, 12),
        ({"period": 30}, 11.5),  # the mean from 12:00 holds rain that has not yet fallen
        ({"minutes": 60, "period": 60}, 11),
        ({"minutes": 15, "until": "2021-03-01T10:15"}, 10.25),
    ],
)
def test_a_model_gets_the_latest_rain_that_was_complete_at_the_issue_time(options, latest):
    past = handed(counting_scene(**options))
    assert past["rain"][:, 0, 0].values.tolist() == [latest - back for back in range(5, -1, -1)]
    assert past["rain_time"][-1] == NOON.normalize() + pd.Timedelta(hours=latest)


def test_a_reference_gets_the_truth_at_its_frames():
    past = handed(counting_scene(period=30), Needs(past_rain=True, reference=True))
    assert past["rain"][-1, 0, 0] == 12


def test_an_empty_last_frame_gives_way_to_the_one_before():
    scene = counting_scene()
    scene["radar/rain"].loc[{"time": NOON}] = np.nan
    assert handed(scene)["rain"][-1, 0, 0] == 11.5


def test_radar_is_preferred_to_imerg():
    scene = counting_scene(child="imerg")
    scene["radar"] = scene["imerg"].to_dataset() * 2
    past = handed(scene)
    assert past.attrs["rain_input"] == "radar" and past["rain"][-1, 0, 0] == 24


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (counting_scene(until="2021-03-01T09:00"), "from the 2.5 hours up to 2021-03-01 12:00"),
        (counting_scene(minutes=180, period=180), "mean over 3 hours"),
        (tiny.scene_of(np.full((15, 30, 40), 280.0)), "takes observed rain as an input"),
    ],
)
def test_rain_that_cannot_serve_is_named(scene, cause):
    with pytest.raises(npm.NowcastError, match=cause):
        handed(scene)


@pytest.fixture(scope="module")
def wide():
    """Storms over 12 degrees of longitude, with a perfect radar."""
    scene = npm.simulate("2030-07-15", 14, bbox=(60, -8, 72, -3), step_minutes=60).load()
    rain = scene["imerg"].to_dataset().drop_vars("period", errors="ignore")
    return xr.DataTree.from_dict({"/": scene.to_dataset(), "images": scene["images"], "radar": rain})


ISSUED = "2030-07-15T06:00"


def with_rain(scene, rain):
    changed = scene.copy()
    changed["radar"] = rain.to_dataset(name="rain")
    return changed


@pytest.mark.slow
def test_npm_radar_gives_the_fields_and_members_of_npm_and_never_reads_later_rain(wide):
    plain, corrected = (npm.forecast(wide, ISSUED, model, members=2) for model in ("npm", "npm-radar"))
    assert set(corrected) == set(plain) and corrected.attrs["rain_input"] == "radar"
    assert not corrected["chance"].equals(plain["chance"])
    rain = wide["radar/rain"]
    flooded_later = with_rain(wide, rain.where(rain["time"] <= np.datetime64(ISSUED), 50))
    xr.testing.assert_equal(npm.forecast(flooded_later, ISSUED, "npm-radar", members=2), corrected)


def test_beyond_the_coverage_it_fades_into_the_forecast_from_the_images(wide):
    rain = wide["radar/rain"]
    partial = npm.forecast(with_rain(wide, rain.where(rain["x"] < 63)), ISSUED, "npm-radar")
    plain = npm.forecast(wide, ISSUED)
    assert "beyond its coverage" in partial.attrs["limits"] and partial["rain"].notnull().all()
    for name in ("rain", "total", "odds"):
        xr.testing.assert_equal(partial[name].sel(x=slice(69, None)), plain[name].sel(x=slice(69, None)))
    steps = abs(partial["chance"].sel(threshold=1).diff("x")).mean(["lead", "y"])
    assert steps.sel(x=slice(62.9, 63.2)).max() <= steps.drop_sel(x=steps["x"].sel(x=slice(62.9, 63.2))).max()


def test_with_no_recent_rain_it_is_npm_and_says_so(wide):
    plain = npm.forecast(wide, ISSUED)
    for scene in (with_rain(wide, wide["radar/rain"][:2]), wide.drop_nodes("radar")):
        forecast = npm.forecast(scene, ISSUED, "npm-radar")
        assert "from the images alone" in forecast.attrs["limits"]
        xr.testing.assert_equal(forecast["odds"], plain["odds"])


def test_its_two_stages_are_the_starters():
    starter, radar = (read_model(SHIPPED[name]) for name in ("npm", "npm-radar"))
    assert radar[1].parent == starter[1].checksum and radar[1].calibration == starter[1].calibration
    weights = radar[0].state_dict()
    assert all(torch.equal(weights[name], value) for name, value in starter[0].state_dict().items())


@pytest.mark.slow
def test_scores_against_the_product_that_it_was_handed_are_marked(wide):
    scene = wide.copy()
    scene["imerg"] = wide["radar"].to_dataset()
    options = {"models": ["npm", "npm-radar", "observed-persistence"], "end": ISSUED, "members": 0}
    against_radar, against_imerg = (npm.verify(scene, truth=name, **options) for name in ("radar", "imerg"))
    assert against_radar["flattered"].values.tolist() == [False, True, True]
    assert against_imerg["flattered"].values.tolist() == [False, False, True]
    assert "flatters them: npm-radar" in against_radar.attrs["note"]


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["*PrecipRate*", "*.hdf"])
def test_real_radar_files_reach_it_with_their_coverage(data, pattern):
    radar = npm.open_scene(sorted((data / "formats").rglob(pattern))[0])["radar"].to_dataset()
    issued = radar.indexes["time"][-1].ceil("h")
    grid = Grid.covering(Grid.of(radar).bounds(), 0.1)
    times = issued + Needs().offsets()
    clear = xr.Dataset(
        {"ir105": (("time", "y", "x"), np.full((6, *grid.shape), 285, "f4"))},
        {"time": times, **grid.coords()},
    )
    scene = xr.DataTree.from_dict({"images": clear.assign_attrs(check_images=0), "radar": radar})
    given = ModelInputs(scene).past(npm.load_model("npm-radar"), issued)["rain"][-1]
    np.testing.assert_array_equal(given, regrid(radar["rain"][-1], grid))
    assert 0.1 < given.notnull().mean() < 0.9 and given.max() > 4
    row, column = np.unravel_index(np.nanargmax(given.values), grid.shape)
    box = {"y": slice(max(row - 30, 0), row + 30), "x": slice(max(column - 30, 0), column + 30)}
    scene["images"] = scene["images"].to_dataset().isel(box)
    wet, dry = (npm.forecast(scene, issued, model)["total"][0] for model in ("npm-radar", "npm"))
    assert wet.notnull().all() and wet.max() > 10 * dry.max()


def test_training_samples_have_late_partial_and_miscalibrated_rain():
    recipe = load_recipe("npm-radar").changed(
        sampling={"crop": 24, "wet_preference": 0}, split={"test": []}, augmentation={"drift": 0, "wind": 0}
    )
    minutes = np.arange(96 * 2) * 30.0
    frames = np.broadcast_to(minutes[:, None, None], (len(minutes), 30, 40))
    scene = tiny.scene_of(0 * frames + 280, step="30min", imerg=1 + frames / 1000)
    samples = list(npm.dataset(scene, recipe))
    delays = [sample["rain_delay"].item() for sample in samples]
    assert set(delays) == {0, 0.5, 1, 1.5, 2, 2.5}
    covered = np.array([sample["past_rain"][-1].isfinite().float().mean() for sample in samples])
    assert 0.15 < np.mean(covered < 1) < 0.45
    # The rain rises by 0.06 a step, so the first target shows what each given frame should be.
    factors = np.array(
        [s["past_rain"][-1].nanmean() / (s["rain"][0, 0, 0] - 0.06 * (1 + s["rain_delay"])) for s in samples]
    )
    exact = np.isclose(factors, 1, atol=1e-4)
    assert 0.35 < exact.mean() < 0.65 and 0.2 < np.nanstd(np.log(factors[~exact])) < 0.4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "network", "terms"),
    [
        ("npm-radar", {"width": 8}, ["rain"]),
        ("prediff", {"width": 8, "sampling_steps": 2, "draws": 2}, ["rebuilt", "velocity", "alignment"]),
    ],
)
def test_each_learns_saves_loads_and_takes_odd_sizes(
    tmp_path, monkeypatch, short_checks, recipe, network, terms
):
    monkeypatch.setattr("npm.training.loop.LOG_EVERY", 20)
    scene, crops, steps = tiny.simulated_days(), {"crop": 32, "batch": 4}, {"steps": 60, "warmup": 2}
    settings = {"sampling": crops, "stage2_sampling": crops, "schedule": steps, "stage2_schedule": steps}
    small = load_recipe(recipe).changed(model={"past_rain": network}, precision="float32", **settings)
    folder = npm.train(small, scene, tmp_path, device="cpu", progress=False)
    log = pd.read_csv(folder / "training/log.csv")
    for term in terms:
        losses = log[f"loss_{term}"].dropna()
        assert losses.iloc[-1] < losses.iloc[0]
    odd = scene.sel(x=slice(60, 62.3), y=slice(-8, -6.3)).drop_nodes("radar")
    forecast = npm.forecast(odd, model=folder, members=2)
    assert forecast["member_rain"].shape == (2, 6, 17, 23) and (forecast["rain"] >= 0).all()
    assert ((forecast["chance"] >= 0) & (forecast["chance"] <= 1)).all()
    xr.testing.assert_equal(npm.forecast(odd, model=folder, members=2), forecast)
    warm, cold = odd.copy(), odd.copy()
    flat = (odd["images"].to_dataset().drop_vars("surroundings") * 0 + kelvin for kelvin in (290, 200))
    warm["images"], cold["images"] = (images.assign_attrs(check_images=0) for images in flat)
    under_warm, under_cold = (npm.forecast(changed, model=folder)["rain"] for changed in (warm, cold))
    assert under_warm.equals(under_cold) == (recipe == "prediff")


def test_a_recipe_for_images_cannot_tune_a_model_that_takes_rain(tmp_path):
    with pytest.raises(npm.NowcastError, match="use the recipe `npm-radar`"):
        npm.train("starter", None, tmp_path, start_from="npm-radar")


@pytest.fixture
def prediff():
    torch.manual_seed(0)
    return PreDiff(PreDiffConfig(width=8, latent_channels=2, sampling_steps=4), leads=2).eval()


def test_the_autoencoder_takes_each_frame_by_itself(prediff):
    frames = torch.rand(1, 3, 17, 23)
    latents, _ = prediff.autoencoder.encode(frames)
    assert (
        latents.shape == (1, 3, 2, 3, 3)
        and prediff.autoencoder.decode(latents, frames.shape).shape == frames.shape
    )
    torch.testing.assert_close(prediff.autoencoder.encode(frames[:, 1:2])[0], latents[:, 1:2])


@pytest.mark.parametrize(
    ("size", "shift", "frames", "rows"),
    [((3, 1, 1), 0, [0, 1, 2], [5]), ((1, 4, 4), 0, [1], [4, 5, 6, 7]), ((1, 4, 4), 2, [1], [2, 3, 4, 5])],
)
def test_cuboid_attention_reaches_its_own_cuboid_alone(size, shift, frames, rows):
    x = torch.randn(3, 4, 9, 11, requires_grad=True)
    CuboidAttention(4, size, shift)(x, 3)[1, 0, 5, 5].backward()
    reached = x.grad.abs().sum(1) > 0
    assert reached.sum() == np.prod(size)
    assert [sorted(set(axis.tolist())) for axis in reached.nonzero().T] == [frames, rows, rows]


def test_sampling_with_a_perfect_denoiser_ends_on_the_true_latents(prediff, monkeypatch):
    truth, decoded = torch.randn(1, 2, 2, 2, 2), []

    def perfect(past, noisy, level, delay):
        signal, spread = signal_and_noise(level)
        return signal * (noisy - signal * truth) / spread - spread * truth

    monkeypatch.setattr(prediff.denoiser, "forward", perfect)
    monkeypatch.setattr(
        prediff.autoencoder, "decode", lambda latents, size: decoded.append(latents) or latents
    )
    prediff.draw(GivenRain(torch.rand(1, 3, 16, 16), torch.zeros(1)), torch.Generator())
    torch.testing.assert_close(decoded[0], truth, atol=1e-5, rtol=0)


@pytest.mark.parametrize("wanted", [-0.002, 0.002])
def test_alignment_makes_good_its_share_of_the_miss_in_mean_intensity(prediff, wanted):
    past, noisy, level = torch.randn(1, 3, 2, 4, 4), torch.randn(1, 2, 2, 4, 4), torch.ones(1)
    before = prediff.aligner(past, noisy, level).mean()
    after = prediff.aligner(past, prediff.aligned(noisy, past, level, before.detach() + wanted), level).mean()
    assert (after - before).item() == pytest.approx(prediff.config.guidance * wanted, rel=0.05)


def test_the_matched_mean_keeps_the_area_of_a_draw_where_most_draws_agree():
    draws = torch.tensor([[8.0, 0, 0, 0], [0, 6, 0, 0], [0, 7, 0, 0], [0, 0, 9, 0]]).view(4, 1, 1, 4)
    assert draws.median(0).values.max() == 0
    assert matched_mean(draws).flatten().tolist() == [0, 8, 0, 0]
