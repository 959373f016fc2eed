"""Quantize a real model to int4 and FP8, for TestQuantizedPerplexity.

Usage: perplexity.py SOURCE TEXT OUT. It makes a folder in OUT for each format. Beside the
checkpoint, perplexity.json has the start of TEXT and the perplexities that transformers gives it.
"""

import json
import math
import sys
import tempfile
from pathlib import Path

import compressed
import torch
import transformers
from folders import Source
from quantize import save_dequantized
from torch import Tensor

WINDOWS, WINDOW_TOKENS = 2, 1024


def perplexity(folder: Path, windows: Tensor) -> float:
    model = Source(folder, 128).model(torch.float32)
    with torch.no_grad():
        return math.exp(sum(model(window[None], labels=window[None]).loss.item() for window in windows) / len(windows))


def main() -> None:
    folder, text, out = map(Path, sys.argv[1:])
    source = Source(folder, 128)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text.read_text(encoding="utf-8")[:20_000]).input_ids
    windows = torch.tensor(tokens[: WINDOWS * WINDOW_TOKENS]).view(WINDOWS, WINDOW_TOKENS)
    for name in ("int4", "fp8-channel"):
        weights = compressed.makers(source.block)[name](source, out / name)
        with tempfile.TemporaryDirectory() as plain:
            save_dequantized(source, out / name, weights, Path(plain))
            exact = perplexity(Path(plain), windows)
        # Given the checkpoint itself, transformers also rounds the activations of FP8.
        fields = {"Windows": windows.tolist(), "Dequantized": exact, "AsStored": perplexity(out / name, windows)}
        (out / name / "perplexity.json").write_text(json.dumps(fields))


if __name__ == "__main__":
    main()
