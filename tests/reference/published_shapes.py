"""Records the tensors of the models that `cargo xtask random-model` writes, from transformers on the meta device.

python tests/reference/published_shapes.py FOLDER

FOLDER holds the published configs. The lists are checked against the published ones that it has.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from transformers import AutoConfig, CLIPVisionConfig, CLIPVisionModel, Phi3ForCausalLM

import bart_checkpoints
import florence_checkpoints
import gemma_weights
import mistral_checkpoints
import phi3v_reference
import phi4mm_checkpoints
import phi4mm_layouts
import weights
from answers import model_class
from files import ROOT, Json, read_json, write_text
from phi_multimodal_weights import shapes_of
from weights import Tensors

LISTS = ROOT / "xtask" / "random-models"
DTYPES = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16", torch.float8_e4m3fn: "F8_E4M3"}
# The last number that counts layers in a name.
LAYER = re.compile(r"(.*\.(?:layers|blocks|encoders)(?:\.\d+)?\.)(\d+)(\..*)")

# The towers whose sizes no config has.
SIZE_KEYS = ["hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "patch_size", "image_size"]
CLIP_LARGE: Json = dict(zip(SIZE_KEYS, [1024, 4096, 24, 16, 14, 336], strict=True))
SIGLIP: Json = dict(zip(SIZE_KEYS, [1152, 4304, 27, 16, 14, 448], strict=True))


def empty(shapes: Json, dtype: torch.dtype = torch.bfloat16) -> Tensors:
    return {name: torch.empty(tuple(shape), dtype=dtype, device="meta") for name, shape in shapes.items()}


def native(settings: Json) -> Tensors:
    """The tensors under their names in memory, without a tied head."""
    config = AutoConfig.for_model(**{key: value for key, value in settings.items() if key != "quantization_config"})
    shapes = shapes_of(model_class(config).from_config, config)
    if getattr(config.get_text_config(), "tie_word_embeddings", config.tie_word_embeddings):
        del shapes["lm_head.weight"]
    return empty(shapes, getattr(torch, settings.get("dtype") or settings["torch_dtype"]))


def encoder_decoder(config: Json, embedding: str) -> Tensors:
    """The shared embedding is stored once, under this name."""
    tensors = native(config).items()
    return {name: each for name, each in tensors if name == embedding or not name.endswith(bart_checkpoints.EMBEDDINGS)}


def bart(config: Json) -> Tensors:
    """bart-base was saved without a head."""
    tensors = encoder_decoder(config, "model.shared.weight")
    del tensors["final_logits_bias"]
    return weights.renamed(tensors, {"model.": ""})


def ministral(config: Json) -> Tensors:
    tensors = native(config)
    for name, tensor in list(tensors.items()):
        if name.startswith("model.language_model.layers.") and tensor.dim() == 2:
            tensors[name] = tensor.to(torch.float8_e4m3fn)
            tensors |= empty({f"{name}_scale_inv": (), name.removesuffix("weight") + "activation_scale": ()})
    return weights.renamed(tensors, mistral_checkpoints.HUB_PREFIXES)


def phi3_v(config: Json) -> Tensors:
    hidden, merged = config["hidden_size"], 4 * CLIP_LARGE["hidden_size"]
    embedder: Json = {"glb_GN": (1, 1, merged), "sub_GN": (1, 1, 1, merged)}
    for index, inputs in [(0, merged), (2, hidden)]:
        embedder |= {f"img_projection.{index}.weight": (hidden, inputs), f"img_projection.{index}.bias": (hidden,)}
    decoder = shapes_of(Phi3ForCausalLM, phi3v_reference.decoder_config(config))
    tower = shapes_of(CLIPVisionModel, CLIPVisionConfig(**CLIP_LARGE), phi3v_reference.TOWER)
    return empty(decoder | tower) | weights.renamed(empty(embedder), {"": phi3v_reference.EMBEDDER})


def phi4mm(config: Json) -> Tensors:
    placeholders = {phi4mm_layouts.IMAGE_TOKEN: 200010, phi4mm_layouts.AUDIO_TOKEN: 200011}
    shapes = phi4mm_checkpoints.model_shapes(phi4mm_layouts.native_config(config, SIGLIP, placeholders))
    for adapter in ("vision", "speech"):
        shapes |= phi4mm_checkpoints.adapter_shapes(shapes, config[f"{adapter}_lora"]["r"], f"{adapter}.weight")
    tensors = phi4mm_layouts.renamed(empty(shapes), to_hub=True)
    adapted = rf"({phi4mm_checkpoints.ADAPTED})\.weight"
    return {re.sub(adapted, r"\1.base_layer.weight", name): each for name, each in tensors.items()}


FAMILIES: dict[str, Callable[[Json], Tensors]] = {
    "bart": bart,
    "florence2": lambda config: encoder_decoder(config, florence_checkpoints.EMBEDDING),
    "gemma4": lambda config: empty(gemma_weights.shapes_of(config) | gemma_weights.stale_shapes(config)),
    "mistral3": ministral,
    "phi3_v": phi3_v,
    "phi4mm": phi4mm,
    "qwen2_vl": lambda config: weights.renamed(
        native(config), {"model.visual.": "visual.", "model.language_model.": "model."}
    ),
}


def check(tensors: Tensors, folder: Path) -> None:
    """Compare with whichever published list lies beside the config."""
    if (table := folder / "tensors.tsv").exists():
        rows = [line.split("\t") for line in table.read_text().splitlines()[1:]]
        published = {name: (getattr(torch, dtype), json.loads(shape)) for name, dtype, shape, *_ in rows}
        assert published == {name: (each.dtype, list(each.shape)) for name, each in tensors.items()}, table
        print(f"agrees with {table}")
    if (index := folder / "model.safetensors.index.json").exists():
        assert read_json(index)["weight_map"].keys() == tensors.keys(), index
        assert read_json(index)["metadata"]["total_size"] == sum(each.nbytes for each in tensors.values()), index
        print(f"agrees with {index}")


def ranges(numbers: list[int]) -> str:
    starts, ends = ([number for number in sorted(numbers) if number + step not in numbers] for step in (-1, 1))
    return ",".join(f"{start}-{end}" if start < end else str(start) for start, end in zip(starts, ends, strict=True))


def lines(tensors: Tensors) -> Iterator[str]:
    """A name, a type and the lengths. Layers that agree share a line."""
    layers: dict[tuple[str, str], list[int]] = {}
    for name, tensor in tensors.items():
        line = " ".join([name, DTYPES[tensor.dtype], *map(str, tensor.shape)])
        if match := LAYER.fullmatch(line):
            layers.setdefault((match[1], match[3]), []).append(int(match[2]))
        else:
            yield line
    yield from (f"{before}{{{ranges(numbers)}}}{after}" for (before, after), numbers in layers.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    published = parser.parse_args().folder
    for name, recipe in read_json(LISTS / "recipes.json").items():
        source = next((published / path for path in recipe.get("copy", []) if "/config." in path), None)
        config = (read_json(source) if source else {}) | recipe.get("set", {}).get("config.json", {})
        tensors = FAMILIES.get(config["model_type"], native)(config)
        elements, size = zip(*((each.numel(), each.nbytes) for each in tensors.values()), strict=True)
        print(f"{name}: {len(tensors)} tensors, {sum(elements):,} elements, {sum(size) / 2**30:.2f} GiB")
        if source:
            check(tensors, source.parent)
        write_text(LISTS / f"{name}.txt", "\n".join(sorted(lines(tensors))))


if __name__ == "__main__":
    main()
