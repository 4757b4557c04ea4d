"""`forecast --source`, the cache, the corpus and fine terrain, against a server on loopback."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import builders
import numpy as np
import pandas as pd
import pytest
import rasterio
import servers
import xarray as xr
from echo_of_runs import EchoOfRuns
from filelock import FileLock
from weather_runs import write_gfs_run

import npm
from npm.fetch import fetch, fetch_scene, run
from npm.fetch.corpus import write_day
from npm.fetch.providers.originals import catalogue, fetch_originals, find_originals
from npm.fetch.providers.terrain import fetch_terrain
from npm.geo.grid import Box, Grid
from npm.geo.terrain import terrain, tile_name
from npm.nowcasters.protocol import Needs
from npm.scenes.surroundings import MARGIN, with_surroundings
from npm.support.errors import DownloadError, LimitError, MissingFrameError

YALU, TEXAS = "119,36,130,44", (-102, 28, -97, 32)
HOURS = pd.date_range("2024-07-26T13:00", periods=6, freq="h")


@pytest.fixture
def server(tmp_path, monkeypatch):
    servers.fresh_cache(monkeypatch, tmp_path)
    with servers.serving(monkeypatch) as running:
        yield running


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A full-size disk with a storm over the Yalu, and one just west of the box."""
    storms = builders.storm(124.4, 40.1), builders.storm(118, 38)

    def field(lon, lat):
        return np.minimum(*(storm(lon, lat) for storm in storms))

    return builders.gk2a(tmp_path_factory.mktemp("disk"), HOURS[0], field, box=(116, 36, 130, 44), noise=True)


def publish(server, disk, hours):
    for hour in hours:
        server.add(builders.gk2a_again(disk, hour))


@pytest.mark.slow
def test_gk2a_runs_end_to_end_on_under_a_third_of_the_bytes(server, nowcast_here, disk, tmp_path):
    publish(server, disk, HOURS)
    output = tmp_path / "f.nc"
    printed = nowcast_here(
        "forecast", "--source", "gk2a", "--bbox", YALU, "--time", "2024-07-27T03:05+09:00", "-o", output
    )
    assert "6 file(s) to download, about" in printed and "days old" in printed
    assert server.bytes_sent < 6 * disk.stat().st_size / 3
    forecast = npm.open_forecast(output)
    assert Grid.of(forecast).bounds() == Box.parse(YALU) and forecast["init_time"] == HOURS[-1]
    assert forecast["rain"].notnull().all() and "parallax corrected" in forecast.attrs["repairs"]
    coldest = forecast["past_ir105"][-1].stack(cell=["x", "y"]).idxmin().item()
    assert coldest == pytest.approx((124.4, 39.97), abs=0.06)


@pytest.mark.slow
def test_himawari_runs_end_to_end_on_the_real_strips(server, nowcast_here, data, tmp_path):
    for hour in HOURS:
        for strip in data.glob("formats/himawari/*"):
            server.add(strip, strip.name.replace("H08_20210101_1230", f"H09_{hour:%Y%m%d_%H%M}"))
    nowcast_here(
        "forecast", "--source", "himawari", "--bbox", YALU, "--time", HOURS[-1], "-o", tmp_path / "f.nc"
    )
    assert len(server.sent) == 12 and all("_B13_" in name for name, _, _ in server.sent)
    forecast = npm.open_forecast(tmp_path / "f.nc")
    assert forecast["rain"].notnull().all() and forecast.attrs["inputs"] == "Himawari-9"
    corrected = forecast["past_ir105"].sel(y=slice(39, 41), x=slice(124, 126))  # for a view of 50 degrees
    assert corrected.mean().item() == pytest.approx(263.4, abs=0.5)


@pytest.mark.slow
def test_gfs_comes_too_for_a_model_that_takes_it_unless_it_is_out(server, disk, tmp_path, caplog):
    publish(server, disk, HOURS[-1:])
    grid = Grid.covering(Box.parse(YALU).widened(2), 1.0)
    write_gfs_run(tmp_path / "bucket", "2024-07-26T12:00", np.ones((10, *grid.shape)), grid, server)
    server.fail("noaa-gfs", *[503] * 100)
    assert "global_rain" not in fetch_scene("auto", YALU, HOURS[-1], EchoOfRuns.needs)
    assert "GFS could not be had" in caplog.text
    server.fail("noaa-gfs")
    scene = fetch_scene("auto", YALU, HOURS[-1], EchoOfRuns.needs)
    np.testing.assert_allclose(npm.forecast(scene, model=EchoOfRuns())["rain"], 1, atol=0.01)


