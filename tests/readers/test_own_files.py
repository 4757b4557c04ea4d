"""A user's own NetCDF or Zarr gives the same forecast, however it was saved."""

import shutil

import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

import npm
from npm.forecasts.inputs import is_raw
from npm.geo.grid import Grid
from npm.scenes.scene import rain_of
from npm.support.errors import InputError, LimitError

PLACES = {"atlantic": (-33, 4, -28.5, 7), "greenwich": (-2, 4, 2.5, 7), "dateline": (178, -7, -177.5, -4)}


def tidy(box):
    scene = npm.simulate(hours=4, bbox=box, step_minutes=60, seed=3)
    data = xr.merge([scene["images"]["ir105"], scene["imerg"]["rain"]], compat="override").load()
    data["rain"] += 0.01 * (data["x"] - data["x"][0]) + 0.1 * (data["y"] - data["y"][0])
    data["ir105"] -= data["rain"].values.clip(max=5)
    data["ir105"][:, 2, 3] = data["rain"][:, 2, 3] = np.nan
    data["ir105"].attrs, data["rain"].attrs = {"units": "K"}, {"units": "mm/h"}
    data = data.drop_vars("crs").drop_encoding().rename(y="lat", x="lon").drop_attrs(deep=False)
    return data.assign_coords(lat=data["lat"].values, lon=data["lon"].values)


@pytest.fixture(scope="module")
def clean():
    return tidy(PLACES["atlantic"])


def converted(data, name, scale, offset, units):
    return data.assign({name: (data[name].astype("f8") * scale + offset).assign_attrs(units=units)})


def encoded(data, **encodings):
    data = data.copy()
    for name, encoding in encodings.items():
        data[name].encoding = encoding
    return data


def by_attributes_only(data):
    data = data.rename(lat="j", lon="i", time="step", ir105="field", rain="water")
    data["j"].attrs, data["i"].attrs = {"units": "degrees_north"}, {"standard_name": "longitude"}
    data["field"].attrs = {"units": "kelvin", "standard_name": "toa_brightness_temperature"}
    data["water"].attrs = {"units": "mm h-1", "standard_name": "rainfall_rate"}
    return data


def with_2d_coordinates(data):
    lon, lat = np.meshgrid(data["lon"], data["lat"])
    bare = data.drop_vars(["lat", "lon"]).rename(lat="row", lon="col")
    return bare.assign_coords(latitude=(("row", "col"), lat), longitude=(("row", "col"), lon))


VARIANTS = {
    "long names": lambda d: d.rename(lat="Latitude", lon="LONGITUDE", time="valid_time", ir105="Tb", rain="precip"),
    "attributes only": by_attributes_only,
    "transposed": lambda d: d.transpose("lon", "time", "lat"),
    "north first": lambda d: d.isel(lat=slice(None, None, -1)),
    "all reversed": lambda d: d.isel({dim: slice(None, None, -1) for dim in d.dims}),
    "times shuffled and repeated": lambda d: d.isel(time=[2, 0, 3, 1, 2]),
    "single precision": lambda d: d.assign_coords(lat=d["lat"].astype("f4"), lon=d["lon"].astype("f4")),
    "2-d coordinates": with_2d_coordinates,
    "a band axis": lambda d: d.expand_dims(band=[13], axis=1),
    "celsius": lambda d: converted(d, "ir105", 1, -273.15, "degC"),
    "degrees celsius": lambda d: converted(d, "ir105", 1, -273.15, "degrees_Celsius"),
    "flux": lambda d: converted(d, "rain", 1 / 3600, 0, "kg m-2 s-1"),
    "flux as ECMWF spells it": lambda d: converted(d, "rain", 1 / 3600, 0, "kg m**-2 s**-1"),
    "flux with slashes": lambda d: converted(d, "rain", 1 / 3600, 0, "kg/m^2/s"),
    "mm a day": lambda d: converted(d, "rain", 24, 0, "mm/day"),
    "fill value": lambda d: encoded(d, ir105={"_FillValue": 250.0}, rain={"_FillValue": 99.0}),
    "undeclared fill": lambda d: d.fillna(9999),
    "undeclared negative fill": lambda d: d.fillna(-999),
    "packed": lambda d: encoded(d, ir105={"dtype": "i4", "scale_factor": 1e-5, "_FillValue": -1}),
    "local clock": lambda d: d.assign_coords(
        time=("time", 9.0 + np.arange(4), {"units": "hours since 2030-07-15 00:00:00 +09:00"})
    ),
    "float days": lambda d: encoded(d, time={"units": "days since 1970-01-01", "dtype": "f8"}),
}  # fmt: skip


