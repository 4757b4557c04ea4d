"""pysteps' STEPS as a nowcaster, on the rain that `persistence` finds in the images, or on observed rain."""

import hashlib
import warnings
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import xarray as xr

import npm
from npm.nowcasters.protocol import Needs
from npm.support.netcdf import open_netcdf, write_netcdf

with redirect_stdout(StringIO()):  # pysteps prints as it loads, and as it runs
    from pysteps import motion, nowcasts


class Steps:
    name = "steps"
    needs = Needs(required=3)

    def __init__(self, members=12, folder=None):
        """STEPS is slow, so its members may be kept in `folder` for a later run."""
        self.members = members
        self.folder = folder

    def rain_in(self, past):
        return npm.load_model("persistence").estimate_rain(past)

    def forecast(self, past, leads):
        given = past["rain" if self.needs.past_rain else "ir105"]
        inputs = given.values.tobytes() + f"{self.members} {len(leads)}".encode()
        kept = self.folder and self.folder / f"{hashlib.sha256(inputs).hexdigest()[:24]}.nc"
        if kept and kept.exists():
            with open_netcdf(kept) as stored:
                return stored.load()
        with redirect_stdout(StringIO()), warnings.catch_warnings(action="ignore"):
            result = self.run(self.rain_in(past), leads)
        if kept:
            write_netcdf(result, kept, {name: {"zlib": True, "complevel": 1} for name in result.data_vars})
        return result

    def run(self, rain, leads):
        decibels = np.where(rain[-3:] >= 0.1, 10 * np.log10(rain[-3:].clip(0.1)), -15.0)
        flow = motion.get_method("lucaskanade")(decibels)
        options = {"precip_thr": -10, "kmperpixel": 11.1, "timestep": 60, "vel_pert_method": None, "seed": 0}
        drawn = nowcasts.get_method("steps")(decibels, flow, len(leads), self.members, **options)
        drawn = np.where(drawn >= -10, 10 ** (drawn / 10), 0).astype("f4")  # what drifts in is forecast dry
        drawn[..., np.isnan(rain[-1])] = np.nan
        members = xr.DataArray(drawn, dims=("member", "lead", "y", "x"))
        fields = {"rain": members[0], "member_rain": members, "past_rain": (("past", "y", "x"), rain)}
        return xr.Dataset(fields)


class ObservedSteps(Steps):
    name = "observed-steps"
    needs = Needs(required=3, past_rain=True, reference=True)

    def rain_in(self, past):
        return past["rain"].values
