"""Command-line flags and help, made from a group of settings. Values stay text until validation."""

import argparse
import inspect
import re
import typing
from collections.abc import Mapping
from typing import Any, NoReturn

from toyformer import cli
from toyformer.config import Appearance, GlyphSource, Recipe, Settings
from toyformer.config.validation import leaves
from toyformer.errors import InputError, suggestion

SWITCH = (bool, bool | None)
POSITIONAL = "folders"

# The help shows these first, and then the rest in sections.
_MOST_USED = (
    POSITIONAL,
    "stores",
    "char",
    "charset",
    "memories",
    "scenario",
    "seeds",
    "steps",
    "config",
    "run",
    "out",
)
_SHARED: dict[str, type[Settings]] = {
    "glyphs": GlyphSource,
    "figures": Appearance,
    "training": Recipe,
}
_DOTTED = {"model": "the model", "trainer": "hardware", "wandb": "Weights & Biases"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def parse_flags(
    name: str,
    run: object,
    group: type[Settings],
    arguments: list[str],
    recipe: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """The flags that were given, and no defaults, so that a config file can fill in the rest.

    The help shows the docstring of `run`, and the values in `recipe` as the defaults.
    """
    parser = _Parser(
        f"toyformer {cli.full_name(name)}",
        usage=f"%(prog)s {'DIR... ' if POSITIONAL in group.model_fields else ''}[flags]",
        description=inspect.getdoc(run),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,
    )
    fields = {name: field for name, field in leaves(group) if field.repr}  # not Python's alone
    titles = ("most used", "more", *_SHARED, *_DOTTED.values())
    sections = {title: parser.add_argument_group(title) for title in titles}
    for setting in sorted(fields, key=lambda name: (*_MOST_USED, name).index(name)):
        default = recipe.get(setting, fields[setting].default)
        _add_flag(sections[_section(setting, group)], setting, fields[setting], default)
    sections["more"].add_argument("-h", "--help", action="help", help="show this help")
    switches = {setting for setting, field in fields.items() if field.annotation in SWITCH}
    parsed, unknown = parser.parse_known_args([_respelt(a, fields, switches) for a in arguments])
    if unknown:
        flag = unknown[0].partition("=")[0]
        kind = "flag" if flag.startswith("-") else "argument"
        close = suggestion(flag, (_flag(setting) for setting in fields))
        if flag in ("--store", "--stores") and name == "train":
            close = " (did you mean --model.context_store, or toyformer compare?)"
        raise InputError(f"unknown {kind} {flag}{close}: see {parser.prog} --help")
    for key, value in vars(parsed).items():
        if value == []:  # before Python 3.13, argparse drops the value of `--char=--`
            setattr(parsed, key, "--")
    return {
        key: None if value == "null" and key not in ("text", "char") else value
        for key, value in vars(parsed).items()
    }


def _section(setting: str, group: type[Settings]) -> str:
    if setting in _MOST_USED:
        return "most used"
    if "." in setting:
        return _DOTTED[setting.partition(".")[0]]
    for title, kind in _SHARED.items():
        if issubclass(group, kind) and setting in kind.model_fields:
            return title
    return "more"


def _flag(setting: str) -> str:
    return f"--{setting}" if "." in setting else f"--{setting.replace('_', '-')}"


def _respelt(argument: str, fields: dict[str, Any], switches: set[str]) -> str:
    """Hyphens and underscores are alike, and a sweep agent writes switches as `--tuning=True`."""
    flag, equals, value = argument.partition("=")
    setting = flag.removeprefix("--").replace("-", "_")
    if not flag.startswith("--") or setting not in fields:
        return argument
    if setting in switches and value.lower() in ("true", "false"):
        return _flag(setting) if value.lower() == "true" else f"--no-{_flag(setting)[2:]}"
    return _flag(setting) + equals + value


def _add_flag(parser: Any, setting: str, field: Any, default: Any) -> None:
    about = field.description or ""
    if choices := [str(c) for c in typing.get_args(field.annotation) if isinstance(c, str)]:
        about += f": {' | '.join(choices)}"
    if not field.is_required() and default not in (None, ()) and default is not False:
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else default
        about += f" (default: {shown})"
    about = about.replace("%", "%%")
    if setting == POSITIONAL:
        parser.add_argument(setting, nargs="*", metavar="DIR", help=about)
    elif field.annotation in SWITCH:
        parser.add_argument(
            _flag(setting), dest=setting, action=argparse.BooleanOptionalAction, help=about
        )
    else:
        several = re.search(r"\btuple\[", str(field.annotation))
        extra = {"nargs": "+", "action": "extend"} if several else {}
        parser.add_argument(_flag(setting), dest=setting, metavar="X", help=about, **extra)
