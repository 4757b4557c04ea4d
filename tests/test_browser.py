"""The pages in Chromium. Every tab is also checked for script errors and for requests that leave loopback."""

import re
import shutil
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from browsing import NOWCAST, Tab, chromium, running
from floods import publish
from playwright.sync_api import expect
from servers import serving

import npm
from npm.totals import forecast_totals
from workbench.cases import load_case, open_case
from workbench.report import write_report

ROOT = Path(__file__).parents[1]
SIMULATED = "case=simulated&model=advection"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def provider():
    with pytest.MonkeyPatch.context() as patch, serving(patch, keys=False) as server:
        yield server


@pytest.fixture(scope="module")
def site(provider, tmp_path_factory):
    with running(
        *NOWCAST, "serve", env={"NOWCAST_DATA": "", "NOWCAST_CACHE": str(tmp_path_factory.mktemp("site"))}
    ) as service:
        yield service
        assert "Traceback" not in service.log, service.log


@pytest.fixture
def visit(browser):
    tabs = []

    def open_tab(url):
        tabs.append(Tab(browser, url))
        return tabs[-1]

    yield open_tab
    for tab in tabs:
        tab.page.close()
        assert tab.faults == []


@pytest.fixture(scope="module")
def flood():
    case = load_case("simulated")
    scene = open_case(case)
    return scene, npm.forecast(scene, case.issue_time, "advection")


def scrub(tab, key="ArrowRight"):
    before = tab.pixels()
    tab.page.keyboard.press(key)
    tab.until(
        lambda: all(old != new for old, new in zip(before, tab.pixels(), strict=True)), "every map to change"
    )


def test_with_no_data_the_front_page_is_the_explorer_on_labelled_simulated_storms(visit, site):
    tab = visit(site.url).settle()
    expect(tab.page.get_by_text("Simulated weather, not a real event.")).to_be_visible()
    assert len(tab.pixels()) == 3
    assert tab.fits()
    wide, high = tab.maps("(v) => [v.frame.bbox.width, v.frame.bbox.height]")[0]
    assert wide / high == pytest.approx(16 / 11 * np.cos(np.radians(5.5)), rel=0.01)


def test_the_timeline_steps_scrubs_and_plays(visit, site):
    tab = visit(f"{site.url}/explorer?{SIMULATED}&maps=ir,rain").settle()
    label = tab.page.locator(".bk-slider-value")
    scrub(tab)
    expect(label).to_have_text("Forecast +4 h · 2030-07-15 16:00 UTC · 15 Jul 20:00 local, UTC+04:00")
    before, track = tab.pixels(), tab.page.locator(".noUi-base").bounding_box()
    tab.page.locator(".noUi-handle").hover()
    tab.page.mouse.down()
    tab.page.mouse.move(track["x"], track["y"], steps=4)
    tab.page.mouse.up()
    expect(label).to_contain_text("Observed \N{MINUS SIGN}5 h")
    tab.until(lambda: tab.pixels() != before, "the first frame")
    expect(tab.page).to_have_url(re.compile("lead=-5"))
    tab.page.get_by_role("button", name="Play").click()
    expect(label).to_contain_text("Forecast")
    tab.page.get_by_role("button", name="Pause").click()
    expect(tab.page.get_by_role("button", name="Play")).to_be_visible()


def test_a_click_and_the_pointer_give_the_values_in_the_data(visit, site, flood):
    scene, forecast = flood
    tab = visit(f"{site.url}/explorer?{SIMULATED}&maps=rain&zoom=63,67,-5.5,-2.75").settle()
    here = {"x": 64.65, "y": -3.95}
    rate, total = forecast["rain"].sel(here).values[2], forecast_totals(forecast).sel(here).values[-1]
    fell = np.trapezoid(
        scene["imerg"]["rain"].sel(here).sel(time=slice("2030-07-15T12:00", "2030-07-15T18:00")), dx=0.5
    )
    assert rate > 1
    tab.page.mouse.move(*tab.spot(**here), steps=3)
    tooltip = tab.page.locator(".bk-tooltip-content")
    expect(tooltip).to_contain_text(re.compile(r"3\.9\d°S 64\.6\d°E"))
    assert float(tooltip.inner_text().split()[0]) == pytest.approx(rate, rel=0.06)
    tab.page.mouse.click(*tab.spot(**here))
    expect(tab.page.locator(".point")).to_contain_text("3.95°S 64.65°E")
    assert tab.page.locator(".point b").all_inner_texts()[:2] == [f"{total:.1f} mm", f"{fell:.1f} mm"]


