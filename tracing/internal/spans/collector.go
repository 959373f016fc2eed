package spans

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
	// OTLP over HTTP has its own customary port and path.
	httpPort = "4318"
	httpPath = "/v1/traces"
)

// collector says where spans go.
type collector struct {
	// protocol is OTLP's name for gRPC or for HTTP.
	protocol string
	// address is the collector's.
	address *url.URL
	// inEnvironment leaves the address to the exporter, which reads the
	// variables by the specification's rules.
	inEnvironment bool
}

func env(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// findCollector reads --otlp-traces-endpoint and the OTEL_* variables. It
// returns nil if they name no collector, or turn export off.
func findCollector(flag string) (*collector, error) {
	flag = strings.TrimSpace(flag)
	endpoint := cmp.Or(flag, env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), env("OTEL_EXPORTER_OTLP_ENDPOINT"))
	if endpoint == "" || strings.EqualFold(env("OTEL_SDK_DISABLED"), "true") ||
		strings.EqualFold(env("OTEL_TRACES_EXPORTER"), "none") {
		return nil, nil
	}
	address, err := parseEndpoint(endpoint)
	if err != nil {
		return nil, err
	}
	protocol := strings.ToLower(cmp.Or(
		env("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), env("OTEL_EXPORTER_OTLP_PROTOCOL"), likelyProtocol(address)))
	if protocol != protocolGRPC && protocol != protocolHTTP {
		return nil, fmt.Errorf("the OTLP protocol %q is not supported; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to %s or %s",
			protocol, protocolGRPC, protocolHTTP)
	}
	if protocol == protocolHTTP {
		address.Path = cmp.Or(address.Path, httpPath)
	}
	return &collector{protocol, address, flag == "" && strings.HasPrefix(endpoint, "http")}, nil
}

// parseEndpoint returns an http or https URL with no trailing slash.
func parseEndpoint(endpoint string) (*url.URL, error) {
	spelled := strings.TrimPrefix(endpoint, "grpc://")
	if !strings.Contains(spelled, "://") {
		spelled = "http://" + spelled
	}
	address, err := url.Parse(strings.TrimRight(spelled, "/"))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || !isPlausible(address) {
		return nil, fmt.Errorf("%q is not a collector's address; give --otlp-traces-endpoint HOST:4317 for gRPC, "+
			"or http://HOST:4318/v1/traces for HTTP", endpoint)
	}
	return address, nil
}

// hostName matches a name whose last label is not a number.
var hostName = regexp.MustCompile(`^([\pL\d_-]+\.)*\d*[\pL_-][\pL\d_-]*\.?$`)

// isPlausible catches what a URL's syntax allows but only a slip produces. With one slash
// too few, for example, the scheme becomes the host and the host becomes the path.
func isPlausible(address *url.URL) bool {
	if _, err := netip.ParseAddr(address.Hostname()); err != nil && !hostName.MatchString(address.Hostname()) {
		return false
	}
	port, err := strconv.ParseUint(address.Port(), 10, 16)
	if address.Port() == "" {
		return !strings.HasSuffix(address.Host, ":") && !strings.HasPrefix(address.Path, "//")
	}
	return err == nil && port > 0
}

func likelyProtocol(address *url.URL) string {
	if address.Port() == httpPort || strings.HasSuffix(address.Path, httpPath) {
		return protocolHTTP
	}
	return protocolGRPC
}

// open makes the client. It connects only when there is something to send.
func (c *collector) open(ctx context.Context) (sdk.SpanExporter, error) {
	switch {
	case c.protocol == protocolHTTP && c.inEnvironment:
		return otlptracehttp.New(ctx)
	case c.protocol == protocolHTTP:
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(c.address.String()))
	case c.inEnvironment:
		return otlptracegrpc.New(ctx)
	}
	return otlptracegrpc.New(ctx, otlptracegrpc.WithEndpointURL(c.address.String()))
}

// watched logs when a collector stops and starts taking spans, instead of once
// for each failed batch.
type watched struct {
	sdk.SpanExporter
	// logger takes each change.
	logger *slog.Logger
	// failures counts the batches that were not taken.
	failures atomic.Int64
	// failing is set if the last one was not.
	failing atomic.Bool
}

func (w *watched) ExportSpans(ctx context.Context, batch []sdk.ReadOnlySpan) error {
	err := w.SpanExporter.ExportSpans(ctx, batch)
	switch wasFailing := w.failing.Swap(err != nil); {
	case err != nil && !wasFailing:
		w.logger.Warn("The trace collector is not taking spans, which are dropped until it does. Serving is not affected",
			"error", err)
	case err == nil && wasFailing:
		w.logger.Info("The trace collector is taking spans again")
	}
	if err != nil {
		w.failures.Add(1)
	}
	return nil
}
