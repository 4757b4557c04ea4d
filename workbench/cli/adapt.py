"""`nowcast adapt`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import npm
from npm.support.errors import InputError
from workbench.cli.options import Device, Variables


def adapt(
    bbox: Annotated[str, typer.Option(metavar="W,S,E,N", help="The region, in degrees. It may cross 180.")],
    years: Annotated[str, typer.Option(metavar="FIRST-LAST", help="Such as 2023, 2022-2024 or 2019,2021.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The model folder.")] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Only print the days, sources, keys, sizes and time. No network.")
    ] = False,
    days_per_month: Annotated[
        int, typer.Option(help="From each calendar month, over all the years. A quarter are held back.")
    ] = 8,
    images: Annotated[str, typer.Option(metavar="SOURCE", help="A satellite, mergir or auto.")] = "auto",
    truth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SOURCE|INPUT",
            help="mrms, kma, imerg-final, imerg-late, or your own radar's files, which may be repeated. "
            "[default: MRMS over the contiguous United States, else IMERG]",
        ),
    ] = None,
    variable: Variables = None,
    leave_out: Annotated[
        list[str] | None,
        typer.Option(metavar="FIRST..LAST", help="UTC days to take nothing from. May be repeated."),
    ] = None,
    start_from: Annotated[
        str, typer.Option("--from", metavar="MODEL", help="The model to fine-tune.")
    ] = "npm",
    resolution: Annotated[
        float | None,
        typer.Option(
            metavar="DEGREES",
            help="The cell size, such as 0.02 for 2 km. Another than that of --from trains a new model.",
        ),
    ] = None,
    global_rain: Annotated[
        bool,
        typer.Option(
            "--global-rain", help="Download the rain of GFS too, and make it an input of the model."
        ),
    ] = False,
    recipe: Annotated[str, typer.Option(help="A YAML file that extends adapt.")] = "adapt",
    steps: Annotated[int | None, typer.Option(help="Replace the recipe's number of steps.")] = None,
    overwrite: Annotated[
        bool,
        typer.Option("--overwrite", help="Replace the folder's model. Its prepared days are used again."),
    ] = False,
    device: Device = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster to download, prepare and score on.")
    ] = None,
) -> None:
    """Download a region's weather from every month, fine-tune a model on it, and score it. Run again to resume."""
    if output is None and not plan:
        raise InputError("Name a folder for the model with -o, or see what would be done with --plan.")

    from npm.networks.runtime.memory import keep_freed_memory
    from npm.readers.cf_names import parse_variables

    truth = truth or ["auto"]
    choices: dict[str, Any] = {
        "days_per_month": days_per_month,
        "images": images,
        "truth": truth[0] if len(truth) == 1 else truth,
        "variables": parse_variables(variable or []),
        "leave_out": leave_out or [],
        "start_from": start_from,
        "resolution": resolution,
        "global_rain": global_rain,
        "recipe": recipe,
        "steps": steps,
    }
    if plan or output is None:
        print(npm.adapt.plan(bbox, years, **choices))
        return
    keep_freed_memory()
    say = partial(print, flush=True)
    adapted = npm.adapt.adapt(
        bbox, years, output, overwrite=overwrite, device=device, scheduler=scheduler, announce=say, **choices
    )
    print(adapted)
    print(f"Saved the model in {output}. Its card, with the scores by month, is {output / 'README.md'}.")
