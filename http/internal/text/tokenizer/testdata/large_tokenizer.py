"""Train a stand-in for Gemma 4's tokenizer: same pipeline, size and special ids.

Usage: python large_tokenizer.py OUT_DIR [CHAT_TEMPLATE]

It needs only the tokenizers package. The text is this Python's own standard
library plus seeded made-up words in several scripts, so the vocabulary depends
on the Python version. CHAT_TEMPLATE, if given, is copied into OUT_DIR.
"""

import json
import random
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    trainers,
)

SIZE = 262_144
SPECIAL = {
    "<pad>": 0, "<eos>": 1, "<bos>": 2, "<unk>": 3, "<mask>": 4,
    "<|tool>": 46, "<tool|>": 47, "<|tool_call>": 48, "<tool_call|>": 49,
    "<|tool_response>": 50, "<tool_response|>": 51, '<|"|>': 52, "<|think|>": 98,
    "<|channel>": 100, "<channel|>": 101, "<|turn>": 105, "<turn|>": 106,
    "<|image>": 255999, "<|audio>": 256000, "<|image|>": 258880, "<|audio|>": 258881,
    "<image|>": 258882, "<audio|>": 258883, "<|video|>": 258884,
}  # fmt: skip
ORDINARY = {"\n": 107, "thought": 45518}
FIRST_BYTE_ID = 238
NAMED = {
    "bos_token": "<bos>", "eos_token": "<eos>", "pad_token": "<pad>",
    "unk_token": "<unk>", "mask_token": "<mask>", "image_token": "<|image|>",
    "boi_token": "<|image>", "eoi_token": "<image|>", "audio_token": "<|audio|>",
    "boa_token": "<|audio>", "eoa_token": "<audio|>",
}  # fmt: skip
# First code point, letters and longest word of Latin, Greek, Cyrillic, Arabic and Han.
SCRIPTS = [(0x61, 26, 9), (0x3B1, 25, 7), (0x430, 32, 8), (0x627, 20, 6), (0x4E00, 3000, 3)]
WORD = re.compile(r" ?[^\W\d_]{1,16}|\d| ?[^\w\s]{1,6}|\n{1,16}| {1,16}|.")


def corpus() -> Iterator[list[str]]:
    """Yield batches of words, with spaces already spelled as in the vocabulary."""
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        yield WORD.findall(path.read_text(errors="ignore").replace("▁", " "))
    rng = random.Random(4)
    for first, letters, longest in SCRIPTS:
        alphabet = [chr(first + i) for i in range(letters)]
        weights = [1 / (i + 2) for i in range(letters)]
        for _ in range(38_000):
            word = "".join(rng.choices(alphabet, weights, k=rng.randint(2, longest)))
            yield [rng.choice(["", " ", " "]) + word] * 2
    yield ["thought"] * 1000


def train() -> tuple[list[str], list[tuple[str, str]]]:
    """Return the learned pieces, in order, and their merges."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    trainer = trainers.BpeTrainer(vocab_size=SIZE, show_progress=False)
    tokenizer.train_from_iterator(corpus(), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [(a, b) for a, b in model["merges"]]


def place(pieces: list[str]) -> dict[str, int]:
    """Give the fixed tokens their ids, and the learned pieces those left."""
    vocab = SPECIAL | ORDINARY | {f"<0x{b:02X}>": FIRST_BYTE_ID + b for b in range(256)}
    taken = set(vocab.values())
    learned = iter([piece for piece in pieces if piece not in vocab])
    for i in range(SIZE):
        if i not in taken:
            unused = f"<unused{i}>"
            vocab[unused if i < FIRST_BYTE_ID else next(learned, unused)] = i
    return vocab


def every_merge(vocab: dict[str, int], learned: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """List each way to join each learned piece, as converted SentencePiece models do."""
    joined = dict.fromkeys(a + b for a, b in learned if a + b in vocab)
    cuts = ((piece[:i], piece[i:]) for piece in joined for i in range(1, len(piece)))
    return [(a, b) for a, b in cuts if a in vocab and b in vocab]


def main(out: Path, template: str | None) -> None:
    pieces, learned = train()
    vocab = place(pieces)
    merges = every_merge(vocab, learned)
    tokenizer = Tokenizer(
        models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    tokenizer.add_special_tokens(list(SPECIAL))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    out.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(out / "tokenizer.json"))
    config = NAMED | {"tokenizer_class": "GemmaTokenizer"}
    (out / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")
    if template:
        shutil.copyfile(template, out / "chat_template.jinja")
    print(f"{out}: {len(vocab)} tokens, {len(merges)} merges")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
