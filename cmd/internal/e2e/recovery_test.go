package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"troupe/messages"
)

// resilient starts a server with every feature, that takes injected faults.
func resilient(t *testing.T, flags ...string) *server {
	t.Helper()
	return start(t, append([]string{ranks(2), speculation(4), hostPages(400), "--enable-fault-injection", "--worker-timeout=3"}, flags...)...)
}

// sixteenStreams are seeded samples. A GPU gets longer ones, or they would end before
// a fault could come.
func sixteenStreams(tokens int) (requests []body) {
	if onGPU {
		tokens *= 10
	}
	for i := range 16 {
		requests = append(requests, story(i, tokens).scored())
	}
	return requests
}

func (s *server) restarts() map[string]float64 {
	counts := map[string]float64{}
	for _, scope := range []string{"request", "worker", "engine"} {
		counts[scope] = s.metric("troupe_restarts_total", fmt.Sprintf("scope=%q", scope))
	}
	return counts
}

// mishap is a fault, and the smallest scope that can contain it.
type mishap struct {
	name, scope string
	// reloads is set if a keeper must be replaced.
	reloads bool
	cause   func(*server)
}

func mishaps() (all []mishap) {
	for rank := range 2 {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			all = append(all,
				mishap{fmt.Sprintf("worker %d %s", rank, signal), "worker", false, func(s *server) { s.kill(s.state().Workers[rank], signal) }},
				mishap{fmt.Sprintf("keeper %d %s", rank, signal), "engine", true, func(s *server) { s.kill(s.state().Keepers[rank], signal) }})
		}
	}
	scopes := map[messages.FaultTarget]string{
		messages.FaultRequest: "request", messages.FaultDevice: "worker", messages.FaultTransfer: "",
		messages.FaultScheduler: "engine", messages.FaultBlockGroup: "engine", messages.FaultInvariant: "engine",
	}
	for _, target := range slices.Sorted(maps.Keys(scopes)) {
		all = append(all, mishap{string(target), scopes[target], false, func(s *server) { s.fault(messages.Fault{Target: target}) }})
	}
	return all
}

func TestEveryFaultLeavesEveryStreamUnchanged(t *testing.T) {
	const tokens = 64
	s := resilient(t)
	requests := sixteenStreams(tokens)
	want := s.plain().chatAll(requests)
	for _, m := range mishaps() {
		restarts, keepers := s.restarts(), s.children()[2:]
		var calls []*call
		for _, request := range requests {
			// A new salt gives the host tier something to store.
			calls = append(calls, s.open(request.with(body{"cache_salt": m.name})))
		}
		s.waitTokens(1, calls...)
		m.cause(s)
		if !slices.ContainsFunc(calls, func(c *call) bool { return int(c.tokens.Load()) < len(want[0].IDs) }) {
			t.Errorf("%s came after the streams had ended", m.name)
		}
		for i, got := range s.collect(calls...) {
			expectSame(t, fmt.Sprintf("%s, stream %d", m.name, i), got, want[i])
		}
		if m.scope == "" {
			s.expectRan("troupe_transfers_total", "failed")
		} else {
			restarts[m.scope]++
			s.await(m.name+" is noticed", func() bool { return s.restarts()[m.scope] >= restarts[m.scope] })
		}
		s.waitReady()
		s.waitIdle()
		if got := s.restarts(); !maps.Equal(got, restarts) {
			t.Fatalf("after %s the restarts are %v, want %v", m.name, got, restarts)
		}
		if reloaded := !slices.Equal(s.children()[2:], keepers); reloaded != m.reloads {
			t.Errorf("%s: a keeper was replaced: %t", m.name, reloaded)
		}
	}
	if violations := s.state().Violations; violations != 1 {
		t.Errorf("%d violations, want the injected one", violations)
	}
}

