package actors

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/check"
)

// These tests cover what the simulator lacks and no signal can cause: a card that is dead
// from the start, a stall, and an actor that cannot handle its crash.

// childArgument makes the test binary a keeper or a worker. A folder follows it.
const childArgument = "child"

// oddCard is of another kind than the rest.
const oddCard = 2

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == childArgument {
		fmt.Println(beChild(os.Args[2]))
		os.Exit(1)
	}
	m.Run()
}

// beChild answers every frame at once. It fails to start while the folder has a file named
// for its card, and has other weights on [oddCard]. Its picks are their own positions.
func beChild(deadCards string) error {
	conn, err := messages.Open(os.NewFile(messages.ChildSocket, "front"))
	for err == nil {
		var frame messages.Frame
		frame, _, err = conn.Receive()
		switch frame := frame.(type) {
		case *messages.StartKeeper:
			if _, err := os.Stat(filepath.Join(deadCards, fmt.Sprint(frame.Setup.DeviceIDs[0]))); err == nil {
				return conn.Send(&messages.Failure{Cause: "the card is dead"})
			}
			ready := &messages.KeeperReady{DevicePages: 1000, Files: 1}
			if frame.Setup.DeviceIDs[0] == oddCard {
				ready.Fingerprint[0] = 1
			}
			err = conn.Send(ready, os.Stdin)
		case *messages.StartWorker:
			err = conn.Send(&messages.WorkerReady{})
		case *messages.Ping:
			err = conn.Send(&messages.Pong{Number: frame.Number})
		case *messages.Step:
			done := &messages.StepDone{ID: frame.ID, Epoch: frame.Epoch, Generation: frame.Generation}
			for _, row := range frame.Rows {
				var result messages.RowResult
				if row.Sample {
					result.Tokens = []int32{int32(row.End())}
				}
				done.Rows = append(done.Rows, result)
			}
			err = conn.Send(done)
		}
	}
	return err
}

