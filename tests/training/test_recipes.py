import datetime as dt

import pytest

from npm import NowcastError
from npm.training.recipe import load_recipe, shipped_recipes
from npm.training.start import starting_weights

CLEAN = "extends: starter\ndescription: NO\nseed: 010\nschedule:\n  learning_rate: 1e-3\n"


def load(tmp_path, content):
    path = tmp_path / "recipe.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_recipe(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_survives_a_round_trip(name):
    recipe = load_recipe(name)
    assert recipe.description and recipe.changed() == recipe


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}\n\n",
    ],
)
def test_values_mean_what_was_typed(tmp_path, content):
    recipe, starter = load(tmp_path, content), load_recipe("starter")
    assert (recipe.description, recipe.seed, recipe.schedule.learning_rate) == ("NO", 10, 0.001)
    assert (recipe.model, recipe.schedule.steps) == (starter.model, starter.schedule.steps)


@pytest.mark.parametrize("version", ["", "format_version: 1\n"])
def test_area_bias_is_dropped_from_an_older_recipe_with_a_word(tmp_path, caplog, version):
    assert load(tmp_path, f"{version}extends: starter\narea_bias: [1, 1, 1, 1, 2, 2]") == load_recipe(
        "starter"
    )
    assert "area_bias" in caplog.text


def test_a_compact_date_is_a_date(tmp_path):
    assert load(tmp_path, "split: {test: [{first: 20240105}]}").split.test[0].first == dt.date(2024, 1, 5)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("shedule: {steps: 3}", "shedule: no such setting"),
        ("model: {stage1: {hiden: 3}}", "hiden: no such setting"),
        ("schedule:\n  learning_rate: 0,001", "0,001"),
        ("schedule:\n  steps: 8.000", "8.000"),
        ("seed: 1\nseed: 2", "line 2: seed is given twice"),
        ("split: {test: [{first: 01/02/2024}]}", "01/02/2024"),
        ("model: {channels: [vis006]}", "vis006"),
        ("model: {stage1: {hidden: 900000}}", "stage1.hidden must be from"),
        ("schedule:\n\tsteps: 3", "line 2"),
        ("description: café".encode("cp1252"), "UTF-8"),
        ("format_version: 99", "format_version: it was written by a later release"),
        ("extends: recipe.yaml", "extends itself"),
        ("extends: nonesuch", "no recipe 'nonesuch'"),
        ("seed: !!python/object/apply:os.getpid []", "python/object"),
        ("seed: " + "[" * 500, "nested"),
        ("a: &a [*a, *a]", "more than 20,000 values"),
        ("# " + "x" * 300_000, "larger than"),
        ("format_version: 2\narea_bias: [1]", "area_bias: no such setting"),
        ("model: {stage2: {kind: exceedance, rates: [1, 8, 4]}}", "must rise"),
        ("", "must hold settings"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_recipe_names_the_cause(tmp_path, content, cause):
    with pytest.raises(NowcastError, match=cause):
        load(tmp_path, content)


def test_fine_tuning_names_the_settings_that_it_cannot_follow_but_not_those_of_the_starter(caplog):
    starting_weights(load_recipe("adapt"), "npm", {})
    assert not caplog.text
    starting_weights(load_recipe("adapt").changed(model={"stage2": {"width": 48}}), "npm", {})
    assert "keeps the starting model's model.stage2, and" in caplog.text
