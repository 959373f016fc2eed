"""Record what transformers makes of the files beside tokenizer.json.

python folders.py MINI_MODEL_DIR  rewrites folders.json beside this script
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

Json = dict[str, Any]

TEXTS = [
    "a <new> b<new>c <other>",
    "<bos>the Hello there<eos><mask>",
    "new renew new_ new. ünew new²  new\u0301 newnew (new)",
    "x  <new>  <other>y <third>new<third>",
]
NAMES = ["bos_token", "eos_token", "pad_token", "image_token", "own_token"]


def variants(config: Json, added: list[Json], size: int) -> dict[str, Json]:
    """Return the files of each folder. Those under "added_tokens" are appended to that list of tokenizer.json."""
    stock = {str(token["id"]): {key: value for key, value in token.items() if key != "id"} for token in added}
    plain = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": False}

    def listing(*tokens: tuple[int, Json], **more: Any) -> Json:
        return {"tokenizer_config.json": config | {"added_tokens_decoder": stock | {str(i): token for i, token in tokens}} | more}

    def in_tokenizer(*tokens: Json) -> Json:
        return {"tokenizer_config.json": config, "added_tokens": [plain | token | {"id": size + i} for i, token in enumerate(tokens)]}

    return {
        "only in the decoder": listing((size + 1, {"content": "<other>"}), (size, {"content": "<new>", "special": True})),
        "ids that are not free": listing((7, {"content": "<new>"}), (size + 9, {"content": "<other>", "lstrip": True})),
        "the decoder changes options": in_tokenizer({"content": "<new>"})
        | listing((size, {"content": "<new>", "rstrip": True, "special": True})),
        "the decoder hides older files": listing()
        | {"special_tokens_map.json": {"eos_token": "<mask>"}, "added_tokens.json": {"<new>": size}},
        "older files": {
            "tokenizer_config.json": config,
            "special_tokens_map.json": {"eos_token": {"content": "<mask>"}, "pad_token": "<other>", "additional_special_tokens": ["<third>"]},
            "added_tokens.json": {"<other>": size + 1, "<new>": size},
        },
        "only named": {"tokenizer_config.json": config | {"own_token": "<other>", "pad_token": "<new>", "extra_special_tokens": ["<third>"]}},
        "older list of special tokens": listing(additional_special_tokens=["<third>", "<new>"]),
        "no names": {"tokenizer_config.json": {"tokenizer_class": "GemmaTokenizer", "pad_token": None}},
        "single word": in_tokenizer({"content": "new", "single_word": True}, {"content": "<third>"}),
        "normalized single word": in_tokenizer({"content": "new", "single_word": True, "normalized": True}),
    }


def record(spec: Json, files: Json) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        whole = spec | {"added_tokens": spec["added_tokens"] + files.get("added_tokens", [])}
        for name, content in (files | {"tokenizer.json": whole}).items():
            Path(folder, name).write_text(json.dumps(content))
        tokenizer = AutoTokenizer.from_pretrained(folder)
    cases = []
    for text in TEXTS:
        ids = tokenizer.encode(text, add_special_tokens=False)
        cases.append({"text": text, "ids": ids, "skipSpecial": True, "decoded": tokenizer.decode(ids, skip_special_tokens=True)})
    names = {name: str(tokenizer.special_tokens_map.get(name, "")) for name in NAMES}
    return {"files": files, "names": names, "cases": cases}


def main(mini: Path) -> None:
    spec, config = (json.loads((mini / name).read_text()) for name in ("tokenizer.json", "tokenizer_config.json"))
    size = 1 + max(*spec["model"]["vocab"].values(), *(token["id"] for token in spec["added_tokens"]))
    lines = [
        json.dumps(name) + ":" + json.dumps(record(spec, files), ensure_ascii=False, separators=(",", ":"))
        for name, files in variants(config, spec["added_tokens"], size).items()
    ]
    Path(__file__).with_name("folders.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
