"""Running a context model among very many memories, without holding them all."""

from collections.abc import Iterator

import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import Indices, Pictures
from toyformer.model import ContextMemory, Transformer
from toyformer.model.transformer import Block
from toyformer.stores.runtime.streaming import MemoryChunk, streamed_recall
from toyformer.support.limits import require_memory
from toyformer.tasks.base import Answer, ModelInputs
from toyformer.tasks.context_models import ContextModel

STREAM_CHUNK = 4096
"""At most this many memories are held at once."""


def answer_in_pieces(
    model: Transformer, inputs: ModelInputs, pixels: Pictures, asked: Indices
) -> Answer:
    """The logits for memories that hold `pixels[rows]`, and each head's ISR if it was streamed."""
    assert isinstance(model, ContextModel)
    queries, keys, rows, pixels = model.to_model_device(*inputs, pixels)
    sequences = list(zip(*(x.split(1) for x in (queries, keys, rows, asked)), strict=True))
    has_weights = any(layer.store.has_weights() for layer in model.layers(ContextMemory))
    if model.causal or len(model.blocks) > 1 or not has_weights:
        # A memory's token depends on other memories, or a value cannot carry probes.
        count = keys.shape[1]
        numbers = (1 + model.causal) * 12 * (model.to_pixels.in_features + pixels[0].numel())
        require_memory(count * numbers, f"a sequence of {count:,} memories", "use fewer")
        return torch.cat([model(q, k, pixels[r]) for q, k, r, _ in sequences]), None
    streamed = [_stream_sequence(model, pixels, *sequence) for sequence in sequences]
    logits, signal, noise = (torch.cat(parts) for parts in zip(*streamed, strict=True))
    return logits, (noise.sum((0, 2, 3)) / signal.sum((0, 2, 3))).sqrt()


def _stream_sequence(
    model: ContextModel,
    pixels: Pictures,
    queries: Tensor,
    keys: Tensor,
    rows: Indices,
    asked: Indices,
) -> tuple[Pictures, Tensor, Tensor]:
    """A model of one block, step by step: write the memories a piece at a time, and then read."""
    (block,), (layer,), count = model.layers(Block), model.layers(ContextMemory), keys.shape[1]

    def pieces() -> Iterator[MemoryChunk]:
        for places in torch.arange(count).split(STREAM_CHUNK):
            tokens = model.memory_tokens(keys[:, places], pixels[rows[:, places]])
            is_target = (asked.T.cpu() == places).to(keys.device)
            yield MemoryChunk(*layer.to_memories(block.context_norm(tokens)), is_target)

    x = model.key_tokens(queries)
    asking = layer.to_queries(block.context_norm(x))
    recalled, signal, noise = streamed_recall(layer.store(), asking, count, pieces())
    x = block.add_residual(x, layer.to_output(recalled, x))
    return model.pixel_logits(block.apply_weight_memory(x)), signal, noise
