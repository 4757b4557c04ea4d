"""The timeline: scrub it, play it, or step with the arrow keys."""

import pandas as pd
from bokeh import models

from npm.support.times import format_time
from workbench.display import captions
from workbench.display.scales import ACCENT, FONT, INK, MUTED, RULE

FRAME_MILLISECONDS = 550
MAX_LABELS = 18

BUTTON_CSS = f"""
:host {{ margin: 0; align-self: center; }}
.bk-btn, .bk-btn.bk-btn-default {{ font: 500 12.5px {FONT}; height: 32px; border: 1px solid {RULE}; border-radius: 7px;
  background: white; color: {INK}; box-shadow: none; outline: none; }}
.bk-btn.bk-btn-default:hover, .bk-btn.bk-btn-default:focus-visible {{ border-color: {ACCENT}; background: white; }}
.bk-btn.bk-btn-primary, .bk-btn.bk-btn-primary:hover, .bk-btn.bk-btn-primary.bk-active {{ background: {ACCENT};
  border-color: {ACCENT}; color: white; }}
"""

_PLAY = """
clearInterval(slider._timer)
cb_obj.label = cb_obj.active ? "Pause" : "Play"
if (!cb_obj.active) { slider.value_throttled = slider.value; return }
slider._timer = setInterval(() => {
  if (slider.document == null) return clearInterval(slider._timer)
  slider.value = slider.value >= slider.end ? 0 : slider.value + 1
}, interval)
"""
_KEYS = """
if (slider._listening) return
slider._listening = true
const listen = (event) => {
  if (slider.document == null) return window.removeEventListener("keydown", listen)
  const move = {ArrowLeft: -1, ArrowRight: 1}[event.key], target = event.composedPath()[0]
  const taken = target.isContentEditable || target.matches?.("input, textarea, .noUi-handle")
  if (!move || taken || event.altKey || event.ctrlKey || event.metaKey) return
  event.preventDefault()
  slider.value = slider.value_throttled = Math.min(Math.max(slider.value + move, 0), slider.end)
}
window.addEventListener("keydown", listen)
"""


def _slider_css(present: float) -> str:
    return f"""
:host {{ margin: 0; }}
.bk-input-group {{ padding: 0 !important; }}
.bk-slider-title {{ font: 13px {FONT}; color: {INK}; text-align: center; height: 18px; }}
.bk-slider-value {{ font-weight: 600; font-variant-numeric: tabular-nums; }}
.noUi-target.noUi-horizontal {{ height: 6px; margin: 6px 0 5px; border: none; box-shadow: none; cursor: pointer;
  background: linear-gradient(90deg, #9aa7bb {present:.2%}, #8fb4f0 {present:.2%}); }}
.noUi-connect {{ background: none !important; }}
.noUi-horizontal .noUi-handle {{ width: 16px; height: 16px; top: -5px; right: -8px; border-radius: 50%; cursor: grab;
  background: {ACCENT}; border: 2px solid white; box-shadow: 0 1px 4px #14213d66; }}
.noUi-handle::before, .noUi-handle::after {{ display: none; }}
"""


_SCALE_CSS = f"""
:host {{ margin: 0; width: 100% !important; height: 14px; font: 11px {FONT}; color: {MUTED}; overflow: visible; }}
span {{ position: absolute; top: 0; transform: translateX(-50%); white-space: nowrap; }}
.ahead {{ color: {ACCENT}; }} .issue {{ color: {INK}; font-weight: 600; }}
"""


class Timeline:
    def __init__(self, issued: pd.Timestamp, steps: pd.TimedeltaIndex, step: int, zone: str) -> None:
        last, zero = max(len(steps) - 1, 1), pd.Timedelta(0)
        labels, ticks, present = [], [], max((steps <= zero).sum() - 1, 0)
        for index, offset in enumerate(steps):
            kind = "Forecast" if offset > zero else "Observed"
            when = [format_time(issued + offset), captions.local_time(issued + offset, zone)]
            labels.append(" · ".join(filter(None, [f"{kind} {captions.format_offset(offset)}", *when])))
            if (index - present) % (1 + len(steps) // MAX_LABELS) == 0:
                style, text = (
                    ("ahead" * (offset > zero), captions.format_offset(offset))
                    if offset
                    else ("issue", "issued")
                )
                ticks.append(f'<span class="{style}" style="left:{index / last:.2%}">{text}</span>')
        self.slider = models.Slider(
            name="timeline", start=0, end=last, step=1, value=step, title="", tooltips=False,
            format=models.CustomJSTickFormatter(code="return labels[Math.round(tick)]", args={"labels": labels}),
            sizing_mode="stretch_width", stylesheets=[_slider_css(present / last)],
        )  # fmt: skip
        play = models.Toggle(
            label="Play", button_type="primary", width=72, stylesheets=[BUTTON_CSS], syncable=False
        )
        play.js_on_change(
            "active",
            models.CustomJS(code=_PLAY, args={"slider": self.slider, "interval": FRAME_MILLISECONDS}),
        )
        self.whole_map = models.Button(label="Whole map", width=92, stylesheets=[BUTTON_CSS])
        self.listen_to_keys = models.CustomJS(code=_KEYS, args={"slider": self.slider})
        scale = models.Div(text="".join(ticks), stylesheets=[_SCALE_CSS])
        track = models.Column(self.slider, scale, sizing_mode="stretch_width", margin=(0, 28))
        self.row = models.Row(play, track, self.whole_map, sizing_mode="stretch_width", margin=(8, 0, 0, 0))
