"""Kinds of file that are easily misread. Each gives the right values, or a message with the true cause."""

import os

import builders
import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

import npm
from npm.geo.grid import Grid
from npm.readers import probe
from npm.scenes.scene import images_of, open_rain, rain_of
from npm.scenes.surroundings import with_surroundings
from npm.support.errors import InputError

T = pd.Timestamp("2030-08-04")
CLEAN = builders.weather()
IMAGES, RAIN = CLEAN[["ir105"]], CLEAN[["rain"]]


def opened(data, folder, name="mine.nc", **options):
    data.to_netcdf(folder / name)
    return npm.open_scene(folder, **options)


def assert_holds(field, wanted, atol=0.01):
    np.testing.assert_allclose(field, wanted, atol=atol)
    assert field.indexes["time"].equals(wanted.indexes["time"])


def band(kelvin, **attrs):
    field = xr.full_like(CLEAN["ir105"], kelvin).assign_attrs(
        standard_name="toa_brightness_temperature", **attrs
    )
    return field.to_dataset(name="CMI")


BANDS = {
    "a wavelength variable": lambda kelvin, size, number: band(kelvin).assign(
        band_wavelength=("band", [size])
    ),
    "a number variable": lambda kelvin, size, number: band(kelvin).assign(band_id=number),
    "satpy's text": lambda kelvin, size, number: band(
        kelvin, wavelength=f"{size} µm ({size - 1}-{size + 1} µm)"
    ),
    "nanometres": lambda kelvin, size, number: band(kelvin, central_wavelength=1000 * size),
    "a global attribute": lambda kelvin, size, number: band(kelvin).assign_attrs(channel=f"B{number:02}"),
    "the file's name": lambda kelvin, size, number: band(kelvin),
}


@pytest.mark.slow
@pytest.mark.parametrize("said_by", BANDS)
@pytest.mark.parametrize("variables", [None, {"ir105": "CMI"}])
def test_the_band_is_the_one_that_the_file_says(said_by, variables, tmp_path):
    for kelvin, size, number in ((280, 3.9, 7), (240, 6.2, 8), (220, 10.3, 13), (260, 12.3, 15)):
        name = f"goes_C{number:02}.nc" if said_by == "the file's name" else f"{number:02}.nc"
        BANDS[said_by](kelvin, size, number).to_netcdf(tmp_path / name)
    images = npm.open_scene(tmp_path, variables=variables)["images"]
    assert (images["ir105"] == 220).all()
    assert variables or (images["wv063"] == 240).all()


def test_a_lesser_window_serves_only_alone(tmp_path):
    assert (opened(band(230, wavelength=11.2), tmp_path, "a.nc")["images"]["ir105"] == 230).all()
    best = opened(band(220, wavelength=10.3).isel(time=[0, 1]), tmp_path, "b.nc")["images"]["ir105"]
    assert (best == 220).all() and len(best) == 2


def test_bands_along_a_dimension_and_a_number_that_means_another_band(tmp_path):
    stack = xr.concat([band(280), band(250), band(220)], "band").assign_coords(
        wavelength=("band", [3.9, 7.3, 10.4])
    )
    stack["ch08"] = band(290, wavelength=9.7)["CMI"]
    images = opened(stack, tmp_path)["images"].to_dataset()
    assert {name: float(field.max()) for name, field in images.items()} == {"ir105": 220, "wv073": 250}


def on_clock(units, first, **attrs):
    return IMAGES.assign_coords(
        time=("time", first + np.arange(3.0), {"units": f"hours since {units}", **attrs})
    )


@pytest.mark.parametrize(
    "data",
    [
        on_clock("2030-08-04 00:00:00 UTC+8", 8),
        on_clock("2030-8-3 0:0:0 GMT-6", 18),
        on_clock("2030-08-04T05:30:00+0530", 0),
        on_clock("2030-08-03 00:00:00 -6:00", 18),
        on_clock("2030-08-04 UTC+9", 9),
        on_clock("2030-08-04 00:00:00.0 0:00", 0),
        on_clock("2030-08-04", 9, time_zone="Asia/Seoul"),
        on_clock("2030-08-04", 7).assign_attrs(timezone="UTC+7"),
        IMAGES.assign_coords(time=[f"2030/08/04 0{hour}:00" for hour in range(3)]),
    ],
)
def test_times_become_utc(data, tmp_path):
    assert_holds(opened(data, tmp_path)["images"]["ir105"], CLEAN["ir105"])


@pytest.mark.parametrize(
    "data", [on_clock("2030-08-04 00:00 CST", 0), on_clock("2030-08-04", 0, long_name="Local time")]
)
def test_a_zone_that_cannot_be_known_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="unknown or ambiguous"):
        opened(data, tmp_path)


