"""The briefing: one HTML file that needs no server and no network."""

from workbench.report.briefing import write_report

__all__ = ["write_report"]
