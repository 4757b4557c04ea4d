"""A field as rows of maps, with what was observed beside them and the words that go around them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from npm.forecasts.members import with_lead_axis
from npm.forecasts.stacks import NOTES, forecast_at
from npm.geo.grid import Grid
from npm.scenes.scene import is_simulated, rain_of
from npm.support.errors import InputError, LimitError
from npm.totals.observed import totals_on_grid
from npm.verification.summary import MARK_WORDS, describe_scores
from workbench import layers
from workbench.display import captions, geography, scales
from workbench.display.scales import Scale
from workbench.fields import selection
from workbench.fields.field import TOTALS, Field, is_scores
from workbench.fields.viewport import Viewport
from workbench.layers import Layer

MAX_MAPS = 48
NO_CASES = "No cases"  # where a score has nothing to divide by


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


class Words(NamedTuple):
    title: str
    subtitle: str
    footnote: str


@dataclass(frozen=True)
class Atlas:
    grid: Grid
    rows: Sequence[Sequence[Cell]]
    words: Words
    missing: str = "No data"  # what the hatching means

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row]

    def recoloured(self, change: Callable[[Scale], Scale], scale: Scale) -> "Atlas":
        """With `change(scale)` on every map that has `scale`."""
        new = change(scale)

        def recolour(cell: Cell) -> Cell:
            return cell._replace(layer=replace(cell.layer, scale=new)) if cell.layer.scale == scale else cell

        return replace(self, rows=[list(map(recolour, row)) for row in self.rows])


def wrapped(cells: Sequence[Cell], grid: Grid, columns: int | None = None) -> list[Sequence[Cell]]:
    """In rows of `columns`, or of as many as suit the shape of the map."""
    if columns is None:
        is_wide = geography.aspect(grid) > 1.2
        columns = {4: 2 if is_wide else 4}.get(len(cells), 3 if len(cells) < 7 or len(cells) == 9 else 4)
    if not isinstance(columns, int) or columns < 1:
        raise InputError(f"The number of columns is a whole number, 1 or more, not {columns!r}.")
    return [cells[start : start + columns] for start in range(0, len(cells), columns)]


def words_for(field: Field, what: str = "") -> Words:
    """What the figure shows, where that came from, and why it may be wrong."""
    origin, data = field.origin, field.data
    what = what or field.title
    title = f"{what} (simulated)" if field.simulated else what
    if is_scores(origin):
        return Words(title, describe_scores(origin), origin.attrs["note"])
    parts = []
    if "init_time" in data.coords:
        issued = pd.DatetimeIndex(np.atleast_1d(data["init_time"].values))
        parts.append(f"Issued {captions.format_period(issued.min(), issued.max())}")
    elif "time" in data.coords:
        times = pd.DatetimeIndex(np.atleast_1d(data["time"].values))
        parts.append(captions.format_period(times.min(), times.max()))
    named = {"model": "model {}", "inputs": "images: {}", "source": "source: {}"}
    parts += [text.format(origin.attrs[key]) for key, text in named.items() if key in origin.attrs]
    notes = ["Simulated weather, not a real event."] if field.simulated else []
    for name in NOTES:  # a hindcast has its own for each issue time
        own = np.atleast_1d(data[name].values) if name in data.coords else [origin.attrs.get(name, "")]
        notes += [
            f"{sentence.rstrip('.')}." for note in own for sentence in str(note).split(". ") if sentence
        ]
    return Words(title, " · ".join(parts), " ".join(dict.fromkeys(notes)))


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


def _unseen(field: Field, frame: xr.DataArray, view: Viewport) -> np.ndarray | None:
    if "unseen" not in field.origin or "lead" not in frame.coords or field.name == "unseen":
        return None
    mask = field.origin["unseen"]
    mask = mask.sel({dim: frame[dim].values for dim in selection.stacked_dims(mask)})
    return view.values(mask)[None] > 0.5


def cell_of(field: Field, frame: xr.DataArray, view: Viewport, with_day: bool = False) -> Cell:
    """One frame. Its scale is set afterwards, once all the values are known."""
    note = NO_CASES if "model" in frame.coords else "No data at this time"
    values = view.values(frame)[None]
    layer = Layer(_title(field, frame), scales.RAIN, values, [note], unseen=_unseen(field, frame, view))
    return Cell(layer, 0, _caption(frame, with_day))


def scaled(cells: Iterable[Cell], scale: Scale) -> list[Cell]:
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
    names = [name for name in layers.truths_of(truth.root) if truth.is_root or name == truth.name]
    return names or ["other"]  # with no rain at all, an empty map says so


def observed_cell(field: Field, frame: xr.DataArray, view: Viewport, scene: xr.DataTree, child: str) -> Cell:
    """What was seen when and where `frame` is for: a total beside a total, and a rate beside any other rain."""
    time, issued = selection.time_of(frame), selection.issue_time_of(frame)
    if time is None:
        raise InputError(f"{field.title} is for no one time, so nothing observed can be set beside it.")
    if field.name in TOTALS and issued is not None and child in scene.children:
        fell = totals_on_grid(rain_of(scene, child), view.cells, issued, pd.TimedeltaIndex([time - issued]))
        title = captions.truth_name(child, is_simulated(scene))
        layer = Layer(title, scales.TOTAL, fell, ["Not all of these hours were observed"], child == "radar")
        caption = f"{issued:%H:%M} to {time:%H:%M} UTC"
    else:
        variable = field.name.removeprefix("past_") if child == "images" else "rain"
        layer = layers.observed_at(scene, child, pd.DatetimeIndex([time]), view.cells, variable)
        if variable.startswith("wv") or field.name in TOTALS:
            layer = replace(layer, scale=scales.TOTAL if field.name in TOTALS else scales.VAPOUR)
        caption = f"{time:%H:%M} UTC"
    return Cell(replace(layer, values=view.in_degrees(layer.values)), 0, caption)


def atlas_of(
    field: Field,
    view: Viewport,
    scale_for: Callable[[np.ndarray], Scale],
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
        view.grid, laid_out, words_for(field), NO_CASES if "model" in field.data.coords else "No data"
    )


def chance_of_total(field: Field, amount: float) -> Field:
    """In place of each total of `field`, the chance in percent that it reaches `amount` mm."""
    if field.name != "total" or "total" not in field.origin:
        raise InputError(
            "`exceed` gives the chance of a total. Use it on a whole forecast, with no other field."
        )
    data = field.data.expand_dims([dim for dim in ("init_time", "lead") if dim not in field.data.dims])
    data = data.transpose("init_time", "lead", "y", "x")
    chances = []
    for issued in data.indexes["init_time"]:
        forecast = with_lead_axis(forecast_at(field.origin, issued))
        chances.append(100 * layers.total_chance(forecast.sel(lead=data["lead"].values), amount))
    percent = data.copy(data=np.stack(chances)).assign_attrs(units="%")
    count = field.origin.sizes.get("member", layers.MAP_MEMBERS)
    return Field(percent, f"Chance of {amount:g} mm, from {count} members", field.origin)
