package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"troupe/messages"
	"troupe/tracing/otlptest"
	"troupe/tracing/report"
)

// startEngines serves the test model with two engines of so many ranks each, which on a GPU
// share the first card. It waits for both.
func startEngines(t testing.TB, ranksEach int, flags ...string) *server {
	t.Helper()
	placement := []string{"--data-parallel-size=2", ranks(ranksEach)}
	if onGPU {
		placement[1] = ranks(2 * ranksEach)
	}
	s := startForFaults(t, append(placement, flags...)...)
	s.waitEngines()
	return s
}

func (s *server) waitEngines() {
	s.t.Helper()
	s.await("every engine serves", func() bool {
		return !slices.ContainsFunc(s.state().Engines, func(e messages.EngineSummary) bool { return !e.TakesWork || e.State != "serving" })
	})
}

// on returns a view of the server whose chats are pinned to an engine.
func (s *server) on(engine int) *server {
	pinned := *s
	pinned.client = openai.NewClient(append(slices.Clone(s.client.Options), option.WithHeader("X-data-parallel-rank", strconv.Itoa(engine)))...)
	return &pinned
}

// historyOf returns what the server knows of the first choice of a reply.
func (s *server) historyOf(r reply) report.Request {
	s.t.Helper()
	return debugRoute[[]report.Request](s, "/debug/requests?id="+r.ID)[0]
}

func engineLabel(engine int) string { return fmt.Sprintf(`engine="%d"`, engine) }

// inEngine returns one engine's workers or keepers.
func inEngine(engine int, children []messages.ChildState) []messages.ChildState {
	return slices.DeleteFunc(children, func(child messages.ChildState) bool { return child.Engine != engine })
}

// killUntilItGivesUp kills each worker of an engine as soon as it has a process, and so before
// its canary can pass.
func (s *server) killUntilItGivesUp(engine int) {
	s.t.Helper()
	s.faulted = true
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		state := s.state()
		if state.Engines[engine].State == "failed" {
			return
		}
		for _, worker := range inEngine(engine, state.Workers) {
			if worker.PID > 0 {
				_ = syscall.Kill(worker.PID, syscall.SIGKILL) // It may have gone already.
			}
		}
	}
	s.t.Fatalf("engine %d never gave up", engine)
}

// expectProbesPass fails the test if /health or /ready is anything but 200 before stop is called.
func (s *server) expectProbesPass() (stop func()) {
	var watcher sync.WaitGroup
	var stopping atomic.Bool
	watcher.Go(func() {
		for ; !stopping.Load(); time.Sleep(5 * time.Millisecond) {
			if health, ready := s.status("/health"), s.status("/ready"); health != http.StatusOK || ready != http.StatusOK {
				s.t.Errorf("/health is %d and /ready is %d, though one engine is sound", health, ready)
				return
			}
		}
	})
	return func() {
		stopping.Store(true)
		watcher.Wait()
	}
}

// openOnBoth pins the even requests to engine 0 and the odd ones to engine 1.
func (s *server) openOnBoth(requests []body) (calls []*call) {
	s.t.Helper()
	for i, request := range requests {
		calls = append(calls, s.on(i%2).open(request))
	}
	return calls
}

// waitForVictim waits for a token of each call that openOnBoth gave to that engine. It does not
// wait for the other engine, since these calls could end meanwhile.
func (s *server) waitForVictim(engine int, calls []*call) {
	s.t.Helper()
	for i := engine; i < len(calls); i += 2 {
		s.waitTokens(1, calls[i])
	}
}

// expectAll collects the calls, each of which must have its undisturbed answer.
func (s *server) expectAll(what string, calls []*call, want []reply) []reply {
	s.t.Helper()
	replies := s.collect(calls...)
	for i, got := range replies {
		expectSame(s.t, fmt.Sprintf("%s, stream %d", what, i), got, want[i])
	}
	return replies
}

