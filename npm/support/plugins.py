"""What other installed packages add, through the entry-point groups `npm_workbench.KIND`."""

import sys
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path
from typing import Any, ClassVar, Literal

from npm.support.errors import PluginError

Kind = Literal["readers", "sources", "networks", "losses", "pages"]

_defined: dict[tuple[Kind, str], Any] = {}


def group_of(kind: Kind) -> str:
    return f"npm_workbench.{kind}"


@lru_cache(maxsize=16)
def _scanned(kind: Kind, folders: tuple[tuple[str, int], ...]) -> EntryPoints:
    """Reading every package's metadata is slow, so it is done again only when one of the `folders` has changed."""
    return entry_points(group=group_of(kind))


def _offered(kind: Kind) -> EntryPoints:
    folders = tuple((folder, Path(folder).stat().st_mtime_ns) for folder in sys.path if Path(folder).is_dir())
    return _scanned(kind, folders)


def plugin_names(kind: Kind) -> list[str]:
    """The names on offer. Nothing is imported."""
    return sorted(_offered(kind).names)


def load_plugin(kind: Kind, name: str) -> Any:
    """The object that an installed package offers under `name`, one of `plugin_names(kind)`."""
    offered = _offered(kind)[name]
    try:
        return offered.load()
    except Exception as error:  # importing another package runs its code
        raise PluginError(
            f"Cannot load {name!r} ({offered.value}) of the entry-point group {offered.group}: "
            f"{type(error).__name__}: {error}. Repair or uninstall the package that offers it."
        ) from error


class Named:
    """Makes `class Mine(..., name="mine")` known to recipes by that name."""

    plugin_kind: ClassVar[Kind]

    def __init_subclass__(cls, name: str | None = None, **others: Any) -> None:
        super().__init_subclass__(**others)
        if name is not None:
            _defined[cls.plugin_kind, name] = cls


def named_class(kind: Kind, name: str) -> Any:
    """The class that was defined with `name`, else what a package offers under it, else None."""
    if (kind, name) not in _defined and name in plugin_names(kind):
        _defined[kind, name] = load_plugin(kind, name)
    return _defined.get((kind, name))
