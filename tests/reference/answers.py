"""What transformers answers to a case: greedy, in float32."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoProcessor,
)

from cases import Case
from files import ROOT, Json
from messages import flattened, image_paths, question

# Where the best two logits lie closer, rounding may pick either, and equal tokens are no fair demand.
MIN_MARGIN = 0.002
TOP = 5
PLACEHOLDER = "PROMPT"
# Logits moved by this much must give the same result, or rounding decides it.
NOISE = 2e-4
MAX_PROMPTS = 200


class UnfitAnswerError(Exception):
    """The answer would make an unfair test, or would not test what its case is for."""


def model_class(config: Any) -> Any:
    if hasattr(config, "vision_config"):
        return AutoModelForImageTextToText
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def best_of_each_step(logprobs: torch.Tensor) -> list[list[tuple[int, float]]]:
    values, ids = logprobs.topk(TOP)
    return [
        [(token, round(logprob, 5)) for token, logprob in zip(*step, strict=True)]
        for step in zip(ids.tolist(), values.tolist(), strict=True)
    ]


class Reference:
    """A loaded checkpoint, named by a folder under the repository's root or by a hub id."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_random = (ROOT / name).is_dir()
        source = ROOT / name if self.is_random else name
        self.model = self.load(source)
        rope = getattr(self.model.config.get_text_config(), "rope_parameters", {})
        self.switches_rope = rope.get("rope_type") == "longrope"
        # For a text model this is the tokenizer itself.
        self.processor: Any = AutoProcessor.from_pretrained(source)  # type: ignore[no-untyped-call, unused-ignore]
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)

    def load(self, source: Path | str) -> Any:
        model, loading = model_class(AutoConfig.from_pretrained(source)).from_pretrained(
            source, dtype=torch.float32, output_loading_info=True
        )
        if any(loading.values()):
            raise ValueError(f"{source} did not load whole: {loading}")
        return model

    def answer(self, case: Case) -> Json:
        """The case and its expected answer, as the fixtures hold them."""
        inputs = self.inputs(case)
        prompt_ids = inputs["input_ids"][0].tolist()
        if len(prompt_ids) + case.max_new_tokens > self.model.config.get_text_config().max_position_embeddings:
            raise ValueError(f"{case.name} does not fit in the model's context")
        output = self.model.generate(
            **inputs,
            attention_mask=torch.ones_like(inputs["input_ids"]),
            max_new_tokens=case.max_new_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        token_ids = output.sequences[0, len(prompt_ids) :].tolist()
        logprobs = torch.cat(output.logits).log_softmax(-1)
        stopped = token_ids[-1] in torch.tensor(self.model.generation_config.eos_token_id)

        if (margin := float(logprobs.topk(2).values.diff().abs().min())) < MIN_MARGIN:
            raise UnfitAnswerError(f"{case.name} has two logits only {margin:.5f} apart")
        if self.is_random:
            self.check_course(case, token_ids, stopped)

        request = {
            "name": case.name,
            "model": case.model,
            "prompt": case.prompt,
            "system": case.system,
            "images": case.images,
            "max_new_tokens": case.max_new_tokens,
            "max_image_tokens": case.max_image_tokens,
            "no_image_splitting": case.no_image_splitting or None,
        }
        expected = {
            "prompt_token_ids": prompt_ids,
            "token_ids": token_ids,
            "text": self.decode(token_ids),
            "finish_reason": "stop" if stopped else "length",
            "top": best_of_each_step(logprobs),
        }
        return {key: value for key, value in request.items() if value is not None} | {"expected": expected}

    def check_course(self, case: Case, token_ids: list[int], stopped: bool) -> None:
        """Refuse a random answer that ends otherwise than its case wants, or that only repeats itself."""
        ending = self.tokenizer.convert_ids_to_tokens(token_ids[-1]) if stopped else None
        if ending != case.stops_on or (stopped and not 4 < len(token_ids) < case.max_new_tokens):
            raise UnfitAnswerError(f"{case.name} ends with {ending or 'the limit'} after {len(token_ids)} tokens")
        if len(set(token_ids)) < len(token_ids) / 4:
            raise UnfitAnswerError(f"{case.name} repeats itself")

    def inputs(self, case: Case) -> Json:
        """The model's keyword arguments: token ids and, with images, pixels."""
        options = {"max_image_tokens": case.max_image_tokens, "image_splitting": not case.no_image_splitting}
        if not case.has_control_tokens:
            return self.encode(self.render(question(case.prompt, case.images, case.system)), case.images, options)
        before, after = self.render(question(PLACEHOLDER, case.images, case.system)).split(PLACEHOLDER)
        typed = self.tokenizer.encode(case.prompt, add_special_tokens=False, split_special_tokens=True)
        if set(typed) & set(self.tokenizer.added_tokens_decoder):
            raise ValueError(f"the prompt of {case.name} still holds a special token")
        inputs = self.encode(before, case.images, options)
        rest = torch.tensor([typed + self.tokenizer.encode(after, add_special_tokens=False)])
        return inputs | {"input_ids": torch.cat([inputs["input_ids"], rest], dim=1)}

    def prepare(self, messages: list[Json], options: Json) -> Json:
        """As `inputs`, for a whole conversation."""
        return self.encode(self.render(messages), image_paths(messages), options)

    def logprobs(self, inputs: Json, token_ids: list[int]) -> torch.Tensor:
        """The log-softmax of the raw logits before each token, by teacher forcing.

        The answer goes in apart from the pixels, since a random model may well write an image token.
        """
        prompt = self.model(**inputs, use_cache=True, logits_to_keep=1)
        answer = self.model(input_ids=torch.tensor([token_ids]), cache=prompt.cache)
        return torch.cat([prompt.logits[0], answer.logits[0, :-1]]).log_softmax(-1)

    def decode(self, token_ids: list[int]) -> str:
        return str(self.tokenizer.decode(token_ids, skip_special_tokens=True))

    def parse(self, messages: list[Json], token_ids: list[int]) -> Json | None:
        """The answer as data, where the family has such a thing."""
        return None

    def render(self, messages: list[Json]) -> str:
        if self.processor is self.tokenizer:
            messages = list(map(flattened, messages))
        return str(self.processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def encode(self, text: str, paths: Sequence[str], options: Json) -> Json:
        images = [Image.open(ROOT / path) for path in paths]
        media = {"images": [images], **self.image_settings(images, options)} if images else {}
        encoded = self.processor(text=[text], add_special_tokens=False, return_tensors="pt", **media)
        return {key: encoded[key] for key in ("input_ids", "pixel_values", "pixel_attention_mask") if key in encoded}

    def image_settings(self, images: list[Any], options: Json) -> Json:
        """Pixel limits move the longest edge. A token budget buys the largest square of tiles beside the overview."""
        split = options.get("image_splitting", True)
        processor = self.processor.image_processor
        edge = processor.size["longest_edge"]
        if options.keys() & {"min_pixels", "max_pixels"}:
            (ratio,) = {max(image.size) / min(image.size) for image in images}
            edge = max(edge, math.ceil(math.sqrt(options.get("min_pixels", 0) * ratio)))
            if "max_pixels" in options:
                edge = min(edge, math.floor(math.sqrt(options["max_pixels"] * ratio)))
        if (budget := options.get("max_image_tokens")) is not None:
            tiles_a_side = math.isqrt(max(budget // self.processor.image_seq_len - 1, 0))
            split = split and tiles_a_side >= 2
            if split:
                edge = min(edge, tiles_a_side * processor.max_image_size["longest_edge"])
        return {"do_image_splitting": split, "size": {"longest_edge": edge}}
