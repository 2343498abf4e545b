"""One recall as a sum of pictures: signal + interference = recall."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from toyformer.data.glyphs.glyph_set import Pictures


def split_weighted_sum(
    weights: Tensor, centred: Pictures, is_target: Tensor, mean_glyph: Pictures
) -> NDArray[Any]:
    """Split a weighted sum of centred glyphs into the target's term and the sum of the others.

    The result is (3, H, W): the signal, the interference, and the mean glyph times the target's
    weight. Adding that third picture to the signal undoes its centring, so that it can be read.
    """
    weights = weights.double()
    signal, interference = (
        torch.tensordot(weights * chosen, centred.double(), 1) for chosen in (is_target, ~is_target)
    )
    parts = torch.stack([signal, interference, weights[is_target].sum() * mean_glyph])
    return parts.float().numpy()
