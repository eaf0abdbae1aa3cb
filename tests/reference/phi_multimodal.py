"""Write the tiny Phi-4-multimodal and Phi-3-vision checkpoints, and what their references make of them."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from transformers import AutoConfig, AutoProcessor

import controls
import phi3v_checkpoints
import phi4mm_checkpoints
import phi_multimodal_cases
from answers import MAX_PROMPTS, UnfitAnswerError
from cases import CAT, NOISE_PICTURE, PORTRAIT
from control_cases import length
from family_cases import varies
from files import ANSWERS, MODELS, ROOT, Json, read_json, relative, write_lines
from messages import picture, question, sound, turn
from operations import tower_case
from phi3v_reference import Phi3V
from phi4mm_reference import Hub, Native, NativeBase
from phi_multimodal_cases import Conversation, MediaCases
from phi_multimodal_reference import PhiMultimodal
from searches import Search
from sounds import LONG, MEDIUM
from weights import Seed

SEED = 0
FOLLOW_UP = "Tell me how they differ."


@dataclass(frozen=True)
class Checkpoint:
    name: str
    write: Callable[[Path, Seed], None]
    reference: type[PhiMultimodal]
    add_cases: Callable[[MediaCases], None]
    # The media whose embeddings are recorded.
    embedded: list[Json]

    def create(self) -> PhiMultimodal:
        folder = MODELS / f"tiny-{self.name}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.write(folder, SEED)
        return self.reference(relative(folder))


CHECKPOINTS = [
    Checkpoint(
        "phi4mm",
        phi4mm_checkpoints.tiny_phi4mm,
        Hub,
        phi_multimodal_cases.phi4mm,
        [picture(NOISE_PICTURE), picture(CAT), sound(MEDIUM)],
    ),
    Checkpoint(
        "phi4-multimodal",
        phi4mm_checkpoints.tiny_phi4_multimodal,
        Native,
        phi_multimodal_cases.phi4_multimodal,
        [picture(PORTRAIT), sound(LONG)],
    ),
    Checkpoint("phi3-v", phi3v_checkpoints.tiny_phi3_v, Phi3V, phi_multimodal_cases.phi3_v, [picture(PORTRAIT)]),
    Checkpoint(
        "phi3-v-configured",
        phi3v_checkpoints.tiny_phi3_v_configured,
        Phi3V,
        phi_multimodal_cases.phi3_v_configured,
        [picture(CAT)],
    ),
]


def converse(cases: MediaCases, conversation: Conversation) -> list[Json]:
    reference = cases.reference
    prompt = cases.filler(reference.model.config.original_max_position_embeddings + 1)
    for number in range(2, MAX_PROMPTS):
        first = Search(reference, question(prompt.format(number), conversation.first), length(10))
        further = [turn("assistant", first.found[0].text), turn("user", *conversation.second, FOLLOW_UP)]
        second = Search(reference, first.messages + further, length(10))
        if varies(first.found) and varies(second.found):
            with contextlib.suppress(UnfitAnswerError):
                pair = {"first": first, "follow-up": second}
                return [controls.as_case(f"{conversation.name}-{key}", reference.name, pair[key]) for key in pair]
    raise UnfitAnswerError(f"no prompt suits {conversation.name}")


def answers(reference: PhiMultimodal, add_cases: Callable[[MediaCases], None]) -> list[Json]:
    cases = MediaCases(reference)
    add_cases(cases)
    single_turns = [controls.record_or_rephrase(reference, control) for control in cases.controls]
    return single_turns + [case for conversation in cases.conversations for case in converse(cases, conversation)]


def tower(reference: PhiMultimodal, part: Json) -> Json:
    """The embeddings that the decoder is given at the placeholders of one image or sound."""
    (rows,) = reference.prepare(question("", [part]), {})["media"].rows
    return tower_case(reference.name, part["path"], rows, part["type"])


def resaved(model: str) -> Json:
    """The model's and the processor's settings as `save_pretrained` writes them."""
    with tempfile.TemporaryDirectory() as folder:
        AutoConfig.from_pretrained(ROOT / model).save_pretrained(folder)
        processor = AutoProcessor.from_pretrained(ROOT / model)  # type: ignore[no-untyped-call, unused-ignore]
        processor.save_pretrained(folder)
        names = ["config.json", "processor_config.json"]
        return {"model": model, "files": {name: read_json(Path(folder, name)) for name in names}}


def write_all() -> None:
    created = [(checkpoint, checkpoint.create()) for checkpoint in CHECKPOINTS]
    towers = [tower(reference, part) for checkpoint, reference in created for part in checkpoint.embedded]
    write_lines(ANSWERS / "phi-multimodal-towers.json", towers)
    native = relative(MODELS / "tiny-phi4-multimodal")
    write_lines(ANSWERS / "phi-multimodal-resaved.json", [resaved(native)])
    base = answers(NativeBase(native), phi_multimodal_cases.phi4_multimodal_base)
    write_lines(ANSWERS / "phi-multimodal-base.json", base)
    cases = [case for checkpoint, reference in created for case in answers(reference, checkpoint.add_cases)]
    write_lines(ANSWERS / "phi-multimodal.json", cases)
