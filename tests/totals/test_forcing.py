"""Fallen and forecast rain as one series, and what `totals` says of the same."""

import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from showery import Showery

import npm
from npm.geo.grid import Grid
from npm.support.errors import InputError, MissingFrameError, OutputError
from npm.totals import Place, member_table, totals_table
from npm.totals.fallen import SOURCES
from npm.totals.footprints import Footprints

ISSUED = pd.Timestamp("2030-07-15T08:00")
BASIN = Place("basin", shapely.box(61.23, -7.1, 63.87, -5.4))


@pytest.fixture(scope="module")
def scene(storms):
    """Radar of 4 mm/h in the west, from 04:00. IMERG of 2 mm/h everywhere, up to 06:00."""
    images = storms["images"].to_dataset()[["ir105"]].sel(time=slice(ISSUED)).load().drop_vars("surroundings")
    ones = xr.ones_like(images["ir105"]).assign_attrs(units="mm/h").rename("rain")
    imerg = (2 * ones[:12]).assign_coords(period=("time", pd.to_timedelta(["30min"] * 12)))
    radar = 4 * ones[8:].where(ones["x"] < 62)
    return xr.DataTree.from_dict({"images": images, "imerg": imerg.to_dataset(), "radar": radar.to_dataset()})


@pytest.fixture(scope="module")
def forecast(scene):
    return npm.forecast(scene, ISSUED, Showery(), hours=2)


def forcing(forecast, scene, output=None, before="6h", **options):
    return npm.forcing(forecast, scene, before, output, model="gpi", **options)


def sources(series, x):
    return [SOURCES[number] for number in series["source"].sel(x=x, y=-6.05).values]


@pytest.mark.slow
def test_each_step_and_cell_takes_the_best_product_and_says_which(forecast, scene):
    series = forcing(forecast, scene)
    assert series.indexes["time"].equals(pd.date_range("2030-07-15T03:00", "2030-07-15T10:00", freq="h"))
    assert sources(series, 61.05) == ["imerg"] * 2 + ["radar"] * 4 + ["forecast"] * 2
    assert sources(series, 64.05) == ["imerg"] * 4 + ["estimate"] * 2 + ["forecast"] * 2
    assert series["rain"].sel(x=61.05, y=-6.05).values.tolist() == [2, 2, 4, 4, 4, 4, 1.75, 1.75]
    estimated = npm.estimate(scene, "2030-07-15T06:00", model="gpi")["total"].sel(x=slice(62, None))
    np.testing.assert_allclose(series["rain"][4:6].sum("time").sel(x=slice(62, None)), estimated, atol=0.01)
    in_real_time = forcing(forecast, scene, as_arrived=True)
    assert sources(in_real_time, 64.05) == ["imerg"] * 2 + ["estimate"] * 4 + ["forecast"] * 2


def test_the_forecasts_own_images_serve_if_no_others_are_given(forecast, scene):
    rain_alone = xr.DataTree.from_dict(
        {"/": xr.Dataset(attrs={"simulated": 1}), "imerg": scene["imerg"].to_dataset()}
    )
    assert (
        sources(forcing(forecast, rain_alone), 61.05) == ["imerg"] * 4 + ["estimate"] * 2 + ["forecast"] * 2
    )


@pytest.mark.slow
def test_the_series_summed_over_a_basin_gives_the_figures_of_totals(scene, tmp_path, nowcast_here):
    npm.save_forecast(forecast := npm.forecast(scene, ISSUED, hours=2), saved := tmp_path / "forecast.nc")
    scene.to_netcdf(inputs := tmp_path / "scene.nc")
    (tmp_path / "basin.geojson").write_text(
        f'{{"type": "Feature", "properties": {{"name": "basin"}}, "geometry": {shapely.to_geojson(BASIN.shape)}}}'
    )
    nowcast_here("forcing", saved, inputs, "--before", "6h", "--members", 3, "-o", tmp_path / "rain.nc")
    areas = ("--areas", tmp_path / "basin.geojson")
    nowcast_here("totals", saved, inputs, "--before", "6h", *areas, "-o", tmp_path / "totals.csv")
    series, table = xr.load_dataset(tmp_path / "rain.nc"), pd.read_csv(tmp_path / "totals.csv")
    basin = Footprints.of([BASIN], Grid.of(forecast))
    steps = basin.mean(series["rain"].values)[0][:, 0]
    np.testing.assert_allclose(table["fallen_mm"], steps[:6].sum(), atol=1e-3)
    np.testing.assert_allclose(table["step_mm"], steps[6:], atol=1e-3)
    np.testing.assert_allclose(table["storm_mm"], steps.cumsum()[6:], atol=2e-3)
    assert table["fallen_from"][0] == "radar 19%; imerg 57%; estimate 24%"
    of_members = basin.mean(series["member_rain"].values)[0][6:, :, 0].T.ravel()
    np.testing.assert_allclose(member_table(forecast, [BASIN], members=3)["step_mm"], of_members, atol=2e-3)


