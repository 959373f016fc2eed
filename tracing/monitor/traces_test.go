package monitor

import (
	"slices"
	"strings"
	"testing"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/otlptest"
	"troupe/tracing/report"
)

// traced plays a script to a collector and returns what arrived.
func traced(t *testing.T, scene func(*script)) otlptest.Spans {
	t.Helper()
	collector := otlptest.Start(t)
	s := play(t, Config{OTLPEndpoint: collector.GRPC})
	scene(s)
	s.finish()
	return collector.Spans()
}

func expectChildren(t *testing.T, all otlptest.Spans, parent otlptest.Span, names ...string) otlptest.Spans {
	t.Helper()
	children := all.Under(parent)
	if !slices.Equal(children.Names(), names) {
		t.Fatalf("%s has the children %v, want %v", parent.Name, children.Names(), names)
	}
	return children
}

func expectAttributes(t *testing.T, span otlptest.Span, want map[string]string) {
	t.Helper()
	for key, value := range want {
		if span.Attributes[key] != value {
			t.Errorf("%s has %s = %q, want %q", span.Name, key, span.Attributes[key], value)
		}
	}
}

func TestTraceOfARestoredRequest(t *testing.T) {
	all := traced(t, func(s *script) {
		s.arriveFrom(1, messages.TraceContext{TraceID: [16]byte{15: 1}, ParentID: [8]byte{7: 2}, ParentSampled: true})
		s.restore(1)
	})
	root := all.Named("llm_request")[0]
	if root.TraceID != "00000000000000000000000000000001" || root.ParentID != "0000000000000002" ||
		!root.Server || root.Failed || root.Scope != "vllm.llm_engine" || root.Service != "troupe" || all.Gap(root) != 0 {
		t.Errorf("the root is %+v, with a gap of %v", root, all.Gap(root))
	}
	expectAttributes(t, root, map[string]string{
		"gen_ai.request.id": "chatcmpl-1", "gen_ai.request.temperature": "0.7", "gen_ai.request.top_p": "",
		"gen_ai.usage.prompt_tokens": "100", "gen_ai.usage.completion_tokens": "6",
		"troupe.hit.blocks.full.device": "1", "troupe.hit.blocks.window.host": "4",
	})
	stays := expectChildren(t, all, root, "preparing", "waiting", "restoring", "prefilling", "decoding")
	expectAttributes(t, stays[1], map[string]string{"troupe.wait.reason": "kv-pages"})
	load := expectChildren(t, all, stays[2], "load")[0]
	expectAttributes(t, load, map[string]string{"troupe.bytes": "4096"})
	expectChildren(t, all, load, "queued", "copying")
	expectChildren(t, all, expectChildren(t, all, stays[3], "prefill_chunk", "prefill_chunk")[0], "encode_images")
	expectAttributes(t, stays[4], map[string]string{"troupe.steps": "2", "troupe.drafts.acceptance": "0.75"})
}

func TestTroubledRequestsAreExportedDespiteSampling(t *testing.T) {
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	all := traced(t, func(s *script) {
		s.serve(1)
		s.arrive(2)
		s.decode(2)
		s.killWorker(2)
		s.end(2, messages.ReasonStop)
		s.arrive(3)
		s.end(3, messages.ReasonError)
	})
	roots := all.Named("llm_request")
	if len(roots) != 2 || roots[0].Failed || !roots[1].Failed {
		t.Fatalf("exported %+v", roots)
	}
	restart := all.Named("restart")[0]
	expectChildren(t, all, restart, "worker starting")
	stays := expectChildren(t, all, roots[0], "preparing", "waiting", "prefilling", "decoding", "recovering", "decoding")
	if want := []string{restart.ID}; !slices.Equal(roots[0].Links, want) || !slices.Equal(stays[4].Links, want) {
		t.Errorf("the root links to %v and its recovery to %v, want %v", roots[0].Links, stays[4].Links, want)
	}
	if workers := all.Named("worker"); len(workers) != 1 || !workers[0].Failed {
		t.Errorf("exported the workers %+v, want only the one that died", workers)
	}
}

func TestAnUnsampledParentIsObeyed(t *testing.T) {
	all := traced(t, func(s *script) {
		s.arriveFrom(1, messages.TraceContext{TraceID: [16]byte{1}, ParentID: [8]byte{2}})
		s.end(1, messages.ReasonStop)
		s.serve(2)
	})
	if roots := all.Named("llm_request"); len(roots) != 1 || roots[0].Attributes["gen_ai.request.id"] != "chatcmpl-2" {
		t.Errorf("exported %+v", roots)
	}
}

func TestALongReplyMakesABoundedTrace(t *testing.T) {
	all := traced(t, func(s *script) {
		s.arrive(1)
		s.decode(1)
		for token := 1; token < 100_000; token++ {
			s.move(1, tracing.Decoding, &tracing.Advanced{Delivered: 1})
			switch token % 50 {
			case 0:
				s.move(1, tracing.Paused, nil)
			case 25:
				s.move(1, tracing.Preempted, &tracing.Deferred{Reason: tracing.WaitPages})
				s.move(1, tracing.Prefilling, &tracing.Admitted{})
				s.move(1, tracing.Decoding, &tracing.Advanced{PrefillTokens: 16})
			}
		}
		s.end(1, messages.ReasonLength)
	})
	root := all.Named("llm_request")[0]
	expectAttributes(t, root, map[string]string{"gen_ai.usage.completion_tokens": "100000", "troupe.preemptions": "2000"})
	if len(all) > 140 || len(all.Named("folded")) != 1 || all.Gap(root) != 0 {
		t.Errorf("%d spans, with a gap of %v: %v", len(all), all.Gap(root), all.Under(root).Names())
	}
}

