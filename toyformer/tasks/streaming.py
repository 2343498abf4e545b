"""Running a context model among very many memories, without holding them all."""

from collections.abc import Iterator

import torch
from torch import Tensor

from toyformer.data.glyphs.glyph_set import Indices, Pictures
from toyformer.model import ContextMemory, Transformer
from toyformer.model.transformer import Block
from toyformer.stores.runtime.sequence import Memories
from toyformer.stores.runtime.streaming import streamed_recall
from toyformer.support.limits import require_memory
from toyformer.tasks.base import ModelInputs
from toyformer.tasks.context_models import ContextModel

STREAM_CHUNK = 4096
"""At most this many memories are held at once."""


def streamed_logits(model: Transformer, inputs: ModelInputs, pixels: Pictures) -> Pictures:
    """Return the logits for memories that hold `pixels[rows]`, one sequence at a time."""
    assert isinstance(model, ContextModel)
    queries, keys, rows, pixels = model.to_model_device(*inputs, pixels)
    sequences = list(zip(queries.split(1), keys.split(1), rows.split(1), strict=True))
    layers = model.layers(ContextMemory)
    # A causal or deeper model cannot stream, since a memory's token depends on other memories.
    # A store of unknown state size keeps every memory anyway.
    if model.causal or len(model.blocks) > 1 or not (layers and layers[0].state_size(1) > 0):
        count = keys.shape[1]
        numbers = (1 + model.causal) * 12 * (model.to_pixels.in_features + pixels[0].numel())
        require_memory(count * numbers, f"a sequence of {count:,} memories", "use fewer")
        return torch.cat([model(q, k, pixels[r]) for q, k, r in sequences])
    return torch.cat([_stream_sequence(model, pixels, *sequence) for sequence in sequences])


def _stream_sequence(
    model: ContextModel, pixels: Pictures, queries: Tensor, keys: Tensor, rows: Indices
) -> Pictures:
    """Run a model of one block by hand: write the memories a chunk at a time, and then read."""
    (block,), (layer,), count = model.layers(Block), model.layers(ContextMemory), keys.shape[1]

    def chunks() -> Iterator[Memories]:
        for positions in torch.arange(count).split(STREAM_CHUNK):
            tokens = model.memory_tokens(keys[:, positions], pixels[rows[:, positions]])
            yield Memories(*layer.to_memories(block.context_norm(tokens)))

    x = model.key_tokens(queries)
    recalled = streamed_recall(
        layer.store(), layer.to_queries(block.context_norm(x)), count, chunks()
    )
    x = block.add_residual(x, layer.to_output(recalled, x))
    return model.pixel_logits(block.apply_weight_memory(x))
