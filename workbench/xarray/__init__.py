"""`import workbench.xarray` gives scenes, forecasts, hindcasts, scores and their fields a `.nowcast` accessor."""

import xarray as xr

from workbench.xarray.accessor import NowcastAccessor
from workbench.xarray.lead_axis import label_durations_in_hours

__all__ = ["NowcastAccessor"]

xr.register_datatree_accessor("nowcast")(NowcastAccessor)
xr.register_dataset_accessor("nowcast")(NowcastAccessor)
xr.register_dataarray_accessor("nowcast")(NowcastAccessor)
label_durations_in_hours()
