"""transformers' Phi-4-multimodal with peft's adapters, over either layout.

It departs from a plain call in three places:

- Attention is eager. The vision tower's is marked causal, which the other implementations obey when no patch is masked.
- Each sound is encoded alone. The conformer adds its padding mask to the scores, so the sounds of a batch affect
  each other.
- The overview's tokens are counted from the grid of patches, where the image processor assumes the published grid.
"""

import math
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from transformers import Phi4MultimodalFeatureExtractor, Phi4MultimodalForCausalLM, Phi4MultimodalImageProcessor

import phi4mm_layouts
import sounds
from files import Json, read_json
from messages import sound_paths
from phi_multimodal_reference import Media, PhiMultimodal, crop_limit, images_of

ADAPTERS = ("vision", "speech")
PUBLISHED_OVERVIEW_TOKENS = 16 * 17


class NativeBase(PhiMultimodal):
    """transformers' layout, without its adapters."""

    def load(self, source: Path | str) -> Any:
        self.image_processor = Phi4MultimodalImageProcessor.from_pretrained(source)
        self.audio_processor = Phi4MultimodalFeatureExtractor.from_pretrained(source)
        model, loading = Phi4MultimodalForCausalLM.from_pretrained(
            source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
        if any(loading.values()):
            raise ValueError(f"{source} did not load whole: {loading}")
        return model

    def activate(self, adapter: str | None) -> None:
        for module in self.model.modules():
            if isinstance(module, LoraLayer):
                module.enable_adapters(adapter is not None)
                module.set_adapter(adapter or [])

    def render(self, messages: list[Json]) -> str:
        return str(self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False))

    def prepare(self, messages: list[Json], options: Json) -> Json:
        images = [self.pixels(image, options) for image in images_of(messages)]
        paths = sound_paths(messages)
        extend = self.model.model.embed_tokens_extend
        waiting = {
            extend.image_token_id: [self.embed(extend.image_token_id, *image) for image in images],
            extend.audio_token_id: [self.sound_rows(path, beside_image=bool(images)) for path in paths],
        }
        text = self.render([each | {"content": list(map(self.guarded, each["content"]))} for each in messages])
        ids, rows = [], []
        for token in self.tokenizer.encode(text, add_special_tokens=False):
            if token in waiting:
                rows.append(waiting[token].pop(0))
            ids += [token] * (len(rows[-1]) if token in waiting else 1)
        positions = torch.tensor([token in waiting for token in ids]).nonzero().flatten()
        adapter = "vision" if images else "speech" if paths else None
        return {"input_ids": torch.tensor([ids]), "media": Media(positions, rows, adapter)}

    def pixels(self, image: Any, options: Json) -> tuple[int, Json]:
        """How many tokens an image costs, and the model's keywords for it."""
        processor = self.image_processor
        side: int = math.ceil(processor.size["height"] // processor.patch_size / 2)

        def cost(limit: int) -> int:
            counted = processor.get_number_of_image_tokens(image.height, image.width, {"dynamic_hd": limit})
            return int(counted) - PUBLISHED_OVERVIEW_TOKENS + side * (side + 1)

        limit = crop_limit(processor.dynamic_hd, cost, options)
        encoded = processor(image, dynamic_hd=limit, return_tensors="pt")
        return cost(limit), {key: encoded[key] for key in processor.model_input_names}

    def sound_rows(self, path: str, *, beside_image: bool) -> torch.Tensor:
        """transformers chooses the projector by whether it is given pixels, and reads none without image tokens."""
        processor = self.audio_processor
        encoded = processor(sounds.load(path), sampling_rate=processor.sampling_rate, return_tensors="pt")
        keywords = {**encoded, "image_pixel_values": torch.empty(0) if beside_image else None}
        return self.embed(self.model.config.audio_config.audio_token_id, int(encoded["audio_embed_sizes"]), keywords)

    def embed(self, placeholder: int, count: int, keywords: Json) -> torch.Tensor:
        """It fails unless the tower gives exactly `count` rows."""
        ids = torch.full((1, count), placeholder)
        blank = torch.zeros(1, count, self.model.config.hidden_size)
        rows: torch.Tensor = self.model.model.embed_tokens_extend(ids, blank, **keywords)[0]
        return rows


class Native(NativeBase):
    def load(self, source: Path | str) -> Any:
        model = super().load(source)
        for name in ADAPTERS:
            model.load_adapter(str(Path(source, f"{name}-lora")), adapter_name=name)
        return model


class Hub(NativeBase):
    """The hub's layout, with its config converted and its towers' tensors renamed."""

    def load(self, source: Path | str) -> Any:
        hub = read_json(Path(source, "config.json"))
        tensors = {name: each for file in Path(source).glob("*.safetensors") for name, each in load_file(file).items()}
        config = phi4mm_layouts.native_config(hub, phi4mm_layouts.tower_sizes(tensors), self.tokenizer.get_vocab())
        model = Phi4MultimodalForCausalLM._from_config(config, dtype=torch.float32, attn_implementation="eager")
        for name in ADAPTERS:
            lora = hub[f"{name}_lora"]
            adapter = LoraConfig(r=lora["r"], lora_alpha=lora["lora_alpha"], target_modules=lora["layer"])
            inject_adapter_in_model(adapter, model.model, name)
        tied = {"lm_head.weight": tensors["model.embed_tokens.weight"]}
        model.load_state_dict(phi4mm_layouts.renamed(tensors, to_hub=False) | tied)

        vision = config.vision_config
        self.image_processor = Phi4MultimodalImageProcessor(
            size={"height": vision.crop_size, "width": vision.crop_size},
            patch_size=vision.patch_size,
            dynamic_hd=read_json(Path(source, "preprocessor_config.json"))["dynamic_hd"],
        )
        self.audio_processor = Phi4MultimodalFeatureExtractor()
        return model

    def render(self, messages: list[Json]) -> str:
        """The template takes only strings."""
        tokens = {"image": phi4mm_layouts.IMAGE_TOKEN, "audio": phi4mm_layouts.AUDIO_TOKEN}

        def spelt(message: Json) -> str:
            return "".join(tokens.get(part["type"]) or part["text"] for part in message["content"])

        return super().render([message | {"content": spelt(message)} for message in messages])
