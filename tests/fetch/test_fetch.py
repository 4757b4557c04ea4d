"""Every download path, against a server on loopback."""

import logging
import traceback
from typing import NamedTuple

import builders
import numpy as np
import pandas as pd
import pytest
import requests
import servers
import xarray as xr

import npm
from npm.fetch import SOURCE_NAMES, cached, fetch
from npm.fetch.http import transfer
from npm.fetch.registry import find_source
from npm.geo.grid import Box, Grid
from npm.support.errors import DownloadError, InputError, LimitError, MissingKeyError

T0, T1 = pd.Timestamp("2025-07-04T06:00"), pd.Timestamp("2025-07-04T07:00")
YALU, TEXAS, FIJI, NIGER = (122, 38, 127, 42), (-102, 28, -97, 32), (177, -19, -178, -15), (3, 11, 8, 15)


class Offer(NamedTuple):
    box: tuple
    path: object
    name: str


def cloud_in(box, **options):
    return builders.storm(box[0] + 3.3, box[1] + 1.4, **options)


def rain_in(box):
    return cloud_in(box, clear=0, core=20)


_BUILDERS = {
    "gk2a": (YALU, lambda to: builders.gk2a(to, T0, cloud_in(YALU), box=YALU)),
    "goes-east": (TEXAS, lambda to: builders.goes(to, T0, cloud_in(TEXAS), box=TEXAS)),
    "goes-west": (
        FIJI,
        lambda to: builders.goes(to, T0, cloud_in(FIJI), satellite=18, box=(177, -19, 182, -15)),
    ),
    "meteosat": (NIGER, lambda to: builders.seviri(to, T0, cloud_in(NIGER), box=NIGER)),
    "mrms": (TEXAS, lambda to: builders.mrms(to, T0, rain_in(TEXAS), extent=(-104, 26, -94, 34))),
    "imerg-early": (FIJI, lambda to: builders.imerg(to, T0, rain_in(FIJI), run="early")),
    "imerg-late": (YALU, lambda to: builders.imerg(to, T0, rain_in(YALU), box=YALU)),
    "imerg-final": (NIGER, lambda to: builders.imerg(to, T0, rain_in(NIGER), run="final", box=NIGER)),
    "mergir": (NIGER, lambda to: builders.mergir(to, T0, cloud_in(NIGER), extent=(-5, 0, 15, 20))),
    "kma": (YALU, lambda to: builders.kma(to, T0, rain_in(YALU), box=YALU)),
}


@pytest.fixture(scope="module")
def offers(tmp_path_factory, request):
    """One file of each source, for T0, built on first use."""
    built = {}

    def offer(source):
        if source == "himawari":
            strip = next(request.getfixturevalue("data").glob("formats/himawari/*B13*S0210*"))
            return Offer(YALU, strip, "HS_H09_20250704_0600_B13_FLDK_R20_S0210.DAT.bz2")
        if source not in built:
            box, build = _BUILDERS[source]
            path = build(tmp_path_factory.mktemp(source))
            built[source] = Offer(box, path, path.name)
        return built[source]

    return offer


@pytest.fixture
def cache(tmp_path, monkeypatch):
    return servers.fresh_cache(monkeypatch, tmp_path)


@pytest.fixture
def server(cache, monkeypatch):
    with servers.serving(monkeypatch) as running:
        yield running


@pytest.fixture(
    params=[name for name in SOURCE_NAMES if name != "gfs"]
)  # its slots are runs: see test_gfs.py
def source(request):
    return request.param


@pytest.fixture
def offer(source, offers, server):
    offer = offers(source)
    server.add(offer.path, offer.name)
    return offer


def files_in(cache):
    return [path for path in cache.rglob("*") if path.is_file() and ".locks" not in path.parts]


def first_frame(paths, box):
    (child,) = npm.open_scene(paths, box).children.values()
    return child["ir105" if "ir105" in child else "rain"][0]


def assert_same_as_the_original(paths, offer):
    ours, theirs = first_frame(paths, offer.box), first_frame(offer.path, offer.box)
    assert ours["time"] == T0
    assert Grid.of(ours).same_as(Grid.of(theirs))
    assert np.ptp(theirs.fillna(theirs.mean()).values) > 10
    np.testing.assert_array_equal(ours.values, theirs.values)


def assert_no_key(*texts):
    assert not [text for text in texts if servers.SECRET in text or servers.TOKEN in text]


