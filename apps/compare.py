"""Run with: panel serve apps/*.py"""

from workbench.views import Compare

Compare().servable(title=Compare.title())
