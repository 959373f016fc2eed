// Package otlptest is an OTLP collector for tests, on the loopback interface.
package otlptest

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Span is a span as it was received. Ids are in hex, and values in text.
type Span struct {
	// TraceID is the id of its trace.
	TraceID string
	// ID is its own.
	ID string
	// ParentID is that of its parent, or empty.
	ParentID string
	// Name is the span's.
	Name string
	// Scope is the name of its instrumentation scope.
	Scope string
	// Service is the resource's service.name.
	Service string
	// Server is set if that is the span's kind.
	Server bool
	// Failed is set if its status is an error.
	Failed bool
	// Start is when it began.
	Start time.Time
	// End is when it ended.
	End time.Time
	// Attributes has the span's own, and its events' under "EVENT/KEY".
	Attributes map[string]string
	// Links has the ids of the linked spans.
	Links []string
}

// Spans is any number of traces.
type Spans []Span

// Where returns the spans that match, in the order they started.
func (all Spans) Where(match func(Span) bool) Spans {
	found := slices.DeleteFunc(slices.Clone(all), func(s Span) bool { return !match(s) })
	slices.SortStableFunc(found, func(a, b Span) int { return a.Start.Compare(b.Start) })
	return found
}

// Named returns the spans of that name.
func (all Spans) Named(name string) Spans {
	return all.Where(func(s Span) bool { return s.Name == name })
}

// Under returns the children of parent.
func (all Spans) Under(parent Span) Spans {
	return all.Where(func(s Span) bool { return s.ParentID == parent.ID })
}

// Names returns the name of each span.
func (all Spans) Names() (names []string) {
	for _, span := range all {
		names = append(names, span.Name)
	}
	return names
}

// Gap returns the widest gap or overlap that the children of parent leave in it.
func (all Spans) Gap(parent Span) (widest time.Duration) {
	end := parent.Start
	for _, child := range all.Under(parent) {
		widest = max(widest, child.Start.Sub(end).Abs())
		end = child.End
	}
	return max(widest, parent.End.Sub(end).Abs())
}

// Collector keeps all that it is sent.
type Collector struct {
	collector.UnimplementedTraceServiceServer
	// GRPC is its endpoint for gRPC.
	GRPC string
	// HTTP is its endpoint for HTTP.
	HTTP string

	// mutex guards the fields below.
	mutex sync.Mutex
	// spans has every span so far.
	spans Spans
	// raw has the bytes of every batch.
	raw []byte
}

// Start returns a Collector that stops when the test ends.
func Start(t testing.TB) *Collector {
	t.Helper()
	c := &Collector{}
	listener := listen(t)
	server := grpc.NewServer()
	collector.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/traces", c.exportHTTP)
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)
	c.GRPC = listener.Addr().String()
	c.HTTP = web.URL + "/v1/traces"
	return c
}

// Hung returns an address that takes connections and never answers.
func Hung(t testing.TB) string { return listen(t).Addr().String() }

// Vacant returns an address that was just listened on and is now free: a stopped
// collector's, or one for a server to take.
func Vacant(t testing.TB) string {
	listener := listen(t)
	_ = listener.Close()
	return listener.Addr().String()
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Spans returns what has arrived.
func (c *Collector) Spans() Spans {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.spans)
}

// Raw returns every byte of every export, for a search that misses no field.
func (c *Collector) Raw() string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return string(c.raw)
}

func (c *Collector) exportHTTP(w http.ResponseWriter, r *http.Request) {
	var request collector.ExportTraceServiceRequest
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = proto.Unmarshal(body, &request)
	}
	if err == nil {
		_, err = c.Export(r.Context(), &request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}

// Export is the gRPC service.
func (c *Collector) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	raw, err := proto.Marshal(request)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.raw = append(c.raw, raw...)
	for _, resource := range request.ResourceSpans {
		service := addText(map[string]string{}, "", resource.Resource.Attributes)["service.name"]
		for _, scope := range resource.ScopeSpans {
			for _, received := range scope.Spans {
				span := convert(received)
				span.Scope = scope.Scope.Name
				span.Service = service
				c.spans = append(c.spans, span)
			}
		}
	}
	return &collector.ExportTraceServiceResponse{}, err
}

func convert(s *trace.Span) Span {
	span := Span{
		TraceID: hex.EncodeToString(s.TraceId), ID: hex.EncodeToString(s.SpanId), ParentID: hex.EncodeToString(s.ParentSpanId),
		Name: s.Name, Server: s.Kind == trace.Span_SPAN_KIND_SERVER, Failed: s.Status.GetCode() == trace.Status_STATUS_CODE_ERROR,
		Start: time.Unix(0, int64(s.StartTimeUnixNano)), End: time.Unix(0, int64(s.EndTimeUnixNano)),
		Attributes: addText(map[string]string{}, "", s.Attributes),
	}
	for _, event := range s.Events {
		addText(span.Attributes, event.Name+"/", event.Attributes)
	}
	for _, link := range s.Links {
		span.Links = append(span.Links, hex.EncodeToString(link.SpanId))
	}
	return span
}

func addText(text map[string]string, prefix string, attributes []*common.KeyValue) map[string]string {
	for _, a := range attributes {
		switch value := a.Value.Value.(type) {
		case *common.AnyValue_IntValue:
			text[prefix+a.Key] = fmt.Sprint(value.IntValue)
		case *common.AnyValue_DoubleValue:
			text[prefix+a.Key] = fmt.Sprint(value.DoubleValue)
		default:
			text[prefix+a.Key] = a.Value.GetStringValue()
		}
	}
	return text
}