@pytest.mark.slow
def test_the_box_reads_as_in_the_whole_file_and_is_not_fetched_twice(source, offer, server):
    told, steps = [], []
    fetched = fetch(
        source, offer.box, T0, T1, progress=lambda *step: steps.append(step),
        announce=lambda line: told.append((line, server.bytes_sent)),
    )  # fmt: skip
    assert fetched.missing == [T1]
    assert_same_as_the_original(fetched.paths, offer)
    assert " MB" in told[0][0] and told[0][1] == 0
    assert steps == sorted(steps) and steps[-1][0] == steps[-1][1] > 0
    server.requests.clear()
    assert cached(source, offer.box, T0, T1) == fetch(source, offer.box, T0, T0).paths == fetched.paths
    assert not server.requests


@pytest.mark.slow
def test_passing_faults_are_retried_and_no_key_is_shown(source, offer, server, cache, caplog):
    server.fail(r"list-type|/search|token$", 503, "drop", "page")
    server.fail(r"\.(nc4?|HDF5|gz|bz2|nat)$|authKey", 503, "drop", "page")
    with caplog.at_level(logging.DEBUG):
        paths = fetch(source, offer.box, T0, T0).paths
    assert server.faults_left == (3 if source == "kma" else 0)  # KMA has no listing
    assert_same_as_the_original(paths, offer)
    assert "HTTP/1.1" in caplog.text
    assert_no_key(caplog.text, *(f"{path} {path.read_bytes()}" for path in files_in(cache)))


@pytest.mark.slow
@pytest.mark.parametrize("fault", [503, "drop", "page"])
def test_a_lasting_fault_is_an_error_that_leaves_no_file(source, offer, server, cache, fault):
    server.fail(r"\.(nc4?|HDF5|gz|bz2|nat)$|authKey", *[fault] * 5)
    server.ranges = False  # or five dropped connections would bring the whole of a small file
    with pytest.raises(DownloadError, match="5 tries") as caught:
        fetch(source, offer.box, T0, T0)
    assert_no_key("".join(traceback.format_exception(caught.value)))
    assert files_in(cache) == []


@pytest.mark.slow
def test_a_file_that_is_listed_but_gone_is_a_missing_slot(source, offer, server):
    server.fail(r"\.(nc4?|HDF5|gz|bz2|nat)$|authKey", 404)
    fetched = fetch(source, offer.box, T0, T0)
    assert (fetched.paths, fetched.missing, server.faults_left) == ([], [T0], 0)


def test_no_network_is_named(source, cache, monkeypatch):
    servers.point_at(monkeypatch, servers.closed_port())
    with pytest.raises(DownloadError, match=r"Cannot reach 127\.0\.0\.1") as caught:
        fetch(source, _BUILDERS.get(source, (YALU,))[0], T0, T1)
    assert_no_key("".join(traceback.format_exception(caught.value)))


@pytest.mark.slow
def test_a_fault_in_the_middle_of_a_cut_is_retried_or_reported(offers, server, cache):
    offer = offers("goes-east")
    server.add(offer.path)
    server.fail(r"\.nc$", None, *[503] * 5)
    with pytest.raises(DownloadError, match="HTTP 503"):
        fetch("goes-east", offer.box, T0, T0)
    server.fail(r"\.nc$", None, "page", "drop")
    assert_same_as_the_original(fetch("goes-east", offer.box, T0, T0).paths, offer)


def test_a_dropped_download_goes_on_from_where_it_stopped(offers, server):
    offer = offers("himawari")
    server.add(offer.path, offer.name)
    server.fail(r"\.bz2$", "drop")
    (path,) = fetch("himawari", YALU, T0, T0).paths
    assert path.read_bytes() == offer.path.read_bytes()
    assert server.sent[1][1] > offer.path.stat().st_size / 2


@pytest.mark.slow
def test_a_server_that_ignores_ranges_is_asked_once(offers, server):
    server.add(offers("gk2a").path)
    server.ranges = False
    assert_same_as_the_original(fetch("gk2a", YALU, T0, T0).paths, offers("gk2a"))
    assert len(server.sent) == 1


@pytest.mark.slow
def test_meteosat_moves_only_the_lines_of_the_box(offers, server):
    server.add(path := offers("meteosat").path)
    fetch("meteosat", NIGER, T0, T0)
    assert server.bytes_sent < path.stat().st_size / 10


