"""The tiny BART checkpoint, laid out like facebook/bart-large-cnn, and the parts that Florence-2 shares with it."""

import json
from pathlib import Path

import torch
from tokenizers import AddedToken, Tokenizer, pre_tokenizers, processors

import vocabularies
import weights
from files import Json, compact, write_json, write_text
from weights import Seed, Tensors

BOS, PAD, EOS, UNKNOWN = range(4)
POSITIONS = 300
EMBEDDINGS = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
TOKEN_IDS: Json = {"bos_token_id": BOS, "pad_token_id": PAD, "eos_token_id": EOS, "decoder_start_token_id": EOS}
SEARCH: Json = {
    "early_stopping": True,
    "forced_bos_token_id": BOS,
    "forced_eos_token_id": EOS,
    "no_repeat_ngram_size": 3,
}
# Every published config has these, and most of them mean nothing at inference.
SETTINGS: Json = {
    "activation_function": "gelu",
    "add_final_layer_norm": False,
    "classif_dropout": 0.1,
    "dropout": 0.1,
    "normalize_before": False,
    "scale_embedding": False,
}
# Each sum of a post-norm stack dilutes what came before it. These keep the token and its position in the answer.
GAINS = {"embed_positions.weight": 2.5, "out_proj.weight": 0.8, "fc2.weight": 0.8, "bias": 0.4}


def roberta_style() -> Tokenizer:
    """As on the hub, the special tokens are matched after normalising, and `<mask>` comes last."""
    tokenizer = vocabularies.byte_level(["<s>", "<pad>", "</s>", "<unk>"])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", EOS), ("<s>", BOS), add_prefix_space=False)
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True, special=True)])
    described = json.loads(tokenizer.to_str())
    for token in described["added_tokens"]:
        token["normalized"] = True
    described["model"]["vocab"]["<mask>"] = tokenizer.token_to_id("<mask>")
    return Tokenizer.from_str(json.dumps(described))


def save_tokenizer(folder: Path, tokenizer: Tokenizer) -> None:
    write_text(folder / "tokenizer.json", compact(json.loads(tokenizer.to_str())))


def random_tensors(folder: Path, seed: Seed, embedding: str, gains: dict[str, float]) -> Tensors:
    """The tied embedding is stored once, under this name. `gains` multiply the tensors whose names end so."""
    tensors = weights.random_tensors(folder, seed, torch.float32)
    table = tensors[next(name for name in tensors if name.endswith(EMBEDDINGS[-1]))]
    tensors = {name: tensor for name, tensor in tensors.items() if not name.endswith(EMBEDDINGS)} | {embedding: table}
    for name, tensor in tensors.items():
        tensor *= next((gain for ending, gain in (gains | GAINS).items() if name.endswith(ending)), 1.0)
    return tensors


def logit_bias(size: int, seed: Seed) -> torch.Tensor:
    return 0.5 * torch.randn(1, size, generator=torch.Generator().manual_seed(seed))


def tiny_bart(folder: Path, seed: Seed) -> None:
    """As on the hub, there is no tokenizer_config.json and no row for `<mask>`. The logit bias is extra."""
    tokenizer = roberta_style()
    save_tokenizer(folder, tokenizer)
    size = tokenizer.get_vocab_size() - 1
    search = TOKEN_IDS | SEARCH | {"num_beams": 4, "length_penalty": 2.0, "min_length": 11, "max_length": 27}
    config = {
        "architectures": ["BartForConditionalGeneration"],
        "model_type": "bart",
        "is_encoder_decoder": True,
        "d_model": 40,
        "encoder_layers": 3,
        "encoder_attention_heads": 5,
        "encoder_ffn_dim": 52,
        "decoder_layers": 2,
        "decoder_attention_heads": 2,
        "decoder_ffn_dim": 68,
        "num_hidden_layers": 3,
        "max_position_embeddings": POSITIONS,
        "vocab_size": size,
        "force_bos_token_to_be_generated": True,
        "prefix": " ",
    }
    write_json(folder / "config.json", config | SETTINGS | search)
    write_json(folder / "generation_config.json", {"_from_model_config": True} | search)
    tensors = random_tensors(folder, seed, "model.decoder.embed_tokens.weight", {})
    tensors["final_logits_bias"] = logit_bias(size, seed)
    # Some answers then end by themselves, and some would end too soon.
    tensors["final_logits_bias"][0, EOS] = 4.0
    weights.save(folder, {name: tensor.half() for name, tensor in tensors.items()})
