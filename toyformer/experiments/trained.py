"""A trained model together with its glyphs: what `load_model` returns."""

import torch
from torch import Tensor, nn

from toyformer.errors import InputError
from toyformer.experiments.tasks import Inputs, Task, make_task
from toyformer.glyphs.characters import characters_in
from toyformer.glyphs.glyph_set import Pictures
from toyformer.glyphs.loading import including
from toyformer.model import ContextModel, Transformer
from toyformer.stores.shapes import batch_shape, one_batch


class TrainedModel(nn.Module):
    """Draws characters from memory."""

    def __init__(self, transformer: Transformer, task: Task) -> None:
        super().__init__()
        self.transformer, self.task = transformer, task

    def forward(self, *inputs: Tensor) -> Pictures:
        like = self.transformer.mean_glyph
        logits: Tensor = self.transformer(*on_device_of(like, inputs))
        return logits.sigmoid()

    @torch.no_grad()
    def draw(self, text: str, *, memories: int | None = None, seed: int = 0) -> Pictures:
        """The characters as recalled from among so many memories: (characters, H, W), in 0..1.

        A model that holds its glyphs in its weights draws from the code points alone.
        """
        text = "".join(characters_in(text))
        if not text:
            raise InputError("there is no character to draw: the text is empty")
        if (memories is not None and not memories > 0) or not seed >= 0:
            raise InputError(
                f"memories must be above 0 and seed at least 0, not {memories} and {seed}"
            )
        task = self.task if self.task.recipe.task == "weights" else self.task_with(text)
        drawn: Pictures = self(*task.prompt(text, memories, seed))[0].float().cpu()
        return drawn

    def task_with(self, text: str) -> Task:
        """The model's task, with glyphs from its font for any of `text` that its set lacks."""
        glyphs = including(self.task.glyphs, text, self.task.recipe)
        return self.task if glyphs is self.task.glyphs else make_task(self.task.recipe, glyphs)

    def recall(self, queries: Tensor, keys: Tensor, pixels: Pictures) -> Pictures:
        """Store pixels (..., M, H, W) in 0..1 under unit keys (..., M, d), and draw each query."""
        if not isinstance(self.transformer, ContextModel):
            raise InputError("this model holds its glyphs in its weights: use draw")
        shape, dim = self.transformer.mean_glyph.shape, self.transformer.key_dim
        if pixels.ndim < 3 or pixels.shape[-2:] != shape or keys.shape[-1:] != (dim,):
            raise InputError(
                f"this model takes keys (..., M, {dim}) and pixels (..., M, {shape[0]}, {shape[1]})"
            )
        if pixels.numel() and not 0 <= pixels.min() <= pixels.max() <= 1:
            raise InputError("pixels must lie in 0..1: divide a glyph table's by 255")
        flat = pixels.flatten(-2).float()
        batch = batch_shape(queries, keys, flat, None, causal=False)
        asking, stored, flat = (one_batch(x, batch) for x in (queries, keys, flat))
        drawn: Pictures = self(asking, stored, flat.view(*flat.shape[:2], *shape))
        return drawn.view(*batch, queries.shape[-2], *shape)

    def unstored(self, text: str) -> list[str]:
        """The characters of `text` that are not among those trained on."""
        glyphs, stored = self.task.glyphs, set(self.task.trained_on.tolist())
        chars = dict.fromkeys(characters_in(text))
        return [c for c in chars if c not in glyphs or int(glyphs.rows(c)) not in stored]


def on_device_of(like: Tensor, inputs: Inputs) -> Inputs:
    """Inputs on a model's device and, if they are not whole numbers, in its precision."""
    return tuple(x.to(like) if x.is_floating_point() else x.to(like.device) for x in inputs)
