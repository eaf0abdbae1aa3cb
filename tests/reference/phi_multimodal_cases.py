"""The requests to Phi-4-multimodal and Phi-3-vision whose answers are recorded."""

from dataclasses import dataclass

import phi3v_checkpoints
import phi4mm_checkpoints
from cases import BRIEF, CAT, HALVES, NOISE_PICTURE, PORTRAIT, SLIVER
from control_cases import has_right_and_wrong_drafts, length
from family_cases import Cases
from family_references import FamilyReference
from files import Json
from messages import picture, sound
from sounds import LONG, MEDIUM, SHORT

BEAMS: Json = {"num_beams": 3}
TWO_SEQUENCES = length(12, num_return_sequences=2)
# The penalty makes a random model repeat itself enough to have drafts.
LOOKUP = length(40, prompt_lookup_num_tokens=4, repetition_penalty=0.85)


@dataclass(frozen=True)
class Conversation:
    """Two turns. The first is past the longrope switch already, so that nothing else makes the second start afresh."""

    name: str
    first: tuple[Json, ...]
    second: tuple[Json, ...]


class MediaCases(Cases):
    def __init__(self, reference: FamilyReference) -> None:
        super().__init__(reference)
        self.conversations: list[Conversation] = []

    def converse(self, name: str, first: tuple[Json, ...], second: tuple[Json, ...]) -> None:
        self.conversations.append(Conversation(f"{self.family}-{name}", first, second))

    def text_without_beams(self, typed: str) -> None:
        self.text(typed, "<|end|>")
        self.controls = [control for control in self.controls if control.name != f"{self.family}-beams"]

    def shapes(self) -> None:
        self.add("portrait", media=(PORTRAIT,))
        self.add("landscape", media=(HALVES,))
        self.add("two-images", media=(CAT, NOISE_PICTURE))


def phi4mm(cases: MediaCases) -> None:
    cases.text_without_beams("<|end|>\n<|system|> <|endoftext11|>")
    cases.shapes()
    cases.add("large-image", media=(CAT,), system=BRIEF)
    cases.add("image-control-tokens", media=(NOISE_PICTURE,), prompt="Is <|image_1|><|endoftext10|> a tag? Name {}.")
    cases.add("max-image-tokens", {"max_image_tokens": 70}, media=(CAT, PORTRAIT))
    cases.add("two-image-tokens", {"max_image_tokens": 2}, media=(PORTRAIT,))
    for name, path in {"short": SHORT, "medium": MEDIUM, "long": LONG}.items():
        cases.add(f"{name}-audio", media=(sound(path),))
    cases.add("two-audios", media=(sound(SHORT), sound(MEDIUM)))
    cases.add("image-with-audio", media=(HALVES, sound(MEDIUM)))
    cases.add("image-beams", BEAMS, TWO_SEQUENCES, media=(CAT,))
    cases.add("audio-lookup", given=LOOKUP, media=(sound(MEDIUM),), shows=has_right_and_wrong_drafts)
    switch = phi4mm_checkpoints.SWITCH
    cases.add("image-across-switch", given=length(28), media=(NOISE_PICTURE,), crosses=switch)
    both = (sound(MEDIUM), sound(SHORT))
    cases.add("audio-beams-across-switch", BEAMS, length(28, num_return_sequences=2), media=both, crosses=switch)
    cases.converse("text-then-audio", (), (sound(SHORT),))
    cases.converse("audio-then-image", (sound(MEDIUM),), (picture(NOISE_PICTURE),))
    cases.converse("image-then-audio", (picture(NOISE_PICTURE),), (sound(SHORT),))


def phi4_multimodal_base(cases: MediaCases) -> None:
    cases.add("portrait", media=(PORTRAIT,))
    cases.add("short-audio", media=(sound(SHORT),))
    cases.add("audio-with-image", media=(sound(SHORT), NOISE_PICTURE))


def phi4_multimodal(cases: MediaCases) -> None:
    cases.add("text", system=BRIEF)
    cases.shapes()
    cases.add("short-audio", media=(sound(SHORT),))
    cases.add("audio-past-chunk", media=(sound(LONG),))
    cases.add("audio-with-image", media=(sound(SHORT), NOISE_PICTURE))
    cases.add("audio-control-tokens", media=(sound(SHORT),), prompt="Is <|audio|><|image|> a tag? Name {}.")


def phi3_v(cases: MediaCases) -> None:
    cases.text_without_beams("<|end|>\n<|system|> <|image_1|>")
    cases.shapes()
    cases.add("sliver", media=(SLIVER,))
    cases.add("image-control-tokens", media=(HALVES,), prompt="Is <|image_1|>\n<|image_2|><|image|> a tag? Name {}.")
    cases.add("max-image-tokens", {"max_image_tokens": 40}, media=(CAT,))
    cases.add("image-beams", BEAMS, TWO_SEQUENCES, media=(PORTRAIT,))
    # The bias makes id 0 the first token, unless the penalty has seen that id at the placeholders.
    cases.add("image-repetition", {"repetition_penalty": 10.0}, length(8, sequence_bias=[[[0], 20.0]]), media=(HALVES,))
    drafting: Json = {"shows": has_right_and_wrong_drafts, "crosses": phi3v_checkpoints.SWITCH}
    cases.add("image-lookup-across-switch", given=LOOKUP, media=(CAT,), **drafting)
    cases.converse("image-then-image", (picture(PORTRAIT),), (picture(HALVES),))


def phi3_v_configured(cases: MediaCases) -> None:
    cases.add("two-images", media=(PORTRAIT, CAT))
