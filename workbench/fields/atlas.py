"""A field as rows of maps, with what was observed beside them and the words that go around them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.amounts import MEAN_FROM
from npm.forecasts.stacks import NOTES
from npm.geo.grid import Grid
from npm.support.errors import InputError, LimitError
from npm.support.notes import notes_of
from npm.totals.estimate_file import is_estimate, period_of
from npm.verification.summary import MARK_WORDS, describe_scores
from workbench.display import captions, geography, scales
from workbench.display.scales import ColourScale
from workbench.fields import selection
from workbench.fields.field import TOTALS, Field, is_scores
from workbench.fields.layer import Layer, notes_for
from workbench.fields.observed import observed_at, observed_means, observed_since, truths_of
from workbench.fields.viewport import Viewport

MAX_MAPS = 48
NO_CASES = "No score"  # where nothing was scored, or a score has nothing to divide by


class Cell(NamedTuple):
    layer: Layer
    step: int  # along the layer's timeline
    caption: str = ""  # at the top right; else the layer's note

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.layer.values[self.step]).any())

    @property
    def has_unseen(self) -> bool:
        return self.layer.unseen is not None and bool(self.layer.unseen[self.step].any())


class FigureText(NamedTuple):
    """What is written above and below the maps."""

    title: str
    subtitle: str
    footnote: str


@dataclass(frozen=True)
class Atlas:
    grid: Grid
    rows: Sequence[Sequence[Cell]]
    text: FigureText
    missing: str = "No data"  # what the hatching means

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row]

    def recoloured(self, change: Callable[[ColourScale], ColourScale], scale: ColourScale) -> "Atlas":
        """With `change(scale)` on every map that has `scale`."""
        new = change(scale)

        def recolour(cell: Cell) -> Cell:
            return cell._replace(layer=replace(cell.layer, scale=new)) if cell.layer.scale == scale else cell

        return replace(self, rows=[list(map(recolour, row)) for row in self.rows])


def wrapped(
    cells: Sequence[Cell], grid: Grid, columns: int | None = None, zoom: geography.Zoom | None = None
) -> list[Sequence[Cell]]:
    """In rows of `columns`, or of as many as suit the shape of the map."""
    if columns is None:
        is_wide = geography.aspect(grid, zoom) > 1.2
        columns = {4: 2 if is_wide else 4}.get(len(cells), 3 if len(cells) < 7 or len(cells) == 9 else 4)
    if not isinstance(columns, int) or columns < 1:
        raise InputError(f"The number of columns is a whole number, 1 or more, not {columns!r}.")
    return [cells[start : start + columns] for start in range(0, len(cells), columns)]


def figure_text(field: Field, what: str = "") -> FigureText:
    """What the figure shows, where that came from, and why it may be wrong."""
    origin, data = field.origin, field.data
    what = what or field.title
    title = f"{what} (simulated)" if field.simulated else what
    if is_scores(origin):
        return FigureText(title, describe_scores(origin), origin.attrs["note"])
    parts = []
    if is_estimate(origin):
        parts.append(captions.format_period(*period_of(origin)))
    elif "init_time" in data.coords:
        issued = pd.DatetimeIndex(np.atleast_1d(data["init_time"].values))
        parts.append(f"Issued {captions.format_period(issued.min(), issued.max())}")
    elif "time" in data.coords:
        times = pd.DatetimeIndex(np.atleast_1d(data["time"].values))
        parts.append(captions.format_period(times.min(), times.max()))
    named = {"model": "model {}", "inputs": "images: {}", "source": "source: {}"}
    parts += [text.format(origin.attrs[key]) for key, text in named.items() if key in origin.attrs]
    notes = [captions.SIMULATED_NOTE] if field.simulated else []
    for name in NOTES:  # a hindcast has its own for each issue time
        if name in data.coords:
            notes += map(str, np.atleast_1d(data[name].values))
    notes += [*map(str, notes_of(origin)), data.attrs.get("comment", "") if field.name == "total" else ""]
    return FigureText(title, " · ".join(parts), " ".join(dict.fromkeys(filter(None, notes))))


def frames_of(data: xr.DataArray) -> list[list[xr.DataArray]]:
    """Each map (y, x), in rows. Time runs along a row."""
    data = data.squeeze([dim for dim in selection.stacked_dims(data) if data.sizes[dim] == 1])
    timed = (*selection.CLOCKS, *selection.OFFSETS)
    dims = sorted(selection.stacked_dims(data), key=lambda dim: timed.index(dim) if dim in timed else -1)
    if len(dims) > 2:
        raise InputError(
            f"Maps can vary in two ways, and these vary by {', '.join(dims)}. Choose one of some."
        )
    if (count := np.prod([data.sizes[dim] for dim in dims])) > MAX_MAPS:
        raise LimitError(
            f"That is {count} maps; a figure holds {MAX_MAPS}. Choose fewer by {' or '.join(dims)}."
        )
    rows = _along(data, dims[0]) if len(dims) == 2 else [data]
    return [_along(row, dims[-1]) if dims else [row] for row in rows]


def _along(data: xr.DataArray, dim: str) -> list[xr.DataArray]:
    return [data.isel({dim: index}) for index in range(data.sizes[dim])]


def _title(field: Field, frame: xr.DataArray) -> str:
    timed = (*selection.CLOCKS, *selection.OFFSETS)
    dims = [dim for dim in selection.stacked_dims(field.data) if dim not in timed]
    dims += [name for name in ("model", "member", "threshold", "rate") if name in frame.coords]
    labels = {dim: selection.label_of(dim, frame[dim].values[()]) for dim in dims}
    if "model" in labels:
        marks = [text for name, text in MARK_WORDS.items() if frame.coords.get(name, False)]
        return f"{labels['model']} ({', '.join(marks)})" if marks else labels["model"]
    if field.name in ("chance", "odds") and len(labels) == 1:
        return f"Chance of {labels.popitem()[1]}"
    return ", ".join([field.title, *labels.values()])


def _caption(frame: xr.DataArray, with_day: bool) -> str:
    time, offset = selection.time_of(frame), selection.offset_of(frame)
    parts = [] if offset is None else [captions.format_offset(offset)]
    if time is not None:
        parts.append(f"{time.day} {time:%b %H:%M} UTC" if with_day else f"{time:%H:%M} UTC")
    elif "model" in frame.coords and "threshold" in frame.coords:
        parts.append(selection.label_of("threshold", frame["threshold"].values[()]))
    return " · ".join(parts)


def cell_of(field: Field, frame: xr.DataArray, view: Viewport, with_day: bool = False) -> Cell:
    """One frame. Its scale is set afterwards, once all the values are known."""
    values, unseen = view.values(frame)[None], field.with_data(frame).unseen()
    notes = notes_for(values, "", NO_CASES if "model" in frame.coords else "No data at this time")
    dotted = None if unseen is None else view.values(unseen)[None] > 0.5
    return Cell(
        Layer(_title(field, frame), scales.RAIN, values, notes, unseen=dotted), 0, _caption(frame, with_day)
    )


def scaled(cells: Iterable[Cell], scale: ColourScale) -> list[Cell]:
    return [cell._replace(layer=replace(cell.layer, scale=scale)) for cell in cells]


def truths_in(truth: xr.DataTree | None, field: Field) -> list[str]:
    """The children of the scene to draw beside `field`. `truth` may be just one of them."""
    if truth is None:
        return []
    if not isinstance(truth, xr.DataTree):
        raise InputError(f"The truth is a scene from `npm.open_scene`, not a {type(truth).__name__}.")
    if field.name.removeprefix("past_") in captions.CHANNEL_NAMES and "init_time" in field.data.coords:
        if field.name.removeprefix("past_") not in truth.root.children.get("images", ()):
            raise InputError(f"The truth has no images of {field.name} to set beside the forecast's.")
        return ["images"]
    names = [name for name in truths_of(truth.root) if truth.is_root or name == truth.name]
    return names or ["other"]  # with no rain at all, an empty map says so


def observed_cell(field: Field, frame: xr.DataArray, view: Viewport, scene: xr.DataTree, child: str) -> Cell:
    """What was seen when and where `frame` is for: a total beside a total, and a rate beside any other rain."""
    time, issued = selection.time_of(frame), selection.issue_time_of(frame)
    if time is None:
        raise InputError(f"{field.title} is for no one time, so nothing observed can be set beside it.")
    if field.name in TOTALS and issued is not None:
        layer = observed_since(scene, child, issued, pd.TimedeltaIndex([time - issued]), view.cells)
        caption = f"{issued:%H:%M} to {time:%H:%M} UTC"
    elif issued is not None and MEAN_FROM in frame.coords:
        start = issued + frame[MEAN_FROM].values[()]
        layer = observed_means(scene, child, start, pd.TimedeltaIndex([time - start]), view.cells)
        caption = f"{start:%H:%M} to {time:%H:%M} UTC"
    else:
        variable = field.name.removeprefix("past_") if child == "images" else "rain"
        layer = observed_at(scene, child, pd.DatetimeIndex([time]), view.cells, variable)
        caption = f"{time:%H:%M} UTC"
    return Cell(replace(layer, values=view.in_degrees(layer.values)), 0, caption)


def atlas_of(
    field: Field,
    view: Viewport,
    scale_for: Callable[[np.ndarray], ColourScale],
    truth: xr.DataTree | None = None,
    columns: int | None = None,
) -> Atlas:
    """Every frame of `field`. Truth goes under the rows that it is for, or after the maps if all are of one time."""
    frames = frames_of(field.data)
    days = {time.date() for row in frames for time in map(selection.time_of, row) if time is not None}
    rows = [[cell_of(field, frame, view, len(days) > 1) for frame in row] for row in frames]
    scale = scale_for(np.concatenate([cell.layer.values for row in rows for cell in row]))
    children = truths_in(truth, field)

    def periods(row: Sequence[xr.DataArray]) -> list[tuple[object, object]]:
        return [(selection.issue_time_of(frame), selection.time_of(frame)) for frame in row]

    def observed(row: Sequence[xr.DataArray]) -> list[list[Cell]]:
        return [
            [observed_cell(field, one, view, truth.root, child) for one in row] for child in children if truth
        ]

    laid_out: list[Sequence[Cell]] = []
    if len(frames) == 1 and (not children or len(set(periods(frames[0]))) == 1):
        beside = [cell for (cell,) in observed(frames[0][:1])]
        laid_out = wrapped([*scaled(rows[0], scale), *beside], view.grid, columns)
    else:
        for _, group in groupby(zip(frames, rows, strict=True), lambda pair: periods(pair[0])):
            same_times = list(group)
            laid_out += [*(scaled(row, scale) for _, row in same_times), *observed(same_times[0][0])]
    return Atlas(
        view.grid, laid_out, figure_text(field), NO_CASES if "model" in field.data.coords else "No data"
    )
