"""Cases: what there is to open, and what must be fetched first."""

import asyncio
import base64
from html import escape
from typing import Any
from urllib.parse import urlencode

import panel as pn

from workbench.cases import Case, fetch_case, is_on_disk
from workbench.cases.data import can_fetch
from workbench.state import State
from workbench.views import controls, theme
from workbench.views.page import Page
from workbench.views.section import Section, explain, is_served

POLL_SECONDS = 0.25

GRID = """
:host { display: grid !important; gap: 12px 16px !important;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, max(360px, 27%)), 1fr)); }
"""
CARD = f"""
.picture {{ display: block; width: 100%; height: clamp(120px, 20.5vh, 260px); object-fit: cover; background: #f1f5fb;
  border-bottom: 1px solid {theme.RULE}; }}
.text {{ padding: 8px 14px 0; }}
.text h2 {{ font-size: 14.5px; }}
.text p {{ margin: 4px 0 0; font-size: 12px; line-height: 1.35; }}
.tag {{ position: absolute; top: 8px; left: 8px; padding: 2px 8px; border-radius: 5px;
  font-size: 11px; background: #ffffffe6; }}
.status {{ font-size: 12px; color: {theme.MUTED}; }}
.status.ready {{ color: #00694d; }}
.open {{ float: right; margin-left: 14px; font-weight: 600; }}
"""


def _description(case: Case) -> str:
    picture, tag = '<div class="picture"></div>', "No picture"
    if case.picture:
        data = base64.b64encode(case.picture.read_bytes()).decode()
        picture = f'<img class="picture" alt="{escape(case.title)}" src="data:image/png;base64,{data}">'
        forecast = "Simulated forecast" if case.simulated else "Forecast" if case.sources.originals else ""
        tag = (
            ""
            if not case.shipped
            else f"{forecast}: six-hour total"
            if forecast
            else "Location only: no forecast is shipped"
        )
    where = " · ".join(filter(None, [case.region, f"{case.issue_time:%d %B %Y} UTC".lstrip("0")]))
    return (
        f'{picture}{f"<span class=tag>{tag}</span>" if tag else ""}<div class="text"><h2>{escape(case.title)}</h2>'
        f'<div class="muted">{escape(where)}</div><p>{escape(case.story)}</p></div>'
    )


class CaseCard(pn.viewable.Viewer):
    def __init__(self, state: State, name: str, case: Case) -> None:
        super().__init__()
        self.state, self.case_name, self.case = state, name, case
        self.status = theme.html("", CARD, align="center")
        self.bar = pn.indicators.Progress(
            value=0, max=100, width=110, visible=False, margin=0, align="center"
        )
        self.button = pn.widgets.Button(label="Fetch", color="primary", **controls.STYLE)
        self.button.on_click(self.fetch)
        self._show(is_on_disk(case))

    def __panel__(self) -> pn.Column:
        foot = theme.row(
            self.status,
            self.bar,
            self.button,
            wrap=False,
            padding="4px 14px 8px",
            margin_top="auto",
            min_height="42px",
        )
        frame = {
            "border": f"1px solid {theme.RULE}",
            "border-radius": "10px",
            "overflow": "hidden",
            "height": "100%",
        }
        return theme.column(theme.html(_description(self.case), CARD), foot, flex="none", **frame)

    def _show(self, ready: bool, note: str = "") -> None:
        self.button.visible = can_fetch(self.case) and (
            not ready or bool(note) or not self.case.sources.originals
        )
        self.button.label = "Fetch the rest" if ready else "Fetch"
        status = "Needs no data" if self.case.simulated else "On disk" if ready else "Not on disk"
        query = escape(urlencode({"case": self.case_name}))
        links = [
            f'<a class="open" href="./{page}?{query}">{text}</a>'
            for page, text in (("compare", "Compare"), ("explorer", "Explore"))
        ]
        offered = "".join(links) if ready and is_served() else ""
        self.status.object = (
            f'{offered}<div class="status{" ready" * ready}">{status}{". " * bool(note)}{escape(note)}</div>'
        )

    async def fetch(self, _: object = None) -> None:
        percent = 0

        def follow(done: int, total: int) -> None:
            nonlocal percent
            percent = 100 * done // total

        def work() -> tuple[bool, str]:
            try:
                note = " ".join(fetch_case(self.case, follow))
            except Exception as error:
                note = explain(error)
            self.state.catalogue.cache.clear()
            return is_on_disk(self.case), note

        self.button.disabled = self.bar.visible = True
        self.status.object = '<div class="status">Fetching</div>'
        job = asyncio.ensure_future(asyncio.to_thread(work))
        while not job.done():
            await asyncio.wait([job], timeout=POLL_SECONDS)
            self.bar.value = min(percent, 100)
        self.button.disabled = self.bar.visible = False
        self._show(*job.result())


class Gallery(Page):
    slug, purpose = "cases", "Storms to replay"

    def body(self) -> Section:
        self.cards = Section(self.state, self._cards, (), height=560)
        return self.cards

    def _cards(self, snapshot: State) -> Any:
        cards = [
            CaseCard(self.state, name, s.case) for name, s in snapshot.catalogue.subjects.items() if s.case
        ]
        return pn.Row(*cards, sizing_mode="stretch_width", margin=0, stylesheets=[GRID])
