"""Bad images count as missing and are named; real weather is left alone."""

from functools import partial

import builders
import image_faults as faults
import numpy as np
import pandas as pd
import pytest
import tiny
import xarray as xr

import npm
from npm.forecasts.inputs import load_images
from npm.geo.grid import Grid
from npm.nowcasters.protocol import Needs
from npm.support.errors import MissingFrameError
from npm.support.notes import BadImage, notes_of
from npm.training.archive import Archive


@pytest.fixture(scope="module")
def sound():
    return (
        npm.simulate(hours=6, bbox=(60, -10, 68, -4), step_minutes=60, seed=3)["images"]
        .to_dataset()[["ir105"]]
        .load()
    )


def scene_of(images):
    return xr.DataTree.from_dict({"images": images})


def spoilt(images, plant, at=-1):
    images = images.copy(deep=True)
    return images, plant(images["ir105"].values[: at + 1 or None], np.random.default_rng(1))


def read(images):
    loaded = load_images(images, images.indexes["time"], Grid.of(images), Needs(corrected=False))
    return loaded["ir105"].values, [note for note in notes_of(loaded) if isinstance(note, BadImage)]


FAULTS = {
    "a cold stripe": (partial(faults.filled, kelvin=190, rows=6), "cells"),
    "one hot line": (partial(faults.filled, kelvin=330, rows=1), "cells"),
    "a column": (partial(faults.filled, kelvin=190, columns=1), "cells"),
    "a block": (partial(faults.filled, kelvin=200, rows=8, columns=8), "cells"),
    "cooler lines": (partial(faults.shifted, kelvin=-15, rows=2), "cells"),
    "a cooler block": (partial(faults.shifted, kelvin=-40, rows=10, columns=20), "cells"),
    "lines of garbage": (partial(faults.garbage, rows=3), "cells"),
    "a block of garbage": (partial(faults.garbage, rows=16, columns=16), "cells"),
    "flat and cold": (partial(faults.filled, kelvin=180), "flat"),
    "flat and clear": (partial(faults.filled, kelvin=292), "flat"),
    "too warm": (partial(faults.shifted, kelvin=20), "jump"),
    "too cold": (partial(faults.shifted, kelvin=-20), "jump"),
    "repeated": (faults.repeated, "repeat"),
}


@pytest.mark.parametrize("at", [2, 5])
@pytest.mark.parametrize("fault", FAULTS)
def test_what_is_bad_is_missing_and_named_and_the_rest_is_as_it_was(sound, fault, at):
    plant, kind = FAULTS[fault]
    images, hit = spoilt(sound, plant, at)
    values, notes = read(images)
    assert [(note.fault, note.time) for note in notes] == [(kind, f"2030-07-15 0{at}:00 UTC")]
    assert (
        np.isnan(values[at][hit]).all()
        and np.isnan(values).sum() <= (4 if "garbage" in fault else 1) * hit.sum()
    )
    assert ((values == sound["ir105"].values) | np.isnan(values)).all()


def test_lines_at_the_border_and_a_first_frame_that_jumps_are_found(sound):
    images = sound.copy(deep=True)
    images["ir105"].values[3, -5:] -= 25
    images["ir105"].values[0] += 20
    values, notes = read(images)
    assert np.isnan(values[3, -5:]).all() and np.isnan(values[0]).all() and np.isnan(values).sum() == 65 * 80
    assert str(notes[-1]).startswith("The ir105 image at 2030-07-15 00:00 UTC jumps by +20 K")


def test_a_stripe_makes_no_rain_and_the_forecast_names_it(sound):
    images, hit = spoilt(sound, FAULTS["a cold stripe"][0])
    right, forecast = (npm.forecast(scene_of(given), model="gpi") for given in (sound, images))
    assert np.isnan(forecast["rain"].values[:, hit]).all() and forecast["total"].sum() <= right["total"].sum()
    assert "05:00 UTC has bad lines or blocks in 6 row(s)" in forecast.attrs["repairs"]


@pytest.mark.parametrize(
    ("fault", "cause"), [("flat and cold", "is flat, at 180 K"), ("too warm", r"jumps by \+20 K")]
)
def test_a_bad_newest_frame_is_refused_with_its_cause(sound, fault, cause):
    with pytest.raises(MissingFrameError, match=f"{cause}.* that works is 2030-07-15 04:00"):
        npm.forecast(scene_of(spoilt(sound, FAULTS[fault][0])[0]), model="persistence")


def test_a_frozen_feed_is_refused_unless_it_is_meant(sound):
    frozen = sound.copy(data={"ir105": sound["ir105"].values[[0] * 6]})
    with pytest.raises(
        MissingFrameError, match="repeats that of 2030-07-15 00:00 UTC, as from a frozen feed"
    ):
        npm.forecast(scene_of(frozen))
    assert (
        npm.forecast(npm.open_scene(frozen.assign_attrs(check_images=0)), model="gpi")["rain"].notnull().all()
    )


