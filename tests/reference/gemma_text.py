"""The tokenizer and the chat template of the tiny Gemma 4 checkpoints."""

import json
import string
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

import vocabularies
from files import Json, write_text

VIDEO = "<|video|>"

# These come before the bytes and the learned pieces, and the media tokens after.
LEADING: Json = {
    "pad_token": "<pad>",
    "eos_token": "<eos>",
    "bos_token": "<bos>",
    "unk_token": "<unk>",
    "mask_token": "<mask>",
    "std_token": "<|tool>",
    "etd_token": "<tool|>",
    "stc_token": "<|tool_call>",
    "etc_token": "<tool_call|>",
    "str_token": "<|tool_response>",
    "etr_token": "<tool_response|>",
    "escape_token": '<|"|>',
    "think_token": "<|think|>",
    "soc_token": "<|channel>",
    "eoc_token": "<channel|>",
    "sot_token": "<|turn>",
    "eot_token": "<turn|>",
}
MEDIA: Json = {
    "boi_token": "<|image>",
    "boa_token": "<|audio>",
    "image_token": "<|image|>",
    "audio_token": "<|audio|>",
    "eoi_token": "<image|>",
    "eoa_token": "<audio|>",
}

# Like the published one, it takes a system message only as a string, trims every text, and forgets earlier thoughts.
TEMPLATE = """\
{%- set has_system = messages[0].role == 'system' -%}
{{ bos_token }}
{%- if has_system or enable_thinking -%}
    {{ '<|turn>system\\n' }}{{ '<|think|>\\n' if enable_thinking else '' }}
    {{- messages[0].content | trim if has_system else '' }}{{ '<turn|>\\n' }}
{%- endif -%}
{%- for turn in messages[(1 if has_system else 0):] -%}
    {{ '<|turn>' + ('model' if turn.role == 'assistant' else turn.role) + '\\n' }}
    {%- for part in ([{'type': 'text', 'text': turn.content}] if turn.content is string else turn.content) -%}
        {%- if part.type != 'text' -%}
            <|{{ part.type }}|>
        {%- else -%}
            {{ (part.text.split('<channel|>')[-1] if turn.role == 'assistant' else part.text) | trim }}
        {%- endif -%}
    {%- endfor -%}
    {{ '<turn|>\\n' }}
{%- endfor -%}
{{ '<|turn>model\\n' if add_generation_prompt else '' }}"""


def build_tokenizer() -> Tokenizer:
    """A BPE over characters that falls back to bytes. It marks spaces, but puts none before the text."""
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    trainer = trainers.BpeTrainer(vocab_size=190, initial_alphabet=list(string.digits), show_progress=False)
    learner.train_from_iterator(vocabularies.CORPUS, trainer)
    learned = json.loads(learner.to_str())["model"]

    tokens = [*LEADING.values(), *vocabularies.BYTE_TOKENS, *learned["vocab"], "▁▁", *MEDIA.values(), VIDEO]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    merges = [("▁", "▁"), *map(tuple, learned["merges"])]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.post_processor = processors.TemplateProcessing(single="<bos> $A", special_tokens=[("<bos>", 2)])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(vocabularies.special([*LEADING.values(), *MEDIA.values(), VIDEO]))
    return tokenizer


def write(folder: Path) -> Tokenizer:
    tokenizer = build_tokenizer()
    config = {
        "backend": "tokenizers",
        "extra_special_tokens": [VIDEO],
        "padding_side": "left",
        "processor_class": "Gemma4Processor",
        "tokenizer_class": "GemmaTokenizer",
    }
    vocabularies.save(folder, tokenizer, LEADING | MEDIA | config)
    write_text(folder / "chat_template.jinja", TEMPLATE)
    return tokenizer
