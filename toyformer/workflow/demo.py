"""What a demo settles before it measures: its stores and keys, or its trained models.

Their flags are None until they are given, since what they then stand for depends on the others.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field

from toyformer.errors import InputError
from toyformer.evaluation.trained import Models
from toyformer.experiments import forgetting
from toyformer.experiments.setup import Setup
from toyformer.glyphs import load_glyph_set
from toyformer.results import Results
from toyformer.runs.models import load_models, trained_runs
from toyformer.settings import GlyphSource, flags
from toyformer.settings.groups import KeySource
from toyformer.sources.keys import RealKeys, load_keys
from toyformer.support.devices import choose_device
from toyformer.workflow.job import USUAL, Job

Stores = Annotated[
    flags.Stores | None,
    Field(
        description="the stores, as in outer relu2 softmax:beta=4 my_module.MyStore (default: a "
        "choice that suits the other flags)"
    ),
]
Run = Annotated[flags.InputRuns, Field(description="use the trained models in this folder")]


def settle_stores(job: Job, usual: Sequence[str]) -> Sequence[str]:
    """Those that were given, or else the usual ones or, under a scenario, those that forget."""
    has_scenario = job.settings.get("scenario") not in (None, "all")
    stores = job.settings["stores"] or list(forgetting.STORES if has_scenario else usual)
    job.settle(stores=stores)
    return stores


def settle_setup(job: Job, needs_glyphs: bool = False) -> Setup:
    """The experiment that the flags describe. It has glyphs if it needs them, or a flag asks."""
    flags = job.flags
    glyphs = None
    keys = _settle_keys(job, flags) if isinstance(flags, KeySource) else None
    if needs_glyphs or chooses_glyphs(job):
        glyphs = load_glyph_set(flags, also=job.settings.get("char"))
    given = {field.name: job.settings.get(field.name) for field in dataclasses.fields(Setup)}
    given |= {"keys": keys, "glyphs": glyphs, "device": choose_device(flags.device)}
    return Setup(**{name: value for name, value in given.items() if value is not None})


def chooses_glyphs(job: Job) -> bool:
    """Whether any flag says which glyphs to store."""
    return any(job.settings[name] != usual for name, usual in GlyphSource())


def _settle_keys(job: Job, source: KeySource) -> RealKeys | None:
    """The real keys, if any are named. The keys' dimension and the similarity are then settled."""
    job.settle(**{name: job.settings[name] or usual for name, usual in USUAL.items()})
    if source.keys is None:
        job.refuse("without --keys", "tensor", "transpose", "prepare")
        return None
    keys = load_keys(source.keys, source.tensor, source.transpose, source.prepare)
    if source.dim not in (None, keys.dim):
        raise InputError(
            f"--dim is {source.dim}, but the keys in {source.keys} have dimension {keys.dim}: "
            "leave --dim out"
        )
    if source.keys_fingerprint not in (None, keys.record["fingerprint"]):
        keys.notes.append(f"The keys in {source.keys} have changed since the config was saved.")
    job.settle(dim=keys.dim, keys_fingerprint=keys.record["fingerprint"])
    return keys


def publish_trained(job: Job, measure: Callable[[Models], Results]) -> Results:
    """Measure the models of `--run`, or those of them that hold one of `--stores`.

    A similarity, a scenario or characters that are given take the place of each model's own.
    """
    if isinstance(job.flags, KeySource):
        own = *GlyphSource.model_fields, *KeySource.model_fields
        job.refuse("with --run, whose models have their own", *own)
        job.settle(dim=None)
    folder = Path(job.flags.run).expanduser()
    runs, missing = trained_runs(folder)
    if stores := job.flags.stores:
        if absent := set(stores) - {run.summary["store"] for run in runs}:
            raise InputError(f"{folder} holds no trained model of {', '.join(sorted(absent))}")
        runs = [run for run in runs if run.summary["store"] in stores]
    test = job.given("similarity", "scenario", "char")
    results = measure(load_models(runs, choose_device(job.flags.device), **test))
    results.notes.extend(missing)
    return job.publish(results, runs)
