"""Running a context model among very many memories, without holding them all."""

import torch
from torch import Tensor

from toyformer.glyphs.glyph_set import Pictures, Rows
from toyformer.limits import require_memory
from toyformer.model import ContextMemory, Transformer
from toyformer.stores.stream import Stream

PIECE = 4096
"""Up to so many memories are held at once. Beyond it, inputs name their glyphs by row."""


def answer_in_pieces(
    model: Transformer, queries: Tensor, keys: Tensor, rows: Rows, pixels: Pictures, asked: Rows
) -> tuple[Pictures, Tensor | None]:
    """The logits for memories that hold `pixels[rows]`, and each head's ISR if it was streamed."""
    pixels, layers = pixels.to(keys), model.layers(ContextMemory)
    sequences = [x.split(1) for x in (queries, keys, rows, asked)]
    if model.causal or len(model.blocks) > 1 or not layers:
        # Here a memory's token depends on other memories, so a sequence must be whole.
        numbers = (1 + model.causal) * 12 * (model.to_pixels.in_features + pixels[0].numel())
        require_memory(
            keys.shape[1] * numbers, f"a sequence of {keys.shape[1]:,} memories", "use fewer"
        )
        return torch.cat(
            [model(q, k, pixels[r]) for q, k, r, _ in zip(*sequences, strict=True)]
        ), None
    logits, squares = [], []
    for asking, own_keys, own_rows, targets in zip(*sequences, strict=True):
        stream = Stream(layers[0].store(), keys.shape[1], targets[0])
        with layers[0].store.register_forward_hook(lambda *_, own=stream: own):
            for some_keys, some in zip(
                own_keys.split(PIECE, 1), own_rows.split(PIECE, 1), strict=True
            ):
                so_far = model(asking, some_keys, pixels[some])
        logits.append(so_far)
        squares.append((stream.signal, stream.noise))
    signal, noise = (torch.cat(parts).sum((0, 2, 3)) for parts in zip(*squares, strict=True))
    return torch.cat(logits), (noise / signal).sqrt()
