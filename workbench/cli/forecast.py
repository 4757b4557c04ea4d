"""`nowcast forecast`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from workbench.cli.options import BBox, Device, Inputs, check_suffix


def forecast(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .nc or .png file.")],
    time: Annotated[
        str | None, typer.Option(help="The last input frame, in UTC or with an offset. [default: latest]")
    ] = None,
    model: Annotated[str, typer.Option(help="A name or a model folder.")] = "npm",
    bbox: BBox = None,
    hours: Annotated[int, typer.Option(help="How far ahead, up to 24.")] = 6,
    day: Annotated[str | None, typer.Option(metavar="DATE", help="Swap the day embedding.")] = None,
    hour: Annotated[float | None, typer.Option(help="Swap the hour embedding (UTC).")] = None,
    device: Device = "auto",
) -> None:
    """Forecast rain from satellite files."""
    from npm.times import format_time

    suffix = check_suffix(output, ".nc", ".png")
    scene = npm.open_scene(inputs, bbox, time=time)
    result = npm.forecast(scene, time, model, hours, day, hour, device=device)
    if suffix == ".png":
        from workbench.figures import save_forecast_figure

        save_forecast_figure(result, output, scene)
    else:
        npm.save_forecast(result, output)
    print(
        f"{result.attrs['title']} by {result.attrs['model']} from {format_time(result['init_time'].values[()])}: {output}"
    )
    for note in filter(None, (result.attrs["repairs"], result.attrs["limits"])):
        print(note)
