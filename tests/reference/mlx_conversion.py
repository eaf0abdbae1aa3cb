"""Convert one tiny checkpoint with mlx-lm or mlx-vlm.

It is a program of its own because mlx-vlm replaces transformers' processors in the process that imports it.
"""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import mlx.nn
import mlx_lm
import mlx_vlm
from mlx_vlm.models import phi3_v
from mlx_vlm.utils import skip_multimodal_module

from files import Json, read_json

# The queries, keys and values of a layer differ in width, in group size, and in whether they are packed at all.
OVERRIDES: dict[str, bool | Json] = {
    "model.layers.0.self_attn.k_proj": False,
    "model.layers.0.self_attn.v_proj": {"group_size": 64, "bits": 4},
    "model.layers.1.self_attn.o_proj": {"group_size": 128, "bits": 4, "mode": "affine"},
    "model.layers.1.mlp.up_proj": {"group_size": 32, "bits": 4},
    "lm_head": {"group_size": 64, "bits": 8},
}
# Which layers are quantised, of those whose width divides. Early releases of mlx-vlm took all; now it spares towers.
RECIPES = {
    "default": None,
    "overrides": lambda path, _: OVERRIDES.get(path, True),
    "towers": lambda _, __: True,
    "towers-at-8": lambda path, _: {"group_size": 64, "bits": 8} if skip_multimodal_module(path) else True,
}


@contextlib.contextmanager
def tiny_phi3_v_tower() -> Iterator[None]:
    """mlx-vlm has the published tower's sizes in its code. Give it two layers, and let it load other shapes."""
    load = mlx.nn.Module.load_weights
    with (
        mock.patch.object(phi3_v.VisionModel.CLIP_VIT_LARGE_PATCH14_336_CONFIG, "num_hidden_layers", 2),
        mock.patch.object(mlx.nn.Module, "load_weights", lambda model, tensors, strict: load(model, tensors, False)),
    ):
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("bits", type=int)
    parser.add_argument("group_size", type=int)
    parser.add_argument("recipe", choices=RECIPES)
    arguments = parser.parse_args()

    model_type = read_json(arguments.source / "config.json")["model_type"]
    convert = mlx_lm.convert if model_type == "llama" else mlx_vlm.convert
    with tiny_phi3_v_tower() if model_type == "phi3_v" else contextlib.nullcontext():
        convert(
            str(arguments.source),
            str(arguments.target),
            quantize=True,
            q_bits=arguments.bits,
            q_group_size=arguments.group_size,
            quant_predicate=RECIPES[arguments.recipe],
        )
    (arguments.target / "README.md").unlink()


if __name__ == "__main__":
    main()
