"""What transformers' own list of logits processors makes of recorded logits."""

import math
from typing import Any

import torch

from answers import NOISE, Reference
from cases import TINY_LLAMA
from files import ANSWERS, Json, write_logits_cases
from penalties import openai_penalties
from rule_cases import EOS, LOGITS, RULES, Rule


def processors_for(model: Any, options: Json, prompt: torch.Tensor) -> list[Any]:
    """The steps of `generate` that lead from options to processors."""
    length = prompt.shape[1]
    with openai_penalties(model, options, length) as rest:
        config, unused = model._prepare_generation_config(None, **rest)
        if unused:
            raise ValueError(f"transformers has no {unused}")
        model._prepare_special_tokens(config, True, device="cpu")
        defaults = ("max_length" not in options, "min_length" not in options)
        config = model._prepare_generated_length(config, *defaults, "input_ids", length, prompt)
        return list(model._get_logits_processor(config, length, prompt, device="cpu"))


def record(model: Any, rule: Rule) -> Json:
    options = {"eos_token_id": [EOS], "do_sample": False} | rule.options
    processors = processors_for(model, options, torch.tensor([rule.prompt]))
    history = torch.tensor([[*rule.prompt, *rule.generated]])
    logits = torch.tensor([LOGITS])

    def apply(steps: list[Any], scores: torch.Tensor) -> torch.Tensor:
        for step in steps:
            scores = step(history, scores)
        return scores

    scores = apply(processors, logits)
    if scores.equal(logits) != (rule.effect == "none"):
        raise ValueError(f"{rule.name} does not have the effect {rule.effect!r}")
    if rule.effect == "ordered" and scores.allclose(apply(processors[::-1], logits), atol=0.01):
        raise ValueError(f"the order does not matter in {rule.name}")
    for _ in range(8):
        if not apply(processors, logits + NOISE * torch.randn_like(logits)).isinf().equal(scores.isinf()):
            raise ValueError(f"{rule.name} cuts off at a near-tie")
    rounded = [None if score == -math.inf else round(score, 6) for score in scores[0].tolist()]
    return {
        "name": rule.name,
        "options": options,
        "prompt": rule.prompt,
        "generated": rule.generated,
        "scores": rounded,
    }


def write_all() -> None:
    if len(set(LOGITS)) < len(LOGITS):
        raise ValueError("two logits tie")
    torch.manual_seed(0)
    model = Reference(TINY_LLAMA).model
    write_logits_cases(ANSWERS / "rules.json", LOGITS, [record(model, rule) for rule in RULES])
