"""`nowcast report`."""

from pathlib import Path
from typing import Annotated

import typer

import npm
from npm.support.errors import InputError
from npm.support.files import check_suffix
from workbench.cli.replay import CaseHours, CaseModel, CaseTime, Fetch
from workbench.cli.totals import AREAS_HELP, Layer, NameField, places_in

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
    exceed: Annotated[
        list[float] | None,
        typer.Option(
            metavar="MM",
            help="The total that places are at risk of; repeat it for more chances. [default: the case's, or 20]",
        ),
    ] = None,
    chance: Annotated[
        float | None,
        typer.Option(help="A place is at risk from this chance, 0 to 1. [default: the case's, or 0.3]"),
    ] = None,
    hours: CaseHours = None,
    time_zone: Annotated[
        str | None, typer.Option(help="For its times, such as Africa/Lagos. [default: the case's, or UTC]")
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
    from npm.verification.files import open_scores
    from workbench.cases import is_case, load_case
    from workbench.catalogue.subjects import of_forecast, one_forecast
    from workbench.figures import save_animation
    from workbench.report import write_report
    from workbench.study import CaseStudy

    suffix = check_suffix(output, ".html", ".gif")
    places = places_in(areas, name_field, layer) if areas else []
    skill = open_scores(scores) if scores else None
    case = replay = None
    if is_case(subject) or not Path(subject).suffix:
        if truth:
            raise InputError("--truth is for a saved forecast. A case names its own truth, under `sources`.")
        own = load_case(subject).with_warning(exceed[0] if exceed else None, chance, time_zone)
        study = CaseStudy(own, time, model, hours=hours, fetch=fetch)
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
        write_report(
            forecast,
            output,
            scene,
            case,
            places=places,
            scores=skill,
            replay=replay,
            exceed=exceed or (),
            chance=chance,
            hours=hours,
            time_zone=time_zone,
        )
    print(f"Saved {output}")
