"""The capacity of a trained model's context layer, from its weights and not from its drawings."""

import math

import torch

from toyformer import ContextMemory
from toyformer.evaluation.capacity import read_capacity
from toyformer.evaluation.isr import ISR


@torch.no_grad()
def layer_capacity(model) -> float:
    """Return the M at which the summed squared weights off the targets equal those on them.

    The model is of the context task, and its first layer is measured on validation glyphs. The
    result is infinite if it lies outside the numbers of memories that the model is tested at.
    """
    task, transformer = model.task, model.transformer
    layer, curve = transformer.layers(ContextMemory)[0], []
    for count in task.memories:
        (queries, keys, rows), _, targets = task.eval_batch("validation", count, 1024, 4)
        with transformer.capture_inputs(ContextMemory) as inputs:
            transformer(*transformer.to_model_device(queries, keys, task.glyphs.pixels[rows]))
        squares = layer.weights(inputs[layer], count, first=count).cpu().double().square().sum(1)
        on_targets = squares.gather(-1, targets[..., None]).sum()
        curve.append(ISR(((squares.sum() - on_targets) / on_targets).sqrt().item(), math.nan))
    return read_capacity(task.memories, curve).value
