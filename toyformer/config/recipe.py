"""The settings that determine a trained model. The defaults match configs/context.yaml."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from toyformer.config import flags
from toyformer.config.flags import (
    Count,
    Dimension,
    Fraction,
    LayerName,
    MemoryCount,
    PositiveNumber,
)
from toyformer.config.groups import GlyphSource
from toyformer.config.validation import Settings
from toyformer.errors import InputError
from toyformer.support import limits

SlotName = Annotated[LayerName, BeforeValidator(lambda name: "none" if name is None else name)]


def split_hybrid(stores: str) -> list[str]:
    """Split a hybrid such as `mamba2+softmax` into its stores, but not at the plus in `1e+3`."""
    parts = [part.strip() for part in re.split(r"\+(?![\d.])", stores)]
    if not all(parts):
        raise InputError(f"cannot read {stores!r}: write a hybrid as mamba2+softmax")
    return parts


class ModelConfig(Settings):
    """The shape of the transformer."""

    context_store: SlotName = "softmax"
    """the store that holds the context: a name, a hybrid such as mamba2+softmax, or none"""
    weight_store: SlotName = "relu2"
    """the store in the place of each MLP: a name, swiglu-untied, or none"""
    width: Dimension = 256
    """the width of the residual stream"""
    depth: Annotated[Count, Field(le=256)] = 1
    """the number of blocks"""
    heads: Annotated[Count, Field(le=limits.MAX_DIM)] = 1
    """the number of heads in each context layer, or in each MLP if the model has no context
    layer"""
    key_dim: Dimension | None = 16
    """the key dimension of each head; null means width / heads"""
    weight_memories: MemoryCount = 256
    """how many keys and values (hidden units) each MLP has"""
    convolution: Annotated[Count, Field(le=64)] = 2
    """in the causal task, the kernel size of the causal convolution before each context layer"""
    write_gate: bool | None = None
    """learn a write strength for each token (default: only in the causal task)"""
    orthogonal: bool = True
    """use orthogonal initialisation for the matrices that a glyph passes through, which speeds up
    training"""
    head_start: bool = True
    """initialise a store's key projection as a copy of its query projection, and train its learned
    options and decay biases at ten times the learning rate; when this is off, every scalar
    parameter gets that higher rate, in a store or in a module of your own"""
    residual_scale: bool | None = True
    """in a model of several blocks, multiply each block's output by a learned factor that starts
    small; null does so only in hybrids"""

    def blocks(self) -> list[Self]:
        """Return a config for each block. A hybrid's stores alternate, and each gets a block."""
        context = split_hybrid(self.context_store)
        weight = split_hybrid(self.weight_store)
        return [
            self.model_copy(
                update={
                    "context_store": context[index % len(context)],
                    "weight_store": weight[index % len(weight)],
                }
            )
            for index in range(max(self.depth, len(context), len(weight)))
        ]

    @property
    def scales_blocks(self) -> bool:
        """Return whether the blocks have a residual scale. A single block never needs one."""
        first, *others = self.blocks()
        if self.residual_scale is None:
            return any(block != first for block in others)
        return self.residual_scale and bool(others)

    @property
    def favours_stores(self) -> bool:
        """Return whether stores are initialised or trained in a way that a module is not."""
        return self.orthogonal or self.head_start

    @property
    def head_sizes(self) -> tuple[int, int]:
        """Return the key dimension and the value dimension of one head."""
        value_dim = self.width // self.heads
        return self.key_dim or value_dim, value_dim


class TrainerConfig(Settings):
    """The settings that are passed on to Lightning's Trainer."""

    devices: Annotated[Count, Field(le=1024)] = 1
    """the number of data-parallel processes on each machine, each with its own batches"""
    num_nodes: Count = 1
    """the number of machines; more than one needs torchrun"""
    precision: Annotated[
        Literal["32-true", "64-true", "bf16-mixed", "16-mixed"],
        BeforeValidator(lambda bits: _PRECISIONS.get(str(bits), bits)),
    ] = "32-true"
    """the floating-point precision"""
    accumulate_grad_batches: Count = 1
    """the number of batches to accumulate gradients over in each step"""


