"""The tiny Phi-4-multimodal checkpoints: one in the hub's layout, and one in transformers'."""

import re
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import Phi4MultimodalConfig, Phi4MultimodalForCausalLM

import phi4mm_layouts
import templates
import vocabularies
import weights
from family_settings import PIXEL_STATISTICS
from files import Json, read_json, write_json, write_text
from phi_checkpoints import GPT2_TOKENIZER, ROLE_TOKENS, TEXT_END, write_configs
from phi_multimodal_weights import Shapes, random_tensors, shapes_of
from weights import Seed

# The length past which the long factors take over.
SWITCH = 72
ADAPTED = r"model\.layers\.\d+\.(self_attn\.(qkv|o)|mlp\.(gate_up|down))_proj"

TEMPLATE_WITH_MEDIA = (
    "{% for turn in messages %}<|{{ turn.role }}|>"
    "{% for part in ([{'type': 'text', 'text': turn.content}] if turn.content is string else turn.content) %}"
    "{{ part.text if part.type == 'text' else '<|' + part.type + '|>' }}"
    "{% endfor %}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)

DECODER: Json = {
    "original_max_position_embeddings": SWITCH,
    "sliding_window": 262144,
    "tie_word_embeddings": True,
    "lm_head_bias": False,
    "mlp_bias": False,
    "full_attn_mod": 1,
    "interpolate_factor": 1,
}
CONFORMER: Json = {
    "activation": "swish",
    "conv_activation": "swish",
    "conv_glu_type": "swish",
    "chunk_size": -1,
    "left_chunk": 18,
    "depthwise_multiplier": 1,
    "dropout_rate": 0.0,
    "num_blocks": 2,
}

HUB_CONFIG: Json = DECODER | {
    "architectures": ["Phi4MMForCausalLM"],
    "model_type": "phi4mm",
    "hidden_size": 48,
    "intermediate_size": 70,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "partial_rotary_factor": 0.75,
    "rope_scaling": {"type": "longrope", "short_factor": 6 * [1.0], "long_factor": [1, 1.8, 3.3, 6.9, 12.7, 23.5]},
    "rope_theta": 800.0,
    "audio_processor": {
        "name": "cascades",
        "config": CONFORMER
        | {
            "attention_dim": 36,
            "attention_heads": 3,
            "batch_norm": False,
            "bias_in_glu": True,
            "causal": True,
            "cnn_layer_norm": True,
            "depthwise_seperable_out_channel": 36,
            "encoder_embedding_config": {"input_size": 80},
            "ext_pw_kernel_size": 1,
            "ext_pw_out_channel": 36,
            "input_layer": "nemo_conv",
            "input_size": 80,
            "kernel_size": 3,
            "linear_units": 46,
            "nemo_conv_settings": {"conv_channels": 14},
            "relative_attention_bias_args": {"t5_bias_max_distance": 19, "type": "t5"},
            "time_reduction": 8,
        },
    },
    "embd_layer": {
        "embedding_cls": "image_audio",
        "audio_embd_layer": {
            "compression_rate": 8,
            "downsample_rate": 1,
            "embedding_cls": "audio",
            "projection_cls": "mlp",
            "use_conv_downsample": False,
            "use_qformer": False,
        },
        "image_embd_layer": {
            "crop_size": 48,
            "embedding_cls": "tune_image",
            "hd_transform_order": "sub_glb",
            "image_token_compression_cls": "avg_pool_2d",
            "projection_cls": "mlp",
            "use_hd_transform": True,
            "with_learnable_separator": True,
        },
    },
    "img_processor": None,
    "speech_lora": {"r": 10, "lora_alpha": 13, "dp": 0.01, "layer": ADAPTED.removeprefix(r"model\.")},
    "vision_lora": {"r": 6, "lora_alpha": 11, "dp": 0.0, "layer": ADAPTED.removeprefix(r"model\.")},
}
HUB_TOWER: Json = {
    "hidden_size": phi4mm_layouts.TOWER_HEAD_WIDTH,
    "intermediate_size": 50,
    "num_hidden_layers": 3,
    "num_attention_heads": 1,
    "patch_size": 6,
    "image_size": 48,
}
HUB_PROCESSOR: Json = {
    "feature_extractor_type": "Phi4MMAudioFeatureExtractor",
    "image_processor_type": "Phi4MMImageProcessor",
    "processor_class": "Phi4MMProcessor",
    "audio_compression_rate": 8,
    "audio_downsample_rate": 1,
    "audio_feat_stride": 1,
    "dynamic_hd": 8,
}

NATIVE_CONFIG: Json = DECODER | {
    "architectures": ["Phi4MultimodalForCausalLM"],
    "model_type": "phi4_multimodal",
    "hidden_size": 40,
    "intermediate_size": 58,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "partial_rotary_factor": 0.5,
    "rope_scaling": {"type": "longrope", "short_factor": 5 * [1.0], "long_factor": [1, 2.1, 4.4, 9.5, 19.0]},
    "rope_theta": 600.0,
}
NATIVE_TOWER: Json = {
    "model_type": "phi4_multimodal_vision",
    "hidden_size": 24,
    "intermediate_size": 38,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "num_channels": 3,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 0.004,
    "patch_size": 7,
    "image_size": 35,
    "crop_size": 35,
    "feature_layer": -3,
}
NATIVE_CONFORMER: Json = CONFORMER | {
    "model_type": "phi4_multimodal_audio",
    "hidden_size": 16,
    "intermediate_size": 26,
    "num_attention_heads": 2,
    "ext_pw_out_channel": 16,
    "depthwise_separable_out_channel": 16,
    "kernel_size": 5,
    "input_size": 42,
    "time_reduction": 4,
    "bias_max_distance": 13,
    "bias_symmetric": False,
    "nemo_activation": "relu",
    "nemo_conv_channels": 10,
    "nemo_final_size": 11,
    "downsample_rate": 1,
    "feature_layer": -2,
}
# The hop is so short that six seconds go past the conformer's chunk of 500 frames.
NATIVE_PROCESSOR: Json = PIXEL_STATISTICS | {
    "feature_extractor_type": "Phi4MultimodalFeatureExtractor",
    "image_processor_type": "Phi4MultimodalImageProcessorFast",
    "processor_class": "Phi4MultimodalProcessor",
    "size": {"height": 35, "width": 35},
    "patch_size": 7,
    "dynamic_hd": 9,
    "resample": 3,
    "sampling_rate": 16000,
    "feature_size": 42,
    "hop_length": 46,
    "n_fft": 256,
    "win_length": 200,
    "preemphasis": 0.9,
    "padding_value": 0.0,
    "audio_compression_rate": 4,
    "audio_downsample_rate": 1,
    "audio_feat_stride": 1,
}


def new_tokenizer(placeholders: list[str]) -> Tokenizer:
    tokenizer = vocabularies.byte_level([], [TEXT_END, *placeholders], vocabularies.CASED_WORDS)
    tokenizer.add_special_tokens(vocabularies.special(ROLE_TOKENS, rstrip=True))
    return tokenizer


def model_shapes(config: Any) -> Shapes:
    shapes = shapes_of(Phi4MultimodalForCausalLM, config)
    del shapes["lm_head.weight"]
    return shapes


def adapter_shapes(shapes: Shapes, rank: int, ending: str) -> Shapes:
    factors: Shapes = {}
    for name, shape in shapes.items():
        if re.fullmatch(ADAPTED, module := name.removesuffix(".weight")):
            factors |= {f"{module}.lora_A.{ending}": (rank, shape[1]), f"{module}.lora_B.{ending}": (shape[0], rank)}
    return factors


def tiny_phi4mm(folder: Path, seed: Seed) -> None:
    """Both adapters lie among the base weights, and only the shapes tell the vision tower's sizes."""
    tokenizer = new_tokenizer([phi4mm_layouts.IMAGE_TOKEN, phi4mm_layouts.AUDIO_TOKEN])
    settings = {"unk_token": TEXT_END, "chat_template": templates.framed("<|{}|>", "<|end|>")}
    write_configs(folder, tokenizer, GPT2_TOKENIZER | settings, HUB_CONFIG)
    write_json(folder / "preprocessor_config.json", HUB_PROCESSOR)

    config = phi4mm_layouts.native_config(read_json(folder / "config.json"), HUB_TOWER, tokenizer.get_vocab())
    base = model_shapes(config)
    vision, speech = (
        adapter_shapes(base, HUB_CONFIG[f"{name}_lora"]["r"], f"{name}.weight") for name in ("vision", "speech")
    )
    tensors = phi4mm_layouts.renamed(random_tensors(base | vision | speech, seed), to_hub=True)
    wrapped = {re.sub(rf"({ADAPTED})\.weight", r"\1.base_layer.weight", name): each for name, each in tensors.items()}
    weights.save_sharded(folder, wrapped, 3)


def write_adapter(folder: Path, shapes: Shapes, seed: Seed, *, rank: int, alpha: int, prefix: str) -> None:
    folder.mkdir()
    config: Json = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": None,
        "r": rank,
        "lora_alpha": alpha,
        "lora_dropout": 0.01,
        "target_modules": ADAPTED,
        "modules_to_save": None,
        "alpha_pattern": {},
        "rank_pattern": {},
        "bias": "none",
        "lora_bias": False,
        "fan_in_fan_out": False,
        "use_dora": False,
        "use_rslora": False,
    }
    write_json(folder / "adapter_config.json", config)
    tensors = random_tensors(adapter_shapes(shapes, rank, "weight"), seed)
    save_file(weights.renamed(tensors, {"": prefix}), folder / "adapter_model.safetensors")


