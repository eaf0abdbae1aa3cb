"""The tiny Gemma 4 checkpoints, in the layout that the hub publishes."""

from pathlib import Path

from tokenizers import Tokenizer

import gemma_text
import gemma_weights
import vocabularies
import weights
from files import Json, write_json
from weights import Seed, Tensors

WINDOW = 40
# Eight seconds.
AUDIO_TOKENS = 200

STOPS = ["<eos>", "<turn|>", "<|tool_response>"]
BFLOAT16: Json = {"dtype": "bfloat16"}
LAYER_TYPES = {"s": "sliding_attention", "F": "full_attention"}


def text_config(layers: str, rotary_share: float, **settings: object) -> Json:
    """`layers` has a letter of `LAYER_TYPES` for each layer."""
    return BFLOAT16 | {
        "model_type": "gemma4_text",
        "attention_bias": False,
        "attention_dropout": 0.0,
        "attention_k_eq_v": False,
        "bos_token_id": 2,
        "enable_moe_block": False,
        "eos_token_id": 1,
        "expert_intermediate_size": None,
        "hidden_activation": "gelu_pytorch_tanh",
        "layer_types": [LAYER_TYPES[letter] for letter in layers],
        "max_position_embeddings": 4096,
        "num_experts": None,
        "num_global_key_value_heads": None,
        "num_hidden_layers": len(layers),
        "pad_token_id": 0,
        "rms_norm_eps": 0.003,
        "rope_parameters": {
            "full_attention": {"partial_rotary_factor": rotary_share, "rope_theta": 900.0, "rope_type": "proportional"},
            "sliding_attention": {"rope_theta": 150.0, "rope_type": "default"},
        },
        "sliding_window": WINDOW,
        "tie_word_embeddings": True,
        "top_k_experts": None,
        "use_bidirectional_attention": None,
        "use_cache": True,
        "use_double_wide_mlp": False,
        **settings,
    }


def vision_config(heads: int, head_dim: int, **settings: object) -> Json:
    return BFLOAT16 | {
        "model_type": "gemma4_vision",
        "attention_bias": False,
        "attention_dropout": 0.0,
        "global_head_dim": head_dim,
        "head_dim": head_dim,
        "hidden_activation": "gelu_pytorch_tanh",
        "max_position_embeddings": 131072,
        "num_attention_heads": heads,
        "num_hidden_layers": 2,
        "num_key_value_heads": heads,
        "pooling_kernel_size": 3,
        # Enough for one row of 70 tokens.
        "position_embedding_size": 214,
        "rms_norm_eps": 0.002,
        "rope_parameters": {"rope_theta": 70.0, "rope_type": "default"},
        "standardize": False,
        "use_clipped_linears": True,
        **settings,
    }


def audio_config(chunk: int, **settings: object) -> Json:
    """transformers' relative positions are right only where the context is one longer than the chunk."""
    return BFLOAT16 | {
        "model_type": "gemma4_audio",
        "attention_chunk_size": chunk,
        "attention_context_left": chunk + 1,
        "attention_context_right": 0,
        "attention_invalid_logits_value": -1e9,
        "gradient_clipping": 1e10,
        "hidden_act": "silu",
        "num_hidden_layers": 2,
        "rms_norm_eps": 1e-6,
        # The first must equal the number of mel bins.
        "subsampling_conv_channels": [128, 6],
        "use_clipped_linears": True,
        **settings,
    }


def processor_config(vision: Json) -> Json:
    budget = vision["default_output_length"]
    pixels = {
        **{f"do_{step}": True for step in ("convert_rgb", "rescale", "resize")},
        "image_mean": [0.0, 0.0, 0.0],
        "image_std": [1.0, 1.0, 1.0],
        "patch_size": vision["patch_size"],
        "pooling_kernel_size": vision["pooling_kernel_size"],
        "resample": 3,
        "rescale_factor": 1 / 255,
    }
    images = {"do_normalize": False, "image_seq_length": budget, "max_soft_tokens": budget}
    frames = {"do_normalize": True, "do_sample_frames": True, "max_soft_tokens": 70, "num_frames": 32}
    return {
        "processor_class": "Gemma4Processor",
        "audio_ms_per_token": 40,
        "audio_seq_length": AUDIO_TOKENS,
        "image_seq_length": budget,
        "feature_extractor": {
            "feature_extractor_type": "Gemma4AudioFeatureExtractor",
            "dither": 0.0,
            "feature_size": 128,
            "fft_length": 512,
            "fft_overdrive": False,
            "frame_length": 320,
            "hop_length": 160,
            "input_scale_factor": 1.0,
            "max_frequency": 8000.0,
            "mel_floor": 0.001,
            "min_frequency": 0.0,
            "padding_side": "right",
            "padding_value": 0.0,
            "per_bin_mean": None,
            "per_bin_stddev": None,
            "preemphasis": 0.0,
            "preemphasis_htk_flavor": True,
            "return_attention_mask": True,
            "sampling_rate": 16000,
        },
        "image_processor": {"image_processor_type": "Gemma4ImageProcessor", **pixels, **images},
        "video_processor": {
            "video_processor_type": "Gemma4VideoProcessor",
            **pixels,
            **frames,
            "return_metadata": False,
        },
    }


