"""A part of a page that is built again, off the event loop, whenever a choice that it depends on changes."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import panel as pn

from workbench.display.failures import message_for
from workbench.state import State
from workbench.views import theme
from workbench.views.threads import in_thread, is_served

Change = Callable[[], None]


class Section(pn.viewable.Viewer):
    """Shows `build(snapshot of the state)`, or the error that it raised.

    Parameters
    ----------
    state
        Whose choices it follows.
    build
        Takes a snapshot of the state, and gives anything that Panel can show. On a server it runs in a thread.
    depends
        The choices that it is built from.
    follows
        Choices that it can show by itself, such as the lead. It is built again only if Python changes them.
    height
        In pixels, until there is something to show.
    flex
        Its share of the row or the column that holds it, as in CSS.
    first
        Build it while the browser loads its scripts. Other sections wait until the page is up.
    then
        Called with what was built, once it is shown.

    Examples
    --------
    >>> from workbench.state import State
    >>> from workbench.views import Section
    >>> state = State(case="simulated")
    >>> section = Section(state, lambda snapshot: f"{snapshot.threshold:g} mm/h", ["threshold"])
    >>> state.threshold = 4
    >>> section.content
    '4 mm/h'
    """

    def __init__(
        self,
        state: State,
        build: Callable[[State], Any],
        depends: Sequence[str],
        follows: Sequence[str] = (),
        *,
        height: int = 160,
        flex: str = "none",
        first: bool = False,
        then: Callable[[Any], None] | None = None,
    ) -> None:
        super().__init__()
        self.state = state
        self.content: Any = None  # what `build` gave; None while it is at work, and after an error
        self.box = theme.column(flex=flex)
        self.box.param.update(loading=True, min_height=height)
        self._build = build
        self._depends = depends
        self._then = then
        self._document: Any = pn.state.curdoc if is_served() else None
        self._requests = 0
        state.param.watch(self._changed, [*depends, *follows])
        if self._document and not first:
            pn.state.onload(self.refresh)
        else:
            self.refresh()

    def __panel__(self) -> pn.Column:
        return self.box

    def _changed(self, *events: Any) -> None:
        if not self.state.reporting or any(event.name in self._depends for event in events):
            self.refresh()

    def refresh(self, *, quietly: bool = False) -> None:
        """Build it again. Unless `quietly`, what it shows is greyed out meanwhile."""
        self.content = None
        if not quietly:
            self.box.loading = True
        self._start(lambda snapshot: partial(self._show, self._build(snapshot)))

    def amend(self, prepare: Callable[[State, Any], Change]) -> None:
        """Change what is shown, in place. `prepare(snapshot, content)` does the work and returns the change."""
        # A notebook hears of a change to a Bokeh model only while it waits for the answer to its own message.
        if self.content is None or not (self._document or self.state.reporting):
            self.refresh()
        else:
            content = self.content
            self._start(lambda snapshot: prepare(snapshot, content))

    def _start(self, work: Callable[[State], Change]) -> None:
        self._requests += 1
        snapshot = self.state.copy()
        if self._document is None:
            self._attempt(work, snapshot)()
        else:
            snapshot.is_wanted = partial(self._is_wanted, self._requests)
            pn.state.execute(partial(self._finish_later, work, snapshot))

    @property
    def _is_connected(self) -> bool:
        context = self._document.session_context
        return context is not None and context.session is not None and context.session.connection_count > 0

    def _is_wanted(self, request: int) -> bool:
        """False once a later request has been made, or the tab has been closed."""
        is_closed = self._document.session_context is None or (pn.state.loaded and not self._is_connected)
        return request == self._requests and not is_closed

    def _attempt(self, work: Callable[[State], Change], snapshot: State) -> Change:
        try:
            snapshot.refresh()
            return work(snapshot)
        except CancelledError:
            return lambda: None
        except Exception as error:
            return partial(self._show_error, message_for(error))

    async def _finish_later(self, work: Callable[[State], Change], snapshot: State) -> None:
        def apply() -> None:
            if not snapshot.is_wanted():
                return
            # A change sent while the browser is still taking in the page can be lost, leaving it empty.
            if self._is_connected and not pn.state.loaded:
                pn.state.onload(partial(pn.state.execute, apply, schedule=True))
            else:
                change()

        if snapshot.is_wanted():
            change = await in_thread(partial(self._attempt, work, snapshot))
            if snapshot.is_wanted():
                pn.state.execute(apply, schedule=True)

    def _show(self, content: Any) -> None:
        self.content = content
        self.box.param.update(objects=[content], loading=False, min_height=None)
        if self._then:
            self._then(content)

    def _show_error(self, message: str) -> None:
        self.content = None
        self.box.param.update(objects=[theme.html(theme.alert(message))], loading=False, min_height=None)
