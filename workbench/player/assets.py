"""The player's JavaScript and CSS."""

from functools import cache
from pathlib import Path
from typing import Any

from bokeh import models

from workbench.display.styles import read_stylesheet

_FOLDER = Path(__file__).parent


@cache
def script(name: str) -> str:
    return (_FOLDER / "scripts" / f"{name}.js").read_text(encoding="utf-8")


def callback(name: str, **args: Any) -> models.CustomJS:
    """The script `name`, a module whose default export is called with `args`."""
    return models.CustomJS(code=script(name), module=True, args=args)


def stylesheet(name: str) -> str:
    return read_stylesheet(_FOLDER / "styles" / f"{name}.css")


def variables(**values: object) -> str:
    """A stylesheet that sets CSS variables. Bokeh's own `css_variables` loses all but the first."""
    return f":host {{ {' '.join(f'--{name}: {value};' for name, value in values.items())} }}"
