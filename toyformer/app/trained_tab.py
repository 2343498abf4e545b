"""The tab of trained models."""

from toyformer.app.choices import Choices
from toyformer.app.context import AppContext
from toyformer.app.picture import Card, Picture
from toyformer.app.text import normalize_text, taken_for_caption
from toyformer.data.glyphs.characters import characters_in, word_lengths
from toyformer.errors import InputError
from toyformer.runs.results import to_ink


def draw_trained_models(picture: Picture, context: AppContext, choices: Choices) -> None:
    """Show a text as each trained model draws it, with the best model first."""
    if (comparison := context.comparison) is None:
        picture.heading = "No trained models"
        picture.captions.append(
            "To see trained models here, start the app with “toyformer app --run FOLDER”, where "
            "FOLDER was written by toyformer train or toyformer compare."
        )
        return
    text = normalize_text(choices.text)
    tasks = [models[0].task for models in comparison.models.values()]
    picture.words = word_lengths(text)
    picture.problems += comparison.missing
    count = picture.resolve_memories(context, choices, fewest=len(set(characters_in(text))))
    picture.conditions = comparison.conditions
    in_context = [task for task in tasks if not task.fixed_memories]
    if not in_context:
        picture.heading = "Glyphs stored in the weights"
        del picture.flags["memories"]

    stored = tasks[0].with_extra_glyphs(text).glyphs.pictures_of(text)
    picture.cards.append(Card("stored", to_ink(stored)))
    for label, models in comparison.models.items():
        row = comparison.ranking[label]
        # Models that hold glyphs in their weights come in a few sizes: take the nearest.
        model = min(models, key=lambda model: abs(model.task.memories[0] - count))
        task = model.task
        try:
            pixels = model.draw(text, memories=None if task.fixed_memories else count)
            glyphs = task.with_extra_glyphs(text).glyphs
        except InputError as error:
            picture.problems.append(f"Cannot show {label}: {error}.")
            continue
        captions = [
            taken_for_caption(glyphs.nearest(pixels), glyphs, text),
            f"test score {row['score']:.3f}",
        ]
        if capacity := comparison.capacities[label]:
            captions.append(f"capacity {capacity}")
        if task.fixed_memories:
            captions.append(f"trained on {task.memories[0]:,} glyphs")
            if unseen := task.unseen_chars(text):
                captions.append(f"never stored {''.join(unseen)}")
        picture.cards.append(Card(f"{row['rank']}. {label}", to_ink(pixels), captions))
    if len(comparison.models) > 1:
        picture.captions.append(f"The models are ranked by {comparison.ranked_by}.")

    max_test_memories = min(
        (len(task.glyphs.splits[task.split]) for task in in_context), default=count
    )
    if 0 < len(in_context) < len(tasks):
        picture.command_note = "No single command draws these models, since their tasks differ."
    elif count > max_test_memories:
        picture.command_note = (
            f"No command draws this picture, since demo recall stores at most the "
            f"{max_test_memories:,} test glyphs."
        )
    else:
        picture.set_command("recall", run=comparison.folder, char=text)
