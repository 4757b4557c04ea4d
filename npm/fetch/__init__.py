"""Downloads into the cache."""

from npm.errors import MissingKeyError
from npm.fetch.run import SOURCE_NAMES, Fetched, cached, fetch

__all__ = ["SOURCE_NAMES", "Fetched", "MissingKeyError", "cached", "fetch"]
