"""The flags that the demos share, and the step from those flags to an experiment's setup."""

from collections.abc import Callable, Sequence
from typing import Any

from toyformer.cli.job import DEMO_DEFAULTS, CommonFlags, Job
from toyformer.config import GlyphSource, flags
from toyformer.config.groups import KeySource
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.keys import RealKeys, load_keys
from toyformer.errors import InputError
from toyformer.evaluation.isr import MIN_ISR_RECALLS
from toyformer.evaluation.saved_models import find_trained_runs, load_models
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.experiments import forgetting
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results
from toyformer.support.devices import choose_device


class SamplingFlags(CommonFlags, GlyphSource):
    """The flags that say how a demo samples its memories and queries."""

    similarity: flags.Similarity = 1.0
    seed: flags.Seed = 0
    device: flags.Device = "auto"


class RealKeyFlags(SamplingFlags, KeySource):
    """The flags of a demo that takes real keys. A None is filled in to suit the other flags."""

    stores: flags.StoreNames | None = None
    """the stores, as in outer relu2 softmax:beta=4 my_module.MyStore (default: a choice that suits
    the other flags)"""
    memories: flags.OptionalMemoryCounts = None


class TrainedModelFlags(RealKeyFlags):
    """The flags of a demo that also takes trained models."""

    run: flags.InputRuns = None
    """use the trained models in this folder"""
    similarity: flags.OptionalSimilarity = None  # type: ignore[assignment]


def build_setup(
    job: Job[Any],
    default_stores: Sequence[str] = (),
    needs_glyphs: bool = False,
    default_trials: int = 0,
) -> Setup:
    """Return the setup of the experiment that the flags describe.

    Glyphs are loaded if the demo needs them or a flag asks for them. Without `--stores`, the stores
    are `default_stores` or, under a scenario, the stores that forget.
    """
    if getattr(job.settings, "scenario", None) not in (None, "all"):
        default_stores = forgetting.STORES
    job.fill_in(stores=job.settings.stores or tuple(default_stores))
    loaded: dict[str, object] = {"device": choose_device(job.settings.device)}
    if isinstance(job.settings, KeySource):
        loaded["keys"] = _load_real_keys(job, job.settings)
    if needs_glyphs or has_glyph_flags(job):
        loaded["glyphs"] = load_glyph_set(job.settings, also=getattr(job.settings, "char", None))
    if default_trials and job.settings.trials is None:
        loaded |= {"trials": default_trials, "min_recalls": MIN_ISR_RECALLS}
    return Setup.from_flags(job.saved_settings() | loaded)


def has_glyph_flags(job: Job[Any]) -> bool:
    """Return whether any flag says which glyphs to store."""
    return any(getattr(job.settings, name) != default for name, default in GlyphSource())


def _load_real_keys(job: Job[Any], source: KeySource) -> RealKeys | None:
    """Load the real keys, if any are named, and fill in the key dimension and the similarity."""
    job.fill_in(
        **{name: getattr(job.settings, name) or default for name, default in DEMO_DEFAULTS.items()}
    )
    if source.keys is None:
        job.refuse_flags("without --keys", "tensor", "transpose", "prepare")
        return None
    keys = load_keys(source.keys, source.tensor, source.transpose, source.prepare)
    if source.dim not in (None, keys.dim):
        raise InputError(
            f"--dim is {source.dim}, but the keys in {source.keys} have dimension {keys.dim}: "
            "leave --dim out"
        )
    if source.keys_fingerprint not in (None, keys.record["fingerprint"]):
        keys.notes.append(f"The keys in {source.keys} have changed since the config was saved.")
    job.fill_in(dim=keys.dim, keys_fingerprint=keys.record["fingerprint"])
    return keys


def publish_for_models(
    job: Job[Any], measure: Callable[[dict[str, list[TrainedModel]], Setup], Results]
) -> Results:
    """Measure the models of `--run` that match `--stores`, and publish the results.

    A similarity, scenario or characters given as flags override each model's own.
    """
    if isinstance(job.settings, KeySource):
        unused_flags = *GlyphSource.model_fields, *KeySource.model_fields
        job.refuse_flags("with --run, whose models have their own", *unused_flags)
        job.fill_in(dim=None)
    runs, missing = find_trained_runs(job.settings.run)
    if stores := job.settings.stores:
        if absent := set(stores) - {run.summary["store"] for run in runs}:
            raise InputError(
                f"{job.settings.run} holds no trained model of {', '.join(sorted(absent))}"
            )
        runs = [run for run in runs if run.summary["store"] in stores]
    overrides = job.flag_values("similarity", "scenario", "char")
    models = load_models(runs, choose_device(job.settings.device), **overrides)
    results = measure(models, Setup.from_flags(job.saved_settings()))
    results.summary["task"] = runs[0].settings["task"]
    results.add_notes(*missing)
    return job.publish(results, runs)