def outcome(paths, bbox=None, **options):
    scene = npm.open_scene(paths, bbox, **options)
    return npm.forecast(scene, model="persistence"), scene["other"]["rain"]


def assert_same(ours, theirs):
    for got, wanted in zip(ours, theirs, strict=True):
        xr.testing.assert_allclose(got, wanted, atol=2e-3)


@pytest.fixture(scope="module")
def expected(clean, tmp_path_factory):
    clean.to_netcdf(path := tmp_path_factory.mktemp("clean") / "clean.nc")
    forecast, rain = outcome(path)
    np.testing.assert_array_equal(forecast["past_ir105"][-1], clean["ir105"][-1])
    np.testing.assert_array_equal(rain, clean["rain"])
    return forecast, rain


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_layout_names_and_units_do_not_matter(variant, clean, expected, tmp_path):
    VARIANTS[variant](clean).to_netcdf(tmp_path / "mine.nc")
    assert_same(outcome(tmp_path / "mine.nc"), expected)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_reads_like_netcdf(version, clean, expected, tmp_path):
    turned = VARIANTS["all reversed"](VARIANTS["celsius"](VARIANTS["fill value"](clean)))
    turned.to_zarr(tmp_path / "mine.zarr", zarr_format=version, consolidated=False)
    assert_same(outcome(tmp_path / "mine.zarr"), expected)
    assert_same(outcome(tmp_path), expected)


@pytest.mark.slow
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("start", [0, -180])
def test_the_range_of_longitudes_does_not_matter(place, start, tmp_path):
    data = tidy(PLACES[place])
    data.to_netcdf(tmp_path / "a.nc")
    data.assign_coords(lon=(data["lon"] - start) % 360 + start).sortby("lon").to_netcdf(tmp_path / "b.nc")
    assert_same(outcome(tmp_path / "b.nc"), outcome(tmp_path / "a.nc"))


@pytest.mark.parametrize("box", [(170, -5, -170, 5), (170, -5, 190, 5), (-10, -5, 10, 5), (350, -5, 10, 5)])
@pytest.mark.parametrize("lon", [np.arange(0.5, 360), np.arange(-179.5, 180), np.arange(0.5, 361)])
def test_a_box_may_cross_the_seam_of_a_global_file(box, lon, tmp_path):
    rain = xr.DataArray(lon % 360, {"lon": lon}, name="rain", attrs={"units": "mm/h"})
    rain.expand_dims(time=[pd.Timestamp("2024")], lat=np.arange(-9.5, 10)).to_netcdf(tmp_path / "globe.nc")
    row = npm.open_scene(tmp_path, box)["other"]["rain"][0, 0]
    np.testing.assert_array_equal(row, (box[0] + 0.5 + np.arange(20)) % 360)
    np.testing.assert_array_equal(row, row["x"] % 360)


def test_order_duplicates_and_strays_do_not_matter(clean, expected, tmp_path, caplog):
    folder = tmp_path / "my data [july]"
    (folder / "more").mkdir(parents=True)
    for index, name in enumerate("dbca"):
        clean.isel(time=index).to_netcdf(folder / f"{name}.NC", format="NETCDF3_64BIT")
    shutil.copy(folder / "a.NC", folder / "more" / "a (1).nc")
    (folder / "more" / "loop").symlink_to(folder)
    for name in ("README", "readme.txt", "SHA256SUMS", "a.nc.md5", "._a.nc", ".DS_Store", "Thumbs.db"):
        (folder / name).write_text("not data")
    npm.save_forecast(expected[0], folder / "forecast.nc")
    clean[["rain"]].rename(rain="height").to_netcdf(folder / "terrain.nc")
    assert_same(outcome(folder), expected)
    assert "terrain.nc" in caplog.text
    as_a_shell_lists_them = [path for path in folder.iterdir() if not path.name.startswith(".")]
    assert_same(outcome(sorted(as_a_shell_lists_them, reverse=True)), expected)


