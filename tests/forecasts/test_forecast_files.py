"""Saved forecasts, and `nowcast forecast` on files."""

import builders
import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.warp
import xarray as xr
from packed import assert_same_but_for_packing
from showery import Showery
from typer.testing import CliRunner

import npm
from npm.nowcasters.protocol import Needs
from npm.support.errors import InputError, NowcastError, OutputError
from workbench.cli import app

STORM = (126.85, 36.35)


def run(*arguments):
    """The command, in this process. A mistake comes back as `exception`, which `main` would print."""
    return CliRunner().invoke(app, list(map(str, arguments)))


class ColdIsWet:
    def __init__(self, resolution):
        self.needs = Needs(resolution=resolution, required=1, corrected=False)

    def forecast(self, past, leads):
        rain = [(285 - past["ir105"].values[-1]).clip(0) / step for step in range(1, len(leads) + 1)]
        return xr.Dataset({"rain": (("lead", "y", "x"), np.array(rain))})


@pytest.fixture(scope="module", params=[0.1, 0.02], ids=["degrees", "lambert"])
def forecast(request, tmp_path_factory):
    path = builders.gk2a(
        tmp_path_factory.mktemp("ko"), "2024-07-26T18", builders.storm(*STORM, 0.1), area="ko"
    )
    return npm.forecast(npm.open_scene(path, (124, 35.5, 128, 38.5)), model=ColdIsWet(request.param))


@pytest.mark.slow
def test_netcdf_holds_the_whole_forecast_in_cf(forecast, tmp_path):
    npm.save_forecast(forecast, path := tmp_path / "new" / "f.nc")
    assert_same_but_for_packing(npm.open_forecast(path), forecast)
    with netCDF4.Dataset(path) as file:
        assert (file["rain"].units, file["rain"].grid_mapping) == ("mm/h", "crs")
        assert (file["lead"].units, file["lead"][:].tolist()) == ("hours", [1, 2, 3, 4, 5, 6])
        assert str(netCDF4.num2date(file["valid_time"][0], file["valid_time"].units)) == "2024-07-26 19:00:00"


@pytest.mark.parametrize("name", ["f.tif", "f.nc"])
def test_gdal_finds_the_storm_where_it_is(name, forecast, tmp_path):
    npm.save_forecast(forecast, path := tmp_path / name)
    with rasterio.open(path if name.endswith(".tif") else f'NETCDF:"{path}":rain') as file:
        bands = file.read()
        x, y = file.xy(*np.unravel_index(np.nanargmax(bands[0]), file.shape))
        place = np.ravel(rasterio.warp.transform(file.crs, "EPSG:4326", [x], [y]))
        assert place == pytest.approx(STORM, abs=0.012)
        assert file.units == ("mm/h",) * 6 and np.isnan(file.nodata)
    np.testing.assert_allclose(bands, forecast["rain"][:, ::-1], atol=0.008)


def test_geotiff_bands_state_their_times_and_the_simulated_label(storms, tmp_path):
    npm.save_forecast(npm.forecast(storms, "2030-07-15T22:00", "persistence"), tmp_path / "f.TIFF")
    with rasterio.open(tmp_path / "f.TIFF") as file:
        assert file.descriptions[2] == "Rain rate at 2030-07-16T01:00:00Z (+3 h)"
        assert file.tags(3) == {"units": "mm/h", "valid_time": "2030-07-16T01:00:00Z", "lead_hours": "3"}
        assert (file.tags()["simulated"], file.tags()["title"]) == ("1", "Simulated rain forecast")
        assert tuple(file.bounds) == pytest.approx((60, -8, 66.7, -3.5)) and file.crs.to_epsg() == 4326


