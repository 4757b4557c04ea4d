"""Where the real services have habits of their own, a server on loopback has them too."""

import bz2
import email.utils
import gzip
import time

import builders
import numpy as np
import pandas as pd
import pytest
import servers
import xarray as xr

import npm
from npm.fetch import cached, fetch, plan
from npm.fetch.http import transfer
from npm.fetch.http.refusals import ComeBackLaterError
from npm.fetch.http.s3 import list_objects
from npm.fetch.providers import eumetsat
from npm.fetch.providers.noaa import Mrms
from npm.geo.grid import Grid
from npm.support import plugins
from npm.support.errors import DownloadError, InputError, LimitError, MissingKeyError
from npm.support.netcdf import write_netcdf

T0, T1 = pd.Timestamp("2025-07-04T06:00"), pd.Timestamp("2025-07-04T07:00")
YALU, TEXAS, NIGER = (119, 30, 127, 42), (-102, 28, -97, 32), (3, 11, 8, 15)
TALL = (3, -10, 8, 15)
SEVIRI_NAME = "MSG4-SEVI-MSG15-0100-NA-20250704061243.846000000Z-NA.nat"


@pytest.fixture
def server(tmp_path, monkeypatch):
    servers.fresh_cache(monkeypatch, tmp_path)
    with servers.serving(monkeypatch) as running:
        yield running


@pytest.fixture
def radar(tmp_path):
    return builders.mrms(tmp_path, T0, builders.storm(-99, 30, clear=0, core=9), extent=TEXAS)


@pytest.fixture
def strip(tmp_path):
    (path := tmp_path / "strip").write_bytes(bz2.compress(b"counts"))
    return path


def test_an_early_himawari_disk_stands_for_all_its_strips(server, strip):
    server.add(strip, name := "HS_H08_20170704_0600_B13_FLDK_R20_S0101.DAT.bz2")
    server.add(strip, name.replace("B13", "B08"))
    when = "2017-07-04T06:00"
    fetched = fetch("himawari", YALU, when, when)
    assert ([path.name for path in fetched.paths], fetched.missing, len(server.sent)) == ([name], [], 1)
    assert cached("himawari", YALU, when, when) == fetched.paths


def test_the_stand_in_is_asked_for_a_band_that_the_first_satellite_lacks(server, strip):
    for satellite, band in (("H09", "B13"), ("H08", "B13"), ("H08", "B08")):
        server.add(strip, f"HS_{satellite}_20250704_0600_{band}_FLDK_R20_S0210.DAT.bz2")
    fetched = fetch("himawari", (122, 38, 127, 42), T0, T0, channels=["ir105", "wv063"])
    assert [path.name[3:6] + path.name[20:24] for path in fetched.paths] == ["H08_B08", "H09_B13"]


def test_a_meteosat_slot_that_needs_the_licence_is_skipped(server, strip, caplog):
    server.add(strip, "MSG4-SEVI-MSG15-0100-NA-20250704062743.846000000Z-NA.nat")
    server.fail("entry", (403, {"message": "NRTLicense required to access this collection"}))
    slot = T0 + pd.Timedelta(minutes=15)
    assert fetch("meteosat", NIGER, slot, slot).missing == [slot]
    assert "near-real-time licence" in caplog.text and "refused the key" not in caplog.text


def test_a_new_eumetsat_account_is_sent_to_the_licence_and_its_key_is_not_blamed(server, strip):
    server.add(strip, SEVIRI_NAME)
    text = "GeneralLicense required to access this collection"
    server.fail("entry", (403, {"type": "ExceptionReport", "exceptions": [{"exceptionText": text}]}))
    with pytest.raises(MissingKeyError, match=r"profile\?activeTab=data-licenses .* an hour") as caught:
        fetch("meteosat", NIGER, T0, T0)
    assert "refused the key" not in str(caught.value)


@pytest.mark.parametrize(
    ("link", "shown"),
    [
        ("https://urs.earthdata.nasa.gov/approve_app?client_id=e2W-k8", "approve_app?client_id=e2W-k8 and"),
        (f"https://example.org/?token={servers.TOKEN}", "earthdata.nasa.gov/profile"),
    ],
)
def test_a_new_earthdata_account_is_given_the_link_that_approves_the_archive(link, shown, server, strip):
    server.add(strip, "merg_2025070406_4km-pixel.nc4")
    server.fail(r"\.nc4", (403, {"error_description": "EULA Acceptance Failure", "resolution_url": link}))
    with pytest.raises(MissingKeyError) as caught:
        fetch("mergir", NIGER, T0, T0)
    assert shown in str(caught.value) and servers.TOKEN not in str(caught.value)


