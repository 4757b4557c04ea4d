"""A model for one region: choosing a sample of days, downloading it, fine-tuning, and judging the result."""

from npm.adapt.planning import Plan, plan
from npm.adapt.run import Adapted, adapt

__all__ = ["Adapted", "Plan", "adapt", "plan"]
