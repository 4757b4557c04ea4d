"""`nowcast hindcast`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.files import check_suffix
from workbench.cli import gauges
from workbench.cli.options import BBox, Device, Inputs, SatpyReader, Variables
from workbench.cli.verify import First, Last, Scheduler


@gauges.with_table_options
def hindcast(
    context: typer.Context,
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .zarr folder.")],
    start: First = None,
    end: Last = None,
    every: Annotated[str, typer.Option(help="The step between issue times, such as 30min.")] = "1h",
    model: Annotated[str, typer.Option(help="A name, a model folder or hf://OWNER/NAME.")] = "npm",
    bbox: BBox = None,
    hours: Annotated[
        float | None, typer.Option(help="How far ahead. [default: 6, or as far as the model goes]")
    ] = None,
    members: Annotated[int, typer.Option(help="Also store this many ensemble members.")] = 0,
    seed: Annotated[int, typer.Option(help="The same seed draws the same members.")] = 0,
    variable: Variables = None,
    reader: SatpyReader = None,
    gauge_table: gauges.Correcting = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
) -> None:
    """Keep a period of forecasts, for `totals` and `verify` to read. A stopped run resumes."""
    check_suffix(output, ".zarr")
    if gauge_table is None:
        gauges.refuse_gauge_options(context, "given as --gauges FILE")

    from npm.readers.cf_names import parse_variables
    from npm.support.times import format_time

    scene = npm.open_scene(inputs, bbox, time=start, variables=parse_variables(variable or []), reader=reader)
    past = npm.hindcast(
        scene,
        start,
        end,
        every,
        gauges.corrected_by(gauge_table, [model], device, context)[0],
        output,
        hours=hours,
        members=members,
        seed=seed,
        device=device,
        scheduler=scheduler,
        progress=True,
    )
    times = past.indexes["init_time"][past["made"].values]
    kind = "simulated forecasts" if past.attrs["simulated"] else "forecasts"
    period = f"{format_time(times[0])} to {format_time(times[-1])}"
    print(f"{len(times)} {kind} by {past.attrs['model']}, {period}: {output}")
