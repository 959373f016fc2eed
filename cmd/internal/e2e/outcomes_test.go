package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"troupe/tracing/otlptest"
	"troupe/tracing/report"
)

// form is one way to ask: an API, whole or streamed.
type form struct {
	// path is the API's route.
	path string
	// prefix begins the ids of its replies.
	prefix string
	// choices is the request's n.
	choices int64
	// streamed asks for a stream.
	streamed bool
}

func everyForm() (forms []form) {
	for _, streamed := range []bool{false, true} {
		forms = append(forms,
			form{chatAPI.path, "chatcmpl-", 2, streamed}, form{"/v1/completions", "cmpl-", 2, streamed},
			form{responsesAPI.path, "resp_", 1, streamed}, form{messagesAPI.path, "msg_", 1, streamed})
	}
	return forms
}

// everyFormsChoices is how many requests the engine sees for everyForm.
const everyFormsChoices = 12

func (f form) request(tokens int) body {
	question := strings.Repeat("Tell me a story. ", 8)
	request := body{"stream": f.streamed, "ignore_eos": true}
	switch f.path {
	case responsesAPI.path:
		return request.with(body{"input": question, "max_output_tokens": tokens})
	case messagesAPI.path:
		return request.with(ask(question)).with(body{"max_tokens": tokens})
	case chatAPI.path:
		return request.with(ask(question)).with(body{"max_tokens": tokens, "n": f.choices, "temperature": 1})
	}
	return request.with(body{"prompt": question, "max_tokens": tokens, "n": f.choices})
}

func (f form) id(round string) string { return fmt.Sprintf("%s-%s%t", round, f.prefix, f.streamed) }

// call reads the whole answer, and returns its trace id, or "" if there was no answer.
func (s *server) call(ctx context.Context, path, id string, request body) (traceID string) {
	sent, _ := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, strings.NewReader(request.String()))
	sent.Header.Set("X-Request-Id", id)
	response, err := http.DefaultClient.Do(sent)
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	_, _ = io.Copy(io.Discard, response.Body) // The log says how it went.
	return response.Header.Get("X-Trace-Id")
}

// closingLine waits for the one closing line of the request whose id ends with id.
func (s *server) closingLine(id string) gjson.Result {
	s.t.Helper()
	var found []gjson.Result
	s.await("the log closes "+id, func() bool {
		for line := range strings.Lines(s.log()) {
			if entry := gjson.Parse(line); strings.HasSuffix(entry.Get("request_id").Str, id) && strings.HasSuffix(line, "\n") {
				found = append(found, entry)
			}
		}
		return len(found) > 0
	})
	if len(found) > 1 {
		s.t.Errorf("%s was closed more than once: %v", id, found)
	}
	return found[0]
}

// freezeMidway sends a request in each form, and stops the worker once each has some tokens.
func (s *server) freezeMidway(ctx context.Context, round string) {
	for _, f := range everyForm() {
		go s.call(ctx, f.path, f.id(round), f.request(8000))
	}
	s.await("each choice has tokens", func() bool {
		behind := func(r report.Request) bool { return r.OutputTokens < 8 }
		return len(slices.DeleteFunc(debugRoute[[]report.Request](s, "/debug/requests?id="+round), behind)) == everyFormsChoices
	})
	s.kill(s.state().Workers[0], syscall.SIGSTOP)
}

func (s *server) expectCut(round string, outcome report.RequestOutcome, reason string) {
	s.t.Helper()
	for _, f := range everyForm() {
		line := s.closingLine(f.id(round))
		if line.Get("outcome").Str != string(outcome) || !strings.Contains(line.Get("reason").Str, reason) ||
			line.Get("output_tokens").Int() == 0 || line.Get("longest_gap_seconds").Float() <= 0 ||
			f.streamed != (line.Get("status").Int() == http.StatusOK) {
			s.t.Errorf("want %s because %q, with its tokens: %s", outcome, reason, line)
		}
	}
}

