"""The style sheets, and the matplotlib settings that follow from a style and a width."""

import functools
import tempfile
import warnings
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import font_manager

from toyformer.config.appearance import STYLES, Appearance
from toyformer.data.glyphs.fonts import UNIFONT
from toyformer.errors import InputError, as_input_error, unknown_name_error
from toyformer.support import limits
from toyformer.support.containers import deduplicate
from toyformer.support.files import read_text

PHONE = Appearance(style=str(Path(__file__).with_name("phone.mplstyle")))
MIN_PANEL_WIDTH = 17
"""A panel is at least this multiple of the font size wide."""


def check_style(appearance: Appearance) -> None:
    """Raise an error for a bad style, and warn of missing fonts. A command calls this first."""
    settings = _merge_sheets(appearance)
    if missing := _missing_fonts(settings):
        used = next(font for font in settings["font.family"] if font not in missing)
        warnings.warn(
            f"the style sheet {appearance.style} names a font that is not installed "
            f"({', '.join(missing)}), so the figures use {used}",
            stacklevel=1,
        )


def rc_params_for(appearance: Appearance, *sheets: str) -> dict[Any, Any]:
    """Return every setting that affects a figure, so that none comes from a matplotlibrc."""
    settings = _merge_sheets(appearance, *sheets)
    # matplotlib would complain of a missing font once for every text that it measures.
    missing = [] if appearance.style in STYLES else _missing_fonts(settings)
    return settings | {"font.family": [f for f in settings["font.family"] if f not in missing]}


def _merge_sheets(appearance: Appearance, *sheets: str) -> dict[Any, Any]:
    """Merge the style sheets in order, keeping every font that they name."""
    settings = rc_params_to_dict(matplotlib.rcParamsDefault) | _load_built_in_sheet("screen")
    if appearance.style not in STYLES:
        settings |= _load_user_sheet(appearance.style)
    for name in (*STYLES.get(appearance.style, ()), *sheets):
        settings |= _load_built_in_sheet(name)
    width, height = settings["figure.figsize"]
    width = appearance.figure_width or width
    min_width = MIN_PANEL_WIDTH * settings["font.size"] / 72
    if width < round(min_width, 1):
        raise InputError(
            f"{width:g} inches is too narrow for the {settings['font.size']:g}-point text of "
            f"--style {appearance.style}: give a --figure-width of at least {min_width:.1f}, "
            "or a style with smaller text"
        )
    fonts = deduplicate([*settings["font.family"], "DejaVu Sans", _register_unifont()])
    return (
        settings
        | _load_built_in_sheet("fixed")
        | {"figure.figsize": (width, height), "font.family": fonts}
    )


def rc_params_to_dict(settings: matplotlib.RcParams) -> dict[Any, Any]:
    """Return the settings as a dict without `backend`, since reading that would choose one."""
    return {name: settings[name] for name in settings if name != "backend"}


@functools.cache
def _load_built_in_sheet(name: str) -> dict[str, Any]:
    return _read_sheet(Path(__file__).with_name(f"{name}.mplstyle"))


def _load_user_sheet(name: str) -> dict[str, Any]:
    path = Path(name).expanduser()
    if path.suffix != ".mplstyle" and not path.is_file():
        raise unknown_name_error("style", name, STYLES, ", or give a .mplstyle file")
    text = read_text(path, "style sheet", limits.MAX_CONFIG_BYTES)
    with tempfile.TemporaryDirectory() as folder:  # matplotlib reads only plain UTF-8 files
        utf8_copy = Path(folder, path.name)
        utf8_copy.write_bytes(text.encode())
        with as_input_error(f"cannot use the style sheet {path}", ValueError, TypeError):
            settings = _read_sheet(utf8_copy)
    if not settings:
        raise InputError(f"the style sheet {path} has no setting, such as `font.size: 9`")
    return settings


def _missing_fonts(settings: dict[Any, Any]) -> list[str]:
    """Return the font families that matplotlib cannot find under these settings.

    The settings say which fonts a generic family, such as `serif`, stands for.
    """
    missing = []
    with matplotlib.rc_context(settings):
        for family in settings["font.family"]:
            font = font_manager.FontProperties(family=[family])
            try:
                font_manager.findfont(font, fallback_to_default=False)
            except ValueError:
                missing.append(family)
    return missing


def _read_sheet(path: Path) -> dict[str, Any]:
    sheet = matplotlib.rc_params_from_file(path, fail_on_error=True, use_default_template=False)
    return rc_params_to_dict(sheet)


@functools.cache
def _register_unifont() -> str:
    """Register the bundled font and return its name, so that 記 in a title is never a box."""
    font_manager.fontManager.addfont(UNIFONT)
    return font_manager.FontProperties(fname=UNIFONT).get_name()
