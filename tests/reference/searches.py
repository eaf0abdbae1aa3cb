"""What transformers answers to messages under our options, greedily or with beams."""

from dataclasses import dataclass
from typing import Any

import torch

from answers import NOISE, Reference, UnfitAnswerError, best_of_each_step
from choices import allow_only
from files import Json
from penalties import openai_penalties

IMAGE_OPTIONS = {"max_image_tokens", "max_soft_tokens", "image_splitting", "min_pixels", "max_pixels"}
PROMPT_OPTIONS = IMAGE_OPTIONS | {"fps", "num_frames", "enable_thinking", "region"}
# The answer with these must be the answer without them.
LOOKUP_OPTIONS = {"prompt_lookup_num_tokens", "max_matching_ngram_size"}
TRANSLATED = {"stop_words", "drop_stop_word", "bad_words", "choices"}

NOISY_RUNS = 4
# transformers marks a beam that must not win by adding -1e9 to its score.
LOWEST_SCORE = -1e5


@dataclass(frozen=True)
class Found:
    """One returned sequence, without padding."""

    token_ids: list[int]
    text: str
    finish_reason: str
    parsed: Json | None = None

    def as_json(self) -> Json:
        return {key: value for key, value in vars(self).items() if value is not None}


class Search:
    """One call of `generate`, and the sequences that it returns, best first."""

    def __init__(self, reference: Reference, messages: list[Json], options: Json) -> None:
        self.model, self.tokenizer, self.options = reference.model, reference.tokenizer, options
        self.reference, self.messages = reference, messages
        self.inputs = reference.prepare(messages, options)
        self.prompt_ids: list[int] = self.inputs["input_ids"][0].tolist()
        # How many tokens the decoder has before the answer.
        self.start = len(self.inputs.get("decoder_input_ids", [self.prompt_ids])[0])
        eos = self.setting("eos_token_id")
        self.eos_ids: list[int] = eos if isinstance(eos, list) else [eos]
        self.limit = options.get("max_new_tokens") or self.setting("max_length") - self.start
        self.found, self.scores = self.run()

    def setting(self, name: str) -> Any:
        return self.options.get(name, getattr(self.model.generation_config, name))

    def settings(self) -> Json:
        """The options as keywords of `generate`."""
        ours = PROMPT_OPTIONS | LOOKUP_OPTIONS | TRANSLATED
        settings = {"do_sample": False} | {name: value for name, value in self.options.items() if name not in ours}
        if words := self.options.get("stop_words"):
            settings |= {"stop_strings": words, "tokenizer": self.tokenizer}
        if words := self.options.get("bad_words"):
            spellings = [space + word for word in words for space in ("", " ")]
            banned = self.tokenizer(spellings, add_special_tokens=False).input_ids
            settings["bad_words_ids"] = settings.get("bad_words_ids", []) + banned
        if choices := self.options.get("choices"):
            allowed = allow_only(choices, self.tokenizer, self.eos_ids, self.start)
            settings["prefix_allowed_tokens_fn"] = allowed
        return settings

    def run(self, **changes: object) -> tuple[list[Found], list[float]]:
        with openai_penalties(self.model, self.settings() | changes, self.start) as settings:
            output = self.model.generate(
                **self.inputs,
                **settings,
                attention_mask=torch.ones_like(self.inputs["input_ids"]),
                output_scores=True,
                return_dict_in_generate=True,
            )
        rows = output.sequences[:, self.start :].tolist()
        if "beam_indices" not in output:
            return [self.read(rows[0])], []
        lengths = (output.beam_indices >= 0).sum(dim=1).tolist()
        found = [self.read(row[:length]) for row, length in zip(rows, lengths, strict=True)]
        return found, output.sequences_scores.tolist()

    def read(self, token_ids: list[int]) -> Found:
        has_eos = token_ids[-1] in self.eos_ids
        text = self.reference.decode(token_ids[:-1] if has_eos else token_ids)
        if words := [word for word in self.options.get("stop_words", []) if word in text]:
            word = min(words, key=lambda word: text.index(word) + len(word))
            kept = "" if self.options.get("drop_stop_word") else word
            return Found(token_ids, text[: text.index(word)] + kept, "stop")
        forced = self.setting("forced_eos_token_id") is not None and len(token_ids) == self.limit
        ending = "stop" if has_eos and not forced else "length"
        return Found(token_ids, text, ending, self.reference.parse(self.messages, token_ids))

    def check_fair(self) -> None:
        """Refuse an answer that hangs on a near-tie, or that returns a beam for want of a better one."""
        if any(score < LOWEST_SCORE for score in self.scores):
            raise UnfitAnswerError("too few beams finish")
        if any(each.finish_reason == "length" and len(each.token_ids) < self.limit for each in self.found):
            raise UnfitAnswerError("a stop word is matched in the tokens but not in the text")

        if self.reference.switches_rope and self.run(use_cache=False)[0] != self.found:
            raise ValueError("the answer with a cache differs from the answer without one")

        def disturb(_module: Any, _arguments: Any, logits: torch.Tensor) -> torch.Tensor:
            return logits + NOISE * torch.randn_like(logits)

        torch.manual_seed(0)
        with self.model.get_output_embeddings().register_forward_hook(disturb):
            if any(self.run()[0] != self.found for _ in range(NOISY_RUNS)):
                raise UnfitAnswerError("it hangs on a near-tie")

    def logprobs(self, found: Found) -> torch.Tensor:
        return self.reference.logprobs(self.inputs, found.token_ids)

    def expected(self, top_steps: int | None = None) -> Json:
        """The best sequence as the fixtures hold it, with the best candidates of its first steps or of all."""
        top = best_of_each_step(self.logprobs(self.found[0])[:top_steps])
        return {"prompt_token_ids": self.prompt_ids, **self.found[0].as_json(), "top": top}
