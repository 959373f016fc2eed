"""Reading and writing model folders, for the makers of quantized checkpoints."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor
from transformers import PreTrainedModel

Tensors = dict[str, Tensor]

# A maker quantizes a source into a folder. It returns the weights as its own library
# dequantizes them, in float32, by the name of the plain tensor.
Maker = Callable[["Source", Path], Tensors]

# The projections of the text layers. Routers, tables and the vision tower stay plain.
PROJECTION = re.compile(r"model\.(language_model\.)?layers\..*_proj(\.weight)?$")


@dataclass
class Source:
    """A plain model."""

    folder: Path
    # The side of an fp8 block and the width of a wide group: 128, unless the model is narrower.
    block: int

    def model(self, dtype: torch.dtype = torch.bfloat16) -> PreTrainedModel:
        config = transformers.AutoConfig.from_pretrained(self.folder)
        # A model built as bfloat16 keeps a rounded embedding scale whatever it is cast to.
        config.dtype = config.get_text_config().dtype = dtype
        return getattr(transformers, config.architectures[0]).from_pretrained(self.folder, config=config, dtype=dtype).eval()

    def tokens(self, count: int) -> Tensor:
        """Return [1, count] random tokens, none of them an image's."""
        vocabulary = transformers.AutoConfig.from_pretrained(self.folder).get_text_config().vocab_size
        return torch.randint(min(vocabulary, 2000), (1, count), generator=torch.Generator().manual_seed(count))

    def save(self, out: Path, tensors: Tensors, settings: Mapping[str, object] | None) -> None:
        """Write a model of this one's config, with settings as its quantization_config."""
        config = json.loads((self.folder / "config.json").read_text())
        if settings is not None:
            config["quantization_config"] = settings
        out.mkdir(parents=True, exist_ok=True)
        (out / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        save_file({name: tensor.contiguous().clone() for name, tensor in tensors.items()}, out / "model.safetensors")


def read(folder: Path) -> Tensors:
    return {name: tensor for shard in sorted(folder.glob("*.safetensors")) for name, tensor in load_file(shard).items()}


def modules(tensors: Tensors, telltale: str) -> dict[str, Tensors]:
    """Return, by path, the tensors of each module that has one of the given name."""
    paths = [name.removesuffix("." + telltale) for name in tensors if name.endswith("." + telltale)]
    return {path: {name.removeprefix(path + "."): t for name, t in tensors.items() if name.startswith(path + ".")} for path in paths}


def split_experts(tensors: Tensors) -> Tensors:
    """Make each expert three linear modules. They are views of the stacked tensors."""
    split: Tensors = {}
    for name, tensor in tensors.items():
        parent, _, last = name.rpartition(".")
        if not parent.endswith(".experts"):
            split[name] = tensor
            continue
        parts = ["gate_proj", "up_proj"] if last == "gate_up_proj" else [last]
        for index, expert in enumerate(tensor):
            split |= {f"{parent}.{index}.{part}.weight": rows for part, rows in zip(parts, expert.chunk(len(parts)))}
    return split


def round_to_groups(weight: Tensor, bits: int, group: int, symmetric: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return the weight rounded to integers, and their scales and zeros as [rows, groups]."""
    top = 2**bits - 1
    groups = weight.float().unflatten(1, (-1, weight.shape[1] if group == -1 else group))
    low, high = groups.amin(-1, keepdim=True).clamp(max=0), groups.amax(-1, keepdim=True).clamp(min=0)
    if symmetric:
        high = torch.maximum(high, -low)
        low = -high
    scales = ((high - low) / top).half().float()
    zeros = torch.full_like(scales, 2 ** (bits - 1)) if symmetric else (-low / scales).round()
    rounded = ((groups / scales).round() + zeros).clamp(0, top).sub(zeros) * scales
    return rounded.flatten(1), scales.squeeze(-1), zeros.squeeze(-1)


def as_linear(weight: Tensor) -> torch.nn.Linear:
    linear = torch.nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    linear.weight.data = weight
    return linear
