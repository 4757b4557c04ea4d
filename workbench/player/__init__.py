"""Linked maps over one timeline, and charts, as Bokeh models: they run with or without a server.

Every frame is sent once, at one byte a cell, and the browser switches between them.
"""

from workbench.player.layout import Player
from workbench.player.wall import Room

__all__ = ["Player", "Room"]
