"""Checks a running `ocellus serve` with OpenAI's client. The recorded cases come on standard input."""

import json
import sys
from typing import Any, Literal

import openai
import pydantic

# Strict validation fails a response that departs from the client's own types.
CLIENT = openai.OpenAI(max_retries=0, _strict_response_validation=True)
[MODEL] = CLIENT.models.list().data
GREETING = {"model": MODEL.id, "messages": [{"role": "user", "content": "Hello"}], "max_completion_tokens": 12}
Verdict = pydantic.create_model("Verdict", colour=Literal["red", "green"], is_cat=bool)


def check_case(request: dict[str, Any], expected: dict[str, Any]) -> None:
    messages = request.pop("messages")
    arguments = {"model": MODEL.id, "messages": messages, "logprobs": True, "top_logprobs": 2, "extra_body": request}
    whole = CLIENT.chat.completions.create(**arguments)
    with CLIENT.chat.completions.stream(**arguments, stream_options={"include_usage": True}) as stream:
        pieces = [event.delta for event in stream if event.type == "content.delta"]
        streamed = stream.current_completion_snapshot
    assert len(pieces) > 2 and "".join(pieces) == expected["text"], pieces

    for completion in (whole, streamed):
        [choice] = completion.choices
        assert (choice.message.content, choice.finish_reason) == (expected["text"], expected["finish_reason"])
        assert completion.usage.prompt_tokens == len(expected["prompt_token_ids"])
        assert completion.usage.completion_tokens == len(expected["token_ids"])
        for entry, logprob in zip(choice.logprobs.content, expected["logprobs"], strict=True):
            assert abs(entry.logprob - logprob) < 0.05 and len(entry.top_logprobs) == 2, entry


def check_options() -> None:
    text = CLIENT.chat.completions.create(**GREETING, temperature=0).choices[0].message.content
    stop = text[4:8]
    [stopped] = CLIENT.chat.completions.create(**GREETING, temperature=0, stop=[stop]).choices
    assert (stopped.message.content, stopped.finish_reason) == (text[: text.index(stop)], "stop")

    sampled = {**GREETING, "n": 3, "seed": 1, "temperature": 1.0}
    texts = ["", "", ""]
    for chunk in CLIENT.chat.completions.create(**sampled, stream=True):
        for choice in chunk.choices:
            texts[choice.index] += choice.delta.content or ""
    assert texts == [choice.message.content for choice in CLIENT.chat.completions.create(**sampled).choices]
    assert len(set(texts)) == 3, texts

    roomy = {**GREETING, "max_completion_tokens": 200}
    parsed = CLIENT.chat.completions.parse(**roomy, temperature=0, response_format=Verdict)
    assert isinstance(parsed.choices[0].message.parsed, Verdict)
    assert CLIENT.models.retrieve(MODEL.id) == MODEL


def refusal(client: openai.OpenAI, **fields: object) -> tuple[type, str | None, str | None]:
    try:
        client.chat.completions.create(**{**GREETING, **fields})
    except openai.APIStatusError as error:
        return type(error), error.code, error.param
    raise AssertionError(f"{fields} was answered")


def check_errors() -> None:
    assert refusal(CLIENT, top_p=2, stream=True) == (openai.BadRequestError, "invalid_option", "top_p")
    assert refusal(CLIENT, model="other") == (openai.NotFoundError, "model_not_found", "model")
    assert refusal(CLIENT.with_options(api_key="wrong")) == (openai.AuthenticationError, "invalid_api_key", None)


def main() -> None:
    cases = json.load(sys.stdin)
    for case in cases:
        check_case(case["request"], case["expected"])
    check_options()
    check_errors()
    print(f"checked {len(cases)} cases")


if __name__ == "__main__":
    main()