@pytest.mark.parametrize(
    ("attrs", "encoding"),
    [
        ({"valid_range": np.float32([0, 300])}, {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -999}),
        ({"valid_range": np.int16([0, 300])}, {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -999}),
        ({"valid_max": 300.0}, {"dtype": "i2", "scale_factor": 0.1, "add_offset": 50, "_FillValue": -999}),
        ({"valid_max": 0.1}, {}),  # from when it was in kg m-2 s-1
        ({}, {"_FillValue": 0.0}),
        ({}, {"dtype": "i2", "scale_factor": 0.001, "add_offset": 20.0004, "_FillValue": -32767}),  # dry is below 0
    ],
)  # fmt: skip
def test_no_range_or_fill_value_eats_real_rain(attrs, encoding, tmp_path):
    RAIN.assign(rain=RAIN["rain"].assign_attrs(attrs)).to_netcdf(
        tmp_path / "a.nc", encoding={"rain": encoding}
    )
    assert_holds(rain_of(npm.open_scene(tmp_path)), CLEAN["rain"])


def test_flags_outside_a_sound_range_and_unwritten_cells_are_missing(tmp_path):
    RAIN.drop_vars("rain").to_netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        rain = file.createVariable("rain", "u2", ("time", "lat", "lon"))
        rain[0, 0, :3] = [4000, 30000, 30001]
        rain.setncatts({"units": "mm/h", "scale_factor": 0.01})
        flagged = file.createVariable("radar", "u2", ("time", "lat", "lon"))
        flagged[0, 0, :3] = [4000, 30000, 30001]
        flagged.setncatts({"units": "mm/h", "scale_factor": 0.01, "valid_range": np.uint16([0, 30000])})
    scene = npm.open_scene(tmp_path, variables={"rain": "rain"})
    np.testing.assert_allclose(scene["other"]["rain"][0, 0, :4], [40, 300, 300.01, np.nan])
    np.testing.assert_allclose(scene["radar"]["rain"][0, 0, :4], [40, 300, np.nan, np.nan])


def test_tiles_make_one_field_however_their_times_are_split(tmp_path, caplog):
    for row, lat in enumerate((slice(0, 10), slice(10, 20))):
        CLEAN.isel(lat=lat, lon=slice(0, 15)).to_netcdf(tmp_path / f"west{row}.nc")
        for hour in range(3):
            CLEAN.isel(lat=lat, lon=slice(14, 28), time=[hour]).to_netcdf(tmp_path / f"east{row}{hour}.nc")
    for scene in (npm.open_scene(tmp_path), with_surroundings(npm.open_scene(tmp_path, (10, 9, 10.5, 9.5)))):
        assert_holds(scene["images"]["ir105"], CLEAN["ir105"])
        assert_holds(scene["other"]["rain"], CLEAN["rain"])
    assert not caplog.text


def test_of_copies_that_disagree_the_newest_is_used_and_both_are_named(tmp_path, caplog):
    (RAIN * 2).to_netcdf(tmp_path / "a.nc")
    os.utime(tmp_path / "a.nc", (0, 0))
    scene = opened(RAIN, tmp_path, "b.nc")
    assert (
        "a.nc: Its rain at 2030-08-04 00:00 UTC differs from that of" in caplog.text and "b.nc" in caplog.text
    )
    assert_holds(rain_of(scene), CLEAN["rain"])


@pytest.mark.parametrize(
    ("other", "said"),
    [
        (RAIN.assign_coords(lon=RAIN["lon"] + 50), "lies apart"),
        (RAIN.coarsen(lat=2, lon=2).mean(), "on another grid"),
    ],
)
def test_rain_that_is_not_used_is_named(other, said, tmp_path, caplog):
    other.to_netcdf(tmp_path / "other.nc")
    os.utime(tmp_path / "other.nc", (0, 0))
    assert_holds(rain_of(opened(CLEAN, tmp_path)), CLEAN["rain"])
    assert "other.nc" in caplog.text and said in caplog.text


@pytest.mark.parametrize(
    "name",
    [
        "merg_2030080400_4km-pixel.nc",
        "3B-HHR.MS.MRG.3IMERG.20300804-S000000-E002959.0000.V07B.HDF5.nc4",
        "OR_ABI-L2-CMIPF-M6C13_G16_s20302160000206_e20302160009514_c20302160009599.nc",
        "gk2a_ami_le1b_ir105_fd020ge_203008040000.nc",
    ],
)
def test_a_known_name_hides_nothing_that_the_file_holds(name, tmp_path):
    scene = opened(CLEAN.rename(ir105="Tb", rain="precipitationCal"), tmp_path, name)
    assert_holds(images_of(scene)["ir105"], CLEAN["ir105"])
    assert_holds(rain_of(scene), CLEAN["rain"])


