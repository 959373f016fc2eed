"""Produce reference values with the tokenizers library.

python reference.py cases MODEL_DIR COUNT    prints COUNT cases for a tokenizer
python reference.py vocabulary MODEL_DIR     prints cases that hold the text of every token
python reference.py fixtures MINI_MODEL_DIR  rewrites the JSON files beside this script
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    processors,
    trainers,
)
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

HERE = Path(__file__).parent
FRAGMENTS = [
    " ", " ", "  ", "     ", "\n", "\n\n", "\r\n", "\t", " \n ", "\u00a0", "\u3000", "\x85", "\x1f", "\x00", "\x04",
    "the", " the", "Hello", " world", "thought", "I'm", "DON'T", "we'LL", "it'ſ", "'s", "x" * 40, "def f(x):", "</a>",
    "0", "42", "12345678", "3.14", "٣٤", "²", "Ⅷ", "...", "?!\n", '{"a": [1]}', "▁", "Ġ", "<0x41>", "<|", "|>", "\ufeff",
    "Grüße", "e\u0301", "\u212b", "\u1100\u1161", "ﬁ", "世界", "こんにちは", "привет", "مرحبا", "नमस्ते", "\ufffd",
    "🙂", "👩\u200d👩\u200d👧", "\U0010ffff", "a" + "\u0301" * 40,
]  # fmt: skip
RANGES = [(0x20, 0x7F), (0x61, 0x7B), (0, 0x530), (0x2000, 0x2400), (0x4E00, 0x5A00), (0x1F300, 0x1F650)]
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def varied_text(rng: random.Random, extra: list[str]) -> str:
    """Mix awkward fragments, runs of one script, and the extra strings."""
    parts = []
    for _ in range(rng.choice([0, 1, 3, 8, 8, 30])):
        low, high = rng.choice(RANGES)
        run = "".join(chr(rng.randrange(low, high)) for _ in range(rng.randint(1, 6)))
        parts.append(rng.choice([rng.choice(FRAGMENTS), rng.choice(FRAGMENTS), run, rng.choice(extra)]))
    return "".join(parts)


def cases(tokenizer: Tokenizer, count: int) -> list[dict[str, Any]]:
    """Encode and decode varied texts. Shuffled ids give broken characters to decode."""
    rng = random.Random(count)
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    pieces = [tokenizer.decode([rng.randrange(tokenizer.get_vocab_size())]) for _ in range(count)]
    extra = pieces + rng.choices(added, k=count // 3)
    result = []
    for _ in range(count):
        text, special, skip = varied_text(rng, extra), rng.random() < 0.5, rng.random() < 0.5
        ids = tokenizer.encode(text, add_special_tokens=special).ids
        shuffled = rng.sample(ids, min(len(ids), 12))
        result.append({
            "text": text, "addSpecial": special, "ids": ids, "skipSpecial": skip,
            "decoded": tokenizer.decode(ids, skip),
            "shuffled": shuffled, "shuffledDecoded": tokenizer.decode(shuffled, skip),
        })  # fmt: skip
    return result


def vocabulary_cases(tokenizer: Tokenizer) -> list[dict[str, Any]]:
    """Decode every id, 64 at a time, and encode the text again."""
    result = []
    for first in range(0, tokenizer.get_vocab_size(), 64):
        run = list(range(first, min(first + 64, tokenizer.get_vocab_size())))
        text = tokenizer.decode(run, False)
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        result.append({"text": text, "ids": ids, "decoded": tokenizer.decode(ids, False), "shuffled": run, "shuffledDecoded": text})
    return result


def trained(normalizer: norm.Normalizer | None, splitters: list[pre.PreTokenizer], **options: Any) -> Tokenizer:
    """Train a small tokenizer. Without byte fallback it is byte-level."""
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence(splitters)
    tokenizer.decoder = decoders.ByteLevel()
    if options.get("byte_fallback"):
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        tokenizer.decoder = decoders.Sequence(steps)
    rng = random.Random(0)
    trainer = trainers.BpeTrainer(vocab_size=500, limit_alphabet=230, special_tokens=["<s>", "<unk>"], show_progress=False)
    tokenizer.train_from_iterator((varied_text(rng, FRAGMENTS) for _ in range(500)), trainer)
    tokenizer.add_tokens(["<think>", "<think>x", AddedToken("<pad>", lstrip=True, rstrip=True, normalized=False)])
    return tokenizer


def pipelines() -> dict[str, Tokenizer]:
    """Return a small tokenizer with the pipeline of each supported family."""

    def words(digits: str) -> list[pre.PreTokenizer]:
        split = pre.Split(Regex(WORDS.replace("DIGITS", digits)), "isolated")
        return [split, pre.ByteLevel(add_prefix_space=False, use_regex=False)]

    llama3 = trained(None, words(r"\p{N}{1,3}"), ignore_merges=True)
    bos = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    llama3.post_processor = processors.Sequence([processors.ByteLevel(), bos])
    fallback = {"byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True}
    return {
        "smollm2": trained(None, [pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)]),
        "prefixed": trained(norm.NFKC(), [pre.Digits(), pre.ByteLevel(add_prefix_space=True)]),
        "qwen3": trained(norm.NFC(), words(r"\p{N}")),
        "llama3": llama3,
        "llama2": trained(norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]), [], **fallback),
        "metaspace": trained(None, [pre.Metaspace(prepend_scheme="first")], **fallback),
    }


def write_fixtures(mini: str) -> None:
    for name, tokenizer in pipelines().items():
        (HERE / name).mkdir(exist_ok=True)
        tokenizer.save(str(HERE / name / "tokenizer.json"), pretty=False)
        write_cases(name, Tokenizer.from_file(str(HERE / name / "tokenizer.json")), 50)
    write_cases("gemma-4-mini", Tokenizer.from_file(f"{mini}/tokenizer.json"), 150)


def write_cases(name: str, tokenizer: Tokenizer, count: int) -> None:
    lines = [json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases(tokenizer, count)]
    (HERE / f"{name}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


if __name__ == "__main__":
    if sys.argv[1] == "fixtures":
        write_fixtures(sys.argv[2])
    elif sys.argv[1] == "vocabulary":
        print(json.dumps(vocabulary_cases(Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json"))))
    else:
        print(json.dumps(cases(Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json"), int(sys.argv[3]))))
