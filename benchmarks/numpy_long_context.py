"""The long-context experiment as one would first write it: NumPy, drawing afresh at each M."""

import json
import math

import numpy as np

DIM, SEEDS, LENGTH = 64, 5, 1024
RULES = {
    "softmax": lambda m: 1.0,
    "softmax-su": lambda m: math.log(m) / math.log(LENGTH),
    "softmax-qwen": lambda m: max(1, math.log(m) / math.log(LENGTH)),
    "softmax-yarn": lambda m: max(1, 1 + 0.1 * math.log(m / LENGTH)) ** 2,
}


def median_ratios(memories: int, seed: int) -> list[float]:
    keys, values = np.random.default_rng([seed, memories]).standard_normal(
        (2, memories, DIM), np.float32
    )
    keys /= np.linalg.norm(keys, axis=1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    asked = min(memories, 50 if memories <= 2**16 else 16)
    similarity, medians = keys[:asked] @ keys.T, []
    for rule in RULES.values():
        weights = np.exp(math.sqrt(DIM) * rule(memories) * (similarity - 1))
        np.fill_diagonal(weights, 0)
        medians.append(float(np.median(np.linalg.norm(weights @ values, axis=1))))
    return medians


if __name__ == "__main__":
    curves = [np.mean([median_ratios(2**n, s) for s in range(SEEDS)], 0) for n in range(4, 22)]
    print(json.dumps(dict(zip(RULES, np.transpose(curves).tolist(), strict=True))))