@pytest.mark.slow
def test_weather_outside_the_box_is_read_and_then_trimmed(server, disk):
    publish(server, disk, HOURS)
    scene = fetch_scene("auto", YALU, HOURS[-1])
    assert Grid.of(npm.forecast(scene, model="persistence")).bounds() == Box.parse(YALU)
    around = npm.forecast(with_surroundings(scene), model="persistence")
    assert Grid.of(around).bounds() == Box.parse(YALU).widened(MARGIN)
    assert around["rain"].sel(x=slice(None, 119)).max() > 1


@pytest.mark.slow
def test_an_hourly_job_takes_the_last_whole_hour_and_downloads_only_that(server, disk, monkeypatch):
    publish(server, disk, [*HOURS, HOURS[-1] + pd.Timedelta(minutes=10)])
    monkeypatch.setattr(run, "now", lambda: pd.Timestamp("2024-07-26T19:04"))
    assert fetch_scene("gk2a", YALU).attrs["issue_time"] == "2024-07-26T18:00:00"
    publish(server, disk, [pd.Timestamp("2024-07-26T19:00")])
    server.sent.clear()
    assert fetch_scene("gk2a", YALU)["images"].indexes["time"][[0, -1]].hour.tolist() == [14, 19]
    assert {name[-15:-3] for name, _, _ in server.sent} == {"202407261900"}
    monkeypatch.setattr(run, "now", lambda: pd.Timestamp("2024-07-27T09:00"))
    with pytest.raises(MissingFrameError, match="last 6 hours"):
        fetch_scene("gk2a", YALU)


@pytest.mark.slow
def test_the_latest_hour_waits_for_all_its_channels(server, disk, monkeypatch):
    publish(server, disk, HOURS)
    server.add(disk, "gk2a_ami_le1b_wv063_fd020ge_202407261700.nc")
    monkeypatch.setattr(run, "now", lambda: HOURS[-1])
    scene = fetch_scene("gk2a", YALU, needs=Needs(channels=("ir105", "wv063"), frames=1, required=1))
    assert scene.attrs["issue_time"] == HOURS[-2].isoformat()


@pytest.mark.slow
def test_the_latest_time_is_a_whole_step_of_the_model(server, disk, monkeypatch):
    slots = HOURS[0] + pd.to_timedelta([0, 10, 20, 30, 40, 50], "min")
    publish(server, disk, slots)
    monkeypatch.setattr(run, "now", lambda: HOURS[1])
    scene = fetch_scene("gk2a", YALU, needs=Needs(step_minutes=20, frames=2, required=2))
    assert scene["images"].indexes["time"].tolist() == [slots[2], slots[4]]


@pytest.mark.slow
def test_two_runs_at_once_share_their_downloads(server, disk, nowcast, tmp_path):
    publish(server, disk, hours := pd.date_range(end=run.now().floor("h"), periods=6, freq="h"))
    command = (
        "forecast",
        "--source",
        "auto",
        "--bbox",
        YALU,
        "--model",
        "advection",
        "-o",
        tmp_path / "f.nc",
    )
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: nowcast(*command), range(2)))
    assert all("minutes old" in result.stdout for result in results), results
    assert len(server.sent) == len(set(server.sent))
    assert npm.open_forecast(tmp_path / "f.nc")["init_time"] == hours[-1]


def test_a_forecast_from_the_latest_file_says_how_old_that_is(arrive, nowcast_here, tmp_path):
    command = ("forecast", arrive(5), "--model", "gpi", "-o", tmp_path / "f.nc")
    assert "is 10 minutes old" in nowcast_here(*command)
    assert " old" not in nowcast_here(*command, "--time", "2030-01-01T05:00")
    arrive.image(8)
    assert "is dated 2.8 hours after this computer's clock" in nowcast_here(*command)


@pytest.fixture
def radar(server, tmp_path, monkeypatch):
    """Fetches an hour of radar into a cache with room for three and a half."""
    path = builders.mrms(tmp_path, HOURS[0], builders.storm(-99, 30, clear=0, core=9), extent=TEXAS)
    for hour in HOURS:
        server.add(path, f"MRMS_PrecipRate_00.00_{hour:%Y%m%d-%H%M%S}.grib2.gz")
    monkeypatch.setenv("NOWCAST_CACHE_GB", str(3.5 * path.stat().st_size / 1e9))
    return lambda index: fetch("mrms", TEXAS, HOURS[index], HOURS[index]).paths[0]


