"""Write the tiny Florence-2 checkpoints, and what transformers makes of them."""

import contextlib
import dataclasses
import shutil

import controls
import families
import florence_checkpoints
from answers import UnfitAnswerError
from bart_answers import GREEDY
from bart_checkpoints import BOS
from cases import CAT, HALVES, NOISE_PICTURE, PORTRAIT, SLIVER
from control_cases import Control, length, stops, stops_at_different_lengths
from encoder_decoders import Florence2, MicrosoftFlorence2
from family_cases import AWKWARD, Cases, varies
from files import ANSWERS, MODELS, Json, relative, write_lines
from florence_checkpoints import POSITIONS
from messages import question
from operations import tower_case
from searches import Found

# Stored 27 x 19, and upright 19 x 27.
TURNED = "tests/fixtures/images/formats/lossless.webp"
PICTURES = (CAT, PORTRAIT, HALVES, NOISE_PICTURE)
REGION = "<loc_52><loc_0><loc_{}><loc_999>"
TYPED = "a </s><s> <image> <mask><poly> <loc_{}><loc_1000><loc_07> <loc_999>"
# Pairs of tokens that the random network is fond of.
FAVOURITES = "Name {} of //<loc_923>/<loc_912><loc_912><loc_923><loc_318>"


def has_shapes(found: list[Found]) -> bool:
    """Every sequence has a box, a quadrilateral or a mask."""
    results = [result for each in found for result in (each.parsed or {}).values()]
    return bool(results) and all(any(result.values()) for result in results)


def has_shapes_and_stops(found: list[Found]) -> bool:
    return has_shapes(found) and stops(found)


def has_shapes_and_is_cut_off(found: list[Found]) -> bool:
    return has_shapes(found) and varies(found)


def has_a_mask_in_parts(found: list[Found]) -> bool:
    return any(len(mask) > 1 for result in (found[0].parsed or {}).values() for mask in result["polygons"])


def has_polygons(found: list[Found]) -> bool:
    return any(result["polygons"] for result in (found[0].parsed or {}).values())


class TaskCases(Cases):
    """A case without a picture takes the first with which its answer is fit."""

    def task(self, name: str, prompt: str, given: Json | None = None, **fields: object) -> None:
        settings: Json = {"shows": has_shapes} | fields
        self.add(name, given=length(20) | (given or {}), prompt=prompt, **settings)

    def favour(self, *biases: tuple[str, float]) -> Json:
        return {"sequence_bias": [[[self.reference.tokenizer.convert_tokens_to_ids(t)], bias] for t, bias in biases]}

    def filler(self, tokens: int) -> str:
        """Free text that is exactly this long once it has its picture and a digit."""
        fixed = len(self.reference.prepare(question("Count 2", [CAT]), {})["input_ids"][0])
        return "Count {}" + "7" * (tokens - fixed)

    def answer(self, control: Control) -> Json:
        for media in [control.media] if control.media else [(path,) for path in PICTURES]:
            with contextlib.suppress(UnfitAnswerError):
                return controls.record_or_rephrase(self.reference, dataclasses.replace(control, media=media))
        raise UnfitAnswerError(f"no picture suits {control.name}")


def either_layout(cases: TaskCases) -> None:
    defaults = [GREEDY, {"num_beams": 2}, {"no_repeat_ngram_size": 0}, {"forced_bos_token_id": None}]
    cases.task("od", "<OD>", unlike=defaults, shows=has_shapes_and_is_cut_off)
    cases.task("od-greedy", "<OD>", GREEDY)
    cases.task("caption", "<CAPTION>", length(12), shows=varies)
    eager = length(40, min_new_tokens=8) | cases.favour(("</s>", 10.0))
    cases.task("grounding-stop", "<CAPTION_TO_PHRASE_GROUNDING> {} cats. ", eager, shows=has_shapes_and_stops)
    grounding = "<CAPTION_TO_PHRASE_GROUNDING>{} green eyes"
    cases.task(
        "early-stopping", grounding, eager | {"length_penalty": 2.0}, unlike=[{"early_stopping": False}], shows=stops
    )
    cases.task("region-tokens", f"<REGION_TO_DESCRIPTION>{REGION}", length(8), shows=varies)
    cases.task("control-tokens", f"<OPEN_VOCABULARY_DETECTION>{TYPED}", length(8), shows=varies)
    cases.add("free-text", prompt=AWKWARD, media=(CAT,))
    # The image's placeholder is among the source's tokens, and microsoft's vocabulary ends just before it.
    cases.add("encoder-repetition", {"encoder_repetition_penalty": 2.5}, length(10), media=(PORTRAIT,))
    cases.add("encoder-ngrams", {"encoder_no_repeat_ngram_size": 2}, length(10), prompt=FAVOURITES, media=(CAT,))


