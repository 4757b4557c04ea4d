"""The timeline: scrub it, play it, or step with the arrow keys."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from bokeh import models

from npm.support.times import format_time
from workbench.display import captions
from workbench.player.assets import stylesheet, variables

MAX_TICKS, MAX_TICKS_ON_A_PHONE = 17, 5


class Step(NamedTuple):
    label: str  # above the slider
    tick: str  # under it
    kind: str = "ahead"  # "past", "issue" or "ahead"


def _label(what: str, time: pd.Timestamp, zone: str) -> str:
    return " · ".join(filter(None, [what, format_time(time), captions.local_time(time, zone)]))


def lead_steps(issued: pd.Timestamp, offsets: pd.TimedeltaIndex, zone: str = "UTC") -> list[Step]:
    """A step for each input frame and lead of one forecast."""
    steps = []
    for offset in offsets:
        hours = captions.format_offset(offset)
        if offset > pd.Timedelta(0):
            steps.append(Step(_label(f"Forecast {hours}", issued + offset, zone), hours))
        else:
            label = _label(f"Observed {hours}", issued + offset, zone)
            steps.append(Step(label, hours, "past") if offset else Step(label, "issued", "issue"))
    return steps


def issue_steps(times: pd.DatetimeIndex, zone: str = "UTC") -> list[Step]:
    """A step for each of many forecasts."""
    ticks = captions.short_times(times)
    return [Step(f"Issued {_label('', time, zone)}", tick) for time, tick in zip(times, ticks, strict=True)]


def _ticks(steps: Sequence[Step], present: int) -> str:
    every = math.ceil(len(steps) / MAX_TICKS)
    on_a_phone = every * math.ceil(len(steps) / every / MAX_TICKS_ON_A_PHONE)
    ticks = []
    for index, step in enumerate(steps):
        if (index - present) % every == 0:
            size = "minor" if (index - present) % on_a_phone else "major"
            place = index / max(len(steps) - 1, 1)
            ticks.append(f'<span class="{step.kind} {size}" style="left:{place:.2%}">{step.tick}</span>')
    return "".join(ticks)


def _labels(steps: Sequence[Step]) -> models.CustomJSTickFormatter:
    return models.CustomJSTickFormatter(
        code="return labels[Math.round(tick)] ?? labels[0]", args={"labels": [step.label for step in steps]}
    )


class Timeline:
    """`row` is the Bokeh model to show. It opens on the step numbered `opening`."""

    def __init__(self, steps: Sequence[Step], opening: int) -> None:
        last = max(len(steps) - 1, 1)
        present = max(sum(step.kind != "ahead" for step in steps) - 1, 0)
        self.slider = models.Slider(
            name="timeline",
            start=0,
            end=last,
            step=1,
            value=opening,
            title="",
            tooltips=False,
            format=_labels(steps),
            sizing_mode="stretch_width",
            stylesheets=[variables(present=f"{present / last:.2%}"), stylesheet("slider")],
        )
        # Bokeh writes the label again only when the value or the title changes.
        self.slider.js_on_change("format", models.CustomJS(code="cb_obj.properties.title.change.emit()"))
        button = [stylesheet("button")]
        self.play = models.Toggle(
            label="Play", button_type="primary", width=72, stylesheets=button, syncable=False
        )
        self.whole_map = models.Button(label="Whole map", width=100, stylesheets=button)
        ticks = models.Div(text=_ticks(steps, present), stylesheets=[stylesheet("ticks")])
        track = models.Column(
            self.slider, ticks, sizing_mode="stretch_width", margin=(0, 28), stylesheets=[stylesheet("track")]
        )
        self.row = models.Row(
            self.play,
            track,
            self.whole_map,
            sizing_mode="stretch_width",
            margin=(8, 0, 0, 0),
            stylesheets=[stylesheet("timeline")],
        )

    def relabel(self, steps: Sequence[Step]) -> None:
        """Take the labels of as many other steps with the same ticks, as those of a later forecast."""
        self.slider.format = _labels(steps)