func TestEnginesOutliveOneThatGivesUp(t *testing.T) {
	collector := otlptest.Start(t)
	s := startEngines(t, 1, speculation(2), "--max-restarts=2", "--otlp-traces-endpoint="+collector.GRPC)
	requests := sixteenStreams(96)[:8]
	want := s.plain().chatAll(requests)
	defer s.expectProbesPass()()

	calls := s.openOnBoth(requests)
	s.waitForVictim(1, calls)
	s.killUntilItGivesUp(1)
	late := s.on(1).open(requests[0])
	replies := s.expectAll("across the move", calls, want)
	s.expectAll("pinned to the engine that is down", []*call{late}, want)
	s.expectMoveShown(replies[1], findIn(collector))

	s.waitEngines()
	before := s.metric("vllm:generation_tokens_total", engineLabel(1))
	// A new salt leaves the choice of an engine to its load.
	for i := range requests {
		requests[i] = requests[i].with(body{"cache_salt": fmt.Sprint("after ", i)})
	}
	s.expectAll("once the engine is back", s.openAll(requests[:4]), want)
	if s.metric("vllm:generation_tokens_total", engineLabel(1)) == before {
		t.Error("the engine came back, but took no work")
	}
	expect(t, "restarts of the sound engine", s.metric("troupe_restarts_total", engineLabel(0)), 0)
	expect(t, "violations", s.state().Violations, 0)
	s.expectGaugesMatchState()
}

// expectGaugesMatchState compares the metrics, which follow the records, with the actors' own counts.
func (s *server) expectGaugesMatchState() {
	s.t.Helper()
	s.waitIdle()
	for _, engine := range s.state().Engines {
		cached := 0
		for _, tier := range engine.Tiers {
			cached += tier.Groups[messages.Full].CachedBlocks + tier.Groups[messages.Window].CachedBlocks
		}
		label := engineLabel(engine.Engine)
		expect(s.t, "cached blocks of "+label, s.metric("troupe_blocks", label, `state="cached"`), float64(cached))
		expect(s.t, "held blocks of "+label, s.metric("troupe_blocks_held", label), 0)
		expect(s.t, "live requests of "+label, s.metric("troupe_requests", label), 0)
	}
}

// expectMoveShown looks everywhere for a reply that began in engine 1 and ended in engine 0.
func (s *server) expectMoveShown(moved reply, find finder) {
	t := s.t.(*testing.T)
	t.Helper()
	history := s.historyOf(moved)
	if history.Moves != 1 || *history.Engine != 0 || history.OutputTokens != len(moved.IDs) {
		t.Fatalf("the history of a stream that should have moved once is %+v, in engine %d", history, *history.Engine)
	}
	timeline := s.get(fmt.Sprint("/debug/requests/", history.Number))
	if !strings.Contains(timeline, `"troupe.move.from":"1"`) || !strings.Contains(timeline, `"troupe.route.reason":"pinned"`) {
		t.Errorf("the timeline lacks the pin or the move: %s", timeline)
	}
	root, _ := find.expectStates(t, moved.ID, ".*decoding .*moving recovering .*decoding")
	expect(t, "the trace's moves", root.Attributes["troupe.moves"], "1")
	find.await(t, "restart", "troupe.engine", "1")

	left := s.metric("troupe_requests_moved_total", engineLabel(1), `direction="out"`)
	if came := s.metric("troupe_requests_moved_total", engineLabel(0), `direction="in"`); left == 0 || came != left {
		t.Errorf("%v requests left engine 1, and %v came to engine 0", left, came)
	}
	for _, incident := range debugRoute[[]report.Incident](s, "/debug/incidents") {
		expect(t, "the engine of an incident", incident.Engine, 1)
	}
	file := s.waitIncidentFiles(1)[0]
	expectReplay(t, s.download(file), 0, "Engine:   1", "in engine 1")
	for _, pattern := range []string{`Did not recover from an incident.* engine=1 .*tried again`, `request_id=` + moved.ID + ` .* engine=0`} {
		line := regexp.MustCompile(pattern)
		s.await("the log has "+pattern, func() bool { return line.MatchString(s.log()) })
	}
}

func TestEnginesOutliveAPoisonedRequest(t *testing.T) {
	s := startEngines(t, 1, "--max-restarts=4")
	requests := sixteenStreams(48)[:4]
	want := s.plain().chatAll(requests)
	for _, target := range []messages.FaultTarget{messages.FaultDevice, messages.FaultScheduler} {
		s.fault(messages.Fault{Target: target, RequestID: "chatcmpl-poison"})
		calls := s.openOnBoth(requests)
		s.waitTokens(1, calls...)
		if got := s.open(ask("Hello").with(body{"request_id": "poison"})).wait(); got.Err == nil || got.Endings != 1 || len(got.IDs) > 0 {
			t.Errorf("%s: the poisoned request got %q with %d endings and error %v", target, got.Content, got.Endings, got.Err)
		}
		s.expectAll(string(target), calls, want)
		s.waitEngines()
	}
	for _, incident := range debugRoute[[]report.Incident](s, "/debug/incidents") {
		if incident.Outcome == report.Failed && incident.Scope != "request" {
			t.Errorf("engine %d gave up: %s", incident.Engine, incident.Cause)
		}
	}
}

