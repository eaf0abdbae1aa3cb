"""How MLX's tensors correspond to the publishers': packed weights, names, and the axes of convolutions."""

from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np
import torch

import weights
from files import read_json
from weights import Tensors

# By model type: MLX's prefixes, then the publisher's. The first that fits is taken.
PREFIXES = {
    "idefics3": {"language_model.lm_head.": "lm_head.", "language_model.": "model.text_model.", "": "model."},
    "qwen2_vl": {"language_model.": "", "vision_tower.": "visual."},
    "mistral3": {"vision_tower.vision_model.": "vision_tower."},
    "gemma4": {"language_model.model.": "model.language_model.", "": "model."},
}


def as_torch(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array.astype(mx.float32)))


def dequantised(folder: Path) -> Tensors:
    """Every tensor in float32. Scales and biases are widened first, so that nothing is rounded to 16 bits."""
    quantization = read_json(folder / "config.json")["quantization"]
    arrays: dict[str, Any] = {}
    for file in folder.glob("model*.safetensors"):
        arrays.update(mx.load(str(file)))
    for path in [name.removesuffix(".scales") for name in arrays if name.endswith(".scales")]:
        settings = quantization.get(path, quantization)
        scales, biases = (arrays.pop(f"{path}.{part}").astype(mx.float32) for part in ("scales", "biases"))
        weight = f"{path}.weight"
        arrays[weight] = mx.dequantize(arrays[weight], scales, biases, settings["group_size"], settings["bits"])
    return {name: as_torch(array) for name, array in arrays.items()}


def as_published(folder: Path) -> Tensors:
    """The dequantised tensors under the publisher's names. MLX keeps a convolution's input channels last."""
    prefixes = PREFIXES.get(read_json(folder / "config.json")["model_type"], {})
    return {
        name: tensor.movedim(-1, 1).contiguous() if name.endswith(".weight") and tensor.ndim > 2 else tensor
        for name, tensor in weights.renamed(dequantised(folder), prefixes).items()
    }
