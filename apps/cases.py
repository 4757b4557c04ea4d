"""Run with: panel serve apps/*.py"""

from workbench.views import Gallery

Gallery().servable(title=Gallery.title())
