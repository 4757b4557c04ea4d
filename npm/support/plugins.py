"""What other installed packages add, through the entry-point groups `npm_workbench.KIND`."""

from importlib.metadata import entry_points
from typing import Any, Literal

from npm.support.errors import PluginError

Kind = Literal["readers", "sources", "networks", "pages"]


def group_of(kind: Kind) -> str:
    return f"npm_workbench.{kind}"


def plugin_names(kind: Kind) -> list[str]:
    """The names on offer. Nothing is imported."""
    return sorted(entry_points(group=group_of(kind)).names)


def load_plugin(kind: Kind, name: str) -> Any:
    """The object that an installed package offers under `name`, one of `plugin_names(kind)`."""
    offered = entry_points(group=group_of(kind))[name]
    try:
        return offered.load()
    except Exception as error:  # importing another package runs its code
        raise PluginError(
            f"Cannot load {name!r} ({offered.value}) of the entry-point group {offered.group}: "
            f"{type(error).__name__}: {error}. Repair or uninstall the package that offers it."
        ) from error
