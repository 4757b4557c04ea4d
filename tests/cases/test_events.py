"""Each passing of the threshold is judged by itself; and the clock, the basins and the levels of a replay."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from stored_samples import STORED
from valley import CASE, Hedges, Warns, load, valley_scene, write_valley

import npm
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.support.errors import InputError
from workbench.cases import ReplayRun, load_case, replay_case, replay_layers
from workbench.cases.data import requests_of
from workbench.cases.own_model import with_models
from workbench.study import CaseStudy

TWO_DAYS = CASE.replace("end: 2030-01-01T11:00", "end: 2030-01-02T11:00")


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("NOWCAST_CACHE", str(tmp_path / "cache"))


def storms_at(*starts, without=(), minutes=30):
    """Means of 10 mm/h for two hours from each of `starts`, so 15 mm after an hour and a half."""
    times = pd.date_range("2029-12-31T19:00", "2030-01-02T18:00", freq=f"{minutes}min")
    coords, cells = {"time": times, **Grid(10.05, 0.05, 0.1, 0.1, 10, 10).coords()}, np.ones((10, 10), "f4")
    wet = sum((times >= start) & (times < pd.Timestamp(start) + pd.Timedelta("2h")) for start in starts)
    rain = np.multiply.outer(10.0 * wet, cells)
    images = xr.Dataset(
        {"ir105": (("time", "y", "x"), 290 + 0 * rain, {"units": "K"})}, coords, {"check_images": 0}
    )
    imerg = xr.Dataset({"rain": (("time", "y", "x"), rain, {"units": "mm/h"})}, coords)
    imerg = imerg.assign_coords(period=pd.Timedelta(minutes=minutes)).drop_sel(time=pd.to_datetime(without))
    return xr.DataTree.from_dict({"images": images, "imerg": imerg})


@pytest.mark.slow
def test_each_of_two_storms_has_its_own_verdict_in_local_time_too(tmp_path):
    case = load(tmp_path, TWO_DAYS + "time_zone: Asia/Tokyo")
    replay = replay_case(case, storms_at("2030-01-01T10:00", "2030-01-02T02:00"), Warns(23))
    assert replay.events["outcome"].tolist() == ["missed", "warned"]
    assert (
        "IMERG reached 15 mm at 2030-01-01 11:30 UTC (20:30 local), with no warning for it. "
        "IMERG reached 15 mm at 2030-01-02 03:30 UTC (12:30 local): 4.0 h of notice, "
        "from 2030-01-01 23:30 UTC (2 Jan 08:30 local)."
    ) in replay.verdicts()[0][1]
    assert replay.tables()["events.csv"]["threshold_reached_local"][1] == "2030-01-02T12:30+09:00"
    assert pd.isna(
        replay.warnings["notice_hours"].item()
    )  # of the first storm, and not of the second's warning


@pytest.mark.slow
@pytest.mark.parametrize(
    ("missing", "outcome", "words"),
    [
        ("2030-01-01T12:00", "warned", "at 2030-01-01 11:30 UTC: 3.0 h of notice"),
        ("2030-01-01T08:30", "cannot be judged", "has a gap before then, so the notice cannot be judged"),
        ("2030-01-01T10:30", "cannot be judged", "by 2030-01-01 12:00 UTC"),
    ],
)
def test_a_gap_in_the_truth_never_turns_a_warning_into_a_miss(missing, outcome, words, tmp_path):
    replay = replay_case(load(tmp_path), storms_at("2030-01-01T10:00", without=[missing]), Warns(8))
    assert replay.events["outcome"].tolist() == [outcome] and words in replay.verdicts()[0][1]
    assert replay.table["outcome"][8] == "hit"


@pytest.mark.slow
def test_the_levels_are_what_a_replay_at_each_of_them_gives(tmp_path):
    def replay_at(level):
        return replay_case(load(tmp_path, f"{CASE}warning_chance: {level}"), valley_scene(), Hedges())

    levels = replay_at(0.35).levels.set_index("level")
    assert levels.index[levels["is_present"]].tolist() == [0.35]
    assert levels.loc[0.35, ["hits", "false_alarms", "misses"]].tolist() == [6, 2, 0]
    (window,) = replay_at(0.8).warnings.to_dict("records")
    assert levels.loc[0.8, ["hits", "false_alarms", "misses", "median_notice_hours"]].tolist() == [
        window[name] for name in ("hits", "false_alarms", "misses", "notice_hours")
    ]
    assert replay_case(load(tmp_path), valley_scene(), Warns(8)).levels.empty


@pytest.mark.slow
def test_a_case_takes_its_basins_from_a_file_and_keeps_a_town_of_the_same_name(tmp_path):
    def write_basin(*edges):
        shape = shapely.geometry.mapping(shapely.box(*edges))
        features = [{"type": "Feature", "properties": {"name": "No"}, "geometry": shape}]
        (tmp_path / "basins.geojson").write_text(
            json.dumps({"type": "FeatureCollection", "features": features})
        )

    write_basin(10.1, 0.1, 10.4, 0.4)
    replay = replay_case(load(tmp_path, CASE + "areas: basins.geojson"), valley_scene(), Warns(8))
    assert replay.events[["place", "outcome"]].to_numpy().tolist() == [["No", "warned"], ["No (2)", "warned"]]
    write_basin(40, 0, 41, 1)
    with pytest.raises(InputError, match="No lies outside the case's box"):
        load(tmp_path, CASE + "areas: basins.geojson")


class Quick(Warns):
    """Its rate is the number of the lead."""

    needs = Needs(step_minutes=10, frames=3, required=3, max_leads=12)

    def forecast(self, past, leads):
        rain = np.multiply.outer(np.arange(1, len(leads) + 1), np.ones(past["ir105"].shape[1:], "f4"))
        return xr.Dataset({"rain": (("lead", "y", "x"), rain)})


@pytest.mark.slow
def test_a_model_with_ten_minute_steps_is_replayed_at_every_lead(tmp_path):
    text = CASE.replace("start: 2030-01-01T00:00", "every_minutes: 20, start: 2030-01-01T06:00")
    run = ReplayRun(load(tmp_path, text), storms_at("2030-01-01T10:00", minutes=10), Quick())
    assert "15 mm in 2 hours" in run.finish().rule and len(run.case.issue_times) == 16
    valid = pd.Timestamp("2030-01-01T08:10")
    times = replay_layers.reaching(run.case.issue_times, run.leads, valid)
    rain, _ = replay_layers.converging_layers(run, times, valid)
    assert rain.values[:, 0, 0].tolist() == [11, 9, 7, 5, 3, 1] and rain.notes[-1] == "made 10 min ahead"


@pytest.mark.slow
def test_a_case_sets_its_warning_period_and_downloads_what_its_model_needs(tmp_path):
    case = load(tmp_path, CASE + "warning_hours: 12")
    replay = replay_case(case, storms_at("2030-01-01T10:00"), Warns(1))
    assert (
        replay.table.loc[1, ["forecast_mm", "imerg_mm"]].tolist() == [36, 20] and "in 12 hours" in replay.rule
    )
    with pytest.raises(npm.NowcastError, match="trained up to"):
        replay_case(case, valley_scene(), Quick())
    with pytest.raises(InputError, match="not one of the model's leads"):
        replay_case(case.over(2.5), valley_scene(), Warns())
    fetched = load(tmp_path, CASE.replace("files: [rain.nc]", "images: meteosat") + "warning_hours: 12")
    ((_, request),) = requests_of(with_models(fetched, [Quick.needs]))
    assert (request["step_minutes"], f"{request['end']:%H:%M}") == (10, "23:00")


@pytest.mark.slow
def test_an_image_that_is_missing_before_the_cases_time_loses_only_its_own_forecasts(tmp_path, capsys):
    case = write_valley(tmp_path, without=["2030-01-01T05:00"])
    study = CaseStudy(case, model="advection")
    assert f"{study.issued:%H:%M}" == "04:00" and "lacks an image" in capsys.readouterr().err
    assert pd.read_csv(study.save(tmp_path / "out") / "replay.csv")["forecast_mm"].count() == 9


def test_a_stored_case_of_format_3_opens_whole(tmp_path):
    shutil.unpack_archive(STORED / "cases" / "format-3.zip", tmp_path)
    case = load_case(tmp_path / "case.yaml")
    assert [mark.name for mark in case.marks] == ["Open sea", "Invented"]
    assert (len(case.issue_times), case.period) == (3, pd.Timedelta("3h"))
