"""Cutting a sample from a block, and varying it so that a few days stand for many."""

from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from npm.forecasts.global_rain import ON_TIME
from npm.support.quantities import BRIDGED_FRAMES
from npm.training.recipe import Augmentation

EDGE_PULL = 1 / 6  # of a crop
COLD_GROUND_KELVIN = (226.0, 232.0, 285.0)  # the least, the likeliest and the most
BARE_SHARE = 0.4  # of cold-ground samples have no moving cloud at all
LATE_SHARE = 0.3  # of the windows, in which a global model's runs come late
LATEST = pd.Timedelta(hours=16)


@dataclass(frozen=True)
class View:
    """Where a crop lies in its block, frame by frame."""

    size: tuple[int, int]  # rows, columns
    linear: np.ndarray  # 2 x 2, from a crop's (x, y) to the block's
    origin: np.ndarray  # the block's (x, y) of the crop's first cell, at the issue time
    drift: np.ndarray  # how far that moves in a step

    def cut(self, field: np.ndarray, steps_ahead: float = 0) -> np.ndarray:
        """Nearest cells, since interpolation would smooth the texture that tells storms from anvils."""
        matrix = np.column_stack([self.linear, self.origin + steps_ahead * self.drift])
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(field, matrix, self.size[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT_101)

    def columns(self, width: int) -> np.ndarray:
        """The block's column under each cell of the crop's middle row."""
        x = (
            self.origin[0]
            + self.linear[0, 0] * np.arange(self.size[1])
            + self.linear[0, 1] * self.size[0] / 2
        )
        return np.rint(x).astype(int).clip(0, width - 1)


def choose_view(
    shape: tuple[int, ...],
    size: tuple[int, int],
    settings: Augmentation,
    random: np.random.Generator,
    pooling: int = 1,
) -> View:
    """`pooling` is the model's `wind_pooling`, which turns the added wind into its own cells."""
    extent, crop = np.array(shape[::-1]), np.array(size[::-1])
    linear = np.diag(np.exp(random.uniform(-settings.zoom, settings.zoom, 2)))
    drift = random.normal(0, settings.drift, 2) * (random.random() < 0.5)
    if settings.wind and random.random() < settings.windy_share:
        bearing = random.uniform(0, 2 * np.pi)
        drift = random.uniform(0, settings.wind) * np.array([np.cos(bearing), np.sin(bearing)])
    if settings.turn:  # quarter turns only: other angles roughen the texture, and scored worse
        linear = linear[random.permutation(2)] * random.choice([-1, 1], 2)
    reach = linear @ (crop - 1)
    room = np.maximum(extent - 1 - np.abs(reach), 0)
    # Some crops are pushed against the edges, which would otherwise seldom be seen.
    corner = np.rint(random.uniform(-EDGE_PULL * crop, room + EDGE_PULL * crop).clip(0, room))
    return View(size, linear, corner + np.maximum(-reach, 0), pooling * drift)


def lost_frames(count: int, random: np.random.Generator) -> np.ndarray:
    """Which of `count` frames are lost: one, or all before a restart, or several. A forecast is still possible."""
    frames, kind = np.arange(count), random.random()
    if kind < 0.45:  # the frame before the newest tells most, so its loss has most to teach
        lost = frames == (count - 2 if random.random() < 0.4 else random.integers(count - 1))
    elif kind < 0.75:
        lost = frames <= random.integers(count - 1)
    else:
        lost = random.random(count) < 0.45
    lost[-1] = False
    recent = frames[:-1][-BRIDGED_FRAMES:]
    if lost[recent].all():
        lost[random.choice(recent)] = False
    return lost


def lateness(random: np.random.Generator) -> pd.Timedelta:
    """How late a global model's runs are taken to be, so that the network learns what an older run is worth."""
    return random.random() * LATEST if random.random() < LATE_SHARE else ON_TIME


def _texture(size: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Relief of about unit variance, from rough to smooth."""
    field = np.zeros(size, "f4")
    for weight, cells in zip(random.dirichlet([0.5] * 4), (1, 3, 9, 27), strict=True):
        noise = random.standard_normal((size[0] // cells + 2, size[1] // cells + 2), "f4")
        field += np.sqrt(weight) * cv2.resize(noise, size[::-1], interpolation=cv2.INTER_CUBIC)
    return field


def chill_ground(
    kelvin: np.ndarray, rain: np.ndarray, elevation: np.ndarray, random: np.random.Generator
) -> None:
    """Put a sample over simulated winter or high ground, in place: cold, but still and dry.

    The tropics never show this, so a network would otherwise take all that is cold for cloud.
    """
    frames, size = len(kelvin), kelvin.shape[-2:]
    relief = _texture(size, random)
    ground = random.triangular(*COLD_GROUND_KELVIN) + relief * max(0.0, random.uniform(-3, 10))
    if random.random() < 0.25:  # ground with the outlines of a cloud
        ground = np.nan_to_num(kelvin[0, 0], nan=290) * 0.4 + random.uniform(145, 165)
    ground = np.maximum(ground, COLD_GROUND_KELVIN[0])
    warming = random.normal(0, 1.0) * (random.random() < 0.6) * (np.arange(frames) - frames / 2)
    flicker = random.standard_normal((frames, *size), "f4") * max(0.0, random.uniform(-0.6, 1.0))
    ground = (ground + warming[:, None, None] + flicker).astype("f4")
    if random.random() < BARE_SHARE:
        kelvin[:] = kelvin[:1]
        kelvin[:, 0] = ground
    rain[(kelvin[:, 0] >= ground) & np.isfinite(rain)] = 0
    np.minimum(kelvin, ground[:, None], out=kelvin)
    if random.random() < 0.4:
        elevation[:] = random.uniform(500, 5500) - 400 * relief
