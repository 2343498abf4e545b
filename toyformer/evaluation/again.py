"""Examining a saved model again, under other conditions than it was trained in."""

from collections.abc import Iterable

from toyformer.evaluation.examination import examine
from toyformer.evaluation.ranking import line_of
from toyformer.evaluation.trained import TrainedModel
from toyformer.results import Results
from toyformer.settings.validation import flatten


def examine_again(run: Results, model: TrainedModel, also: Iterable[str]) -> Results:
    """The training's settings name the model's line, and the test's fill its columns.

    There is a column for each setting that its comparison varied, and for those in `also`.
    """
    results = examine(model, None)
    results.folder, results.settings = run.folder, run.settings
    results.summary = run.summary | results.summary | {"memories": model.task.memories}
    tested = flatten(model.task.recipe.model_dump(mode="json"))
    for name in [*line_of(run)["varied"], *also]:
        results.table[name] = tested[name]
    return results
