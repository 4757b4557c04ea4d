"""Sources by name, and the choice of a satellite for a place and a date."""

import inspect

import numpy as np
import pandas as pd

from npm.fetch.providers.earthdata import Imerg, Mergir
from npm.fetch.providers.eumetsat import Meteosat
from npm.fetch.providers.fci import Fci
from npm.fetch.providers.gfs import Gfs
from npm.fetch.providers.kma import Kma
from npm.fetch.providers.noaa import Gk2a, GoesEast, GoesWest, Himawari, Mrms
from npm.fetch.source import Source
from npm.geo.grid import Box
from npm.geo.viewing import MAX_ZENITH, zenith_angle
from npm.support.errors import InputError, PluginError
from npm.support.plugins import group_of, load_plugin, plugin_names

SATELLITE_NAMES = ("gk2a", "himawari", "goes-east", "goes-west", "meteosat")
SOURCE_NAMES = (*SATELLITE_NAMES, "mrms", "imerg-early", "imerg-late", "imerg-final", "mergir", "kma", "gfs")
GOOD_ZENITH = 60.0  # degrees; a view this good is not worth trading for one that needs a login


def _zenith(satellite: Source, box: Box) -> float:
    assert satellite.longitude is not None
    return float(np.mean(zenith_angle(*box.lattice(11), satellite.longitude)))


def plugin_source(name: str) -> Source:
    """The source that another package offers under `name`."""
    offered = load_plugin("sources", name)
    if not (isinstance(offered, type) and issubclass(offered, Source)) or inspect.isabstract(offered):
        raise PluginError(
            f"{name!r} of {group_of('sources')} is not a complete subclass of npm.fetch.source.Source."
        )
    source = offered()
    source.name = name  # by which it is found again, and its files are kept
    return source


def _by_view(satellites: list[Source], box: Box, when: pd.Timestamp) -> list[Source]:
    return sorted((s for s in satellites if s.first <= when), key=lambda s: _zenith(s, box))


def _best_view(satellites: list[Source], box: Box, when: pd.Timestamp) -> Source:
    views = [view for view in _by_view(satellites, box, when) if _zenith(view, box) <= MAX_ZENITH]
    if not views:
        raise InputError(
            f"No satellite that can be fetched saw the box {box} on {when:%Y-%m-%d} within {MAX_ZENITH:g} "
            "degrees of the vertical. The source mergir covers 60S to 60N since 1998, a day late."
        )
    good_and_free = [view for view in views if not view.key_advice and _zenith(view, box) <= GOOD_ZENITH]
    return next(iter(good_and_free or filter(Source.has_key, views)), views[0])


def find_source(name: str, box: Box, when: pd.Timestamp, step_minutes: int = 60) -> Source:
    """The source called `name` for slots from `when`, after checking that it covers `box`.

    "auto" is the best satellite.
    """
    name = name.strip().lower()
    at_zero = Fci() if Fci.serves(when, step_minutes) else Meteosat()
    meteosats: list[Source] = [at_zero, Meteosat(indian_ocean=True, when=when)]
    satellites = [Gk2a(), Himawari(), GoesEast(when), GoesWest(when), *meteosats]
    others = [Mrms(), Imerg("early"), Imerg("late"), Imerg("final"), Mergir(), Kma(), Gfs()]
    named = {source.name: source for source in (*satellites, *others)}
    if name == "auto":
        source = _best_view(satellites, box, when)
    elif name == "meteosat":
        source = next(iter(_by_view(meteosats, box, when)), meteosats[0])
    elif name in named:
        source = named[name]
    elif name in (plugins := {offered.lower(): offered for offered in plugin_names("sources")}):
        source = plugin_source(plugins[name])
    else:
        raise InputError(
            f"There is no source {name!r}. Choose from auto, {', '.join([*SOURCE_NAMES, *plugins])}."
        )
    source.check_box(box)
    return source
