"""Convert SmolLM2 or SmolVLM to GGUF with 16-bit matrices, for `cargo xtask bench` to give to llama.cpp.

The decoder goes to OUT/text.gguf, and SmolVLM's tower and connector to OUT/vision.gguf.
"""

import argparse
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

# Each table takes a module's name in the checkpoint to its name in GGUF, with {} for the layer.
TEXT_MODULES = {
    "embed_tokens": "token_embd",
    "layers.{}.input_layernorm": "blk.{}.attn_norm",
    "layers.{}.self_attn.q_proj": "blk.{}.attn_q",
    "layers.{}.self_attn.k_proj": "blk.{}.attn_k",
    "layers.{}.self_attn.v_proj": "blk.{}.attn_v",
    "layers.{}.self_attn.o_proj": "blk.{}.attn_output",
    "layers.{}.post_attention_layernorm": "blk.{}.ffn_norm",
    "layers.{}.mlp.gate_proj": "blk.{}.ffn_gate",
    "layers.{}.mlp.up_proj": "blk.{}.ffn_up",
    "layers.{}.mlp.down_proj": "blk.{}.ffn_down",
    "norm": "output_norm",
    "lm_head": "output",
}
VISION_MODULES = {
    "embeddings.patch_embedding": "v.patch_embd",
    "embeddings.position_embedding": "v.position_embd",
    "encoder.layers.{}.layer_norm1": "v.blk.{}.ln1",
    "encoder.layers.{}.self_attn.q_proj": "v.blk.{}.attn_q",
    "encoder.layers.{}.self_attn.k_proj": "v.blk.{}.attn_k",
    "encoder.layers.{}.self_attn.v_proj": "v.blk.{}.attn_v",
    "encoder.layers.{}.self_attn.out_proj": "v.blk.{}.attn_out",
    "encoder.layers.{}.layer_norm2": "v.blk.{}.ln2",
    "encoder.layers.{}.mlp.fc1": "v.blk.{}.ffn_up",
    "encoder.layers.{}.mlp.fc2": "v.blk.{}.ffn_down",
    "post_layernorm": "v.post_ln",
    "modality_projection.proj": "mm.model.fc",
}
TENSOR_NAME = re.compile(r"(?:model\.)?(?:(vision_model|connector)\.|text_model\.)?(.+)\.(weight|bias)")


