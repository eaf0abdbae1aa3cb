"""How transformers is asked about BART and Florence-2, and what our options mean for them."""

import re
from pathlib import Path

import torch
from PIL import Image
from safetensors.torch import load_file

import pictures
from answers import Reference
from files import ROOT, Json
from florence_checkpoints import LOGIT_BIAS
from messages import image_paths, parts_of

LOCATION = re.compile(r"(<loc_(?:0|[1-9]\d{0,2})>)")
FRAMING = re.compile("<s>|</s>|<pad>")


def typed_text(messages: list[Json]) -> str:
    return "".join(part["text"] for part in parts_of(messages, "text"))


class Bart(Reference):
    """The source is the text between BOS and EOS. Control tokens in it stay text."""

    def source(self, messages: list[Json], options: Json) -> Json:
        return {
            "input_ids": self.tokenizer(typed_text(messages), split_special_tokens=True, return_tensors="pt").input_ids
        }

    def prepare(self, messages: list[Json], options: Json) -> Json:
        start = options.get("decoder_start_token_id", self.model.generation_config.decoder_start_token_id)
        return self.source(messages, options) | {"decoder_input_ids": torch.tensor([[start]])}

    def logprobs(self, inputs: Json, token_ids: list[int]) -> torch.Tensor:
        written = torch.tensor([inputs["decoder_input_ids"][0].tolist() + token_ids[:-1]])
        logits: torch.Tensor = self.model(**inputs | {"decoder_input_ids": written}, use_cache=False).logits
        return logits[0].log_softmax(-1)


class Florence2(Bart):
    """A tag may be in any case, and of the added tokens only locations can be typed."""

    def task(self, messages: list[Json]) -> str | None:
        text = typed_text(messages).upper()
        return next((tag for tag in self.processor.tasks_answer_post_processing_type if text.startswith(tag)), None)

    def picture(self, messages: list[Json]) -> Image.Image:
        (path,) = image_paths(messages)
        return Image.fromarray(pictures.load(ROOT / path))

    def source(self, messages: list[Json], options: Json) -> Json:
        picture, tag = self.picture(messages), self.task(messages) or ""
        text = tag + typed_text(messages)[len(tag) :]
        if region := options.get("region"):
            bins = self.processor.post_processor.quantize(torch.tensor([region], dtype=torch.float32), picture.size)
            text += "".join(f"<loc_{number}>" for number in bins[0].tolist())
        if "<" not in LOCATION.sub("", text.removeprefix(tag)):
            encoded = self.processor(text=text, images=picture, return_tensors="pt")
            return {key: encoded[key] for key in ("input_ids", "pixel_values")}

        empty = self.processor(text="", images=picture, return_tensors="pt")
        *token_ids, end = empty["input_ids"][0].tolist()
        for piece in LOCATION.split(self.processor._construct_prompts(text)[0]):
            is_text = not LOCATION.fullmatch(piece)
            token_ids += self.tokenizer.encode(piece, add_special_tokens=False, split_special_tokens=is_text)
        return {"input_ids": torch.tensor([[*token_ids, end]]), "pixel_values": empty["pixel_values"]}

    def decode(self, token_ids: list[int]) -> str:
        return "".join(FRAMING.split(self.tokenizer.decode(token_ids)))

    def parse(self, messages: list[Json], token_ids: list[int]) -> Json | None:
        if (task := self.task(messages)) is None:
            return None
        text, size = self.tokenizer.decode(token_ids), self.picture(messages).size
        return dict(self.processor.post_process_generation(text, task=task, image_size=size))


class MicrosoftFlorence2(Florence2):
    """transformers cannot read this layout, so it runs the twin in florence-community's with this one's logit bias."""

    def __init__(self, name: str, twin: str) -> None:
        super().__init__(twin)
        self.name = name
        bias = load_file(Path(ROOT, name, "model.safetensors"))[LOGIT_BIAS][0].float()
        # The twin has more rows, whose tokens do not exist here.
        absent = torch.full([self.model.lm_head.out_features - len(bias)], -torch.inf)
        self.model.lm_head.bias = torch.nn.Parameter(torch.cat([bias, absent]))