// While every new worker is stopped before it is ready, nothing can serve.
func TestProbesAreHonestDuringARecovery(t *testing.T) {
	s := resilient(t)
	requests := sixteenStreams(64)
	calls := s.openAll(requests)
	s.waitTokens(1, calls...)
	hung := s.state().Workers[1]
	s.kill(hung, syscall.SIGSTOP)
	var starting messages.ChildState
	for deadline := time.Now().Add(patience); starting.PID == 0; {
		w := s.state().Workers[0]
		if time.Now().After(deadline) {
			t.Fatal("no worker was caught starting")
		} else if w.PID == 0 || alive(hung.PID) {
			continue
		}
		// This may still be the old worker, which the server is killing.
		_ = syscall.Kill(w.PID, syscall.SIGSTOP)
		time.Sleep(50 * time.Millisecond)
		switch now := s.state().Workers[0]; {
		case now.PID != w.PID || now.State == "suspect":
		case now.State == "starting":
			starting = w
		default:
			// It was ready first. Try its successor.
			hung = w
			_ = syscall.Kill(w.PID, syscall.SIGKILL)
		}
	}
	if ready, health := s.status("/ready"), s.status("/health"); ready != http.StatusServiceUnavailable || health != http.StatusOK {
		t.Errorf("in a recovery /ready is %d and /health is %d", ready, health)
	}
	late := s.open(ask("Hello"))
	s.waitRequests(1, "waiting")
	s.kill(starting, syscall.SIGCONT)
	s.waitReady()
	s.expectHello()
	s.collect(late)
	for i, want := range s.plain().chatAll(requests) {
		expectSame(t, fmt.Sprint("stream ", i), s.collect(calls[i])[0], want)
	}
	if incidents := s.get("/debug/incidents"); !strings.Contains(incidents, "was silent for") {
		t.Errorf("/debug/incidents does not name the cause: %s", incidents)
	}
}

func TestPoisonedRequestFailsAlone(t *testing.T) {
	s := resilient(t)
	requests := sixteenStreams(64)[:6]
	want := s.plain().chatAll(requests)
	for _, target := range []messages.FaultTarget{messages.FaultDevice, messages.FaultRequest, messages.FaultScheduler, messages.FaultBlockGroup} {
		s.fault(messages.Fault{Target: target, RequestID: "chatcmpl-poison"})
		calls := s.openAll(requests)
		s.waitTokens(1, calls...)
		if got := s.open(ask("Hello").with(body{"request_id": "poison"})).wait(); got.Err == nil || got.Endings != 1 || len(got.IDs) > 0 {
			t.Errorf("%s: the poisoned request got %q with %d endings and error %v", target, got.Content, got.Endings, got.Err)
		}
		for i, got := range s.collect(calls...) {
			expectSame(t, fmt.Sprintf("%s, stream %d", target, i), got, want[i])
		}
		s.waitReady()
	}
}

func TestGivingUpEndsEveryStreamWithAnError(t *testing.T) {
	s := start(t, "--max-restarts=2")
	calls := s.openAll([]body{story(0, 8000), story(1, 8000), story(2, 8000).with(body{"stream": false})})
	s.waitTokens(1, calls[:2]...)
	s.waitRequests(3, "decoding")
	for deadline := time.Now().Add(patience); s.running() && time.Now().Before(deadline); {
		var state messages.EngineState
		if _, text, _ := s.send(http.MethodGet, "/debug/state", ""); json.Unmarshal([]byte(text), &state) == nil && state.Workers[0].PID > 0 {
			_ = syscall.Kill(state.Workers[0].PID, syscall.SIGKILL) // It may have gone already.
		}
	}
	if code := s.wait(); code != 1 || !strings.Contains(s.log(), "--max-restarts") {
		t.Errorf("exit code %d, want 1 and a message that names the flag", code)
	}
	if strings.Contains(s.log(), "a longer --shutdown-timeout") {
		t.Error("the log advises a longer drain, which would have saved no request")
	}
	for i, c := range calls {
		if got := c.wait(); got.Err == nil || !regexp.MustCompile("the engine|500").MatchString(got.Err.Error()) || got.FinishReason != "" {
			t.Errorf("stream %d ended with %q and error %v", i, got.FinishReason, got.Err)
		}
	}
}

func TestFullQueueAnswers429(t *testing.T) {
	s := start(t, "--max-num-seqs=1", "--max-queued-requests=2")
	calls := s.openAll([]body{story(0, 8000), story(1, 8000), story(2, 8000)})
	s.waitRequests(1, "decoding")
	s.waitRequests(2, "waiting")
	response, err := http.Post(s.url+"/v1/chat/completions", "application/json", strings.NewReader(ask("Hello").String()))
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusTooManyRequests || response.Header.Get("Retry-After") == "" {
		t.Errorf("status %d with Retry-After %q", response.StatusCode, response.Header.Get("Retry-After"))
	}
	var leaving sync.WaitGroup
	for _, c := range calls {
		c.cancel()
		leaving.Go(func() { c.wait() })
	}
	leaving.Wait()
	s.waitIdle()
	s.expectHello()
}
