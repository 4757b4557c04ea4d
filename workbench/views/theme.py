"""The look of the pages. Nothing here comes from the network."""

from html import escape
from typing import Any

import panel as pn

from workbench.display.scales import ACCENT, FONT, INK, MUTED, RULE

TEXT = f"""
:host {{ font: 13px/1.4 {FONT}; color: {INK}; }}
a {{ color: {ACCENT}; text-decoration: none; }}
h2 {{ font-size: 13.5px; margin: 0; }}
.muted {{ color: {MUTED}; font-size: 12px; }}
.line {{ color: {MUTED}; font-size: 12px; text-align: center; }}
.line b {{ color: #8a4b00; font-weight: 500; }}
.error {{ margin: 14px 0; padding: 14px 18px; border-radius: 8px; background: #fff4ed; border: 1px solid #f3c7a6; }}
.keys {{ display: flex; flex-wrap: wrap; column-gap: 12px; font-size: 11.5px; color: {MUTED}; }}
.absent {{ display: grid; place-items: center; }}
.key {{ display: inline-block; width: 13px; margin: 0 4px 3px 0; border-top: 2.5px solid; }}
.chart-title {{ display: flex; flex-wrap: wrap; justify-content: space-between; align-items: baseline;
  column-gap: 10px; }}
.figure {{ display: flex; justify-content: space-between; align-items: baseline; margin-top: 3px; color: {MUTED}; }}
.figure b {{ font-size: 19px; color: {INK}; font-variant-numeric: tabular-nums; }}
table {{ width: 100%; border-collapse: collapse; font-size: 12.5px; font-variant-numeric: tabular-nums; }}
th {{ color: {MUTED}; font-weight: 500; font-size: 11.5px; }}
th, td {{ padding: 4px 0 4px 8px; text-align: right; border-bottom: 1px solid {RULE}; }}
th:first-child, td:first-child {{ text-align: left; padding-left: 0; }}
tbody tr:first-child {{ font-weight: 600; }}
td small {{ white-space: nowrap; color: {MUTED}; font-weight: 400; }}
"""

HEADER = f"""
nav {{ display: flex; align-items: stretch; gap: 4px; height: 42px; padding: 0 20px; background: {INK};
  white-space: nowrap; }}
nav > * {{ display: flex; align-items: center; }}
nav strong {{ color: white; font-size: 15px; margin-right: 26px; letter-spacing: .2px; }}
nav a {{ color: #c3cde0; padding: 0 13px; font-size: 13.5px; }}
nav a:hover {{ color: white; }}
nav a[aria-current] {{ color: white; font-weight: 600; box-shadow: inset 0 -3px #6ea8ff; }}
nav span {{ margin-left: auto; color: #9fadc8; font-size: 12.5px; overflow: hidden; }}
"""

WIDGET = f"""
:host {{ font-family: {FONT}; }}
label {{ font: 500 11px/16px {FONT}; color: {MUTED}; margin: 0 !important; }}
.bk-input, select.bk-input:not([multiple]) {{ font: 12.5px {FONT}; color: {INK}; height: 30px; min-height: 30px;
  flex: none; border: 1px solid {RULE}; border-radius: 7px; padding-left: 9px;
  background-color: white; text-overflow: ellipsis; }}
.bk-btn, :host(.solid) .bk-btn.bk-btn-default {{ font: 500 12.5px {FONT}; height: 30px; padding: 0 11px;
  border-radius: 7px;
  color: {INK}; background: white; border: 1px solid {RULE}; box-shadow: none; white-space: nowrap; }}
.bk-btn a {{ padding: 0; line-height: 28px; }}
:host(.solid) .bk-btn.bk-btn-default:hover {{ background: #f3f6fb; }}
:host(.solid) .bk-btn.bk-btn-default.bk-active {{ background: #e3edfd; color: {ACCENT};
  box-shadow: none !important; }}
.bk-btn + .bk-btn {{ border-start-start-radius: 0 !important; border-end-start-radius: 0 !important; }}
.bk-btn:has(+ .bk-btn) {{ border-start-end-radius: 0 !important; border-end-end-radius: 0 !important; }}
:host(.solid) .bk-btn.bk-btn-primary {{ background: {ACCENT}; border-color: {ACCENT}; color: white; }}
"""


def html(text: str, *stylesheets: str, **options: Any) -> pn.pane.HTML:
    """`text` is markup: escape whatever a user wrote before it goes in."""
    options = {"margin": 0, "sizing_mode": None if "width" in options else "stretch_width", **options}
    return pn.pane.HTML(text, stylesheets=[TEXT, *stylesheets], disable_math=True, **options)


def error(message: str) -> pn.pane.HTML:
    return html(f'<div class="error" role="alert">{escape(message)}</div>')


def footnote(plain: str, warning: str) -> pn.pane.HTML:
    return html(f'<div class="line">{escape(plain)} <b>{escape(warning)}</b></div>', margin=(4, 0, 0, 0))


def _css(styles: dict[str, str]) -> dict[str, str]:
    return {name.replace("_", "-"): value for name, value in styles.items()}


def row(*items: Any, gap: int = 14, wrap: bool = True, **styles: str) -> pn.Row:
    flow = {"gap": f"6px {gap}px", "flex-wrap": "wrap" if wrap else "nowrap", **_css(styles)}
    return pn.Row(*items, sizing_mode="stretch_width", margin=0, styles=flow)


def flex_css(flex: str) -> str:
    return f":host {{ flex: {flex} !important; min-width: 0; align-self: stretch !important; }}"


def column(*items: Any, flex: str | None = None, **styles: str) -> pn.Column:
    """With `flex`, it is an item of a `row`, and takes that share of it."""
    sheets = [flex_css(flex)] if flex else []
    return pn.Column(*items, sizing_mode="stretch_width", margin=0, styles=_css(styles), stylesheets=sheets)
