"""A global model's runs, as the child `global_rain` of a scene.

Its `time` is when each run starts, and its attribute `delay_minutes` how long after that a run arrives. Each hour of
the runs is a variable (time, y, x) in mm/h: `hour_06` is the mean from +6 h to +7 h. So margins, prepared stores and
identities treat it as they do any other child.
"""

import pandas as pd
import xarray as xr

from npm.support.quantities import GLOBAL_RAIN

OLDEST_RUN = pd.Timedelta(hours=24)  # from its start to the issue time; an older run counts as absent


def between(scene: xr.DataTree, first: pd.Timestamp, last: pd.Timestamp) -> xr.DataTree:
    """`scene` with only its frames from `first` to `last`, and the runs that a forecast may use then."""
    children = {
        name: child.to_dataset().sel(time=slice(first - OLDEST_RUN if name == GLOBAL_RAIN else first, last))
        for name, child in scene.children.items()
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=scene.attrs), **children})
