"""One tiny Florence-2 network, in florence-community's layout and in microsoft's."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer

import bart_checkpoints
import vocabularies
import weights
from bart_checkpoints import PAD, SEARCH, SETTINGS, TOKEN_IDS, UNKNOWN
from files import Json, write_json
from weights import Seed

POSITIONS = 140
WIDTH = 24
# The stages are 19 x 30, 10 x 15, 5 x 8 and 3 x 4. Windows of 5 pad the rows, nothing, the columns, and both.
SIZE = {"height": 76, "width": 118}
IMAGE_TOKENS = 1 + 3 * 4
EMBEDDING = "model.language_model.shared.weight"
LOGIT_BIAS = "language_model.final_logits_bias"

MARKED = ["cap", "ncap", "dcap", "grounding", "seg", "sep", "region_cap", "region_to_desciption", "proposal", "poly"]
# What microsoft's processor adds to the tokenizer, in order.
TASK_TOKENS = [
    *["<od>", "</od>", "<ocr>", "</ocr>"],
    *[f"<loc_{number}>" for number in range(1000)],
    *[token for name in MARKED for token in (f"<{name}>", f"</{name}>") if token != "</sep>"],
    "<and>",
]

DEFAULTS = SEARCH | {"num_beams": 3}
TEXT: Json = SETTINGS | {
    "d_model": WIDTH,
    "encoder_layers": 2,
    "encoder_attention_heads": 3,
    "encoder_ffn_dim": 44,
    "decoder_layers": 3,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 52,
    "num_hidden_layers": 2,
    "max_position_embeddings": POSITIONS,
    "add_bias_logits": False,
}
VISION: Json = {
    "dim_embed": [8, 16, 24, 32],
    "depths": [1, 1, 2, 1],
    "num_heads": [1, 2, 3, 4],
    "num_groups": [2, 2, 2, 4],
    "patch_size": [7, 3, 3, 3],
    "patch_stride": [4, 2, 2, 2],
    "patch_padding": [3, 1, 1, 1],
    "patch_prenorm": [False, True, True, True],
    "window_size": 5,
    "projection_dim": WIDTH,
    "drop_path_rate": 0.1,
    "image_feature_source": ["spatial_avg_pool", "temporal_avg_pool"],
    "image_pos_embed": {"type": "learned_abs_2d", "max_pos_embeddings": 7},
    "visual_temporal_embedding": {"type": "COSINE", "max_temporal_embeddings": 3},
}
MODEL: Json = {
    "architectures": ["Florence2ForConditionalGeneration"],
    "model_type": "florence2",
    "is_encoder_decoder": True,
}
PREPROCESSOR: Json = {
    "image_processor_type": "CLIPImageProcessor",
    "processor_class": "Florence2Processor",
    "size": SIZE,
    "crop_size": SIZE,
    "do_center_crop": False,
    "do_convert_rgb": None,
    "do_normalize": True,
    "do_rescale": True,
    "do_resize": True,
    "resample": 3,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    "image_seq_length": IMAGE_TOKENS,
}
PARSERS = ["bboxes", "description_with_bboxes", "description_with_bboxes_or_polygons", "ocr", "polygons", "pure_text"]
# The depthwise convolutions would drown the other branches, and the features would drown their positions.
GAINS = {"conv1.weight": 0.5, "conv2.weight": 0.5, "_embeddings.weight": 6.0, "pos_idx_to_embed": 6.0}

# From florence-community's names to microsoft's, applied in order.
RENAMES = [
    (r"^model\.language_model\.", "language_model.model."),
    (r"^model\.(multi_modal_projector\.)?", ""),
    (r"(convs\.\d+)\.conv\.", r"\1.proj."),
    (r"\.(conv[12])\.", r".\1.fn.dw."),
    (r"\.(window_attn|channel_attn)\.", r".\1.fn."),
    (r"\.ffn\.", ".ffn.fn.net."),
    (r"spatial_block\.norm1", "spatial_block.window_attn.norm"),
    (r"channel_block\.norm1", "channel_block.channel_attn.norm"),
    (r"\.norm2\.", ".ffn.norm."),
    (r"^image_position_embed", "image_pos_embed"),
    (r"^image_projection\.weight", "image_projection"),
]


def write_tokenizer(folder: Path, tokenizer: Tokenizer) -> None:
    """Add florence-community's tokens to a BART tokenizer, and write it."""
    tokenizer.add_special_tokens(vocabularies.special([*TASK_TOKENS, "<image>"]))
    config = {"tokenizer_class": "BartTokenizer", "extra_special_tokens": {"image_token": "<image>"}}
    vocabularies.save(folder, tokenizer, config)


