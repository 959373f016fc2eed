#!/usr/bin/env bash
# Runs the trace tests against a real Jaeger, which is built once and kept.
set -euo pipefail
cd "$(dirname "$0")"
TROUPE_JAEGER=$(../../../docs/monitoring/jaeger.sh --print-path)
export TROUPE_JAEGER
go test -tags long -count 1 -run Jaeger -v .
