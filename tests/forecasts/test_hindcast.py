"""A period of forecasts, and what reads it."""

import threading

import builders
import numpy as np
import pandas as pd
import pytest
import rasterio
import tiny
import xarray as xr
from packed import assert_same_but_for_packing
from showery import Showery
from typer.testing import CliRunner
from valley import load, valley_scene

import npm
from npm.forecasts import past_frames
from npm.forecasts.stacks import forecast_at
from npm.support.errors import InputError, MissingFrameError, OutputError
from npm.totals import Place, member_table, totals_table
from workbench.cases import replay_case
from workbench.catalogue import Catalogue
from workbench.cli import app
from workbench.state import State

FIRST, LAST = "2030-07-15T06:00", "2030-07-15T08:00"
TIMES = pd.date_range(FIRST, LAST, freq="h")
LOCK = threading.Lock()
BOX = (62, -7, 64, -5.5)
PLACES = [Place.around("gauge", 63.05, -6.05), Place.around("basin", 62.5, -6.5, 30)]


@pytest.fixture(scope="module")
def files(storms, tmp_path_factory):
    return tiny.write_scene(storms.isel(time=slice(24)), tmp_path_factory.mktemp("scene") / "simulated.nc")


@pytest.fixture(scope="module")
def scene(files):
    return npm.open_scene(files, BOX)


@pytest.fixture(scope="module")
def past(scene):
    return npm.hindcast(scene, FIRST, LAST, model="advection", hours=3)


def stacked(forecasts, dim="init_time"):
    return xr.concat(forecasts, dim, data_vars="all", coords="different", compat="equals")


@pytest.mark.slow
def test_each_forecast_is_the_one_that_npm_forecast_gives(scene, past):
    assert past["rain"].dims == ("init_time", "lead", "y", "x") and past["rain"].chunks
    assert past.indexes["init_time"].equals(TIMES)
    for issued in TIMES[1:]:
        assert_same_but_for_packing(forecast_at(past, issued), npm.forecast(scene, issued, "advection", 3))


@pytest.mark.slow
def test_raw_images_are_read_and_corrected_once_each(tmp_path, monkeypatch):
    for hour in range(5):
        builders.gk2a(
            tmp_path, f"2024-07-26T{hour:02}", builders.storm(126.5 + hour / 10, 36.5, 0.2), area="ko"
        )
    scene, read, load = npm.open_scene(tmp_path, (126, 36, 128, 37)), [], past_frames.load_images
    monkeypatch.setattr(
        past_frames,
        "load_images",
        lambda images, times, *rest, **named: (
            read.extend(times.intersection(images.indexes["time"])) or load(images, times, *rest, **named)
        ),
    )
    past = npm.hindcast(scene, model="advection", hours=1)
    assert past.sizes["init_time"] == 3 and len(read) == 5
    alone = npm.forecast(scene, model="advection", hours=1)
    assert "parallax" in alone.attrs["repairs"]
    assert_same_but_for_packing(forecast_at(past, "2024-07-26T04"), alone)


@pytest.mark.slow
def test_a_time_that_lacks_a_frame_is_nan_and_is_announced(scene, capsys):
    images = scene["images"].to_dataset().drop_sel(time=[TIMES[1]])
    past = npm.hindcast(xr.DataTree.from_dict({"images": images}), FIRST, LAST, "30min", "gpi", hours=1)
    assert past["made"].values.tolist() == [True, True, False, True, True]
    assert past["rain"].isnull().all(["lead", "y", "x"]).values.tolist() == [False, False, True, False, False]
    assert "1 of 5 issue times lack" in capsys.readouterr().out
    assert totals_table(past, PLACES)["issue_time"].nunique() == 4
    with pytest.raises(MissingFrameError, match="no forecast from 2030-07-15 07:00"):
        forecast_at(past, TIMES[1])


def stop_after(count):
    def progress(done, total):
        if done == count:
            raise KeyboardInterrupt

    return progress


@pytest.fixture
def made(monkeypatch):
    """The issue times that a model is run for."""
    times, run = [], npm.forecasts.run.run_nowcaster

    def counting(nowcaster, past, leads):
        times.append(past.indexes["time"][-1])
        return run(nowcaster, past, leads)

    monkeypatch.setattr("npm.forecasts.run.run_nowcaster", counting)
    return times


class Steady:
    def __init__(self, rate, lock=None):
        self.rate, self.lock = rate, lock

    def forecast(self, past, leads):
        return xr.full_like(past["ir105"][0], self.rate).expand_dims(lead=leads).to_dataset(name="rain")


