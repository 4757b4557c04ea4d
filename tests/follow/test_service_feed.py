"""Following a service on loopback."""

import os

import numpy as np
import pytest
import servers
from echo_of_runs import EchoOfRuns
from incoming import BBOX, HOUR, MINUTE, NOON, Echo, said, updated
from valley import Warns
from weather_runs import write_gfs_run

from npm.follow import Follower, ServiceFeed, service_feed
from npm.geo.grid import Box, Grid
from npm.nowcasters.protocol import Needs
from npm.support.errors import InputError, MissingKeyError

pytestmark = pytest.mark.usefixtures("clock")


@pytest.mark.slow
def test_a_service_gives_its_newest_complete_slot_and_nothing_is_downloaded_twice(services, korea):
    class Vapour(Warns):
        needs = Needs(channels=("ir105", "wv063"), frames=2, required=2)

    slots = [NOON + minutes * MINUTE for minutes in (-60, -50, 0, 10, 20)]
    korea.publish(services, *slots)
    korea.publish(services, *slots[:3], slots[4], channel="wv063")
    follower = Follower(ServiceFeed("auto", BBOX), Vapour())
    assert updated(follower) == NOON, follower.fault  # 12:10 lacks a channel, and 12:20 lacks 11:20
    korea.publish(services, slots[3], channel="wv063")
    assert updated(follower) == updated(follower) == NOON + 10 * MINUTE
    assert len(services.sent) == len(set(services.sent)) and len({name for name, _, _ in services.sent}) == 8


@pytest.mark.slow
def test_an_outage_or_a_damaged_file_keeps_the_last_good_forecast(services, korea, clock, tmp_path):
    follower = Follower(ServiceFeed("gk2a", BBOX), Warns())
    assert updated(follower) is None and "no complete set of images" in follower.fault.message
    korea.publish(services, NOON)
    assert updated(follower) == NOON
    services.fail(".", *[503] * 100)
    follower.update()
    clock(NOON + 30 * MINUTE)
    assert updated(follower) == NOON
    assert "failing since 12:25 UTC. This is the last good forecast" in said(follower)
    services.fail(".")
    (tmp_path / "damaged").write_bytes(korea.image().read_bytes()[:5000])
    services.add(tmp_path / "damaged", "gk2a_ami_le1b_ir105_fd020ge_202407261220.nc")
    korea.publish(services, NOON + 10 * MINUTE)
    assert updated(follower) == NOON + 10 * MINUTE and "12:20 UTC are listed, but" in said(follower)
    korea.publish(services, NOON + 20 * MINUTE)
    clock(NOON + 36 * MINUTE)
    assert updated(follower) == NOON + 20 * MINUTE and "Current" in said(follower)


@pytest.mark.slow
def test_gfs_is_downloaded_for_a_model_that_takes_it_and_its_outage_stops_nothing(
    services, korea, clock, tmp_path
):
    def rain():
        return follower.bulletin.forecast["rain"][0].mean().item()

    def publish_run(hours_ago, rate):
        grid = Grid.covering(Box.parse(BBOX).widened(2), 1.0)
        write_gfs_run(
            tmp_path / "bucket", NOON - hours_ago * HOUR, np.full((15, *grid.shape), rate), grid, services
        )

    follower = Follower(ServiceFeed("gk2a", BBOX, "none"), EchoOfRuns())
    korea.publish(services, NOON)
    services.fail("noaa-gfs", *[503] * 100)
    assert updated(follower) == NOON and "GFS could not be had" in said(follower), follower.fault
    assert "from the images alone" in said(follower)
    services.fail("noaa-gfs")
    for minutes, hours_ago, rate, used in ((40, 12, 1, 1), (50, 6, 2, 2), (60, 0, 3, 2)):
        publish_run(hours_ago, rate)
        clock(NOON + minutes * MINUTE)
        assert updated(follower) == NOON and rain() == pytest.approx(used, abs=0.01)
    assert "GFS" not in said(follower) and len(list(follower.folder.glob("gfs/**/*.grib2"))) == 30
    clock(NOON + 48 * HOUR)
    follower.update()
    assert not list(follower.folder.glob("gfs/**/*.grib2"))


@pytest.mark.slow
def test_only_the_files_that_are_still_needed_stay_on_disk(services, korea, clock):
    follower = Follower(ServiceFeed("gk2a", BBOX, "none"), Warns())
    abandoned = follower.folder.with_name("area-old")
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    for slot in (NOON, NOON + 2 * HOUR, NOON + 25 * HOUR, NOON + 25 * HOUR + 10 * MINUTE):
        korea.publish(services, slot)
        clock(slot + 15 * MINUTE)
        assert updated(follower) == updated(follower) == slot
    assert len(list(follower.folder.glob("last-*.nc"))) == 1
    kept = sorted(path.name for path in follower.folder.glob("*/**/*.nc"))
    assert kept == [
        "20240726T140000-0.nc",
        "20240727T130000-0.nc",
        "gk2a_ami_le1b_ir105_fd020ge_202407271300.nc",
        "gk2a_ami_le1b_ir105_fd020ge_202407271310.nc",
    ]
    Follower(follower.feed, "gpi")
    assert follower.folder.exists() and not abandoned.exists()


