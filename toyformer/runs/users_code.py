"""The source of the user's own stores, layers and scenarios, of which a run keeps a copy."""

import ast
import contextlib
import dis
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import CodeType
from typing import Any

from toyformer.data.scenarios import SCENARIOS
from toyformer.model.slots import users_class
from toyformer.runs import layout, manifest
from toyformer.stores.learning import declared_options
from toyformer.support import plugins
from toyformer.support.files import digest, safe_file_name

_LIBRARY_FOLDERS = {"site-packages", "dist-packages"}


def collect_user_sources(*specs: str) -> dict[str, dict[str, str]]:
    """Return the `source_files` of each spec that names one of the user's classes."""
    user_specs = [spec for spec in specs if spec not in SCENARIOS and users_class(spec) is not None]
    return {spec: source_files(spec) for spec in user_specs}


def source_files(spec: str) -> dict[str, str]:
    """Return the source of a class's file, then of the user's other code that it depends on."""
    cls = users_class(spec)
    assert cls is not None
    name = plugins.parse_spec(spec)[0]
    stem = safe_file_name(name.rpartition(".")[0] or name)
    files = {f"{stem}.py": plugins.source_of(cls)}
    modules: dict[str, str] = {}
    if cls.__module__ == "__main__":
        definitions: dict[str, str] = {}
        _collect_globals(cls, definitions, modules)
        if definitions:
            files[f"{stem}-globals.py"] = "\n".join(definitions.values())
    else:
        _collect_module(cls.__module__, modules)
        modules.pop(cls.__module__, None)
    return files | {f"{safe_file_name(module)}.py": text for module, text in modules.items()}


def _collect_module(name: str, sources: dict[str, str]) -> None:
    """Add a user's module to `sources`, with its packages and the user's modules it imports."""
    spec = _find_user_module(name)
    if spec is None or name in sources or not (spec.origin or "").endswith(".py"):
        return
    sources[name] = source = Path(str(spec.origin)).read_text("utf-8", "replace")
    package = name if spec.submodule_search_locations else name.rpartition(".")[0]
    _collect_module(name.rpartition(".")[0], sources)
    # A bad import may lie in a branch that never runs.
    with contextlib.suppress(SyntaxError, ImportError):
        for node in ast.walk(ast.parse(source.lstrip("\ufeff"))):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    _collect_module(alias.name, sources)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, package)
                for imported in (base, *(f"{base}.{alias.name}" for alias in node.names)):
                    _collect_module(imported, sources)


def _find_user_module(name: str) -> ModuleSpec | None:
    """Find a module without importing it, unless it is toyformer's, Python's or a library's."""
    package = name.rpartition(".")[0]
    if name in ("", "toyformer", "__main__", *sys.stdlib_module_names):
        return None
    if not package:
        loaded = sys.modules.get(name)
        spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(name)
    elif (parent := _find_user_module(package)) and parent.submodule_search_locations:
        spec = PathFinder.find_spec(name.rpartition(".")[2], parent.submodule_search_locations)
    else:  # A name such as `helper.SCALE` is not a module.
        return None
    if spec is None:
        return None
    locations = [str(spec.origin)] if spec.has_location else spec.submodule_search_locations or []
    is_installed = any(
        _LIBRARY_FOLDERS.intersection(Path(location).parts) for location in locations
    )
    return spec if locations and not is_installed else None


def _collect_globals(definition: Any, definitions: dict[str, str], modules: dict[str, str]) -> None:
    """Add the globals that a class or function of a notebook or script uses.

    The whole notebook cannot be saved, and most changes to a script leave its layer as it was.
    """
    is_class = isinstance(definition, type)
    used = {base.__name__: base for base in definition.__bases__} if is_class else {}
    members = vars(definition).values() if is_class else [definition]
    functions = list(filter(inspect.isfunction, members))
    if is_class and getattr(definition, "builtin_tensor_options", None):
        functions = list(map(inspect.unwrap, functions))  # `Store` has wrapped its `recall`.
    for option in declared_options(definition).values() if is_class else ():
        functions += filter(inspect.isfunction, (option.start, option.bare))
    for function in functions:
        names = _global_names(function.__code__)
        used |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, value in used.items():
        if name in definitions or value is definition:
            continue
        if isinstance(value, int | float | str):
            definitions[name] = f"{name} = {value!r}\n"
        elif inspect.ismodule(value):
            _collect_module(value.__name__, modules)
        elif isinstance(value, type) or inspect.isfunction(value):
            if value.__module__ == "__main__":
                definitions[name] = plugins.source_of(value)
                _collect_globals(value, definitions, modules)
            elif value.__module__ in sys.modules:
                _collect_module(value.__module__, modules)


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _global_names(inner)


def changed_files(saved: Mapping[str, str], sources: Mapping[str, str]) -> list[str]:
    """Return the files whose text in `sources` no longer matches their `saved` digest."""
    return [
        name
        for name, saved_digest in saved.items()
        if digest(sources.get(name, "")) != saved_digest
    ]


def source_digests(layers: Mapping[str, Mapping[str, str]]) -> dict[str, dict[str, str]]:
    """Return the digest of each layer's source files, for a run's summary."""
    return {
        spec: {name: digest(text) for name, text in files.items()} for spec, files in layers.items()
    }


def save_sources(folder: Path, layers: Mapping[str, Mapping[str, str]]) -> None:
    """Keep the layers' source files beside the run."""
    texts = {name: text for files in layers.values() for name, text in files.items()}
    manifest.write_files(folder, {f"{layout.LAYERS}/{name}": text for name, text in texts.items()})
