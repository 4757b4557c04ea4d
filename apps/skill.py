"""Run with: panel serve apps/*.py"""

from workbench.views import Skill

Skill().servable(title=Skill.title())
