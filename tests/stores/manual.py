"""The classes that docs/layers.md shows, taken from the page itself."""

import re
import sys
import types

from tests.helpers import ROOT

FILES = dict(
    re.findall(
        r"```python\n# (\w+)\.py\n(.*?)```", (ROOT / "docs/layers.md").read_text("utf-8"), re.S
    )
)


def from_manual(file, name):
    module = types.ModuleType(f"manual_{file}")
    sys.modules[module.__name__] = module
    exec(FILES[file], vars(module))
    return getattr(module, name)


Sigmoid = from_manual("my_sigmoid", "Sigmoid")
DeltaProduct = from_manual("my_product", "DeltaProduct")
Rwkv7 = from_manual("my_rwkv", "Rwkv7")
Ttt = from_manual("my_ttt", "Ttt")
InverseDistance = from_manual("my_rules", "InverseDistance")
Attention = from_manual("my_layers", "Attention")
