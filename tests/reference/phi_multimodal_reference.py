"""What the references of Phi-4-multimodal and Phi-3-vision share: a decoder that is handed its prompt's embeddings."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from tokenizers import normalizers
from transformers import PreTrainedTokenizerFast

from family_references import GUARD, FamilyReference
from files import ROOT, Json
from messages import image_paths

TURN_ENDS = ["<|endoftext|>", "<|end|>"]


@dataclass(frozen=True)
class Media:
    """A row for each placeholder of a prompt, in order, and the adapter that the prompt calls for."""

    positions: torch.Tensor
    rows: list[torch.Tensor]
    adapter: str | None = None


def images_of(messages: list[Json]) -> list[Any]:
    return [Image.open(ROOT / path).convert("RGB") for path in image_paths(messages)]


def crop_limit(configured: int, cost: Callable[[int], int], options: Json) -> int:
    """A token budget lowers the limit to the highest at which the image fits, or else to one crop."""
    if (budget := options.get("max_image_tokens")) is None:
        return configured
    return max((limit for limit in range(1, configured + 1) if cost(limit) <= budget), default=1)


class PhiMultimodal(FamilyReference):
    """Tokenises with `tokenizer.json` as it is, and runs the whole sequence at every step, without a cache.

    The towers run once, in `prepare`. transformers would run them for each beam and step, and would take a
    placeholder that a random model writes for a further place to fill.
    """

    def __init__(self, name: str) -> None:
        self.name, self.is_random = name, True
        # There is no cache that the switch could leave stale.
        self.switches_rope = False
        self.processor = self.tokenizer = PreTrainedTokenizerFast.from_pretrained(ROOT / name)
        backend = self.tokenizer.backend_tokenizer
        own = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Replace(GUARD, ""), *own])

        self.model = self.load(ROOT / name).eval()
        configured = torch.tensor(self.model.config.eos_token_id).flatten().tolist()
        stops = {*configured, *self.tokenizer.convert_tokens_to_ids(TURN_ENDS)}
        self.model.generation_config.eos_token_id = sorted(stops)
        self.generate_text, self.model.generate = self.model.generate, self.generate

    def load(self, source: Path | str) -> Any:
        raise NotImplementedError

    def activate(self, adapter: str | None) -> None:
        """Switch to an adapter, or to the base weights, in a model that has adapters."""

    def generate(self, input_ids: torch.Tensor, media: Media, **settings: object) -> Any:
        """A negative placeholder becomes id 0, for the penalties too, as in Microsoft's Phi-3-vision."""

        def fill(_module: Any, _arguments: Any, embeddings: torch.Tensor) -> None:
            if media.rows:
                embeddings[:, media.positions] = torch.cat(media.rows)

        self.activate(media.adapter)
        with self.model.get_input_embeddings().register_forward_hook(fill):
            return self.generate_text(input_ids=input_ids.clamp(min=0), **settings | {"use_cache": False})
