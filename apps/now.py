"""Run with: panel serve apps/*.py"""

from workbench.views import Now

Now().servable(title=Now.title())
