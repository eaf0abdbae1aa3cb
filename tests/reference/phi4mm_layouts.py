"""How the hub's layout of Phi-4-multimodal (`phi4mm`) corresponds to transformers' (`phi4_multimodal`)."""

import math
from typing import Any

from transformers import Phi4MultimodalConfig

from files import Json
from weights import Tensors

IMAGE_TOKEN, AUDIO_TOKEN = "<|endoftext10|>", "<|endoftext11|>"
TOWER = "model.embed_tokens_extend.image_embed.img_processor."
TOWER_HEAD_WIDTH = 72

# Parts of names under `model.embed_tokens_extend`: the hub's, then transformers'. No shape differs.
IMAGE_NAMES = {
    "img_projection.0.": "img_projection_up.",
    "img_projection.2.": "img_projection_down.",
    "glb_GN": "global_img_feature_extensor",
    "sub_GN": "sub_img_feature_extensor",
}
AUDIO_NAMES = {
    "audio_projection.speech.0.": "up_proj_for_speech.",
    "audio_projection.speech.2.": "down_proj_for_speech.",
    "audio_projection.vision.0.": "up_proj_for_vision_speech.",
    "audio_projection.vision.2.": "down_proj_for_vision_speech.",
    ".net.0.linear.": ".gate_up_proj.",
    ".net.2.": ".down_proj.",
    ".linear_out.": ".o_proj.",
    **{f".linear_{letter}.": f".{letter}_proj." for letter in "qkv"},
}

AUDIO_KEYS = {
    "attention_dim": "hidden_size",
    "attention_heads": "num_attention_heads",
    "linear_units": "intermediate_size",
    "depthwise_seperable_out_channel": "depthwise_separable_out_channel",
}
HUB_ONLY_KEYS = {"architectures", "model_type", "audio_processor", "embd_layer", "vision_lora", "speech_lora"}


def renamed(tensors: Tensors, *, to_hub: bool) -> Tensors:
    def rename(name: str) -> str:
        pairs = IMAGE_NAMES if ".image_embed." in name else AUDIO_NAMES if ".audio_embed." in name else {}
        for hub, native in pairs.items():
            name = name.replace(native, hub) if to_hub else name.replace(hub, native)
        return name

    return {rename(name): tensor for name, tensor in tensors.items()}


def tower_sizes(tensors: Tensors) -> Json:
    """What the hub's config leaves out."""
    width, _, patch, _ = tensors[TOWER + "embeddings.patch_embedding.weight"].shape
    expansions = [name for name in tensors if name.startswith(TOWER + "encoder.") and name.endswith("fc1.bias")]
    return {
        "hidden_size": width,
        "intermediate_size": len(tensors[expansions[0]]),
        "num_hidden_layers": len(expansions),
        "num_attention_heads": width // TOWER_HEAD_WIDTH,
        "patch_size": patch,
        "image_size": patch * math.isqrt(len(tensors[TOWER + "embeddings.position_embedding.weight"])),
    }


def native_config(hub: Json, tower: Json, vocabulary: dict[str, int]) -> Any:
    conformer = hub["audio_processor"]["config"]
    audio = {AUDIO_KEYS.get(key, key): value for key, value in conformer.items()} | {
        "nemo_conv_channels": conformer["nemo_conv_settings"]["conv_channels"],
        "bias_max_distance": conformer["relative_attention_bias_args"]["t5_bias_max_distance"],
        "audio_token_id": vocabulary[AUDIO_TOKEN],
    }
    crop_size = hub["embd_layer"]["image_embd_layer"]["crop_size"]
    vision = tower | {"crop_size": crop_size, "image_token_id": vocabulary[IMAGE_TOKEN]}
    decoder = {key: value for key, value in hub.items() if key not in HUB_ONLY_KEYS}
    return Phi4MultimodalConfig.from_dict(decoder | {"vision_config": vision, "audio_config": audio})
