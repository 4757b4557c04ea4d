"""The pages by the last part of their address: ours, then those of other installed packages."""

import re

from npm.support.errors import PluginError
from npm.support.plugins import group_of, load_plugin, plugin_names
from workbench.views.compare import Compare
from workbench.views.explorer import Explorer
from workbench.views.gallery import Gallery
from workbench.views.now import Now
from workbench.views.page import LINKS, Page
from workbench.views.replay import Replay
from workbench.views.skill import Skill
from workbench.views.swap import DaySwap

_BY_LABEL = {page.label: page for page in (Now, Explorer, Compare, Replay, DaySwap, Skill, Gallery)}


def _outside_page(name: str) -> type[Page]:
    where = f"The page {name!r} of the entry-point group {group_of('pages')}"
    if name in LINKS or not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise PluginError(f"{where} needs a name of its own, of letters, digits, - and _.")
    page = load_plugin("pages", name)
    if not (isinstance(page, type) and issubclass(page, Page) and page.label):
        raise PluginError(f"{where} must be a subclass of workbench.views.Page with a `label`.")
    return page


def pages() -> dict[str, type[Page]]:
    """Every page that `nowcast serve` offers.

    Returns
    -------
    Each subclass of `Page` by the last part of its address, with those of other installed packages last.

    Examples
    --------
    >>> from workbench.views import pages
    >>> pages()["day_swap"].label
    'Day swap'
    """
    ours = {name: _BY_LABEL[label] for name, label in LINKS.items()}
    return {**ours, **{name: _outside_page(name) for name in plugin_names("pages")}}
