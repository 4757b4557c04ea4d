"""Static figures, with matplotlib and cartopy. Each shows itself in a notebook and has `save(path)`."""

import xarray as xr

from npm.support.files import PathLike
from workbench.figures.animation import save_animation
from workbench.figures.charts import lead_figure, replay_figure, skill_figure, totals_skill_figure
from workbench.figures.maps import (
    chance_figure,
    comparison_figure,
    forecast_figure,
    members_figure,
    view_figure,
)
from workbench.figures.swap import hour_figure, swap_figure, year_figure

__all__ = [
    "chance_figure",
    "comparison_figure",
    "forecast_figure",
    "hour_figure",
    "lead_figure",
    "members_figure",
    "replay_figure",
    "save_animation",
    "save_forecast_figure",
    "skill_figure",
    "swap_figure",
    "totals_skill_figure",
    "view_figure",
    "year_figure",
]


def save_forecast_figure(forecast: xr.Dataset, path: PathLike, scene: xr.DataTree | None = None) -> None:
    forecast_figure(forecast, scene).save(path)
