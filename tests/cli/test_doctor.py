"""`nowcast doctor`. Every service is a server on loopback, or a closed port there."""

import sys

import builders
import pytest
import servers
from incoming import HOUR, NOON
from typer.testing import CliRunner

from workbench import doctor
from workbench.cli import app

pytestmark = pytest.mark.usefixtures("clock", "no_services")


def run_doctor(*arguments):
    """The exit status, and by subject each line's verdict and text."""
    result = CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)
    assert servers.SECRET not in result.output and servers.TOKEN not in result.output
    lines = {line[5:22].strip(): (line[:5].strip(), line[23:]) for line in result.stdout.splitlines()}
    return result.exit_code, lines


@pytest.mark.slow
def test_a_sound_install_passes_offline_and_absent_keys_are_no_failure(services, monkeypatch):
    monkeypatch.delenv("KMA_API_KEY")
    status, lines = run_doctor("--offline")
    assert status == 0 and not services.requests
    assert {lines[name][0] for name in ("install", "forecast", "dashboards", "cache", "EUMETSAT key")} == {
        "ok"
    }
    assert lines["KMA key"][0] == "skip" and "set KMA_API_KEY" in lines["KMA key"][1]


def test_a_fault_of_the_machine_has_its_own_line_and_its_next_step(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "_forecast", lambda: {}[servers.SECRET])
    monkeypatch.setattr(doctor, "_gpu", lambda: "")
    monkeypatch.setitem(sys.modules, "workbench.views", None)
    monkeypatch.setitem(sys.modules, "satpy", None)
    monkeypatch.setenv("KMA_API_KEY", f"{servers.SECRET}\N{ZERO WIDTH SPACE}")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "cache").touch()
    status, lines = run_doctor("--offline")
    assert status == 1 and lines["forecast"] == ("FAIL", "It failed with KeyError. Please report this line.")
    assert lines["dashboards"][0] == "FAIL" and "pip install" in lines["dashboards"][1]
    assert lines["satellites extra"][0] == "skip" and '".[satellites]"' in lines["satellites extra"][1]
    assert lines["cache"][0] == "FAIL" and lines["cache"][1].startswith("Cannot write ~/cache")
    assert lines["KMA key"][0] == "FAIL" and "stray characters" in lines["KMA key"][1]


@pytest.mark.slow
def test_each_service_is_listed_fetched_and_read_and_nothing_is_kept(services, korea, tmp_path):
    korea.publish(services, NOON - HOUR)
    korea.publish_radar(services, NOON - HOUR)
    rain = builders.storm(5.5, 12.5, clear=0, core=9)
    services.add(builders.imerg(tmp_path, NOON - 5 * HOUR, rain, run="early", box=(4, 11, 7, 14)))
    status, lines = run_doctor("gk2a", "kma", "imerg-early", "--seconds", "300")
    assert status == 0 and [verdict for verdict, _ in lines.values()] == ["ok"] * 3
    assert "of 2024-07-26 11:00 UTC, which is 85 minutes old" in lines["gk2a"][1]
    assert not list(tmp_path.glob("cache/downloads/*/*/*/*"))


@pytest.mark.slow
def test_the_corpus_is_tried_with_one_real_file(services, native):
    for path in native.glob("3B*"):
        services.add(path, key=f"p/{path.name}")
    assert run_doctor("corpus") == (0, {"corpus": ("ok", "Read one file, whose checksum is right.")})
    assert len(services.sent) == 1


def test_with_no_network_every_service_says_so_or_asks_for_its_key():
    findings = {finding.subject: finding for finding in doctor.check_services(None, 60)}
    with_keys = {"meteosat", "meteosat-iodc", "imerg-early", "imerg-late", "imerg-final", "mergir", "kma"}
    assert len(findings) == 15
    for name, (verdict, _, text) in findings.items():
        expected = (
            ("skip", "It needs a key. Register") if name in with_keys else ("FAIL", "Cannot reach 127.0.0.1")
        )
        assert (verdict, text[: len(expected[1])]) == expected


@pytest.mark.parametrize(
    ("name", "pattern", "fault", "said"),
    [
        ("meteosat", "entry", (403, {"exceptionText": "GeneralLicense required"}), "activeTab=data-licenses"),
        ("meteosat", "token", 401, "refused the key"),
        ("kma", "authKey", "page", "an error page"),
        ("gk2a", "list-type", (503, b"", {"Retry-After": 600}), "a wait of 10 minutes"),
        ("mrms", "list-type", None, "no file that can be read from the 6 hours up to 2024-07-26 12:00"),
    ],
)
def test_a_refusal_is_one_line_with_no_secret(name, pattern, fault, said, services, tmp_path):
    (tmp_path / "stub").touch()
    services.add(tmp_path / "stub", "MSG4-SEVI-MSG15-0100-NA-20240726121243.846000000Z-NA.nat")
    services.fail(pattern, *[fault] * 50)
    status, lines = run_doctor(name)
    assert status == 1 and list(lines) == [name] and said in lines[name][1]


def test_a_service_that_is_slow_but_alive_meets_the_deadline(services):
    services.latency = 0.15
    (finding,) = doctor.check_services(["himawari"], 0.5)
    assert finding.verdict == "FAIL" and ("after 0.5 s" in finding.text or "Timeout" in finding.text)
