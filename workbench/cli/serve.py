"""`nowcast serve` and `nowcast demo`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import npm
from npm.support.errors import InputError
from workbench.cli.options import BBox, check_growing_inputs
from workbench.cli.totals import AREAS_HELP, Layer, NameField, places_in

if TYPE_CHECKING:
    from workbench.catalogue import Catalogue

Port = Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")]
Truth = Annotated[
    str,
    typer.Option(help="With --source, the observed rain to download: auto, mrms, imerg-early, kma or none."),
]
Poll = Annotated[float, typer.Option(min=1, max=3600, help="Seconds between checks for new images.")]


def _serve(catalogue: "Catalogue", port: int) -> None:
    from workbench import server

    server.serve(
        catalogue, port, lambda url: print(f"The dashboards are at {url} (Ctrl-C stops them)", flush=True)
    )


def serve(
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[INPUT]...",
            help="Data files, saved forecasts, saved scores (.nc), cases, or the output of `nowcast follow`.",
        ),
    ] = None,
    port: Port = 5006,
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A name, a model folder, a hindcast, gfs or another program's forecasts to offer; the first is "
            "the default. Repeatable."
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(help="The issue time to open your files on. [default: the latest with observed rain]"),
    ] = None,
    bbox: BBox = None,
    areas: Annotated[Path | None, typer.Option("--areas", "--gauges", help=AREAS_HELP)] = None,
    name_field: NameField = None,
    layer: Layer = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="Follow the newest images of --bbox, or of a box drawn on the Now page: auto, gk2a, himawari, "
            "goes-east, goes-west or meteosat."
        ),
    ] = None,
    truth: Truth = "auto",
    poll: Poll = 15,
) -> None:
    """Serve the dashboards, on the shipped cases, on your own files, or on the newest images."""
    if source and inputs:
        raise InputError("Give either files and folders, or --source to download the newest images.")

    from workbench.cases import is_case
    from workbench.catalogue import Catalogue

    check_growing_inputs([given for given in inputs or () if not is_case(given)])
    places = places_in(areas, name_field, layer) if areas else ()
    catalogue = Catalogue(
        inputs or (), model or (), bbox, time, places, source=source, truth=truth, poll_seconds=poll
    )
    for fault in filter(None, (subject.fault for subject in catalogue.subjects.values())):
        print(fault, file=sys.stderr)
    _serve(catalogue, port)


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for forecast.nc and forecast.png.")
    ] = Path("output"),
    port: Port = 5006,
    dashboards: Annotated[
        bool, typer.Option("--serve/--no-serve", help="Serve the dashboards afterwards.")
    ] = True,
) -> None:
    """A first forecast: West Africa in 2016, or simulated storms if there is no data and no network."""
    from workbench import figures
    from workbench.display import captions
    from workbench.study import first_study

    study = first_study()
    npm.save_forecast(study.forecast, output / "forecast.nc")
    figures.forecast_figure(study.forecast, study.scene, study.case).save(output / "forecast.png")
    print(
        f"{captions.headline(study.forecast, study.case.title)}. Saved forecast.nc and forecast.png in {output}"
    )
    if dashboards:
        _serve(study.state.catalogue, port)