@pytest.fixture
def seviri_sized(server, tmp_path):
    """Publishes noise laid out as a SEVIRI file. It gives the cut of TALL, and the bytes that were moved for it."""
    fields = (
        "FormatName",
        "SouthLineSelectedRectangle",
        "NorthLineSelectedRectangle",
        "NumberLinesVISIR",
        "NumberLinesHRV",
    )
    header = b"".join(name.encode().ljust(80) for name in fields).ljust(eumetsat.HEADER_BYTES)
    noise = np.random.default_rng(0).bytes(eumetsat.LINES * 12_000 + eumetsat.TRAILER_BYTES)
    (tmp_path / SEVIRI_NAME).write_bytes(header + noise)
    server.add(tmp_path / SEVIRI_NAME)
    (whole,) = fetch("meteosat", TALL, T0, T0, folder=tmp_path / "undisturbed").paths
    needed = server.bytes_sent
    server.sent.clear()
    server.requests.clear()
    return whole.read_bytes(), needed


def test_a_token_that_lapses_in_mid_download_is_renewed_once(server, seviri_sized, tmp_path):
    server.fail("entry", None, None, "lapse")
    assert fetch("meteosat", TALL, T0, T0).paths[0].read_bytes() == seviri_sized[0]
    assert [address for address, _ in server.requests].count("/token") == 2
    server.fail("entry", 401, 401, 401)
    with pytest.raises(MissingKeyError, match="refused the key"):
        fetch("meteosat", TALL, T0, T0, folder=tmp_path / "again")
    assert server.faults_left == 1


def test_a_range_goes_on_from_where_it_dropped_however_often(server, seviri_sized):
    content, needed = seviri_sized
    server.fail("entry", None, None, *["drop"] * 6)
    assert fetch("meteosat", TALL, T0, T0).paths[0].read_bytes() == content and server.faults_left == 0
    starts = [start for _, start, _ in server.sent[2:9]]
    assert starts == sorted(set(starts)) and server.bytes_sent < 1.4 * needed


@pytest.mark.parametrize("fault", ["slow headers", "slow body"])
def test_a_reply_that_trickles_is_given_up(fault, server, radar, monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT", (0.2, 0.2))
    server.add(radar)
    server.fail(r"\.gz$", fault, 404)
    assert fetch("mrms", TEXAS, T0, T0).missing == [T0] and server.faults_left == 0


@pytest.mark.parametrize("as_date", [False, True])
def test_a_caller_with_little_time_is_told_of_a_long_wait_at_once(as_date, server):
    until = email.utils.formatdate(time.time() + 601, usegmt=True) if as_date else 600
    server.fail("list-type", (503, b"", {"Retry-After": until}))
    with (
        transfer.Client(patience=20) as client,
        pytest.raises(ComeBackLaterError, match="a wait of 10 minutes"),
    ):
        list(list_objects(client, "noaa-mrms-pds", "CONUS"))


@pytest.mark.slow
@pytest.mark.parametrize("grouped", [True, False])
def test_imerg_v08_is_taken_with_either_suffix(grouped, server, tmp_path):
    path = builders.imerg(tmp_path, T0, builders.storm(5, 12, clear=0, core=9), run="late", box=NIGER)
    published = path if grouped else tmp_path / "flat.nc"
    if not grouped:
        write_netcdf(
            xr.load_dataset(path, group="Grid", decode_cf=False)[["precipitation"]].drop_encoding(), published
        )
    server.add(published, key=f"earthdata/GPM_3IMERGHHL.08/{path.name.replace('V07B.HDF5', 'V08A.nc')}")
    (saved,) = fetch("imerg-late", NIGER, T0, T0).paths
    rain, original = (npm.open_scene(file, NIGER)["imerg"]["rain"] for file in (saved, path))
    assert saved.name.endswith("V08A.nc") and float(rain.max()) == float(original.max()) > 8


def test_a_throttled_download_waits_as_long_as_it_is_told(server, monkeypatch):
    waits = []
    monkeypatch.setattr(
        transfer, "Event", type("Event", (transfer.Event,), {"wait": lambda _, s: waits.append(s)})
    )
    told = (429, {"message": {"reason": "Traffic limits exceeded", "retryAfter": 1000 * (time.time() + 120)}})
    server.fail("search-products", told, (429, {"message": {"reason": "Maximum number of connections"}}))
    assert fetch("meteosat", NIGER, T0, T0).missing == [T0]
    assert waits == [pytest.approx(120, abs=15), 20]
    server.fail("search-products", (429, {"message": {"retryAfter": 1000 * (time.time() + 7205)}}))
    with pytest.raises(DownloadError, match="a wait of 120 minutes"):
        fetch("meteosat", NIGER, T0, T0)


@pytest.mark.slow
def test_imerg_final_comes_from_the_newest_version_and_its_end_is_named(server, tmp_path):
    path = builders.imerg(tmp_path, T0, builders.storm(5, 12, clear=0, core=9), run="final", box=NIGER)
    server.add(path)
    server.add(path, path.name.replace("-S06", "-S07"))
    server.add(path, key=f"earthdata/GPM_3IMERGHH.08/{path.name.replace('V07B', 'V08A')}")
    assert [path.name[-9:-5] for path in fetch("imerg-final", NIGER, T0, T1).paths] == ["V08A", "V07B"]
    told = []
    fetch("imerg-final", NIGER, "2025-10-01T00:00", "2025-10-01T00:00", announce=told.append)
    assert "ends on 2025-09-30" in told[-1] and "imerg-late" in told[-1]


@pytest.mark.parametrize(
    "cut", [lambda packed: packed[:-200], lambda packed: gzip.compress(gzip.decompress(packed)[:-200])]
)
def test_mrms_that_is_cut_short_in_the_bucket_is_a_missing_slot(cut, server, radar, caplog):
    radar.write_bytes(cut(radar.read_bytes()))
    server.add(radar)
    assert fetch("mrms", TEXAS, T0, T0).missing == [T0] and cached("mrms", TEXAS, T0, T0) == []
    assert f"{radar.name}: It is cut short" in caplog.text


def test_a_refusal_by_kma_may_be_the_quota_or_the_address(server):
    server.fail("authKey", 403)
    with pytest.raises(MissingKeyError, match=r"quota.* NOWCAST_KMA_URL=https://apihub-pub\.kma\.go\.kr"):
        fetch("kma", YALU, T0, T0)


def test_kmas_origin_and_its_code_for_too_little_to_show(tmp_path):
    path = builders.kma(tmp_path, T0, builders.storm(126, 38, clear=0, core=0), box=(126, 38, 126, 38))
    content = bytearray(gzip.decompress(path.read_bytes()))
    np.frombuffer(content, "<i2", offset=1024).reshape(2881, 2305)[1680, 1120:1123] = [700, -20000, -30000]
    path.with_suffix("").write_bytes(content)
    rain = npm.open_scene(path.with_suffix(""))["radar"]["rain"]
    assert Grid.of(rain).locate(126, 38) == pytest.approx((1680, 1120), abs=1e-6)
    np.testing.assert_array_equal(rain[0, 1680, 1120:1123], [7, 0, np.nan])


def test_the_users_own_s3_endpoint_is_not_asked_for_noaas_buckets(server, radar, monkeypatch):
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, servers.closed_port())
    server.add(radar)
    assert fetch("mrms", TEXAS, T0, T0).paths


