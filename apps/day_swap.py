"""Run with: panel serve apps/*.py"""

from workbench.views import DaySwap

DaySwap().servable(title=DaySwap.title())
