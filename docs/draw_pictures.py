"""Redraw the pictures of the shipped models: docs/images/ and the Cases page's thumbnails.

The three comparison-*.png are left: `nowcast study` draws them.
It needs Chromium and the two real cases, which it fetches unless NOWCAST_DATA holds them.

python docs/draw_pictures.py
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image

from npm.nowcasters.registry import SHIPPED as MODELS
from npm.verification.files import open_scores
from workbench import figures
from workbench.cases import SHIPPED, load_case
from workbench.cases.case import PICTURES_FOLDER
from workbench.figures.thumbnails import save_thumbnail
from workbench.report import write_report
from workbench.study import CaseStudy

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browsing import NOWCAST, Tab, chromium, running

IMAGES = Path(__file__).with_name("images")
PAGES = {
    "explorer": "explorer",
    "compare": "compare?second=advection",
    "compare-radar": "compare?case=simulated",
    "day-swap": "day_swap",
    "skill-page": "skill",
    "cases": "cases",
}


def save_small(png, path):
    """256 colours take a third of the room."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8, dither=Image.Dither.NONE).save(
        path, optimize=True
    )


def main():
    for case in map(load_case, SHIPPED):
        path = PICTURES_FOLDER / f"{case.name}.png"
        save_thumbnail(
            case, path, CaseStudy(case).forecast if case.simulated or case.sources.originals else None
        )
        save_small(path.read_bytes(), path)
    study = CaseStudy("west-africa-2016")
    save_small(
        figures.forecast_figure(study.forecast, study.scene, study.case).png(), IMAGES / "forecast.png"
    )
    save_small(figures.replay_figure(study.replay).png(80), IMAGES / "replay.png")
    scores = open_scores(MODELS["npm"] / "scores.nc")
    save_small(figures.lead_figure(scores).png(), IMAGES / "skill.png")
    with chromium() as browser, running(*NOWCAST, "serve") as server, tempfile.TemporaryDirectory() as folder:
        for name, route in PAGES.items():
            tab = Tab(browser, f"{server.url}/{route}").settle()
            tab.page.wait_for_timeout(1500)
            save_small(tab.page.screenshot(), IMAGES / f"{name}.png")
        briefing = Path(folder) / "briefing.html"
        write_report(study.forecast, briefing, study.scene, study.case)
        save_small(
            Tab(browser, briefing.as_uri()).painted(6).page.screenshot(full_page=True),
            IMAGES / "briefing.png",
        )


if __name__ == "__main__":
    main()
