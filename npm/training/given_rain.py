"""The past rain of a training sample, made to look like a radar network's: late, partial and miscalibrated."""

import numpy as np

from npm.networks.past_rain.given import GIVEN_FRAMES, LATEST_DELAY
from npm.training.archive import Block
from npm.training.augmentation import View
from npm.training.recipe import Augmentation

RADAR_RANGE = (8, 30)  # cells
MOST_RADARS = 4


def given_rain(
    block: Block, view: View, settings: Augmentation, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The fields of `GivenRain` for one sample."""
    late = random.random() < settings.late_rain
    half_steps = int(random.integers(2, round(2 * LATEST_DELAY) + 1) if late else random.integers(2))
    if np.isnan(_frame(block, view, half_steps)).all():  # the rain has no frames between the images'
        half_steps -= half_steps % 2
    rain = np.stack([_frame(block, view, half_steps + 2 * back) for back in reversed(range(GIVEN_FRAMES))])
    if random.random() < settings.partial_rain:
        rain[:, ~_coverage(view.size, random)] = np.nan
    if random.random() < 0.5:
        rain *= np.exp(random.normal(0, settings.rain_error), dtype="f4")
    return rain, np.array(half_steps / 2, "f4")


def _frame(block: Block, view: View, half_steps: int) -> np.ndarray:
    """The rain that many half steps before the issue time."""
    if half_steps >= len(block.rain_history):
        return np.full(view.size, np.nan, "f4")
    return view.cut(block.rain_history[half_steps], -half_steps / 2)


def _coverage(size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """A few radars' discs; or all that lies on one side of a line, as at a border or a coast."""
    rows, columns = np.indices(size)
    if random.random() < 0.4:
        bearing = random.uniform(0, 2 * np.pi)
        along = np.cos(bearing) * columns + np.sin(bearing) * rows
        return along > np.quantile(along, random.uniform(0.2, 0.8))
    covered = np.zeros(size, bool)
    for _ in range(random.integers(1, MOST_RADARS + 1)):
        row, column = random.uniform(0, size)
        covered |= np.hypot(rows - row, columns - column) < random.uniform(*RADAR_RANGE)
    return covered
