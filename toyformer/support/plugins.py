"""Users' own stores, layers and scenarios: their names, and the source that defines them.

Settings hold names alone, so that they can be saved. This module leads from a name back to the
class or the object that a caller passed.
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

from toyformer.errors import InputError, one_line, unknown
from toyformer.support.files import digest

T = TypeVar("T")

OBJECT = ":object=#"
"""Starts the end of a name that cannot spell out all its object's options."""

_unimportable: dict[str, tuple[type, object]] = {}
"""Classes from a notebook, a script or a function's body, by their bare names. Beside each is what
the notebook or script called by that name at the time."""
_objects: dict[str, Any] = {}


def parse_spec(spec: str) -> tuple[str, dict[str, Any]]:
    """Split `name:option=value:option=value`."""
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
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def format_spec(name: str, options: dict[str, Any]) -> str:
    """Undo `parse_spec`."""
    return ":".join([name, *(f"{option}={value}" for option, value in options.items())])


def name_of(given: object) -> str:
    """The name by which `find_class` finds a class again, or `make_own` an object."""
    if isinstance(given, type):
        name = _class_name(given)
        _objects.pop(name, None)
        return name
    options = vars(given)
    plain = {key: value for key, value in options.items() if isinstance(value, int | float | str)}
    name = format_spec(_class_name(type(given)), plain)
    # An option such as a tuple or a dict has no spelling, unless it is the class's default.
    unspelt = options.keys() - plain.keys()
    if any(options[key] is not getattr(type(given), key, dataclasses.MISSING) for key in unspelt):
        in_full = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in options.items()}
        name += OBJECT + digest(repr(in_full))[:6]
    _objects[name] = given
    return name


def _class_name(cls: type) -> str:
    importable = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    if importable and cls.__module__ != "__main__":
        return f"{cls.__module__}.{cls.__name__}"
    _unimportable[cls.__name__] = cls, _in_main(cls.__name__)
    return cls.__name__


def _in_main(name: str) -> object:
    return getattr(sys.modules["__main__"], name, None)


def require_distinct_names(given: Iterable[object]) -> None:
    """Refuse two classes of one name, as a factory or an edited notebook cell makes them."""
    classes: dict[str, type] = {}
    for each in given:
        cls = each if isinstance(each, type) else type(each)
        if classes.setdefault(name_of(each), cls) is not cls:
            raise InputError(
                f"two different classes are called {cls.__name__}: give each its own __name__"
            )


def find_class(name: str) -> type | None:
    """Import `module.Class`, looking in the working folder too. None for an unknown bare name."""
    module_name, _, attribute = name.rpartition(".")
    if not module_name:
        passed, defined_then = _unimportable.get(name, (None, None))
        defined_now = _in_main(name)
        found = passed if defined_now is defined_then else defined_now  # a cell was run again
        return found if isinstance(found, type) else None
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except Exception as error:  # the user's file may raise anything
        raise InputError(
            f"cannot import {name} from the working folder or the installed packages: "
            f"{type(error).__name__}: {one_line(error)}"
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
    """Call a user's class, and blame the options if they do not fit it."""
    try:
        return cls(*arguments, **options)
    except (TypeError, ValueError) as error:
        undecorated = "__init__" not in vars(cls) and any(hasattr(cls, name) for name in options)
        hint = "; is @dataclass(frozen=True) missing?" if undecorated else ""
        raise InputError(f"cannot make a {cls.__name__}: {one_line(error)}{hint}") from error


def passed_as(spec: str) -> Any:
    """The object that a caller passed under this name, or else the class that it names."""
    found = find_class(parse_spec(spec)[0])
    passed = _objects.get(spec)
    return passed if type(passed) is found else found  # the class may have been defined again


def make_own(base: type[T], spec: str, built_in: Sequence[str]) -> T:
    """An instance of a user's subclass of `base`, for a name that is not among the `built_in`."""
    name, options = parse_spec(spec)
    kind = base.__name__
    found = find_class(name)
    if found is None:
        raise unknown(kind.lower(), name, built_in, f", or name your own as my_module.My{kind}")
    if not issubclass(found, base):
        raise InputError(f"{name} is not a subclass of toyformer.{kind}")
    if isinstance(passed := passed_as(spec), base):
        return passed
    if OBJECT in spec:
        raise InputError(
            f"{spec} was a Python object with options that a name cannot hold: make the same "
            "object, and first pass it to toyformer.make_store or as a command's scenario"
        )
    return instantiate(found, options)


def source_of(defined: Any) -> str:
    """The file that defines a class or function or, in a notebook, its own source."""
    if defined.__module__ != "__main__":
        with contextlib.suppress(OSError, TypeError, KeyError):
            path = Path(inspect.getfile(sys.modules[defined.__module__]))
            return path.read_text("utf-8", "replace")
    with contextlib.suppress(OSError, TypeError):
        return inspect.getsource(defined)
    if inspect.isfunction(defined):
        return _function_source(defined)
    bases = ", ".join(base.__name__ for base in defined.__bases__)
    methods = filter(inspect.isfunction, vars(defined).values())
    return f"class {defined.__name__}({bases}):\n" + "".join(map(_function_source, methods))


def _function_source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except OSError:  # typed at a prompt: the compiled form still shows when it changes
        code = function.__code__
        constants = [x for x in code.co_consts if not inspect.iscode(x)]
        return f"    # {function.__name__}: {code.co_code.hex()} {code.co_names} {constants}\n"


def is_importable(spec: str) -> bool:
    """Whether a new process could make a user's object from its name alone."""
    return "." in spec.partition(":")[0] and OBJECT not in spec
