#!/usr/bin/env bash
# Measures the loads and floors of docs/performance.md and redraws its plot. It needs a card
# with 139 GiB to itself for about four minutes. With a Python that has PyTorch and
# tokenizers in TROUPE_PYTHON, it also times attention beside PyTorch's and serves
# with a tokenizer of Gemma 4's size.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.."

cmd/troupe-cuda/build.sh
go build -o bin/ ./cmd/troupe
cmd/troupe-cuda/build.sh go test -c -o bin/ ./gpu/internal/cuda/kernelbench
if [ -n "${TROUPE_PYTHON:-}" ] && [ -z "${TROUPE_TOKENIZER:-}" ]; then
	export TROUPE_TOKENIZER=$PWD/bin/large-tokenizer
	"$TROUPE_PYTHON" http/internal/text/tokenizer/testdata/large_tokenizer.py "$TROUPE_TOKENIZER" testdata/gemma-4-mini/chat_template.jinja
fi
TROUPE_BIN=$PWD/bin TROUPE_DEVICE=cuda go test -tags cuda ./cmd/internal/e2e -run '^$' -bench 'Loads|Table31B' -benchtime 1x -timeout 20m \
	-plot "$PWD/docs/throughput.svg"