def test_an_unusual_name_is_asked_for_and_then_used(clean, expected, tmp_path):
    clean.rename(ir105="temp11", rain="q").to_netcdf(path := tmp_path / "mine.nc")
    with pytest.raises(InputError, match=r"temp11.*--variable ir105=NAME"):
        npm.open_scene(path)
    with pytest.raises(InputError, match="No file has a variable called temp12"):
        npm.open_scene(path, variables={"ir105": "temp12", "rain": "q"})
    assert_same(outcome(path, variables={"ir105": "temp11", "rain": "q"}), expected)


def temperature_called(data, name, **attrs):
    field = data["ir105"].assign_attrs(standard_name="toa_brightness_temperature", **attrs)
    return field.to_dataset(name=name)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.assign(ir105=d["ir105"].drop_attrs()), "ir105 has no units"),
        (lambda d: converted(d, "rain", 1, 0, "mm"), "nothing says over what period"),
        (lambda d: d.drop_vars("time"), "no time coordinate"),
        (lambda d: d.convert_calendar("360_day", align_on="date"), "calendar is 360_day"),
        (lambda d: d.rename(lat="y", lon="x"), "neither latitude and longitude"),
        (lambda d: d.isel(lat=[0, 1, 2, 7]), "not evenly spaced"),
        (lambda d: d.expand_dims(member=3), "3 values along member"),
        (lambda d: d.rename(ir105="B13").assign(C13=d["ir105"]), "Any of B13, C13 could be ir105"),
        (lambda d: temperature_called(d, "C09"), "--variable"),
        (lambda d: temperature_called(d, "Tb", long_name="Water vapour"), "--variable"),
        (lambda d: temperature_called(d, "Tb", wavelength="3.9 um"), "another channel"),
        (
            lambda d: (e := with_2d_coordinates(d)).assign_coords(latitude=e.latitude + e.longitude),
            "curved grid",
        ),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(spoil, message, clean, tmp_path):
    spoil(clean).to_netcdf(tmp_path / "mine.nc")
    with pytest.raises(InputError, match=message) as caught:
        rain_of(npm.open_scene(tmp_path))
    assert "mine.nc" in str(caught.value)


def test_a_cut_classic_file_is_not_read_as_dry(clean, tmp_path):
    clean.to_netcdf(path := tmp_path / "mine.nc", format="NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(InputError, match=r"mine\.nc: It is cut short"):
        npm.open_scene(path)


def test_a_huge_grid_is_refused_before_it_is_read(tmp_path):
    with netCDF4.Dataset(tmp_path / "huge.nc", "w") as file:
        for name in ("lat", "lon"):
            file.createDimension(name, 10**9)
            file.createVariable(name, "f8", (name,), chunksizes=(1000,))
        file.createVariable("ir105", "f4", ("lat", "lon"), chunksizes=(100, 100)).units = "K"
    with pytest.raises(LimitError, match="the limit is 50,000,000"):
        npm.open_scene(tmp_path)


def test_a_projected_file_in_kilometres_is_placed_by_its_grid_mapping(clean, tmp_path):
    data = clean.rename(lat="y", lon="x").assign(map=((), 0, pyproj.CRS("EPSG:32633").to_cf()))
    data.coords["x"] = ("x", 500.0 + 10 * np.arange(45), {"units": "km"})
    data.coords["y"] = ("y", 10.0 * np.arange(30), {"units": "km"})
    data["ir105"].attrs["grid_mapping"] = "map"
    data.drop_vars("rain").to_netcdf(tmp_path / "utm.nc")
    lon, lat = Grid.of(npm.open_scene(tmp_path)["images"]).lonlat()
    assert (lon[0, 0], lat[0, 0], lat[1, 0]) == pytest.approx((15, 0, 0.0905), abs=1e-4)


def test_a_file_can_say_that_it_is_raw(clean, tmp_path):
    clean.to_netcdf(tmp_path / "plain.nc")
    clean.assign_attrs(satellite_longitude=0.0).to_netcdf(tmp_path / "raw.nc")
    assert [is_raw(npm.open_scene(tmp_path / n)["images"].to_dataset()) for n in ("plain.nc", "raw.nc")] == [
        False,
        True,
    ]


@pytest.mark.parametrize("name", ["scene.nc", "scene.zarr"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_scene_saved_by_xarray_opens_again_and_stays_simulated(name, tmp_path):
    scene = npm.simulate(hours=1, bbox=PLACES["dateline"])
    (scene.to_netcdf if name.endswith(".nc") else scene.to_zarr)(tmp_path / name)
    xr.testing.assert_identical(npm.open_scene(tmp_path / name), scene)
