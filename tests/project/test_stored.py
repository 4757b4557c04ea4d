"""Files as a release wrote them, of simulated weather. Add an archive for each new format; never rewrite one."""

import json
import shutil

import pytest
import xarray as xr
import yaml
from packed import WITHIN
from stored_samples import STORED

import npm
from npm.adapt.folder import AdaptFolder
from npm.forecasts.stacks import forecast_at
from npm.studies.study import load_study
from npm.training.recipe import load_recipe
from npm.verification.files import open_scores, score_table
from workbench.cases import load_case

ARCHIVES = sorted(STORED.glob("*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("stored"))
    return folder


def models_in(folder):
    models = sorted(card.parent for card in folder.glob("*/model.json"))
    assert {"starter", "paper"} <= {model.name for model in models}
    return models


def holds(loaded, written):
    """Later releases may add settings."""
    if isinstance(written, dict):
        return all(holds(loaded[key], value) for key, value in written.items())
    return loaded == written


@pytest.mark.slow
def test_each_stored_model_and_the_scene_give_the_stored_forecast(stored):
    scene, models = npm.open_scene(stored / "simulated.zarr"), models_in(stored)
    for model in models:
        then = npm.open_forecast(model.with_suffix(".nc"))
        now = npm.forecast(scene, then["init_time"].values[()], model, members=then.sizes.get("member", 0))
        assert then["rain"].max() > 1
        within = WITHIN if then.attrs["format_version"] > 2 else {}
        for variable in then.data_vars:
            xr.testing.assert_allclose(now[variable], then[variable], atol=0.02 + within.get(variable, 0))


def test_each_stored_recipe_keeps_every_setting(stored):
    for recipe in (model.with_suffix(".yaml") for model in models_in(stored)):
        written = yaml.safe_load(recipe.read_text())
        for migrated in ("format_version", "area_bias"):
            written.pop(migrated, None)
        assert holds(load_recipe(recipe).model_dump(mode="json"), written)


@pytest.mark.slow
def test_stored_scores_cases_and_studies_open(stored):
    table = score_table(open_scores(stored / "scores.nc"))
    assert len(table) == 18 and table["hits"].sum() > 0
    case = load_case(stored / "case.yaml")
    assert (case.warning_mm, case.places[0].name, case.published[0].rain_mm) == (20, "Open sea", 48)
    labels = [run.label for run in load_study(stored / "study.yaml")[1]]
    assert labels == ["paper-seed0", "paper-seed1", "starter-seed0"]


@pytest.mark.slow
@pytest.mark.parametrize("archive", ARCHIVES[1:], ids=lambda path: path.stem)
def test_a_stored_hindcast_and_a_stored_forecast_give_the_same_totals_and_members(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    single = npm.open_forecast(tmp_path / "starter.nc")
    kept = forecast_at(npm.open_forecast(tmp_path / "hindcast.zarr"), single["init_time"].values[()])
    xr.testing.assert_allclose(npm.draw_members(kept, 2)["member_total"], single["member_total"], atol=0.04)
    xr.testing.assert_allclose(kept["total"], single["total"], atol=0.02)
    assert load_case(tmp_path / "case.yaml").warning_chance == 0.25


@pytest.fixture(scope="module")
def third(tmp_path_factory):
    shutil.unpack_archive(STORED / "format-3.zip", folder := tmp_path_factory.mktemp("third"))
    return folder


@pytest.mark.slow
def test_a_stored_estimate_its_scores_and_a_series_are_what_they_would_be_now(third):
    scene, estimate = npm.open_scene(third / "simulated.zarr"), npm.open_estimate(third / "estimate.nc")
    now = npm.estimate(scene, *estimate.indexes["time"][[0, -1]], third / "starter")
    xr.testing.assert_allclose(estimate.compute(), now, atol=0.02)
    xr.testing.assert_allclose(open_scores(third / "estimate-scores.nc"), npm.verify(scene, estimate))
    series = npm.forcing(npm.open_forecast(third / "starter.nc"), scene, "3h")
    xr.testing.assert_allclose(xr.load_dataset(third / "forcing.nc", decode_coords="all"), series)


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_an_unfinished_adapt_goes_on_with_its_days(third, version, tmp_path):
    choices = {"start_from": third / "starter", "recipe": third / "starter.yaml", "today": "2025-01-01"}
    planned = npm.adapt.plan((-98, 30, -97, 31), 2023, days_per_month=3, **choices)
    run = json.loads((third / "adapting/unfinished/run.json").read_bytes()) | {"stores": ["a-day.zarr"]}
    if version == 1:
        settings = {
            "box": list(planned.box),
            "images": ["goes-east", "ir105", "wv063", "wv073"],
            "truth": "mrms",
            "days": [f"{day.date} {day.role}" for day in planned.days],
            "starting model": planned.parent.checksum,
            "recipe or steps": "0123456789ab",
        }
        run = {"format_version": 1, "today": run["today"], "settings": settings, "stores": run["stores"]}
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished/run.json").write_text(json.dumps(run))
    assert AdaptFolder(tmp_path).begin(planned.today, planned.identity(), False, print).stores == [
        "a-day.zarr"
    ]
