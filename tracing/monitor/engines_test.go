package monitor

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"troupe/messages"
	"troupe/tracing"
)

func playTwoEngines(t *testing.T) *script {
	s := play(t, Config{Setup: messages.Setup{DeviceIDs: []int{0}, AllDeviceIDs: []int{0, 0}}})
	s.engine = 1
	s.begin(1)
	return s
}

// moveAway plays engine 1 failing under request 1, which goes on in engine 0 as request 2. As
// is usual, the request leaves before it hears of the incident.
func (s *script) moveAway() {
	s.loseKeeper()
	s.leave()
}

func (s *script) loseKeeper() {
	s.commit(tracing.Supervisor, 0, tracing.Serving, tracing.Recovering,
		&tracing.Incident{Number: 1, Scope: tracing.ScopeEngine, Cause: "keeper 0 was killed"})
}

func (s *script) leave() {
	s.move(1, tracing.Moving, &tracing.Departed{OutputTokens: 1})
	s.move(1, tracing.Moved, nil)
	s.engine = 0
	s.move(2, tracing.Recovering, &tracing.Joined{From: 1, Was: 1, OutputTokens: 1})
	s.move(2, tracing.Recovering, &tracing.Routed{Reason: tracing.RouteLoad})
	s.move(2, tracing.Prefilling, &tracing.Admitted{Tokens: 101})
	s.move(2, tracing.Decoding, &tracing.Advanced{PrefillTokens: 101, Delivered: 1})
}

func TestMovedRequestKeepsOneHistory(t *testing.T) {
	s := playTwoEngines(t)
	// All the records wait together, and the later ones are in the first inbox.
	s.mutex.Lock()
	s.arrive(1)
	s.decode(1)
	s.moveAway()
	s.end(2, messages.ReasonStop)
	s.mutex.Unlock()

	requests := s.Requests("")
	if len(requests) != 1 || requests[0].Number != 1 || *requests[0].Engine != 0 || requests[0].Moves != 1 || requests[0].OutputTokens != 2 {
		t.Fatalf("the requests are %+v", requests)
	}
	for _, number := range []uint64{1, 2} {
		root, _ := s.Timeline(number)
		var stays []string
		for _, stay := range root.Children[1:] {
			stays = append(stays, stay.Name+" "+stay.Attributes["troupe.engine"])
		}
		const want = "waiting 1, prefilling 1, decoding 1, moving 1, recovering 0, prefilling 0, decoding 0"
		if got := strings.Join(stays, ", "); got != want {
			t.Errorf("the stays of request %d are %s", number, got)
		}
		expectContains(t, fmt.Sprint(root), "troupe.move.from:1", "troupe.move.to:0", "troupe.moves:1", "troupe.route.reason:load")
	}
	if incidents := s.Incidents(); len(incidents) != 1 || incidents[0].Engine != 1 || incidents[0].RequestsTouched != 1 || incidents[0].PauseSeconds == 0 {
		t.Errorf("the incidents are %+v", incidents)
	}
}

func TestEachEngineHasItsOwnSeries(t *testing.T) {
	s := playTwoEngines(t)
	s.arrive(1)
	s.decode(1)
	s.commit(tracing.Keeper, 0, tracing.Ready, tracing.Ready, &tracing.Measured{GPU: messages.GPUHealth{UUID: "shared", Watts: 1}})
	s.moveAway()
	s.commit(tracing.Keeper, 0, tracing.Ready, tracing.Ready, &tracing.Measured{GPU: messages.GPUHealth{UUID: "shared", Watts: 2}})
	s.commit(tracing.Supervisor, 0, tracing.Starting, tracing.Serving, nil)

	response := httptest.NewRecorder()
	s.Metrics().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	expectContains(t, strings.ReplaceAll(response.Body.String(), `,model_name="mini"`, ""),
		`troupe_serving{engine="0"} 1`, `troupe_serving{engine="1"} 0`,
		`troupe_restarts_total{engine="0",scope="engine"} 0`, `troupe_restarts_total{engine="1",scope="engine"} 1`,
		`troupe_requests_moved_total{direction="out",engine="1"} 1`, `troupe_requests_moved_total{direction="in",engine="0"} 1`,
		`vllm:num_requests_running{engine="0"} 1`, `vllm:num_requests_running{engine="1"} 0`, `vllm:num_requests_waiting{engine="1"} 0`,
		`vllm:prompt_tokens_total{engine="0"} 0`, `vllm:prompt_tokens_total{engine="1"} 100`,
		`vllm:time_to_first_token_seconds_count{engine="0"} 0`, `vllm:time_to_first_token_seconds_count{engine="1"} 1`,
		`troupe_gpu_power_watts{gpu="0",name="",uuid="shared"} 2`)
}

func TestWaitInTheQueueEndsWithTheMove(t *testing.T) {
	s := playTwoEngines(t)
	s.arrive(1)
	s.loseKeeper()
	s.move(1, tracing.Recovering, &tracing.Touched{Incident: 1})
	s.leave()
	pause := s.Incidents()[0].PauseSeconds
	time.Sleep(time.Millisecond)
	if later := s.Incidents()[0]; pause == 0 || later.PauseSeconds != pause {
		t.Errorf("the pause went from %v to %v s, with no request left in the engine", pause, later.PauseSeconds)
	}
}

func TestIncidentsAreNumberedOverAllEngines(t *testing.T) {
	s := playTwoEngines(t)
	for _, s.engine = range []int{1, 0, 1} {
		s.commit(tracing.Supervisor, 0, tracing.Serving, tracing.Recovering, &tracing.Incident{Number: 1, Scope: tracing.ScopeWorker})
	}
	s.commit(tracing.Supervisor, 0, tracing.Recovering, tracing.Serving, &tracing.Recovered{})
	var got []string
	for _, incident := range s.Incidents() {
		got = append(got, fmt.Sprint(incident.ID, " in ", incident.Engine, " ", incident.Outcome))
	}
	expectContains(t, strings.Join(got, ", "), "3 in 1 recovered, 2 in 0 recovering, 1 in 1 recovered")
}

func TestEngineThatGaveUpHoldsNothingAndServesOnlyOnceItTakesWork(t *testing.T) {
	s := playTwoEngines(t)
	s.blocks(tracing.Allocate, messages.Full, tracing.Free, tracing.Reserved, 5)
	s.commit(tracing.Supervisor, 0, tracing.Recovering, tracing.Failed, &tracing.Recovered{GaveUp: true})
	s.blocks(tracing.Discard, messages.Full, tracing.Reserved, tracing.Free, 2)
	s.commit(tracing.Supervisor, 0, tracing.Starting, tracing.Serving, nil)
	engines := make([]messages.EngineSummary, 2)
	s.Attach(func(context.Context) messages.EngineState { return messages.EngineState{Engines: engines} })
	expectContains(t, s.scrape(), `troupe_blocks_held{engine="1"} 0`, `troupe_serving{engine="1"} 0`)
	engines[1].TakesWork = true
	expectContains(t, s.scrape(), `troupe_serving{engine="1"} 1`)
}
