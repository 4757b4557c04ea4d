"""`nowcast report`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.errors import InputError
from npm.support.files import check_suffix
from workbench.cli.replay import CaseModel, CaseTime, Fetch
from workbench.cli.totals import AREAS_HELP, Layer, NameField

Scores = Annotated[
    Path | None, typer.Option(help="A scores.nc of this model, for its skill. [default: the shipped scores]")
]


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
    from npm.forecasts.stacks import is_stack
    from npm.scenes.scene import open_rain
    from npm.totals import read_places
    from npm.verification.files import open_scores
    from workbench.cases import is_case
    from workbench.catalogue.subjects import of_forecast, one_forecast
    from workbench.figures import save_animation
    from workbench.report import write_report
    from workbench.study import CaseStudy

    suffix = check_suffix(output, ".html", ".gif")
    places = read_places(areas, name_field, layer) if areas else []
    skill = open_scores(scores) if scores else None
    case = replay = None
    if is_case(subject) or not Path(subject).suffix:
        if truth:
            raise InputError("--truth is for a saved forecast. A case names its own truth, under `sources`.")
        study = CaseStudy(subject, time, model, fetch=fetch)
        forecast, scene, case = study.forecast, study.scene, study.case
        replay = study.replay_run if suffix == ".html" else None
    else:
        saved = npm.open_forecast(subject)
        if model or (time and not is_stack(saved)):
            raise InputError("--model and --time are for a case. A saved forecast has its own.")
        forecast = one_forecast(saved, time)
        scene = of_forecast(forecast, rain=open_rain(truth) if truth else ()).open()
        if truth and list(scene.children) == ["images"]:
            raise InputError("The files given as --truth hold no observed rain over this forecast.")
    if suffix == ".gif":
        save_animation(forecast, output, case)
    else:
        write_report(forecast, output, scene, case, places=places, scores=skill, replay=replay)
    print(f"Saved {output}")
