"""The flags that demos share, and what a demo settles before it measures."""

from collections.abc import Callable, Sequence
from typing import Any

from toyformer.cli.job import DEMO_DEFAULTS, CommonFlags, Job
from toyformer.config import GlyphSource, flags
from toyformer.config.groups import KeySource
from toyformer.data.glyphs import load_glyph_set
from toyformer.data.keys import RealKeys, load_keys
from toyformer.errors import InputError
from toyformer.evaluation.saved_models import load_models, trained_runs
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.experiments import forgetting
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Results
from toyformer.support.devices import choose_device


class Sampling(CommonFlags, GlyphSource):
    """What every demo draws its memories and queries with."""

    similarity: flags.Similarity = 1.0
    seed: flags.Seed = 0
    device: flags.Device = "auto"


class WithKeys(Sampling, KeySource):
    """Of a demo that takes real keys. None stands for what suits the other flags."""

    stores: flags.StoreNames | None = None
    """the stores, as in outer relu2 softmax:beta=4 my_module.MyStore (default: a choice that suits
    the other flags)"""
    memories: flags.OptionalMemoryCounts = None


class WithRun(WithKeys):
    """Of a demo that also takes trained models."""

    run: flags.InputRuns = None
    """use the trained models in this folder"""
    similarity: flags.SimilarityOrOwn = None  # type: ignore[assignment]


def settle_setup(
    job: Job[Any], usual_stores: Sequence[str] = (), needs_glyphs: bool = False
) -> Setup:
    """The experiment that the flags describe. It has glyphs if it needs them, or a flag asks.

    Its stores are those that were given, or the usual ones or, under a scenario, those that forget.
    """
    if getattr(job.settings, "scenario", None) not in (None, "all"):
        usual_stores = forgetting.STORES
    job.fill_in(stores=job.settings.stores or tuple(usual_stores))
    made: dict[str, object] = {"device": choose_device(job.settings.device)}
    if isinstance(job.settings, KeySource):
        made["keys"] = _settle_keys(job, job.settings)
    if needs_glyphs or chooses_glyphs(job):
        made["glyphs"] = load_glyph_set(job.settings, also=getattr(job.settings, "char", None))
    return Setup.of_flags(job.saved_settings() | made)


def chooses_glyphs(job: Job[Any]) -> bool:
    """Whether any flag says which glyphs to store."""
    return any(getattr(job.settings, name) != usual for name, usual in GlyphSource())


def _settle_keys(job: Job[Any], source: KeySource) -> RealKeys | None:
    """The real keys, if any are named. The keys' dimension and the similarity are then settled."""
    job.fill_in(
        **{name: getattr(job.settings, name) or usual for name, usual in DEMO_DEFAULTS.items()}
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


def publish_trained(
    job: Job[Any], measure: Callable[[dict[str, list[TrainedModel]], Setup], Results]
) -> Results:
    """Measure the models of `--run`, or those of them that hold one of `--stores`.

    A similarity, a scenario or characters that are given take the place of each model's own.
    """
    if isinstance(job.settings, KeySource):
        own = *GlyphSource.model_fields, *KeySource.model_fields
        job.refuse_flags("with --run, whose models have their own", *own)
        job.fill_in(dim=None)
    runs, missing = trained_runs(job.settings.run)
    if stores := job.settings.stores:
        if absent := set(stores) - {run.summary["store"] for run in runs}:
            raise InputError(
                f"{job.settings.run} holds no trained model of {', '.join(sorted(absent))}"
            )
        runs = [run for run in runs if run.summary["store"] in stores]
    test = job.values_of("similarity", "scenario", "char")
    models = load_models(runs, choose_device(job.settings.device), **test)
    results = measure(models, Setup.of_flags(job.saved_settings()))
    results.summary["task"] = runs[0].settings["task"]
    results.note(*missing)
    return job.publish(results, runs)
