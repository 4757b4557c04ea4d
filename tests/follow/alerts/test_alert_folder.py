"""When alerts go out, and what is in them. Each file is checked against the CAP 1.2 schema as it is read."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
import xmlschema
from cap_files import alerts_in, cap_schema
from incoming import HOUR, MINUTE, at

from npm.follow import AlertOptions, WarningLevel
from npm.follow.alerts.folder import AlertFolder
from npm.follow.alerts.message import Outlook
from npm.support.errors import InputError
from npm.totals import Place

TOWN = Place("Town", shapely.box(10, 0, 11, 1))
NO_ODDS = np.nan


@pytest.fixture
def review(tmp_path, clock):
    """Starts afresh on the folder, gives it one forecast a quarter of an hour late, and says what it sent."""

    def run(
        hour,
        chance,
        expected=20,
        places=(TOWN,),
        total=30,
        coverage=1,
        simulated=False,
        late=15 * MINUTE,
        **options,
    ):
        clock(at(hour) + late)
        folder = AlertFolder(tmp_path / "alerts", places, WarningLevel(total), AlertOptions(**options))
        folder.load()
        outlooks = [
            Outlook(place.name, total, chance, expected, coverage, at(hour), at(hour + 6)) for place in places
        ]
        sent = folder.review(outlooks, simulated)
        folder.write_listings()
        return " ".join(message.kind for message in sent) or "-"

    return run


def test_a_storm_that_comes_and_goes_gives_one_alert_its_updates_and_one_cancel(review, tmp_path):
    chances = [0.05, 0.295, 0.3, 0.4, 0.8, 0.85, 0.5, 0.2, 0.1, 0.05, 0]
    sent = [review(hour, chance) for hour, chance in enumerate(chances)]
    assert " ".join(sent) == "- - Alert - Update - Update Update Cancel - -"
    alerts = alerts_in(tmp_path / "alerts")
    named = [f"{alert['sender']},{alert['identifier']},{alert['sent']}" for alert in alerts]
    assert [alert["references"] for alert in alerts] == [
        " ".join(named[:count]) or None for count in range(5)
    ]
    assert len(set(named)) == 5 and {alert["status"] for alert in alerts} == {"Draft"}
    first = alerts[0]
    assert (first["sent"], first["expires"]) == ("2030-01-01T02:15:00-00:00", "2030-01-01T08:00:00-00:00")
    assert "Chance of 30 mm or more: 30%" in first["description"]
    assert [alert["certainty"] for alert in alerts] == [
        "Possible",
        "Likely",
        "Possible",
        "Possible",
        "Unlikely",
    ]
    assert review(12, 0.9) == "Alert" and alerts_in(tmp_path / "alerts")[-1]["references"] is None


def test_the_schema_can_fail(review, tmp_path):
    review(0, 0.9)
    (path,) = (tmp_path / "alerts").glob("*.xml")
    with pytest.raises(xmlschema.XMLSchemaValidationError):
        cap_schema().validate(path.read_text().replace("-00:00</sent>", "Z</sent>"))


def test_a_chance_that_hovers_is_only_renewed_before_it_would_expire(review):
    chances = np.random.default_rng(0).normal(0.3, 0.06, 72).round(3)
    chances[[0, 20]] = 0.31, 0.1  # one forecast far off
    sent = {step: review(step / 6, chance) for step, chance in enumerate(chances)}
    assert {step: kind for step, kind in sent.items() if kind != "-"} == {
        0: "Alert",
        23: "Update",
        46: "Update",
        69: "Update",
    }


def test_a_chance_that_settles_just_under_the_level_ends_after_one_period(review):
    assert (
        " ".join(review(hour, 0.25 if hour else 0.3) for hour in range(8)) == "Alert - - - Update - Cancel -"
    )


def test_the_same_forecast_again_or_an_older_one_sends_nothing(review):
    assert [review(1, 0.9), review(1, 0.9), review(0, 0), review(2, 0), review(2, 0), review(1, 0.9)] == [
        "Alert", "-", "-", "Cancel", "-", "-",
    ]  # fmt: skip


def test_a_forecast_that_is_corrected_is_followed_at_once(review):
    assert [review(1, 1), review(1, 0.5), review(1, 0.02)] == ["Alert", "Update", "Cancel"]


def test_missing_data_is_no_reason_to_cancel_and_a_warning_expires_by_itself(review, tmp_path):
    assert [review(0, 0.9), review(2, np.nan, np.nan), review(3, 0, coverage=0.4)] == ["Alert", "-", "-"]
    in_force = tmp_path / "alerts/in-force.geojson"
    assert json.loads(in_force.read_text())["features"][0]["properties"]["chance"] == 0.9
    assert review(7, 0) == "-" and json.loads(in_force.read_text())["features"] == []
    assert review(8, 0.9) == "Alert"


def test_a_forecast_whose_hours_have_passed_warns_nobody(review):
    assert review(0, 0.9, late=6 * HOUR) == "-"


def test_a_model_with_no_odds_warns_on_its_total(review, tmp_path):
    totals = [29, 30, 28, 50, 14]
    assert (
        " ".join(review(hour, NO_ODDS, total) for hour, total in enumerate(totals))
        == "- Alert - Update Cancel"
    )
    assert "more: n/a. Expected total: 30 mm" in alerts_in(tmp_path / "alerts")[0]["description"]


@pytest.mark.parametrize(
    "change",
    [{"total": 50}, {"places": [Place("Other", TOWN.shape)]}, {"sender": "met.example", "status": "Actual"}],
)
def test_new_settings_cancel_the_warnings_of_the_old_ones(change, review, tmp_path):
    review(0, 0.9)
    assert review(1, 0.9, **change) == "Cancel Alert" and review(2, 0.9, **change) == "-"
    (cancel,) = [alert for alert in alerts_in(tmp_path / "alerts") if alert["msgType"] == "Cancel"]
    assert (cancel["status"], cancel["sender"], cancel["areaDesc"]) == ("Draft", "npm-workbench", "Town")


def test_only_a_named_sender_of_real_weather_issues_actual_alerts(review, tmp_path):
    for options in ({"status": "Actual"}, {"status": "Test"}, {"sender": "Met Office"}, {"status": "Real"}):
        with pytest.raises(InputError):
            AlertOptions(**options)
    review(0, 0.9, sender="met.example", status="Actual", simulated=True)
    review(9, 0.9, sender="met.example", status="Actual")
    simulated, real = alerts_in(tmp_path / "alerts")
    assert (simulated["status"], real["status"]) == ("Exercise", "Actual") and "Simulated" in simulated[
        "note"
    ]


def test_hostile_names_stay_text_and_are_not_sent_twice(review, tmp_path):
    names = [
        "</areaDesc><x a='&amp;\">]]>",
        "../../x",
        "{place} {0.__class__}",
        "a\x00b\r\n\x1b\ud800",
        "서울, مصر 🌧",
        " ",
        "x" * 10**5,
        "x" * 10**5 + "y",
    ]
    places = [Place(name, TOWN.shape) for name in names]
    assert review(0, 0.9, places=places).split() == ["Alert"] * 8 and review(0, 0.9, places=places) == "-"
    assert review(1, 0, places=places).split() == ["Cancel"] * 8
    alerts = alerts_in(tmp_path / "alerts")
    assert {names[0], names[1], names[2], names[4]} < {alert["areaDesc"] for alert in alerts}
    assert len(alerts) == 16 and max(alert.path.stat().st_size for alert in alerts) < 5000
    assert len(ElementTree.parse(tmp_path / "alerts/feed.atom").findall("{*}entry")) == 16


def jagged(points):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    radii = 1 + 0.2 * np.sin(40 * angles) + np.random.default_rng(0).uniform(0, 0.002, points)
    return shapely.Polygon(np.column_stack([30 + radii * np.cos(angles), radii * np.sin(angles)]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "shape",
    [
        shapely.box(10, 0, 12, 1).difference(shapely.box(10.4, 0.4, 10.6, 0.6)),
        shapely.box(179, -18, 181, -16),
        shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]),
        shapely.box(5, 5, 5.00001, 5.00001),
        jagged(20_000),
        shapely.MultiPolygon(
            [
                shapely.box(x, y, x + 0.02, y + 0.02)
                for x in np.arange(0, 3, 0.1)
                for y in np.arange(0, 3, 0.1)
            ]
        ),
    ],
    ids=["a hole", "across 180", "crossing itself", "a metre wide", "a long coast", "900 islands"],
)
def test_polygons_are_closed_simple_small_and_cover_their_place(shape, review, tmp_path):
    review(0, 0.9, places=[Place("Here", shape)])
    (alert,) = alerts_in(tmp_path / "alerts")
    rings = [
        np.array([pair.split(",") for pair in text.split()], float)[:, ::-1]
        for text in alert.every("polygon")
    ]
    assert all(len(ring) >= 4 and (ring[0] == ring[-1]).all() and abs(ring).max() <= 180 for ring in rings)
    polygons = [shapely.Polygon(ring + np.array([360 * (ring[0, 0] < -170), 0])) for ring in rings]
    assert all(polygon.is_valid for polygon in polygons) and alert.path.stat().st_size < 100_000
    covered = shapely.union_all(polygons)
    assert shapely.make_valid(shape).difference(covered.buffer(1e-4)).is_empty
    assert covered.area < 1.3 * shape.convex_hull.area + 1e-4


def test_a_point_is_a_circle_and_the_feed_links_to_each_file(review, tmp_path):
    review(0, 0.9, places=[Place.around("Gauge", 181.5, -17)], address="https://met.example/rain/")
    (alert,) = alerts_in(tmp_path / "alerts")
    assert alert["circle"] == "-17.0000,-178.5000 0"
    (entry,) = ElementTree.parse(tmp_path / "alerts/feed.atom").findall("{*}entry")
    assert entry.findtext("{*}title") == "[Draft] Heavy rain possible: Gauge"
    assert entry.find("{*}link").get("href") == f"https://met.example/rain/alerts/{alert.path.name}"


KOREAN = """\
language: ko-KR
time_zone: Asia/Seoul
event: 호우
headline: "{place} 호우 가능성 {chance}"
description: "{end:%m월 %d일 %H시}까지 {hours}시간 동안 {total_mm} mm 이상"
cancel_headline: "{place} 해제"
cancel_description: 해제되었습니다
"""


def test_templates_give_each_language_in_its_local_time(review, tmp_path):
    (tmp_path / "ko.yaml").write_text(KOREAN, "utf-8")
    (tmp_path / "en.yaml").write_text("time_zone: America/Sao_Paulo\ninstruction: Keep away from rivers.\n")
    review(12, 0.555, templates=[tmp_path / "ko.yaml", tmp_path / "en.yaml"])
    (alert,) = alerts_in(tmp_path / "alerts")
    assert alert.every("language") == ["ko-KR", "en"] and alert["headline"] == "Town 호우 가능성 55.5%"
    korean, english = alert.every("description")
    assert korean == "01월 02일 03시까지 6시간 동안 30 mm 이상" and "to 2030-01-01 15:00 UTC-03." in english
    assert alert.every("instruction") == ["Keep away from rivers."] and len(alert.every("polygon")) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("headline: Rain in {town}", r"headline cannot be filled in \('town'\)\. It may use \{place\}"),
        ("headline: {place}", "quotes"),
        ("time_zone: KST", "time_zone"),
        ("language: no\nevent: Kraftig regn", "in the language no, give headline"),
        ("haedline: Rain", "no such setting"),
    ],
)
def test_a_slip_in_a_template_is_refused_at_the_start(text, cause, review, tmp_path):
    (tmp_path / "words.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        review(0, 0, templates=[tmp_path / "words.yaml"])
