"""`nowcast forecast`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import npm
from npm.support.errors import InputError
from workbench.cli import gauges
from workbench.cli.options import (
    BBox,
    Device,
    OptionalInputs,
    SatpyReader,
    Variables,
    check_suffix,
    protect_inputs,
)
from workbench.cli.startup import loading

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from npm.nowcasters.protocol import Nowcaster


@gauges.with_table_options
def forecast(
    context: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .nc, .tif or .png file.")],
    inputs: OptionalInputs = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="Download the images for --bbox: auto, gk2a, himawari, goes-east, goes-west or meteosat."
        ),
    ] = None,
    time: Annotated[str, typer.Option(help="The last input frame, in UTC or with an offset.")] = "latest",
    model: Annotated[str, typer.Option(help="A name, a model folder or hf://OWNER/NAME.")] = "npm",
    bbox: BBox = None,
    hours: Annotated[
        float | None, typer.Option(help="How far ahead, as far as the model was trained. [default: 6]")
    ] = None,
    step: Annotated[
        str | None, typer.Option(help="Such as 10min, for frames between the model's own leads.")
    ] = None,
    day: Annotated[
        str | None, typer.Option(metavar="DATE", help="Tell the model that it is this date.")
    ] = None,
    hour: Annotated[float | None, typer.Option(help="Tell it that it is this hour (UTC).")] = None,
    variable: Variables = None,
    reader: SatpyReader = None,
    fill_gaps: Annotated[bool, typer.Option("--fill-gaps", help="Interpolate one missing frame.")] = False,
    members: Annotated[int, typer.Option(min=0, help="Also draw this many ensemble members.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The same seed draws the same members.")] = 0,
    field: Annotated[
        str | None, typer.Option(metavar="NAME", help="What a .tif holds, such as total. [default: rain]")
    ] = None,
    gauge_table: gauges.Correcting = None,
    device: Device = "auto",
) -> None:
    """Forecast rain from satellite files, or from images that it downloads."""
    suffix = check_suffix(output, ".nc", ".tif", ".tiff", ".png")
    if field and suffix not in (".tif", ".tiff"):
        raise InputError("--field picks what a GeoTIFF holds. Leave it out, or write to a .tif file.")
    if gauge_table is None:
        gauges.refuse_gauge_options(context, "given as --gauges FILE")
    if bool(inputs) == bool(source):
        raise InputError("Give either satellite files, or --source with --bbox to download them.")
    if source and bbox is None:
        raise InputError("--source needs the area to forecast for: --bbox W,S,E,N.")

    with loading():
        from npm.nowcasters.protocol import needs_of
        from npm.readers.cf_names import parse_variables
        from npm.support.times import format_time, parse_time

    is_latest = time.strip().lower() == "latest"
    issued = None if is_latest else parse_time(time)
    if inputs:
        protect_inputs(output, inputs)
        scene = npm.open_scene(
            inputs, bbox, time=issued, variables=parse_variables(variable or []), reader=reader
        )
    # After the files, whose faults are then known without waiting for torch.
    with loading():
        nowcaster = npm.load_model(gauges.corrected_by(gauge_table, [model], device, context)[0], device)
    needs_of(nowcaster).leads(hours)  # wrong hours are refused before anything is downloaded
    if source and bbox:
        scene = _download(source, bbox, issued, nowcaster, hours)
        issued = parse_time(scene.attrs["issue_time"])
    result = npm.forecast(
        scene, issued, nowcaster, hours, day, hour, step=step, fill_gaps=fill_gaps, members=members, seed=seed
    )
    if suffix == ".png":
        from workbench.figures import save_forecast_figure

        save_forecast_figure(result, output, scene)
    elif field:
        npm.save_forecast(result, output, field=field)
    else:
        npm.save_forecast(result, output)
    last = parse_time(result["init_time"].values[()])
    print(f"{result.attrs['title']} by {result.attrs['model']} from {format_time(last)}: {output}")
    if source or is_latest:
        from npm.fetch.run import now
        from npm.fetch.wording import format_image_age

        print(f"The last image, from {result.attrs['inputs']}, is {format_image_age(now() - last)}.")
    for note in filter(None, (result.attrs["repairs"], result.attrs["limits"])):
        print(note)


def _download(
    source: str, bbox: str, issued: "pd.Timestamp | None", nowcaster: "Nowcaster", hours: float | None
) -> "xr.DataTree":
    from npm.fetch import fetch_scene
    from npm.nowcasters.protocol import needs_of

    return fetch_scene(
        source,
        bbox,
        issued,
        needs_of(nowcaster),
        hours=hours,
        progress=True,
        announce=partial(print, flush=True),
    )