class Drifting(Steady):
    def forecast(self, past, leads):
        self.rate += 1
        return super().forecast(past, leads)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "rates", "again"),
    [
        (Steady(2), Steady(2), [2, 2, 2], 1),
        (Steady(2), Steady(5), [5, 5, 5], 3),
        (Steady(2, LOCK), Steady(2, LOCK), [2, 2, 2], 3),
        (Drifting(0), Drifting(0), [1, 2, 3], 3),
    ],
)
def test_a_stopped_hindcast_resumes_only_with_the_same_object(
    scene, first, second, rates, again, made, tmp_path, capsys
):
    output = tmp_path / "past.zarr"
    with pytest.raises(KeyboardInterrupt):
        npm.hindcast(scene, FIRST, LAST, model=first, output=output, hours=1, progress=stop_after(2))
    assert not output.exists() and "needs about" in capsys.readouterr().out
    made.clear()
    past = npm.hindcast(scene, FIRST, LAST, model=second, output=output, hours=1)
    assert len(made) == again and list(tmp_path.iterdir()) == [output]
    assert ("Resuming" if again == 1 else "differs in its model: starting again") in capsys.readouterr().out
    assert past["rain"][:, 0, 0, 0].values.tolist() == rates


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "content", "again"),
    [("total/1.0.0.0", None, 1), ("odds/1.2.0.0.0", b"cut", 1), ("x/0", None, 3), ("made/0", None, 3)],
)
def test_a_damaged_hindcast_is_named_and_mended(scene, file, content, again, made, tmp_path):
    def run():
        return npm.hindcast(scene, FIRST, LAST, model=Showery(), output=output, hours=1).compute()

    output = tmp_path / "past.zarr"
    sound = run()
    (output / file).write_bytes(content) if content else (output / file).unlink()
    if again == 1:
        with pytest.raises(InputError, match=r"damaged.* 07:00 UTC"):
            totals_table(npm.open_forecast(output), PLACES)
    made.clear()
    xr.testing.assert_identical(run(), sound)
    assert len(made) == again


@pytest.mark.slow
def test_xarray_appends_to_a_hindcast_of_one_time(scene, tmp_path):
    options = {"model": Showery(), "hours": 1}
    npm.hindcast(scene, FIRST, FIRST, output=tmp_path / "past.zarr", **options)
    later = npm.hindcast(scene, *TIMES[1:], **options)
    later.to_zarr(tmp_path / "past.zarr", append_dim="init_time", consolidated=False)
    whole = npm.hindcast(scene, FIRST, LAST, **options)
    xr.testing.assert_equal(
        *(stack.drop_vars("checksum") for stack in (npm.open_forecast(tmp_path / "past.zarr"), whole))
    )


@pytest.mark.slow
def test_only_times_that_have_an_image_are_issue_times(scene):
    images = scene["images"].to_dataset().drop_sel(time=[TIMES[1]])
    past = npm.hindcast(xr.DataTree.from_dict({"images": images}), FIRST, LAST, "10min", Steady(1), hours=1)
    assert set(past.indexes["init_time"][past["made"].values].strftime("%H:%M")) == {
        "06:00",
        "06:30",
        "07:30",
    }
    assert npm.hindcast(scene, FIRST, TIMES[1], "10min", "gpi", hours=1)["made"].values.tolist() == [True] * 3


def test_gdal_reads_a_hindcast_where_it_is(scene, tmp_path):
    past = npm.hindcast(scene, FIRST, TIMES[1], model="gpi", output=tmp_path / "past.zarr", hours=2)
    with rasterio.open(f'ZARR:"{tmp_path / "past.zarr"}":/total:1:1') as file:
        assert file.crs.is_geographic and file.xy(0, 0) == pytest.approx((62.05, -6.95))
        np.testing.assert_array_equal(file.read(1), past["total"][1, 1])


@pytest.mark.slow
def test_totals_read_a_hindcast_or_forecasts_stacked_by_hand(scene):
    singles = [npm.forecast(scene, issued, Showery(), hours=2) for issued in TIMES[:2]]
    options = {"exceed": 5, "members": 9}
    expected = pd.concat([totals_table(one, PLACES, **options) for one in singles], ignore_index=True)
    stored = npm.hindcast(scene, *TIMES[:2], model=Showery(), hours=2)
    for stack in (
        stored,
        stacked(singles[::-1]),
        stacked(singles, "run"),
    ):
        pd.testing.assert_frame_equal(totals_table(stack, PLACES, **options), expected)
    assert len(member_table(stored, PLACES, members=3)) == 2 * 2 * 3 * 2
    with pytest.raises(InputError, match="each once"):
        totals_table(stacked([singles[0]] * 2), PLACES)


def never_run(*arguments):
    raise AssertionError("a model was run")


