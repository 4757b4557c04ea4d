"""`nowcast totals`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import npm
from npm.support.errors import InputError, OutputError
from npm.support.files import check_suffix
from workbench.cli.fallen import OBSERVED_MARGIN, open_around
from workbench.cli.options import OptionalInputs, SatpyReader, Variables

if TYPE_CHECKING:
    import pandas as pd

    from npm.totals import Place

AREAS_HELP = "Gauges (CSV with name, latitude, longitude), areas (GeoJSON, GeoPackage, Shapefile), or a case."
NameField = Annotated[str | None, typer.Option(help="The field that names the areas.")]
Layer = Annotated[str | None, typer.Option(help="The layer of a file that has several.")]


def places_in(areas: Path, name_field: str | None, layer: str | None) -> "list[Place]":
    """Those of `--areas`: a file of places, or a case by its name or its file."""
    from npm.totals import read_places

    if areas.suffix.lower() in ("", ".yaml", ".yml"):  # cases are slow to import
        from workbench.cases import is_case, load_case

        if is_case(str(areas)):
            return [mark.place for mark in load_case(str(areas)).marks]
    return read_places(areas, name_field, layer)


def totals(
    forecast: Annotated[
        Path,
        typer.Argument(help="From `nowcast forecast`, `hindcast` or `estimate`, or from another program."),
    ],
    areas: Annotated[Path, typer.Option("--areas", "--gauges", help=AREAS_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv file.")],
    inputs: OptionalInputs = None,
    before: Annotated[
        str | None,
        typer.Option(help="Add the rain of so long before the issue time. [default: 24h, with inputs]"),
    ] = None,
    exceed: Annotated[
        list[float] | None,
        typer.Option(metavar="MM", help="Add the chance that the total reaches this. May be repeated."),
    ] = None,
    series: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each member's series to this .csv file.")
    ] = None,
    members: Annotated[
        int | None,
        typer.Option(
            help="How many ensemble members to draw, if the forecast holds none. 0 is quickest. [default: 200]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed draws the same members.")] = 0,
    name_field: NameField = None,
    layer: Layer = None,
    variable: Variables = None,
    reader: SatpyReader = None,
) -> None:
    """Expected rain, ranges and probabilities for basins or gauges. With observed rain or images, what fell too."""
    _check_outputs([output, series] if series else [output], areas)

    import shapely
    import xarray as xr

    from npm.csv_files import write_csv
    from npm.forecasts.files import is_forecast
    from npm.geo.grid import Box
    from npm.scenes.arrival import ends_of
    from npm.scenes.scene import rain_names, rain_of
    from npm.storms.tracks import tracks_if_any
    from npm.totals import member_table, totals_table
    from npm.totals.estimate_file import is_estimate
    from npm.totals.fallen import BEFORE
    from npm.totals.odds import MEMBERS
    from npm.totals.table import why_no_members
    from workbench.display import captions

    places = places_in(areas, name_field, layer)
    if is_estimate(forecast):
        if inputs or before or series:
            raise InputError(
                "An estimate gives only its own totals. Leave out the inputs, --before and --series."
            )
        table = totals_table(fallen := npm.open_estimate(forecast), places, exceed=exceed or [])
        write_csv(table, output)
        print(f"{fallen.attrs['title']}: totals for {len(places)} place(s) in {output}")
        _name_unknown(table, "rain_mm", "off the map or with a gap in the images")
        return
    box = None
    if not is_forecast(forecast):  # another program's may cover the globe, and is read only around the places
        outlines = shapely.get_coordinates(shapely.segmentize([place.shape for place in places], 1))
        box = Box.around(*outlines.T).widened(OBSERVED_MARGIN)
    saved = npm.open_forecast(forecast, box)
    scene = open_around(saved, inputs, variable, reader)
    if scene is None and before:  # the forecast's own images give its last few hours
        scene = xr.DataTree()
    observed = {name: rain_of(scene, name) for name in rain_names(scene)} if scene is not None else {}
    first_issued = saved["init_time"].values.min()
    since = {name: rain for name, rain in observed.items() if ends_of(rain).max() > first_issued}
    count = MEMBERS if members is None else members
    if series:
        write_csv(member_table(saved, places, members=count, seed=seed), series)
    table = totals_table(
        saved,
        places,
        observed=since,
        fallen=scene,
        before=before or BEFORE,
        exceed=exceed or [],
        storms=tracks_if_any(saved) if count else None,
        members=count,
        seed=seed,
    )
    write_csv(table, output)

    issued = table["issue_time"].nunique()
    several = f" and {issued} issue times" if issued > 1 else ""
    print(f"{captions.headline(saved)}: totals for {len(places)} place(s){several} in {output}")
    if series:
        print(f"The series of {table['range_from'].iloc[0]} are in {series}")
    gap = "a missing frame" if box is None else "a step that some run lacks"
    _name_unknown(table, "rain_mm", f"off the map or with {gap}")
    if scene is not None:
        _name_unknown(table, "fallen_mm", f"with no rain or images for part of the {before or BEFORE} before")
    if reason := why_no_members(saved):
        print(f"The range and the chances are left empty. {reason}")
    elif members and "member" in saved.dims and members != saved.sizes["member"]:
        print(f"The forecast holds {saved.sizes['member']} members, and those were used.")
    for limits in filter(None, table["limits"].unique()[:3]):
        print(limits)


def _name_unknown(table: "pd.DataFrame", column: str, why: str) -> None:
    if unknown := table["name"][table[column].isna()].unique().tolist():
        print(f"{len(unknown)} {why}, and left empty: {', '.join(unknown[:10])}")


def _check_outputs(outputs: list[Path], areas: Path) -> None:
    paths = [output.expanduser().resolve() for output in outputs]
    areas = areas.expanduser()
    for output, path in zip(outputs, paths, strict=True):
        check_suffix(output, ".csv")
        if path.exists() and areas.exists() and path.samefile(areas):
            raise OutputError(f"{output} is the list of places itself. Give the totals another name.")
    if len(set(paths)) < len(paths):
        raise OutputError("The totals and the members' series need a file each.")
