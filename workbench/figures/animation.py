"""The forecast's whole timeline as an animated GIF."""

import io

import xarray as xr
from PIL import Image

from npm.support.files import PathLike, atomic_path
from npm.support.times import HOUR
from workbench import layers
from workbench.cases import Case
from workbench.figures.maps import view_figure

FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 600, 2000


def save_animation(forecast: xr.Dataset, path: PathLike, case: Case | None = None) -> None:
    """Clouds and rain, from the first input frame to the last lead."""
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