@pytest.mark.slow
def test_meteosat_over_the_indian_ocean_comes_from_its_own_collection(server, tmp_path):
    box = (44, -22, 49, -18)
    path = builders.seviri(tmp_path, T0, cloud_in(box), box=box, longitude=45.5)
    server.add(path, key=f"eumetsat/EO:EUM:DAT:MSG:HRSEVIRI-IODC/{path.name}")
    assert_same_as_the_original(fetch("meteosat", box, T0, T0).paths, Offer(box, path, path.name))


@pytest.mark.slow
def test_a_file_that_is_damaged_on_the_server_is_named_and_left_out(offers, server, tmp_path, caplog):
    whole = offers("gk2a").path
    (cut := tmp_path / whole.name).write_bytes(whole.read_bytes()[:100_000])
    server.add(cut)
    assert fetch("gk2a", YALU, T0, T0).missing == [T0]
    assert whole.name in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "sample", "name", "box"),
    [
        ("imerg-final", "imerg/*V07A.HDF5", "3B-HHR.MS.MRG.3IMERG.20250704-S060000-E062959.0360.V07B.HDF5",
         (-180, -90, -179, -89)),
        ("mergir", "mergir/*", "merg_2025070406_4km-pixel.nc4", (-65, -8, -60, -3)),
        ("goes-east", "goes-abi/*L1b*",
         "OR_ABI-L1b-RadF-M6C08_G19_s20251850600206_e20251850609514_c20251850609599.nc", (-91, 29, -89, 31)),
    ],
)  # fmt: skip
def test_real_files_survive_being_cut(source, sample, name, box, data, server):
    (path,) = data.glob(f"formats/{sample}")
    server.add(path, name)
    paths = fetch(source, box, T0, T0, channels=["wv063"]).paths
    ours, theirs = (next(iter(npm.open_scene(p, box).children.values())).to_dataset() for p in (paths, path))
    np.testing.assert_array_equal(ours.to_array().values, theirs.to_array().values)
    assert Grid.of(ours).same_as(Grid.of(theirs))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["mrms", "imerg-late", "meteosat"])
def test_listings_are_read_to_their_last_page(source, offers, server):
    offer, hours = offers(source), pd.date_range(T0, periods=2 * servers.PAGE + 1, freq="h")
    for hour in hours:
        name = offer.name.replace("-S06", f"-S{hour:%H}").replace("-0600", f"-{hour:%H}00")
        server.add(offer.path, name.replace("2025070406", f"{hour:%Y%m%d%H}"))
    fetched = fetch(source, offer.box, T0, hours[-1])
    assert (len(fetched.paths), fetched.missing) == (len(hours), [])


@pytest.mark.slow
def test_a_real_s3_server_is_listed_and_read_anonymously(offers, cache, monkeypatch):
    from moto.server import ThreadedMotoServer  # slow to import

    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        url = "http://{}:{}".format(*moto.get_host_and_port())
        servers.point_at(monkeypatch, url)
        for source in ("gk2a", "goes-east", "mrms"):
            offer = offers(source)
            home, public = servers.home_of(offer.name), {"x-amz-acl": "public-read"}
            requests.put(f"{url}/{home.partition('/')[0]}", headers=public).raise_for_status()
            for decoy in "012":
                requests.put(f"{url}/{home.replace(offer.name, decoy)}", b"x", headers=public)
            requests.put(f"{url}/{home}", offer.path.read_bytes(), headers=public).raise_for_status()
            fetched = fetch(source, offer.box, T0, T1)
            assert fetched.missing == [T1]
            assert_same_as_the_original(fetched.paths, offer)
    finally:
        moto.stop()


def test_buckets_get_no_credentials(offers, server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login user password private\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server.add(offers("mrms").path)
    assert fetch("mrms", TEXAS, T0, T0).paths
    assert {login for _, login in server.requests} == {None}


def test_the_proxy_variables_are_used(offers, server, monkeypatch):
    server.add(offers("mrms").path)
    monkeypatch.setenv("NOWCAST_S3_URL", servers.closed_port())
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.delenv("NO_PROXY", raising=False)
    assert fetch("mrms", TEXAS, T0, T0).paths


@pytest.mark.slow
def test_the_spare_satellite_is_used_where_it_stood_in(offers, server):
    offer = offers("goes-east")
    server.add(offer.path, offer.name.replace("G19", "G16"))
    assert npm.open_scene(fetch("goes-east", TEXAS, T0, T0).paths)["images"].attrs["source"] == "GOES-16"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "variable"),
    [("kma", "KMA_API_KEY"), ("imerg-late", "EARTHDATA_PASSWORD"), ("meteosat", "EUMETSAT_CONSUMER_SECRET")],
)
def test_an_absent_or_wrong_key_is_explained(source, variable, offers, server, monkeypatch):
    server.add(offers(source).path)
    monkeypatch.delenv(variable)
    with pytest.raises(MissingKeyError, match=variable):
        fetch(source, offers(source).box, T0, T0)
    assert not server.requests
    monkeypatch.setenv(variable, "mistyped")
    with pytest.raises(MissingKeyError, match="refused the key") as caught:
        fetch(source, offers(source).box, T0, T0)
    assert "mistyped" not in str(caught.value)


