"""Widgets that follow a state, and set it."""

import asyncio
import io
from collections.abc import Callable, Mapping
from typing import Any

import panel as pn

from npm.support.errors import NowcastError
from npm.support.quantities import THRESHOLDS
from npm.support.times import format_time
from workbench.state import SAVED, State
from workbench.views import theme
from workbench.views.section import is_served

STYLE: dict[str, Any] = {"margin": 0, "stylesheets": [theme.WIDGET]}


def bind(
    widget: Any, state: State, show: Callable[[], Mapping[str, Any]], choose: Callable[[Any], Any]
) -> Any:
    """`show()` gives the widget's parameters for the state, and `choose(value)` takes the user's answer."""
    showing = False

    def refresh(*_: object) -> None:
        nonlocal showing
        showing = True
        try:
            widget.param.update(
                {key: value for key, value in show().items() if getattr(widget, key) != value}
            )
        except NowcastError:
            pass  # a link names something that is not here; the page says so where the maps would be
        finally:
            showing = False

    refresh()
    state.param.watch(refresh, [name for name in state.param if name not in ("lead", "zoom", "point")])
    widget.param.watch(lambda event: showing or choose(event.new), "value")
    return widget


def select(
    state: State, label: str, width: int, options: Callable[[], Mapping[str, Any]], current: Callable[[], Any],
    choose: Callable[[Any], Any],
) -> pn.widgets.Select:  # fmt: skip
    def show() -> dict[str, Any]:
        listed = dict(options())
        try:
            value = current()
        except NowcastError:
            value = None
        # With a blank entry for a bad link, any real choice is a change.
        return (
            {"options": listed, "value": value}
            if value in listed.values()
            else {"options": {"": None, **listed}, "value": None}
        )

    widget = pn.widgets.Select(label=label, width=width, **STYLE)
    return bind(widget, state, show, lambda value: value is None or choose(value))


def choice(state: State, label: str, name: str, width: int, options: Callable[[], Mapping[str, Any]]) -> Any:
    """A list that sets one parameter of the state."""
    return select(
        state, label, width, options, lambda: getattr(state, name), lambda value: setattr(state, name, value)
    )


def labelled(label: str, *widgets: Any) -> pn.Column:
    caption = theme.html(
        f'<div class="muted" style="font-size:11px;line-height:16px;white-space:nowrap">{label}</div>',
        width=40,
    )
    return pn.Column(caption, pn.Row(*widgets, margin=0, styles={"gap": "6px"}), margin=0)


def buttons(state: State, label: str, name: str, options: Mapping[str, Any]) -> pn.Column:
    group = pn.widgets.RadioButtonGroup(options=dict(options), **STYLE)
    bind(group, state, lambda: {"value": getattr(state, name)}, lambda value: setattr(state, name, value))
    return labelled(label, group)


def threshold_buttons(state: State, label: str = "Threshold, mm/h") -> pn.Column:
    return buttons(state, label, "threshold", {f"{threshold:g}": threshold for threshold in THRESHOLDS})


def model_options(state: State) -> dict[str, str]:
    saved = state.subject.saved
    own = {} if saved is None else {f"{saved.attrs['model']}, as saved": SAVED}
    return {**own, **{name: name for name in state.catalogue.models}}


def forecast_choices(state: State) -> list[pn.widgets.Select]:
    """Case, model and issue time."""

    def cases() -> dict[str, str]:
        subjects = state.catalogue.subjects
        titles = [subject.title for subject in subjects.values()]
        return {
            s.title if titles.count(s.title) == 1 else f"{s.title} [{name}]": name
            for name, s in subjects.items()
        }

    def times() -> dict[str, str]:
        return {format_time(time): time.isoformat() for time in state.subject.issue_times}

    return [
        select(state, "Case", 245, cases, lambda: state.subject.name, state.choose_case),
        select(
            state,
            "Model",
            135,
            lambda: model_options(state),
            lambda: state.model_name,
            lambda v: setattr(state, "model", v),
        ),
        select(
            state,
            "Issue time",
            185,
            times,
            lambda: state.issued.isoformat(),
            lambda v: setattr(state, "time", v),
        ),
    ]


def download(
    state: State, label: str, filename: str, make: Callable[[State], bytes]
) -> pn.widgets.FileDownload:
    def now() -> io.BytesIO:
        return io.BytesIO(make(state.copy()))

    async def in_a_thread() -> io.BytesIO:
        button.loading = True
        try:
            return io.BytesIO(await asyncio.to_thread(make, state.copy()))
        finally:
            button.loading = False

    button = pn.widgets.FileDownload(
        callback=in_a_thread if is_served() else now, label=label, filename=filename, **STYLE
    )
    return button
