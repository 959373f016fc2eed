"""Checkpoints packed by GPTQModel, one module at a time and without calibration."""

from pathlib import Path

import torch
from folders import (
    PROJECTION,
    Maker,
    Source,
    Tensors,
    as_linear,
    read,
    round_to_groups,
    split_experts,
)
from gptqmodel import QuantizeConfig
from gptqmodel.nn_modules.qlinear.torch import TorchLinear
from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module


def maker(version: str, symmetric: bool, dynamic: dict[str, dict[str, int]] | None = None) -> Maker:
    def make(source: Source, out: Path) -> Tensors:
        config = QuantizeConfig(bits=4, group_size=32, sym=symmetric, desc_act=False, format=version, dynamic=dynamic)
        tensors = split_experts(read(source.folder))
        weights: Tensors = {}
        for name in [name for name in tensors if PROJECTION.match(name)]:
            path = name.removesuffix(".weight")
            if config.dynamic_get(path) is False:
                continue
            bits, group = config.dynamic_get(path, "bits", config.bits), config.dynamic_get(path, "group_size", config.group_size)
            rounded, scales, zeros = round_to_groups(tensors.pop(name), bits, group, symmetric)
            rows, cols = rounded.shape
            packed = TorchLinear(bits, group, symmetric, False, cols, rows, register_buffers=True)
            packed.pack_original(as_linear(rounded), scales, zeros, torch.arange(cols, dtype=torch.int32) // (cols // scales.shape[1]))
            stored_scales = packed.scales
            packed.scales = stored_scales.float()
            weights[name] = super(TorchLinear, packed).dequantize_weight().T
            packed.scales = stored_scales
            if version == "gptq":
                convert_gptq_v2_to_v1_format_module(packed, QuantizeConfig(bits=bits))
            tensors |= packed.state_dict(prefix=path + ".")
        source.save(out, tensors, {key: value for key, value in config.to_dict().items() if key != "meta"})
        return weights

    return make


def makers(block: int) -> dict[str, Maker]:
    return {
        "int4": maker("gptq", symmetric=True),
        "asymmetric-mixed": maker("gptq", False, {r"-:.*v_proj": {}, r"+:.*o_proj": {"bits": 8}, r".*mlp\.down_proj": {"group_size": -1}}),
        "int4-v2": maker("gptq_v2", symmetric=False),
    }
