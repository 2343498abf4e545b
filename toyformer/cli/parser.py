"""Command-line flags and help, made from a group of settings. Values stay text until validation."""

import argparse
import inspect
import os
import re
import typing
from collections.abc import Mapping
from typing import Any, NoReturn

from toyformer import cli
from toyformer.config import Appearance, GlyphSource, Recipe, Settings
from toyformer.config.validation import leaf_fields
from toyformer.errors import InputError, did_you_mean
from toyformer.support.console import say

SWITCH_TYPES = (bool, bool | None)
POSITIONAL_SETTING = "folders"
CHARACTER_SETTINGS = ("text", "char")
"""In these settings, a word such as null stands for its letters."""

# The help shows these first, and then the rest in sections.
_MOST_USED = (
    POSITIONAL_SETTING,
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
_SECTION_GROUPS: dict[str, type[Settings]] = {
    "glyphs": GlyphSource,
    "figures": Appearance,
    "training": Recipe,
}
_SECTION_OF_PREFIX = {"model": "the model", "trainer": "hardware", "wandb": "Weights & Biases"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(message)

    def print_help(self, file: object = None) -> None:
        say(self.format_help().rstrip())


def parse_flags(
    name: str,
    run: object,
    group: type[Settings],
    arguments: list[str],
    defaults: Mapping[str, Any] = {},
) -> dict[str, Any]:
    """Return only the flags that were given, so that a config file can fill in the rest.

    The help shows the docstring of `run`, and the values in `defaults` in place of the fields' own.
    """
    parser = _Parser(
        f"toyformer {cli.full_command_name(name)}",
        usage=f"%(prog)s {'DIR... ' if POSITIONAL_SETTING in group.model_fields else ''}[flags]",
        description=inspect.getdoc(run),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
        add_help=False,
    )
    # A field with `repr=False` can be passed only from Python.
    fields = {name: field for name, field in leaf_fields(group) if field.repr}
    titles = ("most used", "more", *_SECTION_GROUPS, *_SECTION_OF_PREFIX.values())
    sections = {title: parser.add_argument_group(title) for title in titles}
    for setting in sorted(fields, key=lambda name: (*_MOST_USED, name).index(name)):
        default = defaults.get(setting, fields[setting].default)
        _add_flag(sections[_help_section(setting, group)], setting, fields[setting], default)
        _add_null_spellings(parser, setting, fields[setting])
    sections["more"].add_argument("-h", "--help", action="help", help="show this help")
    switches = {setting for setting, field in fields.items() if field.annotation in SWITCH_TYPES}
    parsed, unknown = parser.parse_known_args(
        [_normalise_argument(a, fields, switches) for a in arguments]
    )
    if unknown:
        flag = unknown[0].partition("=")[0]
        kind = "flag" if flag.startswith("-") else "argument"
        hint = did_you_mean(flag, (_flag_name(setting) for setting in fields))
        if flag in ("--store", "--stores") and name == "train":
            hint = " (did you mean --model.context_store, or toyformer compare?)"
        raise InputError(f"unknown {kind} {flag}{hint}: see {parser.prog} --help")
    for key, value in vars(parsed).items():
        if value == []:  # Before Python 3.13, argparse drops the value of `--char=--`.
            setattr(parsed, key, "--")
    return {
        key: None if value == "null" and key not in CHARACTER_SETTINGS else value
        for key, value in vars(parsed).items()
    }


def _help_section(setting: str, group: type[Settings]) -> str:
    if setting in _MOST_USED:
        return "most used"
    if "." in setting:
        return _SECTION_OF_PREFIX[setting.partition(".")[0]]
    for title, shared_group in _SECTION_GROUPS.items():
        if issubclass(group, shared_group) and setting in shared_group.model_fields:
            return title
    return "more"


def _flag_name(setting: str) -> str:
    return f"--{setting}" if "." in setting else f"--{setting.replace('_', '-')}"


def _normalise_argument(argument: str, fields: dict[str, Any], switches: set[str]) -> str:
    """Rewrite an argument in the spelling that the parser knows.

    Hyphens and underscores are interchangeable, and a sweep agent writes a switch as
    `--tuning=True`.
    """
    flag, equals, value = argument.partition("=")
    setting = flag.removeprefix("--").replace("-", "_")
    if not flag.startswith("--") or setting not in fields:
        return argument
    if setting in switches and value.lower() in ("true", "false"):
        return _flag_name(setting) if value.lower() == "true" else f"--no-{_flag_name(setting)[2:]}"
    return _flag_name(setting) + equals + value


def _add_null_spellings(parser: argparse.ArgumentParser, setting: str, field: Any) -> None:
    """Let `--flag=null` unset any optional setting, and `--flag=None`, as a sweep agent has it."""
    if type(None) not in typing.get_args(field.annotation):
        return
    words = ["null", "None"]
    if setting in CHARACTER_SETTINGS:
        words = ["None"] if os.environ.get("WANDB_SWEEP_ID") else []
    for word in words:
        parser.add_argument(
            f"{_flag_name(setting)}={word}",
            dest=setting,
            action="store_const",
            const=None,
            help=argparse.SUPPRESS,
        )


def _add_flag(parser: Any, setting: str, field: Any, default: Any) -> None:
    help_text = field.description or ""
    if choices := [str(c) for c in typing.get_args(field.annotation) if isinstance(c, str)]:
        help_text += f": {' | '.join(choices)}"
    if not field.is_required() and default not in (None, ()) and default is not False:
        default_text = " ".join(map(str, default)) if isinstance(default, tuple) else default
        help_text += f" (default: {default_text})"
    help_text = help_text.replace("%", "%%")
    if setting == POSITIONAL_SETTING:
        parser.add_argument(setting, nargs="*", metavar="DIR", help=help_text)
    elif field.annotation in SWITCH_TYPES:
        parser.add_argument(
            _flag_name(setting), dest=setting, action=argparse.BooleanOptionalAction, help=help_text
        )
    else:
        takes_list = re.search(r"\btuple\[", str(field.annotation))
        extra = {"nargs": "+", "action": "extend"} if takes_list else {}
        parser.add_argument(_flag_name(setting), dest=setting, metavar="X", help=help_text, **extra)
