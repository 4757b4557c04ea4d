"""NOAA's MRMS rain rate and hourly amounts: one GRIB2 message on a longitude-latitude grid, perhaps gzipped."""

import gzip
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from npm.geo.grid import LONLAT, Grid
from npm.readers.frames import INSTANT, Frames, RunFileError, UnusedFileError, from_north
from npm.readers.packed import read_start, read_whole, stated_size
from npm.support.errors import InputError
from npm.support.extras import require
from npm.support.times import HOUR

DISCIPLINE = 209  # GRIB's number for the products of MRMS
RAIN = (DISCIPLINE, 6)  # discipline and category
RATE = 1
PRODUCTS = {  # by parameter number, the best first. All but the rate are mm in the hour up to their time.
    RATE: "MRMS radar",
    37: "MRMS radar and gauges (hourly, pass 2)",
    30: "MRMS radar and gauges (hourly, pass 1)",
    9: "MRMS radar and gauges (hourly)",
    2: "MRMS radar (hourly)",
}
PNG_PACKING, NO_BITMAP = 41, 255


def _sections(message: bytes) -> dict[int, bytes]:
    sections, start = {}, 16
    while start + 5 <= len(message):
        length, section = struct.unpack_from(">IB", message, start)
        if length < 5 or section in sections:
            raise InputError("Its GRIB sections are damaged, or it holds more than one field.")
        sections[section] = message[start : start + length]
        start += length
    return sections


def _signed(field: bytes) -> int:
    """A GRIB integer, which has its sign in the top bit and is no two's complement."""
    value, sign = int.from_bytes(field), 1 << (8 * len(field) - 1)
    return sign - value if value >= sign else value


def _load(path: Path, shape: tuple[int, int], index: int, rows: slice, columns: slice) -> np.ndarray:
    message = read_whole(path)
    sections = _sections(message)
    packing, window = sections[5], (from_north(rows, shape[0]), columns)
    template, reference, bits = struct.unpack_from(">Hf4xB", packing, 9)
    if (template, bits, sections[6][5], sections[3][71]) != (PNG_PACKING, 16, NO_BITMAP, 0):
        with require("rasterio", "gis").MemoryFile(message) as memory, memory.open() as repacked:
            return repacked.read(1, masked=True)[window][::-1].filled(np.nan)
    # As NOAA packs it. GDAL would take several times as long, and 200 MB for each frame.
    import cv2

    counts = cv2.imdecode(np.frombuffer(sections[7], "u1", offset=5), cv2.IMREAD_UNCHANGED)
    if counts is None or counts.shape != shape:
        raise InputError("Its packed image is damaged.")
    scaled = counts[window][::-1].astype("f4") * 2.0 ** _signed(packing[15:17])
    return (reference + scaled) / 10.0 ** _signed(packing[17:19])


def check_whole(path: Path) -> None:
    """Unpack the file and measure it against its own header. NOAA has published some that are cut short."""
    try:
        message = read_whole(path)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        message = b""
    if int.from_bytes(message[8:16]) != len(message) or not message.endswith(b"7777"):
        raise InputError("It is cut short.")


def read(path: Path) -> Iterator[Frames]:
    start = read_start(path, 1024)
    if start[:4] == b"GRIB" and start[6:8] != bytes([DISCIPLINE, 2]) and path.suffix != ".gz":
        raise RunFileError
    if start[:4] != b"GRIB" or start[7] != 2:
        raise InputError("It is not a GRIB2 file.")
    sections = _sections(start)
    layout = sections[3]
    product = sections[4][10]
    if (start[6], sections[4][9]) != RAIN or product not in PRODUCTS or layout[12:14] != b"\0\0":
        raise UnusedFileError("It is GRIB2, but not MRMS PrecipRate or one of its hourly amounts.")
    if int.from_bytes(start[8:16]) != stated_size(path):
        raise InputError("It is cut short, or holds more than one GRIB message.")
    nx, ny = struct.unpack_from(">II", layout, 30)
    first, west, last, dx, dy = (_signed(layout[at : at + 4]) / 1e6 for at in (46, 50, 55, 63, 67))
    grid = Grid.checked(round(west, 4), round(min(first, last), 4), dx, dy, nx, ny, LONLAT)
    times = pd.DatetimeIndex([pd.Timestamp(*struct.unpack_from(">H5B", sections[1], 12))])
    load = partial(_load, path, grid.shape)
    period, attrs = INSTANT if product == RATE else HOUR, {"source": PRODUCTS[product]}
    rank = list(PRODUCTS).index(product)
    yield Frames("radar", "rain", times - period, grid, load, str(path), attrs, rank=rank, period=period)
