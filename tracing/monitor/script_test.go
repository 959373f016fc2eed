package monitor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

type trusting struct{}

func (trusting) Check(*tracing.Record) *tracing.Violation { return nil }

// script plays an engine's records to a Monitor.
type script struct {
	*Monitor
	t testing.TB
	// log may be read once the Monitor is closed.
	log    bytes.Buffer
	states map[uint64]tracing.State
	// engine is the one whose records are played.
	engine int
}

func play(t testing.TB, config Config) *script {
	t.Helper()
	s := &script{t: t, states: map[uint64]tracing.State{}}
	config.Checker, config.Logger = trusting{}, slog.New(slog.NewTextHandler(&s.log, nil))
	config.ModelName, config.PrefixCaching = "mini", true
	config.Setup.MaxContextTokens = 4096
	config.Setup.DraftTokens = 2
	config.Setup.HostBytes = 1 << 29
	// A busy machine must not add stalls to a script.
	config.StallTime = cmp.Or(config.StallTime, time.Hour)
	var err error
	if s.Monitor, err = Start(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.finish)
	s.begin(1)
	return s
}

func (s *script) finish() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := s.Close(ctx); err != nil {
		s.t.Error(err)
	}
}

// abandon closes the Monitor without waiting for its collector.
func (s *script) abandon() {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.Close(ctx)
}

func (s *script) commit(actor tracing.Actor, id uint64, from, to tracing.State, detail tracing.Detail) {
	record := tracing.Record{Epoch: 2, Actor: actor, ID: id, From: from, To: to, Detail: detail}
	if from != to {
		record.Event = "move"
	}
	s.pass(record)
}

func (s *script) pass(records ...tracing.Record) {
	if violation := s.engines[s.engine].recorder.Commit(records); violation != nil {
		s.t.Fatal(violation)
	}
}

func (s *script) schedule(detail tracing.Detail) {
	s.commit(tracing.Scheduler, 0, tracing.Planning, tracing.Planning, detail)
}

func (s *script) begin(epoch uint64) {
	s.pass(tracing.Record{Epoch: epoch, Actor: tracing.Scheduler, Detail: &tracing.Began{
		Layout: messages.Layout{PagesPerBlock: [2]int{1, 10}, WindowTokens: 64}, Pages: [2]int{100, 400},
	}})
}

func (s *script) move(request uint64, to tracing.State, detail tracing.Detail) {
	s.commit(tracing.Request, request, cmp.Or(s.states[request], tracing.New), to, detail)
	s.states[request] = to
}

func (s *script) arrive(request uint64) {
	s.arriveFrom(request, messages.TraceContext{TraceID: spans.NewID().Trace})
}

func (s *script) arriveFrom(request uint64, client messages.TraceContext) {
	s.move(request, tracing.Waiting, &tracing.Arrived{
		RequestID: fmt.Sprint("chatcmpl-", request), Choices: 1, At: time.Now(), Trace: client,
		PromptTokens: 100, MaxTokens: 50, Temperature: 0.7,
	})
}

// decode takes a waiting request to its first token, with no hit.
func (s *script) decode(request uint64) {
	s.move(request, tracing.Prefilling, &tracing.Admitted{First: true, Tokens: 100})
	s.move(request, tracing.Decoding, &tracing.Advanced{PrefillTokens: 100, Delivered: 1})
}

func (s *script) end(request uint64, reason messages.Reason) {
	s.move(request, tracing.Finished, &tracing.Ended{Reason: reason})
}

func (s *script) serve(request uint64) {
	s.arrive(request)
	s.decode(request)
	s.end(request, messages.ReasonStop)
}

// restore plays a request with a hit in each tier, an image and drafts.
func (s *script) restore(request uint64) {
	s.move(request, tracing.Waiting, &tracing.Deferred{Reason: tracing.WaitPages})
	s.schedule(&tracing.Ordered{Copy: &messages.Copy{ID: 9, To: messages.Device, Source: []int32{1, 2, 3}}, Request: request})
	s.move(request, tracing.Restoring, &tracing.Admitted{
		First: true, Tokens: 100, DeviceTokens: 16, HostTokens: 48, Blocks: [2][2]int{{1, 3}, {0, 4}}, Transfer: 9,
	})
	s.commit(tracing.Transfer, 9, tracing.Queued, tracing.Copying, nil)
	s.schedule(&tracing.Copied{Transfer: 9, To: messages.Device, OK: true, Bytes: 4096, Elapsed: time.Second / 2})
	s.move(request, tracing.Prefilling, nil)
	s.move(request, tracing.Prefilling, &tracing.Advanced{Position: 64, PrefillTokens: 20, Images: 2, ImageHits: 1})
	s.move(request, tracing.Decoding, &tracing.Advanced{Position: 84, PrefillTokens: 16, Delivered: 1})
	s.move(request, tracing.Decoding, &tracing.Advanced{Delivered: 3, Drafts: 2, Accepted: 2})
	s.move(request, tracing.Decoding, &tracing.Advanced{Delivered: 2, Drafts: 2, Accepted: 1})
	s.end(request, messages.ReasonLength)
}

// killWorker plays a worker's death under a decoding request.
func (s *script) killWorker(request uint64) {
	s.commit(tracing.Worker, 0, tracing.Dead, tracing.Starting, &tracing.Process{PID: 41})
	s.commit(tracing.Worker, 0, tracing.Starting, tracing.Dead, &tracing.Process{PID: 41, Cause: "killed"})
	s.commit(tracing.Supervisor, 0, tracing.Serving, tracing.Recovering,
		&tracing.Incident{Number: 1, Scope: tracing.ScopeWorker, Cause: "worker 0 was killed"})
	s.move(request, tracing.Recovering, &tracing.Touched{Incident: 1, Strikes: 1})
	s.commit(tracing.Worker, 0, tracing.Dead, tracing.Starting, &tracing.Process{PID: 42})
	s.commit(tracing.Worker, 0, tracing.Starting, tracing.Ready, &tracing.Process{PID: 42})
	s.commit(tracing.Supervisor, 0, tracing.Recovering, tracing.Serving, &tracing.Recovered{})
	s.move(request, tracing.Decoding, &tracing.Advanced{Delivered: 1})
}

func (s *script) blocks(action tracing.BlockAction, group messages.Group, from, to tracing.State, count int) {
	s.commit(tracing.BlockGroup, uint64(group), from, to,
		&tracing.Blocks{Action: action, Group: group, Blocks: make([]tracing.Block, count)})
}

// scrape returns /metrics without the labels that every vLLM metric has.
func (s *script) scrape() string {
	response := httptest.NewRecorder()
	s.Metrics().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return strings.NewReplacer(`{engine="0",model_name="mini"}`, "", `engine="0",`, "", `,model_name="mini"`, "",
		`model_name="mini",`, "").Replace(response.Body.String())
}

func (s *script) expectMetrics(lines string) {
	s.t.Helper()
	scraped := s.scrape()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		if line = strings.TrimSpace(line); !strings.Contains(scraped, "\n"+line+"\n") {
			s.t.Errorf("/metrics lacks %s", line)
		}
	}
}

func expectContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}