def write_settings(folder: Path, text: Json, vision: Json, audio: Json | None) -> Tokenizer:
    """Everything but the weights. Only the generation config has the third stop token."""
    tokenizer = gemma_text.write(folder)
    stops = list(map(tokenizer.token_to_id, STOPS))
    media = gemma_text.MEDIA | {"video_token": gemma_text.VIDEO}
    config = {
        "architectures": ["Gemma4ForConditionalGeneration"],
        "model_type": "gemma4",
        **{f"{name}_id": tokenizer.token_to_id(token) for name, token in media.items()},
        "eoa_token_index": tokenizer.token_to_id(media["eoa_token"]),
        "eos_token_id": stops[:2],
        "tie_word_embeddings": True,
        "vision_soft_tokens_per_image": vision["default_output_length"],
        "text_config": text | dict.fromkeys(["vocab_size", "vocab_size_per_layer_input"], tokenizer.get_vocab_size()),
        "vision_config": vision,
        "audio_config": audio,
    }
    sampling = {"do_sample": True, "temperature": 1.0, "top_k": 64, "top_p": 0.95}
    write_json(folder / "config.json", config | BFLOAT16)
    write_json(
        folder / "generation_config.json", {"bos_token_id": 2, "eos_token_id": stops, "pad_token_id": 0} | sampling
    )
    write_json(folder / "processor_config.json", processor_config(vision))
    return tokenizer


def save(folder: Path, tokenizer: Tokenizer, tensors: Tensors) -> None:
    """Answers keep clear of lone bytes and placeholders, and stop only where a case makes them."""
    unwanted = [*vocabularies.BYTE_TOKENS, *STOPS, "<|image|>", "<|audio|>", "<|video|>"]
    gemma_weights.discourage(tensors, list(map(tokenizer.token_to_id, unwanted)))
    weights.save(folder, tensors)


def tiny_gemma4(folder: Path, seed: Seed) -> None:
    """As E2B: one KV head, and reusing layers with wider MLPs and stale tensors. Both soft caps are low."""
    text = text_config(
        "ssFssFssF",
        0.25,
        hidden_size=38,
        intermediate_size=42,
        hidden_size_per_layer_input=6,
        num_attention_heads=3,
        num_key_value_heads=1,
        head_dim=12,
        global_head_dim=24,
        num_kv_shared_layers=3,
        use_double_wide_mlp=True,
        final_logit_softcapping=7.0,
    )
    vision = vision_config(2, 8, hidden_size=18, intermediate_size=26, patch_size=4, default_output_length=280)
    audio = audio_config(
        12,
        hidden_size=24,
        num_attention_heads=2,
        output_proj_dims=22,
        conv_kernel_size=5,
        attention_logit_cap=4.0,
        residual_weight=0.5,
    )
    tokenizer = write_settings(folder, text, vision, audio)
    save(folder, tokenizer, gemma_weights.random_tensors(folder, seed, stale=True))


def tiny_gemma4_e4b(folder: Path, seed: Seed) -> None:
    """As E4B: two KV heads. The decoder's norms and scalars are as large and as small as the published ones."""
    text = text_config(
        "ssFsssF",
        0.5,
        hidden_size=34,
        intermediate_size=54,
        hidden_size_per_layer_input=10,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        global_head_dim=20,
        num_kv_shared_layers=3,
        final_logit_softcapping=30.0,
        rms_norm_eps=1e-6,
    )
    vision = vision_config(1, 16, hidden_size=22, intermediate_size=30, patch_size=6, default_output_length=140)
    audio = audio_config(
        7,
        hidden_size=24,
        num_attention_heads=3,
        output_proj_dims=26,
        conv_kernel_size=3,
        attention_logit_cap=50.0,
        residual_weight=0.4,
    )
    tokenizer = write_settings(folder, text, vision, audio)
    tensors = gemma_weights.random_tensors(folder, seed)
    gemma_weights.at_published_magnitudes(tensors, seed)
    save(folder, tokenizer, tensors)


def tiny_gemma4_dense(folder: Path, seed: Seed) -> None:
    """As 31B, but causal throughout: no per-layer inputs, no reuse and no audio. Full layers take keys for values."""
    text = text_config(
        "sFsF",
        0.25,
        hidden_size=42,
        intermediate_size=58,
        hidden_size_per_layer_input=0,
        num_attention_heads=6,
        num_key_value_heads=3,
        num_global_key_value_heads=2,
        head_dim=8,
        global_head_dim=16,
        num_kv_shared_layers=0,
        attention_k_eq_v=True,
        final_logit_softcapping=12.0,
    )
    vision = vision_config(3, 8, hidden_size=24, intermediate_size=34, patch_size=2, default_output_length=70)
    tokenizer = write_settings(folder, text, vision | {"standardize": True, "use_clipped_linears": False}, None)
    save(folder, tokenizer, gemma_weights.random_tensors(folder, seed))
