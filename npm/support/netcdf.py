"""The one lock around the netCDF library, which is not safe in threads."""

from threading import RLock

NETCDF_LOCK = RLock()
