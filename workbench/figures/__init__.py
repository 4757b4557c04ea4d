"""Static figures, with matplotlib and cartopy. Each shows itself in a notebook and has `save(path)`."""

import xarray as xr

from npm.files import PathLike
from workbench.figures.maps import chance_figure, comparison_figure, forecast_figure, view_figure

__all__ = ["chance_figure", "comparison_figure", "forecast_figure", "save_forecast_figure", "view_figure"]


def save_forecast_figure(forecast: xr.Dataset, path: PathLike, scene: xr.DataTree | None = None) -> None:
    forecast_figure(forecast, scene).save(path)
