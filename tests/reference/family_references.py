"""How transformers is asked about the Qwen, Mistral and Phi checkpoints, and what our options mean for each."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file
from tokenizers import normalizers
from transformers.models.pixtral.image_processing_pixtral import get_resize_output_image_size

import fp8
import sounds
import videos
import weights
from answers import NOISE, Reference
from files import ROOT, Json, read_json, write_json
from messages import flattened, image_paths, parts_of, sound_paths

# Put inside a typed control token, it keeps the tokenizer from matching it. The normalizer then takes it out.
GUARD = "\ue000"
DEFAULT_FPS = 2


class FamilyReference(Reference):
    """A text model. Control tokens in a message stay text, and are tokenised together with the text around them."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        backend = self.tokenizer.backend_tokenizer
        own = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Replace(GUARD, ""), *own])

    def guarded(self, part: Json) -> Json:
        if part["type"] != "text":
            return part
        text = part["text"]
        for token in map(str, self.tokenizer.added_tokens_decoder.values()):
            text = text.replace(token, token[0] + GUARD + token[1:])
        return part | {"text": text}

    def prompt_text(self, messages: list[Json], options: Json) -> str:
        """The rendered template, for a family to pass options to."""
        return self.render(messages)

    def prepare(self, messages: list[Json], options: Json) -> Json:
        guarded = [each | {"content": list(map(self.guarded, each["content"]))} for each in messages]
        text = self.prompt_text(guarded, options)
        media = self.media(messages, options)
        encoded = self.processor(text=[text], add_special_tokens=False, return_tensors="pt", **media)
        return {key: value for key, value in encoded.items() if key not in ("attention_mask", "token_type_ids")}

    def media(self, messages: list[Json], options: Json) -> Json:
        """The processor's keywords for the images, sounds and videos."""
        media: Json = {}
        if images := [Image.open(ROOT / path) for path in image_paths(messages)]:
            media |= {"images": images, "images_kwargs": self.image_settings(images, options)}
        if paths := sound_paths(messages):
            media["audio"] = list(map(sounds.load, paths))
        return media

    def logprobs(self, inputs: Json, token_ids: list[int]) -> torch.Tensor:
        """A token at a time, since positions and rope factors depend on what `generate` keeps between steps."""
        prompt_length = inputs["input_ids"].shape[1]

        def force(*, use_cache: bool) -> torch.Tensor:
            output = self.model.generate(
                **inputs,
                attention_mask=torch.ones_like(inputs["input_ids"]),
                prefix_allowed_tokens_fn=lambda _, sequence: [token_ids[len(sequence) - prompt_length]],
                max_new_tokens=len(token_ids),
                do_sample=False,
                use_cache=use_cache,
                output_logits=True,
                return_dict_in_generate=True,
            )
            return torch.cat(output.logits).log_softmax(-1)

        cached = force(use_cache=True)
        if self.switches_rope:
            torch.testing.assert_close(cached, force(use_cache=False), atol=NOISE, rtol=0)
        return cached


class Phi(FamilyReference):
    """Stops on `<|end|>` whether or not the checkpoint says so."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        if end := self.tokenizer.get_vocab().get("<|end|>"):
            stops = np.atleast_1d(self.model.generation_config.eos_token_id).tolist()
            self.model.generation_config.eos_token_id = sorted({*stops, end})


class Qwen2VL(FamilyReference):
    def image_settings(self, images: list[Any], options: Json) -> Json:
        """Pixel limits replace the checkpoint's. A token budget lowers the upper one, and the lower one with it."""
        processor = self.processor.image_processor
        least = options.get("min_pixels", processor.size["shortest_edge"])
        most = options.get("max_pixels", processor.size["longest_edge"])
        if budget := options.get("max_image_tokens"):
            most = min(most, budget * (processor.patch_size * processor.merge_size) ** 2)
        return {"size": {"shortest_edge": min(least, most), "longest_edge": most}}

    def media(self, messages: list[Json], options: Json) -> Json:
        """A file is sampled, and a list of frames is taken whole."""
        media = super().media(messages, options)
        if not (parts := parts_of(messages, "video")):
            return media
        (are_files,) = {"path" in part for part in parts}
        frames, metadata = map(list, zip(*map(videos.load, parts), strict=True))
        settings = self.image_settings([], options) | {"video_metadata": metadata, "do_sample_frames": are_files}
        if are_files:
            settings |= {key: options[key] for key in options.keys() & {"fps", "num_frames"}} or {"fps": DEFAULT_FPS}
        return media | {"videos": frames, "videos_kwargs": settings}


class Mistral3(FamilyReference):
    def load(self, source: Path | str) -> Any:
        """An FP8 checkpoint runs on its dequantised weights."""
        config = read_json(Path(source, "config.json"))
        if not config.pop("quantization_config", None):
            return super().load(source)
        with tempfile.TemporaryDirectory() as folder:
            write_json(Path(folder, "config.json"), config)
            write_json(Path(folder, "generation_config.json"), read_json(Path(source, "generation_config.json")))
            weights.save(Path(folder), fp8.dequantised(load_file(Path(source, "model.safetensors"))))
            return super().load(folder)

    def render(self, messages: list[Json]) -> str:
        return super().render(list(map(flattened, messages)))

    def image_settings(self, images: list[Any], options: Json) -> Json:
        """Both limits lower the longest edge. Without padding, transformers fails on images of different sizes."""
        edge = self.processor.image_processor.size["longest_edge"]
        if most := options.get("max_pixels"):
            (image,) = images
            edge = min(edge, math.floor(math.sqrt(most * max(image.size) / min(image.size))))
        if budget := options.get("max_image_tokens"):
            (image,) = images
            side = self.processor.patch_size * self.processor.spatial_merge_size
            pixels = np.array(image.convert("RGB"))
            edges = range(side, edge + 1, side)
            areas = {each: math.prod(get_resize_output_image_size(pixels, each, side)) for each in edges}
            edge = max(each for each, area in areas.items() if area <= budget * side**2)
        return {"size": {"longest_edge": edge}, "do_pad": True}
