"""The wind, the network that follows it, and forecasts whose weather comes from outside their box."""

import numpy as np
import pytest
import tiny
import torch
from scipy import ndimage

import npm
from npm.forecasts.unseen import unseen_cells
from npm.networks.conditions import Conditions
from npm.networks.system import TwoStage
from npm.networks.wind import estimate_wind
from npm.training.recipe import load_recipe

NOON = "2030-07-15T12:00"


def cloud_sliding(east, north, frames=6, shape=(128, 160)):
    """Kelvin (time, y, x), moving by whole cells a step."""
    relief = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 5, mode="wrap")
    cloud = np.minimum(290, 265 + 30 * relief / relief.std())
    return np.array([np.roll(cloud, (north * step, east * step), (0, 1)) for step in range(frames)], "f4")


def normalised(kelvin):
    return torch.from_numpy((kelvin - 270) / 25)[None, :, None]


@pytest.mark.parametrize(("east", "north"), [(0, 0), (1, -2), (9, 0), (-7, 10), (3, -13)])
def test_the_wind_is_found_up_to_the_fastest_that_is_trained_on(east, north):
    wind = estimate_wind(normalised(cloud_sliding(east, north)))[0, :, 32:-32, 32:-32]
    assert (wind - torch.tensor([east, north])[:, None, None]).square().mean().sqrt() < 0.5


def test_an_empty_sky_has_no_wind():
    noise = np.random.default_rng(0).normal(280, 0.3, (6, 64, 64)).astype("f4")
    assert estimate_wind(normalised(noise)).abs().max() < 0.3


def test_motion_is_on_in_the_starter_and_off_in_the_paper():
    assert load_recipe("starter").model.stage1.motion and not load_recipe("paper").model.stage1.motion


def test_before_any_training_the_cloud_is_carried_along_the_wind():
    frames = normalised(cloud_sliding(6, -3, frames=9))
    conditions = Conditions(torch.zeros(1, 2, 128, 160), torch.tensor([200.0]), torch.zeros(1, 160))
    future = TwoStage(tiny.starter().model).eval()(frames[:, :6], conditions)[0]
    inside = (0, 2, 0, slice(32, -32), slice(48, -32))
    assert (future[inside] - frames[:, 6:][inside]).std() < 0.15 * frames.std()


def test_the_ground_acts_where_it_stands_and_downwind_but_not_upwind():
    torch.manual_seed(0)
    network = TwoStage(tiny.starter().model).stage1.eval()
    torch.nn.init.normal_(network.readout.weight)
    terrain = torch.zeros(1, 2, 32, 256, requires_grad=True)
    conditions = Conditions(terrain, torch.tensor([200.0]), torch.zeros(1, 256))
    eastward = torch.tensor([8.0, 0.0])[None, :, None, None].expand(1, 2, 32, 256)
    network(torch.randn(1, 6, 1, 32, 256), conditions, wind=eastward).frames[0, -1, 0, 16, 160].backward()
    influence = terrain.grad.abs().sum((0, 1, 2))
    assert abs(influence.argmax() - 160) <= 4
    assert influence[112:150].sum() > 10 * influence[170:].sum()


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["starter", "npm-radar"])
def test_it_trains_on_a_region_that_is_smaller_than_its_crops_and_no_multiple_of_a_block(
    recipe, tmp_path, short_checks
):
    days = npm.simulate("2030-07-01", 96, bbox=(60, -8, 64.1, -5.3), step_minutes=60).load()
    teachers = {"teachers": 2 if recipe == "starter" else 0}
    small = load_recipe(recipe).changed(sampling={"batch": 2}, distillation=teachers)
    model = npm.train(small, days, tmp_path, steps=2, progress=None)
    assert npm.forecast(days, model=model)["total"].notnull().all()


def test_unseen_cells_lie_downwind_of_the_edge_and_of_holes():
    holes = np.zeros((4, 12), bool)
    holes[1, 5] = True
    eastward = np.stack([np.full(holes.shape, 2.0), np.zeros(holes.shape)])
    unseen = unseen_cells(eastward, holes, np.array([1, 2]))
    assert [np.flatnonzero(row).tolist() for row in unseen[:, 1]] == [[0, 1, 7], [0, 1, 2, 3, 9]]
    assert np.flatnonzero(unseen[1, 0]).tolist() == [0, 1, 2, 3]


def test_a_forecast_marks_what_blows_in_from_beyond_the_images():
    forecast = npm.forecast(tiny.scene_of(cloud_sliding(9, 0), box=(0, 0, 16, 12.8)))
    unseen = forecast["unseen"][-1, 32:-32]
    assert unseen[:, :45].all() and not unseen[:, 60:].any()


@pytest.mark.slow
def test_a_box_is_forecast_from_its_surroundings_and_returned_alone(tmp_path):
    whole = npm.simulate("2030-07-15T07:00", 6, bbox=(55, -14, 75, 5), step_minutes=60)
    path = tiny.write_scene(whole, tmp_path / "simulated.nc")
    everywhere = npm.forecast(npm.open_scene(path), NOON, members=1)
    wettest = everywhere["total"][-1, 60:-60, 60:-60]
    wettest = wettest.isel(wettest.argmax(...))
    west, south = round(float(wettest["x"])) - 1, round(float(wettest["y"])) - 1
    scene = npm.open_scene(path, (west, south, west + 3, south + 3))
    boxed = npm.forecast(scene, NOON, members=1)
    assert boxed["rain"].shape == (6, 30, 30) == (6, *scene["images/ir105"].shape[1:])
    same_cells = everywhere.sel(x=boxed["x"], y=boxed["y"])
    for name in ("rain", "total", "member_total"):
        assert boxed[name].mean().item() == pytest.approx(same_cells[name].mean().item(), rel=0.02)
    assert not boxed["unseen"].any()


def test_a_forecast_past_the_limit_is_refused_before_any_frame_is_read():
    with pytest.raises(npm.NowcastError, match="fewer hours"):
        npm.forecast(npm.simulate(hours=6, bbox=(-100, -60, 100, 60)), model="persistence", hours=24)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["npm", "seasonal-demo"])
def test_forecast_cloud_has_no_checkerboard(model):
    wide = npm.simulate("2030-07-15T07:00", 6, bbox=(55, -14, 71.8, 2.8), step_minutes=60)
    cloud = npm.forecast(wide, model=model)["ir105"].values
    # What is left after smoothing, averaged over each of the 16 places that a cell can have in a 4 x 4 block.
    # Over so many blocks, the cloud's own texture averages out.
    detail = (cloud - ndimage.uniform_filter(cloud, (1, 5, 5)))[:, 4:-4, 4:-4]
    assert detail.reshape(6, 40, 4, 40, 4).mean((0, 1, 3)).std() < 0.05  # K