@pytest.mark.parametrize("added", [0, 75])
def test_older_mergir_in_counts_or_in_kelvin(added, tmp_path):
    field = (CLEAN["ir105"] - 75 + added).assign_attrs(units="", long_name="IR BT (add 75 to this value)")
    field.encoding = {"missing_value": 255.0 + added, "_FillValue": None}
    scene = opened(field.to_dataset(name="ch4"), tmp_path, "merg_2030080400_4km-pixel.nc")
    assert_holds(scene["images"]["ir105"], CLEAN["ir105"])


def test_scan_line_times_and_the_satellites_place_are_not_axes(tmp_path):
    for hour, time in enumerate(CLEAN.indexes["time"]):
        lines = ("lat", time + pd.to_timedelta(480 - np.arange(20), "s"))
        frame = IMAGES.isel(time=[hour]).assign_coords(acq_time=lines)
        if hour:  # as satpy writes a single scene
            frame = frame.isel(time=0, drop=True)
            frame["ir105"].attrs["start_time"] = f"{time:%Y-%m-%d %H:%M}:09.5"
        frame.to_netcdf(tmp_path / f"{'abc'[hour]}.nc")
    assert_holds(npm.open_scene(tmp_path)["images"]["ir105"], CLEAN["ir105"])
    places = {f"sub_{way}": ("time", np.zeros(3), {"units": f"degrees_{way}"}) for way in ("east", "north")}
    xr.Dataset(places).merge(IMAGES).to_netcdf(tmp_path / "places.nc")
    assert_holds(npm.open_scene(tmp_path / "places.nc")["images"]["ir105"], CLEAN["ir105"])


def test_channels_stamped_seconds_apart_share_a_frame(tmp_path):
    later = IMAGES.rename(ir105="wv063").assign_coords(time=IMAGES["time"] + np.timedelta64(3, "s"))
    later.to_netcdf(tmp_path / "vapour.nc")
    assert_holds(opened(IMAGES, tmp_path)["images"]["wv063"], CLEAN["ir105"])


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_of_two_satellites_the_better_view_is_used(names, tmp_path):
    for name, longitude in zip(names, (-75, -137), strict=True):
        crs = pyproj.CRS(f"+proj=geos +lon_0={longitude} +h=35786023 +ellps=WGS84")
        x, y = np.add.outer(pyproj.Proj(crs)(-124, 44), 9000 * np.arange(-20, 20))
        field = xr.DataArray(np.full((1, 40, 40), 280.0), {"time": [T], "y": y, "x": x}, attrs={"units": "K"})
        xr.Dataset({"C13": field, "crs": ((), 0, crs.to_cf())}).to_netcdf(tmp_path / f"{name}.nc")
    images = npm.open_scene(tmp_path, (-125, 43, -123, 45))["images"]
    assert images["satellite_longitude"] == Grid.of(images).satellite_longitude == -137


@pytest.mark.parametrize(
    "pattern", ["data [2030]/*.nc", "data [[]2030]/*", "da*/run[1] é#?.nc", "**/run[1]*.nc", "data [2030]"]
)
def test_special_characters_in_paths(pattern, tmp_path):
    (tmp_path / "data [2030]").mkdir()
    IMAGES.to_netcdf(tmp_path / "data [2030]" / "run[1] é#?.nc")
    assert_holds(npm.open_scene(tmp_path / pattern)["images"]["ir105"], CLEAN["ir105"])


@pytest.mark.parametrize("stamp", ["%Y%m%d%H%M", "%Y-%m-%dT%H-%M-%SZ", "%Y%m%d_%H", "%Y.%m.%d_%H%M"])
def test_a_series_with_the_time_in_its_names(stamp, tmp_path):
    for time in CLEAN.indexes["time"]:
        frame = CLEAN.sel(time=time, drop=True)
        frame[["ir105"]].to_netcdf(tmp_path / f"v2_{time:{stamp}}_west.nc")
        builders.geotiff(tmp_path / "tiffs" / f"B13_{time:{stamp}}.tif", frame["ir105"].values)
        tenths = np.rint(10 * frame["rain"].values).astype("u2")
        builders.geotiff(
            tmp_path / "tiffs/rain" / f"{time:{stamp}}.tif", tenths, scales=0.1, units="mm/h", nodata=9999
        )
    builders.geotiff(tmp_path / "tiffs/elevation.tif", tenths)
    assert_holds(npm.open_scene(tmp_path / "*.nc")["images"]["ir105"], CLEAN["ir105"])
    scene = npm.open_scene(tmp_path / "tiffs")
    assert_holds(scene["images"]["ir105"], CLEAN["ir105"])
    assert_holds(rain_of(scene), CLEAN["rain"])
    assert Grid.of(scene["images"]).bounds() == (10, 9, 12.8, 11)


