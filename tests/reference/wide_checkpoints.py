"""Tiny checkpoints in the published layouts, wide enough to quantise. Each has a width that 64 does not divide."""

from pathlib import Path
from unittest import mock

import torch

import checkpoints
import florence_checkpoints
import gemma_checkpoints
import gemma_weights
import mistral_checkpoints
import phi3v_checkpoints
import phi4mm_checkpoints
import qwen_checkpoints
import weights
from files import Json, read_json, write_json
from weights import Seed, Tensors

DECODER: Json = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}


def merged(settings: Json, changes: Json) -> Json:
    nested = {key: merged(settings[key], value) for key, value in changes.items() if isinstance(value, dict)}
    return settings | changes | nested


def change(file: Path, changes: Json) -> None:
    write_json(file, merged(read_json(file), changes))


def resized(folder: Path, seed: Seed, changes: Json, dtype: torch.dtype = torch.bfloat16) -> Tensors:
    """Change the config of the checkpoint in `folder`, and draw tensors for it."""
    change(folder / "config.json", changes)
    return weights.random_tensors(folder, seed, dtype)


def llama(folder: Path, seed: Seed) -> None:
    """bf16 and tied. Most rows have two groups, those of `o_proj` one, and those of `down_proj` do not divide."""
    checkpoints.tiny_llama(folder, seed)
    sizes = {"hidden_size": 128, "intermediate_size": 72, "num_attention_heads": 4, "head_dim": 16}
    weights.save(folder, resized(folder, seed, DECODER | sizes))


def llama_f16(folder: Path, seed: Seed) -> None:
    """f16 and untied, with biases. The rows of `down_proj` have three groups of 32."""
    checkpoints.tiny_llama(folder, seed)
    sizes = {"intermediate_size": 96, "num_attention_heads": 4, "head_dim": 32}
    others = {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": False, "torch_dtype": "float16"}
    weights.save(folder, resized(folder, seed, DECODER | sizes | others, torch.float16))


def smolvlm(folder: Path, seed: Seed) -> None:
    checkpoints.tiny_smolvlm(folder, seed)
    text = DECODER | {"intermediate_size": 64}
    vision = {"hidden_size": 64, "num_attention_heads": 4}
    weights.save(folder, resized(folder, seed, {"text_config": text, "vision_config": vision}))


def qwen2_vl(folder: Path, seed: Seed) -> None:
    qwen_checkpoints.tiny_qwen2_vl(folder, seed)
    change(folder / "preprocessor_config.json", {"patch_size": 7, "min_pixels": 4 * 14**2, "max_pixels": 40 * 14**2})
    text = {"intermediate_size": 83, "num_attention_heads": 2, "rope_scaling": {"mrope_section": [4, 5, 7]}}
    patches = {"patch_size": 7, "spatial_patch_size": 7}
    vision = {"embed_dim": 64, "hidden_size": 64, "mlp_ratio": 1, "num_heads": 4} | patches
    tensors = resized(folder, seed, DECODER | text | {"vision_config": vision})
    weights.save(folder, weights.renamed(tensors, {"model.visual.": "visual.", "model.language_model.": "model."}))


def mistral3(folder: Path, seed: Seed) -> None:
    mistral_checkpoints.tiny_mistral3(folder, seed)
    tensors = resized(folder, seed, {"text_config": DECODER, "vision_config": {"num_hidden_layers": 2}})
    weights.save(folder, weights.renamed(tensors, mistral_checkpoints.HUB_PREFIXES))


def gemma4(folder: Path, seed: Seed) -> None:
    """As E2B, stale tensors included. A group of the per-layer table spans the inputs of two layers."""
    text = gemma_checkpoints.text_config(
        "sFsF",
        0.25,
        hidden_size=64,
        intermediate_size=64,
        hidden_size_per_layer_input=32,
        num_attention_heads=4,
        num_key_value_heads=1,
        head_dim=16,
        global_head_dim=32,
        num_kv_shared_layers=2,
        use_double_wide_mlp=True,
        final_logit_softcapping=7.0,
    )
    vision = gemma_checkpoints.vision_config(
        4, 16, hidden_size=64, intermediate_size=40, patch_size=8, default_output_length=70, num_hidden_layers=1
    )
    audio = gemma_checkpoints.audio_config(
        12,
        hidden_size=64,
        num_attention_heads=4,
        num_hidden_layers=1,
        output_proj_dims=64,
        conv_kernel_size=5,
        attention_logit_cap=4.0,
        residual_weight=0.5,
    )
    tokenizer = gemma_checkpoints.write_settings(folder, text, vision, audio)
    gemma_checkpoints.save(folder, tokenizer, gemma_weights.random_tensors(folder, seed, stale=True))


def phi3_v(folder: Path, seed: Seed) -> None:
    """Only the shapes tell the tower's sizes."""
    tower = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 1}
    factors = {"short_factor": [1.08, 1.2, 1.45, 1.9, 2.2, 2.6, 2.9, 3.1], "long_factor": [1, 2, 4, 7, 9, 13, 17, 24]}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4, "rope_scaling": {"type": "su", **factors}}
    with mock.patch.dict(phi3v_checkpoints.CONFIG, DECODER | heads | {"intermediate_size": 54}):
        phi3v_checkpoints.write(folder, seed, tower | {"patch_size": 5, "image_size": 30}, 4, {})


def florence2(folder: Path, twin: Path, seed: Seed) -> None:
    """In microsoft's layout, which alone mlx-vlm reads, with the published sizes of the position tables."""
    layers = {"encoder_layers": 1, "num_hidden_layers": 1, "decoder_layers": 2}
    text = layers | {"d_model": 64, "encoder_attention_heads": 4, "decoder_ffn_dim": 64}
    vision = {
        "dim_embed": [8, 16, 24, 64],
        "depths": [1, 1, 1, 1],
        "projection_dim": 64,
        "image_pos_embed": {"type": "learned_abs_2d", "max_pos_embeddings": 50},
        "visual_temporal_embedding": {"type": "COSINE", "max_temporal_embeddings": 100},
    }
    with (
        mock.patch.object(florence_checkpoints, "WIDTH", 64),
        mock.patch.dict(florence_checkpoints.TEXT, text),
        mock.patch.dict(florence_checkpoints.VISION, vision),
    ):
        florence_checkpoints.tiny_florence2(twin, seed)
        florence_checkpoints.tiny_florence2_microsoft(folder, twin, seed)


def phi4mm(folder: Path, seed: Seed) -> None:
    """As small as can be, since it is only ever refused. mlx-vlm needs to be told the sizes that the hub leaves out."""
    tower = phi4mm_checkpoints.HUB_TOWER | {"num_hidden_layers": 1, "intermediate_size": 8}
    conformer = {"num_blocks": 1, "conv_channels": 14, "t5_bias_max_distance": 19}
    decoder = DECODER | {"num_hidden_layers": 1, "num_attention_heads": 4, "rope_scaling": None}
    changes = decoder | {"audio_processor": {"config": conformer}}
    with (
        mock.patch.dict(phi4mm_checkpoints.HUB_TOWER, tower),
        mock.patch.dict(phi4mm_checkpoints.HUB_CONFIG, merged(phi4mm_checkpoints.HUB_CONFIG, changes)),
    ):
        phi4mm_checkpoints.tiny_phi4mm(folder, seed)
    sizes = {"vision_config": tower, "mm_hidden_size": tower["hidden_size"]}
    write_json(folder / "config.json", read_json(folder / "config.json") | sizes)
