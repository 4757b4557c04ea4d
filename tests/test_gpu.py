"""What a CUDA device changes: nothing but the speed. These tests skip where there is none."""

import pytest
import tiny
import torch
import xarray as xr

import npm
from npm.training.recipe import load_recipe, shipped_recipes

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")]

ISSUED = "2030-07-04T06:00"


@pytest.fixture(scope="module")
def scene():
    return tiny.simulated_days()


def on_both(scene, model):
    return [npm.forecast(scene, ISSUED, model, device=device) for device in ("cuda", "cpu")]


@pytest.mark.parametrize("model", ["npm", "npm-radar", "seasonal-demo"])
def test_shipped_models_give_the_forecast_that_they_give_on_a_cpu(scene, model):
    on_gpu, on_cpu = on_both(scene, model)
    assert on_cpu["total"].max() > 1
    for name, tolerance in {"chance": 1e-3, "total": 0.02, "ir105": 0.02}.items():
        xr.testing.assert_allclose(on_gpu[name], on_cpu[name], atol=tolerance, rtol=0)


def test_the_reasons_for_a_total_are_the_same(scene):
    on_gpu, on_cpu = (
        npm.explain(scene, ISSUED, longitude=62, latitude=-6, model=npm.load_model("npm", device))
        for device in ("cuda", "cpu")
    )
    xr.testing.assert_allclose(on_gpu, on_cpu, atol=0.02 * float(abs(on_cpu).max()), rtol=0)


@pytest.mark.parametrize("name", [name for name in shipped_recipes() if not name.startswith("plus-")])
def test_every_recipe_trains_there_and_its_model_runs_anywhere(scene, tmp_path, short_checks, name):
    crops = {"crop": 32, "batch": 2}
    recipe = load_recipe(name).changed(
        model={"resolution": 0.1}, split={"test": []}, sampling=crops, stage2_sampling=crops
    )
    folder = npm.train(recipe, scene, tmp_path, steps=3, device="cuda", progress=None)
    on_gpu, on_cpu = on_both(scene, folder)
    assert on_cpu["rain"].count() == on_gpu["rain"].count() > 0
    if "ir105" in on_cpu:
        assert float(abs(on_gpu["ir105"] - on_cpu["ir105"]).mean()) < 0.5
