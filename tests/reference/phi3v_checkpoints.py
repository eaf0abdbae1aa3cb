"""The tiny Phi-3-vision checkpoints, in the layout that the hub publishes."""

from pathlib import Path

from transformers import CLIPVisionConfig, CLIPVisionModel, Phi3ForCausalLM

import templates
import vocabularies
import weights
from family_settings import PIXEL_STATISTICS
from files import Json, read_json, write_json
from phi3v_reference import EMBEDDER, TOWER, decoder_config
from phi_checkpoints import TEXT_END, write_configs
from phi_multimodal_weights import random_tensors, shapes_of
from weights import Seed

# The length past which the long factors take over.
SWITCH = 96

TOKENIZER: Json = {
    "tokenizer_class": "LlamaTokenizer",
    "processor_class": "Phi3VProcessor",
    "add_bos_token": True,
    "add_eos_token": False,
    "legacy": False,
    "bos_token": "<s>",
    "unk_token": "<unk>",
    "chat_template": templates.framed("<|{}|>\n", "<|end|>\n"),
}
CONFIG: Json = {
    "architectures": ["Phi3VForCausalLM"],
    "model_type": "phi3_v",
    "eos_token_id": 2,
    "hidden_size": 36,
    "intermediate_size": 54,
    "num_attention_heads": 3,
    "num_key_value_heads": 3,
    "original_max_position_embeddings": SWITCH,
    "rope_scaling": {
        "type": "su",
        "short_factor": [1.08, 1.2, 1.45, 1.9, 2.6, 3.1],
        "long_factor": [1.03, 1.7, 4.8, 9.1, 17.5, 24.0],
    },
    "rope_theta": 500.0,
    "sliding_window": 262144,
    "tie_word_embeddings": False,
    "embd_layer": {
        "embedding_cls": "image",
        "hd_transform_order": "sub_glb",
        "projection_cls": "mlp",
        "use_hd_transform": True,
        "with_learnable_separator": True,
    },
}


def write(folder: Path, seed: Seed, tower: Json, num_crops: int, extra: Json) -> None:
    """Only the assistant's token strips the newline after it, and the config's EOS is not the one that ends a turn."""
    tokenizer = vocabularies.legacy_sentencepiece_style([TEXT_END, "<|system|>", "<|end|>", "<|user|>"])
    tokenizer.add_special_tokens(vocabularies.special(["<|assistant|>", "<|image|>"], rstrip=True))
    width, tokens_a_crop = tower["hidden_size"], (tower["image_size"] // tower["patch_size"] // 2) ** 2
    img_processor = {
        "image_dim_out": width,
        "model_name": "openai/clip-vit-large-patch14-336",
        "name": "clip_vision_model",
        "num_img_tokens": tokens_a_crop,
    }
    write_configs(folder, tokenizer, TOKENIZER, CONFIG | {"img_processor": img_processor} | extra)
    processor = {"image_processor_type": "Phi3VImageProcessor", "processor_class": "Phi3VProcessor"}
    crops = {"do_convert_rgb": True, "num_crops": num_crops, "num_img_tokens": tokens_a_crop}
    write_json(folder / "preprocessor_config.json", processor | crops | PIXEL_STATISTICS)
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": tokenizer.token_to_id(TEXT_END)}
    write_json(folder / "generation_config.json", ids)

    hidden = CONFIG["hidden_size"]
    shapes = {
        **shapes_of(Phi3ForCausalLM, decoder_config(read_json(folder / "config.json"))),
        **shapes_of(CLIPVisionModel, CLIPVisionConfig(**tower), TOWER),
        EMBEDDER + "glb_GN": (1, 1, 4 * width),
        EMBEDDER + "sub_GN": (1, 1, 1, 4 * width),
        EMBEDDER + "img_projection.0.weight": (hidden, 4 * width),
        EMBEDDER + "img_projection.0.bias": (hidden,),
        EMBEDDER + "img_projection.2.weight": (hidden, hidden),
        EMBEDDER + "img_projection.2.bias": (hidden,),
    }
    tensors = random_tensors(shapes, seed)
    weights.discourage(tensors, vocabularies.byte_ids(tokenizer))
    weights.save(folder, tensors)


def tiny_phi3_v(folder: Path, seed: Seed) -> None:
    """As published: only the shapes tell the tower's sizes."""
    sizes = {"hidden_size": 128, "intermediate_size": 22, "num_hidden_layers": 2, "num_attention_heads": 2}
    write(folder, seed, sizes | {"patch_size": 5, "image_size": 30}, 4, {})


def tiny_phi3_v_configured(folder: Path, seed: Seed) -> None:
    """With a `vision_config`, whose heads and epsilon no shape could tell."""
    tower = {
        "model_type": "clip_vision_model",
        "hidden_size": 24,
        "intermediate_size": 34,
        "num_hidden_layers": 3,
        "num_attention_heads": 3,
        "patch_size": 7,
        "image_size": 28,
        "hidden_act": "quick_gelu",
        "layer_norm_eps": 0.004,
    }
    write(folder, seed, tower, 16, {"vision_config": tower})
