"""Write the tiny checkpoints that mlx-lm and mlx-vlm convert, and the answers of transformers on their weights.

pip install -r tests/reference/requirements-mlx.txt
python tests/reference/generate_mlx.py
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

import controls
import florence_checkpoints
import mlx_layouts
import weights
import wide_checkpoints
from adapters import LONG, Adapter, lora
from answers import Reference
from cases import CAT, HALVES, PORTRAIT
from control_cases import Control, length
from encoder_decoders import MicrosoftFlorence2
from families import SEED
from family_cases import AWKWARD, NO_SAMPLING, varies
from family_references import FamilyReference, Mistral3, Qwen2VL
from files import ANSWERS, MODELS, Json, relative, write_lines
from gemma_reference import Gemma4
from messages import sound
from phi3v_reference import Phi3V
from sounds import MEDIUM
from weights import Seed, Tensors

CONVERTER = Path(__file__).with_name("mlx_conversion.py")
# The relative error of a dequantised tensor. One with its axes in the wrong order is off by about 1.4.
MAX_ERROR = 0.15

# The requests to a checkpoint, by name: the fields of each `Control`.
Requests = dict[str, Json]
TEXT: Requests = {"text": {"prompt": AWKWARD}}
BEAMS: Json = {"given": length(12, num_beams=3, num_return_sequences=2, **NO_SAMPLING)}
LANGUAGE: Requests = TEXT | {"long-prompt": {"prompt": LONG + 5 * LONG.format(7)}, "beams": BEAMS}
IMAGES: Requests = TEXT | {"image": {"media": (PORTRAIT,)}, "two-images": {"media": (CAT, HALVES)}}
AUDIO: Requests = {"audio": {"media": (sound(MEDIUM),)}, "image-beams": BEAMS | {"media": (HALVES,)}}
TASKS: Requests = {
    "free-text": {"prompt": AWKWARD, "media": (CAT,)},
    "greedy": {"media": (PORTRAIT,), "given": length(12, num_beams=1, early_stopping=False)},
    "grounding": {"prompt": "<CAPTION_TO_PHRASE_GROUNDING>{} cats", "media": (HALVES,)},
}


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def record(reference: Reference, requests: Requests) -> list[Json]:
    family = reference.name.rpartition("/tiny-")[2]
    usual: Json = {"given": length(12, **NO_SAMPLING), "shows": varies}
    cases = [Control(f"{family}-{name}", reference.name, {}, **usual | fields) for name, fields in requests.items()]
    return [controls.record_or_rephrase(reference, case) for case in cases]


def convert(source: Path, name: str, bits: int, recipe: str = "default", group_size: int = 64) -> Path:
    target = MODELS / f"tiny-mlx-{name}-q{bits}"
    shutil.rmtree(target, ignore_errors=True)
    subprocess.run([sys.executable, CONVERTER, source, target, str(bits), str(group_size), recipe], check=True)
    return target


def replace_weights(source: Path, tensors: Tensors) -> None:
    """Check that the tensors are those of `source` but for rounding, and put them in their place."""
    stored = load_file(source / "model.safetensors")
    for name, tensor in tensors.items():
        original = stored[name].float()
        if tensor.shape != original.shape or (tensor - original).norm() > MAX_ERROR * original.norm():
            raise ValueError(f"{name} did not come back from MLX's layout")
    weights.save(source, tensors)


@dataclass(frozen=True)
class Conversion:
    name: str
    write: Callable[[Path, Seed], None]
    reference: type[Reference]
    requests: Requests
    bits: int
    recipe: str = "default"
    group_size: int = 64
    # Whether the unquantised checkpoint is a fixture too.
    keeps_source: bool = False
    adapters: Sequence[Adapter] = ()

    def answers(self, scratch: Path) -> list[Json]:
        """The reference has the publisher's config and processor, so what the converter rewrites must mean the same."""
        source = fresh(scratch / self.name)
        self.write(source, SEED)
        answers = []
        if self.keeps_source:
            kept = fresh(MODELS / f"tiny-wide-{self.name}")
            shutil.copytree(source, kept, dirs_exist_ok=True)
            answers += record(self.reference(relative(kept)), self.requests)

        target = convert(source, self.name, self.bits, self.recipe, self.group_size)
        replace_weights(source, mlx_layouts.as_published(target))
        reference = self.reference(str(source))
        reference.name = relative(target)
        answers += record(reference, self.requests)
        return answers + [case for adapter in self.adapters for case in adapter.answers(reference)]


