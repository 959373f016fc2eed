package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"troupe/messages"
	"troupe/tracing/otlptest"
	"troupe/tracing/report"
)

func TestNoPromptOrOutputIsRecorded(t *testing.T) {
	const secret = "xylophone"
	collector := otlptest.Start(t)
	s := startModel(t, miniModel, []string{"VLLM_LOGGING_LEVEL=DEBUG"}, hostPages(64), "--enable-log-requests",
		"--enable-fault-injection", "--trace-transitions", "--otlp-traces-endpoint="+collector.HTTP)
	private := func(request body) body {
		return request.with(body{
			"messages": []body{{"role": "system", "content": secret}, {"role": "user", "content": "Tell me a story."}},
			"stop":     []string{secret}, "cache_salt": secret, "user": secret,
		})
	}
	if status, _ := s.post("/v1/chat/completions", private(body{"temperature": secret}).String()); status != http.StatusBadRequest {
		t.Errorf("a bad request got status %d", status)
	}

	// Each kind of incident keeps something of its own: a stack, a history.
	forbidden := []string{secret, "Tell me"}
	for _, target := range []messages.FaultTarget{messages.FaultRequest, messages.FaultInvariant, messages.FaultDevice} {
		c := s.open(private(story(1, 400)))
		s.waitTokens(20, c)
		s.fault(messages.Fault{Target: target})
		reply := s.collect(c)[0]
		listed := strings.Trim(fmt.Sprint(reply.IDs[:4]), "[]")
		forbidden = append(forbidden, reply.Content[:16], listed, strings.ReplaceAll(listed, " ", ","))
	}
	s.waitIdle()

	recorded := map[string]string{}
	routes := []string{"/metrics", "/debug/", "/debug/state", "/debug/incidents", "/debug/activity", "/debug/requests"}
	for _, request := range debugRoute[[]report.Request](s, "/debug/requests") {
		routes = append(routes, fmt.Sprint("/debug/requests/", request.Number))
	}
	for _, route := range routes {
		recorded[route] = s.get(route)
	}
	s.signal(syscall.SIGTERM)
	s.wait()
	recorded["the log"], recorded["a span"] = s.log(), collector.Raw()
	if spans := collector.Spans(); len(spans.Named("llm_request")) != 3 || len(spans.Named("restart")) < 3 {
		t.Fatalf("the collector lacks some requests or restarts: %v", spans.Names())
	}
	for place, text := range recorded {
		for _, part := range forbidden {
			if at := strings.Index(text, part); at >= 0 {
				t.Errorf("%s has %q: %q", place, part, text[max(0, at-100):at+len(part)])
			}
		}
	}
}
