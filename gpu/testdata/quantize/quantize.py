"""Quantize a model with each format's own library, for TestQuantizedCheckpoints.

Usage: quantize.py SOURCE OUT [PREFIX...]. It makes a folder in OUT for each format whose
name begins with a prefix, or for all. Beside the checkpoint, reference.json has what
transformers computes from the weights as that library dequantizes them.
"""

import argparse
import importlib
import json
import shutil
import tempfile
from pathlib import Path

import torch
import transformers
from folders import Maker, Source, Tensors, read, split_experts
from torch import Tensor

# The module that has each family's makers. They are imported only when asked for.
FAMILIES = {
    "compressed": "compressed",
    "modelopt": "model_optimizer",
    "fp8": "fine_grained",
    "awq": "auto_awq",
    "gptq": "gptq_model",
    "autoround": "intel_auto_round",
}

# These end long chunks, short ones and single tokens.
POSITIONS = [4, 60, 61, 62, 63, 64, 69, 130, 147, 148, 149]

KEPT_FILES = ["config.json", "hf_quant_config.json", "model*.safetensors*"]


def save_dequantized(source: Source, made: Path, weights: Tensors, out: Path) -> None:
    """Write the checkpoint in made as a plain one in float32."""
    plain = {name: tensor.float() for name, tensor in read(source.folder).items()}
    views = plain | split_experts(plain)
    # A library may change plain tensors too, as by rounding them to float16.
    unquantized = {name: tensor for name, tensor in read(made).items() if name in views and name not in weights}
    for name, tensor in (unquantized | weights).items():
        if name in weights and (tensor - views[name]).norm() > 0.2 * tensor.norm():
            raise ValueError(f"{name} does not dequantize to nearly the source's weight")
        views[name].copy_(tensor)
    source.save(out, plain, None)


def logits(model: Source, tokens: Tensor, dtype: torch.dtype) -> Tensor:
    """Return the logits before the softcap."""
    loaded = model.model(dtype)
    with torch.inference_mode():
        return loaded.lm_head(loaded.model(tokens).last_hidden_state[0, POSITIONS]).float().flatten()


def reference(model: Source) -> str:
    tokens = model.tokens(POSITIONS[-1] + 1)
    exact = logits(model, tokens, torch.float32)
    # The test thins its own values in the same way.
    thinned = exact[:: len(exact) // 600 | 1]
    fields = {
        "Tokens": tokens[0].tolist(),
        "Positions": POSITIONS,
        "Values": [round(value, 4) for value in thinned.tolist()],
        "BFloat16Error": (exact - logits(model, tokens, torch.bfloat16)).abs().mean().item(),
    }
    return json.dumps(fields, separators=(",", ":"))


def write(source: Source, maker: Maker, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        made, plain = Path(scratch, "made"), Path(scratch, "plain")
        weights = maker(source, made)
        if not weights:
            raise ValueError(f"the library quantized nothing for {out}")
        save_dequantized(source, made, weights, plain)
        out.mkdir(parents=True, exist_ok=True)
        for file in (file for pattern in KEPT_FILES for file in made.glob(pattern)):
            shutil.copyfile(file, out / file.name)
        (out / "reference.json").write_text(reference(Source(plain, source.block)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("prefixes", nargs="*", default=[""])
    arguments = parser.parse_args()
    width = transformers.AutoConfig.from_pretrained(arguments.source).get_text_config().hidden_size
    source = Source(arguments.source, 128 if width >= 128 else 32)
    for family, module in FAMILIES.items():
        if not any(family.startswith(prefix.partition("-")[0]) for prefix in arguments.prefixes):
            continue
        for name, maker in importlib.import_module(module).makers(source.block).items():
            if f"{family}-{name}".startswith(tuple(arguments.prefixes)):
                write(source, maker, arguments.out / f"{family}-{name}")


if __name__ == "__main__":
    main()
