"""Record how transformers builds Florence-2's prompts, quantises its regions and parses its answers.

python tests/reference/florence_tasks.py
"""

from typing import Any

import torch
from tokenizers import Tokenizer, models
from transformers import CLIPImageProcessor, Florence2Processor, PreTrainedTokenizerFast

from files import ANSWERS, Json, lines, write_text

Size = tuple[int, int]

SIZES: list[Size] = [(640, 480), (451, 300), (1, 1), (4033, 3025), (7, 19999), (2000, 6000), (1000, 1000)]

# A part of the published list.
BANNED = ["it", "I", "a", "the image", "each other"]

# Each of these changes the settings of one task. The published files use the small letters.
VARIANTS: list[Json] = [
    {"ocr": {"area_threshold": 0.5, "pattern": "never"}},
    {"ocr": {"AREA_THRESHOLD": 0.01}},
    {"phrase_grounding": {}},
    {"phrase_grounding": {"banned_grounding_tokens": ["A green car", "café"]}},
]


def at(*bins: int | str) -> str:
    return "".join(f"<loc_{each}>" for each in bins)


BOX, OTHER = at(52, 333, 932, 774), at(0, 0, 999, 999)
TRIANGLE, QUAD = at(100, 101, 500, 102, 300, 700), at(167, 23, 371, 25, 370, 160, 166, 158)

TEXTS = [
    "</s><s>A green car in front of a yellow house.</s>",
    f"car{BOX}",
    "\x1c\u00a0 two\nlines, é 猫 </s><pad>",
    "<</s>s> <<s>/s>",
    "",
]
BOXES = [
    f"</s><s><s>car{BOX}door{at(710, 203, 908, 515)}wheel{at(708, 576, 867, 772)}{OTHER}</s><pad>",
    f"A green car{BOX}it{OTHER} the image {OTHER}It{BOX}",
    f"car{BOX}{at(1, 2)}door{at(1, 2, 3)}<loc_4",
    f"{BOX}{OTHER}",
    BOX,
    f" café 猫 {BOX}猫{OTHER}ité{BOX}\x1f{BOX}",
    f"\ncar{BOX}two\nlines{BOX}after\n{BOX}carriage\rreturn{BOX}",
    f"<od>car{BOX}</od>a < b{OTHER}c{at(1, 2)} {BOX}",
    f"far{at(1000, 4321, '007', '٣٤')}bad{at(1, 2, -3, 4)}split{at(1, 2)}<pad>{at(3, 4)}",
    "no boxes",
]
MASKS = [
    f"</s><s>{TRIANGLE}</s>",
    f"{TRIANGLE}<sep>{QUAD}{at(5)}<sep>{at(9)}",
    f"car<poly>{TRIANGLE}<sep>{QUAD}</poly><poly>{BOX}</poly>café<poly>{QUAD}</poly>",
    f"car<poly>{TRIANGLE}</poly><poly>{QUAD}<loc_",
    f"cut off<poly>{TRIANGLE}{at(1)}",
    f"<sep></poly>{TRIANGLE}<poly>{BOX} a<sep>{BOX}<poly>{QUAD}",
    f"{at(1)}<sep><sep><sep> two\nlines<poly>{BOX}</poly> x<poly><poly></poly></poly>",
    "",
]
QUADS = [
    f"</s><s>CUDA{QUAD} FOR ENGINEERS {at(900, 900, 910, 900, 910, 905, 900, 905)}</s>",
    f"é 猫 <b>{QUAD}cut{at(1, 2, 3, 4, 5, 6, 7)}",
    f"{QUAD}{QUAD}short{BOX}long{QUAD}{at(1)}next{QUAD}",
    f"two\nlines{QUAD}after\n{QUAD} {QUAD}",
    "",
]
ANSWERS_BY_KIND = {
    "pure_text": TEXTS,
    "ocr": QUADS,
    "description_with_bboxes": BOXES,
    "bboxes": BOXES,
    "phrase_grounding": BOXES,
    "polygons": MASKS,
    "description_with_bboxes_or_polygons": BOXES[:4] + MASKS,
}

