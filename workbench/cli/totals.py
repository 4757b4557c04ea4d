"""`nowcast totals`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.errors import OutputError
from workbench.cli.options import check_suffix

AREAS_HELP = "Gauges (CSV with name, latitude, longitude) or areas (GeoJSON, GeoPackage, Shapefile)."
NameField = Annotated[str | None, typer.Option(help="The field that names the areas.")]
Layer = Annotated[str | None, typer.Option(help="The layer of a file that has several.")]
Scores = Annotated[
    Path | None,
    typer.Option(help="A scores.nc of this model, for the error range. [default: the shipped scores]"),
]


def totals(
    forecast: Annotated[Path, typer.Argument(help="A .nc file from `nowcast forecast`.")],
    areas: Annotated[Path, typer.Option("--areas", "--gauges", help=AREAS_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv file.")],
    name_field: NameField = None,
    layer: Layer = None,
    scores: Scores = None,
) -> None:
    """Sum a forecast's rain, hour by hour, for basins, districts or gauges."""
    from npm.csv_files import write_csv
    from npm.totals import read_places, totals_table
    from npm.verification.files import open_scores
    from workbench.display import captions

    check_suffix(output, ".csv")
    places, saved = read_places(areas, name_field, layer), npm.open_forecast(forecast)
    if output.expanduser().exists() and output.expanduser().samefile(areas.expanduser()):
        raise OutputError(f"{output} is the list of places itself. Give the totals another name.")
    table = totals_table(saved, places, open_scores(scores) if scores else None)
    write_csv(table, output)
    print(f"{captions.headline(saved)}: totals for {len(places)} place(s) in {output}")
    if unknown := table["name"][table["rain_mm"].isna()].unique().tolist():
        print(
            f"{len(unknown)} off the map or with a missing frame, and left empty: {', '.join(unknown[:10])}"
        )
    if not table["range_from"].any():
        print(
            f"No error range is known for {saved.attrs['model']}. Verify it, and pass the result with --scores."
        )
    if limits := captions.limits(saved):
        print(limits)
