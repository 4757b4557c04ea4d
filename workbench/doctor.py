"""Checks of an installation, its keys and its services, each in one line that is safe to paste into a bug report.

Each check imports what it needs, so that a broken library fails its own line and no other.
"""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Literal, NamedTuple

import npm
from npm.support.deadlines import within
from npm.support.errors import InputError, MissingExtraError, MissingKeyError, NowcastError
from npm.support.extras import require
from npm.support.files import cache_folder

SERVICES_AT_ONCE = 4
LEAST_FREE_BYTES = 10**9
REINSTALL = 'In your copy of the project, run: pip install -c constraints.txt ".[all]"'
EXTRAS = {"gis": ("geopandas", "rasterio"), "grib": ("eccodes",), "satellites": ("satpy", "hdf5plugin")}
KEYS = {
    "Earthdata key": "mergir",
    "EUMETSAT key": "meteosat",
    "KMA key": "kma",
}  # each with a source that needs it
_SECRET_VARIABLE = re.compile(r"(EARTHDATA|EUMETSAT|KMA)_\w*(TOKEN|PASSWORD|KEY|SECRET)")

Verdict = Literal["ok", "skip", "FAIL"]


class Finding(NamedTuple):
    verdict: Verdict
    subject: str
    text: str  # what was found, and the next step

    def __str__(self) -> str:
        return f"{self.verdict:<5}{self.subject:<17} {_without_secrets(self.text)}"


class NotSetUpError(NowcastError):
    """Something optional is absent, which is no failure."""


def _without_secrets(text: str) -> str:
    """Our messages hold no key. A plug-in's or a library's might, and a path may name the user."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.fullmatch(name) and len(value.strip()) > 4:
            text = text.replace(value.strip(), "...")
    home = os.path.expanduser("~")  # noqa: PTH111  (Path.home raises if there is none)
    return " ".join((text.replace(home, "~") if len(home) > 1 else text).split())


def _finding(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding("ok", subject, check())
    except (NotSetUpError, MissingExtraError) as error:
        return Finding("skip", subject, str(error))
    except NowcastError as error:
        return Finding("FAIL", subject, str(error))
    except ImportError as error:
        return Finding("FAIL", subject, f"{error.name or 'A library'} cannot be loaded. {REINSTALL}")
    except Exception as error:  # its own words are left out, since they may quote an address with its key
        return Finding("FAIL", subject, f"It failed with {type(error).__name__}. Please report this line.")


def _install() -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "xarray", "numpy", "panel"))
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return f"npm-workbench {npm.__version__}, {system}; {versions}."


def _forecast() -> str:
    """Through a file, so that the NetCDF library and the process that checks files are tried too."""
    from npm.support.netcdf import write_netcdf

    with tempfile.TemporaryDirectory() as folder:
        images = npm.simulate(hours=8, bbox=(60, -8, 63, -5))["images"].to_dataset()
        write_netcdf(images, path := Path(folder, "images.nc"))
        forecast = npm.forecast(npm.open_scene(path))
    if not forecast["rain"].notnull().all():
        raise InputError(f"The shipped model gives missing values on simulated images. {REINSTALL}")
    return "The shipped model forecasts from a file of simulated images."


def _dashboards() -> str:
    import_module("workbench.views")
    return "Their libraries load."


def _extra(name: str) -> str:
    for module in EXTRAS[name]:
        require(module, name)
    return ", ".join(f"{module} {metadata.version(module)}" for module in EXTRAS[name]) + "."


def _cache() -> str:
    from npm.fetch.cache import size_limit
    from npm.fetch.wording import format_bytes

    folder, advice = (
        cache_folder(),
        "Set NOWCAST_CACHE to a folder that you can write, with room for downloads.",
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}. {advice}") from error
    free = shutil.disk_usage(folder).free
    if free < LEAST_FREE_BYTES:
        raise InputError(f"{folder} has only {format_bytes(free)} free. {advice}")
    return f"{folder} has {format_bytes(free)} free. Downloads are kept to {format_bytes(size_limit())}."


def _gpu() -> str:
    import torch

    from npm.networks.runtime.runner import choose_device

    device = choose_device()
    if device.type == "cpu":
        advice = " For an NVIDIA GPU, install a CUDA build of torch." if torch.version.cuda is None else ""
        raise NotSetUpError(f"torch finds none. The shipped model needs none.{advice}")
    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        raise InputError(
            f"torch finds {device.type}, but cannot compute on it ({str(error)[:120]}). Install a build of torch that "
            "suits its driver, or pass --device cpu."
        ) from error
    return f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device.type} computes."


def _key(source_name: str) -> str:
    from npm.fetch.trial import trial_of

    source = trial_of(source_name).source
    assert source is not None
    try:
        source.check_key()
    except MissingKeyError as error:
        if "stray characters" in str(error):
            raise
        raise NotSetUpError(f"None is set. {source.key_advice}") from None
    return "One is set. The services below say whether it is accepted."


def _service(name: str, seconds: float) -> str:
    from npm.fetch.http.transfer import Client
    from npm.fetch.trial import trial_of

    trial = trial_of(name)
    if trial.source and not trial.source.has_key():
        raise NotSetUpError(f"It needs a key. {trial.source.key_advice}")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        Client(trial.source.key_advice if trial.source else "", patience=seconds / 3) as client,
    ):
        try:
            return within(seconds, partial(trial.run, client, Path(folder)))
        except TimeoutError:
            raise InputError(
                f"It had not finished after {seconds:g} s. On a slow line, allow more with --seconds."
            ) from None


def check_this_machine() -> Iterator[Finding]:
    """The install, the cache, the GPU and whether each key is set. No network is used."""
    checks: dict[str, Callable[[], str]] = {
        "install": _install,
        "forecast": _forecast,
        "dashboards": _dashboards,
        **{f"{name} extra": partial(_extra, name) for name in EXTRAS},
        "cache": _cache,
        "GPU": _gpu,
        **{subject: partial(_key, source) for subject, source in KEYS.items()},
    }
    return (_finding(subject, check) for subject, check in checks.items())


def check_services(names: Sequence[str] | None, seconds: float) -> Iterator[Finding]:
    """List, fetch and read a piece from each of these, or of all, within `seconds` each. Nothing stays on disk."""
    try:
        from npm.fetch.trial import service_names
    except Exception:
        yield Finding("FAIL", "services", f"The code that downloads cannot be loaded. {REINSTALL}")
        return
    known = service_names()
    if unknown := [name for name in names or () if name not in known]:
        raise InputError(f"There is no source {unknown[0]!r}. Choose from {', '.join(known)}.")
    with ThreadPoolExecutor(SERVICES_AT_ONCE) as pool:
        yield from pool.map(lambda name: _finding(name, partial(_service, name, seconds)), names or known)
