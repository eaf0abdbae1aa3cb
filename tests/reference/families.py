"""Write the tiny Qwen, Mistral and Phi checkpoints, and what transformers makes of them."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from transformers import AutoConfig

import controls
import family_cases
import mistral_checkpoints
import phi_checkpoints
import qwen_checkpoints
from answers import MAX_PROMPTS, Reference, UnfitAnswerError
from cases import COLOURS, HALVES, PORTRAIT
from control_cases import length
from family_cases import Cases
from family_references import FamilyReference, Mistral3, Phi, Qwen2VL
from files import ANSWERS, MODELS, ROOT, Json, read_json, relative, write_lines
from messages import picture, question, turn
from operations import tower_case
from searches import Search
from weights import Seed

SEED = 0
# With the first exchange before it, this takes a Phi checkpoint past its longrope switch.
FOLLOW_UP = "Tell me how they differ, then count the ships that went by."


@dataclass(frozen=True)
class Family:
    name: str
    write: Callable[[Path, Seed], None]
    reference: type[FamilyReference]
    add_cases: Callable[[Cases], None]

    def create(self) -> FamilyReference:
        folder = MODELS / f"tiny-{self.name}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.write(folder, SEED)
        return self.reference(relative(folder))

    def answers(self, reference: FamilyReference) -> list[Json]:
        cases = Cases(reference)
        self.add_cases(cases)
        single_turns = [controls.record_or_rephrase(reference, control) for control in cases.controls]
        return single_turns + self.conversation(reference)

    def conversation(self, reference: FamilyReference) -> list[Json]:
        """A question and its follow-up, each with an image where the model takes one."""
        shown, shown_next = ([PORTRAIT], [picture(HALVES)]) if sees(reference) else ([], [])
        for number in range(2, MAX_PROMPTS):
            first = Search(reference, question(COLOURS.format(number), shown), length(12))
            reply = turn("assistant", first.found[0].text)
            second = Search(reference, [*first.messages, reply, turn("user", *shown_next, FOLLOW_UP)], length(12))
            if family_cases.varies(first.found) and family_cases.varies(second.found):
                with contextlib.suppress(UnfitAnswerError):
                    pair = {"first": first, "follow-up": second}
                    return [controls.as_case(f"{self.name}-{key}", reference.name, pair[key]) for key in pair]
        raise UnfitAnswerError(f"no conversation suits {self.name}")


FAMILIES = [
    Family("qwen2-vl", qwen_checkpoints.tiny_qwen2_vl, Qwen2VL, family_cases.qwen2_vl),
    Family("qwen2", qwen_checkpoints.tiny_qwen2, FamilyReference, family_cases.qwen2),
    Family("mistral", mistral_checkpoints.tiny_mistral, FamilyReference, family_cases.mistral),
    Family("mistral3", mistral_checkpoints.tiny_mistral3, Mistral3, family_cases.mistral3),
    Family("ministral3-fp8", mistral_checkpoints.tiny_ministral3_fp8, Mistral3, family_cases.ministral3),
    Family("phi3", phi_checkpoints.tiny_phi3, Phi, family_cases.phi3),
    Family("phi4-mini", phi_checkpoints.tiny_phi4_mini, Phi, family_cases.phi4_mini),
    Family("phi4", phi_checkpoints.tiny_phi4, Phi, family_cases.phi4),
]


def sees(reference: FamilyReference) -> bool:
    return hasattr(reference.model.config, "vision_config")


def tower(reference: FamilyReference, part: Json | None = None) -> Json:
    """The embeddings that the decoder is given at the tokens of a picture or a sound, by default the portrait."""
    part = part or picture(PORTRAIT)
    inputs = reference.prepare(question("", [part]), {})
    given: Json = {}
    decoder = reference.model.get_decoder()
    with decoder.register_forward_pre_hook(lambda _, __, keywords: given.update(keywords), with_kwargs=True):
        reference.model(**inputs)
    is_medium = inputs["input_ids"] == getattr(reference.model.config, f"{part['type']}_token_id")
    return tower_case(reference.name, part["path"], given["inputs_embeds"][is_medium], part["type"])


def resaved(reference: Reference) -> Json:
    """The model's and the processor's settings as `save_pretrained` writes them."""
    with tempfile.TemporaryDirectory() as folder:
        AutoConfig.from_pretrained(ROOT / reference.name).save_pretrained(folder)
        reference.processor.save_pretrained(folder)
        paths = [path for path in sorted(Path(folder).glob("*config.json")) if not path.name.startswith("tokenizer")]
        return {"model": reference.name, "files": {path.name: read_json(path) for path in paths}}


def write_all() -> None:
    references = {family: family.create() for family in FAMILIES}
    write_lines(ANSWERS / "towers.json", map(tower, filter(sees, references.values())))
    write_lines(ANSWERS / "resaved.json", map(resaved, references.values()))
    answers = [answer for family, reference in references.items() for answer in family.answers(reference)]
    write_lines(ANSWERS / "families.json", answers)