func TestWorkOfNoRequestHasBoundedTraces(t *testing.T) {
	all := traced(t, func(s *script) {
		s.blocks(tracing.Evict, messages.Window, tracing.Cached, tracing.Free, 5)
		for id := range uint64(100) {
			s.schedule(&tracing.Ordered{Copy: &messages.Copy{ID: id + 1, To: messages.Host}})
			s.schedule(&tracing.Copied{Transfer: id + 1, To: messages.Host, OK: id > 0})
		}
	})
	stores := all.Named("store")
	if len(stores) != 100 || !stores[0].Failed || stores[1].Failed || len(all.Named("engine")) < 2 {
		t.Errorf("%d stores in %d traces", len(stores), len(all.Named("engine")))
	}
	expectAttributes(t, all.Named("block-group transitions")[0],
		map[string]string{"troupe.blocks.evict.window.device": "5", "move/troupe.from": "cached"})
}

func TestEveryWayToNameTheCollector(t *testing.T) {
	collector := otlptest.Start(t)
	httpBase := strings.TrimSuffix(collector.HTTP, "/v1/traces")
	for name, c := range map[string]struct {
		flag string
		env  []string
	}{
		"grpc scheme": {flag: "grpc://" + collector.GRPC},
		"http scheme": {flag: "http://" + collector.GRPC + "/"},
		"http path":   {flag: collector.HTTP},
		"http base":   {httpBase, []string{"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/protobuf"}},
		"variable":    {"", []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.GRPC}},
		"variables":   {"", []string{"OTEL_EXPORTER_OTLP_ENDPOINT", httpBase, "OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("OTEL_SERVICE_NAME", name)
			for pair := range slices.Chunk(c.env, 2) {
				t.Setenv(pair[0], pair[1])
			}
			s := play(t, Config{OTLPEndpoint: c.flag})
			s.move(1, tracing.Waiting, &tracing.Arrived{RequestID: "not \xff UTF-8"})
			s.finish()
			if !slices.ContainsFunc(collector.Spans(), func(span otlptest.Span) bool { return span.Service == name }) {
				t.Errorf("nothing arrived:\n%s", &s.log)
			}
		})
	}
	if _, err := Start(Config{OTLPEndpoint: "udp://jaeger:6831"}); err == nil || !strings.Contains(err.Error(), "HOST:4317") {
		t.Errorf("a wrong scheme gives %v", err)
	}
}

func TestAHungCollectorLosesTracesButNoCounts(t *testing.T) {
	s := play(t, Config{OTLPEndpoint: otlptest.Hung(t)})
	defer s.abandon()
	for request := range uint64(20_000) {
		s.serve(request + 1)
	}
	s.expectMetrics(`
		vllm:request_success_total{finished_reason="stop"} 20000
		vllm:num_requests_running 0`)
	if dropped := s.reading().DroppedTraces; dropped < 15_000 {
		t.Errorf("only %d traces were dropped, so the rest are in memory", dropped)
	}
	if kept := s.Requests(""); len(kept) != listedRequests || kept[0].ID != "chatcmpl-20000" {
		t.Errorf("%d requests are listed, from %+v", len(kept), kept[0])
	}
}

func TestEachIncidentIsLoggedOnceAndKept(t *testing.T) {
	s := play(t, Config{})
	s.arrive(1)
	s.decode(1)
	s.killWorker(1)
	s.move(1, tracing.Recovering, &tracing.Incident{
		Scope: tracing.ScopeRequest, Cause: "token sent twice", Violation: &tracing.Violation{Invariant: 10, Name: "once"},
	})
	if incident := s.Incidents()[0]; incident.Outcome != report.Open {
		t.Errorf("a request's incident is %s before the request goes on", incident.Outcome)
	}
	s.end(1, messages.ReasonError)
	s.expectMetrics(`
		troupe_restarts_total{scope="request"} 1
		troupe_restarts_total{scope="worker"} 1
		troupe_restarts_total{scope="engine"} 0`)
	s.finish()

	entries := strings.Split(strings.TrimSpace(s.log.String()), "\n")
	incidents := s.Incidents()
	if len(entries) != 2 || len(incidents) != 2 {
		t.Fatalf("%d incidents are kept, and the log is:\n%s", len(incidents), &s.log)
	}
	expectContains(t, entries[0], "level=WARN", "scope=worker", `cause="worker 0 was killed"`,
		"requests_touched=1 request_ids=[chatcmpl-1] recovery_seconds=", "trace_id="+incidents[1].TraceID, "advice=")
	expectContains(t, entries[1], "level=ERROR", "scope=request", "invariant=10")
	expectContains(t, strings.Join(incidents[1].Transitions, "\n"), "worker 0: starting -move-> dead", "Cause:killed")

	timeline, _ := s.Timeline(s.Requests("cmpl-1")[0].Number)
	if last := timeline.Children[len(timeline.Children)-1]; timeline.Error == "" || last.Name != "recovering" {
		t.Errorf("the timeline is %+v", timeline)
	}
}
