"""`nowcast estimate` and `nowcast forcing`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import npm
from npm.support.errors import InputError
from workbench.cli.options import (
    BBox,
    Device,
    Inputs,
    OptionalInputs,
    SatpyReader,
    Variables,
    check_suffix,
    protect_inputs,
)

if TYPE_CHECKING:
    import xarray as xr

Before = Annotated[
    str, typer.Option(help="How much of the rain before the issue time to take, as 24h or 3d.")
]
OBSERVED_MARGIN = 1.0  # degrees around a forecast, so that coarser cells at its edge are whole


def estimate(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .nc file.")],
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="The start of the period.")
    ] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="Its end. A date means all of it.")
    ] = None,
    model: Annotated[str, typer.Option(help="A name or a model folder.")] = "npm",
    bbox: BBox = None,
    variable: Variables = None,
    reader: SatpyReader = None,
    device: Device = "auto",
) -> None:
    """Estimate the rain that has fallen, from the images alone."""
    check_suffix(output, ".nc")
    protect_inputs(output, inputs)

    from npm.readers.cf_names import parse_variables
    from npm.support.notes import notes_of
    from npm.support.times import format_time
    from npm.totals.estimate_file import period_of

    scene = npm.open_scene(inputs, bbox, time=start, variables=parse_variables(variable or []), reader=reader)
    fallen = npm.estimate(scene, start, end, model, output, device=device, progress=True)
    period = " to ".join(map(format_time, period_of(fallen)))
    print(
        f"{fallen.attrs['title']} by {fallen.attrs['model']}, {period}, {fallen.sizes['time']} images: {output}"
    )
    for note in notes_of(fallen):
        print(note)


def forcing(
    forecast: Annotated[Path, typer.Argument(help="From `nowcast forecast` or `nowcast hindcast`.")],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="PATH", help="A .nc file, or a folder for a GeoTIFF of each step."
        ),
    ],
    inputs: OptionalInputs = None,
    before: Before = "24h",
    time: Annotated[str | None, typer.Option(help="The issue time to take from a hindcast.")] = None,
    members: Annotated[
        int, typer.Option(min=0, help="How many ensemble members to draw, if the forecast holds none.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The same seed draws the same members.")] = 0,
    grid: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A map on the flood model's cells: NetCDF or GeoTIFF.")
    ] = None,
    missing: Annotated[
        str, typer.Option(help="For rain that is not known: refuse, nearest, keep, or a rate in mm/h.")
    ] = "refuse",
    model: Annotated[
        str, typer.Option(help="The model that estimates rain where none was observed.")
    ] = "npm",
    as_arrived: Annotated[
        bool,
        typer.Option("--as-arrived", help="Use only the rain that would have arrived by the issue time."),
    ] = False,
    variable: Variables = None,
    reader: SatpyReader = None,
) -> None:
    """Join the rain that has fallen to a forecast, as one series for a flood model."""
    protect_inputs(Path(output), inputs or [], [forecast, *([grid] if grid else [])])

    from npm.forecasts.stacks import forecast_at
    from npm.support.notes import notes_of
    from npm.support.times import format_time
    from npm.totals.fallen import SOURCES, sources_in_words

    saved = npm.open_forecast(forecast)
    saved = saved if time is None else forecast_at(saved, time)
    scene = open_around(saved, inputs, variable, reader)
    series = npm.forcing(
        saved,
        scene,
        before,
        output,
        members=members,
        seed=seed,
        grid=grid,
        missing=missing,
        model=model,
        as_arrived=as_arrived,
    )
    span = " to ".join(map(format_time, series["time_bounds"].values.ravel()[[0, -1]]))
    drawn = f" and {series.sizes['realization']} members" if "realization" in series.dims else ""
    print(f"{series.attrs['title']}, {span}, in {series.sizes['time']} steps{drawn}: {output}")
    source = series["source"].sel(time=slice(None, saved["init_time"].values)).values
    shares = [(source == number).mean() for number in range(len(SOURCES))]
    print(f"Before the issue time: {sources_in_words(shares)}.")
    for note in notes_of(series):
        print(note)


def open_around(
    forecast: "xr.Dataset", inputs: list[str] | None, variables: list[str] | None, reader: str | None
) -> "xr.DataTree | None":
    """The images and observed rain of `inputs` that lie over a forecast."""
    from npm.geo.grid import Grid
    from npm.readers.cf_names import parse_variables

    if not inputs:
        if variables or reader:
            raise InputError("--variable and --reader describe files of rain or images, and none was given.")
        return None
    box = Grid.of(forecast).bounds().widened(OBSERVED_MARGIN)
    issued = forecast["init_time"].values.min()
    return npm.open_scene(inputs, box, time=issued, variables=parse_variables(variables or []), reader=reader)
