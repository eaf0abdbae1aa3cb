"""Small tokenizers, trained here, in the two styles that checkpoints publish."""

import json
from collections.abc import Sequence
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from files import Json, compact, write_json, write_text

BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]

# Unlike GPT-2's pattern, it cuts at capitals, groups digits by three and keeps newlines with the punctuation before.
CASED_WORDS = "|".join(
    [
        r"[^\r\n\p{L}\p{N}]?(?:\p{Lu}*[\p{Ll}\p{Lo}\p{M}]+|\p{Lu}+)(?i:'s|'t)?",
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)

# Runs of spaces and of newlines recur, so that they earn merges: where a text is cut then changes its tokens.
CORPUS = 3 * [
    "What is in this picture? The picture shows a cat with green eyes, sitting on the floor of the kitchen.",
    "You are a helpful assistant. Answer the question that the user asks, and describe the image in one sentence.",
    "Tell me a story about the sea. There was once a lighthouse, and the keeper counted the ships that went by.",
    "The system reads these two images and says how they differ. Name three colours, then write a short list:\n\n",
    "    first, the red one\n\n\n    second, the green one\n\n\n    third, the blue one   and nothing else  ",
    "User: Où est le café? Assistant: Le café est à côté de l'école. Привет, привет!",
]


def byte_level(leading: Sequence[str], trailing: Sequence[str] = (), pattern: str | None = None) -> Tokenizer:
    """A byte-level BPE that splits by a pattern, or else splits off digits. Special tokens surround the learned."""
    tokenizer = Tokenizer(models.BPE())
    split = (
        pre_tokenizers.Split(Regex(pattern), "isolated") if pattern else pre_tokenizers.Digits(individual_digits=True)
    )
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not pattern)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=419, special_tokens=list(leading), initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_special_tokens(special(trailing))
    return tokenizer


def sentencepiece_style(trailing: Sequence[str]) -> Tokenizer:
    """A BPE over characters that marks spaces, falls back to bytes, and adds a BOS unless told not to."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace()
    learner.train_from_iterator(
        [line.replace("\n", " ") for line in CORPUS], trainers.BpeTrainer(vocab_size=200, show_progress=False)
    )
    learned = json.loads(learner.to_str())["model"]

    leading = ["<unk>", "<s>", "</s>"]
    vocabulary = {token: index for index, token in enumerate([*leading, *BYTE_TOKENS, *learned["vocab"]])}
    merges = [tuple(pair) for pair in learned["merges"]]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    )
    tokenizer.add_special_tokens(special([*leading, *trailing]))
    return tokenizer


def legacy_sentencepiece_style(trailing: Sequence[str] = ()) -> Tokenizer:
    """The older conversion, whose normalizer marks spaces and puts one before every piece between special tokens."""
    tokenizer = sentencepiece_style(trailing)
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    return tokenizer


def byte_ids(tokenizer: Tokenizer) -> list[int]:
    return [tokenizer.token_to_id(token) for token in BYTE_TOKENS]


def special(tokens: Sequence[str], **stripping: bool) -> list[AddedToken]:
    return [AddedToken(token, normalized=False, special=True, **stripping) for token in tokens]


def added_tokens(tokenizer: Tokenizer) -> Json:
    """The copy of the added tokens that transformers 4 keeps in tokenizer_config.json."""
    tokens = json.loads(tokenizer.to_str())["added_tokens"]
    return {"added_tokens_decoder": {str(token.pop("id")): token for token in tokens}}


def save(folder: Path, tokenizer: Tokenizer, config: Json) -> None:
    write_text(folder / "tokenizer.json", compact(json.loads(tokenizer.to_str())))
    write_json(folder / "tokenizer_config.json", {"clean_up_tokenization_spaces": False, **config})
