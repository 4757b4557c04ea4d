"""A part of a page that is built again, off the event loop, whenever a choice that it depends on changes."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import panel as pn

from npm.support.errors import NowcastError
from workbench.state import State
from workbench.views import theme

logger = logging.getLogger(__name__)


def is_served() -> bool:
    return pn.state.curdoc is not None and pn.state.curdoc.session_context is not None


def explain(error: Exception) -> str:
    if isinstance(error, NowcastError):
        return str(error)
    logger.error("A page could not be drawn", exc_info=error)
    return f"This could not be drawn ({type(error).__name__}). The server's log has the details."


class Section(pn.viewable.Viewer):
    """Shows `build(snapshot of the state)`, or the error that it raised.

    Parameters
    ----------
    depends
        The choices that it is built from.
    follows
        Choices that it can show by itself, such as the lead. It is built again only if Python changes them.
    first
        Build it while the browser loads its scripts. Other sections wait until the page is up.
    """

    def __init__(
        self,
        state: State,
        build: Callable[[State], Any],
        depends: Sequence[str],
        follows: Sequence[str] = (),
        height: int = 160,
        first: bool = False,
    ) -> None:
        super().__init__()
        self.state, self._build, self._depends = state, build, depends
        self._requests = 0
        self.box = pn.Column(sizing_mode="stretch_width", margin=0, loading=True, min_height=height)
        state.param.watch(self._changed, [*depends, *follows])
        pn.state.onload(self.refresh) if is_served() and not first else self.refresh()

    def __panel__(self) -> pn.Column:
        return self.box

    def _changed(self, *events: Any) -> None:
        if not self.state.reporting or any(event.name in self._depends for event in events):
            self.refresh()

    def refresh(self) -> None:
        self._requests += 1
        self.box.loading = True
        if is_served():
            pn.state.execute(partial(self._refresh_later, self._requests, self.state.copy()))
        else:
            self._show(self._attempt(self._requests, self.state.copy()))

    async def _refresh_later(self, request: int, snapshot: State) -> None:
        content = await asyncio.to_thread(self._attempt, request, snapshot)

        def show_if_current() -> None:
            if request == self._requests:
                self._show(content)

        # A change sent while the browser is still taking in the page can be lost, leaving it empty.
        pn.state.onload(show_if_current)

    def _attempt(self, request: int, snapshot: State) -> Any:
        try:
            return self._build(snapshot) if request == self._requests else None
        except Exception as error:
            return theme.error(explain(error))

    def _show(self, content: Any) -> None:
        self.box.param.update(objects=[content], loading=False, min_height=None)
