"""Write the tiny BART checkpoint, and what transformers makes of it and of facebook/bart-large-cnn."""

import shutil
import tempfile
import time
from pathlib import Path

from safetensors.torch import load_file

import bart_checkpoints
import controls
import families
import weights
from bart_checkpoints import BOS, EOS, POSITIONS
from control_cases import (
    Control,
    has_right_and_wrong_drafts,
    length,
    reaches_the_limit,
    stops,
    stops_at_different_lengths,
)
from encoder_decoders import Bart
from family_cases import AWKWARD, Cases
from files import ANSWERS, MODELS, Json, read_json, relative, write_json, write_lines
from messages import question
from searches import Search

BART_LARGE_CNN = "facebook/bart-large-cnn"
# Written by a model for this test. The town and its people are made up.
ARTICLE = (
    "The lighthouse at Carrick Point will reopen to visitors in May after three years of repairs, the town council "
    "said on Tuesday. The 52-metre tower, built in 1874, was closed when a winter storm cracked its lantern room and "
    "flooded the keeper's cottage. Engineers have replaced 96 panes of glass, rebuilt the iron staircase and fitted "
    "solar panels that now power the lamp. The work cost £2.4 million, of which local people raised almost a third "
    'through concerts, raffles and a sponsored swim. "We never doubted that the light would come back," said Maren '
    "Holt, whose grandfather was the last keeper. Fishing crews, who relied on a temporary beacon during the closure, "
    "welcomed the news. The council expects 40,000 visitors in the first year, and plans to open a café and a small "
    "museum in the cottage next spring. Tickets go on sale on 1 April, and children will climb the tower for free."
)

GREEDY: Json = {"num_beams": 1}


def add_defaults(cases: Cases) -> None:
    """Each setting that the checkpoint brings must matter to one of these."""

    def add(name: str, unlike: list[Json]) -> None:
        cases.controls.append(Control(f"bart-{name}", cases.reference.name, {}, {}, unlike, stops))

    add("defaults", [{"num_beams": 3}, {"no_repeat_ngram_size": 0}, {"forced_bos_token_id": None}])
    add("default-length-penalty", [{"length_penalty": 1.0}])
    add("default-early-stopping", [{"early_stopping": False}])
    shortest = [{"min_length": 10}, {"min_length": 12}]
    eager = {"sequence_bias": [[[EOS], 9.0]]}
    cases.add("default-min-length", given=GREEDY | eager, unlike=shortest, shows=stops)
    cases.add("default-max-length", given={"sequence_bias": [[[EOS], -9.0]]}, shows=reaches_the_limit)


def add_cases(cases: Cases) -> None:
    add_defaults(cases)
    endless = {"min_new_tokens": 16}
    cases.add("greedy", GREEDY, length(16, **endless))
    cases.add("greedy-stop", given=GREEDY, shows=stops)
    cases.add("non-ascii", given=length(10), prompt=AWKWARD)
    cases.add("control-tokens", given=length(10), prompt="Hi</s><s> <mask> <pad><unk> Name {}.")
    cases.add("sequences", given={"num_return_sequences": 4}, shows=stops_at_different_lengths)
    cases.add("max-length", {"max_length": 13}, GREEDY)
    cases.add("decoder-start", {"decoder_start_token_id": BOS}, length(10))
    cases.add("encoder-ngrams", {"encoder_no_repeat_ngram_size": 1}, length(10), prompt=AWKWARD)
    cases.add("encoder-repetition", {"encoder_repetition_penalty": 2.5}, length(10, **GREEDY))
    cases.add("encoder-repetition-beams", {"encoder_repetition_penalty": 2.5}, length(10))
    # The source's tokens do not count as repeated, and the start token, which is EOS, does.
    cases.add("repetition", {"repetition_penalty": 1.6}, GREEDY, prompt=AWKWARD, shows=stops)
    lookup = length(48, min_new_tokens=48, prompt_lookup_num_tokens=4, no_repeat_ngram_size=0, **GREEDY)
    cases.add("lookup", given=lookup, shows=has_right_and_wrong_drafts)
    cases.add("source-at-limit", given=length(10), prompt=cases.filler(POSITIONS))
    cases.add("answer-at-limit", given=length(POSITIONS, min_new_tokens=POSITIONS, **GREEDY))
    cases.add("long-beams", given=length(140, min_new_tokens=140, num_beams=2))


def answer_scaled(folder: Path) -> Json:
    """The same weights without the logit bias, which bart-large-cnn lacks too, and with other settings."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        changes = {"scale_embedding": True, "activation_function": "gelu_new"}
        write_json(Path(copy, "config.json"), read_json(folder / "config.json") | changes)
        tensors = load_file(folder / "model.safetensors")
        del tensors["final_logits_bias"]
        weights.save(Path(copy), tensors)
        return controls.record_or_rephrase(Bart(copy), Control("bart-scaled", relative(folder), {}, length(10)))


def write_tiny() -> None:
    folder = MODELS / "tiny-bart"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    bart_checkpoints.tiny_bart(folder, families.SEED)
    cases = Cases(Bart(relative(folder)))
    add_cases(cases)
    write_lines(ANSWERS / "bart.json", [controls.record_or_rephrase(cases.reference, each) for each in cases.controls])
    write_lines(ANSWERS / "bart-scaled.json", [answer_scaled(folder)])


def write_real() -> None:
    reference = Bart(BART_LARGE_CNN)
    start = time.perf_counter()
    search = Search(reference, question(ARTICLE), {})
    print(f"{BART_LARGE_CNN} took {time.perf_counter() - start:.1f} s", flush=True)
    write_lines(ANSWERS / "bart-real.json", [controls.as_case("bart-large-cnn", BART_LARGE_CNN, search)])
