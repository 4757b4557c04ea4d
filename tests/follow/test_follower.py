"""Following a folder through a bad night."""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from browsing import wait_until
from incoming import MINUTE, Echo, Reads, at, said, updated
from valley import Warns
from weather_runs import write_cf_run

import npm
from npm.follow import FolderFeed, Follower
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.readers import probe
from npm.verification.one_case import pooled


def rain_rate(follower):
    return float(follower.bulletin.forecast["rain"].mean())


@pytest.mark.slow
def test_a_folder_is_followed_past_a_half_written_file_and_a_half_arrived_image(arrive):
    class TwoFrames(Warns):
        needs = Needs(frames=2, required=2)

    folder = arrive(4)
    follower = Follower(FolderFeed([folder]), TwoFrames())
    assert updated(follower) is None and "No ir105 image at 2030-01-01 03:00" in follower.fault.message
    arrive(5)
    assert updated(follower).hour == 5 and follower.fault is None
    first = follower.bulletin
    (folder / "image-6.nc").write_bytes((folder / "image-5.nc").read_bytes()[:900])
    assert updated(follower).hour == 5 and "unreadable: image-6.nc" in said(follower)
    arrive(6, rows=7)
    follower.update()
    assert follower.bulletin is first and follower.fault is None
    arrive(6)
    assert updated(follower).hour == 6 and follower.bulletin.forecast["rain"].notnull().all()
    assert len(list(folder.iterdir())) == 3


@pytest.mark.slow
def test_the_last_day_is_scored_as_truth_arrives_and_outlasts_the_server(arrive):
    """It rains at 10:00, 11:00 and 12:00. The forecast of 08:00 is wet throughout, and the others are dry."""
    follower = Follower(FolderFeed([arrive(8)]), Warns(8))
    follower.update()
    follower.score()
    assert "no observed rain" in follower.standing.fault
    for hour in (9, 10, 11):
        folder = arrive(hour, rain=True)
        follower.update()
        follower.score()
    again = Follower(FolderFeed([folder]), Warns(8))
    again.update()
    again.score()
    for standing in (follower.standing, again.standing):
        at_1 = standing.scores[standing.scores["threshold"] == 1]
        assert at_1[["hits", "false_alarms", "misses"]].sum().tolist() == [200, 100, 300]
        assert (standing.kept, standing.fault) == (4, "")
        assert pooled(standing.scores, 1)["csi"].to_dict() == {"Warns": pytest.approx(1 / 3)}


def test_a_restart_with_no_new_image_scores_what_was_kept_without_waiting(arrive):
    folder = arrive(8, rain=True)
    Follower(FolderFeed([folder]), Warns(8)).update()
    again = Follower(FolderFeed([folder]), Warns(8))
    again.start(poll_seconds=3600)
    try:
        wait_until(lambda: again.standing.kept == 1, "the scores")
    finally:
        again.stop()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("needs", "named"),
    [
        ({"frames": 3, "required": 3}, "The missing frame at 2030-01-01 04:00 UTC was interpolated"),
        ({"frames": 3, "bridges": 2}, "The image at 2030-01-01 04:00 UTC was missing"),
    ],
)
def test_a_lost_image_is_named_in_a_current_forecast_and_used_when_it_comes(needs, named, arrive):
    for hour in (1, 2, 3):
        folder = arrive(hour, cold=2)
    follower = Follower(FolderFeed(folder), Reads(**needs))
    follower.update()
    arrive(5, cold=77)
    assert updated(follower) == at(5) and rain_rate(follower) == pytest.approx(0.77 * 6)
    assert said(follower).startswith("Current.") and named in said(follower)
    arrive.image(4)
    assert updated(follower) == at(5) and not follower.status.notes


