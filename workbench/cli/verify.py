"""`nowcast verify`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.errors import InputError, OutputError
from npm.support.files import check_suffix
from workbench.cli.options import BBox, Device, Inputs, Variables
from workbench.cli.totals import Layer, NameField


def verify(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv table, or .nc for everything.")],
    truth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT",
            help="Files of observed rain, or a choice: imerg, radar, other or images.",
        ),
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
    threshold: Annotated[
        list[float] | None,
        typer.Option(
            metavar="MM/H", help="The rain that makes an event. May be repeated. [default: 1, 4 and 8]"
        ),
    ] = None,
    areas: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Regions to score one by one: GeoJSON, GeoPackage, Shapefile."),
    ] = None,
    name_field: NameField = None,
    layer: Layer = None,
    members: Annotated[
        int | None, typer.Option(help="How many to draw for CRPS and ranks. 0 is quickest. [default: 9]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Score models against observed rain or, with none, against the images. A stopped run resumes."""
    check_suffix(output, ".csv", ".nc")

    from npm.readers.cf_names import parse_variables
    from npm.readers.frames import RAIN_CHILDREN
    from npm.scenes.pairing import open_with_truth
    from npm.support.quantities import THRESHOLDS
    from npm.totals import read_places
    from npm.verification.plan import IMAGES
    from npm.verification.settings import MEMBERS
    from npm.verification.summary import summarise

    if output.expanduser().exists():
        _protect(output.expanduser(), [Path(path) for path in [*(truth or []), areas] if path])
    regions = read_places(areas, name_field, layer) if areas else None
    named = parse_variables(variable or [])
    child = truth[0] if truth and len(truth) == 1 and truth[0] in (*RAIN_CHILDREN, IMAGES) else None
    if truth and not child:
        scenes = open_with_truth(inputs, truth, bbox, variables=named)
    else:
        scenes = npm.open_scenes(inputs, bbox, variables=named)
    scores = npm.verify(
        scenes,
        model or ["npm", "persistence"],
        child,
        start=start,
        end=end,
        hours=hours,
        thresholds=threshold or THRESHOLDS,
        areas=regions,
        members=MEMBERS if members is None else members,
        device=device,
        scheduler=scheduler,
        output=output,
        progress=True,
    )
    print(summarise(scores))


def _protect(output: Path, given: list[Path]) -> None:
    """Earlier scores may be replaced, but no input: nor other NetCDF, which may lie in a folder of inputs."""
    from npm.verification.files import open_scores

    if any(path.exists() and path.samefile(output) for path in map(Path.expanduser, given)):
        raise OutputError(
            f"{output} exists and does not hold scores: it is one of the inputs. Choose another name."
        )
    if output.suffix.lower() == ".nc":
        try:
            open_scores(output)
        except InputError:
            raise OutputError(f"{output} exists and does not hold scores. Choose another name.") from None
