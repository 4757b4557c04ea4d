"""Storms of known path."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from blobs import scene_of, sky
from scipy import ndimage

import npm
from npm.storms.files import open_storms
from npm.support.errors import InputError, ModelError

CELL_KM = 11.1


def by_hour(tracks):
    return tracks.groupby(tracks["time"].dt.hour)["storm"].apply(sorted).tolist()


def test_a_storm_has_its_place_size_motion_age_cooling_and_rain():
    frames = [sky((20 + 8 * hour, 20 + hour, 6)) - 0.001 * hour for hour in range(6)]
    frames[-1][25, 60] = 185
    rain = 6.0 * (np.array(frames) <= 225)
    tracks = npm.track_storms(scene_of(frames, imerg=rain))
    last = tracks.iloc[-1]
    assert tracks["storm"].tolist() == [1] * 6 and tracks["age_h"].tolist() == [0, 1, 2, 3, 4, 5]
    assert (last["longitude"], last["latitude"]) == pytest.approx((16.05, -0.45), abs=0.01)
    assert last["area_km2"] == pytest.approx(math.pi * (6 * CELL_KM) ** 2, rel=0.03)
    assert (last["east_km_per_h"], last["north_km_per_h"]) == pytest.approx((8 * CELL_KM, CELL_KM), abs=1.5)
    assert (last["coldest_k"], last["cooling_k_per_h"], last["mean_rain"]) == pytest.approx(
        (185, 10, 6), abs=0.01
    )
    circle = shapely.Point(16.05, -0.45).buffer(0.6)
    assert last["outline"].symmetric_difference(circle).area < 0.12 * circle.area and not last["at_edge"]


def test_a_small_fast_storm_is_linked_though_it_never_overlaps_itself():
    assert (
        by_hour(npm.track_storms(scene_of([sky((10 + 12 * hour, 30, 3)) for hour in range(5)]))) == [[1]] * 5
    )


@pytest.mark.parametrize("merging", [False, True])
def test_the_larger_part_keeps_the_number_through_a_split_or_a_merge(merging):
    frames = [sky((50, 30, 9), (56 + 4 * hour, 30, 5)) for hour in range(5)]
    tracks = npm.track_storms(scene_of(frames[::-1] if merging else frames))
    numbers = [[1], [1], [1], [1, 2], [1, 2]]
    assert by_hour(tracks) == (numbers[::-1] if merging else numbers)
    large, small = (tracks[tracks["storm"] == number] for number in (1, 2))
    assert large["area_km2"].min() > small["area_km2"].max()
    assert large[["split_from", "merged_into"]].isna().all(axis=None)
    marks = small["merged_into" if merging else "split_from"].fillna(0).tolist()
    assert marks == ([0, 1] if merging else [1, 0])
    if not merging:  # its centre jumps as the part breaks off, but it has not moved
        assert abs(large["east_km_per_h"].iloc[-1]) < 12


def test_a_storm_is_followed_across_lost_frames_but_not_across_a_long_outage():
    frames = np.array([sky((20 + 4 * hour, 30, 6)) for hour in range(10)])
    frames[[2, 5, 6, 7]] = np.nan
    tracks = npm.track_storms(scene_of(frames))
    assert by_hour(tracks) == [[1], [1], [1], [1], [2], [2]]
    assert tracks["age_h"].tolist() == [0, 1, 3, 4, 0, 1]
    assert tracks["east_km_per_h"][2] == pytest.approx(4 * CELL_KM, abs=3)


def test_a_storm_that_leaves_the_map_is_marked_and_does_not_seem_to_slow_down():
    tracks = npm.track_storms(scene_of([sky((98 + 4 * hour, 30, 8)) for hour in range(6)]))
    assert tracks["at_edge"].tolist() == [False] * 4 + [True] * 2
    assert tracks["east_km_per_h"].iloc[-1] > 0.75 * 4 * CELL_KM


@pytest.mark.parametrize(
    ("box", "columns", "first"), [((174, -3, 186, 3), 120, 52), ((-180, -2, 180, 2), 3600, 3592)]
)
def test_a_storm_crosses_180_degrees_whole(box, columns, first, tmp_path):
    shape = (10 * (box[3] - box[1]), columns)
    frames = [sky(((first + 4 * hour) % columns, 20, 6), shape=shape, wraps=True) for hour in range(5)]
    tracks = npm.track_storms(scene_of(frames, box))
    assert by_hour(tracks) == [[1]] * 5 and np.ptp(tracks["area_km2"]) < 1
    assert tracks["longitude"].tolist() == pytest.approx(
        [179.25, 179.65, -179.95, -179.55, -179.15], abs=0.01
    )
    assert tracks["east_km_per_h"].iloc[-1] == pytest.approx(4 * CELL_KM, abs=3)
    npm.save_storms(tracks, tmp_path / "storms.geojson")
    features = json.loads((tmp_path / "storms.geojson").read_text())["features"]
    *outlines, line = (shapely.geometry.shape(feature["geometry"]) for feature in features)
    assert all(shape.bounds[0] >= -180 and shape.bounds[2] <= 180 for shape in (*outlines, line))
    assert [shape.area for shape in outlines] == pytest.approx([math.pi * 0.36] * 5, rel=0.1)
    assert line.length == pytest.approx(1.6, abs=0.01)


class Blurring:
    """The last image, moved on and ever more blurred. With `warming`, in K an hour, the storms truly decay."""

    def __init__(self, warming=0):
        self.warming = warming

    def forecast(self, past, leads):
        last = past["ir105"].values[-1]
        frames = [
            ndimage.gaussian_filter(np.roll(last, 3 * hour, 1), 1.2 * math.sqrt(hour)) + self.warming * hour
            for hour in range(1, len(leads) + 1)
        ]
        field = (("lead", "y", "x"), np.array(frames))
        return xr.Dataset({"ir105": field, "rain": (field[0], 5.0 * (field[1] < 240))})


@pytest.fixture(scope="module")
def pair():
    """Two storms side by side, and an older one that is gone by the third hour."""
    return scene_of(
        [
            sky((20 + 3 * hour, 22, 5), (20 + 3 * hour, 35, 6), *[(100, 10, 9)][: hour < 3])
            for hour in range(12)
        ]
    )


def test_blur_neither_ends_a_storm_nor_joins_two_but_decay_ends_them(pair):
    tracks = npm.track_storms(npm.forecast(pair, model=Blurring()))
    assert by_hour(tracks) == [[1, 2]] * 12 and tracks["forecast"].sum() == 12
    assert tracks.groupby("storm")["longitude"].last().tolist() == pytest.approx([17.15] * 2, abs=0.05)
    assert tracks["cooling_k_per_h"][tracks["forecast"]].isna().all()
    assert npm.track_storms(npm.forecast(pair, model=Blurring(8)))["time"].max().hour < 16


@pytest.mark.slow
def test_a_storm_keeps_its_number_and_its_past_from_one_issue_time_to_the_next(pair, tmp_path):
    seen, tracks = npm.track_storms(pair), None
    for hour in (5, 8, 11):
        forecast = npm.forecast(pair, f"2021-03-01T{hour:02}:00", Blurring())
        tracks = npm.track_storms(forecast, earlier=tracks)
    columns = ["storm", "time", "longitude", "age_h"]
    assert set(tracks["storm"]) == {2, 3}
    pd.testing.assert_frame_equal(
        tracks[~tracks["forecast"]][columns].reset_index(drop=True),
        seen[seen["storm"] > 1][columns].reset_index(drop=True),
    )
    npm.save_storms(tracks, tmp_path / "storms.geojson")
    pd.testing.assert_frame_equal(
        open_storms(tmp_path / "storms.geojson")[columns], tracks[columns], atol=1e-3
    )


def test_a_clear_sky_gives_an_empty_table_and_file(tmp_path):
    clear = scene_of([sky()] * 6)
    tracks = npm.track_storms(npm.forecast(clear, model=Blurring()), earlier=npm.track_storms(clear))
    npm.save_storms(tracks, tmp_path / "none.geojson")
    assert tracks.empty and "area_km2" in tracks and open_storms(tmp_path / "none.geojson").empty


def test_what_cannot_be_tracked_is_refused(pair):
    with pytest.raises(InputError, match="180 to 280 K"):
        npm.track_storms(pair, below=-48)
    with pytest.raises(ModelError, match="forecasts no cloud"):
        npm.track_storms(npm.forecast(pair, model=Blurring()).drop_vars("ir105"))


def test_the_command_joins_the_images_to_a_forecast(pair, tmp_path, nowcast_here):
    pair["images"].to_dataset().drop_vars("crs").rename(y="lat", x="lon").to_netcdf(tmp_path / "images.nc")
    npm.save_forecast(npm.forecast(pair, "2021-03-01T09:00", Blurring()), tmp_path / "f.nc")
    said = nowcast_here("storms", tmp_path / "images.nc", tmp_path / "f.nc", "-o", tmp_path / "storms.csv")
    table = pd.read_csv(tmp_path / "storms.csv")
    assert (
        "2 storm(s)" in said and table.groupby("storm")["age_h"].apply(list).tolist() == [list(range(16))] * 2
    )


@pytest.mark.slow
def test_tobac_finds_the_same_storms_on_the_same_paths():
    import tobac

    frames = [sky((20 + 3 * hour, 15, 6), (90 - 2 * hour, 40 + hour, 8)) for hour in range(6)]
    scene = scene_of(frames)
    field = xr.DataArray(np.array(frames), {"time": scene["images"]["time"].values}, ("time", "y", "x"))
    features = tobac.feature_detection_multithreshold(field, 11_100, [225], target="minimum")
    theirs = tobac.linking_trackpy(features, field, 3600, 11_100, v_max=20).sort_values(["hdim_1", "frame"])
    ours = npm.track_storms(scene).sort_values(["latitude", "time"])
    np.testing.assert_allclose(ours["longitude"], 10.05 + 0.1 * theirs["hdim_2"], atol=0.01)
    assert ours["storm"].factorize()[0].tolist() == theirs["cell"].factorize()[0].tolist()
