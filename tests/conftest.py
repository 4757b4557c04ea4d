import gc
import os
import subprocess
import sys
from pathlib import Path

import incoming
import pandas as pd
import pytest
import servers
from typer.testing import CliRunner

import npm
from workbench.cli import app

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("NOWCAST_DATA") or ROOT.parent / "shared" / "data")


@pytest.fixture(scope="session")
def data():
    """The folder of real data. Tests that use it skip where it is absent."""
    if not (DATA / "corpus").is_dir():
        pytest.skip("no real data: set NOWCAST_DATA")
    return DATA.resolve()


@pytest.fixture(scope="session")
def native(data):
    return data / "native" / "west-africa-2016-08-04"


@pytest.fixture(scope="session")
def storms():
    """A small simulated scene, not square, with 24 hours from 2030-07-15."""
    return npm.simulate(bbox=(60, -8, 66.7, -3.5))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOWCAST_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def nowcast():
    """Run the command as a user would."""

    def run(*arguments, env=None, cwd=None):
        command = [sys.executable, "-m", "workbench.cli", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, env={**os.environ, **(env or {})}, cwd=cwd, timeout=900
        )

    return run


@pytest.fixture(scope="session")
def nowcast_here():
    """Run the command in this process, which saves its imports. It gives what was printed, or raises."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@pytest.fixture
def short_checks(monkeypatch):
    """Validate and calibrate on little, since in a run of a few steps they would take most of the time."""
    monkeypatch.setattr("npm.training.survey.MAX_WINDOWS", 12)
    monkeypatch.setattr("npm.training.run.VALIDATION_CELLS", 4000)


@pytest.fixture
def no_services(monkeypatch):
    """Every download goes to a closed port on this machine."""
    servers.point_at(monkeypatch, servers.closed_port(), keys=False)


@pytest.fixture
def services(monkeypatch):
    """Every download goes to this server on loopback."""
    with servers.serving(monkeypatch) as running:
        yield running


@pytest.fixture
def clock(monkeypatch, tmp_path):
    """Sets the present time of a follower, which starts at 12:25 with an empty cache."""
    servers.fresh_cache(monkeypatch, tmp_path)

    def set_to(time):
        monkeypatch.setattr("npm.fetch.run.now", lambda: pd.Timestamp(time))

    set_to(incoming.NOON + 25 * incoming.MINUTE)
    return set_to


@pytest.fixture
def arrive(tmp_path, clock):
    return incoming.Arrivals(tmp_path / "in", clock)


@pytest.fixture(scope="session")
def korea(tmp_path_factory):
    return incoming.Korea(tmp_path_factory.mktemp("korea"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make millions of lasting objects, which the collector need not go through again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """The files that take minutes go first, so that no process is left to run one alone at the end."""
    longest = ("test_browser", "test_notebooks", "test_manual", "test_walk", "test_bad_week", "test_skill")
    items.sort(key=lambda item: item.path.stem not in longest)
