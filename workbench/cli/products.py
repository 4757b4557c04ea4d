"""`nowcast totals`, `nowcast report` and `nowcast replay`: answers that can be handed on."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.errors import InputError, OutputError
from workbench.cli.options import check_suffix

AREAS_HELP = "Gauges (CSV with name, latitude, longitude) or areas (GeoJSON, GeoPackage, Shapefile)."
NameField = Annotated[str | None, typer.Option(help="The field that names the areas.")]
Layer = Annotated[str | None, typer.Option(help="The layer of a file that has several.")]
Scores = Annotated[
    Path | None,
    typer.Option(help="A scores.nc of this model, for the error range. [default: the shipped scores]"),
]
CaseModel = Annotated[str | None, typer.Option(help="For a case: a name or a model folder. [default: npm]")]
CaseTime = Annotated[str | None, typer.Option(help="For a case: the issue time. [default: the case's own]")]
Fetch = Annotated[
    bool, typer.Option("--fetch/--no-fetch", help="Download a case's data if it is not on disk.")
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


def report(
    subject: Annotated[str, typer.Argument(metavar="CASE_OR_FORECAST", help="A case, or a saved forecast.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A .html briefing, or a .gif animation.")],
    areas: Annotated[Path | None, typer.Option("--areas", "--gauges", help=AREAS_HELP)] = None,
    truth: Annotated[
        list[str] | None,
        typer.Option(metavar="INPUT", help="For a saved forecast: observed rain. May be repeated."),
    ] = None,
    model: CaseModel = None,
    time: CaseTime = None,
    name_field: NameField = None,
    layer: Layer = None,
    scores: Scores = None,
    fetch: Fetch = True,
) -> None:
    """Write a briefing that works with no server or network, or an animation."""
    from npm.totals import read_places
    from npm.verification.files import open_scores
    from workbench import subjects
    from workbench.cases import is_case
    from workbench.figures import save_animation
    from workbench.report import write_report
    from workbench.study import CaseStudy

    suffix = check_suffix(output, ".html", ".gif")
    places = read_places(areas, name_field, layer) if areas else []
    if is_case(subject) or not Path(subject).suffix:
        if truth:
            raise InputError("--truth is for a saved forecast. A case names its own truth, under `sources`.")
        study = CaseStudy(subject, time, model or "npm", fetch=fetch)
        forecast, scene, case = study.forecast, study.scene, study.case
    else:
        if model or time:
            raise InputError("--model and --time are for a case. A saved forecast has its own.")
        forecast, case = npm.open_forecast(subject), None
        scene = subjects.of_forecast(forecast, others=npm.open_scenes(truth) if truth else ()).open()
        if truth and list(scene.children) == ["images"]:
            raise InputError("The files given as --truth hold no observed rain over this forecast.")
    if suffix == ".gif":
        save_animation(forecast, output, case)
    else:
        write_report(
            forecast, output, scene, case, places=places, scores=open_scores(scores) if scores else None
        )
    print(f"Saved {output}")


def replay(
    case: Annotated[str, typer.Argument(help="A shipped case, or a YAML file.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for tables, figures and the briefing.")
    ],
    model: CaseModel = None,
    time: CaseTime = None,
    fetch: Fetch = True,
) -> None:
    """Fetch a case, forecast from each of its issue times, and say when each place would have been warned."""
    from workbench.study import CaseStudy

    study = CaseStudy(case, time, model or "npm", fetch=fetch)
    study.save(output)
    published = study.replay.beside_published().to_string(index=False) if study.case.published else ""
    title = study.introduction().splitlines()[0]
    print(
        "\n".join(
            filter(None, [title, study.verdicts(), published, study.replay.notes, f"Saved in {output}"])
        )
    )
