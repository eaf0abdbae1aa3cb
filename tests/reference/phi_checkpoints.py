"""The tiny Phi-3, Phi-4-mini and Phi-4 checkpoints, in the layout that the hub publishes."""

from pathlib import Path

import torch
from tokenizers import Tokenizer

import templates
import vocabularies
import weights
from family_settings import BFLOAT16, DECODER
from files import Json, write_json
from weights import Seed

# The length past which the long factors take over.
SWITCH = 48
WINDOW = 31

TEXT_END = "<|endoftext|>"
ROLE_TOKENS = ["<|assistant|>", "<|system|>", "<|end|>", "<|user|>"]
GPT2_TOKENIZER: Json = {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": False, "bos_token": TEXT_END}


def write_configs(folder: Path, tokenizer: Tokenizer, tokenizer_config: Json, config: Json) -> None:
    """The config takes its token ids from the tokenizer's settings."""
    tokenizer_config = {"eos_token": TEXT_END, "pad_token": TEXT_END} | tokenizer_config
    vocabularies.save(folder, tokenizer, tokenizer_config | vocabularies.added_tokens(tokenizer))
    common = {
        "architectures": ["Phi3ForCausalLM"],
        "model_type": "phi3",
        **{f"{name}_id": tokenizer.token_to_id(tokenizer_config[name]) for name in ("bos_token", "eos_token")},
        "pad_token_id": tokenizer.token_to_id(TEXT_END),
        "vocab_size": tokenizer.get_vocab_size() + 3,
        "attention_bias": False,
        "embd_pdrop": 0.0,
        "resid_pdrop": 0.0,
    }
    write_json(folder / "config.json", common | DECODER | BFLOAT16 | config)


def tiny_phi3(folder: Path, seed: Seed) -> None:
    """Longrope and a window. The role tokens strip the template's newlines, and no file names `<|end|>` as a stop."""
    tokenizer = vocabularies.legacy_sentencepiece_style([TEXT_END])
    tokenizer.add_special_tokens(vocabularies.special(ROLE_TOKENS, rstrip=True))
    tokenizer_config = {
        "tokenizer_class": "LlamaTokenizer",
        "add_bos_token": False,
        "add_eos_token": False,
        "legacy": False,
        "bos_token": "<s>",
        "unk_token": "<unk>",
        "chat_template": templates.framed("<|{}|>\n", "<|end|>\n"),
    }
    config = {
        "hidden_size": 36,
        "intermediate_size": 59,
        "num_attention_heads": 3,
        "num_key_value_heads": 3,
        "original_max_position_embeddings": SWITCH,
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1.1, 1.15, 1.3, 1.55, 2.0, 2.4],
            "long_factor": [1.07, 1.8, 4.5, 9.9, 16.0, 21.3],
        },
        "rope_theta": 400.0,
        "sliding_window": WINDOW,
        "tie_word_embeddings": False,
    }
    write_configs(folder, tokenizer, tokenizer_config, config)
    tensors = weights.random_tensors(folder, seed, torch.bfloat16)
    weights.discourage(tensors, vocabularies.byte_ids(tokenizer))
    weights.save(folder, tensors)


def tiny_phi4_mini(folder: Path, seed: Seed) -> None:
    """Tied, with grouped heads, partial rotary, longrope by its old name, and a window longer than the context."""
    tokenizer = vocabularies.byte_level([], [TEXT_END], vocabularies.CASED_WORDS)
    tokenizer.add_special_tokens(vocabularies.special(ROLE_TOKENS, rstrip=True))
    tokenizer_config = {"unk_token": TEXT_END, "chat_template": templates.framed("<|{}|>", "<|end|>")}
    config = {
        "hidden_size": 48,
        "intermediate_size": 69,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "original_max_position_embeddings": SWITCH,
        "partial_rotary_factor": 0.75,
        "rope_scaling": {"type": "su", "short_factor": 6 * [1.0], "long_factor": [1, 1.9, 3.4, 7, 13.1, 22.5]},
        "rope_theta": 900.0,
        "sliding_window": 262144,
        "tie_word_embeddings": True,
        "lm_head_bias": False,
        "mlp_bias": False,
    }
    write_configs(folder, tokenizer, GPT2_TOKENIZER | tokenizer_config, config)
    text_end, turn_end = map(tokenizer.token_to_id, [TEXT_END, "<|end|>"])
    ids = {"bos_token_id": text_end, "eos_token_id": [turn_end, text_end], "pad_token_id": text_end}
    write_json(folder / "generation_config.json", ids)
    weights.save(folder, weights.random_tensors(folder, seed, torch.bfloat16))


def tiny_phi4(folder: Path, seed: Seed) -> None:
    """No rope scaling, and control tokens that strip the whitespace on both sides."""
    tokenizer = vocabularies.byte_level([], pattern=vocabularies.CASED_WORDS)
    tokens = [TEXT_END, "<|im_start|>", "<|im_end|>", "<|im_sep|>"]
    tokenizer.add_special_tokens(vocabularies.special(tokens, lstrip=True, rstrip=True))
    template = templates.framed("<|im_start|>{}<|im_sep|>", "<|im_end|>")
    config = {
        "hidden_size": 40,
        "intermediate_size": 63,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "original_max_position_embeddings": DECODER["max_position_embeddings"],
        "rope_scaling": None,
        "rope_theta": 2500.0,
        "sliding_window": None,
        "tie_word_embeddings": False,
    }
    write_configs(folder, tokenizer, GPT2_TOKENIZER | {"eos_token": "<|im_end|>", "chat_template": template}, config)
    weights.save(folder, weights.random_tensors(folder, seed, torch.bfloat16))
