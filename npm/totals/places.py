"""The one way in for a user's file of places."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from npm.support.errors import InputError
from npm.support.files import PathLike
from npm.totals import areas
from npm.totals.footprints import Place
from npm.totals.gauges import read_gauges

TABLES = (".csv", ".tsv", ".txt")


def read_places(path: PathLike, name_field: str | None = None, layer: str | None = None) -> list[Place]:
    """Gauges from a table, or areas from a GIS file. Places that share a name are numbered, never merged."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.suffix.lower() not in (*TABLES, *areas.SUFFIXES):
        raise InputError(
            f"Cannot read {path}: its name must end in one of {', '.join((*TABLES, *areas.SUFFIXES))}."
        )
    try:
        places = (
            read_gauges(path) if path.suffix.lower() in TABLES else areas.read_areas(path, name_field, layer)
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    seen: Counter[str] = Counter()
    for index, place in enumerate(places):
        seen[place.name] += 1
        if seen[place.name] > 1:
            places[index] = replace(place, name=f"{place.name} ({seen[place.name]})")
    return places
