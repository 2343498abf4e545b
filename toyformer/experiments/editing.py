"""Changing one glyph that a model holds in its weights, and what that does to the others.

An MLP's second matrix is a linear store, whose keys are the hidden units' activities. Let k be
those for the glyph, K those for all that are stored, and r the change in the layer's output that
draws the new glyph. Adding uᵀr / (u·k) to the matrix makes that change, whatever u is.
"""

import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from toyformer.data.glyphs.characters import characters_in, describe
from toyformer.data.glyphs.glyph_set import Pictures
from toyformer.errors import InputError
from toyformer.evaluation.inspection import layers_by_block
from toyformer.evaluation.metrics import exact
from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import WeightMemory
from toyformer.runs.results import Results, stacked_ink

PICTURED = 6
MOST_STEPS = 1000
RIDGE = 1e-9
"""As a share of KᵀK's mean diagonal entry."""


def rome(k: Tensor, K: Tensor) -> Tensor:
    """A least-squares write (Meng and others, arXiv 2202.05262): u = k (KᵀK + λI)⁻¹."""
    H = K.mT @ K
    ridge = RIDGE * H.diagonal(0, 1, 2).mean() * torch.eye(H.shape[-1])
    u: Tensor = torch.linalg.solve(H + ridge, k, left=False)
    return u


METHODS = {"delta": lambda k, K: k, "rome": rome}
"""How each chooses u. With u = k, the edit is one write of the delta rule."""


def measure_edits(models: dict[str, list[TrainedModel]], char: str, into: str) -> Results:
    """A row for each model and method. Row n's pictures are `pictures["drawn"][edit]`."""
    if len(characters_in(char)) != 1 or len(characters_in(into)) != 1:
        raise InputError("--char and --into must each be one character")
    (char,) = characters_in(char)
    rows: list[dict[str, object]] = []
    pictures = []
    for label, same in models.items():
        for model in same:
            layer, task = _last_mlp(label, model), model.task
            stored = [task.glyphs.chars[row] for row in task.trained_on]
            if task.unseen(char):
                raise InputError(
                    f"{char} was never stored in {label}, which holds {describe(stored)}"
                )
            own = task.glyphs.chars[task.glyphs.rows(char)]
            others = "".join(stored).replace(own, "")
            text = char + others  # the glyph to change goes first
            glyphs = task.including(into).glyphs
            wanted = glyphs.rows(into + others)
            with model.transformer.capture_inputs(WeightMemory) as seen:
                before = model.draw(text)
            K = layer.weights(seen[layer]).detach()[:, 0].transpose(0, 1).cpu().double()
            k, old = K[:, :1], layer.values.detach().clone()
            if not k.any(-1).all():
                raise InputError(f"no unit of the last MLP of {label} is active for {char}")
            r = _change_that_draws(glyphs.pixels[wanted[0]], model, layer, char)
            for method, choose in METHODS.items():
                u = choose(k, K)
                change = u.mT / (u @ k.mT) * r.view(layer.heads, 1, -1)
                layer.values.data = old + change.flatten(0, 1).float().to(old)
                after = model.draw(text)
                right = exact(after, wanted, glyphs).double()
                row = {"store": task.store, "label": f"{label}, {method}", "memories": len(stored)}
                row |= {"method": method, "edited": int(right[0]), "exact": right[1:].mean().item()}
                rows.append(row | {"edit": len(rows)})
                pictures.append(
                    torch.stack([before, after])[:, torch.arange(PICTURED) % len(after)]
                )
    drawn = {"drawn": stacked_ink(pictures)}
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


def _change_that_draws(
    glyph: Pictures, model: TrainedModel, layer: WeightMemory, char: str
) -> Tensor:
    """Gradient steps on r, until every pixel is clearly right. A larger r would do more harm."""
    r = layer.values.new_zeros(layer.heads * layer.values.shape[-1], requires_grad=True)
    glyph = glyph.to(r)
    optimizer, prompt = torch.optim.Adam([r], lr=1.0), model.task.prompt(char, None, 0)
    with layer.register_forward_hook(lambda module, inputs, output: output + r):
        for _ in range(MOST_STEPS):
            logits = model.task.logits(model.transformer, prompt)[0, 0]
            if (logits.sigmoid() - glyph).abs().max() < 0.2:
                break
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(logits, glyph).backward(inputs=[r])
            optimizer.step()
    return r.detach().cpu()
