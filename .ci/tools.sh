# shellcheck shell=bash
# Installs what the checks need beyond Go. run and long source it from the root.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/troupe
mkdir -p "$tools/bin"
export PATH=$PATH:$tools/bin:$tools/lint/bin

# Google's chat template is not in this repository; its tests run where it is found.
if [ -z "${TROUPE_GEMMA4_DIR:-}" ] && [ -d ../shared/gemma4 ]; then
	TROUPE_GEMMA4_DIR=$(cd ../shared/gemma4 && pwd)
	export TROUPE_GEMMA4_DIR
fi

own_python=$tools/python/bin/python
export TROUPE_PYTHON=${TROUPE_PYTHON:-$own_python}

install_python() {
	[ "$TROUPE_PYTHON" = "$own_python" ] || return 0
	[ -x "$own_python" ] || python3 -m venv "$tools/python" || return
	"$own_python" -m pip install --quiet --disable-pip-version-check --no-compile -r testdata/requirements.txt
}

codex_version=0.177.3
codex_folder=$tools/codex-$codex_version

# install_codex sets TROUPE_CODEX. Without npm, the test that needs Codex skips.
install_codex() {
	[ -z "${TROUPE_CODEX:-}" ] || return 0
	if ! type -P npm >/dev/null; then
		echo "Install npm to run the test that needs Codex."
		return
	fi
	export TROUPE_CODEX=$codex_folder/node_modules/.bin/codex
	[ -x "$TROUPE_CODEX" ] || npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$codex_folder" "@openai/codex@$codex_version"
}

# fetch_smollm2 prints a folder with real weights, for the comparison with transformers.
fetch_smollm2() {
	"$TROUPE_PYTHON" -c 'import huggingface_hub as hub
print(hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"]))'
}

# A prebuilt linter saves minutes of compiling.
install_linter() {
	type -P golangci-lint && return
	type -P micromamba && micromamba create -y -q -p "$tools/lint" --override-channels -c conda-forge golangci-lint=2.12.2 && return
	GOBIN=$tools/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
}

# The tests that need a browser or Prometheus skip without them.
install_servers() {
	type -P chromium && type -P prometheus && return
	if [ -z "${in_ci:-}" ] || [ "$(id -u)" != 0 ] || ! type -P apt-get; then
		echo "Install chromium and prometheus to run the tests that need them."
		return
	fi
	apt-get update -qq &&
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium prometheus >/dev/null
}
