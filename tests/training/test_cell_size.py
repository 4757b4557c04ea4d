"""On finer cells, a model's reaches stay the same in km."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from scipy import ndimage
from stored_samples import STORED

import npm
from npm.forecasts.noise import StormNoise
from npm.geo.grid import Box, Grid
from npm.networks.gaps import bridged
from npm.networks.wind import estimate_wind
from npm.nowcasters.calibration import LeadCalibration
from npm.nowcasters.rain_fields import local_cuts
from npm.scenes.simulator import Storm
from npm.training.augmentation import choose_view
from npm.training.cell_size import with_cell_size
from npm.training.recipe import load_recipe

GALE = 40  # cells of 0.02 degree an hour, which is 25 m/s
POOLING = load_recipe("npm-2km").model.wind_pooling


def cloud_in_a_gale(frames=6):
    """Kelvin (time, y, x) at 2 km, moving east."""
    coarse = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 128)), 4, mode="wrap")
    relief = ndimage.zoom(coarse / coarse.std(), 5, order=1, mode="grid-wrap", grid_mode=True)
    cloud = np.minimum(290, 265 + 30 * relief)
    return np.array([np.roll(cloud, GALE * step, 1) for step in range(frames)], "f4")


def normalised(kelvin):
    return torch.from_numpy((kelvin - 270) / 25)[:, None]


def test_a_gale_is_found_at_2_km():
    east, north = estimate_wind(normalised(cloud_in_a_gale())[None], POOLING)[0, :, 80:-80, 160:-160]
    assert (east - GALE).abs().mean() < 2 and north.abs().mean() < 2


def test_a_lost_frame_is_bridged_in_a_gale():
    true = normalised(cloud_in_a_gale())
    given = true.index_fill(0, torch.tensor([4]), 0)
    whole, _ = bridged(given, [-5, -4, -3, -2, np.nan, 0], pooling=POOLING)
    assert (whole - true)[4, 0, 80:-80, 160:-160].std() < 0.1 * true.std()


def test_the_added_wind_of_training_is_as_fast_on_any_grid():
    settings = load_recipe("starter").changed(augmentation={"windy_share": 1}).augmentation
    coarse, fine = (
        choose_view((600, 600), (96, 96), settings, np.random.default_rng(0), pooling).drift
        for pooling in (1, POOLING)
    )
    assert coarse.any()
    np.testing.assert_allclose(0.02 * fine, 0.1 * coarse)


def test_members_are_as_coherent_over_50_km_on_any_grid():
    def correlation(resolution):
        grid, apart = Grid.covering(Box(0, 0, 4, 4), resolution), round(0.5 / resolution)
        noise = StormNoise(grid, np.array([0.0, 1.0]), None).draw(0, range(100))
        return np.mean(noise[..., apart:] * noise[..., :-apart])

    assert correlation(0.02) == pytest.approx(correlation(0.1), abs=0.08)


def test_the_thresholds_of_rain_are_adjusted_over_as_many_km_on_any_grid():
    logits = torch.full((1, 48, 96), -6.0)
    logits[:, 16:32, 8:24] = -0.9  # much area above the cut, for the chances that it holds
    calibration = LeadCalibration((1.0,), (0.0,), (-1.0,), (0.02,))
    coarse = local_cuts(logits, calibration, 2)
    fine = local_cuts(logits.repeat_interleave(5, 1).repeat_interleave(5, 2), calibration, 2, POOLING)
    assert coarse.max() - coarse.min() > 0.05
    torch.testing.assert_close(fine[:, 2::5, 2::5], coarse, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("resolution", "patch", "strides", "crop"),
    [(0.1, 2, (2,), 96), (0.0364, 2, (2, 2), 192), (0.02, 4, (2, 2), 384), (0.25, 2, (1,), 48)],
)
def test_the_starter_on_other_cells(resolution, patch, strides, crop):
    recipe = with_cell_size(load_recipe("starter"), resolution)
    assert (recipe.model.stage1.patch, recipe.model.stage1.strides) == (patch, strides)
    assert (recipe.model.resolution, recipe.sampling.crop) == (resolution, crop)


@pytest.mark.parametrize("resolution", [2, 0, -0.02, float("nan")])
def test_a_cell_size_that_is_not_in_degrees_is_refused(resolution):
    with pytest.raises(npm.NowcastError, match="in degrees"):
        npm.adapt.plan((-98, 30, -97, 31), 2023, resolution=resolution)


def test_a_fine_model_of_an_earlier_release_keeps_its_own_wind(tmp_path):
    shutil.unpack_archive(STORED / "format-3.zip", tmp_path)
    card_file = tmp_path / "starter/model.json"
    card = json.loads(card_file.read_text())
    card["architecture"]["resolution"] = 0.02
    card_file.write_text(json.dumps(card))
    assert npm.load_model(card_file.parent).card.architecture.wind_pooling == 1


@pytest.mark.slow
def test_npm_2km_trains_and_carries_cloud_along_a_gale_in_any_box(tmp_path, short_checks):
    storm = Storm(pd.Timestamp("2030-07-02T04:00"), 61.8, -7.4, life=16, radius=0.8)
    small = {"bbox": (60, -8, 62, -6.4), "resolution": 0.02, "step_minutes": 60}
    days = npm.simulate("2030-07-01", 48, storms=(storm,), **small).load()
    recipe = load_recipe("npm-2km").changed(sampling={"batch": 1}, split={"test_share": 0})
    model = npm.train(recipe, days, tmp_path, steps=2, progress=None)

    kelvin = cloud_in_a_gale(9)
    scene = tiny.scene_of(kelvin[:6], box=(0, 0, 12.8, 6.4))
    for vapour in ("wv063", "wv073"):
        scene["images"][vapour] = scene["images/ir105"].clip(max=240)
    forecast = npm.forecast(scene, model=model, hours=3)
    inside = (slice(80, -80), slice(280, -160))
    assert forecast["motion"][0][inside].mean() == pytest.approx(GALE, abs=2)
    assert (forecast["ir105"][2].values - kelvin[8])[inside].std() < 0.2 * kelvin.std()

    smaller = npm.forecast(scene.isel(x=slice(23, None)), model=model, hours=3)
    same_cells = {"x": slice(6.4, 9.6)}
    np.testing.assert_allclose(
        smaller["motion"].sel(same_cells), forecast["motion"].sel(same_cells), atol=0.3
    )