def test_images_from_the_future_are_named_and_wait_for_their_time(arrive, clock):
    follower = Follower(FolderFeed(arrive(5)), Reads())
    follower.update()
    record = sorted(follower.folder.rglob("2030*.nc"))
    wrong = arrive.image(24 * 365)
    arrive.image(6)
    assert updated(follower) == at(5) and follower.status.condition == "current"
    assert "in the future (up to 2031-01-01 00:00 UTC): image-6.nc, image-8760.nc" in said(follower)
    assert record and sorted(follower.folder.rglob("2030*.nc")) == record
    wrong.unlink()
    clock(at(6))
    assert updated(follower) == at(6) and not follower.status.notes


def test_only_simulated_images_are_followed_when_all_are_in_the_future(arrive, tmp_path):
    arrive.image(5)
    follower = Follower(FolderFeed(arrive.folder), Reads())
    assert updated(follower) is None and "dated in the future" in said(follower)
    npm.simulate(hours=1, bbox=(60, -8, 62, -6))["images"].to_dataset().to_netcdf(tmp_path / "made-up.nc")
    follower = Follower(FolderFeed(tmp_path / "made-up.nc"), "gpi")
    assert updated(follower).year == 2030 and follower.status.condition == "future"


@pytest.mark.slow
def test_a_rewritten_or_withdrawn_image_gives_a_new_forecast_and_a_repeated_one_does_not(arrive):
    arrive(4, cold=20)
    follower = Follower(FolderFeed(arrive(5, cold=100)), Reads())
    follower.update()
    newest = arrive.image(5, cold=10)
    assert updated(follower) == at(5) and rain_rate(follower) == pytest.approx(0.6)
    (kept,) = follower.folder.rglob("2030*.nc")
    assert float(npm.open_forecast(kept)["rain"].mean()) == pytest.approx(0.6, abs=0.05)
    bulletin, copy = follower.bulletin, arrive.image(5, cold=10, name="again")
    assert updated(follower) == at(5) and follower.bulletin is bulletin
    newest.unlink()
    copy.unlink()
    assert updated(follower) == at(4) and rain_rate(follower) == pytest.approx(1.2)


def test_radar_that_comes_after_its_image_gives_a_new_forecast(arrive):
    follower = Follower(FolderFeed(arrive(5)), Echo())
    arrive.rain(4, 30)
    assert updated(follower) == at(5) and rain_rate(follower) == 30
    arrive.rain(5, 2)
    assert updated(follower) == at(5) and rain_rate(follower) == 2


def test_rain_that_is_replaced_or_withdrawn_is_scored_again(arrive):
    follower = Follower(FolderFeed(arrive(8)), Warns(8))
    follower.update()
    arrive.clock(at(9) + 10 * MINUTE)

    def hits():
        follower.score()
        scores = follower.standing.scores
        return len(scores) and scores[scores["threshold"] == 1]["hits"].sum()

    arrive.rain(9, 10, rows=3)
    assert hits() == 30
    arrive.rain(9, 10)
    assert hits() == 100
    arrive.rain(9, 10).rename(arrive.folder / ".hidden")
    arrive.rain(8, 10)
    assert hits() == 0


def test_it_waits_for_a_folder_that_is_empty_absent_or_holds_only_a_cut_file(arrive, tmp_path):
    follower = Follower(FolderFeed([arrive.folder, tmp_path / "radar"]), Reads())
    assert updated(follower) is None and "There is no forecast yet" in said(follower)
    (arrive.folder / "cut.nc").write_bytes(b"\x89HDF\r\n\x1a\n")
    assert updated(follower) is None and "unreadable: cut.nc" in said(follower)
    arrive(5)
    assert updated(follower) == at(5) and follower.status.condition == "current"
    assert "There is no file or folder" in said(follower)


def test_a_folder_with_only_a_weather_models_runs_says_what_it_lacks(tmp_path):
    write_cf_run(
        tmp_path / "in/run.nc", "2024-07-26", np.ones((3, 4, 4)), Grid(0, 0, 1, 1, 4, 4), source="GFS"
    )
    follower = Follower(FolderFeed(tmp_path / "in"), Reads())
    assert updated(follower) is None and "no image or observed rain" in said(follower)


