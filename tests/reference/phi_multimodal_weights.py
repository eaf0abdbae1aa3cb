"""Random weights for the Phi checkpoints that see and hear, whose towers have tensors of further kinds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

import weights
from weights import Seed, Tensors

Shapes = dict[str, Sequence[int]]

# The centre and the spread of each tensor whose name has this ending. The first two suit the log-mels of the sounds.
DISTRIBUTIONS = {
    "global_mean": (15.0, 1.5),
    "global_invstd": (0.3, 0.04),
    "bias_values.weight": (0.0, 1.5),
    "position_embedding.weight": (0.0, 0.6),
    **dict.fromkeys([".b1", ".b2", "in_proj_bias"], (0.0, 0.4)),
    **dict.fromkeys(["_extensor", "_GN", "class_embedding", "probe"], (0.0, 1.0)),
}
# An adapter changes every answer, and yet the base weights still count for more.
ADAPTER_GAIN = 0.4


def shapes_of(model_class: Any, config: Any, prefix: str = "") -> Shapes:
    with torch.device("meta"):
        return {prefix + name: tensor.shape for name, tensor in model_class(config).state_dict().items()}


def scaled(name: str, noise: torch.Tensor) -> torch.Tensor:
    for ending, (centre, spread) in DISTRIBUTIONS.items():
        if name.endswith(ending):
            return centre + spread * noise
    if ".lora_B." in name:
        return ADAPTER_GAIN * noise / math.sqrt(noise.shape[1])
    return weights.scaled(name, noise)


def random_tensors(shapes: Shapes, seed: Seed) -> Tensors:
    random = np.random.default_rng(seed)
    return {
        name: scaled(name, torch.from_numpy(random.normal(size=shapes[name]))).bfloat16() for name in sorted(shapes)
    }
