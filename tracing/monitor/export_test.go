package monitor

import (
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/journal"
	"troupe/tracing/internal/spans"
	"troupe/tracing/otlptest"
	"troupe/tracing/report"
)

// tickLater does the journal's periodic work as if that much more time had passed.
func (s *script) tickLater(after time.Duration) {
	locked(s.Monitor, func() []journal.Incident { return s.engines[0].journal.Tick(time.Now().Add(after)) })
}

func expectWholeAndOnce(t *testing.T, all otlptest.Spans, stays ...string) {
	t.Helper()
	root := all.Named("llm_request")[0]
	expectChildren(t, all, root, stays...)
	if chunks := all.Named("prefill_chunk"); len(chunks) != 1 || all.Gap(root) != 0 {
		t.Errorf("%d chunks, and a gap of %v", len(chunks), all.Gap(root))
	}
}

func TestFinishedSpansLeaveBeforeTheirRequestEnds(t *testing.T) {
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
	collector := otlptest.Start(t)
	s := play(t, Config{OTLPEndpoint: collector.GRPC})
	s.arrive(1)
	s.decode(1)
	s.tickLater(time.Minute)
	for deadline := time.Now().Add(time.Minute); len(collector.Spans().Named("prefilling")) == 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("nothing of the live request arrived")
		}
	}
	early := collector.Spans()
	if len(early.Named("llm_request"))+len(early.Named("decoding")) > 0 {
		t.Errorf("spans left before they ended: %v", early.Names())
	}
	expectAttributes(t, early.Named("preparing")[0], map[string]string{"gen_ai.request.id": "chatcmpl-1"})
	s.move(1, tracing.Paused, nil)
	s.tickLater(2 * time.Minute)
	s.end(1, messages.ReasonAbort)
	s.finish()
	expectWholeAndOnce(t, collector.Spans(), "preparing", "waiting", "prefilling", "decoding", "paused")
}

func TestALongRequestThatFailsLateIsWholeDespiteSampling(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	all := traced(t, func(s *script) {
		s.arrive(1)
		s.decode(1)
		s.tickLater(time.Minute)
		s.end(1, messages.ReasonError)
	})
	expectWholeAndOnce(t, all, "preparing", "waiting", "prefilling", "decoding")
}

func TestSpansNameTheQueueTheModelAndTheService(t *testing.T) {
	all := traced(t, func(s *script) {
		for request := range uint64(3) {
			s.arrive(request + 1)
		}
		s.decode(1)
		s.serve(4)
		s.move(5, tracing.Waiting, &tracing.Arrived{RequestID: "last", Route: "/v1/messages"})
		s.blocks(tracing.Evict, messages.Window, tracing.Cached, tracing.Free, 5)
	})
	root := all.Where(func(s otlptest.Span) bool { return s.Server && s.Attributes["gen_ai.request.id"] == "last" })[0]
	expectAttributes(t, root, map[string]string{"gen_ai.request.model": "mini", "http.route": "/v1/messages"})
	expectAttributes(t, all.Under(root)[1], map[string]string{"troupe.queue.waiting": "2", "troupe.queue.running": "1"})
	if engine := all.Named("engine")[0]; engine.Service != "troupe-engine" || root.Service != "troupe" {
		t.Errorf("the engine's trace is in the service %s, and a request's in %s", engine.Service, root.Service)
	}
}

func TestEveryTransitionCanBeExported(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	collector := otlptest.Start(t)
	s := play(t, Config{OTLPEndpoint: collector.GRPC, EveryTransition: true})
	const evictions = 600
	for range evictions {
		s.blocks(tracing.Evict, messages.Window, tracing.Cached, tracing.Free, 1)
	}
	s.serve(1)
	s.finish()
	all := collector.Spans()
	seen := map[string]bool{}
	for _, span := range all.Named("block-group move") {
		seen[span.Attributes["troupe.sequence"]] = true
	}
	if moves := all.Named("request move"); len(seen) != evictions || len(moves) != 4 {
		t.Fatalf("%d evictions and %d moves of the request arrived", len(seen), len(moves))
	}
	expectAttributes(t, all.Named("block-group move")[0], map[string]string{"troupe.from": "cached", "troupe.to": "free"})
}

func TestARefusalIsCountedKeptAndTraced(t *testing.T) {
	collector := otlptest.Start(t)
	s := play(t, Config{OTLPEndpoint: collector.GRPC})
	s.serve(1)
	first := spans.NewID().Trace
	for i := range 300 {
		refusal := report.Refusal{
			ID: strconv.Itoa(i), Trace: messages.TraceContext{TraceID: spans.NewID().Trace}, Route: "/v1/messages", Arrived: time.Now(),
			Status: http.StatusTooManyRequests, Kind: report.RefusedQueue, Reason: "the queue is full",
		}
		if i == 0 {
			refusal.Trace.TraceID = first
		}
		s.Refused(refusal)
	}
	s.expectMetrics(`
		troupe_requests_refused_total{reason="queue_full",status="429"} 300
		troupe_requests_refused_total{reason="unauthorized",status="401"} 0`)
	if !slices.ContainsFunc(s.Requests(""), func(r report.Request) bool { return r.Outcome == report.RequestFinished }) {
		t.Error("the refusals hide the request that was served")
	}
	line := s.Requests(first.String())[0]
	timeline, _ := s.Timeline(line.Number)
	if line.Outcome != report.RequestRefused || line.Status != http.StatusTooManyRequests || timeline.Error != "the queue is full" {
		t.Errorf("the refusal is listed as %+v, with the timeline %+v", line, timeline)
	}
	s.finish()
	span := collector.Spans().Where(func(span otlptest.Span) bool { return span.TraceID == first.String() })[0]
	expectAttributes(t, span, map[string]string{"http.response.status_code": "429", "troupe.refusal.kind": "queue_full"})
}