@pytest.mark.slow
def test_ranged_downloads_wait_for_their_headers_together(server, tmp_path):
    path = builders.goes(tmp_path, T0, builders.storm(-99, 30), box=TEXAS)
    for minute in "012345":
        server.add(path, path.name.replace("_s202518506002", f"_s202518506{minute}02"))
    server.latency = 0.3
    assert len(fetch("goes-east", TEXAS, T0, T1, step_minutes=10).paths) == 6
    # In series, nearly every request would wait alone.
    assert len(server.sent) >= 18 and np.mean(np.array(server.company) > 1) > 0.6


def test_a_plan_uses_no_network(server, radar, monkeypatch):
    server.add(radar)
    fetch("mrms", TEXAS, T0, T0)
    server.requests.clear()
    planned = plan("mrms", TEXAS, T0, T1)
    assert (planned.files, planned.on_disk, planned.has_key) == (2, 1, True) and planned.bytes > 0
    monkeypatch.delenv("KMA_API_KEY")
    assert not plan("kma", YALU, T0, T1).has_key and not server.requests


@pytest.mark.parametrize(
    ("period", "step", "error"),
    [
        (("1900-01-01", "2200-01-01"), 60, LimitError),
        ((T0, "2325-01-01"), 60, InputError),
        ((T0, T1), 10**15, InputError),
    ],
)
def test_centuries_are_refused_plainly(period, step, error, server):
    with pytest.raises(error):
        fetch("mrms", TEXAS, *period, step_minutes=step)


class OurRadar(Mrms):
    """A source as another package would offer it."""


def test_another_package_can_add_a_source(server, radar, tmp_path, monkeypatch):
    builders.installed(tmp_path, monkeypatch, plugins.group_of("sources"), ours="test_services:OurRadar")
    server.add(radar)
    (path,) = fetch("ours", TEXAS, T0, T0).paths
    assert "ours" in path.parts and cached("ours", TEXAS, T0, T0) == [path]
    with pytest.raises(InputError, match="gfs, ours"):
        fetch("theirs", TEXAS, T0, T0)
