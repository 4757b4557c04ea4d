"""Warnings, verdicts and the store of a replay, and the Replay page with no browser."""

import numpy as np
import pandas as pd
import pytest
from valley import CASE, Hedges, Warns, load, text_of, titles_of, valley_scene, write_valley

from npm.support.errors import MissingFrameError
from workbench.cases import ReplayRun, open_case, replay_case, replay_layers
from workbench.catalogue import Catalogue
from workbench.state import State
from workbench.views import Replay


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NOWCAST_CACHE", str(tmp_path / "cache"))


def verdict(replay, index=0):
    return replay.verdicts()[index][1]


@pytest.mark.slow
def test_a_replay_gives_notice_after_the_delay_and_counts_false_alarms_and_misses(tmp_path):
    replay = replay_case(load(tmp_path), valley_scene(), Warns(1, 2, 8, 9))
    (row,) = (row for _, row in replay.warnings.iterrows())
    assert replay.table["imerg_mm"].tolist() == pytest.approx(
        [0, 0, 0, 0, 2.5, 12.5, 22.5, 32.5, 35, 35, 32.5, 22.5]
    )
    assert (row["warnings"], row["false_alarms"], row["misses"]) == (4, 2, 4)
    times = [f"{row[key]:%H:%M}" for key in ("first_warning", "first_correct_warning", "threshold_reached")]
    assert times == ["01:30", "08:30", "11:20"]
    assert verdict(replay) == (
        "Issued 2030-01-01 00:00 to 11:00 UTC. First warning at 2030-01-01 01:30 UTC. IMERG reached 15 mm at "
        "2030-01-01 11:20 UTC: 2.8 h of notice, from 08:30 UTC. False alarms: 2 of 4 warnings. "
        "Misses: 4 of 6 forecasts that should have warned."
    )
    assert "gives no odds" in replay.rule


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "first"), [("", "03:30"), ("warning_chance: 70%", "07:30")])
def test_a_warning_is_a_chance_at_the_level_that_the_case_sets(setting, first, tmp_path):
    replay = replay_case(load(tmp_path, CASE + setting), valley_scene(), Hedges())
    assert replay.table["chance"].tolist() == pytest.approx([*np.arange(11) / 10, 1])
    assert f"{replay.warnings['first_warning'].item():%H:%M}" == first
    # The expected total, not the sum of the `rain` maps, which is 18.
    assert replay.table.loc[5, ["forecast_mm", "low_mm", "high_mm"]].tolist() == pytest.approx([9, 0, 18])


@pytest.mark.slow
def test_a_warning_that_arrives_after_the_threshold_is_called_late(tmp_path):
    assert "0.2 h too late" in verdict(replay_case(load(tmp_path), valley_scene(), Warns(11)))


def test_with_no_truth_nothing_is_called_a_false_alarm_and_a_missing_frame_is_not_a_dry_forecast(tmp_path):
    replay = replay_case(load(tmp_path), valley_scene(truth=False, without=["2030-01-01T03:00"]), Warns(1))
    row = replay.warnings.iloc[0]
    assert pd.isna(row["false_alarms"]) and row["unchecked_warnings"] == 1
    assert "Only 11 of 12 issue times had a forecast" in verdict(
        replay
    ) and "nothing can be judged" in verdict(replay)
    assert replay.table["forecast_mm"].isna().tolist() == [hour == 3 for hour in range(12)]
    assert "1 of 12 issue times lack an input frame" in replay.notes


@pytest.mark.slow
def test_a_window_with_no_forecast_says_so_and_counts_no_miss(tmp_path):
    windows = "end: 2030-01-01T06:00}\n  - {start: 2030-01-01T08:00, end: 2030-01-01T09:00}"
    case = load(tmp_path, CASE.replace("end: 2030-01-01T11:00}", windows))
    replay = replay_case(case, valley_scene(without=["2030-01-01T08:00", "2030-01-01T09:00"]), Warns())
    assert verdict(replay, 0).startswith("Issued 2030-01-01 00:00 to 06:00 UTC. No warning.")
    assert "with no warning for it. Misses: 1 of 1" in verdict(replay, 0)
    assert verdict(replay, 1) == (
        "Issued 2030-01-01 08:00 to 09:00 UTC. No forecast could be made, for lack of images. "
        "IMERG reached 15 mm at 2030-01-01 11:20 UTC. No forecast covered it, so it cannot be judged."
    )


