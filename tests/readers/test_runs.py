"""Other programs' forecasts, as runs."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from weather_runs import (
    ECMWF_TP,
    HOUR,
    PRATE,
    cf_run,
    export_with_pysteps,
    grib_message,
    write_cf_run,
    write_gfs_run,
)

from npm.geo.grid import Box, Grid
from npm.readers.runs.opening import holds_runs, open_runs
from npm.support.digest import digest
from npm.support.errors import InputError

START = pd.Timestamp("2030-07-15")
GRID = Grid(-1.0, 10.0, 0.25, 0.25, 9, 5)  # across the meridian at which GRIB's longitudes begin again
RATES = np.random.default_rng(0).gamma(0.5, 4, (14, *GRID.shape)).astype("f4")


def hours(first, last):
    return START + HOUR * pd.Index(range(first, last + 1))


def rates_of(given, last=14, first=0, grid=GRID):
    (run,) = open_runs(given).runs
    return run.mean_rates(hours(first, last), grid)


def saved(dataset, folder):
    dataset.to_netcdf(folder / "theirs.nc")
    return folder / "theirs.nc"


def unbounded(values, **attrs):
    run = cf_run(START, RATES, GRID).drop_vars("step_bounds")
    del run["step"].attrs["bounds"]
    return run.assign(tp=(run["tp"].dims, values, attrs))


def by_valid_time(run):
    times = START + HOUR * pd.Index(run["step"].values)
    bounds = (("time", "bound"), np.stack([times - HOUR, times], axis=1))
    run = run.drop_vars(["step", "step_bounds"]).rename(time="analysis_time", step="time")
    return run.assign_coords(time=times).assign(time_bnds=bounds)


LAYOUTS = {
    "bounded steps": lambda: cf_run(START, RATES, GRID),
    "valid times": lambda: by_valid_time(cf_run(START, RATES, GRID)),
    "north first, east of 0, turned": lambda: (
        cf_run(START, RATES, GRID)
        .assign_coords(lon=GRID.x % 360)
        .sortby("lon")
        .sortby("lat", ascending=False)
        .transpose("lon", ...)
    ),
    "a run along time": lambda: (
        unbounded(RATES, units="mm/1h").expand_dims("time").assign_coords(time=[START])
    ),
    "metres from the start": lambda: unbounded(
        RATES.cumsum(0) / 1000, units="m", long_name="Rain since the start"
    ),
    "ECMWF through cfgrib": lambda: unbounded(
        RATES.cumsum(0), units="kg m**-2", GRIB_stepType="accum"
    ).assign_attrs(GRIB_centre="ecmf"),
    "mean flux": lambda: unbounded(RATES / 3600, units="kg m-2 s-1", cell_methods="time: mean"),
    "sums": lambda: unbounded(RATES, units="mm", cell_methods="time: sum"),
}


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_steps_from_a_file_or_from_memory(layout, tmp_path):
    path = saved(LAYOUTS[layout](), tmp_path)
    np.testing.assert_allclose(rates_of(path), RATES, atol=1e-4)
    np.testing.assert_allclose(rates_of(xr.load_dataset(path, decode_timedelta=True)), RATES, atol=1e-4)
    assert holds_runs(path)


@pytest.mark.filterwarnings("ignore:Consolidated")
def test_a_zarr_store_of_runs_and_members(tmp_path):
    runs = [cf_run(START + 6 * HOUR * n, [RATES * n, RATES * n + 2], GRID, source="GFS") for n in range(3)]
    xr.concat(runs, "time", data_vars=["tp"]).to_zarr(tmp_path / "all.zarr")
    opened = pickle.loads(pickle.dumps(open_runs(tmp_path / "all.zarr")))
    assert (opened.name, list(opened.arrival_times.hour)) == ("gfs", [4, 10, 16])
    assert opened.arrived(START + 4 * HOUR - pd.Timedelta("1s")) == []
    assert opened.arrived(START + 9 * HOUR)[0].reference_time == START
    np.testing.assert_allclose(
        opened.arrived(START + 10 * HOUR)[0].mean_rates(hours(10, 12), GRID), RATES[4:6] + 1, 1e-5
    )


@pytest.mark.parametrize("attrs", [{}, {"cell_methods": "time: sum"}, {"GRIB_stepType": "accum"}])
def test_amounts_that_may_run_from_the_start_are_refused_until_the_user_says(attrs, tmp_path):
    path = saved(unbounded(RATES.cumsum(0), units="mm", **attrs), tmp_path)
    with pytest.raises(InputError, match=r"over what period.*\+rain=tp:running"):
        open_runs(path)
    np.testing.assert_allclose(rates_of(f"{path}+rain=tp:running"), RATES, atol=1e-4)


def test_a_small_fall_of_a_total_is_dry_and_a_large_one_is_refused(tmp_path):
    totals = np.ones((14, *GRID.shape), "f4")
    totals[1:] -= 0.04
    totals[1, 0, :2] = np.nan, -999
    totals[3:, 2, 2] = 0
    path = f"{saved(unbounded(totals, units='mm'), tmp_path)}+rain=tp:running"
    second = rates_of(path, 2)[1]
    assert np.isnan(second[0, :2]).all() and (second[1:] == 0).all()
    with pytest.raises(InputError, match=r"falls by 0.96 mm from \+3 to \+4 h"):
        rates_of(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda run: run.drop_vars("time"), "when the run of tp starts"),
        (lambda run: run.assign(tp=run["tp"].drop_attrs(deep=False)), "tp has no units"),
        (lambda run: run.assign(tp=run["tp"].expand_dims(level=2)), "2 values along level"),
        (lambda run: run.rename(tp="t2m"), "None of t2m is known as the rain"),
        (lambda run: run.assign(apcp=run["tp"]), "Any of tp, apcp"),
        (lambda run: run.assign(tp=run["tp"].assign_attrs(cell_methods="time: maximum")), "the maximum"),
        (lambda run: run.drop_vars("step_bounds").assign_coords(step=range(14)), "leads have no units"),
    ],
)
def test_an_unclear_file_is_refused_by_its_cause(change, message, tmp_path):
    with pytest.raises(InputError, match=rf"theirs\.nc: .*{message}"):
        open_runs(saved(change(cf_run(START, RATES, GRID)), tmp_path))


def test_a_run_of_unknown_origin_is_late_if_it_is_long(tmp_path, caplog):
    attrs = {"source": "Our model"}
    long, short = (write_cf_run(tmp_path / f"{n}.nc", START, RATES[:n], GRID, **attrs) for n in (14, 6))
    assert [open_runs(path).delay / HOUR for path in (long, short)] == [8, 0]
    assert caplog.text.count("is not known. Its runs are taken for") == 2
    assert open_runs(f"{long}+delay=90min").delay / HOUR == 1.5 and open_runs(long, "0").delay / HOUR == 0
    with pytest.raises(InputError, match="Cannot read the delay"):
        open_runs(f"{long}+delay=4")


@pytest.mark.parametrize(
    ("attrs", "hours"),
    [
        ({"TITLE": " OUTPUT FROM WRF V4.4 MODEL"}, 8),
        ({"source": "Our model, driven by GFS"}, 8),
        ({"source": "ICON-D2", "institution": "with boundaries from ECMWF"}, 8),
        ({"title": "Radar nowcast, blended with AROME"}, 0),
        ({"source": "Extrapolation, initialised from radar"}, 0),
    ],
)
def test_a_short_run_is_late_if_it_is_described_as_a_weather_models(attrs, hours, tmp_path):
    assert (
        open_runs(write_cf_run(tmp_path / "run.nc", START, RATES[:12], GRID, **attrs)).delay == hours * HOUR
    )


def test_the_identity_of_runs_follows_their_files_and_delay(tmp_path):
    path = write_cf_run(tmp_path / "a.nc", START, RATES, GRID)
    first = digest(open_runs(path))
    assert first == digest(open_runs(path)) != digest(open_runs(path, "1h"))
    write_cf_run(path, START, RATES[:13], GRID)
    assert digest(open_runs(path)) != first


def test_two_models_in_one_folder_are_refused_and_a_copy_is_not(tmp_path):
    for name in "ab":
        write_cf_run(tmp_path / f"{name}.nc", START, RATES, GRID)
    np.testing.assert_allclose(rates_of(tmp_path), RATES)
    write_cf_run(tmp_path / "b.nc", START, RATES * 2, GRID)
    with pytest.raises(InputError, match=r"both hold \+1 h .* and differ"):
        open_runs(tmp_path)


@pytest.mark.slow
def test_the_buckets_of_gfs_become_steps_and_a_lost_file_costs_only_its_own(tmp_path):
    rates = RATES.copy()
    rates[:, 0, 0] = np.nan
    paths = write_gfs_run(tmp_path, START, rates, GRID)
    assert (open_runs(tmp_path).name, open_runs(tmp_path).delay) == ("gfs", 4 * HOUR)
    np.testing.assert_allclose(rates_of(tmp_path), rates, atol=1e-4)
    paths[8].unlink()
    (run,) = open_runs(tmp_path).runs
    np.testing.assert_allclose(run.mean_rates(hours(8, 9), GRID)[0], rates[8:10].mean(0), atol=1e-4)
    assert run.has(hours(4, 8)) and run.has(hours(10, 14)) and not run.has(hours(8, 10))
    paths[2].write_bytes(paths[2].read_bytes()[:-300])
    with pytest.raises(InputError, match=r"f003.*cut short"):
        open_runs(tmp_path)


def test_ecmwf_in_metres_from_180_degrees_across_its_seam(tmp_path):
    globe = Grid(-180.0, -60.0, 30.0, 30.0, 12, 5)
    rates = np.random.default_rng(1).random((2, 3, *globe.shape))
    totals = np.concatenate([0 * rates[:, :1], 3 * rates.cumsum(1) / 1000], axis=1)
    messages = [
        grib_message(
            START, (0, 3 * step), totals[number, step], globe, ECMWF_TP, centre="ecmf", number=number
        )
        for step, number in np.ndindex(4, 2)
    ]
    (tmp_path / "ifs.grib2").write_bytes(b"".join(messages))
    runs = open_runs(tmp_path / "ifs.grib2")
    assert (runs.name, runs.delay, runs.runs[0].members) == ("ecmwf", 8 * HOUR, 2)
    pacific = globe.subgrid(*globe.window(Box.parse("140,-40,220,40")))
    found = runs.runs[0].mean_rates(hours(0, 9)[::3], pacific)
    np.testing.assert_allclose(found, rates.mean(0)[:, 1:4, [11, 0, 1]], atol=1e-4)


def test_mean_rates_in_buckets_become_steps(tmp_path):
    means = [grib_message(START, (6, 6 + n), RATES[:n].mean(0) / 3600, GRID, PRATE, "avg") for n in (1, 2, 3)]
    (tmp_path / "prate").write_bytes(b"".join(means))
    np.testing.assert_allclose(rates_of(tmp_path / "prate", 9, 6), RATES[:3], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "start", "shape", "peak"),
    [
        ("gfs.2026081406.f000.crop.grib2", "2026-08-14 06:00", (80, 80), (32.24, 32.25, 118)),
        ("20250912120000-0h-oper-fc.tprate.grib2", "2025-09-12 12:00", (721, 1440), (35.35, -17.75, -150)),
    ],
)
def test_the_real_grib_samples_give_their_check_values(name, start, shape, peak, data):
    (run,) = open_runs(data / "formats" / "weather-models" / name).runs
    (rain,) = run.member_instants(pd.DatetimeIndex([start]), run.grid, 0)
    row, column = np.unravel_index(rain.argmax(), shape)
    assert (run.reference_time, rain.shape) == (pd.Timestamp(start), shape)
    assert (rain.max(), run.grid.y[row], run.grid.x[column]) == pytest.approx(peak, abs=0.005)


@pytest.mark.slow
@pytest.mark.parametrize(
    "projection",
    [
        "+proj=stere +lon_0=25 +lat_0=90 +lat_ts=60 +a=6371288 +x_0=380886.310 +y_0=3395677.920 +no_defs",
        "+proj=somerc +lon_0=7.43958333 +lat_0=46.9524056 +k_0=1 +x_0=600000 +y_0=200000 +ellps=bessel",
    ],
)
def test_the_export_of_pysteps_lies_where_pysteps_says(projection, tmp_path):
    grid = Grid.checked(400e3, 100e3, 1000, 1000, 9, 5, projection)
    members = np.stack([RATES[:4], RATES[4:8]])
    path = export_with_pysteps(tmp_path / "steps.nc", START, members, grid, 5, projection)
    runs = open_runs(path)
    (run,) = runs.runs
    assert (runs.name, runs.delay / HOUR, run.reference_time, run.members) == ("pysteps", 0, START, 2)
    with xr.open_dataset(path) as theirs:
        np.testing.assert_allclose(run.grid.lonlat(), [theirs["lon"][::-1], theirs["lat"][::-1]], atol=3e-3)
        np.testing.assert_array_equal(run.member_instants(theirs.indexes["time"], run.grid, 1), members[1])
    export_with_pysteps(path, START, members - 15, grid, 5, projection)
    with pytest.raises(InputError, match="decibels"):
        open_runs(path).runs[0].mean_rates(pd.date_range(START, periods=2, freq="5min"), grid)


@pytest.mark.slow
def test_the_amounts_of_pysteps_on_longitude_and_latitude_are_of_each_step(tmp_path):
    packing = {"datatype": "i2", "scale_factor": 0.01, "fill_value": -1}
    path = export_with_pysteps(
        tmp_path / "steps.nc", START, RATES.repeat(2, 0) / 2, GRID, 30, unit="mm", **packing
    )
    np.testing.assert_allclose(rates_of(path), RATES, atol=0.011)


@pytest.mark.parametrize("sample", ["polar_stereographic_sfc_grib2", "regular_ll_sfc_grib1"])
def test_other_grids_and_edition_1_lie_where_eccodes_says(sample, tmp_path):
    import eccodes

    handle = eccodes.codes_grib_new_from_samples(sample)
    for key, value in {"paramId": 228, "stepType": "accum", "stepRange": "0-1"}.items():
        eccodes.codes_set(handle, key, value)
    if "polar" in sample:
        for key, value in {
            "LaDInDegrees": 60,
            "DxInMetres": 5e4,
            "DyInMetres": 5e4,
            "jScansPositively": 1,
        }.items():
            eccodes.codes_set(handle, key, value)
    lon, lat = (eccodes.codes_get_array(handle, key) for key in ("longitudes", "latitudes"))
    eccodes.codes_set(handle, "bitsPerValue", 24)
    eccodes.codes_set_values(handle, (lat / 2 + (lon + 90) % 360 / 10) / 1000)
    (tmp_path / "tp.grb").write_bytes(eccodes.codes_get_message(handle))
    (run,) = open_runs(tmp_path / "tp.grb").runs
    lon, lat = run.grid.lonlat()
    (rain,) = run.mean_rates(pd.date_range(run.reference_time, periods=2, freq="h"), run.grid)
    np.testing.assert_allclose(rain, lat / 2 + (lon + 90) % 360 / 10, atol=1e-3)