def last_used(path, hours_ago):
    os.utime(path.with_name(f".{path.name}.receipt"), (time.time() - 3600 * hours_ago,) * 2)


def test_the_cache_drops_the_least_recently_used(radar):
    paths = [radar(index) for index in range(3)]
    for path, hours_ago in zip(paths, (2, 3, 1), strict=True):
        last_used(path, hours_ago)
    paths.append(radar(3))
    assert [path.exists() for path in paths] == [True, False, True, True]
    with pytest.raises(LimitError, match="NOWCAST_CACHE_GB"):
        fetch("mrms", TEXAS, HOURS[0], HOURS[-1])


def test_the_cache_never_touches_the_users_files(radar, tmp_path):
    edited, ours = radar(0), radar(1)
    theirs = [
        tmp_path / "cache/thesis.nc",
        ours.with_name("notes.txt"),
        ours.with_name("." + ours.name),
        edited,
    ]
    theirs.append(ours.with_name(ours.name.replace("-14", "-09")))
    for path in theirs:
        path.write_bytes(bytes(100_000))
        os.utime(path, (0, 0))
    for path in (edited, ours, radar(2), radar(3)):
        last_used(path, 9 if path in (edited, ours) else 1)
    killed = ours.with_name(".cut.0123abcd.partial.gz")
    killed.touch()
    os.utime(killed, (0, 0))
    radar(4)
    assert all(path.exists() for path in theirs) and not ours.exists() and not killed.exists()


def test_the_cache_spares_what_a_live_run_may_be_reading(radar, tmp_path):
    paths = [radar(index) for index in range(3)]
    for path in paths:
        last_used(path, 1)
    with FileLock(other_run := tmp_path / "cache/downloads/.locks/run-other"):
        os.utime(other_run, (time.time() - 7200,) * 2)
        radar(3)
        assert all(path.exists() for path in paths)
    radar(4)
    assert sum(path.exists() for path in paths) == 1


def test_the_command_lists_the_slots_that_do_not_exist(radar, nowcast_here):
    period = ("--from", "2024-07-26T18:00", "--to", "2024-07-26")
    printed = nowcast_here("fetch", "--source", "mrms", "--bbox", "-102,28,-97,32", *period)
    assert "5 slot(s) do not exist" in printed and "2024-07-26 19:00 UTC to 2024-07-26 23:00 UTC" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ("forecast", "--source", "auto", "--bbox", YALU, "--model", "gpi", "-o", "f.nc"),
        ("fetch", "--source", "kma", "--bbox", YALU, "--from", "2024-07-26", "--to", "2024-07-27"),
        ("fetch", "--source", "terrain", "--bbox", YALU),
        ("fetch", "corpus"),
        ("fetch", "north-korea-2024"),
    ],
    ids=lambda arguments: " ".join(arguments[:3]),
)
def test_each_command_says_when_there_is_no_network(arguments, nowcast, monkeypatch, tmp_path):
    servers.fresh_cache(monkeypatch, tmp_path)
    servers.point_at(monkeypatch, servers.closed_port())
    result = nowcast(*arguments, cwd=tmp_path, env={"NOWCAST_DATA": ""})
    assert result.returncode == 1 and "Cannot reach 127.0.0.1" in result.stderr
    assert "Traceback" not in result.stderr and servers.SECRET not in result.stdout + result.stderr


@pytest.fixture
def originals(server, native, monkeypatch):
    monkeypatch.delenv("NOWCAST_DATA", raising=False)
    for item in catalogue():
        if (path := native / item.key.partition("/")[2]).exists():
            server.add(path, key=item.key)
    return "west-africa", [pd.Timestamp("2016-08-04").date()]


@pytest.mark.slow
def test_a_day_of_native_files_gives_that_day_of_the_corpus(originals, nowcast_here, server, data, tmp_path):
    server.fail("merg_2016080405", 503, "drop", "page")
    nowcast_here("fetch", "corpus", "--from", "2016-08-04", "--to", "2016-08-04", "-o", tmp_path / "corpus")
    assert server.faults_left == 0
    (path,) = (tmp_path / "corpus").iterdir()
    ours, theirs = xr.load_dataset(path), xr.load_dataset(data / "corpus" / path.name)
    xr.testing.assert_allclose(ours.coords.to_dataset(), theirs.coords.to_dataset())
    xr.testing.assert_equal(ours["rain"].variable, theirs["rain"].variable)
    apart = abs(ours["ir105"].values - theirs["ir105"].values)
    # A mean that lies on the edge between two 0.5 K steps may round either way.
    assert apart.max() <= 0.5 and (apart > 0).mean() < 0.01
    assert set(npm.open_scene(path).children) == {"images", "imerg"}


