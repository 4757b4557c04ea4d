"""Another program's forecast on the pages, in a case study and in a briefing."""

import numpy as np
import pandas as pd
import pytest
from weather_runs import write_cf_run

import npm
from npm.geo.grid import Grid
from workbench.catalogue import Catalogue
from workbench.fields.atlas import observed_cell
from workbench.fields.field import field_of
from workbench.fields.viewport import Viewport
from workbench.state import State
from workbench.study import CaseStudy
from workbench.views import compare, place

START = pd.Timestamp("2030-07-15")
GRID = Grid(59.0, -9.0, 0.25, 0.25, 25, 21)
EASTWARD = np.broadcast_to(np.arange(GRID.nx, dtype="f4"), (16, *GRID.shape))  # mm/h: each cell's column


@pytest.mark.slow
def test_compare_gives_every_model_at_the_same_place(tmp_path):
    theirs = write_cf_run(tmp_path / "gfs.nc", START, EASTWARD, GRID, source="GFS")
    catalogue = Catalogue([npm.simulate(hours=12, bbox=(60, -8, 64, -5))], ["gpi", theirs])
    state = State(catalogue, second="gfs", time="2030-07-15T05:00")
    column = round((state.chosen_mark().longitude - GRID.x0) / GRID.dx)
    assert column < 20  # the wettest cell of gpi is not that of gfs
    tables = compare.numbers(state).tables
    assert tables["place.csv"]["rain_mm"].iloc[-1] == pytest.approx(6 * column)
    assert list(tables["means.csv"]["model"][:2]) == ["gpi", "gfs"]


@pytest.fixture
def true_means(tmp_path):
    """A scene, and a run that holds the very means of its IMERG over each hour."""
    scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    rain = scene["imerg/rain"]  # at each half hour, and taken as linear between them
    hourly = (rain.values[:-2:2] + 2 * rain.values[1:-1:2] + rain.values[2::2]) / 4
    return scene, write_cf_run(tmp_path / "gfs.nc", START, hourly, Grid.of(rain), source="GFS")


@pytest.mark.slow
def test_beside_means_over_steps_the_maps_of_outcomes_hold_what_the_table_counts(true_means):
    scene, theirs = true_means
    state = State(Catalogue([scene], ["gpi", theirs]), second="gfs", time="2030-07-15T05:00", truth="imerg")
    counted = compare.numbers(state).tables["scores.csv"].groupby("model")[["hits", "misses", "false_alarms"]]
    for model, outcomes in zip(("gpi", "gfs"), compare.compare_layers(state)[-2:], strict=True):
        drawn = [(outcomes.values[-6:] == kind).sum() for kind in (1, 2, 3)]
        assert drawn == counted.sum().loc[model].tolist() and drawn[0] > 100
    assert drawn[1:] == [0, 0]


@pytest.mark.slow
def test_the_truth_beside_means_over_steps_is_such_means(true_means):
    scene, theirs = true_means
    state = State(Catalogue([scene], [theirs]), time="2030-07-15T05:00")
    forecast = state.forecast()
    np.testing.assert_allclose(state.observed("imerg").values[1:], forecast["rain"], atol=1e-4)
    said, fell, *_ = place.series_of(state).charts[0].lines
    np.testing.assert_allclose(fell.y[1:], said.y, atol=1e-4)
    field = field_of(forecast, "rain")
    beside = observed_cell(field, field.data[2], Viewport.of(field.data, None), scene, "imerg")
    np.testing.assert_allclose(beside.layer.values[0], forecast["rain"][2], atol=1e-4)


@pytest.mark.slow
def test_a_case_scores_the_rivals_that_it_is_given(tmp_path):
    wide = Grid(40.0, -30.0, 1.0, 1.0, 60, 60)
    theirs = write_cf_run(
        tmp_path / "gfs.nc", START, np.full((18, *wide.shape), 500 / 24), wide, source="GFS"
    )
    scores = CaseStudy("simulated", "2030-07-15T10:00", "gpi", rivals=[theirs]).scores
    always_wet = scores[scores["model"] == "gfs"]
    assert always_wet["hits"].any() and not always_wet[["misses", "correct_negatives"]].any(axis=None)


@pytest.mark.slow
def test_a_briefing_of_too_few_members_for_a_time_of_onset(tmp_path, nowcast_here):
    theirs = write_cf_run(tmp_path / "two.nc", START, [EASTWARD[:3], EASTWARD[:3] / 2], GRID)
    nowcast_here("report", theirs, "-o", tmp_path / "briefing.html")
    assert "mean of 2 members" in (tmp_path / "briefing.html").read_text(encoding="utf-8")
