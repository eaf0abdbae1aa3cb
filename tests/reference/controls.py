"""Answers under generation controls, each on a prompt where its controls matter."""

from collections.abc import Iterator

from answers import MAX_PROMPTS, Reference, UnfitAnswerError
from control_cases import Control
from files import ANSWERS, Json, write_lines
from messages import question
from searches import Found, Search

# Every token's own logprob is recorded, but the best five only this far, to keep the file small.
TOP_STEPS = 8


def rivals(control: Control) -> Iterator[tuple[str, Json]]:
    """The options with which the answer must be another, and how each set differs from the case's."""
    options = control.given | control.tested
    for name in control.tested:
        dropped = {name, "num_return_sequences"} if name == "num_beams" else {name}
        yield f"no {name}", {key: value for key, value in options.items() if key not in dropped}
    for change in control.unlike:
        yield str(change), options | change


def describe(search: Search, found: Found) -> Json:
    chosen = search.logprobs(found)[range(len(found.token_ids)), found.token_ids]
    return found.as_json() | {"logprobs": [round(logprob, 5) for logprob in chosen.tolist()]}


def record(reference: Reference, control: Control, prompt: str) -> Json:
    messages = question(prompt, control.media, control.system)
    search = Search(reference, messages, control.given | control.tested)
    if not control.shows(search.found):
        raise UnfitAnswerError(f"it fails {control.shows.__name__}: {search.found}")
    fed = len(search.prompt_ids) + len(search.found[0].token_ids) - 1
    if control.crosses and not len(search.prompt_ids) <= control.crosses < fed:
        raise UnfitAnswerError(f"it does not cross {control.crosses} tokens")
    for change, options in rivals(control):
        other = Search(reference, messages, options).found
        if other == search.found[: len(other)]:
            raise UnfitAnswerError(f"it is the same with {change}: {other}")
    return as_case(control.name, control.model, search)


def as_case(name: str, model: str, search: Search) -> Json:
    search.check_fair()
    expected = search.expected(TOP_STEPS) | describe(search, search.found[0])
    if len(search.found) > 1:
        scored = zip(search.found, search.scores, strict=True)
        expected["sequences"] = [describe(search, found) | {"score": round(score, 5)} for found, score in scored]
    request = {"name": name, "model": model, "messages": search.messages, "options": search.options}
    return request | {"expected": expected}


def record_or_rephrase(reference: Reference, control: Control) -> Json:
    """Take the first number in the prompt with which the answer is fit."""
    for prompt in dict.fromkeys(control.prompt.format(number) for number in range(2, MAX_PROMPTS)):
        try:
            return record(reference, control, prompt)
        except UnfitAnswerError as error:
            reason = error
    raise UnfitAnswerError(f"no prompt suits {control.name}; with the last, {reason}")


def write(file: str, controls: list[Control]) -> None:
    references = {model: Reference(model) for model in {control.model for control in controls}}
    write_lines(ANSWERS / file, [record_or_rephrase(references[control.model], control) for control in controls])
