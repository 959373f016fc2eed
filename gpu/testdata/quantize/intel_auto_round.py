"""Checkpoints written by AutoRound, without tuning."""

import json
import shutil
import tempfile
from pathlib import Path

import torch
import transformers
from auto_round import AutoRound
from auto_round_extension.torch import qlinear_torch, qlinear_torch_zp
from folders import Maker, Source, Tensors, modules, read
from torch import Tensor


def dequantize(tensors: Tensors, packing: str, bits: int, group: int) -> Tensor:
    """Return the product of the library's own layer with the identity."""
    layers = qlinear_torch_zp if packing == "auto_round:auto_gptq" else qlinear_torch
    cols = tensors["qweight"].shape[0] * 32 // bits
    layer = layers.QuantLinear(bits, group, cols, tensors["qweight"].shape[1], bias=False)
    layer.load_state_dict(tensors | {"scales": tensors["scales"].float()}, strict=False, assign=True)
    return layer(torch.eye(cols)).T


def maker(symmetric: bool) -> Maker:
    def make(source: Source, out: Path) -> Tensors:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder)
        changes = {"o_proj": {"bits": 8}, "router.proj": {"bits": 16}}
        rounder = AutoRound(source.model(), tokenizer, iters=0, disable_opt_rtn=True, group_size=32, sym=symmetric, layer_config=changes)
        with tempfile.TemporaryDirectory() as scratch:
            rounder.quantize_and_save(scratch, format="auto_round" if symmetric else "auto_round:gptqmodel")
            shutil.copytree(next(Path(scratch).rglob("config.json")).parent, out)
        packing = json.loads((out / "config.json").read_text())["quantization_config"]["packing_format"]
        return {
            path + ".weight": dequantize(tensors, packing, 8 if path.endswith("o_proj") else 4, 32)
            for path, tensors in modules(read(out), "qweight").items()
        }

    return make


def makers(block: int) -> dict[str, Maker]:
    return {"int4": maker(symmetric=True), "asymmetric": maker(symmetric=False)}
