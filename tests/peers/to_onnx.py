"""Write SmolLM2's decoder or SmolVLM's tower as ONNX, for `cargo xtask bench` to give to onnxruntime-web.

The graphs use ONNX Runtime's fused operators and compute no shapes, so that every node can run on WebGPU.
The decoder takes a cache and gives the last token's logits. The tower takes one tile and includes the connector.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes  # noqa: F401  It gives numpy the bfloat16 that safetensors asks for.
import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import safe_open

Array: TypeAlias = NDArray[Any]

FUSED = "com.microsoft"
# ONNX Runtime's fastest WebGPU kernels need this many 4-bit weights to a scale.
BLOCK = 32
# MatMulNBits' accuracy_level for each kind of 4-bit product. At 4 it may round the activations to 8 bits.
ACCURACY = {"int4": 0, "int4-int8": 4}
POSITIONS = 1024


class Checkpoint:
    """A model in a folder or on the hub, with one safetensors file."""

    def __init__(self, model: str) -> None:
        def path(file: str) -> Path:
            return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))

        self.config = json.loads(path("config.json").read_bytes())
        self.file = safe_open(path("model.safetensors"), "numpy")

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.file.get_tensor(f"model.{name}"), np.float32)


class Graph:
    """Nodes and weights, each named as it is added. Its inputs and results are float32 whatever `floats` is."""

    def __init__(self, floats: str, weights: str) -> None:
        self.floats, self.weights = np.dtype(floats), weights
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> str:
        self.inputs.append(described(name, dtype, shape))
        return name

    def constant(self, values: Array) -> str:
        values = values.astype(self.floats) if values.dtype.kind == "f" else values
        self.constants.append(numpy_helper.from_array(values, f"constant{len(self.constants)}"))
        return str(self.constants[-1].name)

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def node(self, kind: str, *inputs: str, more: Sequence[str] = (), **attributes: Any) -> str:
        """Add a node and return its first output. `more` names the others."""
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name, *more], name, **attributes))
        return name

    def result(self, name: str, value: str, shape: Sequence[int]) -> None:
        self.nodes.append(helper.make_node("Cast", [value], [name], to=onnx.TensorProto.FLOAT))
        self.outputs.append(described(name, np.float32, shape))

    def rearranged(self, value: str, split: Sequence[int], order: Sequence[int], joined: Sequence[int] = ()) -> str:
        value = self.node("Transpose", self.node("Reshape", value, self.integers(*split)), perm=order)
        return self.node("Reshape", value, self.integers(*joined)) if joined else value

    def linear(self, value: str, weight: Array) -> str:
        if self.weights == "float":
            return self.node("MatMul", value, self.constant(weight.T))
        rows, columns = weight.shape
        codes, scales = (self.constant(part) for part in quantize(weight))
        settings = {"K": columns, "N": rows, "bits": 4, "block_size": BLOCK, "accuracy_level": ACCURACY[self.weights]}
        return self.fused("MatMulNBits", value, codes, scales, **settings)

    def fused(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.node(kind, *inputs, domain=FUSED, **attributes)

    def add_and_norm(self, kind: str, stream: str, change: str, *parameters: Array, epsilon: float) -> tuple[str, str]:
        """Return the sum and its norm, from one node."""
        total = f"sum{len(self.nodes)}"
        inputs = (change, stream, *map(self.constant, parameters))
        return total, self.fused(kind, *inputs, more=("", "", total), epsilon=epsilon)

    def save(self, path: Path) -> None:
        graph = helper.make_graph(self.nodes, path.stem, self.inputs, self.outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(FUSED, 1)]
        data = path.with_name(f"{path.name}.data")
        # onnx would append to an old one.
        data.unlink(missing_ok=True)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        onnx.save(model, path, save_as_external_data=True, location=data.name)


def described(name: str, dtype: Any, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def quantize(weight: Array) -> tuple[Array, Array]:
    """Return codes around 8, two to a byte, and the scale of each block."""
    blocks = weight.reshape(len(weight), -1, BLOCK)
    scales = np.take_along_axis(blocks, np.abs(blocks).argmax(-1, keepdims=True), -1) / -8
    codes = np.clip(np.rint(blocks / np.where(scales == 0, 1, scales)) + 8, 0, 15).astype(np.uint8)
    return codes[..., 0::2] | codes[..., 1::2] << 4, scales[..., 0]


def decoder(graph: Graph, checkpoint: Checkpoint, layers: int | None, miniature: bool) -> None:
    config = checkpoint.config
    if config["model_type"] != "llama" or not config["tie_word_embeddings"] or config.get("rope_scaling"):
        raise SystemExit("this script converts only SmolLM2 and SmolVLM")
    heads, cached_heads, epsilon = config["num_attention_heads"], config["num_key_value_heads"], config["rms_norm_eps"]
    width, all_layers = config["hidden_size"] // heads, config["num_hidden_layers"]
    layers = layers or all_layers
    table = checkpoint["embed_tokens.weight"]
    if miniature:
        # The head keeps its share of the work, and a size that kernels can vectorise.
        table = table[: len(table) * layers // all_layers // 64 * 64]

    angles = np.outer(np.arange(POSITIONS), config["rope_theta"] ** (-np.arange(0, width, 2) / width))
    rotary = graph.constant(np.cos(angles)), graph.constant(np.sin(angles))
    stream = graph.node("Gather", graph.constant(table), graph.input("tokens", np.int32, [1, "new"]))
    lengths = graph.input("last_position", np.int32, [1]), graph.input("length", np.int32, [])
    scale = graph.constant(checkpoint["layers.0.input_layernorm.weight"])
    normed = graph.node("SimplifiedLayerNormalization", stream, scale, epsilon=epsilon, axis=-1, stash_type=1)

    def weight(layer: int, module: str) -> Array:
        return checkpoint[f"layers.{layer}.{module}.weight"]

    def add_and_norm(stream: str, change: str, scale: Array) -> tuple[str, str]:
        return graph.add_and_norm("SkipSimplifiedLayerNormalization", stream, change, scale, epsilon=epsilon)

    for layer in range(layers):
        caches, is_last = (f"{layer}.keys", f"{layer}.values"), layer == layers - 1
        past = [graph.input(f"past.{cache}", graph.floats, [1, cached_heads, "past", width]) for cache in caches]
        present = [f"present.{cache}" for cache in caches]
        graph.outputs += [described(name, graph.floats, [1, cached_heads, "all", width]) for name in present]
        packed = graph.linear(normed, np.concatenate([weight(layer, f"self_attn.{part}_proj") for part in "qkv"]))
        settings = {"more": present, "num_heads": heads, "kv_num_heads": cached_heads, "do_rotary": 1}
        attended = graph.fused("GroupQueryAttention", packed, "", "", *past, *lengths, *rotary, **settings)
        change = graph.linear(attended, weight(layer, "self_attn.o_proj"))
        stream, normed = add_and_norm(stream, change, weight(layer, "post_attention_layernorm"))

        gate, up = (graph.linear(normed, weight(layer, f"mlp.{part}_proj")) for part in ("gate", "up"))
        gated = graph.node("Mul", graph.fused("QuickGelu", gate, alpha=1.0), up)
        next_scale = checkpoint["norm.weight"] if is_last else weight(layer + 1, "input_layernorm")
        stream, normed = add_and_norm(stream, graph.linear(gated, weight(layer, "mlp.down_proj")), next_scale)

    last = graph.node("Slice", normed, graph.integers(-1), graph.integers(POSITIONS), graph.integers(1))
    graph.result("logits", graph.linear(last, table), [1, 1, len(table)])


def attention(graph: Graph, query: str, key: str, value: str, shape: tuple[int, int, int], fused: bool) -> str:
    patches, heads, width = shape
    if fused:
        return graph.fused("MultiHeadAttention", query, key, value, num_heads=heads)
    query = graph.node("Mul", query, graph.constant(np.array(width**-0.5)))
    query, value = (graph.rearranged(part, (1, *shape), (0, 2, 1, 3)) for part in (query, value))
    scores = graph.node("MatMul", query, graph.rearranged(key, (1, *shape), (0, 2, 3, 1)))
    mixed = graph.node("MatMul", graph.node("Softmax", scores, axis=-1), value)
    return graph.rearranged(mixed, (1, heads, patches, width), (0, 2, 1, 3), (1, patches, -1))


def tower(graph: Graph, checkpoint: Checkpoint, layers: int | None, miniature: bool, fused: bool) -> None:
    config, factor = checkpoint.config["vision_config"], checkpoint.config["scale_factor"]
    patch, hidden, heads = config["patch_size"], config["hidden_size"], config["num_attention_heads"]
    side = config["image_size"] // patch // (2 if miniature else 1)
    layers, patches, epsilon = layers or config["num_hidden_layers"], side * side, config["layer_norm_eps"]

    def parameters(module: str) -> tuple[Array, Array]:
        return checkpoint[f"vision_model.{module}.weight"], checkpoint[f"vision_model.{module}.bias"]

    def affine(value: str, module: str) -> str:
        weight, bias = parameters(module)
        return graph.node("Add", graph.linear(value, weight), graph.constant(bias))

    def add_and_norm(stream: str, change: str, module: str) -> tuple[str, str]:
        return graph.add_and_norm("SkipLayerNormalization", stream, change, *parameters(module), epsilon=epsilon)

    pixels = graph.input("pixels", np.float32, [1, 3, side * patch, side * patch])
    pixels = graph.node("Cast", pixels, to=helper.np_dtype_to_tensor_dtype(graph.floats))
    cut = graph.rearranged(pixels, (3, side, patch, side, patch), (1, 3, 0, 2, 4), (1, patches, -1))
    weight, bias = parameters("embeddings.patch_embedding")
    positions = graph.constant(checkpoint["vision_model.embeddings.position_embedding.weight"][None, :patches] + bias)
    stream, change = positions, graph.linear(cut, weight.reshape(hidden, -1))

    for layer in (f"encoder.layers.{index}" for index in range(layers)):
        stream, normed = add_and_norm(stream, change, f"{layer}.layer_norm1")
        query, key, value = (affine(normed, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        attended = attention(graph, query, key, value, (patches, heads, hidden // heads), fused)
        stream, normed = add_and_norm(stream, affine(attended, f"{layer}.self_attn.out_proj"), f"{layer}.layer_norm2")
        weight, bias = parameters(f"{layer}.mlp.fc1")
        change = affine(graph.fused("FastGelu", graph.linear(normed, weight), graph.constant(bias)), f"{layer}.mlp.fc2")

    _, normed = add_and_norm(stream, change, "post_layernorm")
    groups, projection = side // factor, checkpoint["connector.modality_projection.proj.weight"]
    shuffled = graph.rearranged(normed, (groups, factor, groups, -1), (0, 2, 1, 3), (1, groups * groups, -1))
    graph.result("embeddings", graph.linear(shuffled, projection), [1, groups * groups, len(projection)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a hub id or a folder")
    parser.add_argument("out", type=Path, help="the graph's file; the weights go to OUT.data")
    parser.add_argument("--floats", choices=["float32", "float16"], default="float32")
    parser.add_argument("--weights", choices=["float", *ACCURACY], default="float")
    parser.add_argument("--attention", choices=["fused", "plain"], default="fused", help="the tower's")
    parser.add_argument("--layers", type=int, help="keep only the first layers")
    parser.add_argument(
        "--miniature",
        action="store_true",
        help="cut the vocabulary as the layers are cut, or the tile to a quarter: nonsense, but quick to time",
    )
    args = parser.parse_args()

    checkpoint, graph = Checkpoint(args.model), Graph(args.floats, args.weights)
    if "vision_config" in checkpoint.config:
        tower(graph, checkpoint, args.layers, args.miniature, args.attention == "fused")
    else:
        decoder(graph, checkpoint, args.layers, args.miniature)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    graph.save(args.out)


if __name__ == "__main__":
    main()
