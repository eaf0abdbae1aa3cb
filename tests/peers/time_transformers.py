"""Time transformers on the CPU for `cargo xtask bench`, and print one JSON object.

Text is in tokens a second and a tile in milliseconds. Each piece of work runs once to warm up and once for the figure.
"""

import argparse
import json
import re
from collections.abc import Callable
from functools import cache, partial
from time import perf_counter
from typing import Any

import torch
import transformers


@cache
def load(loader: Any, model: str, dtype: str) -> Any:
    loaded = loader.from_pretrained(model, dtype=getattr(torch, dtype), attn_implementation="sdpa")
    # Weights of the stored type stay mapped from the file, where they need not be aligned for vector loads.
    for parameter in loaded.parameters():
        parameter.data = parameter.data.clone()
    return loaded


def step(model: Any, tokens: torch.Tensor, past: Any = None) -> tuple[torch.Tensor, Any]:
    """Return the greedy next token and the cache. generate() makes the same call, with bookkeeping around it."""
    output = model(input_ids=tokens, cache=past, use_cache=True, logits_to_keep=1)
    return output.logits.argmax(-1), output.cache


def prompt(model: Any, length: int) -> torch.Tensor:
    return torch.randint(model.config.vocab_size, (1, length))


def prefill(model: Any, length: int) -> float:
    tokens = prompt(model, length)
    start = perf_counter()
    step(model, tokens)
    return length / (perf_counter() - start)


def decode(model: Any, after: int, steps: int) -> float:
    token, past = step(model, prompt(model, after))
    start = perf_counter()
    for _ in range(steps):
        token, past = step(model, token, past)
    return steps / (perf_counter() - start)


def tile(model: Any) -> float:
    side = model.config.vision_config.image_size
    pixels = torch.empty(1, 3, side, side, dtype=model.dtype).uniform_(-1, 1)
    start = perf_counter()
    model.model.connector(model.model.vision_model(pixel_values=pixels).last_hidden_state)
    return (perf_counter() - start) * 1000


def measurement(work: str, dtype: str, text_model: str, vision_model: str) -> Callable[[], float]:
    kind, *lengths = work.split(":")
    if kind == "tile":
        return partial(tile, load(transformers.AutoModelForImageTextToText, vision_model, dtype))
    model = load(transformers.AutoModelForCausalLM, text_model, dtype)
    if kind == "prefill":
        return partial(prefill, model, int(lengths[0]))
    return partial(decode, model, int(lengths[0]), int(lengths[1]))


def piece_of_work(text: str) -> str:
    if not re.fullmatch(r"tile|prefill:[1-9]\d*|decode(:[1-9]\d*){2}", text):
        raise argparse.ArgumentTypeError(f"{text} is not tile, prefill:TOKENS or decode:AFTER:TOKENS")
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="+", type=piece_of_work, help="tile, prefill:TOKENS or decode:AFTER:TOKENS")
    parser.add_argument("--text-model", required=True, help="a hub id or a folder")
    parser.add_argument("--vision-model", required=True, help="the same for a model of SmolVLM's family")
    parser.add_argument("--threads", required=True, type=int)
    parser.add_argument("--dtypes", required=True, nargs="+", choices=["float32", "bfloat16"])
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    figures: dict[str, dict[str, float]] = {dtype: {} for dtype in args.dtypes}
    for dtype in args.dtypes:
        for work in args.work:
            measure = measurement(work, dtype, args.text_model, args.vision_model)
            with torch.inference_mode():
                measure()
                figures[dtype][work] = measure()
        load.cache_clear()
    versions = f"transformers {transformers.__version__} with torch {torch.__version__}"
    print(json.dumps({"versions": versions, "figures": figures}))


if __name__ == "__main__":
    main()
