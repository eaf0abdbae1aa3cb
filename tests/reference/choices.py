"""A list of choices as a `prefix_allowed_tokens_fn`, for a byte-level tokenizer."""

from collections.abc import Callable
from typing import Any

import torch
from transformers.convert_slow_tokenizer import bytes_to_unicode


def allow_only(
    choices: list[str], tokenizer: Any, eos_ids: list[int], prompt_length: int
) -> Callable[[int, torch.Tensor], list[int]]:
    """Allow every tokenisation of every choice, and EOS after a whole one."""
    alphabet = bytes_to_unicode()  # type: ignore[no-untyped-call, unused-ignore]
    spellings = ["".join(alphabet[byte] for byte in choice.encode()) for choice in choices]
    special = tokenizer.added_tokens_decoder
    ids = {token: index for token, index in tokenizer.get_vocab().items() if index not in special}

    def allowed(_batch: int, sequence: torch.Tensor) -> list[int]:
        written = "".join(tokenizer.convert_ids_to_tokens(sequence[prompt_length:].tolist()))
        rests = [spelling.removeprefix(written) for spelling in spellings if spelling.startswith(written)]
        pieces = {rest[: end + 1] for rest in rests for end in range(len(rest))}
        tokens = [ids[piece] for piece in pieces if piece in ids]
        # A beam that holds a forbidden token cannot win, but transformers still wants a continuation for it.
        return tokens + eos_ids if "" in rests or not rests else tokens

    return allowed
