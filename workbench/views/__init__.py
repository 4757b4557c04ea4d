"""The dashboards. Each is a Panel `Viewer` over one `State`, for a notebook cell or a server."""

from workbench.views.compare import Compare
from workbench.views.explorer import Explorer
from workbench.views.gallery import Gallery
from workbench.views.now import Now
from workbench.views.page import Page
from workbench.views.registry import pages
from workbench.views.replay import Replay
from workbench.views.section import Section
from workbench.views.skill import Skill
from workbench.views.swap import DaySwap

__all__ = ["Compare", "DaySwap", "Explorer", "Gallery", "Now", "Page", "Replay", "Section", "Skill", "pages"]
