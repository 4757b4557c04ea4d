"""A page with one number on it."""

import panel as pn

from workbench.views import Page


class Peak(Page):
    label = "Peak"
    purpose = "The largest total in the forecast."

    def body(self):
        return pn.pane.Str(f"Peak: {self.state.forecast()['total'].max().item():.1f} mm")
