"""Maps and their timeline, laid out to fit the window at true aspect."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from bokeh import events, models

from npm.geo.grid import Grid
from npm.support.times import HOUR
from workbench import layers
from workbench.display import captions, geography
from workbench.layers import Layer
from workbench.player.frames import SHOW, Packed, pack_layers
from workbench.player.map import Map, Shared
from workbench.player.timeline import Timeline

if TYPE_CHECKING:
    from workbench.cases import Case

PROJECTOR = (1366, 768)
TITLE_AND_LEGEND, GAP, LEAST_HEIGHT = 54, 16, 130  # pixels
_SIGNAL = "requestAnimationFrame(() => setTimeout(() => { slider.tags = ['painted'] }))"


class Room(NamedTuple):
    """The pixels of the window that the rest of the page takes, the timeline among them."""

    beside: int = 50
    around: int = 250


def _columns(count: int, aspect: float, room: Room) -> int:
    """The number of columns that makes the maps largest on a projector."""

    def width(columns: int) -> float:
        across = (PROJECTOR[0] - room.beside) / columns - GAP
        down = (PROJECTOR[1] - room.around) / math.ceil(count / columns) - TITLE_AND_LEGEND
        return min(across, down * aspect)

    return max(range(1, count + 1), key=width)


def _grid_css(count: int, columns: int, aspect: float, room: Room) -> tuple[str, str]:
    rows = math.ceil(count / columns)
    high = f"max({LEAST_HEIGHT}px, (100vh - {room.around}px) / {rows} - {TITLE_AND_LEGEND}px)"
    grid = f""":host {{ display: grid !important; justify-content: center; gap: 6px {GAP}px !important;
      grid-template-columns: repeat({columns}, minmax(0, calc({high} * {aspect:.4f}))); }}"""
    return grid, f":host {{ container-type: inline-size; --map: calc(100cqw / {aspect:.4f}); }}"


class Player:
    """`layout` is the Bokeh model to show.

    Parameters
    ----------
    lead
        The hours from the issue time to open on.
    zoom
        Left, right, bottom and top, in the grid's units.
    past
        Whether the timeline has the observed steps too.
    packed
        The layers' frames, if they are already packed.
    """

    def __init__(
        self,
        forecast: xr.Dataset,
        shown: Sequence[Layer],
        case: "Case | None" = None,
        *,
        lead: float = 3,
        zoom: Sequence[float] | None = None,
        room: Room = Room(),  # noqa: B008
        columns: int | None = None,
        past: bool = True,
        places: bool = True,
        packed: Packed | None = None,
    ) -> None:
        self.grid, first = Grid.of(forecast), 0 if past else forecast.sizes["past"]
        self.steps: pd.TimedeltaIndex = layers.timeline(forecast)[first:]
        step = int(np.abs(self.steps - lead * HOUR).argmin())
        packed = packed or pack_layers(shown, first)
        self.pooling = packed[0].pooling
        self.shared = Shared(self.grid, case.places if case and places else (), zoom)
        self.maps = [Map(*pair, self.shared, step) for pair in zip(shown, packed, strict=True)]
        # Once is enough, since the maps move together; and on separate maps the labels cannot collide.
        self.maps[0].name_places(shown[0], self.shared)
        self.maps[-1].name_degrees(shown[-1], self.grid)
        self.timeline = Timeline(
            captions.issued(forecast), self.steps, step, case.time_zone if case else "UTC"
        )
        self._link()
        aspect = geography.aspect(self.grid)
        grid_css, card_css = _grid_css(
            len(shown), columns or _columns(len(shown), aspect, room), aspect, room
        )
        for item in self.maps:
            item.card.stylesheets = [card_css]
        wall = models.Row(
            *(item.card for item in self.maps), sizing_mode="stretch_width", stylesheets=[grid_css]
        )
        self.layout = models.Column(wall, self.timeline.row, sizing_mode="stretch_width", margin=0)

    @property
    def note(self) -> str:
        if self.pooling == 1:
            return ""
        return f"Each map cell shows the heaviest rain or coldest cloud of {self.pooling} by {self.pooling} cells."

    def _link(self) -> None:
        slider, plot = self.timeline.slider, self.maps[0].plot
        maps = [item.script_args for item in self.maps]
        show = models.CustomJS(code=SHOW, args={"slider": slider, "plot": plot, "maps": maps})
        slider.js_on_change("value", show)
        plot.x_range.js_on_change("end", show)
        for item in self.maps:
            item.store.js_on_change("data", show)
        # Bokeh has no event for a model being shown, but a plot gets its width just then.
        plot.js_on_change("inner_width", show, self.timeline.listen_to_keys)
        self.timeline.whole_map.js_on_click(models.CustomJS(code="plot.reset.emit()", args={"plot": plot}))

    def send_the_rest_later(self) -> None:
        """On a server: send only a preview of each map, and the frames once that is on the screen."""
        waiting, slider = list(self.maps), self.timeline.slider
        for item in waiting:
            item.store.data = {"packed": []}
        self.maps[0].plot.js_on_change("inner_width", models.CustomJS(code=_SIGNAL, args={"slider": slider}))

        def send(attr: str, old: object, new: object) -> None:
            while waiting:
                item = waiting.pop()
                item.store.data = {"packed": item.frames.packed}

        slider.on_change("tags", send)

    def on_lead(self, callback: Callable[[float], None]) -> None:
        """Call with the hours from the issue time, whenever the timeline comes to rest."""
        steps = self.steps
        self.timeline.slider.on_change(
            "value_throttled", lambda attr, old, new: callback(steps[min(int(new), len(steps) - 1)] / HOUR)
        )

    def on_zoom(self, callback: Callable[[tuple[float, ...] | None], None]) -> None:
        """Call with left, right, bottom and top after each zoom or pan; with None for the whole map."""
        whole, cell = self.shared.edges, self.grid.dx

        def moved(event: events.RangesUpdate) -> None:
            edges = (event.x0, event.x1, event.y0, event.y1)
            callback(None if np.allclose(edges, whole, rtol=0, atol=cell / 10) else edges)

        for item in self.maps:
            item.plot.on_event(events.RangesUpdate, moved)
        self.timeline.whole_map.on_click(lambda: callback(None))

    def on_click(self, callback: Callable[[float, float], None], marked: tuple[float, float]) -> None:
        """Mark a longitude and latitude, and call with those of each click."""
        x, y = geography.to_map(self.grid, *marked)
        self.shared.marker.data = {"x": [x], "y": [y]}
        move = models.CustomJS(
            code="marker.data = {x: [cb_obj.x], y: [cb_obj.y]}", args={"marker": self.shared.marker}
        )
        grid = self.grid
        for item in self.maps:
            item.plot.js_on_event(events.Tap, move)
            item.plot.on_event(
                events.Tap, lambda event: callback(*map(float, grid.to_lonlat(event.x, event.y)))
            )