def test_geotiff_holds_any_field_with_a_band_for_each_lead_and_member(storms, tmp_path):
    forecast = npm.forecast(storms, "2030-07-15T12:00", Showery(), hours=2, members=3)
    npm.save_forecast(forecast, path := tmp_path / "f.tif", field="member_total")
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(4), forecast["member_total"][1, 1, ::-1])
        assert file.count == 6 and file.units[3] == "mm"
        assert (file.tags(4)["member"], file.tags(4)["lead_hours"]) == ("1", "2")
    npm.save_forecast(forecast.isel(lead=1), path, field="total")
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read(), forecast["total"][1:, ::-1])
    npm.save_forecast(forecast.drop_vars("total"), path, field="total")
    with rasterio.open(path) as file:
        assert "sums of the `rain` maps" in file.tags()["comment"]
    with pytest.raises(InputError, match=r"no field 'snow'\. It has: rain"):
        npm.save_forecast(forecast, path, field="snow")


@pytest.mark.slow
def test_a_saved_forecast_gives_the_same_totals_and_members(storms, tmp_path):
    scene = storms.isel(time=slice(25)).load().copy(deep=True)
    scene["images/ir105"][:, 5:9, 10:20] = np.nan
    forecast = npm.forecast(scene)
    npm.save_forecast(forecast, path := tmp_path / "odds.nc")
    assert path.stat().st_size < forecast.nbytes / 4
    saved, drawn = npm.draw_members(npm.open_forecast(path), 5), npm.draw_members(forecast, 5)
    assert_same_but_for_packing(saved, drawn)
    for name in ("odds", "chance", "mean_rain", "total", "member_total"):
        xr.testing.assert_allclose(saved[name], drawn[name], atol=1e-5)
    with xr.open_dataset(path) as plain:
        for name, within in (("rain", 0.008), ("total", 0.032), ("chance", 0.004)):
            np.testing.assert_allclose(plain[name], forecast[name], atol=within)
        np.testing.assert_array_equal(plain["rain"] >= 1, forecast["rain"] >= 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changed",
    [
        lambda forecast: forecast.isel(lead=[1]),
        lambda forecast: forecast.isel(lead=1),
        lambda forecast: forecast.isel(x=3),
        lambda forecast: forecast.assign(total=forecast["total"] * 2, mean_rain=forecast["mean_rain"] * 2),
        lambda forecast: xr.concat([forecast], "init_time", data_vars="all"),
    ],
)
def test_a_forecast_that_a_user_has_changed_is_saved_as_it_stands(changed, storms, tmp_path):
    forecast = changed(npm.forecast(storms, "2030-07-15T12:00", Showery(), hours=2, members=2))
    npm.save_forecast(forecast, tmp_path / "changed.nc")
    assert_same_but_for_packing(npm.open_forecast(tmp_path / "changed.nc"), forecast)


def test_leads_of_ten_minutes_reopen_as_they_were(tmp_path):
    model = Showery()
    model.needs = Needs(step_minutes=10, frames=2, required=2)
    forecast = npm.forecast(npm.simulate(hours=1, bbox=(60, -8, 61, -7), step_minutes=10), model=model)
    npm.save_forecast(forecast, tmp_path / "now.nc")
    in_hours = {"units": "hours", "dtype": "f8"}
    forecast.assign_attrs(format_version=2).to_netcdf(tmp_path / "then.nc", encoding={"lead": in_hours})
    for name in ("now.nc", "then.nc"):
        assert npm.open_forecast(tmp_path / name).indexes["lead"].equals(forecast.indexes["lead"])
    with xr.open_dataset(tmp_path / "now.nc", decode_timedelta=True) as plain:
        assert plain.indexes["lead"].equals(forecast.indexes["lead"])


