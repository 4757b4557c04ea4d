"""Stylesheets, which are kept in files and take their colours from the scales."""

from functools import cache
from pathlib import Path

from workbench.display import scales

_NAMES = ("INK", "MUTED", "RULE", "ACCENT", "WARM", "MISSING_FILL", "MISSING_HATCH", "UNSEEN", "FONT")
_VARIABLES = " ".join(f"--{name.lower().replace('_', '-')}: {vars(scales)[name]};" for name in _NAMES)


@cache
def read_stylesheet(path: Path) -> str:
    """The CSS of a file, in which `var(--ink)` is `scales.INK`, and so on."""
    return f":root, :host {{ {_VARIABLES} }}\n{path.read_text(encoding='utf-8')}"
