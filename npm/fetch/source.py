"""What every download source provides."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from npm.fetch.http.transfer import Client
from npm.geo.grid import Box, Grid
from npm.geo.viewing import MAX_ZENITH, zenith_angle
from npm.support.errors import InputError, MissingKeyError

WHOLE = ""  # the one part of a slot that comes as a single file
CUT_MARGIN = 0.7  # degrees kept around a box, a little more than the parallax correction reads

Piece = tuple[pd.Timestamp, str]  # a slot, and one of its parts


class Remote(NamedTuple):
    name: str
    url: str
    size: int  # bytes; an estimate where the service gives none


class Source(ABC):
    """A service that files are downloaded from.

    Another package offers one under the entry-point group `npm_workbench.sources`, as a subclass that is
    built with no arguments. Some reader must know the files that it saves.

    Attributes
    ----------
    minutes, first
        The time between slots, and the first slot, in UTC.
    area, longitude
        The box that it covers; and for a satellite, where it stands.
    has_images
        False if it has rain instead.
    run_delay
        For a weather model, whose slots are the starts of its runs: how late a run arrives.
    cuts
        Whether `save` keeps only the part of a file that the box needs.
    key_advice
        How to get a key, if it needs one.
    typical_bytes
        Of a whole file, for a plan that is made with no network.

    Examples
    --------
    >>> import pandas as pd
    >>> from npm.fetch.source import WHOLE, Remote, Source
    >>> class OurRadar(Source):
    ...     minutes, first, has_images = 10, pd.Timestamp("2020-01-01"), False
    ...     def identify(self, name):
    ...         return pd.Timestamp(name[:12]), WHOLE
    ...     def search(self, client, slots, parts):
    ...         names = slots.strftime("%Y%m%d%H%M.nc")
    ...         return [Remote(name, f"https://radar.example.org/{name}", 10**6) for name in names]
    ...     def save(self, client, remote, box, target):
    ...         client.download(remote.url, target, is_whole=lambda path: path.stat().st_size > 0)
    >>> OurRadar().identify("202407261800.nc")
    (Timestamp('2024-07-26 18:00:00'), '')
    """

    name: str
    minutes: int
    first: pd.Timestamp
    cuts = False
    longitude: float | None = None
    area = Box(-180, -90, 180, 90)
    key_advice = ""
    has_images = True
    run_delay: pd.Timedelta | None = None
    typical_bytes = 2**20

    @property
    def has_observed_rain(self) -> bool:
        return not self.has_images and self.run_delay is None

    @abstractmethod
    def identify(self, name: str) -> tuple[pd.Timestamp, str] | None:
        """The slot and the part that a file's name stands for."""

    @abstractmethod
    def search(self, client: Client, slots: pd.DatetimeIndex, parts: set[str]) -> Iterable[Remote]:
        """The files of these slots and parts, and perhaps others."""

    @abstractmethod
    def save(self, client: Client, remote: Remote, box: Box, target: Path) -> None:
        """Write `target` whole, or not at all."""

    def parts(self, box: Box, channels: Sequence[str]) -> set[str]:
        """What `identify` calls the files of one slot that the box and the channels need."""
        return {WHOLE}

    def pieces_in(self, name: str, parts: set[str]) -> set[Piece]:
        """Which of `parts` a file holds, each with its slot."""
        piece = self.identify(name)
        return {piece} if piece and piece[1] in parts else set()

    def why_absent(self, slots: Sequence[pd.Timestamp]) -> str:
        """What is known of why the service lacks these slots, or ""."""
        return ""

    def expected_bytes(self, remote: Remote, box: Box) -> int:
        return remote.size

    def check_key(self) -> None:  # noqa: B027
        """Raise `MissingKeyError` before any request is made."""

    def has_key(self) -> bool:
        try:
            self.check_key()
        except MissingKeyError:
            return False
        return True

    def check_box(self, box: Box) -> None:
        if not box.overlap(self.area):
            raise InputError(f"The box {box} lies outside {self.name}, which covers {self.area} (W,S,E,N).")
        if self.longitude is not None and zenith_angle(*box.lattice(51), self.longitude).min() > MAX_ZENITH:
            raise InputError(
                f"{self.name}, at longitude {self.longitude:g}, cannot see the box {box} within "
                f"{MAX_ZENITH:g} degrees of the vertical. The order is west,south,east,north; "
                "--source auto picks a satellite."
            )

    def clean_key(self, key: str | None) -> str:
        """A key as it was pasted, less white space. It is never shown."""
        key = (key or "").strip()
        if not key or not key.isascii() or not key.isprintable():
            fault = "has a key with stray characters in it" if key else "needs a key, and none was found"
            raise MissingKeyError(f"{self.name} {fault}. {self.key_advice}")
        return key


def address(variable: str, usual: str) -> str:
    """A service's address, unless the environment names a mirror."""
    return (os.environ.get(variable) or usual).rstrip("/")


def full_disk(longitude: float, cells: int, metres: float, sweep: str = "y") -> Grid:
    """A satellite's nominal grid, to plan a download before any header is read."""
    edge, crs = -metres * (cells - 1) / 2, f"+proj=geos +lon_0={longitude} +h=35785863 +sweep={sweep}"
    return Grid.checked(edge, edge, metres, metres, cells, cells, f"{crs} +ellps=WGS84")


def cut_window(grid: Grid, box: Box) -> tuple[range, range]:
    window = grid.window(box.widened(CUT_MARGIN))
    if window is None:
        raise InputError(f"It does not reach the box {box}.")
    return window


def chunk_share(grid: Grid, box: Box, chunk: tuple[int, int]) -> float:
    """The share of a grid's chunks that a box touches."""
    return math.prod(
        min(1.0, (math.ceil(cells.stop / side) - cells.start // side) * side / size)
        for cells, side, size in zip(cut_window(grid, box), chunk, grid.shape, strict=True)
    )
