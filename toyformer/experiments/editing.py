"""Changing one glyph that a model holds in its weights, and what that does to the others.

An MLP's second matrix is a linear store, whose keys are the hidden units' activities. Let k be
those for the glyph, K those for all that are stored, and r the change in the layer's output that
draws the new glyph. Adding uᵀr / (u·k) to the matrix makes that change, whatever u is.
"""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from toyformer.data.glyphs.characters import characters_in, describe_characters
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.inspection import layers_by_block
from toyformer.evaluation.metrics import exact
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import WeightMemory
from toyformer.runs.results import Results, stack_to_ink

PICTURED_GLYPHS = 6
MAX_STEPS = 1000
RIDGE = 1e-9
"""The ridge λ is this fraction of the mean diagonal entry of KᵀK."""


def rome(k: Tensor, K: Tensor) -> Tensor:
    """Return u = k (KᵀK + λI)⁻¹, a least-squares write (Meng and others, arXiv 2202.05262)."""
    H = K.mT @ K
    ridge = RIDGE * H.diagonal(0, 1, 2).mean() * torch.eye(H.shape[-1])
    u: Tensor = torch.linalg.solve(H + ridge, k, left=False)
    return u


METHODS = {"delta": lambda k, K: k, "rome": rome}
"""Each method chooses u. With u = k, the edit is one write of the delta rule."""


def measure_edits(models: dict[str, list[TrainedModel]], char: str, into: str) -> Results:
    """Edit each model by each method. A row's pictures are `pictures["drawn"][edit]`."""
    if len(characters_in(char)) != 1 or len(characters_in(into)) != 1:
        raise InputError("--char and --into must each be one character")
    (char,) = characters_in(char)
    rows: list[dict[str, object]] = []
    pictures = []
    for label, variant_models in models.items():
        for model in variant_models:
            layer, task = _last_mlp(label, model), model.task
            stored = [task.glyphs.chars[row] for row in task.train_rows]
            if task.unseen_chars(char):
                raise InputError(
                    f"{char} was never stored in {label}, which holds {describe_characters(stored)}"
                )
            canonical = task.glyphs.chars[task.glyphs.rows(char)]
            others = "".join(stored).replace(canonical, "")
            text = char + others  # the glyph to change goes first
            glyphs = task.with_extra_glyphs(into).glyphs
            target_rows = glyphs.rows(into + others)
            with model.transformer.capture_inputs(WeightMemory) as layer_inputs:
                before = model.draw(text)
            K = layer.weights(layer_inputs[layer]).detach()[:, 0].transpose(0, 1).cpu().double()
            k, original_values = K[:, :1], layer.values.detach().clone()
            if not k.any(-1).all():
                raise InputError(f"no unit of the last MLP of {label} is active for {char}")
            r = _optimize_output_change(glyphs.pixels[target_rows[0]], model, layer, char)
            for method, direction in METHODS.items():
                u = direction(k, K)
                change = u.mT / (u @ k.mT) * r.view(layer.heads, 1, -1)
                layer.values.data = original_values + change.flatten(0, 1).float().to(
                    original_values
                )
                after = model.draw(text)
                correct = exact(after, target_rows, glyphs).double()
                row = {"store": task.store, "label": f"{label}, {method}", "memories": len(stored)}
                row |= {
                    "method": method,
                    "edited": int(correct[0]),
                    "exact": correct[1:].mean().item(),
                }
                rows.append(row | {"edit": len(rows)})
                pictures.append(
                    torch.stack([before, after])[:, torch.arange(PICTURED_GLYPHS) % len(after)]
                )
    drawn = {"drawn": stack_to_ink(pictures)}
    return Results("edit", pd.DataFrame(rows), drawn, {"text": f"{char} into {into}"})


def _last_mlp(label: str, model: TrainedModel) -> WeightMemory:
    if not model.task.fixed_memories:
        raise InputError(f"{label} holds its glyphs in its context: train with --config weights")
    transformer = model.transformer
    layer = layers_by_block(transformer, WeightMemory).get(len(transformer.blocks) - 1)
    if layer is None:
        raise InputError(
            f"{label} cannot be edited: its last block has no MLP whose output is a weighted sum "
            "of its values"
        )
    return layer


def _optimize_output_change(
    glyph: Pictures, model: TrainedModel, layer: WeightMemory, char: str
) -> Tensor:
    """Optimise r until every pixel is clearly right, and stop: a larger r would do more harm."""
    r = layer.values.new_zeros(layer.heads * layer.values.shape[-1], requires_grad=True)
    glyph = glyph.to(r)
    optimizer, prompt = torch.optim.Adam([r], lr=1.0), model.task.prompt(char, None, 0)
    with layer.register_forward_hook(lambda module, inputs, output: output + r):
        for _ in range(MAX_STEPS):
            logits = model.task.logits(model.transformer, prompt)[0, 0]
            if (logits.sigmoid() - glyph).abs().max() < 0.2:
                break
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(logits, glyph).backward(inputs=[r])
            optimizer.step()
    return r.detach().cpu()