def test_a_link_reopens_the_view_and_other_tabs_stay_as_they_were(visit, site):
    first, other = (visit(f"{site.url}/explorer?{SIMULATED}").settle() for _ in range(2))
    untouched = other.pixels()
    first.page.get_by_label("Issue time").select_option(label="2030-07-15 09:00 UTC")
    expect(first.page.get_by_text("Issued 2030-07-15 09:00 UTC")).to_be_visible()
    scrub(first.settle())
    first.page.mouse.move(*first.spot(64, -4))
    first.page.mouse.wheel(0, -300)
    expect(first.page).to_have_url(re.compile("lead=4.*time=2030-07-15T09:00.*zoom="))
    spans = "(v) => [v.model.x_range.start, v.model.x_range.end]"
    assert first.maps(spans)[0] == first.maps(spans)[2] != [58, 74]
    again = visit(first.page.url).settle()
    expect(again.page.locator(".bk-slider-value")).to_contain_text("+4 h · 2030-07-15 13:00 UTC")
    assert again.maps(spans)[0] == pytest.approx(first.maps(spans)[0], abs=1e-3)
    again.page.get_by_role("button", name="Whole map").click()
    again.until(
        lambda: again.maps(spans)[1] == pytest.approx([58, 74]) and "zoom" not in again.page.url,
        "the whole map",
    )
    assert other.pixels() == untouched
    expect(other.page.get_by_label("Issue time")).to_have_value(re.compile("12:00"))


def test_the_downloads_are_the_forecast_and_a_figure(visit, site, flood):
    tab = visit(f"{site.url}/explorer?{SIMULATED}").settle()
    saved = {}
    for name in ("NetCDF", "Figure"):
        with tab.page.expect_download() as download:
            tab.page.get_by_role("button", name=name).click()
        saved[name] = download.value.path()
    np.testing.assert_allclose(npm.open_forecast(saved["NetCDF"])["rain"], flood[1]["rain"], atol=1e-3)
    assert saved["Figure"].read_bytes().startswith(b"\x89PNG")


def test_an_error_takes_the_place_of_the_maps_until_it_is_put_right(visit, site):
    tab = visit(f"{site.url}/explorer?{SIMULATED}").settle()
    tab.page.get_by_label("Case").select_option(label="Yalu River flood, July 2024")
    expect(tab.page.get_by_role("alert").first).to_contain_text("nowcast fetch north-korea-2024")
    assert tab.settle().pixels() == []
    tab.page.get_by_label("Case").select_option(label="A fictional flood (simulated)")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    assert len(tab.settle().pixels()) == 3


def test_a_link_cannot_name_a_path_or_carry_markup(visit, site):
    tab = visit(f"{site.url}/explorer?case={ROOT}/workbench/cases/shipped/simulated.yaml").settle()
    expect(tab.page.get_by_role("alert").first).to_contain_text("There is no case")
    tab = visit(f"{site.url}/explorer?model=<i id=ours>x</i>").settle()
    expect(tab.page.get_by_role("alert").first).to_contain_text("There is no model '<i id=ours>x</i>'")
    expect(tab.page.locator("#ours")).to_have_count(0)


def test_compare_shows_both_truths_the_radar_edge_and_the_rivals(visit, site):
    tab = visit(f"{site.url}/compare?{SIMULATED}").settle()
    titles = ["Forecast by advection", "IMERG-like truth", "Radar", "Outcome at 1 mm/h"]
    expect(tab.page.locator(".title b")).to_have_text(titles)
    assert tab.maps("(v) => v.model.renderers.some((r) => r.data_source.name == 'coverage edge')")[2]
    expect(tab.page.locator("tbody tr")).to_have_count(3)
    assert tab.fits()
    scrub(tab)
    tab.page.get_by_label("Second model").select_option("gpi")
    expect(tab.page.locator(".title b").nth(1)).to_have_text("Forecast by gpi")
    expect(tab.page.locator("tbody tr")).to_have_count(4)


def test_the_day_swap_opens_on_the_demo_and_a_new_date_changes_only_its_own_maps(visit, site):
    tab = visit(f"{site.url}/day_swap").settle()
    expect(tab.page.get_by_text("seasonal-demo was trained on simulated years")).to_be_visible()
    assert tab.fits()
    before = tab.pixels()
    assert before[4] != before[5]
    tab.page.locator("input.bk-input:visible").last.click()
    tab.page.locator(".flatpickr-calendar.open").get_by_label("January 31, 2031").click()
    expect(tab.page.get_by_text("31 Jan · 12:00 UTC").first).to_be_visible()
    after = tab.settle().pixels()
    assert [after[index] == before[index] for index in (0, 1, 3, 4, 5, 7)] == [True, False, True] * 2
    tab.page.get_by_role("button", name="Chosen case").click()
    expect(tab.page.get_by_text("is no seasonal effect")).to_be_visible()
    expect(tab.settle().page.get_by_text("model npm")).to_be_visible()