def test_a_replay_with_no_forecast_at_all_is_an_error(tmp_path):
    case = load(tmp_path, CASE.replace("T00:00", "T06:00").replace("T11:00", "T06:00"))
    with pytest.raises(MissingFrameError, match="06:00"):
        replay_case(case, valley_scene(without=["2030-01-01T06:00"]), Warns())


@pytest.mark.slow
def test_a_replay_is_kept_and_resumed_until_its_inputs_change(tmp_path):
    text = CASE.replace("T00:00", "T05:00").replace("T11:00", "T07:00")
    case = write_valley(tmp_path, text, kelvin=200)
    stopped = ReplayRun(case, open_case(case), "gpi")
    stopped.advance()
    assert stopped.result().table["outcome"].tolist() == ["false alarm", "pending", "pending"]
    resumed = ReplayRun(case, open_case(case), "gpi")
    assert resumed.resumed == 1 and resumed.finish().table["forecast_mm"].tolist() == pytest.approx([18] * 3)

    next(resumed.store.folder.glob("*.npz")).write_bytes(b"PK cut short")
    assert ReplayRun(case, open_case(case), "gpi").resumed == 2
    assert ReplayRun(case, open_case(case), "persistence").resumed == 0
    assert ReplayRun(load(tmp_path, text.replace("15", "16")), open_case(case), "gpi").resumed == 0
    case = write_valley(tmp_path, text, kelvin=290)
    assert replay_case(case, model="gpi").table["forecast_mm"].tolist() == [0] * 3


@pytest.mark.slow
def test_the_maps_follow_the_issue_time_and_can_hold_one_valid_hour(tmp_path):
    run = ReplayRun(load(tmp_path), valley_scene(), Hedges())
    times = run.case.issue_times
    run.advance(times[7])
    assert replay_layers.approach_layers(run, times)[0].notes[6] == "Still to come"
    run.finish()
    chance, total, fell = (layer.values[:, 5, 5] for layer in replay_layers.approach_layers(run, times))
    table = run.result().table
    np.testing.assert_allclose(
        [chance / 100, total, fell], table[["chance", "forecast_mm", "imerg_mm"]].T, 1e-5
    )

    run = ReplayRun(run.case, run.scene, Warns(8, 9))
    run.finish()
    valid = pd.Timestamp("2030-01-01T11:00")
    forecast, observed = replay_layers.converging_layers(
        run, replay_layers.reaching(times, run.leads, valid), valid
    )
    assert forecast.values[:, 5, 5].tolist() == [0, 0, 0, 3, 3, 0] and (observed.values == 10).all()
    assert [forecast.notes[0], forecast.notes[-1]] == ["made 6 h ahead", "made 1 h ahead"]


@pytest.mark.slow
def test_the_page_shows_each_place_its_verdict_and_the_published_figures(tmp_path):
    case = write_valley(tmp_path, CASE + "published: {label: A <b>gauge</b>, rain_mm: 48.25, source: Ours}")
    page = Replay(State(Catalogue([case], [Hedges()])))
    assert "No 10.8 0.0 to 18.0 60% right warning 22.5" in text_of(page.maps)
    assert "False alarms: 3 of 9 warnings" in text_of(page.verdicts)
    assert "A &lt;b&gt;gauge&lt;/b&gt; 48.25 Ours" in text_of(page.verdicts)
    assert all(words in text_of(page.charts) for words in ("Chance of 15 mm", "Hit", "False alarm"))
    page.state.valid = "2030-01-01T11:00"
    assert titles_of(page) == ["Forecast for 11:00 UTC", "Observed rain at 11:00 UTC"]


def test_files_with_no_case_cannot_be_replayed_and_the_page_says_why():
    assert "A replay needs a case" in text_of(Replay(State(Catalogue([valley_scene()], ["gpi"]))).maps)
