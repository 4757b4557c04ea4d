"""Scenes: frames assembled by region and time, from files or from the simulator."""
