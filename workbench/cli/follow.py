"""`nowcast follow`."""

import os
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated, Any

import typer

from npm.support.errors import InputError
from workbench.cli.options import BBox, Device, SatpyReader, Variables, check_growing_inputs
from workbench.cli.serve import Poll, Truth
from workbench.cli.totals import AREAS_HELP, Layer, NameField

if TYPE_CHECKING:
    from npm.follow import Publisher

STALE = 3  # the exit status of --once; 1 and 2 are errors


def follow(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the products.")],
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FOLDER]...", help="Folders or globs that images, and any observed rain, come into."
        ),
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="Download the images of --bbox: auto, gk2a, himawari, goes-east, goes-west or meteosat."
        ),
    ] = None,
    bbox: BBox = None,
    areas: Annotated[Path | None, typer.Option("--areas", "--gauges", help=AREAS_HELP)] = None,
    warn: Annotated[
        float | None,
        typer.Option(metavar="MM", help="Alert for a place that may get this total within --hours."),
    ] = None,
    chance: Annotated[
        str, typer.Option(help="The chance of that total at which to alert: 0.3 or 30%.")
    ] = "30%",
    hours: Annotated[
        float | None, typer.Option(help="How far ahead to forecast and warn. [default: 6]")
    ] = None,
    once: Annotated[
        bool,
        typer.Option("--once", help="Run once, as from cron. It exits with 3 if the forecast is stale."),
    ] = False,
    sender: Annotated[
        str, typer.Option(help="The authority that issues the alerts, as a domain or an e-mail address.")
    ] = "",
    status: Annotated[
        str, typer.Option(help="The alerts' status: draft or, with --sender, test, exercise or actual.")
    ] = "draft",
    template: Annotated[
        list[Path] | None,
        typer.Option(help="A YAML file with the alerts' words and time zone. One for each language."),
    ] = None,
    web: Annotated[
        str, typer.Option(metavar="URL", help="Where the output is served, for the links of the feed.")
    ] = "",
    post: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="NOWCAST_POST_URL", help="Also POST each forecast and alert here, as JSON."
        ),
    ] = None,
    keep_days: Annotated[float, typer.Option(help="For how long forecasts and alerts are kept.")] = 3,
    briefing: Annotated[bool, typer.Option(help="Write briefing.html too, after the rest.")] = True,
    model: Annotated[
        str,
        typer.Option(
            help="A name or a model folder. auto is npm-local where observed rain comes in, else npm."
        ),
    ] = "auto",
    truth: Truth = "auto",
    poll: Poll = 15,
    name_field: NameField = None,
    layer: Layer = None,
    variable: Variables = None,
    reader: SatpyReader = None,
    device: Device = "auto",
) -> None:
    """Forecast from each new image, and write maps, tables, alerts and a status, with no dashboard."""
    if bool(inputs) == bool(source):
        raise InputError("Give either folders, or --source with --bbox to download the images.")
    if source and bbox is None:
        raise InputError("--source needs the area to forecast for: --bbox W,S,E,N.")
    if warn is None and (sender or template or web or status != "draft"):
        raise InputError("Alerts need the total to warn of. Give it with --warn, in mm.")
    stopping = Event() if once else _stopping_on_signals()
    if not (output.expanduser() / "status.json").exists():  # later, a folder that is absent is an outage
        check_growing_inputs(inputs or [])

    import npm
    from npm.follow import AlertOptions, FolderFeed, Publisher, ServiceFeed, WarningLevel
    from npm.follow.follower import AUTO
    from npm.readers.cf_names import parse_variables
    from npm.support.numbers import parse_chance
    from npm.totals import read_places

    level = None if warn is None else WarningLevel(warn, parse_chance(chance))
    alerts = AlertOptions(sender.strip(), status.strip().capitalize(), template or (), web)
    places = read_places(areas, name_field, layer) if areas else []
    variables = parse_variables(variable or [])
    feed = (
        ServiceFeed(source, bbox, truth)
        if source and bbox
        else FolderFeed(inputs or (), bbox, variables=variables, reader=reader)
    )
    in_briefing: dict[str, Any] = {"places": places, "time_zone": alerts.wordings[0].time_zone.key}
    if level:
        in_briefing |= {"exceed": level.total_mm, "chance": level.chance}
    publisher = Publisher(
        feed,
        output,
        model if model == AUTO else npm.load_model(model, device),
        hours,
        places=places,
        warn=level,
        alerts=alerts,
        post=post,
        keep_days=keep_days,
        briefing=partial(_write_briefing, **in_briefing) if briefing else None,
        announce=_announce,
    )
    if once:
        _look_once(publisher)
    else:
        _run_until(stopping, publisher, poll)


def _announce(line: str) -> None:
    """On one line, whatever a place is called. A closed pipe must not stop the forecasts."""
    with suppress(OSError):
        print("".join(letter if letter.isprintable() else " " for letter in line), flush=True)


def _write_briefing(forecast: Any, path: Path, **options: Any) -> None:
    from workbench.report import write_report  # the plotting libraries load only once the alerts are out

    write_report(forecast, path, **options)


def _stopping_on_signals() -> Event:
    stopping = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    return stopping


def _look_once(publisher: "Publisher") -> None:
    with publisher:
        publisher.update()
        publisher.score()
    if not publisher.has_written_all:
        raise typer.Exit(1)
    if not publisher.status.is_fresh:
        raise typer.Exit(STALE)


def _run_until(stopping: Event, publisher: "Publisher", poll_seconds: float) -> None:
    with publisher:
        publisher.start(poll_seconds)
        while not stopping.is_set():
            time.sleep(0.1)
    if not publisher.join(0):  # Python would wait for a download's threads, however long they take
        sys.stdout.flush()
        os._exit(0)
