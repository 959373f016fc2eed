"""Checkpoints of `quant_method: fp8`, written by transformers. Their experts stay stacked."""

from pathlib import Path

import torch
from folders import PROJECTION, Maker, Source, Tensors, read
from transformers import FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer


def make(source: Source, out: Path) -> Tensors:
    config = FineGrainedFP8Config(weight_block_size=(source.block, source.block))
    quantizer = FineGrainedFP8HfQuantizer(config)
    tensors = read(source.folder)
    names = [name for name in tensors if PROJECTION.match(name)]
    tensors |= Fp8Quantize(quantizer).convert({name: tensors[name] for name in names})
    source.save(out, tensors, config.to_dict())
    return {name: Fp8Dequantize(quantizer)._dequantize_one(tensors[name], tensors[name + "_scale_inv"], torch.float32) for name in names}


def makers(block: int) -> dict[str, Maker]:
    return {"block": make}
