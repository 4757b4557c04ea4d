"""Names in any script, drawn with the fonts that the machine has."""

import logging
import unicodedata
from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

logger = logging.getLogger(__name__)

USUAL = "DejaVu Sans"  # comes with matplotlib
STAND_IN = "\N{REPLACEMENT CHARACTER}"


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list may name a font that has since been removed
        return frozenset()


@cache
def _list_new_fonts() -> None:
    """matplotlib lists the machine's fonts once, and never sees those that are installed later."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - known:
        try:
            font_manager.fontManager.addfont(path)
        except (OSError, RuntimeError, NotImplementedError):  # damaged, or a bitmap font
            continue


@cache
def _family_with(character: str) -> str | None:
    if not character.isprintable() or ord(character) in _characters(font_manager.findfont(USUAL)):
        return USUAL
    _list_new_fonts()
    # The Last Resort font has every character, each as a box.
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    sans_first = sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name))
    return next((font.name for font in sans_first if ord(character) in _characters(font.fname)), None)


@cache
def _say_once(script: str) -> None:
    logger.warning(
        "No font on this machine has %s letters, so figures show them as %s. Install one, such as Noto Sans.",
        script,
        STAND_IN,
    )


def drawable(text: str) -> tuple[str, list[str]]:
    """`text`, with a stand-in for each letter that no font has; and the families that draw it."""
    families = {character: _family_with(character) for character in text}
    for character, family in families.items():
        if family is None:
            _say_once(unicodedata.name(character, "some").split()[0].title())
    shown = "".join(character if families[character] else STAND_IN for character in text)
    return shown, list(dict.fromkeys([USUAL, *filter(None, families.values())]))


def font_for(families: list[str], size: float, weight: str) -> FontProperties:
    """Bold only if every family has it, since matplotlib complains of each one that has not."""
    bold = {font.name for font in font_manager.fontManager.ttflist if font.weight in (700, "bold")}
    return FontProperties(
        family=families, size=size, weight=weight if bold.issuperset(families) else "normal"
    )


def fit_fonts(figure: Figure) -> None:
    """Give every text of `figure` the fonts that its letters need. Call it before the figure is drawn."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            shown, families = drawable(text.get_text())
            text.set_text(shown)
            text.set_fontproperties(
                font_for(families, float(text.get_fontsize()), str(text.get_fontweight()))
            )
