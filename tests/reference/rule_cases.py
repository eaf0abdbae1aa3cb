"""The settings and histories with which each logits rule is recorded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from files import Json

LOGITS: list[float] = np.random.default_rng(6).normal(scale=2.0, size=96).round(3).tolist()
RANKED = sorted(range(len(LOGITS)), key=lambda token: -LOGITS[token])

# A to E have the five best logits, and X to Z negative ones.
A, B, C, D, E = RANKED[:5]
X, Y, Z = RANKED[60], RANKED[75], RANKED[90]
EOS, LOW_EOS = RANKED[7], RANKED[70]
BOTH_EOS = [EOS, LOW_EOS]


@dataclass(frozen=True)
class Rule:
    """One step of generation. By default seven tokens precede it, four of them generated."""

    name: str
    options: Json
    prompt: Sequence[int] = (A, X, B)
    generated: Sequence[int] = (C, Y, C, A)
    # "ordered" changes the scores, and otherwise than with the processors reversed.
    effect: Literal["none", "some", "ordered"] = "some"


def sampling(**options: object) -> Json:
    return {"do_sample": True, "top_k": 0} | options


def beam_sampling(**options: object) -> Json:
    return sampling(num_beams=3, **options)


PENALTIES = [
    Rule("nothing", {}, effect="none"),
    Rule("repetition", {"repetition_penalty": 1.3}),
    Rule("repetition-below-one", {"repetition_penalty": 0.6}),
    Rule("repetition-first-step", {"repetition_penalty": 1.3}, generated=()),
    Rule("encoder-repetition", {"encoder_repetition_penalty": 1.4}, prompt=(A, X, B, X)),
    Rule("encoder-repetition-below-one", {"encoder_repetition_penalty": 0.7}),
    Rule("presence", {"presence_penalty": 0.8}),
    Rule("presence-negative", {"presence_penalty": -1.5}),
    Rule("frequency", {"frequency_penalty": 0.6}),
    Rule("presence-and-frequency", {"presence_penalty": 0.8, "frequency_penalty": -0.3}),
    Rule("presence-spares-the-prompt", {"presence_penalty": 1.0, "frequency_penalty": 1.0}, (A, A), (), "none"),
    Rule("bias", {"sequence_bias": [[[B], -2.5], [[Z], 4.0]]}),
    Rule("bias-sequences-add-up", {"sequence_bias": [[[D], 1.0], [[A, D], 0.5], [[C, A, D], 0.25], [[B, D], 8.0]]}),
    Rule("bias-unmatched", {"sequence_bias": [[[Y, A, D], 3.0], [[C, D], 3.0]]}, effect="none"),
    Rule("bias-prefix-is-the-whole-history", {"sequence_bias": [[[A, B, D], 3.0]]}, (A,), (B,)),
    Rule("bias-prefix-longer-than-the-history", {"sequence_bias": [[[C, A, B, D], 3.0]]}, (A,), (B,), "none"),
    Rule("bias-given-twice-keeps-the-last", {"sequence_bias": [[[B], 1.0], [[B], -2.0]]}),
]

BANS = [
    Rule("ngram-1", {"no_repeat_ngram_size": 1}),
    Rule("ngram-2", {"no_repeat_ngram_size": 2}, generated=(A, D, C, A)),
    Rule("ngram-3", {"no_repeat_ngram_size": 3}, generated=(D, C, B, E, X, B)),
    Rule("ngram-3-with-only-a-pair-repeated", {"no_repeat_ngram_size": 3}, effect="none"),
    Rule("ngram-overlapping-itself", {"no_repeat_ngram_size": 3}, (A,), (A, A)),
    Rule("ngram-longer-than-the-history", {"no_repeat_ngram_size": 3}, (A,), (A,), "none"),
    Rule("encoder-ngram-1", {"encoder_no_repeat_ngram_size": 1}),
    Rule("encoder-ngram-2", {"encoder_no_repeat_ngram_size": 2}, generated=(A, D, C, A)),
    Rule("encoder-ngram-3", {"encoder_no_repeat_ngram_size": 3}, generated=(C, A, X)),
    Rule("encoder-ngram-first-step", {"encoder_no_repeat_ngram_size": 2}, (A, X, A), ()),
    Rule("encoder-ngram-across-the-prompts-end", {"encoder_no_repeat_ngram_size": 2}, (A, B), (C, B), "none"),
    Rule("encoder-ngram-longer-than-the-prompt", {"encoder_no_repeat_ngram_size": 4}, (A, A, A), (A, A), "none"),
    Rule("bad-words", {"bad_words_ids": [[B], [A, D], [Y, C, A, Z], [C, E]]}),
    Rule("bad-words-unmatched", {"bad_words_ids": [[C, E], [B, A, D]]}, effect="none"),
    Rule("bad-words-begun-in-the-prompt", {"bad_words_ids": [[X, B, C, D]]}, generated=(C,)),
    Rule("bad-words-spare-eos", {"bad_words_ids": [[EOS], [LOW_EOS], [B]], "eos_token_id": BOTH_EOS}),
    Rule("bad-words-ending-in-eos", {"bad_words_ids": [[A, EOS]]}),
    Rule("suppress", {"suppress_tokens": [A, Z, EOS]}),
    Rule("begin-suppress", {"begin_suppress_tokens": [A, Z]}, generated=()),
    Rule("begin-suppress-second-step", {"begin_suppress_tokens": [A, Z]}, generated=(C,), effect="none"),
]

LENGTHS = [
    Rule("min-length", {"min_length": 8, "eos_token_id": BOTH_EOS}),
    Rule("min-length-reached", {"min_length": 7}, effect="none"),
    Rule("min-new-tokens", {"min_new_tokens": 5, "eos_token_id": BOTH_EOS}),
    Rule("min-new-tokens-reached", {"min_new_tokens": 4}, effect="none"),
    Rule("min-new-tokens-overrides-min-length", {"min_new_tokens": 4, "min_length": 12}, effect="none"),
    Rule("forced-bos", {"forced_bos_token_id": Z}, (A,), ()),
    Rule("forced-bos-second-step", {"forced_bos_token_id": Z}, (A,), (Z,), "none"),
    Rule("forced-bos-longer-prompt", {"forced_bos_token_id": Z}, (A, B), (), "none"),
    Rule("forced-bos-is-not-begin-suppressed", {"forced_bos_token_id": Z, "begin_suppress_tokens": [Z]}, (A,), ()),
    Rule("begin-suppress-after-forced-bos", {"forced_bos_token_id": Z, "begin_suppress_tokens": [B]}, (A,), (Z,)),
    Rule("forced-eos", {"forced_eos_token_id": EOS, "max_new_tokens": 5}),
    Rule("forced-eos-one-step-early", {"forced_eos_token_id": EOS, "max_new_tokens": 6}, effect="none"),
    Rule("forced-eos-by-max-length", {"forced_eos_token_id": BOTH_EOS, "max_length": 8}),
    Rule(
        "max-new-tokens-overrides-max-length",
        {"forced_eos_token_id": EOS, "max_length": 8, "max_new_tokens": 9},
        effect="none",
    ),
    Rule("decay", {"exponential_decay_length_penalty": [1, 1.3], "eos_token_id": BOTH_EOS}),
    Rule("decay-first-step", {"exponential_decay_length_penalty": [3, 1.3]}),
    Rule("decay-not-yet", {"exponential_decay_length_penalty": [4, 1.3]}, effect="none"),
    Rule("decay-below-one", {"exponential_decay_length_penalty": [0, 0.8], "eos_token_id": BOTH_EOS}),
    Rule("decay-of-a-banned-eos", {"exponential_decay_length_penalty": [1, 1.3], "min_new_tokens": 9}),
]

WARPERS: Json = {
    "temperature": 1.8,
    "top_k": 60,
    "top_p": 0.93,
    "min_p": 0.04,
    "typical_p": 0.9,
    "epsilon_cutoff": 0.014,
    "eta_cutoff": 0.5,
}

SAMPLING = [
    Rule("sampling-from-everything", sampling(), effect="none"),
    Rule("warpers-without-sampling", WARPERS, effect="none"),
    Rule("temperature", sampling(temperature=0.6)),
    Rule("top-k", sampling(top_k=7)),
    Rule("top-k-all-but-one", sampling(top_k=95)),
    Rule("top-k-beyond-the-vocabulary", sampling(top_k=200), effect="none"),
    Rule("top-p", sampling(top_p=0.85)),
    Rule("min-p", sampling(min_p=0.02)),
    Rule("min-p-zero", sampling(min_p=0.0), effect="none"),
    Rule("typical-p", sampling(typical_p=0.9)),
    Rule("typical-p-drops-the-best", sampling(typical_p=0.3, temperature=2.0)),
    Rule("epsilon", sampling(epsilon_cutoff=0.004)),
    Rule("eta-by-entropy", sampling(eta_cutoff=0.3, temperature=2.0)),
    Rule("eta-by-epsilon", sampling(eta_cutoff=0.0005)),
    Rule("renormalize", {"renormalize_logits": True}),
]

NARROWEST: Json = {
    "top_k": 1,
    "top_p": 0.001,
    "min_p": 1.0,
    "typical_p": 0.001,
    "epsilon_cutoff": 0.99,
    "eta_cutoff": 0.99,
}

# Sampling keeps one token at least, and beam sampling one more than there are EOS ids.
FEWEST_KEPT = [
    Rule(f"{option.replace('_', '-')}-{name}", settings | {option: value})
    for option, value in NARROWEST.items()
    for name, settings in {
        "narrowest": sampling(temperature=0.2),
        "beams-keep-two": beam_sampling(temperature=0.2),
        "beams-keep-three": beam_sampling(temperature=0.2, eos_token_id=BOTH_EOS),
    }.items()
]

EVERY_PROCESSOR: Json = {
    "eos_token_id": BOTH_EOS,
    "sequence_bias": [[[Y], 5.0], [[A, Z], 6.0]],
    "encoder_repetition_penalty": 0.8,
    "repetition_penalty": 1.3,
    "presence_penalty": 0.4,
    "frequency_penalty": 0.3,
    "no_repeat_ngram_size": 2,
    "encoder_no_repeat_ngram_size": 3,
    "bad_words_ids": [[C, A, D]],
    "min_new_tokens": 2,
    "forced_bos_token_id": Z,
    "forced_eos_token_id": EOS,
    "max_new_tokens": 9,
    "exponential_decay_length_penalty": [2, 1.2],
    "suppress_tokens": [E],
    "begin_suppress_tokens": [B],
    "renormalize_logits": True,
}

ORDERED: dict[str, Json] = {
    "bias-then-repetition": {"sequence_bias": [[[A], -9.0], [[Y], 5.0]], "repetition_penalty": 1.5},
    "bias-then-encoder-repetition": {"sequence_bias": [[[X], 5.0]], "encoder_repetition_penalty": 1.5},
    "repetition-then-presence": {"repetition_penalty": 1.5, "presence_penalty": 1.0, "frequency_penalty": 0.5},
    "presence-then-decay": {"eos_token_id": [C], "presence_penalty": 1.0, "exponential_decay_length_penalty": [1, 1.3]},
    "min-length-then-forced-eos": {"min_new_tokens": 5, "max_new_tokens": 5, "forced_eos_token_id": EOS},
    "bad-words-then-forced-eos": {"bad_words_ids": [[A, EOS]], "max_new_tokens": 5, "forced_eos_token_id": EOS},
    "forced-eos-then-suppress": {"forced_eos_token_id": BOTH_EOS, "max_new_tokens": 5, "suppress_tokens": [EOS]},
    "suppress-then-renormalize": {"suppress_tokens": [A], "renormalize_logits": True},
    "suppress-then-top-k": sampling(suppress_tokens=[A, C], top_k=4),
    "repetition-then-top-k": sampling(repetition_penalty=3.0, top_k=4),
    "frequency-then-temperature": sampling(frequency_penalty=0.7, temperature=0.5),
    "temperature-then-top-p": sampling(temperature=2.0, top_p=0.7),
    "temperature-then-min-p": sampling(temperature=2.0, min_p=0.2),
    "top-k-then-top-p": sampling(temperature=2.0, top_k=12, top_p=0.7),
    "top-p-then-min-p": sampling(top_p=0.9, min_p=0.02),
    "min-p-then-typical-p": sampling(min_p=0.02, typical_p=0.8),
    "typical-p-then-epsilon": sampling(typical_p=0.9, epsilon_cutoff=0.012),
    "epsilon-then-eta": sampling(epsilon_cutoff=0.01, eta_cutoff=0.05),
    "every-warper": sampling(**WARPERS),
    "every-processor": EVERY_PROCESSOR,
    "everything": sampling(**EVERY_PROCESSOR, **WARPERS),
    "everything-with-beams": beam_sampling(**EVERY_PROCESSOR, **WARPERS),
}

RULES = [
    *PENALTIES,
    *BANS,
    *LENGTHS,
    *SAMPLING,
    *FEWEST_KEPT,
    *(Rule(name, options, effect="ordered") for name, options in ORDERED.items()),
]
