"""`nowcast train`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from workbench.cli.options import BBox, Device, SatpyReader, Variables, check_inputs


def _list_recipes(asked: bool) -> None:
    if asked:
        from npm.training.recipe import load_recipe, shipped_recipes

        for name in shipped_recipes():
            if not name.startswith("plus-"):  # the steps of the ablation, which only a study needs
                print(f"{name:18}{load_recipe(name).description}")
        raise typer.Exit


def train(
    recipe: Annotated[str, typer.Argument(help="A name from --list, or a YAML file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model folder.")],
    data: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT", callback=check_inputs, help="Images and observed rain. May be repeated."
        ),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Fine-tune this: a name, a folder or hf://OWNER/NAME."),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Replace the recipe's number of steps.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace what the folder holds.")] = False,
    bbox: BBox = None,
    variable: Variables = None,
    reader: SatpyReader = None,
    device: Device = "auto",
    processes: Annotated[
        int | None, typer.Option(help="Devices to use on this machine. [default: all GPUs]")
    ] = None,
    list_recipes: Annotated[
        bool, typer.Option("--list", callback=_list_recipes, is_eager=True, help="Show the shipped recipes.")
    ] = False,
) -> None:
    """Train a model, resume a stopped run, or fine-tune."""
    from npm.networks.runtime.memory import keep_freed_memory
    from npm.nowcasters.hub import pinned
    from npm.readers.cf_names import parse_variables
    from npm.training.comparison import before_and_after

    keep_freed_memory()
    scenes = (
        npm.open_scenes(data, bbox, variables=parse_variables(variable or []), reader=reader)
        if data
        else None
    )
    start_from = pinned(start_from)
    # Loaded first, since --overwrite may replace it.
    parent = npm.load_model(start_from, device) if start_from else None
    folder = npm.train(
        recipe,
        scenes,
        output,
        device=device,
        processes=processes,
        restartable=True,
        start_from=start_from,
        steps=steps,
        overwrite=overwrite,
    )
    if folder is None:
        return
    print(f"Saved the model in {folder}")
    if parent and scenes:
        print(before_and_after(parent, npm.load_model(folder, device), scenes))
