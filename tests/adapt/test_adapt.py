"""`nowcast adapt` from end to end, on a few simulated hours that a loopback server holds in the providers' formats.

benchmarks/adapting.py does the same with whole years, and measures what the model learns.
"""

import gzip
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import servers
import tiny
import xarray as xr
from huggingface_hub import ModelCard
from weather_runs import write_gfs_run
from years import SimulatedYears

import npm
from npm.adapt import adapt, plan
from npm.adapt.days import with_role
from npm.geo.grid import Grid

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_checks")]

BOX = (-98, 30, -97, 31)
ALL_BUT_JULY = ["2023-01-01..2023-06-30", "2023-08-01..2023-12-31"]
HOURS = 8  # of each day are on the server: the six before a scored forecast, and its two leads
RECIPE = """
extends: adapt
sampling: {crop: 32, batch: 2}
fine_tune: {steps: 6, warmup: 2}
precision: float32
save_every: 2
"""


@pytest.fixture(scope="module")
def choices(tmp_path_factory):
    """One day of each role in July, and a tiny model to start from."""
    folder = tmp_path_factory.mktemp("start")
    (folder / "recipe.yaml").write_text(RECIPE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("npm.training.survey.MAX_WINDOWS", 12)
        patch.setattr("npm.training.run.VALIDATION_CELLS", 4000)
        recipe = tiny.starter(2, model={"past": 2, "leads": 2})
        parent = npm.train(recipe, tiny.simulated_days(2), folder / "parent", progress=None)
    return {
        "days_per_month": 3,
        "leave_out": ALL_BUT_JULY,
        "start_from": parent,
        "recipe": folder / "recipe.yaml",
    }


@pytest.fixture
def server(tmp_path, monkeypatch):
    servers.fresh_cache(monkeypatch, tmp_path)
    with servers.serving(monkeypatch) as running:
        yield running


def publish(server, folder, planned):
    weather = SimulatedYears(server, folder / "server", planned.images.box, planned.years)
    for day in planned.days:
        weather.publish([service.name for service in planned.services], planned.times(day)[:HOURS])
    return weather


def command(choices, *more):
    left_out = [part for period in choices["leave_out"] for part in ("--leave-out", period)]
    region = [
        "--bbox",
        ",".join(map(str, BOX)),
        "--years",
        2023,
        "--days-per-month",
        choices["days_per_month"],
    ]
    training = ["--from", choices["start_from"], "--recipe", choices["recipe"]]
    return list(map(str, ["adapt", *region, *left_out, *training, *more]))


def test_one_command_goes_from_goes_and_mrms_to_a_model_and_its_report(
    server, choices, tmp_path, nowcast_here
):
    planned, model = plan(BOX, 2023, **choices), tmp_path / "model"
    weather = publish(server, tmp_path, planned)
    said = nowcast_here(*command(choices, "-o", model))

    assert not any(login for _, login in server.requests) and not list(tmp_path.glob("cache/downloads/*/*/*"))
    kept = {path.name for path in model.iterdir() if not path.name.startswith(".")}
    assert kept == {
        "README.md",
        "changes.csv",
        "model.json",
        "model.safetensors",
        "sample",
        "scores.nc",
        "training",
    }
    sample, noon = npm.open_scene(model / "sample"), planned.times(planned.days[0])[1]
    for stored, planted, within in (("images/wv063",) * 2 + (1.0,), ("radar/rain", "imerg/rain", 0.1)):
        error = sample[stored].sel(time=noon).values - weather.scene[planted].sel(time=noon).values
        assert abs(error).mean() < within

    card, (test_day,) = npm.load_model(model).card, with_role(planned.days, "test")
    assert card.architecture.channels == ("ir105", "wv063", "wv073") and card.calibration
    assert card.regions[-1].test_days == [test_day.date]
    assert card.regions[-1].days == [day.date for day in planned.days if day != test_day]
    scores = xr.load_dataset(model / "scores.nc", decode_timedelta=True)
    assert scores["model_checksum"].values.tolist() == [card.parent, card.checksum]
    assert scores.attrs["days"] == str(test_day.date) and not scores["overlaps_training"].any()
    assert (
        "no better" in said and "no better" in (model / "README.md").read_text()
    )  # one forecast proves nothing
    readme = ModelCard.load(model / "README.md")
    assert readme.data.license == "apache-2.0" and str(tmp_path.parent) not in readme.content
    assert set(pd.read_csv(model / "changes.csv")["month"]) == {"all", "Jul"}
    assert npm.forecast(sample, noon, model, hours=2)["rain"].notnull().any()
    with pytest.raises(npm.NowcastError, match="finished model"):
        nowcast_here(*command(choices, "-o", model))


def test_on_finer_cells_a_new_model_is_trained_and_compared_with_the_old(
    server, choices, tmp_path, nowcast_here
):
    publish(server, tmp_path, plan(BOX, 2023, **choices))
    said = nowcast_here(*command(choices, "--resolution", 0.05, "-o", tmp_path / "model"))
    card, old = npm.load_model(tmp_path / "model").card, npm.load_model(choices["start_from"]).card
    assert (card.architecture.resolution, card.architecture.wind_pooling, card.parent) == (0.05, 2, "")
    assert "6 steps of a new model at 0.05 degree" in said
    assert "Training from random weights" in (tmp_path / "model/README.md").read_text()
    scores = xr.load_dataset(tmp_path / "model/scores.nc", decode_timedelta=True)
    assert scores["model_checksum"].values.tolist() == [old.checksum, card.checksum]
    tuning = plan(BOX, 2023, **{**choices, "start_from": tmp_path / "model", "leave_out": []})
    assert (tuning.is_new_model, tuning.recipe.model.resolution, tuning.recipe.sampling.crop) == (
        False,
        0.05,
        64,
    )


def test_it_downloads_gfs_for_a_model_that_takes_global_rain(server, choices, tmp_path, nowcast_here):
    planned, model = plan(BOX, 2023, images="mergir", global_rain=True, **choices), tmp_path / "model"
    assert "Forecast  gfs: 648 files" in str(planned)  # on each of 3 days, 8 runs of 24 + 2 + 1 hours
    publish(server, tmp_path, replace(planned, global_model=None))
    grid, starts = Grid.covering(planned.images.box.widened(1), 1.0), []
    for day in planned.days:  # the run of 06:00 is missing, and that of midnight ends at 16:00
        starts.append(pd.Timestamp(day.date))
        rates = np.broadcast_to(np.arange(16.0)[:, None, None] / 4, (16, *grid.shape))
        write_gfs_run(tmp_path / "bucket", starts[-1], rates, grid, server)
    nowcast_here(*command(choices, "--images", "mergir", "--global-rain", "-o", model))

    card, sample = npm.load_model(model).card, npm.open_scene(model / "sample")
    assert card.global_models == ["GFS"] and "learnt from GFS" in (model / "README.md").read_text()
    assert list(sample["global_rain"].indexes["time"]) == starts
    np.testing.assert_allclose(sample["global_rain/hour_13"], 3.25, atol=0.01)
    assert (
        "GFS, from the run of" in npm.forecast(sample, starts[0] + pd.Timedelta("12h"), model).attrs["limits"]
    )
    again = {**choices, "start_from": model, "leave_out": []}
    assert plan(BOX, 2023, **again).global_model and not plan(BOX, 2023, **choices).global_model


def kill_while_it_downloads(server, arguments, model):
    """Once its first day is prepared, and it has asked for part of the second."""
    program = [sys.executable, "-m", "workbench.cli", *arguments]
    with subprocess.Popen(program, stdout=subprocess.DEVNULL) as process:
        try:
            while not (any(model.glob("sample/*")) and any(model.glob("unfinished/downloads/*/mergir"))):
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.kill()


def stop_at(monkeypatch, target, calls, run):
    """Run until `target` has been called `calls` times, and stop there as Ctrl-C would."""
    module, _, name = target.rpartition(".")
    real, made = getattr(sys.modules[module], name), []

    def stopping(*arguments, **options):
        made.append(real(*arguments, **options))
        if len(made) == calls:
            raise KeyboardInterrupt
        return made[-1]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(target, stopping)
        run()


def test_a_run_that_is_stopped_at_every_step_ends_with_the_same_weights(
    server, choices, tmp_path, monkeypatch, caplog
):
    choices = {**choices, "images": "mergir", "truth": "imerg-final"}
    publish(server, tmp_path, plan(BOX, 2023, **choices))
    unbroken, model, said = tmp_path / "unbroken", tmp_path / "model", []
    days_on_disk = []

    def watch_disk(done, total):
        days_on_disk.append(len(list(unbroken.glob("unfinished/downloads/*"))))

    expected = adapt(BOX, 2023, unbroken, progress=watch_disk, **choices)
    assert max(days_on_disk) == 0  # each day's downloads are gone before the next is begun

    def resume(**changed):
        return adapt(BOX, 2023, model, progress=None, announce=said.append, **{**choices, **changed})

    sources = ("--images", "mergir", "--truth", "imerg-final")
    kill_while_it_downloads(server, command(choices, *sources, "-o", model), model)
    with pytest.raises(npm.NowcastError, match="differs in its recipe"):
        resume(steps=7)
    stop_at(monkeypatch, "npm.adapt.gather.prepare", 1, resume)
    stop_at(monkeypatch, "npm.training.checkpoint.save_checkpoint", 2, resume)
    assert "1 of 3 days are already prepared." in said
    servers.point_at(monkeypatch, servers.closed_port(), keys=False)  # the rest needs no network and no key
    stop_at(monkeypatch, "npm.training.plans.survey", 1, resume)
    assert "had done 4 steps" in caplog.text
    stop_at(monkeypatch, "npm.verification.run.build_scores", 1, resume)
    stop_at(monkeypatch, "npm.adapt.run.write_csv", 1, resume)
    assert not (model / "model.json").exists()
    found = resume()

    assert (model / "model.safetensors").read_bytes() == (unbroken / "model.safetensors").read_bytes()
    assert npm.load_model(model).card.calibration == npm.load_model(unbroken).card.calibration
    pd.testing.assert_frame_equal(found.changes, expected.changes)
    assert not (model / "unfinished").exists()

    before = npm.load_model(model).card.checksum
    resume(steps=3, overwrite=True)  # from the prepared days, so still with no network
    assert npm.load_model(model).card.checksum != before


def test_a_day_that_cannot_be_had_is_named_and_an_outage_loses_nothing(server, choices, tmp_path):
    choices = {**choices, "images": "mergir", "days_per_month": 4}
    planned, model = plan(BOX, 2023, **choices), tmp_path / "model"
    with pytest.raises(npm.NowcastError, match="mrms has no file"):
        adapt(BOX, 2023, model, progress=None, **choices)
    assert not any("merg" in address.lower() for address, _ in server.requests)  # no truth, so no images

    publish(server, tmp_path, planned)
    lost = with_role(planned.days, "training")[0].date
    damaged = next((tmp_path / "server").glob(f"MRMS*{lost:%Y%m%d}-15*"))
    message = gzip.decompress(damaged.read_bytes())
    damaged.write_bytes(gzip.compress(message[:200] + bytes(len(message) - 204) + message[-4:]))
    server.fail(f"merg_{planned.days[-1].date:%Y%m%d}", *[503] * 100)
    with pytest.raises(npm.NowcastError, match="503"):
        adapt(BOX, 2023, model, progress=None, **choices)
    server.fail(f"merg_{planned.days[-1].date:%Y%m%d}")
    adapt(BOX, 2023, model, progress=None, **choices)
    assert f"- {lost}: " in (model / "README.md").read_text() and len(list(model.glob("sample/*"))) == 3
    assert lost not in npm.load_model(model).card.regions[-1].days


def test_the_users_own_radar_on_a_cluster_and_its_correction(server, choices, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    radar = npm.simulate("2023-07-09", 24 * 14, bbox=(-101, 27, -94, 34), step_minutes=60, resolution=0.5)
    radar = radar["radar"].to_dataset().rename(rain="qpe").drop_vars("crs").drop_encoding().load()
    radar["qpe"].attrs = {"units": "mm/h"}
    radar.rename(y="lat", x="lon").to_netcdf(path := tmp_path / "radar.nc")
    choices = {**choices, "images": "mergir", "truth": path, "variables": {"radar": "qpe"}}
    planned, model, said = plan(BOX, 2023, **choices), tmp_path / "model", []
    assert all(9 <= day.date.day <= 21 for day in planned.days)
    publish(server, tmp_path, planned)

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", protocol="tcp://", **options) as cluster:

        def run():
            adapt(
                BOX,
                2023,
                model,
                scheduler=cluster.scheduler_address,
                progress=None,
                announce=said.append,
                **choices,
            )

        stop_at(monkeypatch, "npm.adapt.run.write_csv", 1, run)
        assert cluster.scheduler.n_tasks > len(planned.days)
        doubled = radar.assign(qpe=radar["qpe"].copy(data=2 * radar["qpe"].values))
        doubled.rename(y="lat", x="lon").to_netcdf(tmp_path / "corrected.nc")
        shutil.move(tmp_path / "corrected.nc", path)
        run()
    assert any("have changed" in line for line in said) and len(list(model.glob("sample/*"))) == 3
    stored = npm.open_scene(model / "sample")["radar/rain"]
    assert float(stored.max()) == pytest.approx(float(doubled["qpe"].sel(time=stored["time"]).max())) != 0
