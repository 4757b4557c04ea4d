"""Basins and districts from GeoJSON, GeoPackage or Shapefile, in any CRS."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from npm.geo.grid import LONLAT
from npm.support.errors import InputError
from npm.support.extras import require
from npm.totals.footprints import Place

SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".zip")
POINTS_A_SIDE = 200  # a projected outline gets this many before it is turned to degrees


def _read(path: Path, layer: str | None) -> Any:
    geopandas = require("geopandas", "gis")
    try:
        layers = geopandas.list_layers(path).dropna(subset="geometry_type")["name"].tolist()
        if (layer is None and len(layers) != 1) or layer not in (None, *layers):
            raise InputError(f"{path} has the layers: {', '.join(layers) or 'none'}. Pick one with --layer.")
        return geopandas.read_file(path, layer=layer or layers[0])
    except (RuntimeError, OSError, ValueError, shapely.errors.GEOSException) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _names(table: Any, path: Path, field: str | None) -> list[str]:
    fields = [str(column) for column in table.columns if column != table.geometry.name]
    if field is None:
        likely = (
            [f for f in fields if f.casefold() == "name"]
            or [f for f in fields if "name" in f.casefold()]
            or fields
        )
        field = likely[0] if len(likely) == 1 else None
    if (fields or field) and field not in fields:
        raise InputError(
            f"Say which field of {path} names the areas, with --name-field. It has: {', '.join(fields)}."
        )
    given = table[field] if field else [None] * len(table)
    return [f"area {number}" if pd.isna(name) else str(name).strip() for number, name in enumerate(given, 1)]


def _in_one_piece(shape: shapely.Geometry) -> shapely.Geometry:
    """An outline that jumps from 180 to -180 degrees crosses that line; it does not circle the Earth."""
    rings = shapely.get_rings(shapely.get_parts(shape))
    jumps = [np.abs(np.diff(shapely.get_coordinates(ring)[:, 0])) for ring in rings]
    if any(((jump > 180) & (jump < 360)).any() for jump in jumps):
        shape = shapely.transform(shape, lambda points: np.column_stack([points[:, 0] % 360, points[:, 1]]))
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def read_areas(path: Path, name_field: str | None = None, layer: str | None = None) -> list[Place]:
    """Polygons are areas, and points are gauges."""
    table = _read(path, layer)
    if table.empty:
        raise InputError(f"{path} holds no area.")
    if table.crs is None or not (table.crs.is_geographic or table.crs.is_projected):
        raise InputError(
            f"{path} does not say what its coordinates are. A Shapefile needs its .prj file beside it."
        )
    names, shapes = _names(table, path, name_field), table.geometry.force_2d()
    for name, shape in zip(names, shapes, strict=True):
        if shape is None or shape.is_empty or shape.geom_type not in ("Point", "Polygon", "MultiPolygon"):
            kind = "has no shape" if shape is None or shape.is_empty else f"is a {shape.geom_type}"
            raise InputError(f"In {path}, {name} {kind}. Each feature must be a polygon or a point.")
    if table.crs.is_projected:
        shapes = shapes.segmentize(np.maximum(shapes.length.to_numpy(), 1) / (4 * POINTS_A_SIDE))
    shapes = shapes.to_crs(LONLAT)
    if not (np.abs(shapes.total_bounds) <= [360, 90, 360, 90]).all():
        raise InputError(
            f"The coordinates in {path} do not fit its CRS, {table.crs.name}. Save it with the right one."
        )
    return [Place(name, _in_one_piece(shape)) for name, shape in zip(names, shapes, strict=True)]
