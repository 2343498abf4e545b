"""A linear layer trained by SGD is an outer-product store of its training inputs.

For y = Wx, a step adds −η g xᵀ to W, where g is the loss's gradient at y. That is a write with
key x and value −ηg (Irie, Csordás and Schmidhuber, arXiv 2202.05798).
"""

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from toyformer.data import memory_counts
from toyformer.errors import DivergedError
from toyformer.evaluation.evaluate import add_text
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Ink, Results, to_ink
from toyformer.runs.summary import DemoSummary
from toyformer.stores import make_store
from toyformer.support.limits import require_memory
from toyformer.support.randomness import generator, noisy_queries

BATCH = 32
NOISE = 0.1
HEAVIEST = 8


def measure_gradient(setup: Setup, steps: int, lr: float) -> Results:
    """Train a layer to clean noisy glyphs, then rebuild its output for the text as a recall.

    Each store reads the same keys and values; `error` is its relative distance from the layer.
    """
    glyphs, text = setup.glyphs_and_text()
    shown = glyphs.rows(text)
    pixels = glyphs.size**2
    require_memory(
        pixels * (4 * steps * BATCH + 4 * pixels),
        f"training for {steps:,} steps",
        "use fewer --steps, or a smaller --size",
    )
    random = generator("gradient", setup.seed)
    pool = glyphs.splits["train"] if len(glyphs.splits["train"]) else torch.arange(len(glyphs))
    seen = pool[torch.randint(len(pool), (steps, BATCH), generator=random)]
    centred = (glyphs.pixels - glyphs.mean).flatten(1)
    length = centred.norm(dim=-1).mean().clamp(min=1e-6)

    def noisy(rows: Tensor) -> Tensor:
        clean = glyphs.pixels[rows]
        flipped = torch.where(torch.rand(clean.shape, generator=random) < NOISE, 1 - clean, clean)
        return normalize((flipped - glyphs.mean).flatten(-2), dim=-1).to(setup.device)

    queries = noisy_queries(random, noisy(shown), setup.similarity)
    start = torch.randn(pixels, pixels, generator=random).to(setup.device) * 0.1 / pixels**0.5
    keys = noisy(seen)
    values, outputs = _train(start, keys, (centred[seen] / length).to(start), lr, queries)
    keys = keys.flatten(0, 1)
    values = values.flatten(0, 1)

    def as_ink(vectors: Tensor) -> Ink:
        return to_ink((length * vectors.cpu()).view(-1, *glyphs.mean.shape) + glyphs.mean)

    results = Results[DemoSummary]("gradient")
    add_text(results, glyphs, text, [])
    rows = []
    for name, store in setup.each_store().items():
        for step in sorted({*memory_counts.doubling(1, steps), steps}):
            count = step * BATCH
            output = outputs[step - 1]
            rebuilt = queries @ start.T + store.recall(queries, keys[:count], values[:count])
            error = float((rebuilt - output).norm() / output.norm())
            setting = {"store": name, "memories": count, **setup.columns(), "dim": pixels}
            rows.append(setting | {"lr": lr, "error": error})
        results.pictures[f"rebuilt/{name}"] = as_ink(rebuilt)
    results.table = pd.DataFrame(rows)

    # A glyph's weight is its inputs' similarity to the query, times the length of what they wrote.
    weights = (make_store("outer").weights(queries, keys) * values.norm(dim=-1)).cpu()
    by_glyph = torch.zeros(len(shown), len(glyphs)).index_add_(1, seen.flatten(), weights)
    heaviest = by_glyph.topk(min(HEAVIEST, len(seen.unique())))
    results.pictures |= {
        "cue": as_ink(queries),
        "output": as_ink(outputs[-1]),
        "heaviest": to_ink(glyphs.pixels[heaviest.indices]),
        "shares": (heaviest.values / by_glyph.abs().sum(-1, keepdim=True).clamp(min=1e-30)).numpy(),
    }
    results.summary["heaviest"] = [
        "".join(glyphs.chars[i] for i in top) for top in heaviest.indices
    ]
    return results


def _train(
    start: Tensor, inputs: Tensor, targets: Tensor, lr: float, queries: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Ordinary SGD. Returns −ηg for every input, and the layer's answers after each step."""
    weight = nn.Parameter(start.clone())
    optimiser = torch.optim.SGD([weight], lr=lr)
    written: list[Tensor] = []
    answers = []
    for batch, wanted in zip(inputs, targets, strict=True):
        output = batch @ weight.T
        output.register_hook(lambda gradient: written.append(-lr * gradient))
        optimiser.zero_grad()
        torch.autograd.backward((output - wanted).square().sum(-1).mean() / 2)
        optimiser.step()
        answers.append(queries @ weight.detach().T)
    if not answers[-1].abs().max() < 1e6:
        raise DivergedError(f"the layer diverged at --lr {lr:g}: use a smaller one")
    return torch.stack(written), answers
