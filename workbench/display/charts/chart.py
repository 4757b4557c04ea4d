"""What a chart holds. hvPlot draws it for a dashboard, and matplotlib for a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from workbench.display.scales import SERIES


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    colour: str
    dashed: bool = False
    interval: np.ndarray | None = None  # (point, 2)

    @property
    def known(self) -> bool:
        return bool(np.isfinite(np.asarray(self.y, float)).any())


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Sequence[Line]
    x_label: str = ""
    ticks: Sequence[tuple[float, str]] = ()
    y_range: tuple[float | None, float | None] = (0, None)
    least_top: float = 0  # so that a trace of rain does not fill the chart
    guide: tuple[Sequence[float], Sequence[float]] | None = None  # x and y of a dotted line
    shaded: Sequence[tuple[float, float]] = ()  # spans of x
    bars: bool = False  # side by side at each whole x
    absent: str = "Nothing to show"  # in place of lines that are all NaN

    @property
    def drawn(self) -> list[Line]:
        return [line for line in self.lines if line.known]

    def bar_places(self, rank: int) -> tuple[np.ndarray, float]:
        """The middles and the width of the bars of `drawn[rank]`."""
        width = 0.7 / len(self.drawn)
        return np.asarray(self.drawn[rank].x) + (rank + 0.5) * width - 0.35, width

    def limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """Of x and y, with a margin."""
        x = np.concatenate([[tick for tick, _ in self.ticks], *(np.ravel(line.x) for line in self.drawn)])
        extra = [line.interval for line in self.drawn if line.interval is not None]
        y = np.concatenate([np.ravel(part) for part in (*(line.y for line in self.drawn), *extra)])
        low = np.nanmin(y) if self.y_range[0] is None else self.y_range[0]
        high = max(np.nanmax(y), self.least_top) if self.y_range[1] is None else self.y_range[1]
        across, up = (np.nanmax(x) - np.nanmin(x) or 1) / 30, (high - low or 1) / 20
        across = 0.6 if self.bars else across
        return (np.nanmin(x) - across, np.nanmax(x) + across), (low - up / 2, high + up)


def colour_of(index: int) -> str:
    return SERIES[index % len(SERIES)]


def hour_ticks(hours: ArrayLike) -> list[tuple[float, str]]:
    whole = [hour for hour in np.ravel(hours) if hour % 1 == 0]
    return [
        (h, f"{h:+g}".replace("-", "\N{MINUS SIGN}") if h else "0") for h in whole[:: 1 + len(whole) // 13]
    ]


MONTH_TICKS = list(enumerate("JFMAMJJASOND", 1))
