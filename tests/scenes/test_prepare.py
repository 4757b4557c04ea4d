import json

import builders
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from filelock import FileLock

import npm
from npm import prepare as module
from npm.geo.grid import Grid
from npm.prepare import prepare
from npm.scenes.stack import unread_stack
from npm.scenes.surroundings import with_surroundings
from npm.support.errors import InputError, OutputError

BOX = (178, -8, -178.5, -5.5)


def weather(start="2030-07-15", hours=4, **options):
    return npm.simulate(start, hours, **{"bbox": BOX, "step_minutes": 60, **options})


@pytest.fixture
def store(tmp_path):
    return tmp_path / "scene.zarr"


@pytest.mark.slow
def test_a_store_holds_the_scene_lazily_and_stays_simulated(store):
    assert prepare(weather(), store) == (20, 0, 0)
    scene = npm.open_scene(store)
    assert unread_stack(scene["images"]["ir105"].variable)
    xr.testing.assert_identical(scene, weather())
    assert scene["radar"]["rain"].isnull().any()
    assert npm.forecast(scene, model="persistence").attrs["simulated"] == 1
    plain = xr.open_zarr(store, group="images", consolidated=False)
    np.testing.assert_array_equal(plain["ir105"].sel(time="2030-07-15T02"), scene["images"]["ir105"][2])


@pytest.mark.slow
def test_later_and_earlier_times_can_be_added(store):
    prepare(weather("2030-07-15T02", 2), store)
    assert prepare(weather("2030-07-15T03", 3), store) == (10, 5, 0)
    assert prepare(weather("2030-07-15T00", 2), store) == (10, 0, 0)
    xr.testing.assert_identical(npm.open_scene(store), weather(hours=6))


@pytest.mark.slow
def test_a_run_that_is_cut_off_is_resumed(store, monkeypatch, caplog):
    def interrupt(done, total):
        if done >= 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(module, "BATCH", 2)
    with pytest.raises(KeyboardInterrupt):
        prepare(weather(hours=12), store, workers=1, progress=interrupt)
    assert npm.open_scene(store)["images"].sizes["time"] == 9 and "unfinished" in caplog.text
    assert prepare(weather(hours=12), store) == (51, 9, 0)
    xr.testing.assert_identical(npm.open_scene(store), weather(hours=12))


@pytest.mark.slow
def test_a_run_killed_while_it_made_room_is_resumed(store):
    prepare(weather(hours=2), store)
    for _, array in zarr.open_group(store)["images"].arrays():
        if "time" in (array.metadata.dimension_names or ()):
            array.resize((5, *array.shape[1:]))
    assert npm.open_scene(store)["images"].sizes["time"] == 2
    prepare(weather(), store)
    xr.testing.assert_identical(npm.open_scene(store), weather())


@pytest.mark.slow
def test_the_resolution_coarsens_images_and_finer_rain_only(store):
    prepare(weather(hours=1, resolution=0.05), store, 0.1)
    scene = npm.open_scene(store)
    assert {Grid.of(child).resolution for child in scene.children.values()} == {0.1}
    assert 0.2 < scene["radar"]["rain"].isnull().mean() < 0.8
    prepare(weather(hours=1), other := store.with_name("fine.zarr"), 0.02)
    assert Grid.of(npm.open_scene(other)["imerg"]).resolution == 0.1


@pytest.mark.slow
@pytest.mark.parametrize("resolution", [None, 0.1])
def test_raw_images_stay_raw_and_give_the_same_forecast(resolution, store, tmp_path):
    builders.gk2a(tmp_path / "in", "2024-07-26", builders.storm(125, 40), box=(123, 38, 127, 42))
    scene = npm.open_scene(tmp_path / "in", (123, 38, 127, 42))
    prepare(with_surroundings(scene), store, resolution)
    stored = npm.open_scene(store, (123, 38, 127, 42))
    ours, theirs = (npm.forecast(s, model="persistence") for s in (stored, scene))
    assert ours.attrs == theirs.attrs and "parallax corrected" in ours.attrs["repairs"]
    xr.testing.assert_allclose(ours, theirs, atol=0.01)


