"""Hashes of what transformers renders from the published chat templates of Qwen2-VL, Mistral, Phi and Gemma 4."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from unittest import mock

from jinja2 import TemplateError
from transformers.utils import chat_template_utils

from cases import BRIEF, NON_ASCII, QUESTION, STORY
from files import ANSWERS, Json, read_json, write_lines
from messages import flattened, turn

NOW = datetime(2026, 1, 15, 12)
VISION_FOLDERS = ["Qwen--*", "mistralai--Mistral-Small-*", "mistralai--Ministral-*"]
TEXT_FOLDERS = ["mistralai--Mistral-[7N]*", "microsoft--Phi-[34]-mini-*", "microsoft--phi-4"]
# These templates take only strings, in which media are already spelt out.
SPELT_FOLDERS = ["microsoft--Phi-4-multimodal-*", "microsoft--Phi-3.5-vision-*"]
# E4B has the same template.
GEMMA_FOLDER = "google--gemma-4-E2B-it"
# For a template whose folder has no tokenizer_config.json.
DEFAULT_TOKENS: Json = {"bos_token": "<s>", "eos_token": "</s>"}

IMAGE: Json = {"type": "image"}
VIDEO: Json = {"type": "video"}
AUDIO: Json = {"type": "audio"}
SYSTEM, USER, REPLY = turn("system", BRIEF), turn("user", STORY), turn("assistant", " Once, a ship sank.\n")
TEXTS = [
    [USER],
    [SYSTEM, turn("user", f" {NON_ASCII}\n")],
    [USER, REPLY, turn("user", "Why?")],
    [SYSTEM, USER, REPLY, USER, REPLY, turn("user", "Why?")],
    [USER, USER],
]
MEDIA = [
    [turn("user", IMAGE, QUESTION)],
    [turn("user", QUESTION, IMAGE)],
    [SYSTEM, turn("user", IMAGE, IMAGE, QUESTION)],
    [turn("user", IMAGE, QUESTION), REPLY, turn("user", "And this", IMAGE, " one?")],
    [turn("user", VIDEO, IMAGE, QUESTION)],
]
SPELT = [[turn("user", f"<|image_1|>\n<|audio_1|>{QUESTION}")]]
SOUNDS = [
    [turn("user", AUDIO, QUESTION)],
    [SYSTEM, turn("user", AUDIO, " Hear this ", VIDEO, IMAGE, QUESTION), REPLY, turn("user", AUDIO)],
]
THOUGHTS = [
    [USER, turn("assistant", "<|channel>thought\nOf ships?<channel|>Once, a ship sank."), turn("user", "Why?")],
    [USER, REPLY, REPLY, USER],
]


def templates_in(folder: Path) -> Iterator[tuple[Path, str]]:
    for path in sorted(folder.iterdir()):
        if path.suffix == ".jinja":
            yield path, path.read_text(encoding="utf-8")
        elif path.suffix == ".json" and (template := read_json(path).get("chat_template")):
            yield path, template


def tokens_of(folder: Path) -> Json:
    path = folder / "tokenizer_config.json"
    config = read_json(path) if path.exists() else DEFAULT_TOKENS
    return {name: config[name] for name in ("bos_token", "eos_token", "pad_token", "unk_token") if config.get(name)}


def outcome(template: str, messages: list[Json], tokens: Json) -> Json:
    try:
        with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: NOW)):
            texts, _ = chat_template_utils.render_jinja_template(
                [messages], chat_template=template, add_generation_prompt=True, **tokens
            )
    except TemplateError:
        return {"error": True}
    return {"sha256": hashlib.sha256(texts[0].encode()).hexdigest()}


def cases_of(folder: Path, conversations: list[list[Json]], **switches: bool) -> Iterator[Json]:
    """A case's `tokens` are all the variables that the template is given beside the messages."""
    tokens = tokens_of(folder) | switches
    for path, template in templates_in(folder):
        source = {"file": f"{folder.name}/{path.name}", "tokens": tokens}
        yield from (source | {"messages": each} | outcome(template, each, tokens) for each in conversations)


def as_strings(conversations: list[list[Json]]) -> list[list[Json]]:
    return [list(map(flattened, each)) for each in conversations]


def write_all(published: Path) -> None:
    """Text models get strings. The others also get lists, for every message or only for those with media."""
    strings, mixed = as_strings(TEXTS), as_strings(MEDIA[2:4])
    wanted = dict.fromkeys(TEXT_FOLDERS, strings) | dict.fromkeys(VISION_FOLDERS, strings + TEXTS + MEDIA + mixed)
    wanted |= dict.fromkeys(SPELT_FOLDERS, strings + as_strings(SPELT))
    wanted[GEMMA_FOLDER] = strings + as_strings(MEDIA + SOUNDS + THOUGHTS)
    cases: list[Json] = []
    for pattern, conversations in wanted.items():
        for folder in sorted(published.glob(pattern)):
            cases += cases_of(folder, conversations)
    for thinking in (True, False):
        cases += cases_of(published / GEMMA_FOLDER, strings[:3] + as_strings(SOUNDS), enable_thinking=thinking)
    write_lines(ANSWERS / "published-templates.json", cases)
