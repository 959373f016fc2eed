"""Compares troupe with llama.cpp's server on SmolLM2, through troupe bench serve.

Both get every core that this process may use, and they take turns. llama.cpp
runs in several configurations, and its best figure in each row counts.

With --int4 it compares 4-bit weights instead: troupe's from that checkpoint of
SmolLM2-360M-Instruct, and llama.cpp's Q4_0.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gguf import GGMLQuantizationType
from servers import build_troupe, download_model, serving
from write_gguf import write_gguf


class Work(NamedTuple):
    name: str
    streams: int
    prompts: int
    input_tokens: int
    output_tokens: int


WORK = [
    Work("Decode, 1 stream", 1, 2, 128, 64),
    Work("Decode, 8 streams", 8, 8, 16, 64),
    Work("Prefill, 1,024 tokens", 1, 2, 1024, 1),
]


def tokens_per_second(troupe: str, url: str, work: Work, folder: Path) -> float:
    result = folder / "result.json"
    flags = (
        f"--base-url {url} --max-concurrency {work.streams} --num-prompts {work.prompts} "
        f"--random-input-len {work.input_tokens} --random-output-len {work.output_tokens} "
        f"--temperature 0 --save-result --result-filename {result}"
    )
    subprocess.run(
        [troupe, "bench", "serve", *flags.split()], check=True, stdout=subprocess.DEVNULL
    )
    figures = json.loads(result.read_text())
    if figures["total_output_tokens"] != work.prompts * work.output_tokens:
        raise SystemExit(f"{work.name}: some requests failed or ended early: {figures}")
    if work.output_tokens == 1:
        return float(figures["total_input_tokens"] / work.prompts * 1000 / figures["mean_ttft_ms"])
    return float(work.streams * 1000 / figures["mean_tpot_ms"])


# A configuration of llama.cpp has a name, the kind of its weights, a setting for
# flash attention, and the libraries that it preloads.
Configuration = tuple[str, str, str, str]


def configurations(prefix: Path, int4: bool) -> list[Configuration]:
    native, no_blas = prefix / "lib/libggml-native.so", prefix / "lib/libggml-noblas.so"
    if not no_blas.exists():
        raise SystemExit(f"{no_blas} is missing; run build_native_ggml.sh {prefix}")
    if int4:
        return [
            ("native, Q4_0", "Q4_0", "on", f"{native}:{no_blas}"),
            ("native, Q4_0, no flash attention", "Q4_0", "off", f"{native}:{no_blas}"),
        ]
    return [
        ("native, F16", "F16", "on", f"{native}:{no_blas}"),
        ("native, F16, no flash attention", "F16", "off", f"{native}:{no_blas}"),
        ("native with MKL, BF16", "BF16", "on", f"{native}"),
        ("as packaged, BF16", "BF16", "on", ""),
    ]


def peers(prefix: Path, model: Path, folder: Path, int4: bool) -> Iterator[tuple[str, list[str]]]:
    for kind in ("F16",) if int4 else ("F16", "BF16"):
        write_gguf(model, folder / f"{kind}.gguf", GGMLQuantizationType[kind])
    if int4:
        quantize = [prefix / "bin/llama-quantize", folder / "F16.gguf", folder / "Q4_0.gguf"]
        subprocess.run([*quantize, "Q4_0"], check=True, capture_output=True)
    threads = len(os.sched_getaffinity(0))
    for name, kind, flash, preload in configurations(prefix, int4):
        server = ["env", f"LD_PRELOAD={preload}", str(prefix / "bin/llama-server")]
        flags = f"-m {folder / kind}.gguf -t {threads} -fa {flash} -np 8 -c 16384 --cache-ram 0"
        yield f"llama.cpp {name}", [*server, *flags.split()]


def report(rates: dict[str, dict[Work, list[float]]]) -> None:
    medians = {name: [statistics.median(runs[w]) for w in WORK] for name, runs in rates.items()}
    print("| Tokens a second |", " | ".join(work.name for work in WORK), "|")
    print("|---" * (1 + len(WORK)) + "|")
    for name, row in medians.items():
        print(f"| {name} |", " | ".join(f"{rate:.1f}" for rate in row), "|")
    ours = next(iter(medians.values()))
    theirs = [row for name, row in medians.items() if name.startswith("llama.cpp")]
    ratios = (rate / max(others) for rate, *others in zip(ours, *theirs, strict=True))
    print("| troupe over llama.cpp's best |", " | ".join(f"{r:.2f}" for r in ratios), "|")
    if "troupe int4" in medians:
        gains = (rate / plain for rate, plain in zip(ours, medians["troupe BF16"], strict=True))
        print("| troupe int4 over BF16 |", " | ".join(f"{gain:.2f}" for gain in gains), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="a conda environment with llama.cpp")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--int4", type=Path, help="SmolLM2-360M-Instruct in int4")
    options = parser.parse_args()
    rates: dict[str, dict[Work, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model = download_model(f"HuggingFaceTB/SmolLM2-{360 if options.int4 else 135}M-Instruct")
        troupe = build_troupe(folder)
        serve = [troupe, "serve", "--device", "cpu", "--tokenizer", str(model)]
        servers = [
            *([("troupe int4", [*serve, str(options.int4)])] if options.int4 else []),
            ("troupe BF16", [*serve, str(model)]),
            *peers(options.prefix.resolve(), model, folder, bool(options.int4)),
        ]
        for name, command in servers * options.rounds:
            if "packaged" in name and name in rates:
                continue  # It takes minutes, and is far behind the others.
            with serving(*command) as url:
                tokens_per_second(troupe, url, Work("Warm-up", 8, 8, 16, 4), folder)
                for work in WORK:
                    rates[name][work].append(tokens_per_second(troupe, url, work, folder))
    report(rates)


if __name__ == "__main__":
    main()
