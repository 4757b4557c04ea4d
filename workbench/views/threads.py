"""Work that must not hold up the server, which serves every tab from one event loop."""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

import panel as pn

Result = TypeVar("Result")


def is_served() -> bool:
    return pn.state.curdoc is not None and pn.state.curdoc.session_context is not None


async def in_thread(work: Callable[[], Result]) -> Result:
    """Run `work` in a thread of its own.

    In a pool, tabs that wait for one large forecast would take every thread, and Ctrl-C would wait for them.
    """
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(future)
