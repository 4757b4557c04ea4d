"""Maps laid out to fill the window at true aspect."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from bokeh import models

from workbench.player.assets import stylesheet, variables

PROJECTOR = (1366, 768)
TITLE_AND_LEGEND, GAP = 57, 16  # pixels, as in wall.css
LETTER, LINE = 6.4, 17  # of a footnote, in a wide font


class Room(NamedTuple):
    """The pixels of the window that the rest of the page takes, the timeline among them."""

    beside: int = 50
    around: int = 250

    def with_footnote(self, text: str) -> "Room":
        """Less room for the maps, by the lines after the first that `text` takes on a projector."""
        more_lines = int(len(text) * LETTER / (PROJECTOR[0] - self.beside))
        return self._replace(around=self.around + LINE * more_lines)


def _columns(count: int, aspect: float, room: Room) -> int:
    """The number of columns that makes the maps largest on a projector."""

    def width(columns: int) -> float:
        across = (PROJECTOR[0] - room.beside) / columns - GAP
        down = (PROJECTOR[1] - room.around) / math.ceil(count / columns) - TITLE_AND_LEGEND
        return min(across, down * aspect)

    return max(range(1, count + 1), key=width)


def wall(cards: Sequence[models.Column], aspect: float, room: Room, columns: int | None = None) -> models.Row:
    """The cards in a grid. In a narrow window they are stacked."""
    columns = columns or _columns(len(cards), aspect, room)
    rows = math.ceil(len(cards) / columns)
    sizes = variables(columns=columns, rows=rows, aspect=f"{aspect:.4f}", around=f"{room.around}px")
    return models.Row(*cards, sizing_mode="stretch_width", stylesheets=[sizes, stylesheet("wall")])
