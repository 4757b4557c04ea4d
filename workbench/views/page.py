"""What all pages share: the state, the row of controls and, on a server, the links and the URL."""

from collections.abc import Sequence
from html import escape
from typing import Any, ClassVar

import panel as pn
import xarray as xr

from workbench.display import captions
from workbench.layers import Layer
from workbench.player import Player
from workbench.player.frames import pack_layers
from workbench.state import State
from workbench.views import theme
from workbench.views.section import is_served

PAGES = {
    "explorer": "Explorer",
    "compare": "Compare",
    "day_swap": "Day swap",
    "skill": "Skill",
    "cases": "Cases",
}
FORECAST = ("case", "model", "time")  # the choices that make a forecast; links between pages keep them


class Page(pn.viewable.Viewer):
    """Give it a `State` to share with other pages of a notebook, or keyword choices for a new one."""

    slug: ClassVar[str]
    purpose: ClassVar[str]

    def __init__(self, state: State | None = None, **choices: Any) -> None:
        super().__init__()
        self.state = state or State()
        self.state.param.update(choices)
        if is_served():
            arguments = pn.state.session_args or {}
            self.state.read_query(
                {key: values[-1].decode(errors="replace") for key, values in arguments.items()}
            )
        controls = theme.row(*self.controls(), margin_bottom="10px")
        body = theme.column(controls, self.body(), padding="7px 20px 6px", background="white")
        self.layout = theme.column(*(self._links_and_url() if is_served() else ()), body)

    def controls(self) -> list[Any]:
        return []

    def body(self) -> Any:
        raise NotImplementedError

    def __panel__(self) -> pn.Column:
        return self.layout

    @classmethod
    def title(cls) -> str:
        return f"{PAGES[cls.slug]} · NPM Workbench"

    def _links_and_url(self) -> list[Any]:
        header = theme.html("", theme.HEADER)
        # Panel's own Location adds an entry to the browser's history at every step of the timeline.
        address = pn.widgets.TextInput(value=self.state.query(), visible=False)
        address.jscallback(
            value="history.replaceState(null, '', location.pathname + (cb_obj.value && '?' + cb_obj.value))"
        )

        def update(*_: object) -> None:
            query = escape(self.state.query(*FORECAST))
            links = (
                f'<a href="./{slug}?{query}"{" aria-current=page" * (slug == self.slug)}>{name}</a>'
                for slug, name in PAGES.items()
            )
            header.object = (
                f"<nav><strong>NPM Workbench</strong>{''.join(links)}<span>{self.purpose}</span></nav>"
            )
            address.value = self.state.query()

        update()
        self.state.param.watch(update, list(self.state.param))
        return [header, address]

    def play(self, snapshot: State, forecast: xr.Dataset, shown: Sequence[Layer], **options: Any) -> Player:
        """A player that opens on the state's lead and zoom, and keeps them up to date."""
        state, first = self.state, 0 if options.get("past", True) else forecast.sizes["past"]
        view = (self.slug, snapshot.copy(lead=0.0, zoom="", point="").query())
        packed = snapshot.cached(view, lambda: pack_layers(shown, first))
        case, zoom = snapshot.subject.case, snapshot.extent
        player = Player(forecast, shown, case, lead=snapshot.lead, zoom=zoom, packed=packed, **options)
        if is_served():
            player.send_the_rest_later()
        player.on_lead(lambda hours: state.report(lead=hours))
        player.on_zoom(lambda edges: state.report(zoom=",".join(f"{edge:.7g}" for edge in edges or ())))
        return player


def framed(player: Player, *forecasts: xr.Dataset, note: str = "") -> pn.Column:
    """The maps, above the line that says what they are and where not to trust them."""
    plain = " ".join(filter(None, [f"{captions.provenance(forecasts[0])}.", note, player.note]))
    return theme.column(
        pn.pane.Bokeh(player.layout, margin=0), theme.footnote(plain, captions.limits(*forecasts))
    )