func TestTheLogSaysHowEachRequestEnded(t *testing.T) {
	t.Parallel()
	s := start(t, "--log-format=json", "--worker-timeout=600", "--max-restarts=0")
	s.chat(form{path: chatAPI.path, choices: 1}.request(1))
	for _, f := range everyForm() {
		traceID := s.call(t.Context(), f.path, f.id("served"), f.request(5))
		line := s.closingLine(f.id("served"))
		want := fmt.Sprintf(`["finished",%q,%q,200,%d,%d]`, f.prefix+f.id("served"), traceID, f.choices, 5*f.choices)
		first := line.Get("first_token_seconds").Float()
		if line.Get("[outcome,request_id,trace_id,status,choices,output_tokens]").Raw != want ||
			first <= 0 || first+line.Get("longest_gap_seconds").Float() > line.Get("seconds").Float() ||
			line.Get("prompt_tokens").Int() <= line.Get("cached_tokens").Int() ||
			f.path != "/v1/completions" && line.Get("cached_tokens").Int() == 0 || line.Get("took").Int() == 0 {
			t.Errorf("want %s, with times and cache hits: %s", want, line)
		}

		s.call(t.Context(), f.path, f.id("wrong"), f.request(5).with(body{"top_p": 7}))
		if line := s.closingLine(f.id("wrong")); line.Get("[outcome,status,field]").Raw != `["refused",400,"top_p"]` {
			t.Errorf("want a refusal: %s", line)
		}
	}

	ctx, hangUp := context.WithCancel(t.Context())
	s.freezeMidway(ctx, "dropped")
	hangUp()
	s.expectCut("dropped", report.RequestAborted, "the client has gone")
	s.kill(s.state().Workers[0], syscall.SIGCONT)

	s.freezeMidway(t.Context(), "broken")
	s.kill(s.state().Workers[0], syscall.SIGKILL)
	s.expectCut("broken", report.RequestFailed, "the engine gave up")
	s.wait()
}

func TestTheLogSaysWhatAShutdownCut(t *testing.T) {
	t.Parallel()
	s := start(t, "--log-format=json")
	s.freezeMidway(t.Context(), "stopped")
	s.signal(syscall.SIGTERM)
	s.expectCut("stopped", report.RequestAborted, "the server is stopping")
	s.wait()
}

func TestRefusalsAreToldApartAndTraced(t *testing.T) {
	t.Parallel()
	collector := otlptest.Start(t)
	s := start(t, refusalFlags(collector.GRPC)...)
	s.expectRefusalsTraced(func(traceID string) otlptest.Spans {
		return collector.Spans().Where(func(span otlptest.Span) bool { return span.TraceID == traceID })
	})
}

// refusalFlags make a server with one slot, and one place in its queue.
func refusalFlags(endpoint string) []string {
	return []string{"--log-format=json", "--otlp-traces-endpoint=" + endpoint, "--max-num-seqs=1", "--max-queued-requests=1"}
}

// expectRefusalsTraced needs a server with refusalFlags.
func (s *server) expectRefusalsTraced(traceOf func(id string) otlptest.Spans) {
	running := s.open(story(1, 8000))
	s.waitTokens(1, running)
	waiting := s.open(story(2, 1))
	s.waitRequests(1, "waiting")
	refused := map[report.RefusalKind]string{}
	refused[report.RefusedQueue] = s.call(s.t.Context(), chatAPI.path, string(report.RefusedQueue), ask("Hello"))
	running.cancel()
	s.collect(waiting)
	for kind, request := range map[report.RefusalKind]body{
		report.RefusedInvalid: {"temperature": "hot"}, report.RefusedLength: {"max_tokens": 9000}, report.RefusedUnknown: {"model": "other"},
	} {
		refused[kind] = s.call(s.t.Context(), chatAPI.path, string(kind), ask("Hello").with(request))
	}
	for kind, traceID := range refused {
		status := s.closingLine(string(kind)).Get("status")
		if count := s.metric("troupe_requests_refused_total", `reason="`+string(kind), `status="`+status.Raw); count != 1 {
			s.t.Errorf("%v refusals are counted as %s", count, kind)
		}
		if listed := debugRoute[[]report.Request](s, "/debug/requests?id="+traceID); len(listed) != 1 || int64(listed[0].Status) != status.Int() {
			s.t.Errorf("the page has %+v for %s", listed, kind)
		}
		s.await("the collector has the refusal", func() bool { return len(traceOf(traceID)) > 0 })
		if span := traceOf(traceID)[0]; span.Attributes["troupe.refusal.kind"] != string(kind) || span.Attributes["http.route"] != chatAPI.path {
			s.t.Errorf("the collector has %+v for %s", span, kind)
		}
	}
}
