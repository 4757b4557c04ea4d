"""What a page says when something has gone wrong."""

import logging

from npm.support.errors import NowcastError

logger = logging.getLogger(__name__)


def message_for(error: Exception) -> str:
    """What to tell the user. A fault of ours goes to the log."""
    if isinstance(error, NowcastError):
        return str(error)
    logger.error("A page failed", exc_info=error)
    return f"This failed ({type(error).__name__}). The server's log has the details."
