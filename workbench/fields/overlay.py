"""Whatever a user wants on top of a map, as places in longitude and latitude."""

import os
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import shapely

from npm.geo.grid import LONLAT
from npm.support.errors import InputError
from npm.totals import Place, read_places
from npm.totals.areas import mended

_LONGITUDES, _LATITUDES = ("longitude", "lon"), ("latitude", "lat")
KINDS = (
    "An overlay is a GeoDataFrame, a file of places, a table with columns longitude and latitude, a shapely "
    "shape, a (longitude, latitude) pair, a dict of those by name, or a list of any of them"
)


def places_in(overlay: Any, name: str = "") -> Iterator[Place]:
    """Points, lines and areas. Those that the user has not named have an empty name."""
    if overlay is None:
        return
    if isinstance(overlay, Place):
        yield overlay
    elif isinstance(overlay, str | os.PathLike):
        yield from read_places(overlay)
    elif isinstance(overlay, shapely.Geometry):
        yield from _of_shape(overlay, name)
    elif isinstance(overlay, pd.DataFrame | pd.Series):
        yield from _of_table(overlay)
    elif isinstance(overlay, Mapping):
        for key, item in overlay.items():
            yield from places_in(item, str(key))
    elif not pd.api.types.is_list_like(overlay):
        raise InputError(f"{KINDS}; not {overlay!r}.")
    elif len(items := list(overlay)) == 2 and all(isinstance(item, Real) for item in items):
        yield from _of_shape(shapely.Point(*items), name)
    else:
        for item in items:
            yield from places_in(item)


def _of_shape(shape: shapely.Geometry, name: str) -> Iterator[Place]:
    if shape.is_empty:
        return
    if not (np.abs(shape.bounds) <= [360, 90, 360, 90]).all():
        raise InputError(
            f"An overlay reaches {', '.join(f'{edge:g}' for edge in shape.bounds)}, which are not degrees of "
            "longitude and latitude, in that order."
        )
    if shape.geom_type in ("MultiPoint", "GeometryCollection"):
        for part in shapely.get_parts(shape):
            yield from _of_shape(part, name)
    else:
        flat = shapely.force_2d(shape)
        yield Place(name, mended(np.array([flat]))[0] if flat.area else flat)


def _of_table(table: Any) -> Iterator[Place]:
    columns = {str(column).casefold(): column for column in getattr(table, "columns", ())}
    longitude, latitude = (next(filter(columns.get, names), None) for names in (_LONGITUDES, _LATITUDES))
    if hasattr(table, "to_crs"):
        if table.crs is None:
            raise InputError(
                "The overlay does not say what its coordinates are. Give it a CRS with `set_crs`."
            )
        shapes = table.to_crs(LONLAT).geometry
    elif longitude and latitude:
        points = table[[columns[longitude], columns[latitude]]].to_numpy(float)
        shapes = np.where(np.isnan(points).any(axis=1), None, shapely.points(points))
    else:
        raise InputError(f"{KINDS}. This table has the columns: {', '.join(columns) or 'none'}.")
    names = table[columns["name"]].fillna("") if "name" in columns else [""] * len(table)
    for shape, name in zip(shapes, names, strict=True):
        yield from places_in(shape, str(name))
