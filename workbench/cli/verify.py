"""`nowcast verify`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.errors import InputError, OutputError
from npm.support.files import check_suffix
from workbench.cli import gauges
from workbench.cli.options import BBox, Device, Inputs, SatpyReader, Variables
from workbench.cli.totals import Layer, NameField

First = Annotated[str | None, typer.Option("--from", metavar="TIME", help="The first issue time.")]
Last = Annotated[str | None, typer.Option("--to", metavar="TIME", help="The last issue time, inclusive.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]


@gauges.with_table_options
def verify(
    context: typer.Context,
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv table, or .nc for everything.")],
    truth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="INPUT",
            help="Files of observed rain, a .csv of gauges, or: imerg, radar, other, images.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A name, a model folder, a hindcast, gfs, or another program's forecasts, with +delay=4h after "
            "them if they come so late. May be repeated. [default: npm and persistence]"
        ),
    ] = None,
    start: First = None,
    end: Last = None,
    bbox: BBox = None,
    variable: Variables = None,
    reader: SatpyReader = None,
    hours: Annotated[
        float | None,
        typer.Option(
            help="The longest lead; 0 scores the estimate. [default: 6, or as far as the models go]"
        ),
    ] = None,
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
    gauge_table: gauges.Correcting = None,
    members: Annotated[
        int | None, typer.Option(help="How many to draw for CRPS and ranks. 0 is quickest. [default: 9]")
    ] = None,
    storms: Annotated[
        bool, typer.Option("--storms", help="Also score the position, size, rain and lifetime of storms.")
    ] = False,
    scheduler: Scheduler = None,
    device: Device = "auto",
) -> None:
    """Score models against observed rain or, with none, against the images. A stopped run resumes."""
    check_suffix(output, ".csv", ".nc")

    import xarray as xr

    from npm.forecasts.stored_model import holds_forecasts
    from npm.readers.cf_names import parse_variables
    from npm.readers.frames import RAIN_CHILDREN
    from npm.readers.gauges.sheets import is_table
    from npm.readers.remarks import warn_of
    from npm.scenes.pairing import open_with_truth
    from npm.totals import read_places
    from npm.totals.estimate_file import is_estimate
    from npm.verification.plan import IMAGES
    from npm.verification.settings import MEMBERS
    from npm.verification.summary import summarise

    if output.expanduser().exists():
        _protect(
            output.expanduser(),
            [Path(path) for path in [*(truth or []), areas, context.params["stations"], gauge_table] if path],
        )
    regions = read_places(areas, name_field, layer) if areas else None
    named = parse_variables(variable or [])
    truth = truth or []
    wanted: str | xr.DataArray | None = None
    if any(map(is_table, truth)):
        if len(truth) > 1:
            raise InputError("A table of gauges is a truth by itself. Give it as the only --truth.")
        record = gauges.read_gauges(truth[0], context)
        warn_of(record.remarks)
        wanted = record.rain
    elif gauge_table is None:
        gauges.refuse_gauge_options(context, "given as --truth GAUGES.csv")
    if len(truth) == 1 and truth[0] in (*RAIN_CHILDREN, IMAGES):
        wanted = truth[0]
    stored = [path for path in inputs if holds_forecasts(path) or is_estimate(path)]
    inputs = [path for path in inputs if path not in stored]
    rain_files = truth if wanted is None else []
    if inputs and rain_files:
        scenes = open_with_truth(inputs, rain_files, bbox, variables=named, reader=reader)
    elif inputs or rain_files:
        scenes = npm.open_scenes(inputs or rain_files, bbox, variables=named, reader=reader)
    elif bbox:
        raise InputError("--bbox cuts the files of images and rain, and only stored forecasts were given.")
    else:
        scenes = None
    scores = npm.verify(
        scenes,
        [*stored, *gauges.corrected_by(gauge_table, model or [], device, context)] or ["npm", "persistence"],
        wanted,
        start=start,
        end=end,
        hours=hours,
        storms=storms,
        thresholds=threshold or None,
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
