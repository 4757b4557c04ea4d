"""A user's Dask cluster."""

from typing import Any

from npm.support.errors import InputError
from npm.support.extras import require


def connect(scheduler: str) -> Any:
    """A client for a `with` block. It does not become Dask's default, so the caller's own work stays local."""
    try:
        return require("distributed", "cluster").Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
