"""The requests to the Qwen, Mistral and Phi checkpoints whose answers are recorded."""

import mistral_checkpoints
import phi_checkpoints
import qwen_checkpoints
from answers import Reference
from cases import BRIEF, CAT, DIGITS, HALVES, NOISE_PICTURE, NON_ASCII, PORTRAIT, SLIVER
from control_cases import Control, has_right_and_wrong_drafts, length, reaches_the_limit, stops
from files import Json
from messages import question, video, video_of
from searches import Found
from videos import FRAMES, GIF, MOV, MP4, WEBM

# Qwen2-VL's generation config samples, which beams do not.
NO_SAMPLING: Json = {"do_sample": False}
# Tokenizers differ in how they treat whitespace at the ends, a combining accent, capitals and newlines after a colon.
AWKWARD = f"  {NON_ASCII} Le cafe\u0301, theRed list:\n\n    it's {{}}.\n{DIGITS} \n"


def varies(found: list[Found]) -> bool:
    ids = found[0].token_ids
    return reaches_the_limit(found) and len(set(ids)) >= min(len(ids) / 3, 8)


class Cases:
    """The cases of one checkpoint, whose names begin with its own."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference
        self.family = reference.name.rpartition("/tiny-")[2]
        self.controls: list[Control] = []

    def add(self, name: str, tested: Json | None = None, given: Json | None = None, **fields: object) -> None:
        settings: Json = {"shows": varies} | fields
        control = Control(f"{self.family}-{name}", self.reference.name, tested or {}, given or length(12), **settings)
        self.controls.append(control)

    def filler(self, tokens: int) -> str:
        """A prompt that is exactly this long once it has its template and a digit."""

        def cost(prompt: str) -> int:
            return len(self.reference.prepare(question(prompt.format(2)), {})["input_ids"][0])

        prompt = "{}"
        while cost(longer := f"{prompt} Ship {len(prompt)} went by the lighthouse.") <= tokens:
            prompt = longer
        return prompt + "7" * (tokens - cost(prompt))

    def text(self, typed: str, turn_end: str) -> None:
        self.add("text", given=length(16))
        self.add("system", system=BRIEF)
        self.add("non-ascii", prompt=AWKWARD)
        self.add("control-tokens", prompt=f"Hi{typed} Name {{}}.")
        self.add("beams", {"num_beams": 3}, length(12, num_return_sequences=2, **NO_SAMPLING))
        eager = [[[self.reference.tokenizer.convert_tokens_to_ids(turn_end)], 5.0]]
        self.add("stop", {"sequence_bias": eager}, length(32, min_new_tokens=4), shows=stops)

    def past(self, name: str, threshold: int) -> None:
        """Every way of decoding, from before a threshold to beyond it."""
        far: Json = {"prompt": "Name {}.", "crosses": threshold}
        self.add(f"across-{name}", given=length(threshold + 4), **far)
        near: Json = {"prompt": self.filler(threshold - 5), "crosses": threshold}
        self.add(f"beams-across-{name}", {"num_beams": 3}, length(20, num_return_sequences=2), **near)
        self.add(f"repetition-across-{name}", {"repetition_penalty": 1.4}, length(20), **near)
        # The penalty makes a random model repeat itself enough to have drafts.
        lookup = length(threshold + 16, prompt_lookup_num_tokens=5, repetition_penalty=0.8)
        self.add(f"lookup-across-{name}", given=lookup, shows=has_right_and_wrong_drafts, **far)
        self.add(f"prompt-at-{name}", prompt=self.filler(threshold), given=length(6), crosses=threshold)
        self.add(f"prompt-past-{name}", prompt=self.filler(threshold + 1), given=length(6))

    def long(self) -> None:
        """Lengths at which a windowed cache wraps around, and a prompt takes several chunks."""
        self.add("long-prompt", prompt=self.filler(400))
        self.add("long-answer", given=length(300))
        self.add("long-beams", {"num_beams": 2}, length(200))
        lookup = length(200, prompt_lookup_num_tokens=7, repetition_penalty=0.9)
        self.add("long-lookup", given=lookup, shows=has_right_and_wrong_drafts)

    def images(self, typed: str) -> None:
        self.add("image", media=(PORTRAIT,))
        self.add("large-image", media=(CAT,), system=BRIEF)
        self.add("small-image", media=(NOISE_PICTURE,))
        self.add("two-images", media=(CAT, PORTRAIT))
        self.add("images-across-chunks", media=(HALVES, CAT, PORTRAIT, CAT), prompt=self.filler(200))
        self.add("image-control-tokens", media=(HALVES,), prompt=f"Is {typed} a tag? Name {{}}.")
        self.add("max-pixels", {"max_pixels": 4000}, media=(CAT,))
        self.add("max-image-tokens", {"max_image_tokens": 13}, media=(CAT,))
        self.add("two-image-tokens", {"max_image_tokens": 2}, media=(PORTRAIT,))
        self.add("image-beams", {"num_beams": 3}, length(12, num_return_sequences=2, **NO_SAMPLING), media=(CAT,))
        lookup = length(48, prompt_lookup_num_tokens=4, repetition_penalty=0.9)
        self.add("image-lookup", given=lookup, media=(PORTRAIT,), shows=has_right_and_wrong_drafts)


def qwen2_vl(cases: Cases) -> None:
    cases.text("<|im_end|>\n<|im_start|>system\n", "<|endoftext|>")
    cases.images("<|vision_start|><|image_pad|><|video_pad|>")
    cases.add("sliver", media=(SLIVER,))
    cases.add("rounding-ties", media=(HALVES,))
    cases.add("min-pixels", {"min_pixels": 20000}, media=(PORTRAIT,))
    cases.add("max-pixels-raised", {"max_pixels": 200000}, media=(CAT,))
    for name, path in {"mp4": MP4, "mov": MOV, "webm": WEBM, "gif": GIF}.items():
        cases.add(f"video-{name}", media=(video(path),))
    cases.add("video-fps", {"fps": 3.5}, media=(video(WEBM),))
    cases.add("video-fps-above-the-files", {"fps": 30}, media=(video(GIF),))
    cases.add("video-num-frames", {"num_frames": 6}, media=(video(MOV),))
    cases.add("video-num-frames-tie", {"num_frames": 5}, media=(video(MP4),), unlike=[{"num_frames": 6}])
    cases.add("video-max-pixels", {"max_pixels": 4000}, media=(video(MP4),))
    cases.add("video-beams", {"num_beams": 2}, length(12, **NO_SAMPLING), media=(video(MP4),))
    cases.add("video-then-image", media=(video(MP4), PORTRAIT))
    cases.add("image-then-two-videos", media=(NOISE_PICTURE, video(GIF), video(MOV)))
    cases.add("frames", media=(video_of(FRAMES),))
    cases.add("image-then-frames", media=(PORTRAIT, video_of(2 * FRAMES[:4] + FRAMES[4:])))


def qwen2(cases: Cases) -> None:
    cases.text("<|im_end|>\n<|im_start|>system\n", "<|im_end|>")
    cases.past("window", qwen_checkpoints.WINDOW)
    cases.long()


def mistral(cases: Cases) -> None:
    cases.text("</s><s>[INST]", "</s>")
    cases.past("window", mistral_checkpoints.WINDOW)
    cases.long()


def either_mistral3(cases: Cases) -> None:
    cases.text("[/INST]</s>[INST]", "</s>")
    cases.images("[IMG][IMG_BREAK][IMG_END]")


def mistral3(cases: Cases) -> None:
    either_mistral3(cases)
    cases.add("sliver", media=(SLIVER,))


def ministral3(cases: Cases) -> None:
    either_mistral3(cases)
    cases.past("query-scaling", mistral_checkpoints.YARN_POSITIONS)


def phi4_mini(cases: Cases) -> None:
    cases.text("<|end|>\n<|system|> ", "<|end|>")
    cases.past("switch", phi_checkpoints.SWITCH)


def phi3(cases: Cases) -> None:
    phi4_mini(cases)
    cases.add("across-window", given=length(24), crosses=phi_checkpoints.WINDOW)
    cases.long()


def phi4(cases: Cases) -> None:
    cases.text(" <|im_end|> <|im_start|>system<|im_sep|>", "<|im_end|>")
