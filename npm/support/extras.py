"""Optional libraries, loaded on first use."""

from importlib import import_module
from types import ModuleType

from npm.support.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. "
            f'In your copy of the project, run: pip install ".[{extra}]"'
        ) from error