@pytest.mark.slow
def test_radar_is_downloaded_as_past_rain_and_an_optional_one_that_fails_stops_nothing(
    services, korea, clock
):
    korea.publish(services, NOON)
    korea.publish_radar(services, NOON)
    follower = Follower(ServiceFeed("gk2a", BBOX, "kma"), Echo())
    assert updated(follower) == NOON, follower.fault
    assert follower.bulletin.forecast["rain"].max() == pytest.approx(12, rel=0.1)
    korea.publish(services, NOON + 10 * MINUTE)
    services.fail("rdr_cmp", *[503] * 100)
    assert updated(follower) == NOON + 10 * MINUTE, follower.fault


def test_a_feed_that_cannot_work_is_refused_at_once(monkeypatch, nowcast_here, tmp_path):
    servers.point_at(monkeypatch, servers.closed_port(), keys=False)
    with pytest.raises(MissingKeyError, match="EUMETSAT"):
        nowcast_here("serve", "--source", "auto", "--bbox", "5,5,15,15")
    with pytest.raises(InputError, match="either files and folders, or --source"):
        nowcast_here("serve", tmp_path, "--source", "auto")
    with pytest.raises(InputError, match="A forecast needs images"):
        ServiceFeed("kma", BBOX)
    with pytest.raises(InputError, match="The truth is observed rain"):
        ServiceFeed("auto", BBOX, "himawari")


@pytest.mark.slow
def test_a_lost_frame_has_a_stand_in_until_it_comes(services, korea):
    class Bridging(Warns):
        needs = Needs(frames=3, required=1, bridges=2)

    korea.publish(services, *(NOON - minutes * MINUTE for minutes in (120, 90, 40, 0)))
    follower = Follower(ServiceFeed("gk2a", BBOX), Bridging())
    assert updated(follower) == NOON
    assert "11:00 UTC was missing" in said(follower) and "from the image at 2024-07-26 11:20" in said(
        follower
    )
    assert not any("1030.nc" in name for name, _, _ in services.sent)
    korea.publish(services, NOON - HOUR)
    assert updated(follower) == NOON and not follower.status.notes


@pytest.mark.slow
def test_radar_that_is_published_after_its_image_gives_a_new_forecast(services, korea):
    korea.publish(services, NOON)
    follower = Follower(ServiceFeed("gk2a", BBOX, "kma"), Echo())
    assert updated(follower) == NOON and follower.bulletin.forecast["rain"].isnull().all()
    korea.publish_radar(services, NOON)
    assert updated(follower) == NOON and follower.bulletin.forecast["rain"].max() > 10


def test_a_service_that_asks_for_ten_minutes_is_left_alone_and_the_status_says_so(services, korea, clock):
    korea.publish(services, NOON)
    follower = Follower(ServiceFeed("gk2a", BBOX), Warns())
    follower.update()
    services.fail(".", (503, b"", {"Retry-After": 600}))
    follower.update()
    services.requests.clear()
    assert updated(follower) == NOON and follower.status.condition == "failing" and not services.requests
    assert "a wait of 10 minutes (HTTP 503). The next try is at 2024-07-26 12:35 UTC" in said(follower)
    clock(NOON + 35 * MINUTE)
    assert updated(follower) == NOON and follower.status.condition == "current"


def test_a_reply_that_trickles_ends_the_look_with_a_fault(services, monkeypatch):
    monkeypatch.setattr(service_feed, "PATIENCE_SECONDS", 0.2)
    services.fail(".", "slow body", "slow body")
    follower = Follower(ServiceFeed("gk2a", BBOX), Warns())
    assert updated(follower) is None and "in 1 try (the reply came too slowly)" in said(follower)


@pytest.mark.slow
def test_a_model_that_learns_from_the_last_day_gets_the_hours_that_have_rain(
    services, korea, clock, tmp_path
):
    needs, feed = Needs(frames=1, required=1, history_hours=24), ServiceFeed("gk2a", BBOX, "kma")

    def hours_of(child):
        feed.forget(needs, NOON, tmp_path)
        scene = next(feed.candidates(needs, 6, tmp_path)).scene
        return ((scene[child].indexes["time"] - NOON) / HOUR).tolist()

    korea.publish(services, *(NOON - hours * HOUR for hours in (30, 21, 20, 19, 6, 5, 0)))
    korea.publish_radar(services, NOON - 20 * HOUR)
    assert hours_of("images") == [-21, -20, 0]
    korea.publish_radar(services, NOON - 5 * HOUR)
    clock(NOON + 30 * MINUTE)
    assert hours_of("images") == [-21, -20, -6, -5, 0] and hours_of("radar") == [-20, -5]
    assert len(services.sent) == len(set(services.sent))
