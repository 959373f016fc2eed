"""Checkpoints written by NVIDIA's Model Optimizer."""

import copy
from pathlib import Path

import modelopt.torch.quantization as mtq
import torch
from folders import Maker, Source, Tensors, modules, read
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor
from torch import Tensor


def dequantize(tensors: Tensors) -> Tensor:
    weight, scale = tensors["weight"], tensors["weight_scale"]
    if "weight_scale_2" in tensors:
        packed = NVFP4QTensor(torch.Size([weight.shape[0], 2 * weight.shape[1]]), torch.float32, weight)
        return packed.dequantize(scale=scale, double_scale=tensors["weight_scale_2"], block_sizes={-1: 16})
    values = FP8QTensor(weight.shape, torch.float32, weight)
    if scale.ndim == 4:
        return values.dequantize(scale=scale[:, 0, :, 0], block_sizes={-1: 128, -2: 128})
    return values.dequantize(scale=scale.reshape(-1, 1))


def maker(recipe: str) -> Maker:
    def make(source: Source, out: Path) -> Tensors:
        settings = copy.deepcopy(getattr(mtq, recipe))
        settings["quant_cfg"] += [{"quantizer_name": name, "enable": False} for name in ("*vision*", "*router*")]
        model = mtq.quantize(source.model(), settings, lambda model: model(source.tokens(256)))
        export_hf_checkpoint(model, export_dir=out)
        return {path + ".weight": dequantize(tensors) for path, tensors in modules(read(out), "weight_scale").items()}

    return make


def makers(block: int) -> dict[str, Maker]:
    all_makers = {"nvfp4": maker("NVFP4_DEFAULT_CFG"), "fp8": maker("FP8_DEFAULT_CFG")}
    if block == 128:
        all_makers["fp8-channel"] = maker("FP8_PER_CHANNEL_PER_TOKEN_CFG")
        all_makers["fp8-block"] = maker("FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG")
    return all_makers