def tiny_florence2(folder: Path, seed: Seed) -> None:
    """As on the hub, the config has no special token ids, and the embedding has more rows than there are tokens."""
    tokenizer = bart_checkpoints.roberta_style()
    write_tokenizer(folder, tokenizer)
    image = tokenizer.token_to_id("<image>")
    text: Json = TEXT | DEFAULTS | {"model_type": "bart", "vocab_size": image + 6}
    del text["forced_eos_token_id"]
    vision = VISION | {
        "model_type": "florence_vision",
        "embed_dim": VISION["dim_embed"],
        "max_position_embeddings": VISION["image_pos_embed"]["max_pos_embeddings"],
        "max_temporal_embeddings": VISION["visual_temporal_embedding"]["max_temporal_embeddings"],
        "activation_function": "gelu",
        "in_channels": 3,
        "mlp_ratio": 4.0,
        "qkv_bias": True,
    }
    own = {"dtype": "float16", "image_token_id": image, "text_config": text, "vision_config": vision}
    write_json(folder / "config.json", MODEL | own)
    write_json(folder / "generation_config.json", {"_from_model_config": True} | TOKEN_IDS | DEFAULTS)
    write_json(folder / "preprocessor_config.json", PREPROCESSOR | {"rescale_factor": 1 / 255})
    parsers: Json = {name: {} for name in PARSERS} | {"phrase_grounding": {"banned_grounding_tokens": ["it", "the"]}}
    processor = {"processor_class": "Florence2Processor", "num_additional_image_tokens": 0}
    write_json(folder / "processor_config.json", processor | {"post_processor_config": parsers})

    tensors = bart_checkpoints.random_tensors(folder, seed, EMBEDDING, GAINS)
    # A trained model never writes these. Two thirds of the rest are locations, so answers have runs of them.
    tensors[EMBEDDING][[PAD, UNKNOWN, tokenizer.token_to_id("<mask>"), *range(image, text["vocab_size"])]] *= 0.25
    weights.save(folder, {name: tensor.half() for name, tensor in tensors.items()})


def microsoft_name(name: str) -> str:
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def tiny_florence2_microsoft(folder: Path, community: Path, seed: Seed) -> None:
    """The network of `community` with a logit bias. Its tokenizer is BART's, and its defaults are in the config."""
    tokenizer = bart_checkpoints.roberta_style()
    bart_checkpoints.save_tokenizer(folder, tokenizer)
    write_json(folder / "tokenizer_config.json", {"model_max_length": POSITIONS})
    size = tokenizer.get_vocab_size() + len(TASK_TOKENS)
    own = {
        "auto_map": {"AutoConfig": "configuration_florence2.Florence2Config"},
        "torch_dtype": "float16",
        "projection_dim": WIDTH,
        "vocab_size": size,
        "text_config": TEXT | TOKEN_IDS | DEFAULTS | {"is_encoder_decoder": True, "vocab_size": size},
        "vision_config": VISION | {"model_type": "davit"},
    }
    token_ids = {name: value for name, value in TOKEN_IDS.items() if name != "decoder_start_token_id"}
    write_json(folder / "config.json", MODEL | token_ids | own)
    write_json(folder / "preprocessor_config.json", PREPROCESSOR)

    tensors = load_file(community / "model.safetensors")
    tensors[EMBEDDING] = tensors[EMBEDDING][:size]
    tensors = {microsoft_name(name): tensor for name, tensor in tensors.items()}
    tensors["image_projection"] = tensors["image_projection"].T.contiguous()
    weights.save(folder, tensors | {LOGIT_BIAS: bart_checkpoints.logit_bias(size, seed).to(torch.float16)})
