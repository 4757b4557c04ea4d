"""Run with: panel serve apps/*.py"""

from workbench.views import Explorer

Explorer().servable(title=Explorer.title())
