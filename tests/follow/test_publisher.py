"""The products of `nowcast follow`, in Python and as a command."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
import rasterio
import shapely
from cap_files import alerts_in
from incoming import HOUR, MINUTE, PLACES, Reads, at, status_in
from stored_samples import STORED
from typer.testing import CliRunner

import npm
from npm.csv_files import write_csv
from npm.follow import AlertOptions, FolderFeed, Publisher, WarningLevel, post
from npm.follow.published import PublishedForecasts
from npm.geo.shapes import write_geojson
from npm.support.errors import InputError, OutputError
from npm.support.kept import BusyError
from npm.totals import totals_table
from workbench.cli import app


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def publisher(arrive, out):
    return lambda **options: Publisher(
        FolderFeed(arrive.folder), out, Reads(), places=PLACES, warn=WarningLevel(30), **options
    )


def look(publisher):
    with publisher:
        publisher.update()
        publisher.score()


@pytest.mark.slow
def test_each_product_is_of_the_newest_forecast(arrive, publisher, out, tmp_path):
    arrive(4)
    look(publisher())
    arrive(5, cold=50, rain=True)
    look(publisher(briefing=lambda forecast, path: path.write_text(str(forecast["init_time"].values))))
    forecast = npm.open_forecast(out / "latest.nc")
    assert forecast["init_time"] == at(5) and (out / "briefing.html").read_text().startswith("2030-01-01T05")
    with rasterio.open(out / "total.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and file.tags(6)["lead_hours"] == "6"
        assert file.read(6) == pytest.approx(forecast["total"].values[-1, ::-1])
    write_csv(totals_table(forecast, PLACES, exceed=[30]), tmp_path / "totals.csv")
    assert (out / "totals.csv").read_text() == (tmp_path / "totals.csv").read_text()
    beyond = pd.read_csv(out / "totals.csv").query("name == 'Beyond'")
    assert len(beyond) == 6 and beyond["rain_mm"].isna().all()
    (warned,) = json.loads((out / "warned.geojson").read_text())["features"]
    assert (warned["properties"]["name"], warned["properties"]["chance"]) == ("Valley", 0.5)
    assert shapely.geometry.shape(warned["geometry"]).equals(PLACES[0].shape)
    status = status_in(out)
    assert (status["condition"], status["issue_time"], status["age_minutes"]) == (
        "current",
        "2030-01-01T05:00:00Z",
        10,
    )
    assert status["valid_until"] == "2030-01-01T06:40:00Z" and status["warnings"][0]["name"] == "Valley"
    assert pd.read_csv(out / "scores.csv")["issued"].unique().tolist() == ["2030-01-01 04:00:00"]


@pytest.mark.slow
def test_a_file_that_is_lost_comes_back_and_no_alert_is_repeated(arrive, publisher, out):
    arrive(5, cold=50)
    look(publisher())
    table = (out / "totals.csv").read_text()
    for lost in ("totals.csv", "forecasts/*/totals.csv", "alerts/feed.atom", "alerts/.last*", "status.json"):
        next(out.glob(lost)).unlink()
        look(publisher())
        assert list(out.glob(lost)) and (out / "totals.csv").read_text() == table
    (out / "status.json").write_text("{")
    look(publisher())
    assert len(alerts_in(out / "alerts")) == 1 and status_in(out)["condition"] == "current"


@pytest.mark.slow
def test_a_fault_keeps_its_start_from_run_to_run_even_if_the_cache_is_lost(
    arrive, publisher, out, clock, tmp_path
):
    arrive(5)
    look(publisher())
    arrive.folder.rename(tmp_path / "away")
    shutil.rmtree(tmp_path / "cache")
    for hour, condition in ((6, "failing"), (9, "stale")):
        clock(at(hour))
        look(publisher())
        status = status_in(out)
        assert (status["condition"], status["issue_time"]) == (condition, "2030-01-01T05:00:00Z")
        assert status["fault"]["since"] == "2030-01-01T06:00:00Z" and "no file or folder" in status["message"]
    assert status["valid_until"] == status["checked"]


@pytest.mark.slow
def test_a_full_disk_leaves_the_last_products_whole_and_the_status_true(arrive, publisher, out, monkeypatch):
    def copy_until_full(source, target):
        if target.suffix == ".csv":
            raise OSError(28, "No space left on device")
        return copy(source, target)

    copy = shutil.copy2
    with publisher() as running:
        arrive(5)
        running.update()
        arrive(6, cold=90)
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "copy2", copy_until_full)
            running.update()
        status = status_in(out)
        assert status["issue_time"] == "2030-01-01T05:00:00Z" and "No space" in status["fault"]["message"]
        assert npm.open_forecast(out / "latest.nc")["init_time"] == at(5) and not running.has_written_all
        running.update()
    assert status_in(out)["condition"] == "current" and len(alerts_in(out / "alerts")) == 1


@pytest.mark.slow
def test_a_briefing_comes_after_the_alerts_and_one_that_fails_costs_only_itself(arrive, publisher, out):
    alerts_before = []

    def briefing(forecast, path):
        alerts_before.append(len(status_in(out)["warnings"]))
        if forecast["init_time"] == at(6):
            raise InputError("Too many places.")
        path.write_text("A briefing")

    for hour in (5, 5, 6):
        arrive(hour, cold=50)
        look(publisher(briefing=briefing))
    assert alerts_before == [1, 1] and not (out / "briefing.html").exists()
    assert status_in(out)["condition"] == "current" and "no briefing. Too many" in status_in(out)["message"]


def test_it_will_not_write_among_its_inputs_or_over_other_work(arrive, publisher, out, tmp_path):
    for watched in (tmp_path, tmp_path / "*", tmp_path / "**/*.nc", out / "*.tif"):
        with pytest.raises(OutputError, match="lies within the input"):
            Publisher(FolderFeed(watched), out, Reads())
    Publisher(FolderFeed(tmp_path / "*.nc"), out, Reads())
    out.mkdir()
    for name, error in (("totals.csv", OutputError), ("status.json", InputError)):
        (out / name).write_text("{}")
        with pytest.raises(error, match=name):
            look(publisher())
        assert (out / name).read_text() == "{}"
        (out / name).unlink()
    with publisher(), pytest.raises(BusyError):
        look(publisher())


@pytest.mark.slow
def test_a_reader_sees_the_forecast_the_warnings_and_a_writer_that_has_died(arrive, publisher, out, clock):
    arrive(4, cold=50)
    look(publisher())
    arrive(5, cold=50, rain=True)
    with publisher() as running:
        running.start(60)
        wait_until(
            lambda: (out / "scores.csv").exists() and status_in(out)["issue_time"].endswith("05:00:00Z")
        )
        running.update()
        reader = PublishedForecasts(out)
        reader.update()
        reader.score()
        assert reader.status == running.status and reader.bulletin.key == running.bulletin.key
        assert reader.standing.scores["hits"].tolist() == running.standing.scores["hits"].tolist()
        assert (
            status_in(out)["valid_until"] == "2030-01-01T05:16:00Z" and reader.warnings[0]["name"] == "Valley"
        )
        clock(at(5) + 17 * MINUTE)
        assert reader.status.condition == "failing" and "has stopped" in reader.status.fault.message
        clock(at(10))
        assert reader.warnings == []
    assert status_in(out)["condition"] == "stopped"


def test_a_stored_folder_of_format_1_is_taken_up_with_its_warning_and_its_template(arrive, publisher, out):
    shutil.unpack_archive(STORED / "follow/format-1.zip", out)
    assert PublishedForecasts(out).status.issued == at(5)
    arrive(6)
    look(publisher(alerts=AlertOptions(templates=[out / "words.yaml"])))
    alert, cancel = alerts_in(out / "alerts")
    assert alert["identifier"] in cancel["references"] and cancel["headline"] == "Simulated: over in Valley"


def wait_until(is_so, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def receiver(monkeypatch):
    """An address on loopback that answers with its `replies`, then 204, and only while `is_open` is set."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.is_open.wait()
            status = server.replies.pop(0) if server.replies else 204
            server.bodies += [body] * (status == 204)
            self.send_response(status)
            self.send_header("Location", server.url)
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(post, "FIRST_PAUSE", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/s3cr3t"
        server.replies, server.bodies, server.is_open = [], [], threading.Event()
        server.is_open.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.is_open.set()
        server.shutdown()


def posted(receiver):
    return [alert["type"] for body in receiver.bodies for alert in body["alerts"]]


@pytest.mark.slow
def test_a_post_that_hangs_or_fails_holds_up_no_forecast_and_is_tried_again(arrive, publisher, out, receiver):
    receiver.is_open.clear()
    receiver.replies += [503, 302, 404]
    with publisher(post=receiver.url) as running:
        for hour, cold in ((5, 50), (6, 0)):
            arrive(hour, cold=cold)
            running.update()
        assert status_in(out)["issue_time"] == "2030-01-01T06:00:00Z" and not receiver.bodies
        receiver.is_open.set()
        wait_until(lambda: posted(receiver) == ["Alert", "Cancel"])
    assert receiver.bodies[-1]["status"]["issue_time"] == "2030-01-01T06:00:00Z"
    assert receiver.bodies[-1]["alerts"][-1]["cap"] == alerts_in(out / "alerts")[-1].path.read_text()


@pytest.mark.slow
def test_what_one_run_could_not_post_the_next_posts_once(arrive, publisher, out, receiver, monkeypatch):
    monkeypatch.setattr(post, "FIRST_PAUSE", 60)
    arrive(5, cold=50)
    receiver.replies.append(401)
    look(publisher(post=receiver.url))
    assert (
        "Posts to 127.0.0.1 have been failing since 2030-01-01 05:10 UTC (HTTP 401)"
        in status_in(out)["message"]
    )
    assert "s3cr3t" not in (out / "status.json").read_text()
    look(publisher(post=receiver.url))
    look(publisher(post=receiver.url))
    assert posted(receiver) == ["Alert"] and len(receiver.bodies) == 1
    with pytest.raises(InputError, match="whole one"):
        publisher(post="hooks.example/s3cr3t")


def test_once_exits_with_3_while_the_forecast_is_absent_or_stale(arrive, out, clock):
    def exit_status():
        arguments = [
            "follow",
            str(arrive.folder),
            "--model",
            "gpi",
            "--once",
            "--no-briefing",
            "-o",
            str(out),
        ]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code

    assert exit_status() == 3 and status_in(out)["condition"] == "waiting"
    arrive(5)
    assert exit_status() == 0
    clock(at(5) + 2 * HOUR)
    assert exit_status() == 3 and status_in(out)["condition"] == "stale"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--warn", "30"], "--areas"),
        (["--status", "actual"], "--warn"),
        (["--warn", "30", "--chance", "30"], "0.3 or 30%"),
        (["--warn", "30", "--chance", "0,3"], "0.3 or as 30%"),
        (["--warn", "-1"], "above 0"),
        (["--keep-days", "0"], "days to keep"),
        (["--source", "gk2a"], "either"),
        (["imagse"], "no file or folder"),
    ],
)
def test_a_mistake_in_the_command_is_refused_before_anything_is_written(
    options, cause, arrive, out, nowcast_here
):
    with pytest.raises(InputError, match=cause):
        nowcast_here("follow", arrive.folder, "--model", "gpi", "--once", "-o", out, *options)
    assert not out.exists()


