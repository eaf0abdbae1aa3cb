"""The tiny random checkpoints, in the file names, tensor names and config layouts that the hub publishes."""

from pathlib import Path

import torch

import templates
import vocabularies
import weights
from files import Json, write_json, write_text
from weights import Seed

CHATML_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHATML_IDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}

# transformers builds a GPT2Tokenizer's pre-tokenizer anew, so the digit splitting in tokenizer.json is not applied.
GPT2_TOKENIZER: Json = {
    "tokenizer_class": "GPT2Tokenizer",
    "add_prefix_space": False,
    "bos_token": "<|im_start|>",
    "eos_token": "<|im_end|>",
    "pad_token": "<|im_end|>",
    "unk_token": "<|endoftext|>",
}

# The epsilon is large enough that a wrong one shows.
LLAMA: Json = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_act": "silu",
    "num_hidden_layers": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 0.003,
}


def tiny_llama(folder: Path, seed: Seed) -> None:
    """bf16, tied, with grouped heads whose width is not the model's divided by their number."""
    tokenizer = vocabularies.byte_level(CHATML_TOKENS)
    vocabularies.save(folder, tokenizer, GPT2_TOKENIZER | {"chat_template": templates.CHATML})
    config = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 42,
        "intermediate_size": 75,
        "num_hidden_layers": 3,
        "num_attention_heads": 6,
        "num_key_value_heads": 2,
        "head_dim": 10,
        "attention_bias": False,
        "mlp_bias": False,
        "rope_scaling": None,
        "rope_theta": 3000,
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
    }
    write_json(folder / "config.json", LLAMA | CHATML_IDS | config)
    write_json(folder / "generation_config.json", CHATML_IDS)
    weights.save(folder, weights.random_tensors(folder, seed, torch.bfloat16))


def tiny_llama_f16(folder: Path, seed: Seed) -> None:
    """f16, sharded, untied, with biases, llama3 rope scaling and the config layout that transformers 5 saves."""
    tokenizer = vocabularies.sentencepiece_style(["<|user|>", "<|assistant|>", "<|end|>"])
    tokenizer_config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": {"__type": "AddedToken", "content": "<s>", "normalized": False, "special": True},
        "eos_token": "</s>",
        "unk_token": "<unk>",
        "chat_template": templates.OVERRIDDEN,
    }
    vocabularies.save(folder, tokenizer, tokenizer_config)
    write_text(folder / "chat_template.jinja", templates.ROLE_TOKENS)
    config = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 36,
        "intermediate_size": 58,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "head_dim": 12,
        "attention_bias": True,
        "mlp_bias": True,
        # The six wavelengths are about 6, 18, 50, 140, 400 and 1,100: some kept, one blended, some stretched.
        "rope_parameters": {
            "rope_type": "llama3",
            "rope_theta": 500.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 96,
        },
        "tie_word_embeddings": False,
        "dtype": "float16",
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    write_json(folder / "config.json", LLAMA | config)
    stops = [2, tokenizer.token_to_id("<|end|>")]
    write_json(folder / "generation_config.json", {"bos_token_id": 1, "eos_token_id": stops, "pad_token_id": 0})
    tensors = weights.random_tensors(folder, seed, torch.float16)
    weights.discourage(tensors, vocabularies.byte_ids(tokenizer))
    weights.save_sharded(folder, tensors, shards=3)


def tiny_llama_f32(folder: Path, seed: Seed) -> None:
    """f32, with linear rope scaling, no generation config, and every setting that has a default left out."""
    tokenizer = vocabularies.byte_level(CHATML_TOKENS)
    tokenizer_config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": templates.CHATML}
    vocabularies.save(folder, tokenizer, GPT2_TOKENIZER | tokenizer_config)
    config = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 28,
        "intermediate_size": 53,
        "num_attention_heads": 2,
        "rope_scaling": {"type": "linear", "factor": 2.5},
        "torch_dtype": "float32",
    }
    write_json(folder / "config.json", LLAMA | CHATML_IDS | config)
    weights.save(folder, weights.random_tensors(folder, seed, torch.float32))


def tiny_smolvlm(folder: Path, seed: Seed) -> None:
    """idefics3 in bf16. A tile of 48 pixels has 12 by 12 patches and becomes 16 tokens."""
    tile, patch, scale_factor = 48, 4, 3
    grid = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    markers = ["<fake_token_around_image>", "<image>", "<end_of_utterance>"]
    tokenizer = vocabularies.byte_level(CHATML_TOKENS, ["<global-img>", *grid, *markers])
    processor = {"processor_class": "Idefics3Processor"}
    tokenizer_config = {"eos_token": "<end_of_utterance>", "additional_special_tokens": markers}
    vocabularies.save(folder, tokenizer, GPT2_TOKENIZER | tokenizer_config | processor)
    write_json(folder / "chat_template.json", {"chat_template": templates.PARTS})
    write_json(folder / "processor_config.json", processor | {"image_seq_len": (tile // patch // scale_factor) ** 2})

    steps = ["convert_rgb", "image_splitting", "normalize", "pad", "rescale", "resize"]
    preprocessor: Json = {
        **{f"do_{step}": True for step in steps},
        "image_processor_type": "Idefics3ImageProcessor",
        "image_mean": [0.52, 0.45, 0.38],
        "image_std": [0.21, 0.25, 0.3],
        "max_image_size": {"longest_edge": tile},
        "size": {"longest_edge": 4 * tile},
        "resample": 1,
        "rescale_factor": 1 / 255,
    }
    write_json(folder / "preprocessor_config.json", preprocessor | processor)

    shared = {"vocab_size": tokenizer.get_vocab_size(), "tie_word_embeddings": False, "torch_dtype": "bfloat16"}
    text = {
        "hidden_size": 44,
        "intermediate_size": 70,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 16,
        "rope_scaling": None,
        "rope_theta": 100000,
    }
    vision = {
        "model_type": "idefics3",
        "hidden_act": "gelu_pytorch_tanh",
        "hidden_size": 30,
        "intermediate_size": 52,
        "num_hidden_layers": 2,
        "num_attention_heads": 3,
        "num_channels": 3,
        "image_size": tile,
        "patch_size": patch,
        "layer_norm_eps": 0.01,
    }
    config = {
        "architectures": ["Idefics3ForConditionalGeneration"],
        "model_type": "idefics3",
        "image_token_id": tokenizer.token_to_id("<image>"),
        "scale_factor": scale_factor,
        "text_config": LLAMA | CHATML_IDS | shared | text,
        "vision_config": vision,
    }
    write_json(folder / "config.json", config | shared)
    stop = {"eos_token_id": tokenizer.token_to_id("<end_of_utterance>")}
    write_json(folder / "generation_config.json", CHATML_IDS | stop)
    weights.save(folder, weights.random_tensors(folder, seed, torch.bfloat16))


WRITERS = {
    "tiny-llama": tiny_llama,
    "tiny-llama-f16": tiny_llama_f16,
    "tiny-llama-f32": tiny_llama_f32,
    "tiny-smolvlm": tiny_smolvlm,
}