@pytest.mark.parametrize(
    ("name", "field"), [("f.zarr", None), ("f.pdf", None), ("f", None), ("f.nc", "total")]
)
def test_a_name_that_promises_something_else_is_refused(name, field, forecast, tmp_path):
    with pytest.raises(OutputError, match=r"\.tif"):
        npm.save_forecast(forecast, tmp_path / name, field=field)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_keeps_the_old_file(forecast, tmp_path):
    (path := tmp_path / "f.nc").write_text("old")
    with pytest.raises(TypeError):
        npm.save_forecast(forecast.assign_attrs(unwritable=None), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(OutputError, match="Cannot write"):
        npm.save_forecast(forecast, path / "f.nc")


def test_only_a_forecast_of_a_known_version_opens(forecast, tmp_path):
    npm.save_forecast(forecast.assign_attrs(format_version=99), tmp_path / "later.nc")
    forecast.drop_attrs().drop_vars("init_time").to_netcdf(tmp_path / "other.nc")
    for name, message in {
        "later.nc": "later release",
        "other.nc": "not a forecast",
        "no.nc": "Cannot read",
    }.items():
        with pytest.raises(InputError, match=message):
            npm.open_forecast(tmp_path / name)


@pytest.fixture
def folder(tmp_path):
    """Hours 0, 1 and 3 of a storm."""
    for hour in (0, 1, 3):
        storm = builders.storm(1 + hour / 5, 1)
        builders.mergir(tmp_path, pd.Timestamp(2020, 1, 1, hour), storm, extent=(0, 0, 4, 3))
    return tmp_path


def test_the_command_names_a_gap_and_fills_it_when_asked(folder):
    output = folder / "f.nc"
    command = ("forecast", folder, "--model", "advection", "--time", "2020-01-01T12:00+09:00", "-o", output)
    refused = run(*command).exception
    assert isinstance(refused, NowcastError) and "2020-01-01 02:00 UTC" in str(refused)
    assert not output.exists()
    npm.save_forecast(npm.forecast(npm.open_scene(folder), model="gpi"), output)
    assert "interpolated" in run(*command, "--fill-gaps").stdout
    saved = npm.open_forecast(output)
    assert saved["init_time"] == pd.Timestamp("2020-01-01T03") and "interpolated" in saved.attrs["repairs"]


def test_the_command_takes_a_variable_and_never_overwrites_an_input(storms, tmp_path):
    mine = tmp_path / "mine.nc"
    storms["images"]["ir105"][:1].drop_attrs(deep=False).assign_attrs(units="K").rename("t11").to_netcdf(mine)
    command, before = (
        ("forecast", tmp_path, "--model", "gpi", "--variable", "ir105=t11", "-o"),
        mine.read_bytes(),
    )
    assert "one of the inputs" in str(run(*command, mine).exception) and mine.read_bytes() == before
    assert run(*command, tmp_path / "f.tif").exit_code == 0
    with rasterio.open(tmp_path / "f.tif") as file:
        assert file.count == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([".", "-o", "f.jpg"], "must end in"),
        (["-o", "f.nc"], "either satellite files, or --source"),
        (["--source", "gk2a", "-o", "f.nc"], "--bbox"),
        (["x.nc", "-o", "f.nc"], "no file or folder"),
        ([".", "--model", "unknown", "-o", "f.nc"], "persistence"),
    ],
)
def test_a_bad_request_gets_a_message(arguments, message, folder, monkeypatch):
    monkeypatch.chdir(folder)
    inputs = set(folder.iterdir())
    refused = run("forecast", *arguments).exception
    assert isinstance(refused, NowcastError) and message in str(refused)
    assert set(folder.iterdir()) == inputs


@pytest.mark.slow
def test_a_message_ends_the_process_with_no_traceback(nowcast, tmp_path):
    result = nowcast("forecast", ".", "-o", "f.jpg", cwd=tmp_path)
    assert result.returncode == 1 and "must end in" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.slow
def test_the_real_case_rains_under_cold_cloud(native, tmp_path):
    result = run("forecast", native, "--time", "2016-08-04T17:00", "-o", tmp_path / "f.nc")
    assert result.exit_code == 0, result.exception
    saved = npm.open_forecast(tmp_path / "f.nc")
    assert dict(saved["rain"].sizes) == {"lead": 6, "y": 245, "x": 480} and not saved.attrs["simulated"]
    rain, last = saved["rain"].values[0], saved["past_ir105"].values[-1]
    assert rain[last < 220].mean() > 1 > 20 * rain[last > 280].mean()
