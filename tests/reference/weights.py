"""Random weights for a config, large enough that attention and activations shape the answer."""

import math
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import AutoConfig

from answers import model_class
from files import write_json

Seed = int
Tensors = dict[str, torch.Tensor]

# A matrix multiplies the spread of its input by its gain. Queries and keys get more, so that attention is selective,
# and so does the head, so that logits lie apart.
GAINS = {
    **dict.fromkeys(["q_proj", "k_proj", "qkv", "qkv_proj", "gate_proj", "gate_up_proj", "fc1"], 1.5),
    **dict.fromkeys(["embed_tokens", "lm_head"], 2.5),
}


def random_tensors(folder: Path, seed: Seed, dtype: torch.dtype) -> Tensors:
    """Every tensor that the config in `folder` calls for. A tied head is left out, as it is on the hub."""
    config = AutoConfig.from_pretrained(folder)
    with torch.device("meta"):
        shapes = {name: tensor.shape for name, tensor in model_class(config).from_config(config).state_dict().items()}
    # Where both say, the hub's files follow the text model: Mistral 3's wrapper is tied by default.
    if getattr(config.get_text_config(), "tie_word_embeddings", config.tie_word_embeddings):
        del shapes["lm_head.weight"]
    random = np.random.default_rng(seed)
    return {name: scaled(name, torch.from_numpy(random.normal(size=shapes[name]))).to(dtype) for name in sorted(shapes)}


def scaled(name: str, noise: torch.Tensor) -> torch.Tensor:
    module, kind = f".{name}".split(".")[-2:]
    if kind == "bias":
        return 0.2 * noise
    if "norm" in module or module.startswith("ln_"):
        return 1 + 0.3 * noise
    return GAINS.get(module, 1.0) * noise / math.sqrt(noise[0].numel())


def renamed(tensors: Tensors, prefixes: dict[str, str]) -> Tensors:
    """Swap the prefixes that tensors have in memory for those on the hub."""

    def rename(name: str) -> str:
        return next((new + name.removeprefix(old) for old, new in prefixes.items() if name.startswith(old)), name)

    return {rename(name): tensor for name, tensor in tensors.items()}


def discourage(tensors: Tensors, token_ids: list[int]) -> None:
    """A trained model spells whole characters with byte tokens and a random one cannot, so keep it from such tokens."""
    tensors["lm_head.weight"][token_ids] *= 0.25


def save(folder: Path, tensors: Tensors) -> None:
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def save_sharded(folder: Path, tensors: Tensors, shards: int) -> None:
    """Deal the tensors out in turn, so that the projections of one layer lie in different files."""
    files = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(tensors)}
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        save_file(shard, folder / file, metadata={"format": "pt"})
    total_size = sum(tensor.nbytes for tensor in tensors.values())
    write_json(folder / "model.safetensors.index.json", {"metadata": {"total_size": total_size}, "weight_map": files})