@dataclass(frozen=True)
class Tensor:
    """A stored tensor under its GGUF name. The data stays on disk until `values` is called."""

    name: str
    layer: int | None
    in_vision: bool
    dtype: str
    shape: list[int]
    data: NDArray[np.uint8]

    def values(self) -> NDArray[np.float32]:
        if self.dtype == "BF16":
            # numpy has no bfloat16, which is the upper half of a float32.
            flat = (self.data.view("<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            flat = self.data.view({"F16": "<f2", "F32": "<f4"}[self.dtype]).astype(np.float32)
        return flat.reshape(self.shape)


@dataclass(frozen=True)
class Checkpoint:
    """A model in a folder or on the hub, with one safetensors file."""

    model: str

    def path(self, file: str) -> Path:
        folder = Path(self.model)
        return folder / file if folder.is_dir() else Path(hf_hub_download(self.model, file))

    def settings(self, file: str) -> Any:
        return json.loads(self.path(file).read_bytes())

    def tensors(self) -> Iterator[Tensor]:
        stored = np.memmap(self.path("model.safetensors"), dtype=np.uint8, mode="r")
        header_end = 8 + int.from_bytes(stored[:8].tobytes(), "little")
        header = json.loads(stored[8:header_end].tobytes())
        header.pop("__metadata__", None)
        for stored_name, entry in header.items():
            begin, end = (header_end + offset for offset in entry["data_offsets"])
            yield Tensor(*rename(stored_name), entry["dtype"], entry["shape"], stored[begin:end])


def rename(stored_name: str) -> tuple[str, int | None, bool]:
    """Return a tensor's GGUF name, its layer, and whether it belongs to the vision file."""
    if match := TENSOR_NAME.fullmatch(stored_name):
        vision_part, module, parameter = match.groups()
        number = re.search(r"(?<=layers\.)\d+", module)
        layer = int(number[0]) if number else None
        modules = VISION_MODULES if vision_part else TEXT_MODULES
        if target := modules.get(module.replace(f".{layer}.", ".{}.")):
            return f"{target.format(layer)}.{parameter}", layer, bool(vision_part)
    raise SystemExit(f"{stored_name} is not a tensor of SmolLM2 or SmolVLM, the only models this script converts")


@contextmanager
def gguf_file(path: Path, architecture: str, metadata: Mapping[str, object]) -> Iterator[gguf.GGUFWriter]:
    """Collect tensors, and write the file if nothing failed. llama.cpp insists on each key's exact type."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in metadata.items():
        kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key, value, kind)
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokenizer_metadata(checkpoint: Checkpoint, vocabulary_size: int) -> dict[str, object]:
    tokenizer, config = checkpoint.settings("tokenizer.json"), checkpoint.settings("tokenizer_config.json")
    texts = [f"<unused {index}>" for index in range(vocabulary_size)]
    kinds = [gguf.TokenType.UNUSED] * vocabulary_size
    for text, index in tokenizer["model"]["vocab"].items():
        texts[index], kinds[index] = text, gguf.TokenType.NORMAL
    for token in tokenizer["added_tokens"]:
        texts[token["id"]], kinds[token["id"]] = token["content"], gguf.TokenType.CONTROL
    merges = [" ".join(merge) if isinstance(merge, list) else merge for merge in tokenizer["model"]["merges"]]
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": texts,
        "tokenizer.ggml.token_type": kinds,
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": texts.index(config["bos_token"]),
        "tokenizer.ggml.eos_token_id": texts.index(config["eos_token"]),
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": config["chat_template"],
    }


def neighbour_pair_order(rows: int, head_width: int) -> list[int]:
    """Order the rows of q or k for llama.cpp, whose rotary pairs are neighbours and not half a head apart."""
    half = head_width // 2
    return [head + row + side for head in range(0, rows, head_width) for row in range(half) for side in (0, half)]


def convert_text(checkpoint: Checkpoint, config: Mapping[str, Any], layer_share: Fraction, path: Path) -> None:
    layers = math.ceil(config["num_hidden_layers"] * layer_share)
    metadata = tokenizer_metadata(checkpoint, config["vocab_size"]) | {
        "general.file_type": int(gguf.LlamaFileType.MOSTLY_F16),
        "llama.block_count": layers,
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": float(config["rms_norm_eps"]),
        "llama.rope.freq_base": float(config["rope_theta"]),
    }
    head_width = config["hidden_size"] // config["num_attention_heads"]
    with gguf_file(path, "llama", metadata) as writer:
        for tensor in checkpoint.tensors():
            if tensor.in_vision or (tensor.layer or 0) >= layers:
                continue
            values = tensor.values()
            if ".attn_q." in tensor.name or ".attn_k." in tensor.name:
                values = values[neighbour_pair_order(len(values), head_width)]
            writer.add_tensor(tensor.name, values.astype(np.float16 if values.ndim == 2 else np.float32))


def convert_vision(checkpoint: Checkpoint, config: Mapping[str, Any], layer_share: Fraction, path: Path) -> None:
    tower, preprocessor = config["vision_config"], checkpoint.settings("preprocessor_config.json")
    layers = math.ceil(tower["num_hidden_layers"] * layer_share)
    metadata = {
        "clip.has_vision_encoder": True,
        "clip.projector_type": "idefics3",
        "clip.use_gelu": True,
        "clip.vision.block_count": layers,
        "clip.vision.embedding_length": tower["hidden_size"],
        "clip.vision.feed_forward_length": tower["intermediate_size"],
        "clip.vision.attention.head_count": tower["num_attention_heads"],
        "clip.vision.attention.layer_norm_epsilon": float(tower["layer_norm_eps"]),
        "clip.vision.patch_size": tower["patch_size"],
        "clip.vision.image_size": tower["image_size"],
        # Resizing to the size of a tile keeps llama.cpp from cutting the picture into many.
        "clip.vision.preproc_image_size": tower["image_size"],
        "clip.vision.image_mean": preprocessor["image_mean"],
        "clip.vision.image_std": preprocessor["image_std"],
        "clip.vision.projector.scale_factor": config["scale_factor"],
        "clip.vision.projection_dim": config["text_config"]["hidden_size"],
    }
    with gguf_file(path, "clip", metadata) as writer:
        for tensor in checkpoint.tensors():
            if tensor.in_vision and (tensor.layer or 0) < layers:
                # Position embeddings are added to 32-bit activations, not multiplied with them.
                is_matrix = len(tensor.shape) == 2 and "position" not in tensor.name
                writer.add_tensor(tensor.name, tensor.values().astype(np.float16 if is_matrix else np.float32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id or a folder")
    parser.add_argument("out", type=Path, help="the folder to write to")
    parser.add_argument(
        "--layer-share",
        type=Fraction,
        default=Fraction(1),
        help="keep only this share of the layers, such as 1/12: the copy answers nonsense, but is quick to time",
    )
    args = parser.parse_args()
    if not 0 < args.layer_share <= 1:
        parser.error("--layer-share must be above 0 and at most 1")

    checkpoint = Checkpoint(args.model)
    config = checkpoint.settings("config.json")
    args.out.mkdir(parents=True, exist_ok=True)
    convert_text(checkpoint, config.get("text_config", config), args.layer_share, args.out / "text.gguf")
    if "vision_config" in config:
        convert_vision(checkpoint, config, args.layer_share, args.out / "vision.gguf")


if __name__ == "__main__":
    main()