CONVERSIONS = [
    Conversion(
        "llama",
        wide_checkpoints.llama,
        FamilyReference,
        LANGUAGE,
        bits=4,
        keeps_source=True,
        adapters=[Adapter("wide-llama-all-linear", lora(3, 5, "all-linear"), dtype=torch.bfloat16)],
    ),
    Conversion("llama-mixed", wide_checkpoints.llama_f16, FamilyReference, LANGUAGE, 8, "overrides", group_size=32),
    Conversion(
        "smolvlm",
        wide_checkpoints.smolvlm,
        Reference,
        IMAGES,
        bits=4,
        recipe="towers",
        keeps_source=True,
        adapters=[Adapter("wide-smolvlm-all-linear", lora(2, 3, "all-linear"), [PORTRAIT], torch.bfloat16)],
    ),
    Conversion("qwen2-vl", wide_checkpoints.qwen2_vl, Qwen2VL, IMAGES, 8, "towers"),
    Conversion("gemma4", wide_checkpoints.gemma4, Gemma4, IMAGES | AUDIO, 4, "towers-at-8"),
    Conversion("mistral3", wide_checkpoints.mistral3, Mistral3, IMAGES, 8),
    Conversion("phi3-v", wide_checkpoints.phi3_v, Phi3V, IMAGES, 8, "towers"),
]


def florence2(scratch: Path) -> list[Json]:
    """mlx-vlm drops the logit bias, and stores the embedding again as a head. transformers runs the twin."""
    source, twin = fresh(scratch / "florence2"), fresh(scratch / "florence2-twin")
    wide_checkpoints.florence2(source, twin, SEED)
    target = convert(source, "florence2", 4, "towers", group_size=32)
    tensors = mlx_layouts.as_published(target)
    embedding = tensors[florence_checkpoints.microsoft_name(florence_checkpoints.EMBEDDING)]
    if not tensors.pop("language_model.lm_head.weight").equal(embedding):
        raise ValueError("the head is not the embedding")
    replace_weights(source, tensors)
    weights.save(source, {florence_checkpoints.LOGIT_BIAS: torch.zeros(1, len(embedding))})

    stored = load_file(twin / "model.safetensors")
    tensors["image_projection"] = tensors["image_projection"].T.contiguous()
    further_rows = stored[florence_checkpoints.EMBEDDING][len(embedding) :]
    twins = {name: tensors[florence_checkpoints.microsoft_name(name)] for name in stored}
    replace_weights(twin, twins | {florence_checkpoints.EMBEDDING: torch.cat([embedding, further_rows])})
    reference = MicrosoftFlorence2(str(source), str(twin))
    reference.name = relative(target)
    return record(reference, TASKS)


def write_phi4mm(scratch: Path) -> None:
    """It has no answers: mlx-vlm drops the separators of image rows, and sums both adapters into the decoder."""
    source = fresh(scratch / "phi4mm")
    wide_checkpoints.phi4mm(source, SEED)
    convert(source, "phi4mm", 4)


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call, unused-ignore]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        answers = [case for conversion in CONVERSIONS for case in conversion.answers(scratch)] + florence2(scratch)
        write_phi4mm(scratch)
    write_lines(ANSWERS / "mlx.json", [case for case in answers if "adapter" not in case["options"]])
    write_lines(ANSWERS / "mlx-adapters.json", [case for case in answers if "adapter" in case["options"]])


if __name__ == "__main__":
    main()
