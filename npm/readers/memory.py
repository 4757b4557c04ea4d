"""xarray objects in memory, read and checked as files are."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from npm.readers.cf_fields import Key, Origin, read_dataset
from npm.readers.frames import USUAL_CHILDREN, Found, Frames
from npm.support.errors import InputError
from npm.support.netcdf import NETCDF_LOCK
from npm.support.quantities import GLOBAL_RAIN, SURROUNDINGS

InMemory = xr.Dataset | xr.DataArray | xr.DataTree


def _read(variable: xr.Variable, key: Key) -> np.ndarray:
    """Part of a variable, read under the NetCDF lock. Dask's are not, since its own threads would wait on it."""
    with nullcontext() if variable.chunks else NETCDF_LOCK:
        return variable[key].to_numpy()


def _digest(variable: xr.Variable) -> str:
    digest = hashlib.sha256(str(variable.attrs).encode())
    for index in range(variable.shape[0]):  # in parts, since it may be lazy and large
        digest.update(np.ascontiguousarray(_read(variable, (index,))).data)
    return digest.hexdigest()


def origin_in_memory(dataset: xr.Dataset, **known: Any) -> Origin:
    return Origin(fetch=lambda name: partial(_read, dataset.variables[name]), **known)


def _read_node(dataset: xr.Dataset, variables: Mapping[str, str], **known: Any) -> Iterator[Found]:
    origin = origin_in_memory(dataset, **known)
    try:
        found = read_dataset(dataset, origin, variables)
    except InputError as error:
        raise InputError(f"{origin.label}: {error}") from error
    for item in found:
        if isinstance(item, Frames):
            content = partial(_digest, dataset.variables[item.attrs["variable"]])
            item = replace(item, content=content, files_index=dataset.xindexes.get(SURROUNDINGS))
        yield item


def read(data: InMemory, variables: Mapping[str, str], **known: Any) -> Iterator[Found]:
    """The frames of a Dataset, a DataArray, or every node of a DataTree. Values are not copied.

    `known` sets fields of their `Origin`.
    """
    known = {"label": f"The {type(data).__name__}", "product": "xarray", **known}
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "data")
    if isinstance(data, xr.Dataset):
        yield from _read_node(data, variables, **known)
        return
    for node in data.subtree:
        group = node.name if node.name in (*USUAL_CHILDREN, GLOBAL_RAIN, *node.data_vars) else None
        yield from _read_node(node.to_dataset(), variables, group=group, inherited=data.attrs, **known)
