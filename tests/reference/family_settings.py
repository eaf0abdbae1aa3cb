"""What the tiny Qwen, Mistral and Phi checkpoints have in common."""

from files import Json

# The epsilon is large enough that a wrong one shows.
DECODER: Json = {
    "attention_dropout": 0.0,
    "hidden_act": "silu",
    "max_position_embeddings": 1024,
    "num_hidden_layers": 2,
    "rms_norm_eps": 0.003,
    "use_cache": True,
}
BFLOAT16: Json = {"torch_dtype": "bfloat16"}

# Neither is a processor's default, so that both must be read.
PIXEL_STATISTICS: Json = {"image_mean": [0.5, 0.44, 0.39], "image_std": [0.24, 0.27, 0.3]}
