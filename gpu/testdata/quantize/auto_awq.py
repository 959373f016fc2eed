"""Checkpoints packed by AutoAWQ. It knows no Gemma 4, so it gets one module at a time."""

from pathlib import Path

from awq.models._config import AwqConfig
from awq.modules.linear.gemm import WQLinear_GEMM
from awq.utils.packing_utils import dequantize_gemm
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

BITS, GROUP = 4, 32


def make(source: Source, out: Path) -> Tensors:
    tensors = split_experts(read(source.folder))
    weights: Tensors = {}
    for name in [name for name in tensors if PROJECTION.match(name)]:
        rounded, scales, zeros = round_to_groups(tensors.pop(name), BITS, GROUP, symmetric=False)
        packed = WQLinear_GEMM.from_linear(as_linear(rounded), BITS, GROUP, scales=scales.T.contiguous(), zeros=zeros.T.contiguous())
        tensors |= packed.state_dict(prefix=name.removesuffix("weight"))
        weights[name] = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), BITS, GROUP).T
    source.save(out, tensors, AwqConfig(w_bit=BITS, q_group_size=GROUP).to_transformers_dict())
    return weights


def makers(block: int) -> dict[str, Maker]:
    return {"int4": make}
