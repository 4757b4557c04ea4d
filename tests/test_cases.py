import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from floods import publish
from servers import closed_port, point_at, serving

import npm
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.support.errors import InputError
from workbench.cases import SHIPPED, MissingDataError, is_on_disk, load_case, open_case, replay_case
from workbench.cases.replay import verdict

CASE = """\
title: Our valley
box: [10, 0, 11, 1]
issue_time: 2030-01-01T06:00
windows:
  - {start: 2030-01-01T00:00, end: 2030-01-01T11:00}
sources:
  files: [rain.nc]
delay_minutes: 30
warning_mm: 15
places:
  - {name: "No", latitude: 0.5, longitude: 10.5, radius_km: 10}
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    point_at(monkeypatch, closed_port(), keys=False)
    monkeypatch.setenv("NOWCAST_DATA", "")
    monkeypatch.setenv("NOWCAST_CACHE", str(tmp_path / "cache"))


def load(tmp_path, text=CASE):
    (tmp_path / "valley.yaml").write_bytes(text.encode())
    return load_case(tmp_path / "valley.yaml")


def valley_scene(truth=True, without=()):
    """10 mm/h from 10:00 to 13:00, ramping over the half hour on either side: 15 mm by 11:15, 35 in all."""
    times = pd.date_range("2029-12-31T19:00", "2030-01-01T17:00", freq="30min")
    coords, cells = {"time": times, **Grid(10.05, 0.05, 0.1, 0.1, 10, 10).coords()}, np.ones((10, 10), "f4")
    rain = np.multiply.outer(10.0 * ((times >= "2030-01-01T10:00") & (times <= "2030-01-01T13:00")), cells)
    images = xr.Dataset({"ir105": (("time", "y", "x"), 290 + 0 * rain)}, coords).drop_sel(
        time=pd.to_datetime(without)
    )
    fell = {"imerg": xr.Dataset({"rain": (("time", "y", "x"), rain)}, coords)} if truth else {}
    return xr.DataTree.from_dict({"images": images, **fell})


class Warns:
    """18 mm from the given hours, and nothing from others."""

    needs = Needs(frames=1, required=1)

    def __init__(self, *hours):
        self.hours = hours

    def forecast(self, past, leads):
        rate = 3.0 * (past.indexes["time"][-1].hour in self.hours)
        return xr.Dataset({"rain": (("lead", "y", "x"), np.full((len(leads), 10, 10), rate, "f4"))})


def test_a_replay_gives_notice_after_the_delay_and_counts_false_alarms_and_misses(tmp_path):
    replay = replay_case(load(tmp_path), valley_scene(), Warns(1, 2, 8, 9))
    (row,) = (row for _, row in replay.warnings.iterrows())
    assert replay.table["imerg_mm"].tolist() == pytest.approx(
        [0, 0, 0, 0, 2.5, 12.5, 22.5, 32.5, 35, 35, 32.5, 22.5]
    )
    assert (row["warnings"], row["false_alarms"], row["misses"]) == (4, 2, 4)
    times = [f"{row[key]:%H:%M}" for key in ("first_warning", "first_correct_warning", "threshold_reached")]
    assert times == ["01:30", "08:30", "11:20"]
    assert "2.8 h of notice. False alarms: 2 of 4 warnings." in verdict(row, 15)


def test_a_warning_that_arrives_after_the_threshold_is_called_late(tmp_path):
    assert "0.2 h too late" in verdict(
        replay_case(load(tmp_path), valley_scene(), Warns(11)).warnings.iloc[0], 15
    )


def test_with_no_truth_nothing_is_called_a_false_alarm_and_a_missing_frame_is_not_a_dry_forecast(tmp_path):
    replay = replay_case(load(tmp_path), valley_scene(truth=False, without=["2030-01-01T03:00"]), Warns(1))
    row = replay.warnings.iloc[0]
    assert (
        pd.isna(row["false_alarms"])
        and row["unchecked_warnings"] == 1
        and "cannot be judged" in verdict(row, 15)
    )
    assert replay.table["forecast_mm"].isna().tolist() == [hour == 3 for hour in range(12)]
    assert "1 of 12 issue times lack an input frame" in replay.notes


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CASE.replace("\n", "\r\n"),
        CASE.replace("[10, 0, 11, 1]", "10,0,11,1").replace('"No"', "No").replace("[rain.nc]", "rain.nc"),
        CASE.replace("[10, 0, 11, 1]", "{north: 1, south: 0, west: 10, east: 11}"),
        CASE.replace("2030-01-01T06:00", "2030-01-01 15:00:00+09:00").replace("  - {start", "  {start"),
        "---\n# ours\n" + CASE.replace("15", "1.5e1").replace("30\n", "030\n") + "story:\npublished:\n",
    ],
)
def test_a_case_reads_the_same_however_it_was_typed(text, tmp_path):
    assert load(tmp_path, text) == load(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("2030-01-01T06:00", "01/02/2030 06:00", "issue_time: Cannot read"),
        ("2030-01-01T06:00", "2030-01-02T06:00", "one of the windows"),
        ("end: 2030-01-01T11:00", "end: 2031-01-01", "limit of 2000"),
        ("end: 2030", "end: 2029", "ends before it starts"),
        ("latitude: 0.5, longitude: 10.5", "latitude: 10.5, longitude: 0.5", "outside the box"),
        ("latitude: 0.5", "latitude: 0,5", "no such setting"),
        ("[10, 0, 11, 1]", "[10, 11, 0, 1]", "west,south,east,north"),
        ("warning_mm", "warning", "warning: no such setting"),
        ("delay_minutes: 30", "time_zone: KST", "no time zone"),
        ("delay_minutes: 30", "format_version: 2", "later release"),
        ("[rain.nc]", "[rain.nc]\n  simulated: []", "cannot be mixed"),
    ],
)
def test_a_doubtful_case_is_refused_with_the_cause(old, new, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, CASE.replace(old, new))


def test_a_users_files_are_found_beside_the_case_and_simulated_ones_never_pass_for_real(tmp_path):
    images = valley_scene()["images"].to_dataset()
    images["ir105"].attrs["units"] = "K"
    images.to_netcdf(tmp_path / "rain.nc")
    assert open_case(load(tmp_path))["images"].sizes["time"] == 45
    shutil.copytree(tmp_path, other := tmp_path.with_name(f"{tmp_path.name}-other"))
    images.assign_attrs(simulated=1).to_netcdf(other / "rain.nc")
    with pytest.raises(InputError, match="simulated"):
        open_case(load(other))


@pytest.mark.parametrize("name", [name for name in SHIPPED if name != "simulated"])
def test_a_real_case_with_no_data_and_no_network_names_the_fetch_command(name):
    case = load_case(name)
    assert case.picture and not case.simulated and not is_on_disk(case)
    with pytest.raises(MissingDataError, match=f"nowcast fetch {name}"):
        open_case(case, fetch=True)


def test_south_america_opens_from_the_corpus(data, monkeypatch):
    monkeypatch.setenv("NOWCAST_DATA", str(data))
    case = load_case("south-america-2019")
    assert set(pd.date_range(*case.windows[0].data_span, freq="30min")) <= set(
        open_case(case)["imerg"].indexes["time"]
    )


def test_one_command_fetches_and_replays_with_no_keys_and_then_needs_no_network(
    nowcast, monkeypatch, tmp_path
):
    with serving(monkeypatch, keys=False) as server:
        publish(server, tmp_path / "provider", "north-korea-2024", truth=False)
        result = nowcast("replay", "north-korea-2024", "-o", tmp_path / "out", "--model", "persistence")
    assert result.returncode == 0, result.stderr
    assert all(
        text in result.stdout for text in ("imerg-late is absent", "kma is absent", "27.45", "Sinuiju")
    )
    assert npm.open_forecast(tmp_path / "out" / "forecast.nc").attrs["simulated"] == 0
    scene = open_case("north-korea-2024", fetch=True)
    assert list(scene.children) == ["images"] and "kma is absent" in scene.attrs["notes"]


def test_the_demo_with_no_data_and_no_network_says_so_and_forecasts_simulated_storms(nowcast, tmp_path):
    result = nowcast("demo", "--output", tmp_path, "--no-serve")
    assert "could not be downloaded" in result.stdout and "its storms are not real" in result.stdout
    forecast = npm.open_forecast(tmp_path / "forecast.nc")
    assert forecast.attrs["simulated"] == 1 and (tmp_path / "forecast.png").stat().st_size > 50_000
    fell = open_case("simulated")["imerg"]["rain"].sel(time=forecast["valid_time"][0].values).values >= 1
    said = forecast["rain"].values[0] >= 1
    assert (said & fell).sum() / (said | fell).sum() > 0.5
