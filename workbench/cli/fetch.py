"""`nowcast fetch`."""

import logging
import os
import sys
from collections.abc import Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from npm.support.errors import DownloadError, InputError
from npm.support.progress import reporting
from workbench.cli.options import BBox

_say = partial(print, flush=True)


def _report(paths: Sequence[Path]) -> None:
    if paths:
        _say(f"{len(paths):,} file(s) in {os.path.commonpath([path.parent for path in paths])}")


def _case(name: str) -> None:
    from npm.fetch.http.transfer import LOG
    from workbench.cases import fetch_case, load_case

    LOG.addHandler(logging.StreamHandler(sys.stdout))
    LOG.setLevel(logging.INFO)
    case = load_case(name)
    with reporting(True, "Downloading") as progress:
        notes = fetch_case(case, progress)
    _say("\n".join([f"The case {case.name} is ready.", *notes]))


def _corpus(folder: Path | None, start: str | None, end: str | None) -> None:
    from npm.fetch.corpus import corpus_files, fetch_corpus
    from npm.fetch.providers.originals import MEGABYTES_A_DAY
    from npm.support.times import parse_time

    period = (parse_time(start).date() if start else date.min, parse_time(end).date() if end else date.max)
    days = sum(not path.exists() for path in corpus_files(folder, *period))
    megabytes = days * MEGABYTES_A_DAY
    _say(f"corpus: {days} day(s) to build, from up to about {megabytes} MB of downloads.")
    _report(fetch_corpus(folder, *period, progress=True))


def _terrain(bbox: str) -> None:
    from npm.fetch.providers.terrain import fetch_terrain

    fetched = fetch_terrain(bbox, progress=True, announce=_say)
    if fetched.missing:
        _say(f"Not on the server, so left to the offline terrain: {', '.join(fetched.missing)}")
    _report(fetched.paths)


def _period(
    source: str, bbox: str, start: str, end: str, channels: list[str], step: int, folder: Path | None
) -> None:
    import npm.fetch

    names = [name.strip().lower() for listed in channels for name in listed.split(",")]
    fetched = npm.fetch.fetch(
        source,
        bbox,
        start,
        end,
        channels=names,
        step_minutes=step,
        folder=folder,
        progress=True,
        announce=_say,
    )
    if not fetched.paths:
        raise DownloadError(f"{source} has no file for that period.")
    _report(fetched.paths)


def fetch(
    what: Annotated[
        str | None, typer.Argument(metavar="[CASE]", help="A case's name or file, or `corpus`.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            help="auto, gk2a, himawari, goes-east, goes-west, meteosat, mergir, imerg-early, imerg-late, "
            "imerg-final, mrms, kma, gfs or terrain."
        ),
    ] = None,
    bbox: BBox = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="The first slot.")] = None,
    end: Annotated[
        str | None, typer.Option("--to", metavar="TIME", help="The last slot; a date means all of it.")
    ] = None,
    channel: Annotated[
        list[str] | None, typer.Option(help="ir105 (the default), wv063 or wv073. Repeat it for several.")
    ] = None,
    step: Annotated[int, typer.Option(metavar="MINUTES", help="Between slots.")] = 60,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder to keep the files in, not the cache.")
    ] = None,
) -> None:
    """Download a case, the training corpus, or a source for a box and a period."""
    if what == "corpus" and not (source or bbox):
        _corpus(output, start, end)
    elif what and not (source or bbox or start or end or output):
        _case(what)
    elif not what and source == "terrain" and bbox and not output:
        _terrain(bbox)
    elif not what and source and (bbox or source == "gfs") and start and end:  # its files are global
        _period(source, bbox or "-180,-90,180,90", start, end, channel or ["ir105"], step, output)
    else:
        raise InputError(
            "Use one of these:\n  nowcast fetch CASE\n  nowcast fetch corpus [--from DATE] [--to DATE] [-o FOLDER]"
            "\n  nowcast fetch --source S --bbox W,S,E,N --from TIME --to TIME [-o FOLDER]"
            "\n  nowcast fetch --source terrain --bbox W,S,E,N"
        )
