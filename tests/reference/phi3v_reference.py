"""Phi-3-vision, for which transformers has no model, built from its Phi-3 and CLIP classes.

The cropping, the order of the features and the prompt are written here after Microsoft's published code.
"""

import itertools
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch.nn import functional
from torchvision.transforms.v2 import functional as transforms
from transformers import CLIPVisionConfig, CLIPVisionModel, Phi3Config, Phi3ForCausalLM

from family_references import GUARD
from files import Json, read_json
from phi_multimodal_reference import Media, PhiMultimodal, crop_limit, images_of
from weights import Tensors

EMBEDDER = "model.vision_embed_tokens."
TOWER = EMBEDDER + "img_processor.vision_model."
TOWER_HEAD_WIDTH = 64
IMAGE_TAG = r"<\|image_\d+\|>"
WHITE = 255


def decoder_config(config: Json) -> Any:
    others = {"architectures", "model_type", "embd_layer", "img_processor", "vision_config"}
    return Phi3Config.from_dict({key: value for key, value in config.items() if key not in others})


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): each.float() for name, each in tensors.items() if name.startswith(prefix)}


def tower_sizes(tower: Tensors) -> Json:
    width, _, patch, _ = tower["embeddings.patch_embedding.weight"].shape
    return {
        "hidden_size": width,
        "intermediate_size": len(tower["encoder.layers.0.mlp.fc1.bias"]),
        "num_hidden_layers": sum(name.endswith("fc1.bias") for name in tower),
        "num_attention_heads": width // TOWER_HEAD_WIDTH,
        "patch_size": patch,
        "image_size": patch * math.isqrt(len(tower["embeddings.position_embedding.weight"]) - 1),
    }


def canvas(pixels: torch.Tensor, side: int, limit: int) -> torch.Tensor:
    """The long edge fills as many crops as the limit allows, and the short one is centred on white."""
    _, height, width = pixels.shape
    if width < height:
        return canvas(pixels.mT.contiguous(), side, limit).mT
    ratio = width / height
    columns = max(count for count in range(1, limit + 1) if count * math.ceil(count / ratio) <= limit)
    new_height = int(columns * side / ratio)
    spare = -new_height % side
    # Pillow resizes, and some of its pixels differ by one from those of torchvision.
    resized = transforms.pil_to_tensor(transforms.resize(transforms.to_pil_image(pixels), [new_height, columns * side]))
    return functional.pad(resized, (0, 0, spare // 2, spare - spare // 2), value=WHITE)


class Phi3V(PhiMultimodal):
    def load(self, source: Path | str) -> Any:
        config, tensors = read_json(Path(source, "config.json")), load_file(Path(source, "model.safetensors"))
        self.settings = read_json(Path(source, "preprocessor_config.json"))
        self.embedder = under(EMBEDDER, tensors)
        tower = under(TOWER, tensors)
        self.tower = CLIPVisionModel(CLIPVisionConfig(**config.get("vision_config") or tower_sizes(tower))).eval()
        self.tower.load_state_dict(tower)
        self.side: int = self.tower.config.image_size
        model = Phi3ForCausalLM._from_config(decoder_config(config), dtype=torch.float32)
        model.load_state_dict({name: each for name, each in tensors.items() if not name.startswith(EMBEDDER)})
        return model

    def prepare(self, messages: list[Json], options: Json) -> Json:
        """Each piece between images is tokenised alone, so each begins with BOS. Image N is the id -N."""
        rows = [self.image_rows(transforms.pil_to_tensor(image), options) for image in images_of(messages)]
        numbers = itertools.count(1)

        def spelt(part: Json) -> str:
            if part["type"] == "image":
                return f"<|image_{next(numbers)}|>\n"
            return str(self.guarded(part)["text"]).replace("<|image_", f"<{GUARD}|image_")

        turns = [message | {"content": "".join(map(spelt, message["content"]))} for message in messages]
        text = self.tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        ids, *pieces = map(self.tokenizer.encode, re.split(IMAGE_TAG, text))
        for number, (image, piece) in enumerate(zip(rows, pieces, strict=True), 1):
            ids += [-number] * len(image) + piece
        input_ids = torch.tensor([ids])
        return {"input_ids": input_ids, "media": Media((input_ids[0] < 0).nonzero().flatten(), rows)}

    def image_rows(self, pixels: torch.Tensor, options: Json) -> torch.Tensor:
        embed = partial(self.embed, pixels)
        return embed(crop_limit(self.settings["num_crops"], lambda limit: len(embed(limit)), options))

    def embed(self, pixels: torch.Tensor, limit: int) -> torch.Tensor:
        """The crops, a separator, and then the overview, all through the projector."""
        whole = canvas(pixels, self.side, limit) / 255
        whole = transforms.normalize(whole, self.settings["image_mean"], self.settings["image_std"])
        overview = functional.interpolate(whole[None], (self.side, self.side), mode="bicubic")[0]
        rows = torch.cat([self.lines(whole), self.embedder["glb_GN"][0], self.lines(overview)])
        first, second = (under(f"img_projection.{index}.", self.embedder) for index in (0, 2))
        return functional.linear(functional.gelu(functional.linear(rows, **first)), **second)

    def lines(self, image: torch.Tensor) -> torch.Tensor:
        """The features of an image of whole crops, joined two by two, line after line with a separator after each."""
        strips = [[self.features(crop) for crop in strip.split(self.side, 2)] for strip in image.split(self.side, 1)]
        grid = torch.cat([torch.cat(strip, 1) for strip in strips])
        joined = torch.cat([grid[down::2, across::2] for down in (0, 1) for across in (0, 1)], 2)
        return torch.cat([joined, self.embedder["sub_GN"][0].expand(len(joined), 1, -1)], 1).flatten(0, 1)

    def features(self, crop: torch.Tensor) -> torch.Tensor:
        """The grid of patches after the next-to-last layer."""
        patches: torch.Tensor = self.tower(crop[None], output_hidden_states=True).hidden_states[-2][0, 1:]
        return patches.reshape(math.isqrt(len(patches)), -1, patches.shape[1])
