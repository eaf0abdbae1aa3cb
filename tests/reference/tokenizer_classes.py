"""The prompts that transformers makes when a Llama checkpoint names the LlamaTokenizer class."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from files import ANSWERS, MODELS, Json, read_json, write_json, write_lines

PROMPT = " The  green sea"
# Text follows a control token at once, which is where the settings differ.
TEMPLATE = "the{{ bos_token }}the{{ messages[0].content }}"
SETTINGS: list[Json] = [{"legacy": True}, {"legacy": False}, {"add_prefix_space": False}]


def prompt_ids(settings: Json) -> list[int]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(MODELS / "tiny-mistral", scratch, dirs_exist_ok=True))
        for name, change in ("config.json", {"model_type": "llama"}), ("tokenizer_config.json", settings):
            write_json(folder / name, read_json(folder / name) | change)
        tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        return list(tokenizer.apply_chat_template([{"role": "user", "content": PROMPT}])["input_ids"])


def write_all() -> None:
    all_settings = [settings | {"chat_template": TEMPLATE} for settings in SETTINGS]
    cases = [{"settings": each, "prompt": PROMPT, "prompt_token_ids": prompt_ids(each)} for each in all_settings]
    if len({str(case["prompt_token_ids"]) for case in cases}) < len(cases):
        raise ValueError("two tokenizer settings give the same prompt")
    write_lines(ANSWERS / "tokenizer-classes.json", cases)
