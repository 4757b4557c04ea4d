"""The page that every static figure is drawn on: a title, a subtitle and a line of limits."""

import io
import textwrap
from pathlib import Path

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from npm.support.files import PathLike, atomic_path
from workbench.display.scales import INK, MUTED, RULE

WIDTH, MARGIN, HEADER, LINE = 12.0, 0.3, 0.9, 0.17  # inches
CHARACTERS_PER_LINE = 170


class Sheet(Figure):
    """A figure that shows itself in a notebook without pyplot. Its body is `body` inches high."""

    def __init__(self, title: str, subtitle: str, footnote: str, body: float) -> None:
        lines = textwrap.wrap(footnote, CHARACTERS_PER_LINE)
        self.footer = 0.2 + LINE * len(lines)
        self.height = HEADER + body + self.footer
        super().__init__(figsize=(WIDTH, self.height), dpi=110, facecolor="white")
        self.write(MARGIN, 0.2, textwrap.shorten(title, 90), size=15, weight="bold", color=INK)
        self.write(MARGIN, 0.52, textwrap.shorten(subtitle, 150), size=9.5, color=MUTED)
        self.write(MARGIN, HEADER + body + 0.05, "\n".join(lines), size=8.5, color=MUTED, linespacing=1.4)

    def write(self, left: float, down: float, text: str, **style: object) -> None:
        """Plain text, at inches from the top left corner."""
        self.text(left / WIDTH, 1 - down / self.height, text, va="top", parse_math=False, **style)  # type: ignore[arg-type]

    def place(self, left: float, down: float, wide: float, high: float) -> tuple[float, float, float, float]:
        """A rectangle for `add_axes`, from inches measured from the top left of the body."""
        return left / WIDTH, 1 - (HEADER + down + high) / self.height, wide / WIDTH, high / self.height

    def charts(self, rows: int, columns: int, legend: bool = True) -> list[list[Axes]]:
        """Evenly spaced, plainly styled axes that fill the body, with room for a legend below."""
        wide = (WIDTH - 2 * MARGIN) / columns
        high = (self.height - HEADER - self.footer - 0.35 * legend) / rows
        return [
            [
                _plain(
                    self.add_axes(
                        self.place(MARGIN + wide * j + 0.6, high * i + 0.3, wide - 0.75, high - 0.9)
                    )
                )
                for j in range(columns)
            ]
            for i in range(rows)
        ]

    def legend_below(self) -> None:
        entries: dict[str, Artist] = {}
        for axes in self.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries.update(zip(labels, handles, strict=True))
        legend = self.legend(
            list(entries.values()), list(entries), loc="lower center", bbox_to_anchor=(0.5, self.footer / self.height),
            ncols=6, frameon=False, fontsize=9, labelcolor=INK, borderaxespad=0,
        )  # fmt: skip
        for text in legend.get_texts():
            text.set_parse_math(False)

    def png(self, dpi: float = 110) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=dpi)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()

    def save(self, path: PathLike) -> Path:
        with atomic_path(path) as partial:
            self.savefig(partial, dpi=150)
        return Path(path)


def set_title(axes: Axes, text: str) -> None:
    axes.set_title(text, loc="left", fontsize=10, fontweight="bold", color=INK, parse_math=False)


def _plain(axes: Axes) -> Axes:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(MUTED)
    axes.grid(axis="y", color=RULE, linewidth=0.8)
    axes.set_axisbelow(True)
    axes.tick_params(colors=MUTED, labelsize=8.5, left=False)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=MUTED, fontsize=9)
    return axes
