"""Answers for single stages, which show where a wrong answer went wrong."""

import numpy as np
import torch
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper
from transformers.models.idefics3.configuration_idefics3 import Idefics3VisionConfig
from transformers.models.idefics3.modeling_idefics3 import Idefics3VisionEmbeddings

from answers import Reference
from cases import Case
from files import ANSWERS, Json, compact, write_logits_cases, write_text

# Temperature, top-k (0 is off) and top-p.
SAMPLING = [
    (1.0, 0, 1.0),
    (0.5, 0, 1.0),
    (1.7, 0, 1.0),
    (1.0, 1, 1.0),
    (1.0, 5, 1.0),
    (1.0, 100, 1.0),
    (1.0, 0, 0.9),
    (1.0, 0, 0.01),
    (2.0, 0, 0.6),
    (0.7, 10, 0.8),
    (1.5, 7, 0.75),
]


def tower_case(model: str, path: str, rows: torch.Tensor, kind: str = "image") -> Json:
    return {"model": model, kind: path, "features": [[round(value, 6) for value in row] for row in rows.tolist()]}


def write_tower(model: str, image: str) -> None:
    """The connector's output for one unsplit image, a row for each image token."""
    reference = Reference(model)
    inputs = reference.inputs(Case("tower", model, "", images=(image,), no_image_splitting=True))
    output = reference.model.get_image_features(inputs["pixel_values"], inputs["pixel_attention_mask"])
    write_text(ANSWERS / "tower.json", compact(tower_case(model, image, output.pooler_output[0])))


def write_sampling() -> None:
    """The distribution that `generate` draws from, with the warpers in its order."""
    logits = np.random.default_rng(0).normal(scale=2.0, size=41).round(3).tolist()
    cases = []
    for temperature, top_k, top_p in SAMPLING:
        warpers = [
            TemperatureLogitsWarper(temperature),
            TopKLogitsWarper(top_k or len(logits)),
            TopPLogitsWarper(top_p),
        ]
        scores = torch.tensor([logits], dtype=torch.float64)
        for warper in warpers:
            scores = warper(torch.zeros(1, 0, dtype=torch.long), scores)
        probabilities = [float(f"{value:.8g}") for value in scores.softmax(-1)[0].tolist()]
        cases.append({"temperature": temperature, "top_k": top_k, "top_p": top_p, "probabilities": probabilities})
    write_logits_cases(ANSWERS / "sampling.json", logits, cases)


def position_buckets(side: int) -> list[int]:
    """The position id along one axis that idefics3 gives each patch of a full tile. Rounding makes some repeat."""
    config = Idefics3VisionConfig(hidden_size=1, num_attention_heads=1, image_size=side, patch_size=1)
    embeddings = Idefics3VisionEmbeddings(config)
    looked_up: list[torch.Tensor] = []
    embeddings.position_embedding.register_forward_pre_hook(lambda _, arguments: looked_up.append(arguments[0]))
    embeddings(torch.zeros(1, 3, side, side), torch.ones(1, side, side, dtype=torch.bool))
    return [int(index) for index in looked_up[0][0, :side]]


def write_position_buckets() -> None:
    rows = ",\n".join(f'"{side}":{compact(position_buckets(side))}' for side in range(2, 65))
    write_text(ANSWERS / "position-buckets.json", f"{{\n{rows}\n}}")