@pytest.mark.slow
def test_the_command_writes_a_briefing_survives_a_kill_and_stops_cleanly_on_sigterm(arrive, out, tmp_path):
    write_geojson([(place.shape, {"name": place.name}) for place in PLACES], tmp_path / "areas.geojson")
    present = (pd.Timestamp.now("UTC").tz_convert(None).floor("10min") - at(0)) / HOUR
    arrive.image(present, cold=700)
    command = [
        sys.executable,
        "-m",
        "workbench.cli",
        "follow",
        arrive.folder,
        "--model",
        "gpi",
        "--poll",
        "1",
    ]
    command += ["--areas", tmp_path / "areas.geojson", "--warn", "0.05", "-o", out]
    with subprocess.Popen([*command, "--no-briefing"], stdout=subprocess.PIPE, text=True) as killed:
        assert killed.stdout.readline() == "Alert (Draft): Heavy rain possible: Valley\n"
        killed.kill()
    # The kill may leave a bare lock file. For its first minute that is taken for a live writer's.
    for lock in out.rglob("*.partial*-lock"):
        os.utime(lock, (0, 0))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: status_in(out)["briefing_of"] or process.poll())
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0 and process.stdout.read().endswith("Stopped.\n")
    assert status_in(out)["condition"] == "stopped" and "Valley" in (out / "briefing.html").read_text()
    assert len(alerts_in(out / "alerts")) == 1 and not list(out.rglob("*.partial*"))