def test_a_geotiff_that_says_nothing_is_asked_about_and_then_read(tmp_path):
    builders.geotiff(tmp_path / "qpe_203008040030.tif", CLEAN["rain"].values[0] / 2)
    with pytest.raises(InputError, match="--variable rain=band1:UNITS"):
        npm.open_scene(tmp_path)
    rain = rain_of(npm.open_scene(tmp_path, variables={"rain": "qpe:mm/30min"}))
    assert_holds(rain, CLEAN["rain"][:1])
    builders.geotiff(local := tmp_path / "ir_203008040900_KST.tif", CLEAN["ir105"].values[0])
    with pytest.raises(InputError, match=r"local \(KST\)"):
        npm.open_scene(local)


def amounts(scale, **attrs):
    """The rain of the hour that ends at each stamp."""
    ending = RAIN.assign_coords(time=RAIN["time"] + np.timedelta64(1, "h"))
    return (scale * ending["rain"]).drop_attrs().assign_attrs(attrs).to_dataset(name="tp")


@pytest.mark.parametrize(
    "data",
    [
        amounts(1, units="mm", cell_methods="time: sum"),
        amounts(0.001, units="m", long_name="1-hour accumulated precipitation"),
        amounts(1, units="kg m-2", accumulation_period="PT60M"),
        amounts(1, units="mm/60min"),
    ],
)
def test_amounts_over_a_stated_period_become_means(data, tmp_path, caplog):
    rain = rain_of(opened(data, tmp_path))
    assert_holds(rain, CLEAN["rain"])
    assert (rain["period"] == np.timedelta64(1, "h")).all() and "end at each stamp" in caplog.text


def test_daily_files_are_daily_means_whatever_their_units(tmp_path):
    for day in range(3):
        RAIN.isel(time=[0]).assign_coords(time=[T + pd.Timedelta(days=day)]).to_netcdf(tmp_path / f"{day}.nc")
    assert (rain_of(npm.open_scene(tmp_path))["period"] == np.timedelta64(1, "D")).all()


GAUGES = xr.Dataset(
    {"precip": (("time", "id"), np.ones((3, 2)), {"units": "mm/h"})},
    {"time": CLEAN["time"], "lat": ("id", [9.5, 10]), "lon": ("id", [11, 12])},
)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda to: amounts(1, units="mm").to_netcdf(to / "rain.nc"), "nothing says over what period"),
        (lambda to: RAIN.drop_attrs().to_netcdf(to / "rain.nc"), "rain has no units"),
        (
            lambda to: RAIN.rename(rain="precip").assign(rr=RAIN["rain"]).to_netcdf(to / "rain.nc"),
            "Any of precip, rr",
        ),
        (lambda to: GAUGES.to_netcdf(to / "rain.nc"), "such as gauges"),
        (
            lambda to: (to / "3B-HHR.MS.MRG.3IMERG.20300804.HDF5").write_text("<html>Log in</html>"),
            "a web page",
        ),
        (lambda to: (to / "MRMS_PrecipRate.grib2.gz").write_bytes(b"\x1f\x8b\x08"), "cut short"),
    ],
)
def test_rain_that_cannot_be_read_stops_only_the_jobs_that_need_it(spoil, cause, tmp_path, caplog):
    spoil(tmp_path)
    scene = opened(IMAGES, tmp_path)
    assert npm.forecast(scene, model="gpi")["rain"].max() == 3 and cause in caplog.text
    with pytest.raises(InputError, match=cause):
        rain_of(scene)


def test_rain_alone_can_be_had_wherever_the_images_lie(tmp_path):
    IMAGES.assign_coords(lon=IMAGES["lon"] + 50).to_netcdf(tmp_path / "images.nc")
    assert open_rain(tmp_path) == []
    RAIN.to_netcdf(tmp_path / "rain.nc")
    assert_holds(rain_of(*open_rain(tmp_path)), CLEAN["rain"])


def test_a_file_that_is_gone_or_empty_is_not_called_damaged(tmp_path):
    images = opened(IMAGES, tmp_path)["images"]
    (tmp_path / "mine.nc").unlink()
    with pytest.raises(InputError, match=r"mine\.nc: it has been moved or deleted"):
        images.load()
    (tmp_path / "mine.nc").touch()
    with pytest.raises(InputError, match=r"mine\.nc: it is empty"):
        npm.open_scene(tmp_path)


@pytest.mark.slow
def test_a_header_that_hangs_the_library_is_an_error(tmp_path, monkeypatch):
    IMAGES.to_netcdf(path := tmp_path / "mine.nc")
    content = bytearray(path.read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 32] = bytes(16)  # free space of no size, which HDF5 steps over for ever
    path.write_bytes(content)
    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"mine\.nc: .* not read it after 0.5 s"),
    ):
        patch.setattr(probe, "SECONDS", 0.5)
        npm.open_scene(path)
    assert_holds(opened(IMAGES, tmp_path)["images"]["ir105"], CLEAN["ir105"])