@pytest.mark.slow
def test_keys_come_from_where_the_usual_clients_keep_them(offers, server, tmp_path, monkeypatch):
    servers.point_at(monkeypatch, server.url, keys=False)
    (tmp_path / "credentials").write_text(f"user,{servers.SECRET}\r\n")
    (tmp_path / "netrc").write_text(f"machine urs.earthdata.nasa.gov login user password {servers.SECRET}\n")
    monkeypatch.setenv("EUMDAC_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    for source in ("meteosat", "imerg-late", "mergir"):
        if source == "mergir":
            (tmp_path / "netrc").unlink()
            monkeypatch.setenv("EARTHDATA_TOKEN", f" {servers.TOKEN}\n")
        server.add(offers(source).path)
        assert fetch(source, offers(source).box, T0, T0).paths


def test_a_token_does_not_follow_a_redirect_to_another_host():
    session = transfer._Session()
    response = requests.Response()
    response.request = requests.Request("GET", "http://127.0.0.1:1/a").prepare()
    onward = requests.Request("GET", "http://127.0.0.2:1/a", headers={"Authorization": "Bearer x"}).prepare()
    session.rebuild_auth(onward, response)
    assert "Authorization" not in onward.headers


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        (("gk2a", TEXAS, T0, T1), InputError, "cannot see"),
        (("mrms", YALU, T0, T1), InputError, "outside mrms"),
        (("gk2a", YALU, "2020-01-01", "2020-01-02"), InputError, "begins on 2023-02-16"),
        (("gk2a", YALU, T1, T0), InputError, "before it starts"),
        (("mergir", YALU, "2000-01-01", "2025-01-01"), LimitError, "slots"),
        (("gk2b", YALU, T0, T1), InputError, "Choose from auto, gk2a"),
        (("auto", (10, 75, 20, 80), T0, T1), InputError, "No satellite"),
    ],
)
def test_a_hopeless_request_is_refused_before_any_download(request_, error, message, server):
    with pytest.raises(error, match=message):
        fetch(*request_)
    assert not server.requests


@pytest.mark.parametrize(
    ("box", "when", "keys", "expected"),
    [
        (YALU, "2024-07-26", True, "gk2a"),
        (YALU, "2021-01-01", True, "himawari"),
        ((139, -12, 151, 0), "2024-03-18", True, "himawari"),
        (TEXAS, "2025-07-04", True, "goes-east"),
        ((-160, 18, -154, 23), "2025-07-04", True, "goes-west"),
        (NIGER, "2025-07-04", False, "meteosat"),
        ((43, -25, 50, -12), "2025-07-04", True, "meteosat-iodc"),
        ((43, -25, 50, -12), "2010-07-04", True, "meteosat"),
        ((80, 6, 84, 10), "2025-07-04", True, "gk2a"),  # Meteosat is nearer, but GK2A is good and free
        ((-19, 12, -15, 16), "2025-07-04", True, "meteosat"),  # GOES is free, but at 67 degrees
        ((-19, 12, -15, 16), "2025-07-04", False, "goes-east"),
    ],
)
def test_auto_picks_the_best_view_and_prefers_no_login(box, when, keys, expected, monkeypatch):
    servers.point_at(monkeypatch, servers.closed_port(), keys)
    assert find_source("auto", Box.parse(box), pd.Timestamp(when)).name == expected


@pytest.mark.slow
def test_a_folder_of_downloads_opens_as_a_scene(offers, server, cache, tmp_path):
    for source in ("gk2a", "imerg-late", "kma"):
        server.add(offers(source).path)
        fetch(source, YALU, T0, T0, folder=tmp_path / "mine")
    scene = npm.open_scene(tmp_path / "mine", YALU)
    assert isinstance(scene, xr.DataTree) and set(scene.children) == {"images", "imerg", "radar"}
    assert files_in(cache) == []
