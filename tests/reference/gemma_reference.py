"""How transformers is asked about the Gemma 4 checkpoints, and what our options mean for them."""

from typing import Any
from unittest import mock

from transformers.models.gemma4 import image_processing_gemma4

import videos
from family_references import FamilyReference
from files import Json
from messages import flattened, parts_of

BUDGETS = (70, 140, 280, 560, 1120)


class Gemma4(FamilyReference):
    def prepare(self, messages: list[Json], options: Json) -> Json:
        """transformers has no budget below 70, but its arithmetic holds for any.

        While the video processor has a count of frames, it ignores a frame rate.
        """
        sampler = self.processor.video_processor
        with (
            mock.patch.object(image_processing_gemma4, "_SUPPORTED_SOFT_TOKENS", (*range(1, BUDGETS[0]), *BUDGETS)),
            mock.patch.object(sampler, "num_frames", None if "fps" in options else sampler.num_frames),
        ):
            return super().prepare(messages, options)

    def prompt_text(self, messages: list[Json], options: Json) -> str:
        """The template takes a system message only as a string."""
        switches = {name: options[name] for name in options.keys() & {"enable_thinking"}}
        turns = list(map(flattened, messages))
        return str(self.processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False, **switches))

    def image_settings(self, images: list[Any], options: Json) -> Json:
        """A cap on tokens takes the largest budget that it allows. Below the smallest, the cap is the budget."""
        budget = options.get("max_soft_tokens", self.processor.image_processor.max_soft_tokens)
        cap = min(budget, options.get("max_image_tokens", budget))
        return {"max_soft_tokens": max((each for each in BUDGETS if each <= cap), default=cap)}

    def media(self, messages: list[Json], options: Json) -> Json:
        """A list of frames is taken whole, and so is a file with fewer frames than the processor's default."""
        media = super().media(messages, options)
        if not (parts := parts_of(messages, "video")):
            return media
        (are_files,) = {"path" in part for part in parts}
        frames, metadata = map(list, zip(*map(videos.load, parts), strict=True))
        settings: Json = {"video_metadata": metadata, "do_sample_frames": are_files}
        if not are_files:
            for each in metadata:
                each.frames_indices = list(range(each.total_num_frames))
        elif "fps" in options:
            settings["fps"] = options["fps"]
        else:
            default = self.processor.video_processor.num_frames
            (settings["num_frames"],) = {options.get("num_frames", min(default, len(each))) for each in frames}
        return media | {"videos": frames, "videos_kwargs": settings}