def tiny_phi4_multimodal(folder: Path, seed: Seed) -> None:
    """An odd grid of patches. One adapter has its tensors named as the converter does it, and one as peft does."""
    placeholders = {"image_token": "<|image|>", "audio_token": "<|audio|>"}
    tokenizer = new_tokenizer(list(placeholders.values()))
    settings = placeholders | {"extra_special_tokens": placeholders, "unk_token": TEXT_END}
    ids = tokenizer.get_vocab()
    parts = {
        "eos_token_id": [ids[TEXT_END], ids["<|end|>"]],
        "vision_config": NATIVE_TOWER | {"image_token_id": ids["<|image|>"]},
        "audio_config": NATIVE_CONFORMER | {"audio_token_id": ids["<|audio|>"]},
    }
    write_configs(folder, tokenizer, GPT2_TOKENIZER | settings, NATIVE_CONFIG | parts)
    write_text(folder / "chat_template.jinja", TEMPLATE_WITH_MEDIA)
    write_json(folder / "preprocessor_config.json", NATIVE_PROCESSOR)

    shapes = model_shapes(Phi4MultimodalConfig.from_pretrained(folder))
    weights.save(folder, random_tensors(shapes, seed))
    write_adapter(folder / "vision-lora", shapes, seed + 1, rank=4, alpha=7, prefix="")
    write_adapter(folder / "speech-lora", shapes, seed + 2, rank=14, alpha=17, prefix="base_model.model.")
