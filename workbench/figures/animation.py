"""The forecast's whole timeline as an animated GIF."""

import io

import xarray as xr
from PIL import Image

from npm.forecasts.members import with_lead_axis
from npm.support.files import PathLike, atomic_path
from npm.support.times import HOUR
from workbench import layers
from workbench.cases import Case
from workbench.figures.maps import view_figure

FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 600, 2000


def save_animation(forecast: xr.Dataset, path: PathLike, case: Case | None = None) -> None:
    """Write a GIF of the clouds and the rain, from the first input frame to the last lead.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    path
        The file. An earlier one is replaced only once the new one is whole.
    case
        Gives the title, and the places to mark.

    Examples
    --------
    >>> from workbench import figures
    >>> forecast = npm.forecast(npm.simulate(bbox=(60, -8, 64, -5)), model="advection", hours=1)
    >>> figures.save_animation(forecast, "forecast.gif")
    """
    forecast = with_lead_axis(forecast)
    shown = [layers.cloud_layer(forecast), layers.rain_layer(forecast)]
    frames = [
        Image.open(io.BytesIO(view_figure(forecast, shown, hours, case).png(dpi=90))).convert("RGB")
        for hours in layers.timeline(forecast) / HOUR
    ]
    # One palette for all frames, or the legend would flicker.
    palette = frames[forecast.sizes["past"]].quantize(255, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [FRAME_MILLISECONDS] * len(rest) + [LAST_FRAME_MILLISECONDS]
    with atomic_path(path) as partial:
        first.save(partial, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