def test_damaged_values_behind_a_sound_header_count_as_a_lost_frame(arrive):
    arrive(3)
    path = arrive.image(4)
    xr.load_dataset(path).to_netcdf(path, encoding={"ir105": {"zlib": True}})
    with h5py.File(path) as file:
        start = file["ir105"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(40))
    follower = Follower(FolderFeed(arrive(5)), Reads(frames=3, required=3))
    assert updated(follower) == at(5)
    assert "unreadable: image-4.nc" in said(follower) and "04:00 UTC was interpolated" in said(follower)


def test_a_restart_during_an_outage_has_the_last_forecast_and_calls_it_stale(arrive, clock):
    folder = arrive(5, cold=50)
    Follower(FolderFeed(str(folder)), Reads()).update()
    folder.rename(folder.with_name("unmounted"))
    clock(at(9))
    follower = Follower(FolderFeed(str(folder)), Reads())
    assert (
        updated(follower) == at(5) and rain_rate(follower) == pytest.approx(3, abs=0.05) and follower.is_stale
    )
    assert said(follower).startswith(
        "Stale. The image of 2030-01-01 05:00 UTC is 4.0 hours old. Updates from"
    )
    assert updated(Follower(FolderFeed(folder), Reads(frames=2))) is None  # it is not another model's


def test_a_file_that_hangs_hdf5_is_probed_once(arrive, monkeypatch):
    hung, asked, ask = arrive.image(1), [], probe._HELPER.ask
    monkeypatch.setattr(probe._HELPER, "ask", lambda path: asked.append(path) if path == hung else ask(path))
    for hour in (5, 6):
        follower = Follower(FolderFeed(arrive(hour)), Reads())
        assert updated(follower) == at(hour) and "unreadable: image-1.nc" in said(follower)
    assert asked == [hung]
    arrive.image(1)
    follower.update()
    assert asked == [hung, hung]


@pytest.mark.slow
def test_the_models_own_step_and_leads_are_forecast_kept_and_scored(arrive):
    follower = Follower(FolderFeed(arrive.folder), Reads(step_minutes=20, max_leads=2))
    for hour in (5, 5 + 1 / 3, 5 + 2 / 3):
        arrive(hour, cold=50)
        arrive.rain(hour, 5)
        follower.update()
    follower.score()
    assert follower.status.stale_after == follower.bulletin.issued + 60 * MINUTE
    scored = follower.standing.scores.query("model == 'Reads' and threshold == 1")
    assert follower.standing.kept == 3 and (60 * scored["lead_hours"]).round().tolist() == [20, 40, 20]


@pytest.mark.slow
def test_auto_is_npm_local_once_observed_rain_comes_in_and_follows_late_rain(arrive, storms, clock):
    scene = storms.sel(time=slice(None, "2030-07-15T08:00"))
    issued = scene["images"].indexes["time"][-1]
    clock(issued)
    scene["images"].to_dataset().to_netcdf(arrive.folder / "images.nc")
    follower = Follower(FolderFeed(arrive.folder), "auto")
    follower.update()
    assert follower.bulletin.forecast.attrs["model"] == "npm"
    for last in ("2030-07-15T01:00", "2030-07-15T03:00"):
        earlier = follower.bulletin
        scene["imerg"].to_dataset().sel(time=slice(None, last)).to_netcdf(arrive.folder / "imerg.nc")
        follower.update()
        assert follower.bulletin is not earlier and follower.bulletin.forecast.attrs["model"] == "npm-local"
    fresh = npm.forecast(npm.open_scene(arrive.folder), issued, "npm-local")
    xr.testing.assert_allclose(follower.bulletin.forecast["total"], fresh["total"])


@pytest.mark.slow
def test_following_loads_no_plotting_library():
    code = "import sys, npm.follow; sys.exit(bool({'matplotlib', 'bokeh', 'workbench'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_names_of_release_0_2_are_still_in_workbench_live():
    from workbench import live

    assert (live.Follower, live.FolderFeed, live.ServiceFeed) == (
        Follower,
        FolderFeed,
        npm.follow.ServiceFeed,
    )
