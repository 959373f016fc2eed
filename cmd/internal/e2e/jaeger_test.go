//go:build long

package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"troupe/tracing/otlptest"
)

// jaeger is a running Jaeger.
type jaeger struct {
	// otlp is the address that takes spans.
	otlp string
	// query is the address of its query API.
	query string
}

// startJaeger needs Jaeger 1.x's all-in-one, which jaeger.sh builds.
func startJaeger(t *testing.T) jaeger {
	program := needProgram(t, os.Getenv("TROUPE_JAEGER"), "jaeger-all-in-one")
	j := jaeger{otlp: otlptest.Vacant(t), query: otlptest.Vacant(t)}
	args := []string{"--collector.otlp.grpc.host-port=" + j.otlp, "--query.http-server.host-port=" + j.query}
	for _, unused := range []string{
		"admin.http", "collector.otlp.http", "collector.grpc-server", "collector.http-server", "query.grpc-server",
	} {
		args = append(args, "--"+unused+".host-port="+otlptest.Vacant(t))
	}
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "OTEL_TRACES_SAMPLER=always_off") // Jaeger would trace itself.
	launchCommand(t, command).await("Jaeger answers", func() bool {
		return fetchJSON("http://"+j.query+"/api/services", &struct{}{})
	})
	return j
}

// spans returns those of the traces at a path below /api/traces.
func (j jaeger) spans(path string) (all otlptest.Spans) {
	var answer struct {
		Data []struct{ Spans []jaegerSpan }
	}
	fetchJSON("http://"+j.query+"/api/traces"+path, &answer)
	for _, trace := range answer.Data {
		for _, span := range trace.Spans {
			all = append(all, span.convert())
		}
	}
	return all
}

func (j jaeger) trace(id string) otlptest.Spans { return j.spans("/" + id) }

func TestJaegerFindsEachRequestsLife(t *testing.T) {
	j := startJaeger(t)
	s := start(t, eventfulFlags("--otlp-traces-endpoint="+j.otlp)...)
	expectLives(t, s.live(), func(name, key, value string) otlptest.Spans {
		search := url.Values{"service": {"troupe"}, "operation": {name}, "tags": {fmt.Sprintf("{%q:%q}", key, value)}}
		return j.spans("?" + search.Encode())
	})
}

func TestJaegerFindsEachKindOfStall(t *testing.T) {
	j := startJaeger(t)
	start(t, stallFlags(j.otlp)...).expectStalls(t, j.trace)
	start(t, fewPagesFlags(j.otlp)...).expectStallForPages(j.trace)
}

func TestJaegerFindsARefusalByItsTraceID(t *testing.T) {
	j := startJaeger(t)
	start(t, refusalFlags(j.otlp)...).expectRefusalsTraced(j.trace)
}

// jaegerSpan is a span in Jaeger's query API, whose times are in microseconds.
type jaegerSpan struct {
	TraceID, SpanID, OperationName string
	StartTime, Duration            int64
	References                     []struct{ RefType, SpanID string }
	Tags                           []struct {
		Key   string
		Value json.RawMessage
	}
}

func (j jaegerSpan) convert() otlptest.Span {
	span := otlptest.Span{
		TraceID: j.TraceID, ID: j.SpanID, Name: j.OperationName, Attributes: map[string]string{},
		Start: time.UnixMicro(j.StartTime), End: time.UnixMicro(j.StartTime + j.Duration),
	}
	for _, reference := range j.References {
		if reference.RefType == "CHILD_OF" {
			span.ParentID = reference.SpanID
		} else {
			span.Links = append(span.Links, reference.SpanID)
		}
	}
	for _, tag := range j.Tags {
		span.Attributes[tag.Key] = strings.Trim(string(tag.Value), `"`)
	}
	span.Failed = span.Attributes["error"] == "true"
	return span
}
