"""Naming, finding and instantiating users' own stores, layers and scenarios.

Settings hold only names, so that they can be saved. This module maps a name back to the class or
the object that a caller passed, and to the source code that defines it.
"""

import contextlib
import dataclasses
import importlib
import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from toyformer.errors import InputError, one_line_message, unknown_name_error
from toyformer.support.files import digest

T = TypeVar("T")

OBJECT_MARKER = ":object=#"
"""This marker and a hash end the name of an object whose options cannot all be written as text."""

_unimportable_classes: dict[str, tuple[type, object]] = {}
"""This maps bare names to classes defined in a notebook, a script or a function's body. Each class
is paired with whatever that name referred to in `__main__` when the class was registered."""
_objects: dict[str, Any] = {}


class UnsetOption:
    """The base of values that stand for an option that was not given, which a name leaves out."""


class OptionDeclaration:
    """The base of class attributes whose `repr` is part of a notebook class's saved source."""


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `name:option=value:option=value` into the name and a dict of options."""
    name, *settings = (part.strip() for part in spec.split(":"))
    if not all(re.fullmatch(r"[\w-]+", word) or word.isidentifier() for word in name.split(".")):
        raise InputError(
            f"cannot read {spec[:200]!r}: it must begin with a name, such as softmax or "
            "my_module.MyStore"
        )
    options: dict[str, Any] = {}
    for setting in settings:
        option, equals, text = (part.strip() for part in setting.partition("="))
        if not (option.isidentifier() and equals and text) or option in options:
            raise InputError(f"cannot read {spec!r}: write each option once, as name:option=value")
        options[option] = _parse_value(text)
    return name, options


def _parse_value(text: str) -> Any:
    for number_type in (int, float):
        with contextlib.suppress(ValueError):
            return number_type(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def format_spec(name: str, options: dict[str, Any]) -> str:
    """Join a name and its options into the text that `parse_spec` reads."""
    return ":".join([name, *(f"{option}={value}" for option, value in options.items())])


def name_of(plugin: object) -> str:
    """Register a class or an object, and return the name that finds it again.

    `find_class` looks up a class by this name, and `make_plugin` looks up an object.
    """
    if isinstance(plugin, type):
        name = _register_class(plugin)
        _objects.pop(name, None)
        return name
    options = {k: v for k, v in vars(plugin).items() if not isinstance(v, UnsetOption)}
    scalar_options = {
        key: value for key, value in options.items() if isinstance(value, int | float | str)
    }
    name = format_spec(_register_class(type(plugin)), scalar_options)
    # A tuple or a dict cannot be written in a name, so it is hashed unless it is the default.
    other_options = options.keys() - scalar_options.keys()
    if any(
        options[key] is not getattr(type(plugin), key, dataclasses.MISSING) for key in other_options
    ):
        all_options = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in options.items()}
        name += OBJECT_MARKER + digest(repr(all_options))[:6]
    _objects[name] = plugin
    return name


def _register_class(cls: type) -> str:
    importable = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    if importable and cls.__module__ != "__main__":
        return f"{cls.__module__}.{cls.__name__}"
    _unimportable_classes[cls.__name__] = cls, _lookup_in_main(cls.__name__)
    return cls.__name__


def _lookup_in_main(name: str) -> object:
    return getattr(sys.modules["__main__"], name, None)


def require_distinct_names(plugins: Iterable[object]) -> None:
    """Raise `InputError` if two classes share a name, as after a notebook cell is edited.

    A factory function can also produce such classes.
    """
    classes: dict[str, type] = {}
    for plugin in plugins:
        cls = plugin if isinstance(plugin, type) else type(plugin)
        if classes.setdefault(name_of(plugin), cls) is not cls:
            raise InputError(
                f"two different classes are called {cls.__name__}: give each its own __name__"
            )


def find_class(name: str) -> type | None:
    """Import `module.Class`, also from the working folder. Return None for an unknown bare name."""
    module_name, _, attribute = name.rpartition(".")
    if not module_name:
        passed, defined_then = _unimportable_classes.get(name, (None, None))
        defined_now = _lookup_in_main(name)
        # If a notebook cell was run again, its new definition wins.
        found = passed if defined_now is defined_then else defined_now
        return found if isinstance(found, type) else None
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # The user's file may raise anything.
        raise InputError(
            f"cannot import {name} from the working folder or the installed packages: "
            f"{type(error).__name__}: {one_line_message(error)}"
        ) from error
    finally:
        sys.path.remove(folder)
    found = getattr(module, attribute, None)
    if not isinstance(found, type):
        raise InputError(
            f"the module {module_name} has no class {attribute!r}: name one as {module_name}.Class"
        )
    return found


def instantiate(cls: type[T], options: dict[str, Any], *arguments: Any) -> T:
    """Instantiate a user's class, and raise `InputError` if it rejects the options."""
    try:
        return cls(*arguments, **options)
    except (TypeError, ValueError) as error:
        undecorated = "__init__" not in vars(cls) and any(hasattr(cls, name) for name in options)
        hint = "; is @dataclass(frozen=True) missing?" if undecorated else ""
        raise InputError(
            f"cannot make a {cls.__name__}: {one_line_message(error)}{hint}"
        ) from error


def resolve_plugin(spec: str) -> Any:
    """Return the object that a caller passed under this name, or else the class that it names."""
    found = find_class(parse_spec(spec)[0])
    passed = _objects.get(spec)
    return passed if type(passed) is found else found  # The class may have been redefined.


def make_plugin(base: type[T], spec: str, built_in: Sequence[str]) -> T:
    """Return an instance of a user's subclass of `base`, for a name that is not in `built_in`."""
    name, options = parse_spec(spec)
    kind = base.__name__
    found = find_class(name)
    if found is None:
        raise unknown_name_error(
            kind.lower(), name, built_in, f", or name your own as my_module.My{kind}"
        )
    if not issubclass(found, base):
        raise InputError(f"{name} is not a subclass of toyformer.{kind}")
    if isinstance(passed := resolve_plugin(spec), base):
        return passed
    if OBJECT_MARKER in spec:
        raise InputError(
            f"{spec} was a Python object whose options cannot be written in a name: create the "
            "same object again, and pass it to toyformer.make_store, or as a command's scenario, "
            "first"
        )
    return instantiate(found, options)


def source_of(definition: Any) -> str:
    """Return the text of the file that defines a class or function.

    In a notebook there is no such file, so the result is the source of the definition alone.
    """
    if definition.__module__ != "__main__":
        with contextlib.suppress(OSError, TypeError, KeyError):
            path = Path(inspect.getfile(sys.modules[definition.__module__]))
            return path.read_text("utf-8", "replace")
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(definition)
    if inspect.isfunction(definition):
        return _function_source(definition)
    bases = ", ".join(base.__name__ for base in definition.__bases__)
    methods = filter(inspect.isfunction, vars(definition).values())
    lines = [
        f"    {name} = {value!r}\n"
        for name, value in vars(definition).items()
        if isinstance(value, OptionDeclaration)
    ]
    lines += map(_function_source, map(inspect.unwrap, methods))
    return f"class {definition.__name__}({bases}):\n" + "".join(lines)


def _function_source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # Code typed at a prompt has no source, but its bytecode reveals changes.
        code = function.__code__
        constants = [x for x in code.co_consts if not inspect.iscode(x)]
        return f"    # {function.__name__}: {code.co_code.hex()} {code.co_names} {constants}\n"


def is_importable(spec: str) -> bool:
    """Return whether a new process could recreate a user's object from its name alone."""
    return "." in spec.partition(":")[0] and OBJECT_MARKER not in spec
