"""Conversations whose prompts share a beginning, each answered afresh."""

from answers import Reference
from cases import BRIEF, CAT, NOISE_PICTURE, PORTRAIT, QUESTION, STORY, TINY_LLAMA, TINY_SMOLVLM
from files import ANSWERS, Json, write_lines
from messages import picture, turn
from searches import Search


class Recorder:
    def __init__(self, model: str, options: Json) -> None:
        self.reference = Reference(model)
        self.model, self.options = model, options
        self.cases: dict[str, Json] = {}

    def ask(self, name: str, messages: list[Json]) -> list[Json]:
        """Record a case, and return its messages followed by the answer."""
        search = Search(self.reference, messages, self.options)
        search.check_fair()
        request = {"name": name, "model": self.model, "messages": messages, "options": self.options}
        self.cases[name] = request | {"expected": search.expected()}
        return [*messages, turn("assistant", search.found[0].text)]

    def vary(self, name: str, original: str, index: int, message: Json, *, same_ids: bool) -> None:
        """Record a case again with one message replaced, which must change the answer."""
        messages = list(self.cases[original]["messages"])
        messages[index] = message
        self.ask(name, messages)
        new, old = self.cases[name]["expected"], self.cases[original]["expected"]
        if new["token_ids"] == old["token_ids"] or (new["prompt_token_ids"] == old["prompt_token_ids"]) != same_ids:
            raise ValueError(f"{name} does not differ from {original} as it should")


def with_pictures() -> list[Json]:
    """Unsplit pictures all cost the same tokens, so that swapping one leaves the prompt's ids alone."""

    def comparison(last: str) -> Json:
        return turn("user", "Take this one", picture(PORTRAIT), " and this one.", picture(last))

    recorder = Recorder(TINY_SMOLVLM, {"max_new_tokens": 12, "image_splitting": False})
    first = recorder.ask("first", [turn("user", picture(CAT), QUESTION)])
    second = recorder.ask("follow-up", [*first, turn("user", "Name three colours in it.")])
    recorder.ask("follow-up-with-image", [*second, comparison(NOISE_PICTURE)])
    recorder.vary("other-picture", "follow-up", 0, turn("user", picture(PORTRAIT), QUESTION), same_ids=True)
    recorder.vary("other-second-picture", "follow-up-with-image", -1, comparison(CAT), same_ids=True)
    shown = turn("assistant", "Here is one:", picture(CAT), " It has green eyes.")
    recorder.ask("image-in-assistant-turn", [turn("user", "Show me a cat."), shown, turn("user", QUESTION)])
    return list(recorder.cases.values())


def text_only() -> list[Json]:
    recorder = Recorder(TINY_LLAMA, {"max_new_tokens": 12})
    first = recorder.ask("text-first", [turn("system", BRIEF), turn("user", STORY)])
    recorder.ask("text-follow-up", [*first, turn("user", "Who counted the ships?")])
    edited = turn("user", STORY.replace("a story", "something long and true"))
    recorder.vary("text-edited", "text-follow-up", 1, edited, same_ids=False)
    return list(recorder.cases.values())


def write_all() -> None:
    write_lines(ANSWERS / "conversations.json", with_pictures() + text_only())
