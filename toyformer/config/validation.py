"""Checking settings against their types, with errors of one line."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from toyformer.errors import InputError, suggestion


class Settings(BaseModel):
    """A group of settings. Unknown keys, NaN and infinity are errors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=True,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )

    @classmethod
    def part_of(cls, whole: "Settings") -> Self:
        """This group, out of checked settings that include it."""
        return cls.model_construct(**{name: getattr(whole, name) for name in cls.model_fields})

    def flat(self) -> dict[str, Any]:
        """The settings as a config file has them, under dotted names."""
        return flatten(self.model_dump(mode="json"))


S = TypeVar("S", bound=Settings)


def validated(group: type[S], given: dict[str, Any]) -> S:
    """`given`, dotted or nested, as settings, or an `InputError` that names the first bad one."""
    try:
        return group.model_validate(nest(given))
    except ValidationError as error:
        first = error.errors()[0]
    name = ".".join(part for part in first["loc"] if isinstance(part, str))
    if first["type"] == "extra_forbidden":
        raise InputError(f"unknown setting {name!r}{suggestion(name, dict(leaves(group)))}")
    if first["type"] == "value_error":
        cause = first["ctx"]["error"]
        raise cause if isinstance(cause, InputError) else InputError(f"{name} {cause}")
    if first["type"] == "missing":
        raise InputError(f"{name} must be given")
    problem = first["msg"].removeprefix("Input ").removeprefix("Value ").split(", unable")[0]
    raise InputError(f"{name} {problem}, not {first['input']!r}")


def leaves(group: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Every setting's dotted name, such as `model.width`, with pydantic's record of it."""
    for name, field in group.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from leaves(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`{"model": {"width": 8}}` as `{"model.width": 8}`, the form in which settings merge."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    """Undo `flatten`."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        group, dot, name = key.partition(".")
        if (dot and group in flat) or not dot:
            nested[key] = value  # `model: 3` beside `model.width` is left for validation to name
        else:
            nested.setdefault(group, {})[name] = value
    return nested
