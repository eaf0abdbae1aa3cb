"""OpenAI's presence and frequency penalties, which transformers lacks, put into its list of processors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from transformers import (
    EncoderRepetitionPenaltyLogitsProcessor,
    RepetitionPenaltyLogitsProcessor,
    SequenceBiasLogitsProcessor,
)

from files import Json

EARLIER = (SequenceBiasLogitsProcessor, EncoderRepetitionPenaltyLogitsProcessor, RepetitionPenaltyLogitsProcessor)


@contextmanager
def openai_penalties(model: Any, options: Json, prompt_length: int) -> Iterator[Json]:
    """Make the model apply the two right after the repetition penalty, and give the options that remain."""
    rest = dict(options)
    presence, frequency = rest.pop("presence_penalty", 0.0), rest.pop("frequency_penalty", 0.0)
    build = model._get_logits_processor

    def penalize(input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        counts = torch.stack([row[prompt_length:].bincount(minlength=scores.shape[1]) for row in input_ids])
        return scores.sub(frequency * counts + presence * (counts > 0))

    def build_with_penalties(*arguments: Any, **keywords: Any) -> Any:
        processors = build(*arguments, **keywords)
        if presence or frequency:
            processors.insert(sum(type(each) in EARLIER for each in processors), penalize)
        return processors

    with mock.patch.object(model, "_get_logits_processor", build_with_penalties):
        yield rest
