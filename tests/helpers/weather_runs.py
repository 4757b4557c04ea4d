"""Forecasts as other programs write them: CF NetCDF, GRIB like that of GFS, and pysteps' own export.

`rates` is always mm/h (lead, y, x) on `grid`, with row 0 south, and may have the members before that.
"""

import contextlib
import io

import numpy as np
import pandas as pd
import xarray as xr

HOUR = pd.Timedelta(hours=1)
APCP, PRATE, ECMWF_TP = 8, 7, 193  # parameter numbers


def cf_run(reference_time, rates, grid, step="1h", **attrs):
    """A run with the mm of each step, which CF bounds describe. `attrs` are the file's, such as source="GFS"."""
    step, rates = pd.Timedelta(step), np.asarray(rates, "f4")
    ends = step / HOUR * np.arange(1, rates.shape[-3] + 1)
    dims = ("realization", "step", "lat", "lon")[-rates.ndim :]
    lead_attrs = {"standard_name": "forecast_period", "units": "hours", "bounds": "step_bounds"}
    return xr.Dataset(
        {
            "tp": (dims, rates * np.float32(step / HOUR), {"units": "mm"}),
            "step_bounds": (("step", "bound"), np.stack([ends - step / HOUR, ends], axis=1)),
        },
        {
            "time": ((), pd.Timestamp(reference_time), {"standard_name": "forecast_reference_time"}),
            "step": ("step", ends, lead_attrs),
            "lat": ("lat", grid.y, {"units": "degrees_north"}),
            "lon": ("lon", grid.x, {"units": "degrees_east"}),
        },
        attrs,
    )


def write_cf_run(path, reference_time, rates, grid, step="1h", **attrs):
    path.parent.mkdir(parents=True, exist_ok=True)
    cf_run(reference_time, rates, grid, step, **attrs).to_netcdf(path)
    return path


def grib_message(reference_time, hours, values, grid, parameter=APCP, statistic="accum", **keys):
    """One message with its rows from the north, over `hours` (from, to). `keys` are more of ecCodes' keys."""
    import eccodes

    time = pd.Timestamp(reference_time)
    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    settings = {
        "centre": keys.pop("centre", "kwbc"),
        "localTablesVersion": 1,
        "generatingProcessIdentifier": 96,
        "productDefinitionTemplateNumber": (0 if statistic == "instant" else 8) + 3 * ("number" in keys),
        "parameterCategory": 1,
        "parameterNumber": parameter,
        "dataDate": int(f"{time:%Y%m%d}"),
        "dataTime": int(f"{time:%H%M}"),
        "stepType": statistic,
        "stepRange": str(hours[1]) if statistic == "instant" else "{}-{}".format(*hours),
        "Ni": grid.nx,
        "Nj": grid.ny,
        "longitudeOfFirstGridPointInDegrees": float(grid.x[0] % 360),
        "longitudeOfLastGridPointInDegrees": float(grid.x[-1] % 360),
        "latitudeOfFirstGridPointInDegrees": float(grid.y[-1]),
        "latitudeOfLastGridPointInDegrees": float(grid.y[0]),
        "iDirectionIncrementInDegrees": grid.dx,
        "jDirectionIncrementInDegrees": grid.dy,
        "bitsPerValue": 24,
        "bitmapPresent": int(np.isnan(values).any()),
        **keys,
    }
    for key, value in settings.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.nan_to_num(np.asarray(values, "f8")[::-1].ravel(), nan=9999))
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message


def write_gfs_run(folder, reference_time, rates, grid, server=None, **keys):
    """A file and its .idx for each hour, under `folder` as in NOAA's bucket; and on `server`, if one is given.

    Each has a rate at its instant, the amount of its six-hour bucket, and the amount since the start.
    """
    time, totals = pd.Timestamp(reference_time), np.cumsum([np.zeros(grid.shape), *rates], axis=0)
    paths = []
    for hour in range(1, len(totals)):
        bucket = (hour - 1) // 6 * 6
        messages = [
            (f"PRATE:surface:{hour} hour fcst", (hour, hour), np.full(grid.shape, 0.002), PRATE, "instant"),
            (f"APCP:surface:{bucket}-{hour} hour acc fcst", (bucket, hour), totals[hour] - totals[bucket]),
            (f"APCP:surface:0-{hour} hour acc fcst", (0, hour), totals[hour]),
            (f"ACPCP:surface:0-{hour} hour acc fcst", (0, hour), totals[hour] / 2, 10),
        ]
        body, lines = b"", []
        for number, (label, hours, values, *kind) in enumerate(messages, 1):
            lines.append(f"{number}:{len(body)}:d={time:%Y%m%d%H}:{label}:\n")
            body += grib_message(time, hours, values, grid, *kind, **keys)
        key = f"gfs.{time:%Y%m%d/%H}/atmos/gfs.t{time:%H}z.pgrb2.0p25.f{hour:03}"
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        for name, content in ((key, body), (f"{key}.idx", "".join(lines).encode())):
            (folder / name).write_bytes(content)
            if server:
                server.add(folder / name, key=f"noaa-gfs-bdp-pds/{name}")
        paths.append(folder / key)
    return paths


def export_with_pysteps(path, issued, rates, grid, minutes=60, projection=None, unit="mm/h", **options):
    """Through pysteps' own exporter, with its rows from the north. `projection` is the PROJ text of `grid`."""
    with contextlib.redirect_stdout(io.StringIO()):
        from pysteps import io as steps_io

        metadata = {
            "projection": projection or "+proj=longlat +datum=WGS84",
            "cartesian_unit": "m" if projection else "degrees",
            "x1": grid.x[0] - grid.dx / 2,
            "x2": grid.x[-1] + grid.dx / 2,
            "y1": grid.y[0] - grid.dy / 2,
            "y2": grid.y[-1] + grid.dy / 2,
            "yorigin": "upper",
            "unit": unit,
        }
        members = len(rates) if np.ndim(rates) == 4 else 1
        path.parent.mkdir(parents=True, exist_ok=True)
        exporter = steps_io.initialize_forecast_exporter_netcdf(
            str(path.parent),
            path.stem,
            pd.Timestamp(issued).to_pydatetime(),
            minutes,
            np.shape(rates)[-3],
            grid.shape,
            metadata,
            n_ens_members=members,
            **options,
        )
        steps_io.export_forecast_dataset(np.asarray(rates)[..., ::-1, :], exporter)
        steps_io.close_forecast_files(exporter)
    return path
