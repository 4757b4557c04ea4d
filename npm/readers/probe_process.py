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


def _as_netcdf(path: str) -> list[str]:
    with netCDF4.Dataset(path) as file:
        _read_attributes(file)
        return [*file.variables, *file.groups]


def _as_hdf5(path: str) -> list[str]:
    import h5py

    def read_attributes(name: str, item: Any) -> None:
        for key in item.attrs:
            with suppress(Exception):
                item.attrs[key]

    with h5py.File(path) as plain:
        read_attributes("", plain)
        with suppress(Exception):
            plain.visititems(read_attributes)
        return list(map(str, plain))


def _look_at(path: str) -> dict[str, Any]:
    """The names at the file's root, and why it is not sound NetCDF if it is not."""
    try:
        return {"names": _as_netcdf(path), "fault": ""}
    except Exception as error:
        fault = f"it is cut short, damaged or not NetCDF ({getattr(error, 'strerror', None) or error})"
    try:
        return {"names": _as_hdf5(path), "fault": fault}
    except BlockingIOError:
        return {"names": [], "fault": "a program has it open for writing"}
    except Exception:
        return {"names": [], "fault": fault}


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
        reply = _look_at(path)
        faulthandler.cancel_dump_traceback_later()
        # The library may keep a file that it failed to open, and its lock, until this process ends.
        print(json.dumps({**reply, "spent": _first_free_descriptor() != free}), flush=True)
