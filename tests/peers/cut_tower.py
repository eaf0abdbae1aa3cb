"""Copy SmolVLM with only the first layers of its tower. The copy answers nonsense, but is quicker to time."""

import argparse
import json
import re
import shutil
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives numpy the bfloat16 that safetensors asks for.
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file

LAYER = re.compile(r"vision_model\.encoder\.layers\.(\d+)\.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id")
    parser.add_argument("out", type=Path, help="the folder to write to")
    parser.add_argument("--layers", type=int, required=True)
    args = parser.parse_args()

    source = Path(snapshot_download(args.model, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((source / "config.json").read_bytes())
    tower = config["vision_config"]
    if not 1 <= args.layers <= tower["num_hidden_layers"]:
        parser.error(f"--layers must be from 1 to {tower['num_hidden_layers']}")
    tower["num_hidden_layers"] = args.layers

    args.out.mkdir(parents=True, exist_ok=True)
    for file in source.glob("*.json"):
        shutil.copyfile(file, args.out / file.name)
    (args.out / "config.json").write_text(json.dumps(config))
    kept = {
        name: tensor
        for name, tensor in load_file(source / "model.safetensors").items()
        if not (layer := LAYER.search(name)) or int(layer[1]) < args.layers
    }
    save_file(kept, args.out / "model.safetensors", {"format": "pt"})


if __name__ == "__main__":
    main()
