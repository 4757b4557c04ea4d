"""Figures, the briefing, the animation and the copied examples."""

import io
import re

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

import npm
from npm.geo.grid import Box, Grid
from npm.totals import Place, totals_table
from workbench import figures
from workbench.display import scales
from workbench.report import write_report

ISSUED = "2030-07-15T12:00"


@pytest.fixture(scope="module")
def forecast(storms):
    return npm.forecast(storms, ISSUED, "advection")


def test_a_figure_puts_rain_where_it_is_and_shows_missing_unlike_dry(forecast):
    rain = np.zeros_like(forecast["rain"])
    rain[:, -10:, :20], rain[:, :10, -20:] = 10, np.nan
    figure = figures.forecast_figure(
        forecast.drop_vars("ir105").assign(rain=forecast["rain"].copy(data=rain))
    )
    figure.draw_without_rendering()
    box, picture = (
        figure.axes[0].bbox,
        np.asarray(Image.open(io.BytesIO(figure.png(figure.dpi))))[::-1, :, :3],
    )

    def colour(across, up):
        return "#{:02x}{:02x}{:02x}".format(
            *picture[int(box.y0 + up * box.height), int(box.x0 + across * box.width)]
        )

    assert [colour(0.1, 0.9), colour(0.9, 0.9), colour(0.1, 0.1)] == [
        scales.RAIN.colours[6],
        "#ffffff",
        "#ffffff",
    ]
    assert colour(0.9, 0.1) != "#ffffff"
    assert box.width / box.height == pytest.approx(67 / 45 * np.cos(np.radians(5.75)), rel=0.01)


@pytest.mark.parametrize(
    "draw", [figures.forecast_figure, figures.chance_figure, lambda f: figures.comparison_figure(f, None)]
)
def test_every_map_says_simulated_and_shows_the_limits(draw, forecast):
    figure = draw(forecast.assign_attrs(limits="Beware of $x^$ here."))
    words = " ".join(text.get_text() for text in figure.findobj(Text))
    assert "Simulated" in words and "Beware of $x^$ here." in words and "UTC" in words
    assert figure.png()


def test_the_briefing_holds_the_totals_and_keeps_a_users_text_as_text(storms, forecast, tmp_path):
    place, markup = Place.around("<b>Ours</b>", 63.05, -5.05, 150), "</script><script>alert(1)</script>"
    write_report(
        forecast.assign_attrs(limits=markup, model=markup), tmp_path / "page.html", storms, places=[place]
    )
    page = (tmp_path / "page.html").read_text()
    total = totals_table(forecast, [place])["rain_mm"].iloc[-1]
    assert total > 0.1 and f'<td class="total">{total:.1f}</td>' in page and "Simulated rain forecast" in page
    assert "&lt;b&gt;Ours" in page and markup not in page and "its error is unknown" in page
    assert not re.search(r'(src|href)="(?!data:)', re.sub(r"(?s)<script>.*?</script>", "", page))


def test_the_briefing_of_a_large_noisy_forecast_stays_under_15_mb(forecast, tmp_path):
    grid, random = Grid.covering(Box(60, -10, 70, 0), 0.0125), np.random.default_rng(0)
    large = forecast.drop_dims(["x", "y"]).assign_coords(grid.coords())
    for name, field in forecast.data_vars.items():
        noise = random.random((6, *grid.shape), "f4")
        large[name] = (field.dims, 30 * noise if "rain" in name else 190 + 110 * noise)
    write_report(large, tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 15e6
    assert "heaviest rain or coldest cloud of 2 by 2" in (tmp_path / "page.html").read_text()


def test_the_command_writes_a_briefing_and_an_animation_of_a_saved_forecast(nowcast, forecast, tmp_path):
    npm.save_forecast(forecast, tmp_path / "forecast.nc")
    for name in ("page.html", "loop.gif"):
        assert nowcast("report", "forecast.nc", "-o", name, cwd=tmp_path).returncode == 0
    assert "The wettest cell" in (tmp_path / "page.html").read_text()
    assert Image.open(tmp_path / "loop.gif").n_frames == 12
    assert "There is no case 'texas'" in nowcast("report", "texas", "-o", "page.html", cwd=tmp_path).stderr


def test_examples_never_overwrite_an_edited_file(nowcast, tmp_path):
    (tmp_path / "apps").mkdir()
    (tmp_path / "apps" / "explorer.py").write_text("mine")
    assert "Kept your" in nowcast("examples", tmp_path).stdout
    assert (tmp_path / "apps" / "explorer.py").read_text() == "mine"
    assert [len(list((tmp_path / kind).iterdir())) for kind in ("apps", "notebooks")] == [5, 7]
