"""The source of the user's own stores, layers and scenarios, of which a run keeps a copy."""

from pathlib import Path

from toyformer import plugins
from toyformer.model.slots import users_class
from toyformer.runs import folder as files
from toyformer.sources.scenarios import SCENARIOS
from toyformer.summary import UsersLayers
from toyformer.support.files import digest, file_name, write_atomically


def users_layers(*specs: str) -> UsersLayers:
    """For each of the user's own layers among `specs`: its `source`, `digest` and `file` name."""
    layers = {}
    for spec in specs:
        if spec not in SCENARIOS and (cls := users_class(spec)) is not None:
            source = plugins.source_of(cls)
            name = plugins.parse_spec(spec)[0]
            stem = name.rpartition(".")[0] or name
            layers[spec] = {
                "source": source,
                "digest": digest(source),
                "file": f"{file_name(stem)}.py",
            }
    return layers


def save_layers(folder: Path, layers: UsersLayers) -> UsersLayers:
    """Keep their source beside the run, and return the rest for its summary."""
    for layer in layers.values():
        write_atomically(folder / files.LAYERS / layer["file"], layer["source"])
    return {spec: {"digest": it["digest"], "file": it["file"]} for spec, it in layers.items()}
