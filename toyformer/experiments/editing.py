"""Changing one glyph that a model holds in its weights, and what that does to the others.

An MLP's second matrix is a linear store, whose keys are the hidden units' activities. Let k be
those for the glyph, K those for all that are stored, and r the change in the layer's output that
draws the new glyph. Adding uᵀr / (u·k) to the matrix makes that change, whatever u is.
"""

import math

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from toyformer.data.glyphs.characters import characters_in, describe_characters
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.inspection import layers_by_block
from toyformer.evaluation.metrics import PIXEL_TOLERANCE, correct_pixels, exact
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import Transformer, WeightMemory
from toyformer.runs.results import Results, stack_to_ink
from toyformer.runs.summary import DemoSummary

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
    pictures, notes = [], []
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
            exact_before = exact(before, target_rows, glyphs)[1:].double().mean().item()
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
                    "edited_pixels": correct_pixels(after[0], target_rows[0], glyphs).sum().item(),
                    "exact_before": exact_before,
                    "exact": correct[1:].mean().item(),
                }
                rows.append(row | {"edit": len(rows)})
                pictures.append(
                    torch.stack([before, after])[:, torch.arange(PICTURED_GLYPHS) % len(after)]
                )
            if not rows[-1]["edited"]:
                notes.append(
                    _explain_inexact_edit(label, model, glyphs.pixels[target_rows[0]], into)
                )
    drawn = {"drawn": stack_to_ink(pictures)}
    results = Results("edit", pd.DataFrame(rows), drawn, DemoSummary(text=f"{char} into {into}"))
    results.add_notes(*notes)
    return results


def _explain_inexact_edit(label: str, model: TrainedModel, glyph: Pictures, into: str) -> str:
    subject = f"{label} at M = {model.task.memories[0]:,}"
    if _output_layer_can_draw(model.transformer, glyph):
        return f"{subject}: {MAX_STEPS:,} gradient steps found no change that draws {into} exactly."
    return (
        f"{subject}: the output layer cannot draw {into} exactly at a width of "
        f"{model.task.recipe.model.width}, whatever its input. A larger --model.width can."
    )


@torch.no_grad()
def _output_layer_can_draw(transformer: Transformer, glyph: Pictures) -> bool:
    """Return False if a linear program shows that no input makes every pixel correct."""
    from scipy.optimize import linprog  # SciPy is slow to import.

    output = transformer.to_pixels
    weight = (output.weight * transformer.norm.weight * transformer.gain()).cpu().double()
    target = glyph.flatten().double()
    # Each pixel's logit must pass a threshold, from below if it is ink and from above if not.
    sign = torch.where(target > 0.5, 1.0, -1.0).double()
    threshold = sign * torch.minimum(sign * target - PIXEL_TOLERANCE, sign * 0.5)
    limit = math.sqrt(output.in_features)  # No entry of an RMS-normalised vector is larger.
    solution = linprog(
        torch.zeros(output.in_features).numpy(),
        A_ub=(-sign[:, None] * weight).numpy(),
        b_ub=(sign * (output.bias.cpu() - threshold.logit())).numpy(),
        bounds=(-limit, limit),
    )
    return solution.status != 2  # The status 2 means infeasible.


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
