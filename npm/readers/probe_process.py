"""The helper process of `probe`. It reads all of a file's header, and ends itself if that takes too long."""

import faulthandler
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

import netCDF4


def _read_attributes(group: Any) -> None:
    for owner in (group, *group.variables.values()):
        for name in owner.ncattrs():
            with suppress(Exception):
                owner.getncattr(name)
    for below in group.groups.values():
        _read_attributes(below)


def _top_names(path: str) -> list[str]:
    """Ordinary errors are left for the reader, which knows what they mean."""
    with suppress(Exception), netCDF4.Dataset(path) as file:
        _read_attributes(file)
        return [*file.variables, *file.groups]
    import h5py  # for HDF5 that is not NetCDF

    def read_attributes(name: str, item: Any) -> None:
        for key in item.attrs:
            with suppress(Exception):
                item.attrs[key]

    with suppress(Exception), h5py.File(path) as plain:
        read_attributes("", plain)
        with suppress(Exception):
            plain.visititems(read_attributes)
        return list(map(str, plain))
    return []


def _first_free_descriptor() -> int:
    os.close(descriptor := os.dup(0))
    return descriptor


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    print("ready", flush=True)
    for line in sys.stdin:
        path, seconds = json.loads(line)
        free = _first_free_descriptor()
        faulthandler.dump_traceback_later(seconds, exit=True)  # from a thread that needs no interpreter
        names = _top_names(path)
        faulthandler.cancel_dump_traceback_later()
        # The library may keep a file that it failed to open, and its lock, until this process ends.
        print(json.dumps({"names": names, "spent": _first_free_descriptor() != free}), flush=True)