def test_skill_draws_the_shipped_scores(visit, site):
    tab = visit(f"{site.url}/skill").settle()
    expect(tab.page.locator(".chart-title")).to_have_count(4)
    assert tab.fits()
    tab.page.get_by_role("button", name="8", exact=True).click()
    expect(tab.page.get_by_text("CSI at 8 mm/h, by lead")).to_be_visible()


def test_the_gallery_fetches_a_case_and_then_opens_it(visit, site, provider, tmp_path):
    tab = visit(f"{site.url}/cases").settle()
    expect(tab.page.locator("img.picture")).to_have_count(6)
    assert tab.fits()
    texas, fetch = tab.page.locator(".status").last, tab.page.get_by_role("button", name="Fetch").last
    fetch.click()
    expect(texas).to_contain_text("Not on disk. goes-east has no file")
    publish(provider, tmp_path, "texas-2025", truth=False)
    fetch.click()
    expect(texas).to_contain_text("On disk. Truth from mrms is absent.")
    tab.page.get_by_role("link", name="Compare").last.click()
    expect(tab.page.get_by_text("Radar is absent for this case")).to_be_visible()
    expect(tab.page.get_by_text("No scores")).to_be_visible()


def test_panel_serve_runs_every_app_from_the_copied_examples(visit, provider, nowcast, tmp_path):
    assert nowcast("examples", tmp_path).returncode == 0
    apps = sorted((tmp_path / "apps").glob("*.py"))
    with running(
        sys.executable,
        "-m",
        "panel",
        "serve",
        *apps,
        "--address",
        "127.0.0.1",
        env={"NOWCAST_DATA": "", "BOKEH_ALLOW_WS_ORIGIN": "127.0.0.1:*"},
    ) as service:
        tab = visit(f"{service.url}/explorer?{SIMULATED}").settle()
        scrub(tab)
        for name in ("Compare", "Day swap", "Skill", "Cases"):
            tab.page.locator("nav").get_by_role("link", name=name).click()
            expect(tab.page).to_have_title(f"{name} · NPM Workbench")
            expect(tab.settle().page.get_by_role("alert")).to_have_count(0)
        tab.page.goto("about:blank")


def test_the_demo_serves_the_real_case(visit, data, provider, tmp_path):
    with running(*NOWCAST, "demo", "--output", tmp_path, env={"NOWCAST_DATA": str(data)}) as service:
        tab = visit(service.url).settle()
        expect(tab.page.get_by_text("Issued 2016-08-04 17:00 UTC")).to_be_visible()
        assert tab.fits()
        scrub(tab)
        tab.page.goto("about:blank")
    assert npm.open_forecast(tmp_path / "forecast.nc").attrs["simulated"] == 0


def test_the_briefing_scrubs_from_a_file(visit, flood, tmp_path):
    write_report(flood[1], tmp_path / "briefing.html", flood[0], load_case("simulated"))
    tab = visit((tmp_path / "briefing.html").as_uri())
    tab.painted(5)
    scrub(tab)


def test_the_explorer_is_live_in_jupyterlab_with_no_network(visit, provider, tmp_path):
    cells = [
        "from workbench import notebook\nfrom workbench.state import State\nlive = notebook.Live(True)",
        "live.page('Explorer', State(case='simulated', model='advection'))",
    ]
    book = nbformat.read(shutil.copy(ROOT / "notebooks" / "quickstart.ipynb", tmp_path), 4)
    book.cells = list(map(nbformat.v4.new_code_cell, cells))
    nbformat.write(book, tmp_path / "live.ipynb")
    homes = {
        f"JUPYTER{name}_DIR": str(tmp_path / name)
        for name in ("_CONFIG", "_DATA", "_RUNTIME", "LAB_WORKSPACES")
    }
    options = [
        *(
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            "--IdentityProvider.token=test",
            "--expose-app-in-browser",
        ),
        *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    with running(sys.executable, "-m", "jupyterlab", *options, env=homes, cwd=tmp_path) as lab:
        tab = visit(f"{lab.url}/lab/tree/live.ipynb?token=test")
        tab.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        tab.page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        tab.painted(3)
        tab.page.locator(".noUi-handle").focus()
        scrub(tab)
        tab.page.get_by_label("Model").select_option("gpi")
        expect(tab.page.get_by_text("model gpi")).to_be_visible()
        tab.painted(3)
        tab.page.locator(".title").first.evaluate("(title) => title.scrollIntoView()")
        tab.page.mouse.click(*tab.spot(66, -6))
        expect(tab.page.locator(".point")).to_contain_text("This cell")
        tab.page.goto("about:blank")
