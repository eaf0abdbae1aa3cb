"""Write adapters for the tiny checkpoints with peft, and what peft makes of them."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
from safetensors.torch import load_file, save_file

import controls
import weights
from answers import Reference
from cases import COLOURS, HALVES, PORTRAIT
from control_cases import Control, length
from family_cases import NO_SAMPLING, varies
from family_references import FamilyReference, Phi, Qwen2VL
from files import ANSWERS, MODELS, Json, read_json, relative, write_json, write_lines
from searches import Search

FOLDER = MODELS / "adapters"
CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
# An adapter changes every answer, and yet the base weights still count for more.
GAIN = 0.3
# Long enough that the prompt is multiplied as a matrix.
LONG = f"{COLOURS} " + "A ship went by the lighthouse. " * 6

# ms-swift names its targets by a pattern. That for the tower looks ahead, to leave the projector out.
SWIFT_DECODER = r"model\.language_model(?=\.).*\.(q_proj|k_proj|v_proj|o_proj|gate_proj|up_proj|down_proj)"
SWIFT_TOWER = r"(?!(model.visual.merger))model\.visual(?=\.).*\.(qkv|attn.proj|fc1|fc2)"
SWIFT_PROJECTOR = r"model\.visual\.merger(?=\.).*\.(mlp.0|mlp.2)"
SWIFT_SETTINGS: Json = {"lora_dropout": 0.05, "modules_to_save": []}
SWIFT_EXTRAS: Json = {"lora_dtype": None, "lorap_lr_ratio": None, "lorap_emb_lr": 1e-06}
# Qwen2-VL's modules since transformers 4.52, and before.
OLD_PREFIXES = {"model.language_model": "model", "model.visual": "visual"}


def lora(rank: int, alpha: float, targets: str | list[str], **others: object) -> Any:
    settings: Json = {"task_type": "CAUSAL_LM", "r": rank, "lora_alpha": alpha, "target_modules": targets} | others
    return peft.LoraConfig(**settings)


@dataclass(frozen=True)
class Adapter:
    name: str
    config: Any
    # Without any, only text is asked.
    pictures: Sequence[str] = ()
    dtype: torch.dtype = torch.float32

    @property
    def folder(self) -> Path:
        return FOLDER / self.name

    def write(self, reference: Reference) -> None:
        """peft starts one factor at zero, so every parameter is drawn anew. The model is left as it was."""
        torch.manual_seed(0)
        model = peft.get_peft_model(reference.model, self.config)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                parameter.normal_(std=(GAIN if "lora_B" in name else 1) / math.sqrt(parameter.shape[-1]))
                parameter.data = parameter.data.to(self.dtype)
        shutil.rmtree(self.folder, ignore_errors=True)
        model.save_pretrained(str(self.folder), save_embedding_layers=False)
        model.unload()

        (self.folder / "README.md").unlink()
        config = read_json(self.folder / CONFIG) | {"base_model_name_or_path": reference.name}
        # peft writes its sets in any order.
        sets = {key: sorted(value) for key, value in config.items() if isinstance(value, list)}
        write_json(self.folder / CONFIG, config | sets)
        if config.get("modules_to_save") == []:
            write_json(self.folder / "additional_config.json", SWIFT_EXTRAS)

    def controls(self, model: str) -> list[Control]:
        def control(name: str, **fields: Any) -> Control:
            return Control(f"{self.name}-{name}", model, {}, length(12, **NO_SAMPLING), shows=varies, **fields)

        images = [control("images", media=tuple(self.pictures))] if self.pictures else []
        return [control("text", prompt=LONG), *images]

    def answers(self, reference: Reference) -> list[Json]:
        """Write the adapter, load it as a user would, and check that each answer is another without it."""
        self.write(reference)
        model = peft.PeftModel.from_pretrained(reference.model, self.folder).eval()
        cases = [controls.record_or_rephrase(reference, control) for control in self.controls(reference.name)]
        model.unload()
        for case in cases:
            if Search(reference, case["messages"], case["options"]).found[0].token_ids == case["expected"]["token_ids"]:
                raise ValueError(f"{case['name']} is the same without its adapter")
        return [given(case, self.folder) for case in cases]


def given(case: Json, folder: Path) -> Json:
    return case | {"options": case["options"] | {"adapter": relative(folder)}}


def with_old_prefixes(adapter: Adapter, cases: list[Json]) -> list[Json]:
    """A copy of a Qwen2-VL adapter as it was saved under older releases of transformers, and the same answers."""
    folder = FOLDER / f"{adapter.name}-old"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(adapter.folder, folder)
    config = read_json(folder / CONFIG)
    for new, old in OLD_PREFIXES.items():
        config["target_modules"] = config["target_modules"].replace(new.replace(".", r"\."), old).replace(new, old)
    write_json(folder / CONFIG, config)
    prefixes = {f"base_model.model.{new}.": f"base_model.model.{old}." for new, old in OLD_PREFIXES.items()}
    save_file(weights.renamed(load_file(adapter.folder / WEIGHTS), prefixes), folder / WEIGHTS, {"format": "pt"})
    return [given(case, folder) | {"name": case["name"].replace(adapter.name, folder.name)} for case in cases]


def tiny(name: str, reference: type[Reference] = FamilyReference) -> Reference:
    return reference(relative(MODELS / f"tiny-{name}"))


def write_refused() -> None:
    refused = {
        "dora": lora(2, 4, ["q_proj"], use_dora=True),
        "modules-to-save": lora(2, 4, ["q_proj"], modules_to_save=["model.norm"]),
        "embeddings": lora(2, 4, ["q_proj", "embed_tokens"]),
        "ia3": peft.IA3Config(target_modules=["k_proj", "down_proj"], feedforward_modules=["down_proj"]),
        "loha": peft.LoHaConfig(r=2, target_modules=["q_proj"]),
    }
    for name, config in refused.items():
        Adapter(f"llama-{name}", config).write(tiny("llama"))


def write_all() -> None:
    # The first pattern that fits the end of a module's path is taken, and alpha is matched apart from the rank.
    patterns: Json = {
        "rank_pattern": {"layers.1.self_attn.v_proj": 7, "v_proj": 2},
        "alpha_pattern": {r"layers\.[02]\..*q_proj": 1.5, "^model.layers.2.self_attn.v_proj": 5},
    }
    answers = Adapter("llama-all-linear", lora(5, 8, "all-linear")).answers(tiny("llama"))
    partial = lora(4, 3, ["q_proj", "v_proj"], use_rslora=True, **patterns)
    answers += Adapter("qwen2-patterns", partial, dtype=torch.bfloat16).answers(tiny("qwen2"))
    fused = lora(3, 6, ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"])
    answers += Adapter("phi3-fused", fused, dtype=torch.float16).answers(tiny("phi3", Phi))
    answers += Adapter("smolvlm-all-linear", lora(2, 3, "all-linear"), [PORTRAIT]).answers(tiny("smolvlm", Reference))

    targets = {"swift": [SWIFT_DECODER], "swift-towers": [SWIFT_DECODER, SWIFT_TOWER, SWIFT_PROJECTOR]}
    for name, parts in targets.items():
        config = lora(2, 4, f"^({'|'.join(parts)})$", **SWIFT_SETTINGS)
        adapter = Adapter(f"qwen2-vl-{name}", config, [PORTRAIT, HALVES], torch.bfloat16)
        cases = adapter.answers(tiny("qwen2-vl", Qwen2VL))
        answers += cases + with_old_prefixes(adapter, cases)
    write_lines(ANSWERS / "adapters.json", answers)
    write_refused()
