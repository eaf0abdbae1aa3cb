"""Random weights for a Gemma 4 config, under the names that the hub has."""

import math
import re
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForImageTextToText, Gemma4Config

import weights
from files import Json, read_json
from weights import Seed, Tensors

DECODER = "model.language_model."
KEYS_AND_VALUES = re.compile(rf"{DECODER}layers\.\d+\.self_attn\.[kv]_")

# The mean and the spread of tensors that `weights.scaled` does not suit, by the end of their name.
DISTRIBUTIONS = {
    # Activations have a spread of one or a little more, so each bound clips some of them.
    "_min": (-1.7, 0.2),
    "_max": (1.9, 0.2),
    # With larger branches or sharper attention, nine layers magnify rounding errors up to the tolerance.
    "k_norm.weight": (0.4, 0.1),
    "post_attention_layernorm.weight": (0.55, 0.15),
    "post_feedforward_layernorm.weight": (0.55, 0.15),
    "post_per_layer_input_norm.weight": (0.35, 0.1),
    # A token's own embedding reaches the tied head. Mixed signs keep the model from repeating it.
    f"{DECODER}norm.weight": (0.0, 1.0),
    "layer_scalar": (0.75, 0.1),
    "per_dim_scale": (0.0, 0.7),
    "position_embedding_table": (0.0, 0.4),
    "std_bias": (0.0, 2.0),
    "std_scale": (0.25, 0.07),
}

# The largest weight of each norm, and a few of the layer scalars, in the decoder of the published E2B.
PUBLISHED_PEAKS = {"input_layernorm": 900.0, "pre_feedforward_layernorm": 474.0}
PUBLISHED_FIRST_PEAKS = {"post_attention_layernorm": 101.0, "post_feedforward_layernorm": 47.75}
PUBLISHED_SCALARS = [0.01782, 0.2227, 0.793, 0.498, 0.8711, 0.6367, 0.167]


def shapes_of(config: Json) -> dict[str, torch.Size]:
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(Gemma4Config.from_dict(config))  # type: ignore[no-untyped-call, unused-ignore]
    return {name: tensor.shape for name, tensor in model.state_dict().items() if name != "lm_head.weight"}


def stale_shapes(config: Json) -> dict[str, torch.Size]:
    """The key and value tensors that every layer would have if none reused another's."""
    unshared = config | {"text_config": config["text_config"] | {"num_kv_shared_layers": 0}}
    return {name: shape for name, shape in shapes_of(unshared).items() if KEYS_AND_VALUES.match(name)}


def scaled(name: str, noise: torch.Tensor) -> torch.Tensor:
    for ending, (mean, spread) in DISTRIBUTIONS.items():
        if name.endswith(ending):
            return mean + spread * noise
    return weights.scaled(name.replace(".linear.", "."), noise)


def random_tensors(folder: Path, seed: Seed, *, stale: bool = False) -> Tensors:
    """Every tensor that the config in `folder` calls for and, if `stale`, those that reusing layers ignore."""
    shapes = shapes_of(read_json(folder / "config.json"))
    if stale:
        shapes |= stale_shapes(read_json(folder / "config.json"))
    random = np.random.default_rng(seed)
    return {name: scaled(name, torch.tensor(random.normal(size=shapes[name]))).bfloat16() for name in sorted(shapes)}


def at_published_magnitudes(tensors: Tensors, seed: Seed) -> None:
    """Give the decoder norm weights and layer scalars with which half precision would overflow."""
    random = np.random.default_rng(seed)
    for layer, scalar in enumerate(PUBLISHED_SCALARS):
        prefix = f"{DECODER}layers.{layer}."
        tensors[f"{prefix}layer_scalar"].fill_(scalar)
        for norm, peak in (PUBLISHED_PEAKS | (PUBLISHED_FIRST_PEAKS if layer == 0 else {})).items():
            weight = tensors[f"{prefix}{norm}.weight"]
            weight.copy_(torch.tensor(random.permutation(peak * np.exp(-np.linspace(0, math.log(20), len(weight))))))


def discourage(tensors: Tensors, token_ids: list[int]) -> None:
    """As `weights.discourage`, for a head that is the embedding."""
    tensors[f"{DECODER}embed_tokens.weight"][token_ids] *= 0.25