// startTwo starts two engines. Removing a file from the folder that it returns mends that card.
func startTwo(t *testing.T, dead ...string) (e *Engine, deadCards string) {
	deadCards = t.TempDir()
	for _, card := range dead {
		if err := os.WriteFile(filepath.Join(deadCards, card), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return startOn(t, [2]int{0, 1}, deadCards, slog.DiscardHandler), deadCards
}

func startOn(t *testing.T, cards [2]int, deadCards string, log slog.Handler) *Engine {
	command := []string{os.Args[0], childArgument, deadCards}
	e := Start(Config{
		Setup: messages.Setup{
			DeviceIDs: cards[:1], AllDeviceIDs: cards[:], MaxStepTokens: 64, MaxStepRows: 4, MaxContextTokens: 4096,
		},
		Layout:        messages.Layout{PageBytes: 1, PagesPerBlock: [messages.MaxGroups]int{1}},
		KeeperCommand: command, WorkerCommand: command, PrefixCaching: true, WorkerTimeout: 5 * time.Second, MaxRestarts: 10,
		Recorders: []*tracing.Recorder{tracing.NewRecorder(check.New(), time.Now), tracing.NewRecorder(check.New(), time.Now)},
		Logger:    slog.New(log),
	})
	t.Cleanup(e.Close)
	return e
}

func mustBeReady(t *testing.T, e *Engine) {
	t.Helper()
	if _, err := e.WaitReady(t.Context()); err != nil || !e.Healthy() {
		t.Fatalf("the server is not healthy: %v", err)
	}
}

// awaitWork waits until an engine does or does not take work.
func awaitWork(t *testing.T, e *Engine, engine int, takes bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if e.await(ctx, func() bool { return e.statuses[engine].TakesWork == takes }) != nil {
		t.Fatalf("the engines are %+v", e.State(ctx).Engines)
	}
}

// longOutput is more than a request makes before its client reads.
const longOutput = 2 * creditTokens

// openOn starts a request that is pinned to one engine, and must be placed on another or the same.
func openOn(t *testing.T, e *Engine, pinned, placed int) messages.Stream {
	t.Helper()
	s, err := e.Submit(messages.Request{Prompt: []int32{0}, MaxTokens: longOutput, Engine: &pinned})
	if err != nil {
		t.Fatal(err)
	}
	if got := s.(*stream).describe().Engine; got != placed {
		t.Fatalf("a request for engine %d is on %d, not %d", pinned, got, placed)
	}
	return s
}

func expectWholeAnswer(t *testing.T, s messages.Stream) {
	t.Helper()
	for read := 0; ; {
		output, err := s.Next(t.Context())
		for _, token := range output.Tokens {
			if read++; int(token) != read {
				t.Fatalf("token %d is %d", read, token)
			}
		}
		if err != nil || output.Ending != nil {
			if read != longOutput {
				t.Fatalf("the stream ended after %d tokens: %+v, %v", read, output.Ending, err)
			}
			return
		}
	}
}

func TestEngineThatCannotStartJoinsLater(t *testing.T) {
	t.Parallel()
	e, deadCards := startTwo(t, "0")
	mustBeReady(t, e)
	expectWholeAnswer(t, openOn(t, e, 0, 1))
	if err := e.ResetPrefixCache(t.Context()); err != nil {
		t.Error(err)
	}
	if err := os.Remove(filepath.Join(deadCards, "0")); err != nil {
		t.Fatal(err)
	}
	awaitWork(t, e, 0, true)
	expectWholeAnswer(t, openOn(t, e, 0, 0))
}

func TestListOfPromptsUsesEveryEngine(t *testing.T) {
	t.Parallel()
	e, _ := startTwo(t)
	mustBeReady(t, e)
	streams, err := e.SubmitAll([]messages.Request{
		{Prompt: []int32{0}, MaxTokens: longOutput, Choices: 2}, {Prompt: []int32{1}, MaxTokens: longOutput},
	})
	if err != nil {
		t.Fatal(err)
	}
	var engines []int
	for _, s := range streams {
		engines = append(engines, s.(*stream).Engine())
	}
	if !slices.Equal(engines, []int{0, 0, 1, 1}) {
		t.Errorf("two choices of each of two prompts went to the engines %v", engines)
	}
}

func TestEnginesWithOtherWeightsGetOneWarningAndStillTakeOver(t *testing.T) {
	t.Parallel()
	for card, want := range map[int]int{1: 0, oddCard: 1} {
		var log strings.Builder
		e := startOn(t, [2]int{0, card}, t.TempDir(), slog.NewTextHandler(&log, nil))
		mustBeReady(t, e)
		if warnings := strings.Count(log.String(), "weights differ"); warnings != want {
			t.Errorf("cards 0 and %d gave %d warnings, not %d", card, warnings, want)
		}
		s := openOn(t, e, 1, 1)
		e.members[1].giveUp("gave up")
		expectWholeAnswer(t, s)
	}
}

// A paused request gets no further wherever it is, and must not be taken for a culprit.
func TestStreamThatWaitsForItsClientOutlastsManyMoves(t *testing.T) {
	t.Parallel()
	e, _ := startTwo(t)
	mustBeReady(t, e)
	s := openOn(t, e, 1, 1).(*stream)
	for s.describe().State != string(tracing.Paused) {
		time.Sleep(time.Millisecond)
	}
	for _, engine := range []int{1, 0, 1} {
		e.members[engine].giveUp("gave up")
		awaitWork(t, e, engine, true)
	}
	expectWholeAnswer(t, s)
}

func TestServerFailsIfNoEngineStarts(t *testing.T) {
	t.Parallel()
	e, _ := startTwo(t, "0", "1")
	if _, err := e.WaitReady(t.Context()); err == nil || !strings.Contains(err.Error(), "the card is dead") || e.Healthy() {
		t.Errorf("the start gave %v", err)
	}
}

func TestStalledEngineGivesUpOnlyIfAnotherWorks(t *testing.T) {
	t.Parallel()
	e, _ := startTwo(t)
	mustBeReady(t, e)
	longAgo := time.Now().Add(-time.Hour)
	e.members[0].watchdog.wait(longAgo)
	awaitWork(t, e, 0, false)
	e.members[0].watchdog.leave()
	e.checkStall(e.members[0])
	if !e.Healthy() {
		t.Error("one stall made the server unhealthy")
	}

	e, _ = startTwo(t, "0")
	mustBeReady(t, e)
	e.members[1].watchdog.wait(longAgo)
	e.checkStall(e.members[1])
	if e.Healthy() || e.fleet.Failure() != "" {
		t.Error("the last engine stalls, and must stay but fail the probes")
	}
}

// hangingStop is a stop rule that holds up its request's actor at the first token.
type hangingStop struct {
	// reached is closed once it does.
	reached chan struct{}
	// released lets it go on.
	released chan struct{}
}

func (h hangingStop) Next(int32) (messages.StopRule, string) {
	close(h.reached)
	<-h.released
	return nil, ""
}

func TestRequestThatCannotLeaveAStalledEngineFailsTheProbes(t *testing.T) {
	t.Parallel()
	e, _ := startTwo(t)
	mustBeReady(t, e)
	stop := hangingStop{reached: make(chan struct{}), released: make(chan struct{})}
	s, err := e.Submit(messages.Request{Prompt: []int32{0}, MaxTokens: longOutput, Engine: new(0), Stop: stop})
	if err != nil {
		t.Fatal(err)
	}
	<-stop.reached
	hung := e.members[0]
	hung.watchdog.worked(time.Now().Add(-time.Hour))
	e.checkStall(hung)
	e.checkStall(hung)
	if e.Healthy() || e.Ready() {
		t.Error("a stream hangs for good, and a probe passes")
	}

	close(stop.released)
	expectWholeAnswer(t, s)
	e.checkStall(hung)
	if !e.Healthy() {
		t.Error("the hang is over, and the server is still unhealthy")
	}
}

func TestAbandonedActorCostsOnlyItsEngineForAWhile(t *testing.T) {
	t.Parallel()
	e, _ := startTwo(t)
	mustBeReady(t, e)
	s := openOn(t, e, 1, 1)
	e.members[1].abandon(mail.Transfer(1, 1), mail.Failure{Cause: "a bug"})
	expectWholeAnswer(t, s)
	awaitWork(t, e, 1, true)

	s = openOn(t, e, 1, 1)
	for _, m := range e.members {
		m.abandon(mail.Transfer(1, 1), mail.Failure{Cause: "a bug"})
	}
	if err := <-e.Failed(); !strings.Contains(err.Error(), "keeps crashing") || !s.(*stream).hasEnding() {
		t.Errorf("the server failed with %v", err)
	}
}