def test_a_page_offers_every_issue_time_of_a_hindcast_and_runs_no_model(scene, past, monkeypatch):
    state = State(Catalogue([past, scene]), time=TIMES[1])
    assert state.subject.issue_times.equals(TIMES) and list(state.scene()) == list(scene)
    still = state.copy(model="persistence").forecast()  # a rival runs on the hindcast's own frames
    np.testing.assert_array_equal(still["past_ir105"], forecast_at(past, TIMES[1])["past_ir105"])
    monkeypatch.setattr("npm.forecasts.run.run_nowcaster", never_run)
    xr.testing.assert_identical(state.forecast(), forecast_at(past, TIMES[1]))


@pytest.mark.slow
def test_a_replay_of_a_hindcast_is_that_of_its_model_and_runs_none(tmp_path, monkeypatch):
    case, scene = load(tmp_path), valley_scene(kelvin=220)
    live = replay_case(case, scene, "gpi").table
    npm.hindcast(scene, end="2030-01-01T09:00", model="gpi", output=tmp_path / "past.zarr")
    monkeypatch.setattr("npm.forecasts.run.run_nowcaster", never_run)
    stored = replay_case(case, scene, tmp_path / "past.zarr").table
    pd.testing.assert_frame_equal(stored[:10], live[:10])
    assert live["forecast_mm"].gt(0).all() and stored["outcome"][10:].eq("no forecast").all()
    wider = npm.simulate("2029-12-31T19:00", bbox=(10, 0, 12, 1))
    with pytest.raises(InputError, match="The hindcast covers 10,0,11,1"):
        replay_case(case, wider, tmp_path / "past.zarr")


@pytest.mark.slow
def test_verify_gives_a_hindcast_the_scores_of_its_model(scene, past):
    by_hand = stacked([npm.forecast(scene, issued, "advection", 3) for issued in TIMES])
    scores = npm.verify(scene, ["advection", past, by_hand], hours=3)
    assert scores.attrs["forecasts"] == 3 and scores["hits"].any()
    for name in ("hits", "false_alarms", "fss", "total_crps", "rmse"):
        np.testing.assert_allclose(scores[name][1], scores[name][0], atol=0.03)  # its fields are packed
        np.testing.assert_array_equal(scores[name][2], scores[name][0])
    with pytest.raises(InputError, match="--hours"):
        npm.verify(scene, past, hours=6)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"start": "2031-01-01"}, MissingFrameError, "can be issued from 2030-07-15 00:00"),
        ({"every": 30}, InputError, "30min"),
        ({"output": "past.nc"}, OutputError, "must end in .zarr"),
        ({"output": "mine.zarr"}, OutputError, "not a hindcast"),
    ],
)
def test_a_bad_request_is_refused_and_leaves_nothing(scene, options, error, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.zarr").mkdir()
    with pytest.raises(error, match=cause):
        npm.hindcast(scene, model="gpi", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.zarr"]


@pytest.mark.slow
def test_the_commands_write_and_read_a_hindcast(files, tmp_path, monkeypatch):
    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        assert result.exit_code == 0, result.exception
        return result.stdout

    monkeypatch.chdir(tmp_path)
    command = ["hindcast", files, "--from", "1730-01-01", "--to", "2030-07-15T02:00", "--model", "gpi"]
    assert "3 simulated forecasts by gpi" in run(*command, "-o", "past.zarr")
    assert "already holds" in run(*command, "-o", "past.zarr")
    assert "2 simulated forecasts" in run(*command, "--every", "2h", "-o", "past.zarr")
    gauges = "name,lat,lon,start (UTC),rain_mm\nA,-6.05,63.05,2030-07-15 00:00,3\nA,-6.05,63.05,2030-07-15 06:00,1\n"
    (tmp_path / "gauges.csv").write_text(gauges)
    assert "and 2 issue times" in run("totals", "past.zarr", "--areas", "gauges.csv", "-o", "totals.csv")
    assert "over 2 forecasts" in run("verify", "past.zarr", "--truth", files, "-o", "scores.csv")
    assert set(pd.read_csv("scores.csv")["model"]) == {"gpi"}
    assert "Against gauges" in run("verify", "past.zarr", "--truth", "gauges.csv", "-o", "scores.csv")


@pytest.mark.slow
def test_a_cluster_writes_the_same_hindcast(scene, past, tmp_path):
    from distributed import LocalCluster

    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        options = {"hours": 3, "scheduler": cluster.scheduler_address}
        remote = npm.hindcast(scene, FIRST, LAST, "1h", "advection", tmp_path / "past.zarr", **options)
        assert npm.verify(scene, remote, **options).attrs["forecasts"] == 3
    xr.testing.assert_equal(*(stack.drop_vars("checksum").compute() for stack in (remote, past)))
