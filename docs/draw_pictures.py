"""Redraw the pictures of the shipped models: docs/images/ and the Cases page's thumbnails.

The comparison-*.png are left: `nowcast study` draws them.
It needs Chromium and the two real cases, which it fetches unless NOWCAST_DATA holds them.

python docs/draw_pictures.py [figures] [plots] [pages] [now]
"""

import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from PIL import Image

import npm
import workbench.xarray  # noqa: F401
from npm.fetch.run import now
from npm.follow import FolderFeed, Follower
from npm.nowcasters.registry import SHIPPED as MODELS
from npm.totals import Place
from npm.verification.files import open_scores
from workbench import figures
from workbench.cases import SHIPPED, load_case
from workbench.cases.case import PICTURES_FOLDER
from workbench.figures.thumbnails import save_thumbnail
from workbench.report import write_report
from workbench.study import CaseStudy

sys.path.append(str(Path(__file__).parents[1] / "tests" / "helpers"))
from browsing import NOWCAST, STEP_SHOWN, Tab, chromium, running

IMAGES = Path(__file__).with_name("images")
ANIMATION_SIZE = (1024, 576)
MAX_ANIMATION_BYTES = 1_500_000
DISTRICTS = "ABCDEFGHIJKLMNOP"
PAGES = {
    "explorer": "explorer",
    "storms": "explorer?maps=storms,rain&step=10&lead=1.5",
    "compare": "compare?second=advection",
    "compare-radar": "compare?case=simulated",
    "replay-page": "replay",
    "day-swap": "day_swap",
    "skill-page": "skill",
    "skill-totals": "skill?topic=totals",
    "cases": "cases",
}


def quantized(picture, colours):
    return picture.quantize(colours, Image.Quantize.MAXCOVERAGE, kmeans=8, dither=Image.Dither.NONE)


def save_small(png, path):
    """256 colours take a third of the room."""
    quantized(Image.open(io.BytesIO(png)).convert("RGB"), 256).save(path, optimize=True)


def write_districts(path):
    """Made-up districts in the middle of the simulated ocean."""
    seeds = shapely.MultiPoint(np.random.default_rng(3).uniform((60, -10), (72, -1), (len(DISTRICTS), 2)))
    land = seeds.convex_hull.buffer(0.7)
    shapes = shapely.intersection(shapely.get_parts(shapely.voronoi_polygons(seeds)), land)
    features = [
        {"type": "Feature", "properties": {"name": f"District {letter}"}, "geometry": shape.__geo_interface__}
        for letter, shape in zip(DISTRICTS, shapes, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def fill_folder(folder, hours=8):
    """Simulated files that arrive hour by hour up to the present, each followed as it comes."""
    last = now().floor("10min") - pd.Timedelta(minutes=10)
    scene = npm.simulate("2030-07-15", hours + 5, step_minutes=60)  # the wet season, whatever the date is
    fields = scene["images"].to_dataset()[["ir105"]].assign(rain=scene["imerg/rain"].variable)
    fields["time"] = pd.date_range(end=last, periods=hours + 5, freq="h")
    follower = Follower(FolderFeed([folder]))
    folder.mkdir()
    for earlier, time in enumerate(fields.indexes["time"]):
        fields.sel(time=[time]).to_netcdf(folder / f"{time:%Y%m%d%H%M}.nc")
        if earlier >= 5:  # sooner, `advection` would miss a forecast, and be left out of the day's scores
            follower.update()
    return folder


def draw_figures():
    for case in map(load_case, SHIPPED):
        path = PICTURES_FOLDER / f"{case.name}.png"
        has_data = case.simulated or case.sources.originals
        save_thumbnail(case, path, CaseStudy(case).forecast if has_data else None)
        save_small(path.read_bytes(), path)
    study = CaseStudy("west-africa-2016")
    forecast_figure = figures.forecast_figure(study.forecast, study.scene, study.case)
    save_small(forecast_figure.png(), IMAGES / "forecast.png")
    save_small(figures.replay_figure(study.replay).png(80), IMAGES / "replay.png")
    save_small(figures.lead_figure(open_scores(MODELS["npm"] / "scores.nc")).png(), IMAGES / "skill.png")


def draw_plots():
    study = CaseStudy("west-africa-2016")
    near = {
        "truth": study.scene,
        "bbox": (9, 9, 17, 15),
        "overlay": Place.around("Maiduguri", 13.15, 11.85, 80),
    }
    save_small(study.forecast.nowcast.plot("total", **near).png(90), IMAGES / "plot-total.png")
    past = npm.hindcast(study.scene, "2016-08-04T13:00", "2016-08-04T17:00")
    save_small(past.nowcast.filmstrip("2016-08-04T18:00", **near).png(90), IMAGES / "plot-filmstrip.png")


def animate_explorer(browser, url):
    """The explorer, stepped from its first input frame to its last lead."""
    tab = Tab(browser, f"{url}/explorer?lead=-5").settle()
    pictures = []
    for step in range(12):
        tab.until(lambda step=step: set(tab.maps(STEP_SHOWN)) == {step}, "the next step")
        picture = Image.open(io.BytesIO(tab.painted().page.screenshot())).convert("RGB")
        pictures.append(picture.resize(ANIMATION_SIZE, Image.Resampling.LANCZOS))
        tab.page.keyboard.press("ArrowRight")
    tab.page.close()
    # One palette for all, so that what stands still neither flickers nor is stored again.
    palette = quantized(Image.fromarray(np.vstack(pictures[::3])), 160)
    first, *rest = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    path = IMAGES / "explorer.gif"
    first.save(path, save_all=True, append_images=rest, duration=[600] * 11 + [1800], loop=0)
    assert path.stat().st_size < MAX_ANIMATION_BYTES, path.stat().st_size


def draw_pages():
    with chromium() as started, tempfile.TemporaryDirectory() as temporary:
        browser, folder = started.new_context(), Path(temporary)
        with running(*NOWCAST, "serve") as server:
            for name, route in PAGES.items():
                tab = Tab(browser, f"{server.url}/{route}").settle()
                tab.page.wait_for_timeout(1500)
                save_small(tab.page.screenshot(), IMAGES / f"{name}.png")
                tab.page.close()
            animate_explorer(browser, server.url)
        study = CaseStudy("west-africa-2016")
        write_report(
            study.forecast, folder / "briefing.html", study.scene, study.case, replay=study.replay_run
        )
        tab = Tab(browser, (folder / "briefing.html").as_uri()).painted(8)
        save_small(tab.page.screenshot(full_page=True), IMAGES / "briefing.png")


def draw_now():
    with chromium() as browser, tempfile.TemporaryDirectory() as temporary:
        incoming = fill_folder(Path(temporary) / "incoming")
        districts = write_districts(Path(temporary) / "districts.geojson")
        with running(*NOWCAST, "serve", incoming, "--areas", districts) as server:
            tab = Tab(browser, f"{server.url}/now?amount=10")
            tab.page.locator(".last-day").wait_for()
            tab.settle().page.wait_for_timeout(1500)
            save_small(tab.page.screenshot(full_page=True), IMAGES / "now.png")


if __name__ == "__main__":
    parts = {"figures": draw_figures, "plots": draw_plots, "pages": draw_pages, "now": draw_now}
    for part in sys.argv[1:] or parts:
        parts[part]()
