"""Reading and writing config files: named recipes, users' files and a run's `config.yaml`."""

from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from toyformer.config.validation import flatten
from toyformer.errors import InputError, one_line_message, unknown_name_error
from toyformer.support import limits
from toyformer.support.files import read_text

FORMAT_VERSION = 2


class _TextScalarLoader(yaml.SafeLoader):
    """A YAML loader that leaves scalars as text, so that `text: 010` is not the number 8.

    Each setting's type parses its own text. An omitted value is empty text rather than null. A
    repeated key is an error, whereas YAML would silently let the last one win.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        if start
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value) for key, _ in node.value]
        if repeated := [key for index, key in enumerate(keys) if key in keys[:index]]:
            raise yaml.YAMLError(f"{repeated[0]} is set twice")
        return super().construct_mapping(node, deep)


def recipes() -> dict[str, Path]:
    """Return the file of each named recipe."""
    folder = Path(str(resources.files("toyformer.configs") / "context.yaml")).parent
    return {p.stem: p for p in sorted(folder.glob("*.yaml")) if not p.stem.startswith("sweep")}


def find_config(name: str) -> Path:
    """Return the config file for a recipe's name, a file's path or a run folder."""
    known = recipes()
    path = Path(name).expanduser()
    if name in known:
        return known[name]
    if not path.exists():
        raise unknown_name_error("config", name, known, ", or give a YAML file")
    return path / "config.yaml" if path.is_dir() else path


def read_config(path: Path) -> dict[str, Any]:
    """Return a file's settings under dotted names, including any `format_version` and `command`."""
    text = read_text(path, "config", limits.MAX_CONFIG_BYTES).replace("\xa0", " ")
    try:
        content = yaml.load(text, _TextScalarLoader)
        if not isinstance(content, dict):
            raise yaml.YAMLError("it should hold lines such as `steps: 100`")
        settings = flatten(content)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = (
            f"line {mark.line + 1}: {getattr(error, 'problem', '')}"
            if mark
            else one_line_message(error)
        )
        raise InputError(f"cannot read the config {path}: {problem}") from None
    version = str(settings.get("format_version", FORMAT_VERSION))
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {version} and this toyformer reads {FORMAT_VERSION}: "
            "upgrade toyformer"
        )
    return settings


def config_text(command: str, settings: dict[str, Any]) -> str:
    """Return the text of the `config.yaml` that reproduces a run."""
    content = {"format_version": FORMAT_VERSION, "command": command, **settings}
    content["wandb"] = content.pop("wandb")  # It goes last, to reveal a truncated file.
    return yaml.safe_dump(content, allow_unicode=True, sort_keys=False, default_flow_style=False)
