"""Work that must not hold up the server, which serves every tab from one event loop."""

import asyncio
import contextvars
import logging
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

import panel as pn

from npm.support.errors import NowcastError

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


def is_served() -> bool:
    return pn.state.curdoc is not None and pn.state.curdoc.session_context is not None


def message_for(error: Exception) -> str:
    """What to tell the user. A fault of ours goes to the log."""
    if isinstance(error, NowcastError):
        return str(error)
    logger.error("A page failed", exc_info=error)
    return f"This failed ({type(error).__name__}). The server's log has the details."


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
