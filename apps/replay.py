"""Run with: panel serve apps/*.py"""

from workbench.views import Replay

Replay().servable(title=Replay.title())
