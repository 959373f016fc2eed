"""Checkpoints in compressed-tensors, written by LLM Compressor."""

import json
from pathlib import Path

import torch
import transformers
from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization import (
    QuantizationArgs,
    QuantizationScheme,
    dequantize,
    preset_name_to_scheme,
)
from compressed_tensors.utils.match import match_name
from datasets import Dataset
from folders import Maker, Source, Tensors, modules, read
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import QuantizationModifier
from torch import Tensor

IGNORED = ["lm_head", "re:.*embed.*", "re:.*router", "re:.*vision_tower.*"]


def preset(name: str, target: str = "Linear", **changes: object) -> QuantizationScheme:
    scheme = preset_name_to_scheme(name, [target])
    scheme.weights = QuantizationArgs(**scheme.weights.model_dump() | changes)
    return scheme


def decompress(tensors: Tensors, scheme: QuantizationScheme) -> Tensor:
    """The library multiplies in the type of the scales, so it gets them as float32."""
    tensors = tensors | {"weight_scale": tensors["weight_scale"].float()}
    if scheme.format == "nvfp4-pack-quantized":
        packed = tensors["weight_packed"]
        values = unpack_fp4_from_uint8(packed, packed.shape[0], 2 * packed.shape[1], torch.float32)
        return dequantize(values, tensors["weight_scale"], args=scheme.weights, global_scale=tensors["weight_global_scale"])
    return BaseCompressor.get_value_from_registry(scheme.format).decompress(tensors, scheme)["weight"]


def dequantized(folder: Path) -> Tensors:
    groups = json.loads((folder / "config.json").read_text())["quantization_config"]["config_groups"]
    schemes = {target: QuantizationScheme(**group) for group in groups.values() for target in group["targets"]}
    weights: Tensors = {}
    for path, tensors in modules(read(folder), "weight_scale").items():
        target = next((target for target in sorted(schemes) if match_name(path, target)), "Linear")
        weights[path + ".weight"] = decompress(tensors, schemes[target])
    return weights


def maker(*schemes: QuantizationScheme, ignore: tuple[str, ...] = (), kv: bool = False, dtype: torch.dtype = torch.bfloat16) -> Maker:
    def make(source: Source, out: Path) -> Tensors:
        model = source.model(dtype)
        # The library cannot calibrate KV for layers whose heads differ in size.
        scales_kv = kv and not model.config.get_text_config().is_heterogeneous
        recipe = QuantizationModifier(
            config_groups={f"group_{i}": scheme for i, scheme in enumerate(schemes)},
            ignore=[*IGNORED, *ignore],
            kv_cache_scheme=QuantizationArgs(num_bits=8, type="float", strategy="tensor") if scales_kv else None,
        )
        calibrated = scales_kv or any(scheme.input_activations and scheme.input_activations.dynamic is not True for scheme in schemes)
        data = Dataset.from_dict({"input_ids": source.tokens(256).tolist()}) if calibrated else None
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder)
        oneshot(model=model, processor=tokenizer, recipe=recipe, dataset=data, pipeline="basic" if calibrated else "datafree")
        model.save_pretrained(out, save_compressed=True)
        return dequantized(out)

    return make


def makers(block: int) -> dict[str, Maker]:
    return {
        "int4": maker(preset("W4A16", group_size=32)),
        "int4-asymmetric-float16": maker(preset("W4A16_ASYM", group_size=32), dtype=torch.float16),
        "int8-channel": maker(preset("W8A8")),
        "fp8-tensor-kv": maker(preset("FP8"), kv=True),
        "fp8-block": maker(preset("FP8_BLOCK", block_structure=[block, block]), ignore=("re:.*experts",)),
        "fp8-channel": maker(preset("FP8_DYNAMIC")),
        "nvfp4": maker(preset("NVFP4")),
        # Gate and up differ, and so do q, k and v.
        "mixed": maker(
            preset("W4A16_ASYM", "re:.*experts", strategy="channel", group_size=None),
            preset("W8A16", "re:.*(q_proj|mlp.gate_proj)", strategy="group", group_size=32, symmetric=False),
            preset("FP8_DYNAMIC"),
            ignore=("re:.*k_proj",),
        ),
    }
