"""The usual sheets of maps of one forecast."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from npm.forecasts.members import with_lead_axis
from npm.geo.grid import Grid
from npm.support.times import format_time
from workbench import layers
from workbench.cases import Case
from workbench.display import captions, geography, scales
from workbench.display.charts.chart import Chart
from workbench.display.geography import Zoom
from workbench.display.marks import Mark
from workbench.fields.atlas import Atlas, Cell, FigureText, wrapped
from workbench.fields.layer import Layer
from workbench.fields.observed import truths_of
from workbench.fields.selection import usual_leads
from workbench.figures.atlas import atlas_sheet
from workbench.figures.charts import maps_over_charts
from workbench.figures.sheet import Sheet
from workbench.layers import step_at


def map_sheet(
    forecast: xr.Dataset,
    rows: Sequence[Sequence[Cell]],
    case: Case | None = None,
    *,
    places: Sequence[Mark] | None = None,
    zoom: Zoom | None = None,
    title: str = "",
    subtitle: str = "",
    footnote: str = "",
    charts: Sequence[Chart] = (),
) -> Sheet:
    """Rows of maps on the forecast's grid, with a legend for each scale and the forecast's limits."""
    if places is None:
        places = case.marks if case else []
    words = FigureText(
        title or captions.headline(forecast, case.title if case else ""),
        subtitle or captions.provenance(forecast),
        footnote or captions.limits(forecast),
    )
    atlas = Atlas(Grid.of(forecast), rows, words)
    return maps_over_charts(atlas, [charts], places, zoom) if charts else atlas_sheet(atlas, places, zoom)


def view_figure(
    forecast: xr.Dataset,
    shown: Sequence[Layer],
    hours: float | None = None,
    case: Case | None = None,
    *,
    columns: int | None = None,
    places: Sequence[Mark] | None = None,
    zoom: Zoom | None = None,
    title: str = "",
    footnote: str = "",
    charts: Sequence[Chart] = (),
) -> Sheet:
    """Several layers at one time. `forecast.nowcast.plot` is the shorter way to most such figures.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    shown
        From the functions of `workbench.layers`.
    hours
        From the issue time; None is the last lead.
    case
        Gives the title, and the places to mark.
    columns
        How many maps go in a row.
    places
        What to mark; by default, the places of `case`.
    zoom
        Left, right, bottom and top, in the grid's units.
    title, footnote
        In place of the figure's own.
    charts
        To draw in a row under the maps.

    Returns
    -------
    A matplotlib Figure, with `save(path)`.

    Examples
    --------
    >>> from workbench import figures, layers
    >>> scene = npm.simulate(bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T12:00", "advection")
    >>> figure = figures.view_figure(forecast, [layers.cloud_layer(forecast), layers.rain_layer(forecast)], 3)
    """
    forecast = with_lead_axis(forecast)
    step = step_at(forecast, hours)
    offset = layers.timeline(forecast)[step]
    cells = [Cell(layer, step) for layer in shown]
    when = f"{format_time(captions.issued(forecast) + offset)} ({captions.format_offset(offset)})"
    return map_sheet(
        forecast,
        wrapped(cells, Grid.of(forecast), columns, zoom),
        case,
        places=places,
        zoom=zoom,
        title=title,
        subtitle=f"{when} · {captions.provenance(forecast)}",
        footnote=footnote,
        charts=charts,
    )


def _by_lead(forecast: xr.Dataset, shown: Sequence[Layer]) -> list[list[Cell]]:
    steps, past = layers.timeline(forecast), forecast.sizes["past"]
    chosen = (past + usual_leads(forecast.indexes["lead"])).tolist()
    if geography.aspect(Grid.of(forecast)) <= 1.4:  # there is room for the issue time too
        chosen.insert(0, past - 1)
    issued: pd.Timestamp = captions.issued(forecast)
    return [
        [
            Cell(layer, step, f"{captions.format_offset(steps[step])} · {issued + steps[step]:%H:%M} UTC")
            for step in chosen
        ]
        for layer in shown
    ]


def forecast_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None = None, case: Case | None = None
) -> Sheet:
    """Clouds and rain at a few leads, above whatever rain `scene` observed then.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    scene
        Whatever rain it observed is drawn too.
    case
        Gives the title, and the places to mark.

    Returns
    -------
    A matplotlib Figure, with `save(path)`.

    Examples
    --------
    >>> from workbench import figures
    >>> scene = npm.simulate(bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T12:00", "advection")
    >>> figure = figures.forecast_figure(forecast, scene)
    """
    forecast = with_lead_axis(forecast)
    shown = [layers.cloud_layer(forecast).titled("Forecast clouds")] if "ir105" in forecast else []
    shown.append(layers.rain_layer(forecast).titled("Forecast rain"))
    truths = [layers.observed_layer(forecast, scene, name) for name in truths_of(scene)]
    shown += [truth for truth in truths if not truth.empty()[forecast.sizes["past"] :].all()]
    rows = _by_lead(forecast, shown)
    for row in rows[: 1 + ("ir105" in forecast)]:
        if row[0].step < forecast.sizes["past"]:
            clouds = row[0].layer.scale is scales.INFRARED
            row[0] = row[0]._replace(layer=row[0].layer.titled("Last image" if clouds else "Estimated rain"))
    return map_sheet(forecast, rows, case)


def comparison_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None, case: Case | None = None, hours: float | None = None
) -> Sheet:
    """Forecast, IMERG and radar totals side by side, as in the paper's Figure 5. Absent truth is named.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    scene
        Whatever rain it observed is drawn too.
    case
        Gives the title, and the places to mark.
    hours
        From the issue time; None is the last lead.

    Returns
    -------
    A matplotlib Figure, with `save(path)`.

    Examples
    --------
    >>> from workbench import figures
    >>> scene = npm.simulate(bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T12:00", "advection")
    >>> figure = figures.comparison_figure(forecast, scene, hours=3)
    """
    forecast = with_lead_axis(forecast)
    shown = [layers.total_layer(forecast).titled(f"Forecast by {forecast.attrs['model']}")]
    expected = ["imerg", *(["radar"] if case and case.sources.radar else [])]
    for name in dict.fromkeys([*expected, *truths_of(scene)]):
        shown.append(layers.observed_total_layer(forecast, scene, name))
    length = captions.format_span(layers.timeline(forecast)[step_at(forecast, hours)])
    title = f"{'Simulated rain' if captions.is_simulated(forecast) else 'Rain'} in {length}"
    return view_figure(forecast, shown, hours, case, title=f"{title}: {case.title}" if case else title)


def chance_figure(forecast: xr.Dataset, case: Case | None = None) -> Sheet:
    """The chance of each threshold at a few leads.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    case
        Gives the title, and the places to mark.

    Returns
    -------
    A matplotlib Figure, with `save(path)`.

    Examples
    --------
    >>> from workbench import figures
    >>> scene = npm.simulate(bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T12:00", "npm")
    >>> figure = figures.chance_figure(forecast)
    """
    forecast = with_lead_axis(forecast)
    thresholds = forecast["threshold"].values if "chance" in forecast else [1.0]
    rows = _by_lead(forecast, [layers.chance_layer(forecast, threshold) for threshold in thresholds])
    return map_sheet(forecast, [[c for c in row if c.step >= forecast.sizes["past"]] for row in rows], case)


def members_figure(
    forecast: xr.Dataset, scene: xr.DataTree | None = None, case: Case | None = None, hours: float | None = 3
) -> Sheet:
    """The forecast rate and a few of its ensemble members, beside what was observed.

    Parameters
    ----------
    forecast
        From `npm.forecast` or `npm.open_forecast`.
    scene
        Whatever rain it observed is drawn too.
    case
        Gives the title, and the places to mark.
    hours
        From the issue time; None is the last lead.

    Returns
    -------
    A matplotlib Figure, with `save(path)`.

    Examples
    --------
    >>> from workbench import figures
    >>> scene = npm.simulate(bbox=(60, -8, 64, -5))
    >>> forecast = npm.forecast(scene, "2030-07-15T12:00", "npm")
    >>> figure = figures.members_figure(forecast, scene)
    """
    forecast = with_lead_axis(forecast)
    truths = [layers.observed_layer(forecast, scene, name) for name in truths_of(scene)]
    members = [layers.member_layer(forecast, number) for number in range(1, 6 - len(truths))]
    return view_figure(
        forecast, [layers.rain_layer(forecast).titled("Forecast"), *members, *truths], hours, case
    )