@pytest.mark.slow
def test_a_channel_that_arrives_later_fills_its_place(store, tmp_path):
    def add(time, channel):
        builders.gk2a(
            tmp_path / "in", time, builders.storm(125, 40), channel, area="ko", box=(124, 39, 126, 41)
        )

    add("2024-07-26T00", "ir105"), add("2024-07-26T01", "ir105"), add("2024-07-26T01", "wv063")
    assert prepare(npm.open_scene(tmp_path / "in"), store) == (3, 0, 1)
    add("2024-07-26T00", "wv063")
    assert prepare(npm.open_scene(tmp_path / "in"), store) == (1, 3, 0)
    xr.testing.assert_identical(npm.open_scene(store), npm.open_scene(tmp_path / "in"))


@pytest.mark.slow
def test_what_does_not_belong_is_refused_and_nothing_is_lost(store, tmp_path):
    prepare(weather(hours=1), store)
    real = builders.mergir(tmp_path / "mine.zarr", "2020-01-01", builders.storm(1, 1), extent=(0, 0, 2, 2))
    with pytest.raises(OutputError, match="Repeat its --bbox"):
        prepare(weather(bbox=(10, 0, 13, 3)), store)
    with pytest.raises(OutputError, match="Repeat its --bbox"):
        prepare(weather(), store, 0.2)
    with pytest.raises(OutputError, match="Repeat its --bbox"):
        prepare(weather(hours=1), store, 0.104)
    with pytest.raises(OutputError, match="simulated and real"):
        prepare(npm.open_scene(real), store)
    with pytest.raises(OutputError, match="not a prepared scene"):
        prepare(weather(), real.parent)
    with pytest.raises(OutputError, match="Another"), FileLock(tmp_path / ".scene.zarr.lock"):
        prepare(weather(), store)
    assert list(real.parent.iterdir()) == [real]
    xr.testing.assert_identical(npm.open_scene(store), weather(hours=1))


@pytest.mark.slow
def test_frames_that_are_lost_or_cut_are_written_again(store):
    prepare(weather(hours=2), store)
    (store / "images/ir105/c/0/0/0").unlink()
    (store / "images/ir105/c/1/0/0").write_bytes(b"cut")
    assert prepare(weather(hours=2), store).written == 2
    xr.testing.assert_identical(npm.open_scene(store), weather(hours=2))


def test_a_store_from_a_later_release_is_refused(store):
    prepare(weather(hours=1), store)
    header = json.loads((store / "zarr.json").read_text())
    header["attributes"]["npm_scene_version"] += 1
    (store / "zarr.json").write_text(json.dumps(header))
    with pytest.raises(InputError, match="later release"):
        npm.open_scene(store)


@pytest.mark.slow
def test_the_command_runs_on_a_cluster_and_beside_its_inputs(nowcast_here, tmp_path):
    from distributed import Client  # slow to import

    for hour in pd.date_range("2020-01-01", periods=3, freq="h"):
        builders.mergir(tmp_path, hour, builders.storm(1 + hour.hour / 2, 1), extent=(0, 0, 3, 2))
    command = ["prepare", tmp_path, "--resolution", 0.1, "-o", tmp_path / "scene.zarr"]
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        assert "6 frames written" in nowcast_here(*command, "--scheduler", client.scheduler.address)
    assert "0 frames written, 6 already there" in nowcast_here(*command)
    ours, theirs = (npm.open_scene(tmp_path / name) for name in ("scene.zarr", "merg*"))
    xr.testing.assert_allclose(npm.forecast(ours, model="advection"), npm.forecast(theirs, model="advection"))


@pytest.mark.slow
def test_corrected_files_are_noticed_and_a_resumed_run_says_so(store, tmp_path):
    def write(hour, core):
        builders.mergir(
            tmp_path / "in", f"2020-01-01T0{hour}", builders.storm(1, 1, core=core), extent=(0, 0, 2, 2)
        )

    write(0, 200), write(1, 200)
    told = []
    prepare(npm.open_scene(tmp_path / "in"), store, announce=told.append)
    assert told == []
    write(1, 240)
    zarr.open_group(store).attrs["unfinished"] = 1
    assert prepare(npm.open_scene(tmp_path / "in"), store, announce=told.append) == (2, 2, 0)
    assert told[0].startswith("Resuming") and told[1].startswith("2 frame(s)")
    xr.testing.assert_allclose(npm.open_scene(store), npm.open_scene(tmp_path / "in"))
