"""Files as a release wrote them, of simulated weather. Add an archive for each new format; never rewrite one."""

import shutil
from pathlib import Path

import pytest
import xarray as xr
import yaml

import npm
from npm.studies.study import load_study
from npm.training.recipe import load_recipe
from npm.verification.files import open_scores, score_table
from workbench.cases import load_case

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.zip"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.stem)
def stored(request, tmp_path_factory):
    shutil.unpack_archive(request.param, folder := tmp_path_factory.mktemp("stored"))
    return folder


def holds(loaded, written):
    """Later releases may add settings."""
    if isinstance(written, dict):
        return all(holds(loaded[key], value) for key, value in written.items())
    return loaded == written


@pytest.mark.parametrize("name", ["starter", "paper"])
def test_a_stored_model_and_scene_give_the_stored_forecast(stored, name):
    then = npm.open_forecast(stored / f"{name}.nc")
    now = npm.forecast(npm.open_scene(stored / "simulated.zarr"), then["init_time"].values[()], stored / name)
    assert then["rain"].max() > 1
    for variable in then.data_vars:
        xr.testing.assert_allclose(now[variable], then[variable], atol=0.02)


@pytest.mark.parametrize("name", ["starter.yaml", "paper.yaml"])
def test_a_stored_recipe_keeps_every_setting(stored, name):
    written = yaml.safe_load((stored / name).read_text())
    for migrated in ("format_version", "area_bias"):
        written.pop(migrated, None)
    assert holds(load_recipe(stored / name).model_dump(mode="json"), written)


def test_stored_scores_cases_and_studies_open(stored):
    table = score_table(open_scores(stored / "scores.nc"))
    assert len(table) == 18 and table["hits"].sum() > 0
    case = load_case(stored / "case.yaml")
    assert (case.warning_mm, case.places[0].name, case.published[0].rain_mm) == (20, "Open sea", 48)
    labels = [run.label for run in load_study(stored / "study.yaml")[1]]
    assert labels == ["paper-seed0", "paper-seed1", "starter-seed0"]
