"""Fast forms: the same numbers as each rule, in less time or memory. Each is tested against it.

With the environment variable TOYFORMER_KERNELS=off, every store runs by its rule alone.
"""

import os

from toyformer.stores.base import Store, author_of
from toyformer.stores.channels import Gla, Kda
from toyformer.stores.delta import Delta
from toyformer.stores.forms import ByWeights, Form
from toyformer.stores.gated import GatedStore
from toyformer.stores.kernels.attention import Attention, Turning
from toyformer.stores.kernels.blocks import ByRows
from toyformer.stores.kernels.gates import Gates
from toyformer.stores.kernels.least_squares import Solving
from toyformer.stores.kernels.linear import Adding, Correcting, CorrectingByChannel, Features
from toyformer.stores.kernels.series import Series
from toyformer.stores.kernels.window import Sliding
from toyformer.stores.least_squares import LeastSquares
from toyformer.stores.linear import Outer, RandomFeatures
from toyformer.stores.loop import ByLoop
from toyformer.stores.positions import RotarySoftmax
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.selective import TopK, Window
from toyformer.stores.series import ExpSeries
from toyformer.stores.softmax import Softmax

ENABLED = os.environ.get("TOYFORMER_KERNELS") != "off"

KERNELS: dict[type, type[Form]] = {
    Outer: Adding,
    RandomFeatures: Features,
    Delta: Correcting,
    LeastSquares: Solving,
    ExpSeries: Series,
    Softmax: Attention,
    Window: Sliding,
    TopK: ByRows,
    Gla: Adding,
    Kda: CorrectingByChannel,
    RotarySoftmax: Turning,
}
"""By the class that states the rule. Any other gate has the kernel `Gates`."""


def form_for(store: Store, use_kernels: bool) -> Form:
    """The store's kernel or, if it has none or none is wanted, the form that follows its rule."""
    author = author_of(store)
    if use_kernels and author in KERNELS:
        return KERNELS[author](store)
    has_only_a_gate = "gate" in author.__dict__ and "write" not in author.__dict__
    if isinstance(store, RecurrentStore) and not has_only_a_gate:
        return ByLoop(store)
    if not isinstance(store, GatedStore):
        return Form(store)
    return Gates(store) if use_kernels else ByWeights(store)