@pytest.mark.slow
def test_a_day_of_the_corpus_keeps_only_times_with_both_images_and_rain(native, tmp_path):
    write_day([*native.glob("merg_2016080400*"), *native.glob("3B*-S0[01]*")], tmp_path / "day.nc")
    assert xr.load_dataset(tmp_path / "day.nc").sizes["time"] == 2


@pytest.mark.slow
def test_fetching_a_case_says_the_size_and_which_truth_is_absent(server, disk, nowcast, monkeypatch):
    servers.point_at(monkeypatch, server.url, keys=False)
    publish(server, disk, HOURS[:2])
    result = nowcast("fetch", "north-korea-2024")
    assert result.returncode == 0, result.stderr
    for said in (
        "gk2a: 2 file(s) to download, about",
        "slot(s) do not exist",
        "KMA_API_KEY",
        "EARTHDATA_TOKEN",
    ):
        assert said in result.stdout


@pytest.mark.slow
def test_originals_are_checked_and_only_the_bad_one_is_fetched_again(originals, server):
    assert find_originals(*originals) is None
    server.fail("merg_2016080405", 404)
    with pytest.raises(DownloadError, match=r"merg_2016080405.* does not exist"):
        fetch_originals(*originals)
    paths = fetch_originals(*originals)
    assert len(paths) == 72 and find_originals(*originals) == paths
    paths[3].write_bytes(paths[4].read_bytes())
    server.sent.clear()
    assert find_originals(*originals) is None
    fetch_originals(*originals)
    assert [name for name, _, _ in server.sent] == [paths[3].name]


def glo90_tile(folder, south, west):
    """Rough ground that rises 1000 m eastward and 100 m northward, with sea along its southern tenth."""
    lon, lat = np.meshgrid((np.arange(1200) + 0.5) / 1200, 1 - (np.arange(1200) + 0.5) / 1200)
    metres = (50 + 1000 * lon + 100 * lat + np.random.default_rng(0).normal(size=lon.shape)) * (lat > 0.1)
    path, placed = (
        folder / f"{tile_name((south, west))}.tif",
        rasterio.Affine(1 / 1200, 0, west, 0, -1 / 1200, south + 1),
    )
    options = {"compress": "deflate", "blocksize": 2048, "overview_count": 2, "resampling": "average"}
    with rasterio.open(path, "w", "COG", 1200, 1200, 1, "EPSG:4326", placed, "float32", **options) as file:
        file.write(metres.astype("f4"), 1)
    return path


@pytest.mark.slow
def test_fine_grids_use_glo90_once_it_is_fetched(server, tmp_path):
    assert tile_name((-7, 144)) == "Copernicus_DSM_COG_30_S07_00_E144_00_DEM"
    grid = Grid.covering(Box(124, 38, 126, 41), 0.02)
    offline = terrain(grid)
    assert offline.attrs["source"].startswith("offline") and not server.requests
    server.add(path := glo90_tile(tmp_path, 40, 124))
    server.fail("N40_00_E124", 503, "drop", "page")
    fetched = fetch_terrain((123, 37, 126, 41))
    assert server.bytes_sent < path.stat().st_size / 5 and server.faults_left == 0
    assert tile_name((40, 125)) in fetched.missing and tile_name((37, 123)) not in fetched.missing
    ground = terrain(grid)
    tile = ground.sel(y=slice(40.1, 41), x=slice(124, 125))
    np.testing.assert_allclose(
        tile["elevation"], 50 + 100 * (tile["y"] - 40) + 1000 * (tile["x"] - 124), atol=0.5
    )
    assert (tile["land"] > 0.999).all() and (
        ground["land"].sel(y=slice(40, 40.1), x=slice(124, 125)) == 0
    ).all()
    xr.testing.assert_equal(
        ground.sel(x=slice(125, 126), y=slice(39, 41)), offline.sel(x=slice(125, 126), y=slice(39, 41))
    )
    assert "GLO-90" in ground.attrs["source"]
    assert terrain(Grid.covering(Box(124, 40, 125, 41), 0.1)).attrs["source"].startswith("offline")
