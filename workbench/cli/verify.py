"""`nowcast verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import npm
from npm.support.errors import InputError, OutputError
from workbench.cli.options import BBox, Device, Inputs, Variables, check_suffix

if TYPE_CHECKING:
    import xarray as xr


def verify(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv table, or .nc for everything.")],
    truth: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="Files of observed rain, or which to use: imerg, radar or other."),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A name or a model folder. May be repeated. [default: npm and persistence]"),
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="The first issue time.")] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The last issue time, inclusive.")
    ] = None,
    bbox: BBox = None,
    variable: Variables = None,
    hours: Annotated[int, typer.Option(help="The longest lead.")] = 6,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Score models against observed rain. After a kill, the same command resumes."""
    from npm.readers.cf_names import parse_variables
    from npm.readers.frames import RAIN_CHILDREN
    from npm.support.quantities import CHANNELS
    from npm.verification.files import open_scores, save_scores
    from npm.verification.summary import summarise

    if check_suffix(output, ".csv", ".nc") == ".nc" and output.exists():
        try:
            open_scores(output)
        except InputError:
            raise OutputError(f"{output} exists and does not hold scores. Choose another name.") from None
    named = parse_variables(variable or [])
    child = truth[0] if truth and len(truth) == 1 and truth[0] in RAIN_CHILDREN else None
    if truth and not child:
        for_rain = {role: name for role, name in named.items() if role not in CHANNELS}
        for_images = {role: name for role, name in named.items() if role in CHANNELS}
        truths = npm.open_scenes(truth, bbox, variables=for_rain)
        scenes = _with_truth(npm.open_scenes(inputs, bbox, variables=for_images), truths)
    else:
        scenes = npm.open_scenes(inputs, bbox, variables=named)
    scores = npm.verify(
        scenes,
        model or ["npm", "persistence"],
        child,
        start=start,
        end=end,
        hours=hours,
        device=device,
        scheduler=scheduler,
        state=output.with_name(f".{output.name}.state"),
        progress=True,
    )
    save_scores(scores, output)
    print(summarise(scores))


def _with_truth(scenes: "list[xr.DataTree]", truths: "list[xr.DataTree]") -> "list[xr.DataTree]":
    """Each scene's images with each truth that overlaps them, in place of any rain that came with the images."""
    import xarray as xr

    from npm.geo.grid import Grid
    from npm.scenes.scene import images_of, rain_of, truth_name

    paired = [
        xr.DataTree.from_dict(
            {"images": images_of(scene), truth_name(truth): truth[truth_name(truth)].to_dataset()}
        )
        for scene in scenes
        for truth in truths
        if Grid.of(images_of(scene)).bounds().overlap(Grid.of(rain_of(truth)).bounds())
    ]
    if not paired:
        raise InputError("The files given as --truth do not overlap the images.")
    return paired
