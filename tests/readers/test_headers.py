"""An archive's headers are read once, and again only for the files that change."""

import os
import pickle

import builders
import pytest
import xarray as xr

import npm
from npm.readers import discovery, headers
from npm.support.errors import InputError

CLEAN = builders.weather(minutes=30)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("NOWCAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(headers, "SETTLED_SECONDS", 0)
    (tmp_path / "data").mkdir()
    for index in range(6):
        CLEAN.isel(time=[index]).assign_attrs(source="IMERG").to_netcdf(tmp_path / f"data/{index}.nc")
    CLEAN.rename(ir105="a", rain="b").to_netcdf(tmp_path / "data/unknown.nc")
    return tmp_path / "data"


def counted(folder, **options):
    """The scene, and how many headers were read for it."""
    reports = []
    scene = npm.open_scene(folder, progress=lambda *report: reports.append(report), **options)
    return scene, reports[-1][1]


def test_the_second_opening_reads_no_header_and_gives_the_same(archive, caplog):
    first, read = counted(archive)
    warned = caplog.messages[:]
    second, read_again = counted(archive)
    assert (read, read_again) == (7, 0) and caplog.messages == 2 * warned != []
    xr.testing.assert_identical(pickle.loads(pickle.dumps(second)), first)
    assert counted(archive, variables={"wv063": "a"})[1] == 7


def test_a_file_that_changes_is_read_again_even_if_it_keeps_its_size_and_date(archive):
    counted(archive)
    stale, before = counted(archive)[0], (archive / "5.nc").stat()
    later = CLEAN.isel(time=[5]).assign_attrs(source="IMERG")
    later.assign_coords(time=later.indexes["time"].shift(1, "h")).to_netcdf(archive / "5.nc")
    os.utime(archive / "5.nc", ns=(before.st_atime_ns, before.st_mtime_ns))
    (archive / "0.nc").unlink()
    scene, read = counted(archive)
    assert read == 1 and scene["images"].indexes["time"][[0, -1]].strftime("%H:%M").tolist() == [
        "00:30",
        "03:30",
    ]
    with pytest.raises(InputError, match=r"5\.nc: It has changed since it was opened"):
        stale["images"]["ir105"][-1].load()


@pytest.mark.slow
@pytest.mark.parametrize("junk", ["", "[1]", '{"code": 3}'])
def test_a_damaged_or_unwritable_cache_costs_only_time(junk, archive, tmp_path, monkeypatch):
    counted(archive)
    (stored,) = (tmp_path / "cache/headers").iterdir()
    stored.write_text(junk)
    assert counted(archive)[1] == 7
    monkeypatch.setenv("NOWCAST_CACHE", str(stored))
    assert counted(archive)[1] == 7


def test_a_long_first_reading_shows_a_bar(archive, monkeypatch, capsys):
    monkeypatch.setattr(discovery, "MANY_FILES", 5)
    for shown in (True, False):
        npm.open_scene(archive)
        assert ("Reading headers" in capsys.readouterr().err) == shown
