"""The rain of NOAA's global model, and nothing else of it: one message of each file, found by the file's index."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from npm.fetch.http.refusals import BadReplyError
from npm.fetch.http.s3 import list_objects
from npm.fetch.http.transfer import MAX_FILE_BYTES, Client
from npm.fetch.source import Remote, Source
from npm.geo.grid import Box
from npm.readers.runs.grib import is_whole_message
from npm.readers.runs.producers import GFS
from npm.support.errors import InputError
from npm.support.files import atomic_path

BUCKET = "noaa-gfs-bdp-pds"
USUAL_HOURS = 34  # a run is the newest until it is 10 hours old, and a forecast goes on for up to 24
LAST_HOURLY_LEAD = 120


def parts_up_to(hours: int) -> set[str]:
    """A file for each hour of lead. That of hour 0 has no amount."""
    return {f"f{hour:03}" for hour in range(1, min(hours, LAST_HOURLY_LEAD) + 1)}


def _rain_bytes(body: bytes, headers: Mapping[str, str]) -> tuple[int, int | None] | None:
    """From an index, where the amount of the six-hour bucket starts and stops; no stop at the end of the file.

    It is smaller than the amount since the start, which the file has too.
    """
    lines = [line.split(":") for line in body.decode().splitlines() if line.strip()]
    offsets = [int(line[1]) for line in lines]
    amounts = [line for line in lines if line[3:5] == ["APCP", "surface"]]
    if not amounts:
        return None
    start = int(max(amounts, key=lambda line: int(line[5].partition("-")[0]))[1])
    return start, min((offset for offset in offsets if offset > start), default=None)


class Gfs(Source):
    """A slot is the start of a run, and its parts are the hours of lead."""

    name, minutes, first = "gfs", 360, pd.Timestamp("2021-03-23")
    has_images, run_delay, typical_bytes = False, GFS.delay, 300_000  # with the index

    def identify(self, name: str) -> tuple[pd.Timestamp, str] | None:
        match = re.fullmatch(r"gfs\.(\d{10})\.(f\d{3})\.apcp\.grib2", name)
        return (pd.Timestamp(f"{match[1]}00"), match[2]) if match else None

    def parts(self, box: Box, channels: Sequence[str]) -> set[str]:
        return parts_up_to(USUAL_HOURS)

    def _search_run(self, client: Client, slot: pd.Timestamp) -> list[Remote]:
        """Its files that have an index. They are renamed, since NOAA's names lack the date."""
        prefix = f"gfs.{slot:%Y%m%d/%H}/atmos/gfs.t{slot:%H}z.pgrb2.0p25.f"
        return [
            Remote(
                f"gfs.{slot:%Y%m%d%H}.{lead[1]}.apcp.grib2",
                index.url.removesuffix(".idx"),
                self.typical_bytes,
            )
            for index in list_objects(client, BUCKET, prefix)
            if (lead := re.search(r"\.(f\d{3})\.idx$", index.name))
        ]

    def search(self, client: Client, slots: pd.DatetimeIndex, parts: set[str]) -> Iterable[Remote]:
        return [remote for run in client.each(partial(self._search_run, client), slots) for remote in run]

    def save(self, client: Client, remote: Remote, box: Box, target: Path) -> None:
        if (span := client.read(f"{remote.url}.idx", _rain_bytes)) is None:
            raise InputError("Its index lists no amount of rain (APCP).")
        start, stop = span

        def attempt() -> bytes:
            with client.open(
                remote.url, headers={"Range": f"bytes={start}-{stop - 1 if stop else ''}"}
            ) as reply:
                if reply.status_code != 206:
                    raise BadReplyError(
                        "the server would send the whole file, not the range that holds the rain"
                    )
                message = b"".join(client.blocks(reply, MAX_FILE_BYTES if stop is None else stop - start))
            if not is_whole_message(message):
                raise BadReplyError("the range that its index gives is not one whole GRIB message")
            return message

        message = client.retry(remote.url, attempt)
        with atomic_path(target) as partial_file:
            partial_file.write_bytes(message)

    def why_absent(self, slots: Sequence[pd.Timestamp]) -> str:
        return "A run of GFS is published about four hours after it starts."
