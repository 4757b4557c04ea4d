"""Recipes, sampling, losses, the loop and calibration."""
