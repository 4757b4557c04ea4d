"""Linked maps over one timeline, in plain Bokeh, so that they run with or without a server.

Every frame is sent once, at one byte a cell, and the browser switches between them.
"""

from workbench.player.layout import Player, Room

__all__ = ["Player", "Room"]
