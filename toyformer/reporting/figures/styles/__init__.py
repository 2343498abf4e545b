"""The style sheets, and the matplotlib settings that a choice of style and width comes to."""

import functools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager

from toyformer.config.appearance import STYLES, Appearance
from toyformer.data.glyphs.fonts import UNIFONT
from toyformer.errors import InputError, as_input_error, unknown
from toyformer.support import limits
from toyformer.support.containers import distinct
from toyformer.support.files import read_text

PHONE = Appearance(style=str(Path(__file__).with_name("phone.mplstyle")))
NARROWEST_PANEL = 17
"""In multiples of the font's size."""


def check_style(appearance: Appearance) -> None:
    """Refuse a bad style, and warn of its missing fonts. A command calls this at its start."""
    settings = _merged_sheets(appearance)
    if missing := _missing_fonts(settings):
        used = next(font for font in settings["font.family"] if font not in missing)
        warnings.warn(
            f"the style sheet {appearance.style} names a font that is not installed "
            f"({', '.join(missing)}), so the figures use {used}",
            stacklevel=1,
        )


def settings_for(appearance: Appearance, *sheets: str) -> dict[Any, Any]:
    """Every setting that affects a figure, so that none is left to the user's matplotlibrc."""
    settings = _merged_sheets(appearance, *sheets)
    # matplotlib would complain of a missing font once for every text that it measures.
    missing = [] if appearance.style in STYLES else _missing_fonts(settings)
    return settings | {"font.family": [f for f in settings["font.family"] if f not in missing]}


def _merged_sheets(appearance: Appearance, *sheets: str) -> dict[Any, Any]:
    """The sheets laid over each other, with every font that they name."""
    settings = plain_dict(matplotlib.rcParamsDefault) | _built_in("screen")
    if appearance.style not in STYLES:
        settings |= _users_sheet(appearance.style)
    for name in (*STYLES.get(appearance.style, ()), *sheets):
        settings |= _built_in(name)
    width, height = settings["figure.figsize"]
    width = appearance.figure_width or width
    least = NARROWEST_PANEL * settings["font.size"] / 72
    if width < round(least, 1):
        raise InputError(
            f"{width:g} inches is too narrow for the {settings['font.size']:g}-point text of "
            f"--style {appearance.style}: give a --figure-width of at least {least:.1f}, "
            "or a style with smaller text"
        )
    fonts = distinct([*settings["font.family"], "DejaVu Sans", _unifont()])
    return settings | _built_in("fixed") | {"figure.figsize": (width, height), "font.family": fonts}


def plain_dict(settings: matplotlib.RcParams) -> dict[Any, Any]:
    """The settings without `backend`, since reading that would choose one."""
    return {name: settings[name] for name in settings if name != "backend"}


@functools.cache
def _built_in(name: str) -> dict[str, Any]:
    return _read(Path(__file__).with_name(f"{name}.mplstyle"))


def _users_sheet(name: str) -> dict[str, Any]:
    path = Path(name).expanduser()
    if path.suffix != ".mplstyle" and not path.is_file():
        raise unknown("style", name, STYLES, ", or give a .mplstyle file")
    text = read_text(path, "style sheet", limits.MAX_CONFIG_BYTES)
    with tempfile.TemporaryDirectory() as folder:  # matplotlib reads only plain UTF-8 files
        plain = Path(folder, path.name)
        plain.write_bytes(text.encode())
        with as_input_error(f"cannot use the style sheet {path}", ValueError, TypeError):
            settings = _read(plain)
    if not settings:
        raise InputError(f"the style sheet {path} has no setting, such as `font.size: 9`")
    return settings


def _missing_fonts(settings: dict[Any, Any]) -> list[str]:
    """The families that matplotlib cannot find. The settings say what one such as `serif` means."""
    missing = []
    with matplotlib.rc_context(settings):
        for family in settings["font.family"]:
            font = font_manager.FontProperties(family=[family])
            try:
                font_manager.findfont(font, fallback_to_default=False)
            except ValueError:
                missing.append(family)
    return missing


def _read(path: Path) -> dict[str, Any]:
    sheet = matplotlib.rc_params_from_file(path, fail_on_error=True, use_default_template=False)
    return plain_dict(sheet)


@functools.cache
def _unifont() -> str:
    """With the bundled font to fall back on, 記 in a title is never a box."""
    font_manager.fontManager.addfont(UNIFONT)
    return font_manager.FontProperties(fname=UNIFONT).get_name()