// With no restart allowed, the request ends its first engine before anyone can suspect it.
func TestEnginesLoseOnlyOneToAPoisonedRequest(t *testing.T) {
	for _, target := range []messages.FaultTarget{messages.FaultDevice, messages.FaultScheduler} {
		s := startEngines(t, 1, "--max-restarts=0")
		s.fault(messages.Fault{Target: target, RequestID: "chatcmpl-poison"})
		got := s.on(0).open(ask("Hello").with(body{"request_id": "poison"})).wait()
		if got.Err == nil || !strings.Contains(got.Err.Error(), "works without it") {
			t.Fatalf("%s: the poisoned request was not found to be the culprit: %v", target, got.Err)
		}
		expect(t, "why the second engine gave up", s.state().Engines[1].Cause, "")
		s.chat(ask("Hello"))
	}
}

func TestEnginesOfTwoRanksOutliveABrokenCard(t *testing.T) {
	const totalHostPages = 400
	s := startEngines(t, 2, hostPages(totalHostPages), "--max-restarts=2")
	state := s.state()
	var places []string
	for _, child := range slices.Concat(state.Workers, state.Keepers) {
		places = append(places, fmt.Sprintf("%d.%d", child.Engine, child.Rank))
	}
	expect(t, "each child's engine and rank", strings.Join(places, " "), "0.0 0.1 1.0 1.1 0.0 0.1 1.0 1.1")
	expect(t, "the host pages of both", state.Tiers[messages.Host].Pages, totalHostPages)
	expect(t, "those of one", state.Engines[1].Tiers[messages.Host].Pages, totalHostPages/2)

	requests := sixteenStreams(64)[:4]
	want := s.plain().chatAll(requests)
	defer s.expectProbesPass()()
	calls := s.openOnBoth(requests)
	s.waitForVictim(0, calls)
	s.fault(messages.Fault{Target: messages.FaultBrokenDevice, Engine: new(0)})
	replies := s.expectAll("across the move", calls, want)
	expect(t, "the engine in which the first stream ended", *s.historyOf(replies[0]).Engine, 1)
	s.await("the broken engine gives up", func() bool { return s.state().Engines[0].Cause != "" })
	expect(t, "troupe_serving of the broken engine", s.metric("troupe_serving", engineLabel(0)), 0)
	expect(t, "troupe_serving of the other", s.metric("troupe_serving", engineLabel(1)), 1)
}

func TestEnginesThatAllGiveUpEndTheServer(t *testing.T) {
	s := startEngines(t, 1, "--max-restarts=1")
	s.fault(messages.Fault{Target: messages.FaultBrokenDevice})
	var calls []*call
	for engine := range 2 {
		calls = append(calls, s.on(engine).open(ask("Hello")))
	}
	for _, c := range calls {
		if got := c.wait(); got.Err == nil {
			t.Errorf("a request got %q from a broken engine", got.Content)
		}
	}
	if code := s.wait(); code != 1 || !strings.Contains(s.log(), "--max-restarts") {
		t.Errorf("exit code %d, want 1 and a message that names the flag", code)
	}
}

func TestEnginesShareTheMachine(t *testing.T) {
	const share = 0.1
	args := []string{"serve", miniModel, "--host=127.0.0.1", "--port=0", "--device=" + device, "-dp=2", "--device-ids=0,0"}
	s := adopt(launch(t, []string{"GOMAXPROCS=4"}, append(args, fmt.Sprint("--gpu-memory-utilization=", share))...))
	s.waitEngines()
	if !onGPU {
		s.await("the log names the device", func() bool { return strings.Contains(s.log(), "threads: ") })
		expect(t, "each engine has half of the cores", strings.Contains(s.log(), "threads: 2)"), true)
		return
	}
	s.await("the card has been read", func() bool { return s.metric("troupe_gpu_memory_total_bytes") > 0 })
	const pageBytes = 128 << 10
	budget := share * s.metric("troupe_gpu_memory_total_bytes")
	for _, engine := range s.state().Engines {
		pool := float64(engine.Tiers[messages.Device].Pages * pageBytes)
		t.Logf("engine %d has a pool of %.2f GiB, of a budget of %.2f GiB for both", engine.Engine, pool/(1<<30), budget/(1<<30))
		if pool > budget/2 {
			t.Errorf("engine %d took more than its half", engine.Engine)
		}
	}
}
