"""Validating settings against their types, with one-line error messages."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from toyformer.errors import InputError, did_you_mean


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
    def from_settings(cls, settings: "Settings") -> Self:
        """Extract this group from already validated settings that include its fields."""
        return cls.model_construct(**{name: getattr(settings, name) for name in cls.model_fields})

    def flat(self) -> dict[str, Any]:
        """Return the settings under dotted names, with values as a config file stores them."""
        return flatten(self.model_dump(mode="json"))


S = TypeVar("S", bound=Settings)


def validate_settings(group: type[S], values: dict[str, Any]) -> S:
    """Validate dotted or nested values, or raise an `InputError` that names the first bad one."""
    try:
        return group.model_validate(unflatten(values))
    except ValidationError as error:
        first_error = error.errors()[0]
    name = ".".join(part for part in first_error["loc"] if isinstance(part, str))
    if first_error["type"] == "extra_forbidden":
        raise InputError(f"unknown setting {name!r}{did_you_mean(name, dict(leaf_fields(group)))}")
    if first_error["type"] == "value_error":
        cause = first_error["ctx"]["error"]
        raise cause if isinstance(cause, InputError) else InputError(f"{name} {cause}")
    if first_error["type"] == "missing":
        raise InputError(f"{name} must be given")
    problem = first_error["msg"].removeprefix("Input ").removeprefix("Value ").split(", unable")[0]
    raise InputError(f"{name} {problem}, not {first_error['input']!r}")


def leaf_fields(group: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every setting's dotted name, such as `model.width`, and its pydantic field."""
    for name, field in group.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from leaf_fields(field.annotation, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", field


def flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn `{"model": {"width": 8}}` into `{"model.width": 8}`, the form used for merging."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def unflatten(flat: dict[str, Any]) -> dict[str, Any]:
    """Turn dotted names back into nested dicts. This is the inverse of `flatten`."""
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        group, dot, name = key.partition(".")
        if (dot and group in flat) or not dot:
            # A conflict such as `model: 3` beside `model.width` is left for validation to report.
            nested[key] = value
        else:
            nested.setdefault(group, {})[name] = value
    return nested
