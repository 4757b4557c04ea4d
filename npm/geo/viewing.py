"""The view from a geostationary satellite: how steep it is, how it cools the image and displaces tall cloud."""

import math
from functools import lru_cache

import numpy as np

from npm.geo.grid import METRES_PER_DEGREE, Grid

EARTH_KM, ORBIT_KM = 6371.0, 42164.0
MAX_ZENITH = 70.0  # degrees; pixels there are three times as long
MAX_CLOUD_KM = 16
LAPSE_RATE = 6.5  # K/km


def zenith_angle(lon: np.ndarray, lat: np.ndarray, satellite_longitude: float) -> np.ndarray:
    """Degrees between the vertical and the satellite; over 90 where it is below the horizon."""
    cosine = np.cos(np.radians(lat)) * np.cos(np.radians(lon - satellite_longitude))
    return np.degrees(np.arctan2(ORBIT_KM * np.sqrt(1 - cosine**2), ORBIT_KM * cosine - EARTH_KM))


def apparent_position(
    lon: np.ndarray, lat: np.ndarray, height_km: float, satellite_longitude: float
) -> tuple[np.ndarray, np.ndarray]:
    """Where the image shows a cloud top that is above (`lon`, `lat`): farther from the satellite."""
    steepness = np.tan(np.radians(np.minimum(zenith_angle(lon, lat, satellite_longitude), MAX_ZENITH)))
    degrees = height_km * 1000 * steepness / METRES_PER_DEGREE
    apart, north = np.radians(lon - satellite_longitude), np.radians(lat)
    bearing = np.arctan2(np.sin(apart), np.sin(north) * np.cos(apart))
    return lon + degrees * np.sin(bearing) / np.cos(north), lat + degrees * np.cos(bearing)


def limb_cooling(kelvin: np.ndarray, zenith: np.ndarray) -> np.ndarray:
    """By how many K a slanting path through moist air has cooled `kelvin`: much for ground, little for high cloud.

    The empirical curve that pyspectral uses. At 60 degrees it gives 4.4 K at 295 K, and 0.05 K at 210 K.
    """
    warmth = np.square(np.square(np.maximum(kelvin - 170, 0) / 125))
    return warmth * (7.2 ** (np.minimum(zenith, MAX_ZENITH) / 70) - 1)


def cloud_height(kelvin: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Kilometres, from a standard lapse rate and a summer surface: 300 K, and cooler towards the poles."""
    surface = 300 - 20 * np.sin(np.radians(lat)) ** 2
    return np.clip((surface - kelvin) / LAPSE_RATE, 0, MAX_CLOUD_KM).astype("f4")


def with_margin(grid: Grid) -> tuple[Grid, int]:
    """`grid` and the cells around it in which its cloud may be seen, and how many those are."""
    reach = MAX_CLOUD_KM * 1000 * math.tan(math.radians(MAX_ZENITH)) / METRES_PER_DEGREE
    cells = math.ceil(reach / grid.resolution) + 1
    return grid.subgrid(range(-cells, grid.ny + cells), range(-cells, grid.nx + cells)), cells


class View:
    """One satellite's view of one grid."""

    def __init__(self, grid: Grid, satellite_longitude: float) -> None:
        lon, lat = grid.lonlat()
        self._lat = lat.astype("f4")
        self.zenith = zenith_angle(lon, lat, satellite_longitude).astype("f4")
        self._cells = np.indices(grid.shape, "f4")
        top = np.array(grid.locate(*apparent_position(lon, lat, MAX_CLOUD_KM, satellite_longitude)))
        self._cells_per_km = np.nan_to_num((top - self._cells) / MAX_CLOUD_KM).astype("f4")

    def _seen_at(self, image: np.ndarray, height_km: np.ndarray | float) -> np.ndarray:
        import cv2

        row, column = self._cells + self._cells_per_km * height_km
        return cv2.remap(image, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def top_heights(self, window_kelvin: np.ndarray) -> np.ndarray:
        """The height of the cloud above each cell, from an image that shows it displaced.

        Coming down each cell's vertical, this is the first height at which the image shows cloud as high.
        """
        apparent = cloud_height(window_kelvin, self._lat)
        heights = np.full(apparent.shape, np.nan, "f4")
        above = np.full(apparent.shape, np.nan, "f4")
        for level in range(MAX_CLOUD_KM, -1, -1):
            excess = self._seen_at(apparent, level) - level
            reached = np.isnan(heights) & (excess >= 0)
            heights[reached] = level + np.nan_to_num(excess[reached] / (excess[reached] - above[reached]))
            above = excess
        return np.nan_to_num(heights)

    def corrected(self, image: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """`image` as from straight above, and NaN where the view is too steep to trust."""
        moved = self._seen_at(image, heights)
        # Beside a hole nothing can be interpolated, so the cell keeps what was seen in it.
        moved = np.where(np.isnan(moved), image, moved)
        return np.where(self.zenith <= MAX_ZENITH, moved, np.nan)


@lru_cache(maxsize=4)
def view_of(grid: Grid, satellite_longitude: float) -> View:
    return View(grid, satellite_longitude)
