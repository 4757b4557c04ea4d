"""A user's own observed fields are kept, with their names, units, grids and clocks."""

import builders
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import npm
from npm.prepare import prepare
from npm.scenes.account import describe_scene
from npm.scenes.extras import extra_field, extra_names
from npm.scenes.surroundings import with_surroundings
from npm.support.errors import InputError, OutputError

IMAGES = builders.weather()[["ir105"]]
FLASHES = (builders.weather(minutes=30)["rain"][:, ::2, ::2] - 1).assign_attrs(units="km-2").rename("flashes")


def assert_kept(scene, name="flashes", expected=FLASHES):
    field = extra_field(scene, name)
    assert field.dims == ("time", "y", "x") and field.attrs["units"] == "km-2"
    np.testing.assert_allclose(field, expected, atol=1e-4)
    np.testing.assert_array_equal(field["time"], expected["time"])


def test_a_field_beside_the_images_is_kept_and_flags_are_not(tmp_path, caplog):
    lightning = (300 - IMAGES["ir105"]).assign_attrs(units="km-2")
    IMAGES.assign(lightning=lightning, DQF=lightning * 0).to_netcdf(tmp_path / "mine.nc")
    scene = npm.open_scene(tmp_path)
    assert list(scene.children) == ["images", "lightning"] and not caplog.text
    assert_kept(scene, "lightning", lightning)
    assert "lightning (km-2)" in "".join(describe_scene(scene))
    assert_kept(with_surroundings(npm.open_scene(tmp_path, (11, 9.5, 12, 10.5))), "lightning", lightning)


@pytest.mark.slow
def test_a_field_on_its_own_grid_and_clock_lasts_through_saving_and_preparing(tmp_path):
    scene = npm.open_scene([IMAGES, FLASHES])
    scene.to_netcdf(tmp_path / "saved.nc")
    prepare(scene, tmp_path / "store.zarr")
    for source in (scene, tmp_path / "saved.nc", tmp_path / "store.zarr"):
        assert_kept(npm.open_scene(source))
    assert npm.forecast(scene, model="gpi").equals(npm.forecast(npm.open_scene(IMAGES), model="gpi"))
    with pytest.raises(OutputError, match="holds flashes in km-2"):
        prepare(npm.open_scene([IMAGES, FLASHES.assign_attrs(units="m-2")]), tmp_path / "store.zarr")


def test_in_a_file_with_much_else_the_field_must_be_named():
    crowded = xr.Dataset({name: FLASHES.drop_attrs(deep=False) for name in "abcd"})
    with pytest.raises(InputError, match="no extra field called lightning; it has none"):
        extra_field(npm.open_scene([IMAGES, crowded]), "lightning")
    scene = npm.open_scene([IMAGES, crowded], variables={"lightning": "c:km-2"})
    assert extra_names(scene) == ["lightning"]
    assert_kept(scene, "lightning")


@pytest.mark.parametrize("role", ["rian", "ir108", "IR_105", "images", "a/b"])
def test_a_misspelt_role_is_no_extra_field(role):
    with pytest.raises(InputError, match="ROLE is one of"):
        npm.open_scene([IMAGES, FLASHES], variables={role: "flashes"})


def test_a_sum_over_a_period_is_stamped_when_it_is_complete():
    starts = FLASHES.indexes["time"]
    ends = starts + pd.Timedelta("30min")
    summed = FLASHES.to_dataset().assign(time_bnds=(("time", "edge"), np.column_stack([starts, ends])))
    assert_kept(npm.open_scene([IMAGES, summed]), expected=FLASHES.assign_coords(time=ends))


def test_files_in_different_units_are_never_mixed(caplog):
    scene = npm.open_scene([IMAGES, FLASHES[:3], FLASHES[3:].assign_attrs(units="m-2")])
    assert not extra_names(scene) and "different units: km-2, m-2" in caplog.text


def test_a_field_that_is_put_beside_the_images_by_hand_is_found_and_stored(tmp_path):
    scene = npm.open_scene(IMAGES).load()
    scene["images/flashes"] = (300 - scene["images/ir105"]).assign_attrs(units="km-2")
    prepare(scene, tmp_path / "store.zarr")
    for held in (scene, npm.open_scene(tmp_path / "store.zarr")):
        assert_kept(held, expected=300 - IMAGES["ir105"])
