"""The tiny Qwen2 and Qwen2-VL checkpoints, in the layout that the hub publishes."""

from pathlib import Path

import torch
from tokenizers import Tokenizer, normalizers
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX

import templates
import vocabularies
import weights
from checkpoints import CHATML_TOKENS
from family_settings import BFLOAT16, DECODER, PIXEL_STATISTICS
from files import Json, write_json
from weights import Seed

WINDOW = 40
MEDIA_TOKENS = {
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
    "vision_token_id": "<|vision_pad|>",
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
}


def write_tokenizer(folder: Path, template: str) -> Tokenizer:
    tokens = [*CHATML_TOKENS, *MEDIA_TOKENS.values()]
    tokenizer = vocabularies.byte_level([], tokens, PRETOKENIZE_REGEX)
    tokenizer.normalizer = normalizers.NFC()
    config = {
        "tokenizer_class": "Qwen2Tokenizer",
        "add_prefix_space": False,
        "additional_special_tokens": tokens[1:],
        "bos_token": None,
        "eos_token": "<|im_end|>",
        "pad_token": "<|endoftext|>",
        "unk_token": None,
        "chat_template": template,
    }
    vocabularies.save(folder, tokenizer, config | vocabularies.added_tokens(tokenizer))
    return tokenizer


def write_configs(folder: Path, tokenizer: Tokenizer, config: Json, generation: Json) -> None:
    """As on the hub, the embedding has more rows than the tokenizer has tokens."""
    text_end, _, turn_end = map(tokenizer.token_to_id, CHATML_TOKENS)
    ids = {"bos_token_id": text_end, "eos_token_id": turn_end, "vocab_size": tokenizer.get_vocab_size() + 6}
    write_json(folder / "config.json", DECODER | BFLOAT16 | ids | config)
    stops = {"bos_token_id": text_end, "pad_token_id": text_end, "eos_token_id": [turn_end, text_end]}
    write_json(folder / "generation_config.json", stops | generation)


def tiny_qwen2(folder: Path, seed: Seed) -> None:
    """Untied, with a window in all layers but the first."""
    config = {
        "architectures": ["Qwen2ForCausalLM"],
        "model_type": "qwen2",
        "hidden_size": 40,
        "intermediate_size": 67,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "rope_theta": 2000.0,
        "sliding_window": WINDOW,
        "use_sliding_window": True,
        "max_window_layers": 1,
        "tie_word_embeddings": False,
    }
    write_configs(folder, write_tokenizer(folder, templates.CHATML), config, {})
    weights.save(folder, weights.random_tensors(folder, seed, torch.bfloat16))


def tiny_qwen2_vl(folder: Path, seed: Seed) -> None:
    """Tied, with a flat config and a window that is switched off. An image becomes 4 to 40 tokens."""
    tokenizer = write_tokenizer(folder, templates.CHATML_WITH_MEDIA)
    write_json(folder / "chat_template.json", {"chat_template": templates.CHATML_WITH_MEDIA})
    patches = {"patch_size": 14, "temporal_patch_size": 2}
    preprocessor = {
        "min_pixels": 4 * 28**2,
        "max_pixels": 40 * 28**2,
        "merge_size": 2,
        "image_processor_type": "Qwen2VLImageProcessor",
        "processor_class": "Qwen2VLProcessor",
    }
    write_json(folder / "preprocessor_config.json", preprocessor | patches | PIXEL_STATISTICS)

    width = 60
    vision = {
        "depth": 2,
        "embed_dim": 36,
        "mlp_ratio": 3,
        "num_heads": 3,
        "in_chans": 3,
        "hidden_size": width,
        "spatial_merge_size": 2,
        "spatial_patch_size": 14,
    }
    config = {
        "architectures": ["Qwen2VLForConditionalGeneration"],
        "model_type": "qwen2_vl",
        **{key: tokenizer.token_to_id(token) for key, token in MEDIA_TOKENS.items()},
        "hidden_size": width,
        "intermediate_size": 83,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        # The base is low enough that the pairs of all three axes turn within a small image.
        "rope_theta": 60.0,
        "rope_scaling": {"type": "mrope", "mrope_section": [2, 3, 5]},
        "sliding_window": 16,
        "use_sliding_window": False,
        "max_window_layers": 1,
        "tie_word_embeddings": True,
        "vision_config": vision | patches,
    }
    greedy_in_effect = {"do_sample": True, "temperature": 0.01, "top_k": 1, "top_p": 0.001}
    write_configs(folder, tokenizer, config, greedy_in_effect)
    tensors = weights.random_tensors(folder, seed, torch.bfloat16)
    weights.save(folder, weights.renamed(tensors, {"model.visual.": "visual.", "model.language_model.": "model."}))
