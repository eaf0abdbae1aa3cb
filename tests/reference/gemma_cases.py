"""The requests to the Gemma 4 checkpoints whose answers are recorded."""

from cases import BRIEF, CAT, HALVES, NOISE_PICTURE, PORTRAIT, SLIVER
from control_cases import has_right_and_wrong_drafts, length, stops
from family_cases import NO_SAMPLING, Cases
from files import Json
from gemma_checkpoints import WINDOW
from messages import sound, video, video_of
from sounds import LONG, MEDIUM, SHORT
from videos import FRAMES, GIF, MOV, MP4, WEBM

SMALLEST: Json = {"max_soft_tokens": 70}
BEAMS: Json = {"num_beams": 3}
TWO_SEQUENCES = length(12, num_return_sequences=2)


class GreedyCases(Cases):
    """The generation config samples, so every case must turn that off."""

    def add(self, name: str, tested: Json | None = None, given: Json | None = None, **fields: object) -> None:
        super().add(name, tested, (given or length(12)) | NO_SAMPLING, **fields)

    def lookup(self, name: str, tokens: int, **fields: object) -> None:
        # The penalty makes a random model repeat itself enough to have drafts.
        given = length(tokens, prompt_lookup_num_tokens=5, repetition_penalty=0.85)
        self.add(name, None, given, shows=has_right_and_wrong_drafts, **fields)


def text(cases: GreedyCases) -> None:
    cases.text("<turn|>\n<|turn>system\n<|think|>", "<turn|>")
    eager = [[[cases.reference.tokenizer.convert_tokens_to_ids("<|tool_response>")], 5.0]]
    cases.add("third-stop", {"sequence_bias": eager}, length(32, min_new_tokens=4), shows=stops)
    cases.add("thinking", {"enable_thinking": True})
    cases.add("system-thinking", {"enable_thinking": True}, system=f" {BRIEF}\n")
    cases.add("no-thinking", given=length(12, enable_thinking=False), unlike=[{"enable_thinking": True}])
    cases.add("across-window", given=length(100), crosses=WINDOW)
    near: Json = {"prompt": cases.filler(WINDOW - 5), "crosses": WINDOW}
    cases.add("beams-across-window", BEAMS, length(20, num_return_sequences=2), **near)
    cases.lookup("lookup-across-window", 80, crosses=WINDOW)
    cases.add("long-prompt", prompt=cases.filler(400))


def images(cases: GreedyCases) -> None:
    cases.add("image", media=(CAT,))
    cases.add("two-images", SMALLEST, media=(NOISE_PICTURE, PORTRAIT), system=BRIEF)
    cases.add("sliver", given=length(12, **SMALLEST), media=(SLIVER,))
    typed = "Is <|image><|image|><|audio|><|video|> a tag? Name {}."
    cases.add("image-control-tokens", given=length(12, **SMALLEST), media=(HALVES,), prompt=typed)
    cases.add("max-image-tokens", {"max_image_tokens": 279}, media=(HALVES,))
    cases.add("few-image-tokens", {"max_image_tokens": 13}, media=(CAT,))
    cases.add("image-beams", BEAMS, TWO_SEQUENCES | SMALLEST, media=(PORTRAIT,))


def audio(cases: GreedyCases) -> None:
    for name, path in {"short": SHORT, "medium": MEDIUM, "long": LONG}.items():
        cases.add(f"audio-{name}", media=(sound(path),))
    cases.add("two-audios", media=(sound(SHORT), sound(MEDIUM)))
    cases.add("audio-across-chunks", media=(sound(LONG), sound(LONG)))
    cases.add("image-then-audio", given=length(12, **SMALLEST), media=(CAT, sound(MEDIUM)))
    cases.add("audio-then-image", given=length(12, **SMALLEST), media=(sound(SHORT), PORTRAIT))
    cases.add("audio-beams", BEAMS, TWO_SEQUENCES, media=(sound(MEDIUM),))
    cases.lookup("audio-lookup", 48, media=(sound(SHORT),))


def moving(cases: GreedyCases) -> None:
    cases.add("video-every-frame", media=(video(GIF),))
    cases.add("video-num-frames", {"num_frames": 5}, media=(video(MP4),))
    cases.add("video-fps", given=length(12, fps=1.5), unlike=[{"fps": 1}], media=(video(WEBM),))
    cases.add("frames", media=(video_of(FRAMES[:3]),))
    cases.add("mixed", given=length(12, num_frames=2), media=(sound(SHORT), video(MP4), HALVES, sound(MEDIUM)))


def e2b(cases: GreedyCases) -> None:
    for add in (text, images, audio, moving):
        add(cases)


def e4b(cases: GreedyCases) -> None:
    cases.add("across-window", given=length(60), crosses=WINDOW)
    cases.add("audio", media=(sound(MEDIUM),))
    cases.add("image-then-audio", media=(PORTRAIT, sound(SHORT)))
    cases.add("mixed-beams", BEAMS, TWO_SEQUENCES | {"num_frames": 2}, media=(video(GIF), sound(SHORT)))
    cases.add("raised-soft-tokens", {"max_soft_tokens": 280}, media=(NOISE_PICTURE,))


def dense(cases: GreedyCases) -> None:
    cases.add("across-window", given=length(60), crosses=WINDOW)
    cases.add("beams", BEAMS, length(24, num_return_sequences=2), crosses=WINDOW)
    cases.add("two-images", given=length(12, max_image_tokens=1000), media=(CAT, PORTRAIT))
    cases.add("large-budget", {"max_soft_tokens": 560}, media=(HALVES,))
    cases.add("video-default-frames", media=(video(MOV),))
