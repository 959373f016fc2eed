#!/usr/bin/env bash
# Starts Jaeger on the loopback interface, with no Docker. It takes spans at
# localhost:4317, shows them at http://localhost:16686, and keeps them in memory.
# Arguments go to Jaeger. With --print-path, it only prints where the program is.
#
# TROUPE_JAEGER may name the jaeger-all-in-one of release 1.75. Otherwise
# the first run builds one with Go. That source lacks the built interface, so it is
# copied from conda-forge's Jaeger, which is itself too old to take OTLP.
set -euo pipefail

version=v1.75.0
interface_version=1.31.0
tools=${XDG_CACHE_HOME:-$HOME/.cache}/troupe
program=${TROUPE_JAEGER:-$tools/jaeger-$version}
interface=$tools/jaeger-interface-$interface_version

build_program() {
	echo "Building Jaeger $version, which takes some minutes the first time." >&2
	# go install refuses a module with replace directives, so build in its folder.
	(cd / && go mod download "github.com/jaegertracing/jaeger@$version")
	go build -C "$(go env GOMODCACHE)/github.com/jaegertracing/jaeger@$version" -o "$program" ./cmd/all-in-one
}

# The files are inside the old program, so it is started for a moment to serve them.
copy_interface() (
	if ! type -P micromamba >/dev/null; then
		echo "Jaeger's interface needs micromamba. Install that, or set TROUPE_JAEGER to a released jaeger-all-in-one." >&2
		exit 1
	fi
	work=$(mktemp -d)
	micromamba create -y -q -p "$work/old" --override-channels -c conda-forge "jaeger-query=$interface_version" >&2
	address=127.0.0.1:26686
	SPAN_STORAGE_TYPE=memory "$work/old/bin/jaeger-query" --log-level=error --query.http-server.host-port=$address \
		--query.grpc-server.host-port=127.0.0.1:0 --admin.http.host-port=127.0.0.1:0 &
	trap 'kill $!; wait $! || true; rm -r "$work"' EXIT
	copy() { curl -fs --noproxy '*' --retry 30 --retry-connrefused --retry-delay 1 --create-dirs -o "$work/files/$2" "http://$address/$1"; }
	copy "" index.html
	for file in $(grep -oE 'static/[^"]+' "$work/files/index.html") static/media/jaeger-logo.a7093b12.svg; do
		copy "$file" "$file"
	done
	mv "$work/files" "$interface"
)

[ -n "${TROUPE_JAEGER:-}" ] || [ -x "$program" ] || build_program
if [ "${1:-}" = --print-path ]; then
	echo "$program"
	exit
fi
if [ -z "${TROUPE_JAEGER:-}" ]; then
	[ -d "$interface" ] || copy_interface
	set -- --query.static-files="$interface" "$@"
fi

echo "Jaeger's interface is at http://localhost:16686. Give troupe --otlp-traces-endpoint localhost:4317." >&2
# Jaeger would otherwise trace itself, and listen on every interface.
OTEL_TRACES_SAMPLER=always_off exec "$program" --log-level=error --memory.max-traces=100000 \
	--query.http-server.host-port=127.0.0.1:16686 --query.grpc-server.host-port=127.0.0.1:0 \
	--collector.otlp.grpc.host-port=127.0.0.1:4317 --collector.otlp.http.host-port=127.0.0.1:4318 \
	--collector.grpc-server.host-port=127.0.0.1:0 --collector.http-server.host-port=127.0.0.1:0 \
	--admin.http.host-port=127.0.0.1:0 "$@"