WORD_PROMPTS = ["{}a green car", " {}\x1c é {{input}} 猫\n", "a green {} car{}", "{}<od> or <loc_5>"]
REGION_PROMPTS = ["{}" + BOX, f"{QUAD} {{}}", "{} " + " ".join(at(each) for each in range(6))]
OTHER_PROMPTS = [
    "",
    " What is this? ",
    "say <od>",
    f"{BOX} is what?",
    "<3 cats>",
    "<OPEN_VOCABULARY_DETECTION>a<CAPTION_TO_PHRASE_GROUNDING>b",
    "<OD>cats",
    "find <OD>",
    "<OCR><OCR>",
    "<OPEN_VOCABULARY_DETECTION>a <CAPTION>",
]


def processor(changes: Json) -> Any:
    """The parser reads text, so any tokenizer serves."""
    tokenizer: Any = PreTrainedTokenizerFast
    words = tokenizer(
        tokenizer_object=Tokenizer(models.WordLevel({"<image>": 0}, "<image>")),
        extra_special_tokens={"image_token": "<image>"},
    )
    config: Json = {kind: {} for kind in ANSWERS_BY_KIND} | {"phrase_grounding": {"banned_grounding_tokens": BANNED}}
    pictures: Any = CLIPImageProcessor
    return Florence2Processor(pictures(image_seq_length=577), words, post_processor_config=config | changes)


def parsed(reference: Any, task: str, answer: str, size: Size) -> Json:
    result = reference.post_process_generation(answer, task=task, image_size=size)
    return {"answer": answer, "size": size, "parsed": result}


def answers(reference: Any) -> list[Json]:
    kinds = reference.tasks_answer_post_processing_type
    pairs = [(task, answer) for task, kind in kinds.items() for answer in ANSWERS_BY_KIND[kind]]
    cases = [parsed(reference, *pair, SIZES[index % len(SIZES)]) for index, pair in enumerate(pairs)]
    # At these sides many bins' centres are whole pixels, so the least error in rounding shows.
    cases += [parsed(reference, "<REGION_TO_SEGMENTATION>", at(*range(2, 999, 5)), (2800, 5200))]
    for changes in VARIANTS:
        for task in (task for task, kind in kinds.items() if kind in changes):
            answer = "".join(QUADS[:1] if "ocr" in changes else [BOXES[1], f"café{BOX}"])
            cases.append(parsed(processor(changes), task, answer, SIZES[0]) | {"config": changes})
    return cases


def prompt(reference: Any, text: str) -> Json:
    try:
        return {"prompt": text, "text": reference._construct_prompts(text)[0]}
    except ValueError:
        return {"prompt": text, "text": None}


def prompts(reference: Any) -> list[Json]:
    texts = list(reference.task_prompts_without_inputs)
    for task in reference.task_prompts_with_input:
        forms = REGION_PROMPTS if task.startswith("<REGION") else WORD_PROMPTS
        texts += [form.format(task, task) for form in forms]
    return [prompt(reference, text) for text in texts + OTHER_PROMPTS]


def region(reference: Any, sides: list[float], size: Size) -> Json:
    bins = reference.post_processor.quantize(torch.tensor([sides], dtype=torch.float32), size)[0].tolist()
    return {"region": sides, "size": size, "text": prompt(reference, "<REGION_TO_OCR>" + at(*bins))["text"]}


def regions(reference: Any) -> list[Json]:
    shares = [(0, 0, 1, 1), (0.1, 0.3, 0.7, 0.9), (0.025, 0.475, 0.55, 0.95), (-0.5, 0.2, 0.6, 1.5)]
    return [
        region(reference, [round(share * side, 3) for share, side in zip(each, size * 2, strict=True)], size)
        for size in SIZES
        for each in shares
    ]


def write_all() -> None:
    reference = processor({})
    parts = {"answers": answers(reference), "prompts": prompts(reference), "regions": regions(reference)}
    body = ",".join(f'"{name}":{lines(cases)}' for name, cases in parts.items())
    write_text(ANSWERS / "florence-tasks.json", f"{{{body}}}")


if __name__ == "__main__":
    write_all()