def test_netcdf_is_as_fews_and_wflow_want_it(forecast, scene, tmp_path):
    forcing(forecast, scene, tmp_path / "rain.nc", members=2)
    with netCDF4.Dataset(tmp_path / "rain.nc") as file:
        assert file.Conventions == "CF-1.6" and [file[name].axis for name in ("time", "y", "x")] == [
            "T",
            "Y",
            "X",
        ]
        assert file["member_rain"].dimensions == ("time", "realization", "y", "x")
        assert (
            file["realization"].dtype == "i4"
            and file["analysis_time"].standard_name == "forecast_reference_time"
        )
        assert (file["rain"].units, file["rain"]._FillValue, file["rain"].grid_mapping) == (
            "mm",
            -9999,
            "crs",
        )
        first = netCDF4.num2date(file[file["time"].bounds][0], file["time"].units)
        assert list(map(str, first)) == ["2030-07-15 02:00:00", "2030-07-15 03:00:00"]
        np.testing.assert_array_equal(file["member_rain"][:6, 1], file["rain"][:6])


@pytest.mark.slow
def test_a_folder_has_a_geotiff_for_each_step_and_none_of_an_earlier_series(forecast, scene, tmp_path):
    forcing(forecast, scene, folder := tmp_path / "ef5", members=2)
    series = forcing(forecast, scene, folder, before="1h")
    assert sorted(path.name for path in folder.iterdir()) == [
        *(f"rain_20300715{hour:02}00.tif" for hour in (8, 9, 10)),
        "source",
    ]
    with rasterio.open(folder / "rain_203007150800.tif") as file:
        assert (file.count, file.dtypes, file.profile["tiled"]) == (1, ("float32",), False)
        assert file.res == pytest.approx((0.1, 0.1)) and tuple(file.bounds) == pytest.approx(
            (60, -8, 66.7, -3.5)
        )
        np.testing.assert_array_equal(file.read(1)[::-1], series["rain"][0])
    (folder / "control.txt").write_text("mine")
    with pytest.raises(OutputError, match="other things"):
        forcing(forecast, scene, folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crs", "west", "north", "side", "cells"), [(4326, 61, -5, 1 / 30, 90), (32741, 280e3, 9450e3, 4e3, 70)]
)
def test_the_volume_is_kept_on_the_flood_models_grid(
    forecast, scene, crs, west, north, side, cells, tmp_path
):
    place = rasterio.Affine(side, 0, west, 0, -side, north)
    with rasterio.open(
        tmp_path / "dem.tif", "w", "GTiff", cells, cells, 1, f"EPSG:{crs}", place, "float32"
    ) as file:
        file.write(np.ones((1, cells, cells), "f4"))
    scene = scene.drop_nodes("radar")  # at its edge, each grid decides by its own cells
    series, own = forcing(forecast, scene, grid=tmp_path / "dem.tif"), forcing(forecast, scene)
    ground = shapely.segmentize(shapely.box(west, north - side * cells, west + side * cells, north), side)
    outline = shapely.transform(ground, lambda xy: np.column_stack(Grid.of(series).to_lonlat(*xy.T)))
    expected = Footprints.of([Place("model", outline)], Grid.of(own)).mean(own["rain"].values)[0][:, 0]
    assert series.sizes["x"] == cells
    np.testing.assert_allclose(series["rain"].mean(["y", "x"]), expected, rtol=0.005)


@pytest.mark.slow
def test_missing_rain_is_refused_or_filled_as_asked_and_only_where_cells_are_active(
    forecast, scene, tmp_path
):
    latitudes, longitudes = (
        np.arange(-5.05, -6, -0.1),
        np.arange(66.05, 67, 0.1),
    )  # its east lies off the forecast
    maps = xr.Dataset(
        {"wflow_subcatch": (("lat", "lon"), np.ones((10, 10)))}, {"lat": latitudes, "lon": longitudes}
    )
    with pytest.raises(MissingFrameError, match=r"30 cell\(s\), 30.0% of the grid"):
        forcing(forecast, scene, tmp_path / "rain.nc", grid=maps)
    with pytest.raises(OutputError, match="as dry"):
        forcing(forecast, scene, tmp_path / "ef5", grid=maps, missing="keep")
    assert not list(tmp_path.iterdir())
    nearest, steady, kept = (
        forcing(forecast, scene, grid=maps, missing=way, members=2) for way in ("nearest", 3, "keep")
    )
    np.testing.assert_array_equal(nearest["member_rain"][..., -1], nearest["member_rain"][..., 6])
    assert (steady["rain"][..., 7:] == 3).all() and (
        steady["source"][..., 7:] == SOURCES.index("filled")
    ).all()
    assert kept["rain"][..., 7:].isnull().all()
    maps.where(maps["lon"] < 66.7).to_netcdf(tmp_path / "staticmaps.nc")
    assert forcing(forecast, scene, grid=tmp_path / "staticmaps.nc")["rain"][..., :7].notnull().all()
    with pytest.raises(MissingFrameError, match="shorter --before"):
        forcing(forecast, scene, before="24h", missing="nearest")


def test_totals_leave_fallen_rain_unknown_if_a_step_is_missing(forecast, scene):
    row = totals_table(
        forecast, [BASIN], fallen=npm.rain_before(forecast, scene, "10h", model="gpi"), members=0
    ).iloc[0]
    assert np.isnan([row["fallen_mm"], row["storm_mm"]]).all() and row["fallen_from"].startswith(
        "missing 20%"
    )


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"before": "90min"}, "whole number of its steps"),
        ({}, {"missing": "dry"}, "or a rate in mm/h"),
        ({"lead": [1]}, {"before": "1h"}, "every lead|whole number"),
    ],
)
def test_a_bad_request_is_refused(forecast, scene, change, options, cause):
    with pytest.raises(InputError, match=cause):
        forcing(forecast.isel(change), scene, **options)
