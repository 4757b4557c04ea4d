"""pysteps' STEPS as a nowcaster, on the rain that `persistence` finds in the images. The manual shows it."""

import numpy as np
import xarray as xr
from pysteps import motion, nowcasts

import npm
from npm.nowcasters.protocol import Needs


class Steps:
    name = "steps"
    needs = Needs(required=3)

    def __init__(self, members=12):
        self.members = members

    def forecast(self, past, leads):
        rain = npm.load_model("persistence").estimate_rain(past)
        decibels = np.where(rain[-3:] >= 0.1, 10 * np.log10(rain[-3:].clip(0.1)), -15.0)
        flow = motion.get_method("lucaskanade")(decibels)
        options = {"precip_thr": -10, "kmperpixel": 11.1, "timestep": 60, "vel_pert_method": None, "seed": 0}
        drawn = nowcasts.get_method("steps")(decibels, flow, len(leads), self.members, **options)
        drawn = np.where(drawn >= -10, 10 ** (drawn / 10), 0).astype("f4")  # what drifts in is forecast dry
        drawn[..., np.isnan(rain[-1])] = np.nan
        members = xr.DataArray(drawn, dims=("member", "lead", "y", "x"))
        fields = {"rain": members[0], "member_rain": members, "past_rain": (("past", "y", "x"), rain)}
        return xr.Dataset(fields)