def community(cases: TaskCases) -> None:
    either_layout(cases)
    for tag in ("DETAILED_CAPTION", "MORE_DETAILED_CAPTION", "OCR"):
        cases.task(tag.lower().replace("_", "-"), f"<{tag}>", length(8, **GREEDY), shows=varies)
    cases.task("dense-regions", "<DENSE_REGION_CAPTION>")
    cases.task("proposals", "<REGION_PROPOSAL>")
    cases.task("quadrilaterals", "<OCR_WITH_REGION>", length(32))
    cases.task("open-vocabulary", "<OPEN_VOCABULARY_DETECTION>{} cats")
    polygons = length(28) | cases.favour(("<poly>", 6.0))
    cases.task("open-vocabulary-polygons", "<OPEN_VOCABULARY_DETECTION>{} cats", polygons, shows=has_polygons)
    parts = length(28) | cases.favour(("<sep>", 6.0))
    cases.task("mask", "<REFERRING_EXPRESSION_SEGMENTATION>{} cats", parts, shows=has_a_mask_in_parts)
    cases.task("region-mask", f"<REGION_TO_SEGMENTATION>{REGION}")
    cases.task(
        "region-pixels", "<REGION_TO_CATEGORY>", length(8, region=[45.5, 0, 300, 299]), media=(CAT,), shows=varies
    )
    cases.task("region-turned", "<REGION_TO_OCR>", length(8, region=[2, 3, 19, 27]), media=(TURNED,), shows=varies)
    cases.task("turned", "<OPEN_VOCABULARY_DETECTION>{} cats", media=(TURNED,))
    cases.task("sliver", "<OPEN_VOCABULARY_DETECTION>{} cats", media=(SLIVER,))
    cases.task("lower-case", "<Open_vocabulary_detection>{} Cats")
    cases.task("sequences", "<OPEN_VOCABULARY_DETECTION>{} cats", {"num_return_sequences": 3})
    ending = length(24, num_return_sequences=3) | cases.favour(("</s>", 10.0))
    cases.add("free-text-sequences", given=ending, media=(CAT,), shows=stops_at_different_lengths)
    cases.add("free-text-control-tokens", prompt=f"Is {TYPED} a tag?", media=(HALVES,))
    cases.add("decoder-start", {"decoder_start_token_id": BOS}, media=(HALVES,))
    cases.add("source-at-limit", prompt=cases.filler(POSITIONS), media=(CAT,))


def tower(reference: Florence2, path: str) -> Json:
    pixels = reference.prepare(question("", [path]), {})["pixel_values"]
    return tower_case(reference.name, path, reference.model.get_image_features(pixels).pooler_output[0])


def write_all() -> None:
    first, second = folders = MODELS / "tiny-florence2", MODELS / "tiny-florence2-microsoft"
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    florence_checkpoints.tiny_florence2(first, families.SEED)
    florence_checkpoints.tiny_florence2_microsoft(second, first, families.SEED)
    references = Florence2(relative(first)), MicrosoftFlorence2(relative(second), relative(first))
    write_lines(ANSWERS / "florence2-towers.json", map(tower, references, (PORTRAIT, CAT)))
    write_lines(ANSWERS / "florence2-resaved.json", [families.resaved(references[0])])

    answers: list[Json] = []
    for reference, add_cases in zip(references, (community, either_layout), strict=True):
        cases = TaskCases(reference)
        add_cases(cases)
        answers += map(cases.answer, cases.controls)
    write_lines(ANSWERS / "florence2.json", answers)
