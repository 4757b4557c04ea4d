"""xarray objects, and the files of other packages' readers, are checked as NetCDF is."""

import builders
import numpy as np
import pytest
import xarray as xr

import npm
from npm.readers.registry import Reader
from npm.scenes.fingerprint import fingerprint
from npm.scenes.scene import images_of, rain_of
from npm.support.errors import InputError
from npm.support.plugins import group_of

CLEAN = builders.weather()
CELSIUS = (CLEAN["ir105"] - 273.15).assign_attrs(units="degC")


def tree(**children):
    return xr.DataTree.from_dict({name: child.rename(lat="y", lon="x") for name, child in children.items()})


def assert_clean(scene):
    np.testing.assert_allclose(images_of(scene)["ir105"], CLEAN["ir105"], atol=1e-3)
    assert images_of(scene).indexes["time"].equals(CLEAN.indexes["time"])


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CELSIUS.rename(None).isel(lat=slice(None, None, -1)).transpose("lon", ...),
        CLEAN.assign_coords(time=CLEAN.indexes["time"].tz_localize("UTC").tz_convert("Asia/Seoul")),
        [CLEAN.isel(time=hour) for hour in (2, 0, 1)],
    ],
)
def test_a_dataset_or_an_array_opens_as_a_file_does(data):
    assert_clean(npm.open_scene(data))


@pytest.mark.slow
def test_a_scene_opens_again_for_a_smaller_box(storms):
    box = (61, -7, 63, -5)
    xr.testing.assert_identical(npm.open_scene(storms, box), storms.sel(x=slice(61, 63), y=slice(-7, -5)))


def test_a_tree_that_was_built_by_hand_is_converted():
    flux = (CLEAN["rain"] / 3600).assign_attrs(units="kg m-2 s-1").isel(lat=slice(None, None, -1))
    scene = tree(images=CELSIUS.to_dataset(), radar=flux.to_dataset())
    assert_clean(scene)
    np.testing.assert_allclose(rain_of(scene), CLEAN["rain"], atol=1e-4)
    ours, theirs = (npm.forecast(given, model="gpi")["rain"] for given in (scene, npm.open_scene(CLEAN)))
    xr.testing.assert_equal(ours, theirs)
    assert_clean(tree(images=CLEAN[["ir105"]].drop_attrs()))


@pytest.mark.parametrize("wrong", [CELSIUS.drop_attrs(), CELSIUS.assign_attrs(units="K")])
def test_celsius_is_never_taken_as_kelvin(wrong):
    with pytest.raises(InputError, match="which is not kelvin"):
        npm.forecast(tree(images=wrong.to_dataset()), model="gpi")
    with pytest.raises(InputError, match=r"which is not kelvin|has no units"):
        npm.forecast(npm.open_scene(wrong), model="gpi")


def test_fill_values_in_a_tree_are_missing():
    filled = tree(other=CLEAN[["rain"]].where(CLEAN["lon"] < 12, -9999))
    assert rain_of(filled).isnull().sum() == 3 * 20 * 8


def test_values_in_memory_are_part_of_the_fingerprint():
    marks = [fingerprint(npm.open_scene(data)) for data in (CLEAN, CLEAN.copy(deep=True), CLEAN + 1)]
    assert marks[0] == marks[1] != marks[2]


def test_what_is_no_input_is_named():
    with pytest.raises(InputError, match="not ndarray"):
        npm.open_scene(np.zeros((3, 4, 5)))


def read_table(path):
    return CELSIUS.isel(time=0, drop=True).copy(data=np.loadtxt(path)).to_dataset()


READER = Reader("tables", r"\.txt$", read_table)


def test_another_package_can_add_a_reader(tmp_path, monkeypatch, caplog):
    offers = {"tables": "test_in_memory:READER", "broken": "no_such_module:READER"}
    builders.installed(tmp_path, monkeypatch, group_of("readers"), **offers)
    (tmp_path / "data").mkdir()
    for time in CLEAN.indexes["time"]:
        np.savetxt(tmp_path / "data" / f"{time:%Y%m%dT%H%M}.txt", CELSIUS.sel(time=time))
    scene = npm.open_scene(tmp_path / "data")
    assert_clean(scene)
    assert scene["images"].attrs["source"] == "tables" and "no_such_module" in caplog.text
