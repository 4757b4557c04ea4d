"""Filling the briefing's template."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
import xarray as xr
from bokeh.embed import components
from bokeh.resources import Resources

from npm.geo.grid import Grid
from npm.support.errors import LimitError
from npm.support.files import PathLike, atomic_path
from npm.totals import Place
from npm.totals.footprints import wettest_cell
from workbench.cases import Case, ReplayRun
from workbench.display import captions, geography
from workbench.display.marks import MAX_PLACES, Mark
from workbench.display.styles import read_stylesheet
from workbench.report import parts

MAX_BYTES = 15_000_000
FRAME_BYTES = 7_000_000  # of all the maps. As base64, with Bokeh and the tables, they stay under MAX_BYTES
_FOLDER = Path(__file__).parent


def _marks(forecast: xr.Dataset, case: Case | None, places: Sequence[Place]) -> list[Mark]:
    if len(places) > MAX_PLACES:
        raise LimitError(
            f"A briefing lists at most {MAX_PLACES} places, not {len(places)}. Use `nowcast totals`."
        )
    if places:
        return [Mark.of(place) for place in places]
    if case:
        return case.marks
    cell = wettest_cell(forecast)
    return [Mark.cell(f"The wettest cell, {geography.format_position(*cell)}", Grid.of(forecast), *cell)]


def _number(value: float, form: str = ".1f") -> str:
    return "no data" if pd.isna(value) else format(value, form)


def _render(**context: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = _number
    environment.globals["likely"] = captions.format_range
    libraries = Resources(mode="inline", components=["bokeh", "bokeh-widgets"]).js_raw
    style = read_stylesheet(_FOLDER / "briefing.css")
    return (
        environment.get_template("briefing.html").render(libraries=libraries, style=style, **context).encode()
    )


def write_report(
    forecast: xr.Dataset,
    path: PathLike,
    scene: xr.DataTree | None = None,
    case: Case | None = None,
    *,
    places: Sequence[Place] = (),
    scores: xr.Dataset | None = None,
    replay: ReplayRun | None = None,
) -> None:
    """Write one HTML file: maps that scrub, totals with their ranges, and the model with its limits.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    path
        The file to write. It is replaced only once the new one is whole.
    scene
        Its observed rain is shown beside the forecast.
    case
        Gives the title, the story, the local time and the warning threshold.
    places
        To give totals for. By default those of `case`, or else the wettest cell.
    scores
        Of the forecast's model, from `npm.verify`. By default the shipped ones, if they are its own.
    replay
        A finished replay of `case`, to include.

    Examples
    --------
    >>> from workbench.report import write_report
    >>> scene = npm.simulate(hours=12, bbox=(60, -8, 64, -5))
    >>> write_report(npm.forecast(scene, "2030-07-15T05:00", "gpi"), "briefing.html", scene)
    """
    marks = _marks(forecast, case, places)
    frame_bytes = FRAME_BYTES // 2 if replay else FRAME_BYTES
    maps = parts.maps_part(forecast, scene, case, marks, frame_bytes)
    replayed = parts.replay_part(replay, forecast, frame_bytes) if replay else None
    script, views = components(maps["models"] | (replayed["models"] if replayed else {}))
    page = _render(
        title=captions.headline(forecast, case.title if case else ""),
        provenance=captions.provenance(forecast),
        local_time=captions.local_time(captions.issued(forecast), case.time_zone) if case else "",
        limits=captions.limits(forecast),
        case=case,
        maps=maps,
        totals=parts.totals_part(forecast, scene, case, marks),
        replay=replayed,
        model=parts.model_part(forecast, scores),
        views=views,
        script=script,
    )
    if len(page) > MAX_BYTES:
        raise LimitError(
            f"The briefing would be over {MAX_BYTES // 10**6} MB. Give fewer places, or simpler outlines."
        )
    with atomic_path(path) as partial:
        partial.write_bytes(page)
