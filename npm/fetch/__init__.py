"""Downloads: satellites, rain and terrain for a box, and the files behind the corpus."""

from npm.fetch.live import fetch_scene
from npm.fetch.registry import SOURCE_NAMES
from npm.fetch.run import Fetched, Plan, cached, fetch, plan
from npm.support.errors import MissingKeyError

__all__ = ["SOURCE_NAMES", "Fetched", "MissingKeyError", "Plan", "cached", "fetch", "fetch_scene", "plan"]
