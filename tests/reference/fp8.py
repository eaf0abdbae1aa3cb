"""Weights in E4M3 with one scale a tensor, as the Ministral 3 releases store them."""

import itertools

import torch

from weights import Tensors

E4M3 = torch.float8_e4m3fn
# No real header is known, so the scales come in every form that a release might use.
SCALE_FORMS = list(itertools.product([(), (1,)], [torch.bfloat16, torch.float32]))


def quantised(tensors: Tensors, prefix: str) -> Tensors:
    """Quantise the matrices under `prefix`, each over the whole range of E4M3 and so with a scale of its own."""
    result = dict(tensors)
    matrices = [name for name, tensor in tensors.items() if name.startswith(prefix) and tensor.dim() == 2]
    largest = torch.finfo(E4M3).max
    for name, (shape, dtype) in zip(matrices, itertools.cycle(SCALE_FORMS)):
        weight = tensors[name].float()
        scale = (weight.abs().max() / largest).to(dtype).reshape(shape)
        result[name] = (weight / scale.float()).clamp(-largest, largest).to(E4M3)
        result[f"{name}_scale_inv"] = scale
        result[name.removesuffix("weight") + "activation_scale"] = 7 * scale
    return result


def dequantised(tensors: Tensors) -> Tensors:
    return {
        name: tensor.float() * tensors[f"{name}_scale_inv"].float() if tensor.dtype == E4M3 else tensor
        for name, tensor in tensors.items()
        if not name.endswith(("weight_scale_inv", "activation_scale"))
    }