def test_a_feed_that_froze_since_the_last_step_is_seen():
    images = npm.simulate(hours=3, bbox=(60, -8, 64, -5))["images"].to_dataset().load()
    with pytest.raises(MissingFrameError, match="02:30 UTC repeats that of 2030-07-15 02:00"):
        npm.forecast(scene_of(spoilt(images, faults.repeated)[0]), model="gpi")


def test_a_model_that_bridges_gaps_goes_on_without_a_bad_frame(sound):
    class Counter:
        needs = Needs(required=1, bridges=2)

        def forecast(self, past, leads):
            return past["ir105"].count("time").expand_dims(lead=leads).astype(float).to_dataset(name="rain")

    forecast = npm.forecast(scene_of(spoilt(sound, FAULTS["too warm"][0], at=4)[0]), model=Counter())
    assert (forecast["rain"] == 5).all() and "04:00 UTC jumps by +20 K" in forecast.attrs["repairs"]


@pytest.mark.slow
def test_a_scan_line_is_found_on_the_satellites_own_grid(tmp_path):
    storm = builders.storm(126.3, 36.2)
    words = {(row, column): 7500 for row in (880, 881) for column in range(2300, 3000)}
    builders.gk2a(tmp_path, "2024-07-26", storm, box=(122, 34, 130, 40), words=words)
    forecast = npm.forecast(npm.open_scene(tmp_path, (124, 37, 128, 39)), model="gpi")
    assert (
        "bad lines or blocks in 2 row(s)" in forecast.attrs["repairs"] and forecast["past_ir105"].min() > 270
    )


@pytest.mark.slow
@pytest.mark.parametrize("memory", [0, 10**9])
def test_training_is_handed_no_bad_image(memory, caplog):
    scene = npm.simulate("2030-07-01", 72, bbox=tiny.BOX, step_minutes=60).load()
    kelvin = scene["images/ir105"].values
    kelvin[1], kelvin[3], kelvin[4, 10:13] = kelvin[0], kelvin[3] + 25, 190
    archive = Archive(scene, tiny.starter(), memory)
    block = archive.block(archive.windows(archive.days.train)[0], range(40), range(48))
    assert [int(np.isnan(frame[0]).sum()) // 48 for frame in block.inputs[:6]] == [0, 40, 0, 40, 3, 0]
    assert caplog.text.count("Training goes on without it") == 1


@pytest.mark.slow
def test_a_hindcast_and_its_scores_pass_over_a_bad_image(tmp_path):
    scene = npm.simulate(hours=14, bbox=(60, -8, 64, -5), step_minutes=60).load()
    whole = npm.verify(scene, "gpi", members=0).attrs["forecasts"]
    scene["images/ir105"].values[6] += 25
    assert npm.verify(scene, "gpi", members=0).attrs["forecasts"] == whole - 1
    past = npm.hindcast(
        scene, "2030-07-15T05:00", "2030-07-15T07:00", model="gpi", output=tmp_path / "past.zarr"
    )
    assert past["rain"].notnull().any(["lead", "y", "x"]).values.tolist() == [True, False, True]


def test_an_estimate_of_fallen_rain_takes_none_from_a_bad_image(sound):
    cold = spoilt(sound, partial(faults.shifted, kelvin=-40), at=3)[0]
    lost = sound.copy(deep=True)
    lost["ir105"].values[3] = np.nan
    ours, right = (npm.estimate(scene_of(images), model="gpi")["total"] for images in (cold, lost))
    xr.testing.assert_equal(ours, right)


def test_a_desert_sunrise_and_a_straight_squall_line_are_weather(sound):
    times = pd.date_range("2030-07-15 02:00", periods=6, freq="h")  # from 06:00 by the sun
    texture = np.random.default_rng(0).normal(0, 0.5, sound["ir105"].shape)
    sunrise = 285 + 8.0 * np.arange(6)[:, None, None] + texture
    rows = np.arange(60)[:, None] - 4 * np.arange(6)[:, None, None] - 15
    squall = 295 - 95 * np.exp(-(rows**2) / 8) + texture
    for kelvin in (sunrise, squall):
        assert read(sound.copy(data={"ir105": kelvin}).assign_coords(time=times))[1] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "files",
    [
        "corpus/*0804.nc",
        "corpus/*1230.nc",
        "clouds/*1005.nc",
        "clouds/sahel*",
        "formats/mergir",
        "formats/gk2a",
    ],
)
def test_nothing_is_found_in_real_images(data, files):
    assert read(npm.open_scene(str(data / files))["images"].to_dataset())[1] == []
