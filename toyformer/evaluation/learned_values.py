"""What a model's stores have learned, as a few named numbers."""

import contextlib
from collections import defaultdict

import torch
from torch import Tensor, nn

from toyformer.evaluation.trained_model import TrainedModel
from toyformer.model import ContextMemory
from toyformer.model.learned import LearnedStore

MAX_MEMORIES = 64
"""The token inputs are averaged over sequences of at most this many memories."""
RECALLS = 64


@torch.no_grad()
def learned_values(model: TrainedModel) -> dict[str, float]:
    """Return the learned options, and the mean of each token input on a small validation batch.

    A number is named as in `blocks.0.context.beta`. A tensor has `.mean` and `.std` after its name,
    and a token input `.mean`. The model and the random streams are left as they were, so this can
    be called during training.
    """
    numbers = {}
    for path, module in model.transformer.named_modules():
        if isinstance(module, LearnedStore):
            values = module.values()
            if module.start is not None:
                values["start"] = torch.cat([part.flatten() for part in module.start])
            for option, value in values.items():
                name = f"{path.removesuffix('.store')}.{option}"
                if isinstance(value, Tensor):
                    numbers[f"{name}.mean"] = value.mean().item()
                    numbers[f"{name}.std"] = value.std(correction=0).item()
                else:
                    numbers[name] = value
    return numbers | _mean_token_inputs(model)


def _mean_token_inputs(model: TrainedModel) -> dict[str, float]:
    transformer, task = model.transformer, model.task
    names = {
        gate: f"{path}.{name}.mean"
        for path, layer in transformer.named_modules()
        if isinstance(layer, ContextMemory)
        for name, gate in [("strength", layer.strength), *layer.gates.items()]
        if gate is not None
    }
    if not names:
        return {}
    logits: dict[str, list[Tensor]] = defaultdict(list)

    def record(gate: nn.Module, inputs: object, output: Tensor) -> None:
        logits[names[gate]].append(output.flatten())

    batch = task.eval_batch("validation", min(task.memories[0], MAX_MEMORIES), RECALLS)
    with contextlib.ExitStack() as cleanup:
        for gate in names:
            cleanup.enter_context(gate.register_forward_hook(record))
        cleanup.callback(transformer.train, transformer.training)
        task.logits(transformer.eval(), batch.inputs)
    return {name: torch.cat(x).float().sigmoid().mean().item() for name, x in logits.items()}