_PRECISIONS = {"32": "32-true", "64": "64-true", "16": "16-mixed", "bf16": "bf16-mixed"}


RESULT_NEUTRAL_SETTINGS = (
    "wandb",
    "device",
    "char",
    "validate_every",
    "checkpoint_every",
    "style",
    "figure_width",
    "default_stores",
)
"""These settings change neither a model's weights nor its scores."""


class Recipe(GlyphSource):
    """One model's task, shape and budget."""

    task: flags.Text = "context"
    """where the glyphs are held: context, causal or weights"""
    steps: Count = 600
    """the number of training steps"""
    lr: PositiveNumber = 1.6e-3
    """the peak learning rate"""
    optimizer: Literal["adam", "muon"] = "adam"
    """Adam for every parameter, or Muon for the matrices and Adam for the rest"""
    weight_decay: Annotated[flags.Number, Field(ge=0, le=1e3)] = 0.0
    """decoupled weight decay, as in AdamW; it skips parameters marked _no_weight_decay"""
    seed: flags.Seed = 0
    memories: flags.MemoryCounts | None = None
    """the numbers of memories to test at, as in 16 256 4k (default: 4 to 1,024); in the weights
    task, how many glyphs the model learns"""
    default_memories: flags.MemoryCounts | None = None
    """the numbers of memories to use if --memories is not given; they are lowered if there are too
    few glyphs"""
    default_stores: flags.ListOf[LayerName] | None = None
    """the stores that compare trains if --stores is not given"""
    scenario: flags.ScenarioName = "all"
    similarity: flags.Similarity = 1.0
    batch: MemoryCount = 256
    """the number of glyphs in a batch"""
    train_memories: MemoryCount = 128
    """the maximum number of memories in a training sequence"""
    curriculum: Fraction = 0.0
    """the share of the steps over which the maximum number of memories in a sequence grows to
    train_memories"""
    flip: Fraction = 0.3
    """the maximum probability of flipping a pixel in training, so that glyphs cannot be guessed"""
    crowding: Fraction = 0.0
    """the share of batches whose keys lie close together, as they do among very many memories"""
    start_from: flags.InputFile = None
    """the folder of a trained model, whose weights and settings this one starts with"""
    warmup: Fraction = 0.05
    """the share of the steps over which the learning rate rises"""
    decay: Fraction = 0.5
    """the share of the steps, at the end, over which the learning rate falls to zero"""
    clip: PositiveNumber = 1.0
    """clip the gradient's norm to this value"""
    random_bitmaps: bool = False
    """swap the glyphs for random bitmaps; the weights task then reports bits per parameter"""
    tuning: bool = False
    """report on the validation glyphs and never look at the test glyphs"""
    char: flags.Char = None
    validate_every: Count = 300
    """steps between validations, each with a recall picture"""
    checkpoint_every: Count = 250
    """steps between checkpoints"""
    device: flags.Device = "auto"
    model: ModelConfig = ModelConfig()
    trainer: TrainerConfig = TrainerConfig()

    @model_validator(mode="after")
    def _require_heads_divide_width(self) -> Self:
        if self.model.width % self.model.heads:
            raise InputError(
                f"model.heads ({self.model.heads}) must divide model.width ({self.model.width})"
            )
        return self

    def memory_counts_for(self, glyphs: int) -> Sequence[int] | None:
        """Return the requested memory counts, or else the recipe's defaults capped at `glyphs`.

        The result is None if the recipe has neither.
        """
        return (
            self.memories or sorted({min(m, glyphs) for m in self.default_memories or ()}) or None
        )

    @property
    def key_dim(self) -> int:
        """Return the key dimension of the store under study."""
        return self.model.head_sizes[0]
