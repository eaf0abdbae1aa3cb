"""Write tests/fixtures: tiny checkpoints, media, and the answers of transformers in float32.

pip install -r tests/reference/requirements.txt
python tests/reference/generate.py [--skip-real] [--published FOLDER]
"""

import argparse
import contextlib
import dataclasses
import shutil
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

import adapters
import bart_answers
import cases
import checkpoints
import control_cases
import controls
import conversations
import families
import florence_answers
import florence_tasks
import gemma_answers
import mel
import operations
import phi_multimodal
import pictures
import published_templates
import renderings
import rules
import sounds
import tokenizer_classes
import videos
from answers import MAX_PROMPTS, Reference, UnfitAnswerError
from files import ANSWERS, MODELS, Json, relative, write_lines
from weights import Seed

MAX_SEEDS = 200


def answer_or_rephrase(reference: Reference, case: cases.Case) -> Json:
    """A random model seldom stops, so a case that must stop takes the first number in its prompt with which it does."""
    if case.stops_on is None:
        return reference.answer(case)
    for number in range(2, MAX_PROMPTS):
        with contextlib.suppress(UnfitAnswerError):
            return reference.answer(dataclasses.replace(case, prompt=case.prompt.format(number)))
    raise UnfitAnswerError(f"{case.name} never stops")


def answer_tiny(folder: Path, write: Callable[[Path, Seed], None]) -> list[Json]:
    """Write a checkpoint with the first seed whose answers are fit to test against, and return them."""
    wanted = [case for case in cases.TINY if case.model == relative(folder)]
    for seed in range(MAX_SEEDS):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder, seed)
        reference = Reference(relative(folder))
        try:
            return [answer_or_rephrase(reference, case) for case in wanted]
        except UnfitAnswerError as error:
            print(f"{folder.name}, seed {seed}: {error}", flush=True)
    raise SystemExit(f"none of {MAX_SEEDS} seeds suits {folder.name}; loosen its cases")


def write_tiny() -> None:
    answers = [answer for name, write in checkpoints.WRITERS.items() for answer in answer_tiny(MODELS / name, write)]
    write_lines(ANSWERS / "tiny.json", answers)
    operations.write_tower(cases.TINY_SMOLVLM, cases.CAT)


def write_real() -> None:
    answers = []
    for model in dict.fromkeys(case.model for case in cases.REAL):
        reference = Reference(model)
        answers += [reference.answer(case) for case in cases.REAL if case.model == model]
    write_lines(ANSWERS / "real.json", answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--skip-real", action="store_true", help="keep the real models' answers, and download none")
    parser.add_argument("--published", type=Path, help="render the chat templates in this folder of hub metadata too")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]
    ANSWERS.mkdir(parents=True, exist_ok=True)
    pictures.write_all()
    videos.write_all()
    sounds.write_all()
    mel.write_all()
    renderings.write_all()
    operations.write_sampling()
    operations.write_position_buckets()
    write_tiny()
    rules.write_all()
    controls.write("controls.json", control_cases.TINY)
    conversations.write_all()
    families.write_all()
    gemma_answers.write_all()
    phi_multimodal.write_all()
    bart_answers.write_tiny()
    florence_answers.write_all()
    florence_tasks.write_all()
    adapters.write_all()
    tokenizer_classes.write_all()
    if arguments.published:
        published_templates.write_all(arguments.published)
    if not arguments.skip_real:
        write_real()
        controls.write("controls-real.json", control_cases.REAL)
        bart_answers.write_real()


if __name__ == "__main__":
    main()
