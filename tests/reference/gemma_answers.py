"""Write the tiny Gemma 4 checkpoints, and what transformers makes of them."""

import contextlib
import shutil
from collections.abc import Callable
from pathlib import Path

import controls
import families
import gemma_cases
import gemma_checkpoints
from answers import MAX_PROMPTS, UnfitAnswerError
from cases import COLOURS, HALVES, PORTRAIT
from control_cases import length
from family_cases import NO_SAMPLING, varies
from files import ANSWERS, MODELS, Json, relative, write_lines
from gemma_cases import SMALLEST, GreedyCases
from gemma_reference import Gemma4
from messages import picture, question, sound, turn
from searches import Search
from sounds import LONG, MEDIUM, SHORT
from weights import Seed


def create(name: str, write: Callable[[Path, Seed], None]) -> Gemma4:
    folder = MODELS / f"tiny-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write(folder, families.SEED)
    return Gemma4(relative(folder))


def single_turns(reference: Gemma4, add_cases: Callable[[GreedyCases], None]) -> list[Json]:
    cases = GreedyCases(reference)
    add_cases(cases)
    return [controls.record_or_rephrase(reference, control) for control in cases.controls]


def conversation(reference: Gemma4) -> list[Json]:
    """A question about a picture, and a follow-up that adds a sound and another picture between its words."""
    options = length(12, **SMALLEST, **NO_SAMPLING)
    follow_up = turn("user", "Hear this ", sound(SHORT), " and see this", picture(HALVES), families.FOLLOW_UP)
    for number in range(2, MAX_PROMPTS):
        first = Search(reference, question(COLOURS.format(number), [PORTRAIT]), options)
        second = Search(reference, [*first.messages, turn("assistant", first.found[0].text), follow_up], options)
        if varies(first.found) and varies(second.found):
            with contextlib.suppress(UnfitAnswerError):
                pair = {"first": first, "follow-up": second}
                return [controls.as_case(f"gemma4-{key}", reference.name, pair[key]) for key in pair]
    raise UnfitAnswerError(f"no conversation suits {reference.name}")


def write_all() -> None:
    e2b = create("gemma4", gemma_checkpoints.tiny_gemma4)
    e4b = create("gemma4-e4b", gemma_checkpoints.tiny_gemma4_e4b)
    dense = create("gemma4-dense", gemma_checkpoints.tiny_gemma4_dense)
    seen = [families.tower(reference) for reference in (e2b, e4b, dense)]
    heard = [families.tower(reference, sound(path)) for reference, path in ((e2b, SHORT), (e2b, LONG), (e4b, MEDIUM))]
    write_lines(ANSWERS / "gemma4-towers.json", seen + heard)
    write_lines(ANSWERS / "gemma4-resaved.json", map(families.resaved, (e2b, e4b, dense)))
    answers = single_turns(e2b, gemma_cases.e2b) + conversation(e2b)
    answers += single_turns(e4b, gemma_cases.e4b) + single_turns(dense, gemma_cases.dense)
    write_lines(ANSWERS / "gemma4.json", answers)
