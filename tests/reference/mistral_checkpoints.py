"""The tiny Mistral and Mistral 3 checkpoints, in the layouts that the hub publishes."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, processors

import fp8
import templates
import vocabularies
import weights
from family_settings import BFLOAT16, DECODER, PIXEL_STATISTICS
from files import Json, write_json, write_text
from weights import Seed

WINDOW = 24
YARN_POSITIONS = 64

TOKENS: Json = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
IDS: Json = {"bos_token_id": 1, "eos_token_id": 2}
IMAGE_TOKENS: Json = {"image_token": "[IMG]", "image_break_token": "[IMG_BREAK]", "image_end_token": "[IMG_END]"}
PROCESSOR: Json = {"processor_class": "PixtralProcessor"}
MERGE: Json = {"spatial_merge_size": 2}
HUB_PREFIXES = {"model.language_model.": "language_model.model.", "lm_head.": "language_model.lm_head.", "model.": ""}


def tiny_mistral(folder: Path, seed: Seed) -> None:
    """Untied, with a window and the tokenizer's older form."""
    tokenizer = vocabularies.legacy_sentencepiece_style()
    tokenizer_config = {
        "tokenizer_class": "LlamaTokenizer",
        "add_bos_token": True,
        "add_eos_token": False,
        "legacy": True,
        "pad_token": None,
        "chat_template": templates.INST,
    }
    vocabularies.save(folder, tokenizer, TOKENS | tokenizer_config | vocabularies.added_tokens(tokenizer))
    config = {
        "architectures": ["MistralForCausalLM"],
        "model_type": "mistral",
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 36,
        "intermediate_size": 61,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "rope_theta": 700.0,
        "sliding_window": WINDOW,
        "tie_word_embeddings": False,
    }
    write_json(folder / "config.json", config | DECODER | BFLOAT16 | IDS)
    write_json(folder / "generation_config.json", IDS)
    tensors = weights.random_tensors(folder, seed, torch.bfloat16)
    weights.discourage(tensors, vocabularies.byte_ids(tokenizer))
    weights.save(folder, tensors)


def write_tekken_style(folder: Path, tokenizer_class: str) -> Tokenizer:
    """Byte-level, with the control tokens first. It adds a BOS unless told not to."""
    markers = ["[INST]", "[/INST]", "<pad>", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"]
    leading = ["<unk>", "<s>", "</s>", *markers, *IMAGE_TOKENS.values()]
    tokenizer = vocabularies.byte_level(leading, pattern=vocabularies.CASED_WORDS)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    config = {"tokenizer_class": tokenizer_class, "pad_token": "<pad>"}
    vocabularies.save(folder, tokenizer, TOKENS | PROCESSOR | config)
    write_json(folder / "generation_config.json", IDS | {"pad_token_id": tokenizer.token_to_id("<pad>")})
    return tokenizer


def image_processor(vision: Json) -> Json:
    return {
        **{f"do_{step}": True for step in ("convert_rgb", "normalize", "rescale", "resize")},
        **dict.fromkeys(["crop_size", "device", "do_center_crop", "input_data_format", "return_tensors"]),
        **PIXEL_STATISTICS,
        **PROCESSOR,
        "data_format": "channels_first",
        "image_processor_type": "PixtralImageProcessorFast",
        "patch_size": vision["patch_size"],
        "resample": 3,
        "rescale_factor": 1 / 255,
        "size": {"longest_edge": vision["image_size"]},
    }


def processor(vision: Json) -> Json:
    return IMAGE_TOKENS | PROCESSOR | MERGE | {"patch_size": vision["patch_size"]}


def wrapper(tokenizer: Tokenizer, text: Json, vision: Json) -> Json:
    return MERGE | {
        "architectures": ["Mistral3ForConditionalGeneration"],
        "model_type": "mistral3",
        "image_token_index": tokenizer.token_to_id("[IMG]"),
        "projector_hidden_act": "gelu",
        "text_config": text | DECODER | {"sliding_window": None, "vocab_size": tokenizer.get_vocab_size()},
        "vision_config": vision | {"model_type": "pixtral", "attention_dropout": 0.0, "num_channels": 3},
    }


def tiny_mistral3(folder: Path, seed: Seed) -> None:
    """As Small 3.1: the file has a head, and the config never mentions tying. The tower's last layer is not used."""
    tokenizer = write_tekken_style(folder, "LlamaTokenizerFast")
    text = {
        "model_type": "mistral",
        "hidden_size": 44,
        "intermediate_size": 71,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 14,
        "rope_theta": 5000.0,
    }
    vision = {
        "hidden_act": "gelu",
        "hidden_size": 36,
        "intermediate_size": 50,
        "num_hidden_layers": 3,
        "num_attention_heads": 3,
        "head_dim": 12,
        "image_size": 196,
        "patch_size": 14,
        "rope_theta": 300.0,
    }
    write_json(folder / "chat_template.json", {"chat_template": templates.INST_WITH_IMAGES})
    write_json(folder / "preprocessor_config.json", image_processor(vision) | {"default_to_square": True})
    write_json(folder / "processor_config.json", processor(vision))
    config = {"multimodal_projector_bias": True, "vision_feature_layer": -2}
    write_json(folder / "config.json", wrapper(tokenizer, text, vision) | config | BFLOAT16)
    weights.save(folder, weights.renamed(weights.random_tensors(folder, seed, torch.bfloat16), HUB_PREFIXES))


def tiny_ministral3_fp8(folder: Path, seed: Seed) -> None:
    """As Ministral 3: tied, with YaRN, scaled queries, FP8 in the decoder and the layout of transformers 5."""
    tokenizer = write_tekken_style(folder, "TokenizersBackend")
    text = {
        "model_type": "ministral3",
        "hidden_size": 46,
        "intermediate_size": 73,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "head_dim": 16,
        # Of the eight frequencies, two are kept, three blended and three stretched.
        "rope_parameters": {
            "rope_type": "yarn",
            "type": "yarn",
            "rope_theta": 100.0,
            "factor": 16.0,
            "beta_fast": 4.0,
            "beta_slow": 1.0,
            "mscale": 1.0,
            "mscale_all_dim": 1.0,
            "llama_4_scaling_beta": 0.2,
            "original_max_position_embeddings": YARN_POSITIONS,
        },
        "tie_word_embeddings": True,
    }
    vision = {
        "hidden_act": "silu",
        "hidden_size": 40,
        "intermediate_size": 54,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "head_dim": 20,
        "image_size": 90,
        "patch_size": 5,
        "rope_parameters": {"rope_theta": 500.0, "rope_type": "default"},
    }
    write_text(folder / "chat_template.jinja", templates.INST_WITH_IMAGES)
    nested = {"image_processor": image_processor(vision) | {"do_pad": None}}
    write_json(folder / "processor_config.json", processor(vision) | nested)
    config = {
        "dtype": "bfloat16",
        "multimodal_projector_bias": False,
        "vision_feature_layer": -1,
        "quantization_config": {
            "quant_method": "fp8",
            "activation_scheme": "static",
            "dequantize": False,
            "modules_to_not_convert": 2 * ["model.vision_tower", "model.multi_modal_projector", "lm_head"],
            "weight_block_size": None,
        },
    }
    write_json(folder / "config.json", wrapper(tokenizer, text, vision) | config)
    tensors = fp8.quantised(weights.random_tensors(folder, seed, torch.bfloat16), "model.language_model.layers.")
    weights.save(folder, weights.renamed(tensors, HUB_PREFIXES))
