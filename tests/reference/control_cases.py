"""The requests with generation controls whose answers are recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cases import CAT, COLOURS, PORTRAIT, QUESTION, SMOLLM2, SMOLVLM, TINY_F16, TINY_LLAMA, TINY_SMOLVLM
from files import Json
from searches import Found


def several_tokens(found: list[Found]) -> bool:
    return len(found[0].token_ids) > 2


def stops(found: list[Found]) -> bool:
    return several_tokens(found) and found[0].finish_reason == "stop"


def reaches_the_limit(found: list[Found]) -> bool:
    return found[0].finish_reason == "length"


def stops_at_different_lengths(found: list[Found]) -> bool:
    return len({len(each.token_ids) for each in found if each.finish_reason == "stop"}) > 1


def stops_on_two_tokens(found: list[Found]) -> bool:
    return len({each.token_ids[-1] for each in found if each.finish_reason == "stop"}) > 1


def stops_and_reaches_the_limit(found: list[Found]) -> bool:
    return {each.finish_reason for each in found} == {"stop", "length"}


def has_right_and_wrong_drafts(found: list[Found]) -> bool:
    """Pairs of tokens recur, some with the token that followed them first and some with another."""
    ids = found[0].token_ids
    first: dict[tuple[int, int], int] = {}
    hits = []
    for left, right, following in zip(ids, ids[1:], ids[2:], strict=False):
        if (left, right) in first:
            hits.append(first[left, right] == following)
        first.setdefault((left, right), following)
    return hits.count(True) > 2 and hits.count(False) > 1


@dataclass(frozen=True)
class Control:
    """One user turn with options. A `{}` in the prompt takes the first number with which the answer is fit."""

    name: str
    model: str
    # Leaving out any one of these must change the answer.
    tested: Json
    given: Json = field(default_factory=lambda: length(16))
    # Further changes of the options that must change the answer.
    unlike: Sequence[Json] = ()
    shows: Callable[[list[Found]], bool] = several_tokens
    prompt: str = COLOURS
    media: tuple[str | Json, ...] = ()
    system: str | None = None
    # A length that the prompt must not exceed, and that the answer must take the sequence past.
    crosses: int | None = None


def length(tokens: int, **others: object) -> Json:
    return {"max_new_tokens": tokens, **others}


def all_beams(count: int, tokens: int, **others: object) -> Json:
    return length(tokens, num_beams=count, num_return_sequences=count, **others)


# The random models seldom choose their EOS, so cases raise it, or name as EOS tokens that the models are fond of.
LLAMA_EOS, SEVEN, CAPITAL_N, TRAIL_BYTE, LEAD_BYTE, SPACES = 2, 25, 48, 117, 167, 292
VLM_EOS, ACK, TING, NA = 458, 197, 393, 346
EAGER: Json = {"sequence_bias": [[[VLM_EOS], 4.5]]}
FOND: Json = {"eos_token_id": [VLM_EOS, ACK, TING]}
ONE_TILE: Json = {"image_splitting": False}
CHOICES = ["the red one", "the green one", "the green one and the blue one", "café", "Привет", "the"]


def early_stopping(name: str, mode: bool | str) -> Control:
    others = [{"early_stopping": other} for other in (True, False, "never") if other != mode]
    given = all_beams(3, 20, early_stopping=mode, **FOND)
    return Control(f"beams-early-stopping-{name}", TINY_SMOLVLM, {}, given, others, stops_at_different_lengths)


def length_penalty(name: str, penalty: float, *others: float) -> Control:
    given = all_beams(4, 12, **FOND, **EAGER)
    unlike = [{"length_penalty": other} for other in others]
    return Control(
        f"beams-{name}", TINY_SMOLVLM, {"length_penalty": penalty}, given, unlike, stops_at_different_lengths
    )


BEAMS = [
    Control("beams-2", TINY_LLAMA, {"num_beams": 2}, unlike=[{"num_beams": 3}]),
    Control("beams-3-f16", TINY_F16, {"num_beams": 3}, unlike=[{"num_beams": 2}]),
    Control("beams-5-return-3", TINY_SMOLVLM, {"num_beams": 5}, length(12, num_return_sequences=3)),
    Control("beams-one-token", TINY_LLAMA, {}, all_beams(3, 1), shows=reaches_the_limit),
    Control("beams-eos", TINY_SMOLVLM, EAGER, all_beams(4, 12), shows=stops_and_reaches_the_limit),
    Control("beams-two-eos", TINY_SMOLVLM, {"eos_token_id": [ACK, TING]}, all_beams(3, 16), shows=stops_on_two_tokens),
    length_penalty("length-penalty-high", 1.6),
    length_penalty("length-penalty-half", 0.5, 0.0),
    length_penalty("length-penalty-0", 0.0, 0.5),
    length_penalty("length-penalty-negative", -0.7, 0.0),
    early_stopping("true", True),
    early_stopping("false", False),
    early_stopping("never", "never"),
    Control("beams-image", TINY_SMOLVLM, {"num_beams": 3}, length(12, num_return_sequences=2), media=(CAT,)),
    Control("beams-long", TINY_SMOLVLM, {"num_beams": 3}, length(300), shows=reaches_the_limit),
    Control("beams-repetition", TINY_LLAMA, {"num_beams": 3, "repetition_penalty": 1.6}),
    Control("beams-presence", TINY_LLAMA, {"num_beams": 2, "presence_penalty": 0.7, "frequency_penalty": 0.4}),
    Control("beams-encoder-repetition", TINY_SMOLVLM, {"num_beams": 3, "encoder_repetition_penalty": 2.5}),
    Control("beams-ngrams", TINY_LLAMA, {"num_beams": 4, "no_repeat_ngram_size": 2}),
    Control(
        "beams-min-new-tokens", TINY_SMOLVLM, {"num_beams": 3, "min_new_tokens": 7}, length(16, **FOND), shows=stops
    ),
    Control("beams-forced-eos", TINY_LLAMA, {"forced_eos_token_id": LLAMA_EOS}, all_beams(3, 8)),
    Control(
        "beams-stop-words",
        TINY_SMOLVLM,
        {"stop_words": ["tin", "pic", "j"]},
        all_beams(3, 14),
        shows=stops_at_different_lengths,
    ),
    Control(
        "beams-renormalize",
        TINY_LLAMA,
        {"repetition_penalty": 1.8, "renormalize_logits": True},
        all_beams(2, 12),
    ),
    Control(
        "beams-choices",
        TINY_SMOLVLM,
        {"num_beams": 4, "choices": CHOICES},
        length(32, num_return_sequences=3),
        shows=stops_at_different_lengths,
    ),
]

GREEDY = [
    Control("repetition", TINY_LLAMA, {"repetition_penalty": 1.3}, unlike=[{"repetition_penalty": 1.1}]),
    Control("repetition-below-one", TINY_SMOLVLM, {"repetition_penalty": 0.7}),
    Control("repetition-image", TINY_SMOLVLM, {"repetition_penalty": 1.5}, length(16, **ONE_TILE), media=(CAT,)),
    Control("repetition-long", TINY_LLAMA, {"repetition_penalty": 1.2}, length(300), shows=reaches_the_limit),
    Control("encoder-repetition", TINY_SMOLVLM, {"encoder_repetition_penalty": 1.5}),
    Control("presence-and-frequency", TINY_LLAMA, {"presence_penalty": 0.5, "frequency_penalty": 0.3}),
    Control("ngrams", TINY_LLAMA, {"no_repeat_ngram_size": 3}, unlike=[{"no_repeat_ngram_size": 2}]),
    Control(
        "encoder-ngrams",
        TINY_LLAMA,
        {"encoder_no_repeat_ngram_size": 3},
        length(16, sequence_bias=[[[SEVEN], 8.0]]),
        unlike=[{"encoder_no_repeat_ngram_size": 2}, {"encoder_no_repeat_ngram_size": 0, "no_repeat_ngram_size": 3}],
        prompt="Name {} colours of 777.",
    ),
    Control(
        "bad-words",
        TINY_SMOLVLM,
        {"bad_words": ["Na", "pict"]},
        unlike=[{"bad_words": ["Na"]}, {"bad_words": ["pict"]}],
    ),
    Control(
        "bad-words-ids",
        TINY_LLAMA,
        {"bad_words_ids": [[SPACES, SPACES, SPACES], [LEAD_BYTE]]},
        unlike=[{"bad_words_ids": [[SPACES], [LEAD_BYTE]]}, {"bad_words_ids": [[LEAD_BYTE]]}],
    ),
    Control("suppression", TINY_LLAMA, {"suppress_tokens": [TRAIL_BYTE, CAPITAL_N], "begin_suppress_tokens": [SPACES]}),
    Control(
        "bias",
        TINY_SMOLVLM,
        {"sequence_bias": [[[NA], 2.0], [[NA, ACK], 9.0], [[TING], -3.0]]},
        unlike=[{"sequence_bias": [[[NA], 2.0], [[TING], -3.0]]}],
    ),
    Control("decay", TINY_SMOLVLM, {"exponential_decay_length_penalty": [4, 1.4]}, shows=stops),
    Control("min-new-tokens", TINY_LLAMA, {"min_new_tokens": 5, "sequence_bias": [[[LLAMA_EOS], 30.0]]}, shows=stops),
    Control("min-length", TINY_LLAMA, {"min_length": 40, "sequence_bias": [[[LLAMA_EOS], 30.0]]}, shows=stops),
    Control("max-length", TINY_LLAMA, {}, {"max_length": 42}, shows=reaches_the_limit),
    Control("max-new-tokens-over-max-length", TINY_LLAMA, {"max_new_tokens": 9}, {"max_length": 37}),
    Control("forced-eos", TINY_LLAMA, {"forced_eos_token_id": LLAMA_EOS}, length(7), shows=reaches_the_limit),
    Control("forced-bos-after-a-prompt", TINY_LLAMA, {}, length(4, forced_bos_token_id=1)),
    Control("ordinary-token-as-eos", TINY_SMOLVLM, FOND, shows=stops),
    Control("stop-word-inside-a-token", TINY_SMOLVLM, {"stop_words": ["never said", "pic"]}, shows=stops),
    Control("stop-word-across-tokens", TINY_SMOLVLM, {"stop_words": ["ing Nat"]}, shows=stops),
    Control("stop-word-dropped", TINY_SMOLVLM, {"stop_words": ["ing Nat"], "drop_stop_word": True}, shows=stops),
    Control("choices", TINY_SMOLVLM, {"choices": CHOICES[:-1]}, length(32), shows=stops),
    Control("choices-multi-byte", TINY_LLAMA, {"choices": ["世界", "🐈 café", "Привет"]}, shows=stops),
    Control("lookup", TINY_LLAMA, {}, length(48, prompt_lookup_num_tokens=4), shows=has_right_and_wrong_drafts),
    Control(
        "lookup-with-penalty",
        TINY_LLAMA,
        {"repetition_penalty": 1.05},
        length(48, prompt_lookup_num_tokens=7, max_matching_ngram_size=3),
        shows=has_right_and_wrong_drafts,
    ),
    Control("max-pixels", TINY_SMOLVLM, {"max_pixels": 5000}, length(6), media=(CAT,)),
    Control("min-pixels", TINY_SMOLVLM, {"min_pixels": 22000}, length(6), media=(PORTRAIT,)),
    Control("min-pixels-one-tile", TINY_SMOLVLM, {"min_pixels": 1003520}, length(12, **ONE_TILE), media=(CAT,)),
    Control("pixels-unreached", TINY_SMOLVLM, {}, length(6, min_pixels=100, max_pixels=90000), media=(PORTRAIT,)),
]

TINY = BEAMS + GREEDY

CAPITAL = "What is the capital of France?"
CHANT = "Write the word cat {} times, with commas."
PASSAGE = "The keeper climbed the 212 steps at dusk, lit the great lamp, and counted the ships that went by in the fog."

REAL = [
    Control(
        "smollm2-beams",
        SMOLLM2,
        {"num_beams": 3},
        length(14, num_return_sequences=3),
        prompt="Describe the sea in {} words.",
    ),
    Control(
        "smollm2-beams-eos",
        SMOLLM2,
        {"length_penalty": 0.0},
        all_beams(3, 14, early_stopping=True),
        shows=stops_at_different_lengths,
        prompt="What is {} plus 2? Answer briefly.",
    ),
    Control(
        "smollm2-beams-penalties",
        SMOLLM2,
        {"num_beams": 2, "repetition_penalty": 1.3, "no_repeat_ngram_size": 2},
        length(14),
        prompt=CHANT,
    ),
    Control(
        "smollm2-beams-choices",
        SMOLLM2,
        {"choices": ["Paris", "Lyon", "It is Paris.", "Orléans"]},
        all_beams(3, 12),
        shows=stops_at_different_lengths,
        prompt=CAPITAL,
    ),
    Control("smollm2-repetition", SMOLLM2, {"repetition_penalty": 1.4}, prompt=CHANT),
    Control(
        "smollm2-ngrams",
        SMOLLM2,
        {"no_repeat_ngram_size": 2, "stop_words": [", Fr"]},
        length(20),
        shows=stops,
        prompt=CAPITAL,
    ),
    Control("smollm2-bad-words", SMOLLM2, {"bad_words": ["Paris"]}, length(8), prompt=CAPITAL),
    Control(
        "smollm2-lookup",
        SMOLLM2,
        {},
        length(32, prompt_lookup_num_tokens=8),
        prompt=f"Repeat this sentence exactly: {PASSAGE}",
    ),
    Control("smolvlm-beams", SMOLVLM, {}, all_beams(2, 8, **ONE_TILE), prompt=QUESTION, media=(CAT,)),
]
