package journal

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

const (
	// stream is the request whose gaps are looked at, and other is the one that may cause them.
	stream, other = 1, 2
	milli         = time.Millisecond
)

// scene plays records to a Journal, by a clock of its own.
type scene struct {
	*Journal
	// now stamps the records.
	now time.Time
	// step is the number of the latest step.
	step uint64
	// offered has the traces that were exported.
	offered []spans.Trace
}

func (s *scene) Offer(trace spans.Trace) { s.offered = append(s.offered, trace) }
func (*scene) HasSpareRoom() bool        { return true }

// newScene begins just after the stream's first token, with the other request waiting.
func newScene(config Config) *scene {
	s := &scene{now: time.Unix(1e9, 0)}
	s.Journal = New(config, func() Opening { return Opening{Number: 1} }, s)
	for _, number := range []uint64{stream, other} {
		s.move(number, tracing.Waiting, &tracing.Arrived{RequestID: fmt.Sprint("id-", number), Constrained: number == stream})
	}
	s.wait(milli)
	s.move(stream, tracing.Prefilling, &tracing.Admitted{First: true})
	s.wait(milli)
	s.token()
	return s
}

func (s *scene) wait(length time.Duration) { s.now = s.now.Add(length) }

func (s *scene) move(request uint64, to tracing.State, detail tracing.Detail) {
	s.Observe(&tracing.Record{Time: s.now, Actor: tracing.Request, ID: request, To: to, Detail: detail})
}

func (s *scene) engine(detail tracing.Detail) {
	s.Observe(&tracing.Record{Time: s.now, Actor: tracing.Scheduler, Detail: detail})
}

func (s *scene) token() { s.move(stream, tracing.Decoding, &tracing.Advanced{Delivered: 1}) }

func (s *scene) plan(rows ...messages.Row) {
	s.step++
	s.engine(&tracing.Planned{Step: &messages.Step{ID: s.step, Rows: rows}})
}

func (s *scene) run(length time.Duration, rows ...messages.Row) {
	s.plan(rows...)
	s.wait(length)
	s.engine(&tracing.Stepped{Step: s.step})
}

// restart plays a worker's restart of the given length.
func (s *scene) restart(length time.Duration) {
	s.engine(&tracing.Incident{Number: 1, Scope: tracing.ScopeWorker})
	s.engine(&tracing.Stepped{Step: s.step, Lost: true})
	s.move(stream, tracing.Recovering, &tracing.Touched{Incident: 1})
	s.wait(length)
	s.engine(&tracing.Recovered{})
}

func (s *scene) stalls() (found []spans.Span) {
	for _, stay := range s.Find(stream, s.now).Span(s.now).Children {
		found = append(found, slices.DeleteFunc(stay.Children, func(child spans.Span) bool { return child.Name != "stall" })...)
	}
	return found
}

var (
	decodeRow = rowOf(stream, 1)
	imageRow  = messages.Row{Request: other, Tokens: make([]int32, 90), Images: []messages.Image{{Tokens: 70}}}
)

func rowOf(request uint64, tokens int) messages.Row {
	return messages.Row{Request: request, Tokens: make([]int32, tokens)}
}

func TestAStallNamesWhatTookMostOfIt(t *testing.T) {
	const nobody, theRestart = 0, 99
	preempt := func(s *scene) {
		s.engine(&tracing.Displaced{Request: stream, For: other})
		s.move(stream, tracing.Preempted, nil)
	}
	for name, c := range map[string]struct {
		play  func(*scene)
		cause Cause
		link  uint64
	}{
		"a prompt":       {func(s *scene) { s.run(240*milli, decodeRow, rowOf(other, 1800)) }, causePrompt, other},
		"an image":       {func(s *scene) { s.run(240*milli, decodeRow, imageRow) }, causeImage, other},
		"a slow step":    {func(s *scene) { s.run(240*milli, decodeRow, rowOf(other, 5)) }, causeStep, nobody},
		"a front asleep": {func(s *scene) { s.wait(240 * milli); s.run(milli, decodeRow) }, causeScheduling, nobody},
		"a front asleep through two steps": {func(s *scene) {
			sent := s.now
			s.plan(rowOf(other, 1800))
			s.plan(decodeRow)
			s.wait(240 * milli)
			s.engine(&tracing.Stepped{Step: s.step - 1, Finished: sent.Add(10 * milli)})
			s.engine(&tracing.Stepped{Step: s.step, Finished: sent.Add(20 * milli)})
		}, causeScheduling, nobody},
		"a slow step, by a clock that was set back": {func(s *scene) {
			s.plan(decodeRow)
			s.wait(240 * milli)
			s.engine(&tracing.Stepped{Step: s.step, Finished: s.now.Add(-time.Hour)})
		}, causeStep, nobody},
		"usual steps that it sat out for lack of room": {func(s *scene) {
			for range 50 {
				s.run(15*milli, rowOf(other, 1))
			}
			s.run(15*milli, decodeRow)
		}, causeScheduling, nobody},
		"a slow step that it sat out": {func(s *scene) {
			s.run(240*milli, rowOf(other, 1))
			s.run(milli, decodeRow)
		}, causeStep, nobody},
		"a prompt's steps that it sat out": {func(s *scene) {
			s.run(100*milli, rowOf(other, 500))
			s.run(100*milli, rowOf(other, 500))
			s.run(150*milli, decodeRow)
		}, causePrompt, other},
		"a mask, while a prompt runs": {func(s *scene) {
			s.run(milli, decodeRow)
			s.run(240*milli, rowOf(other, 1800))
		}, causeMask, stream},
		"a preemption": {func(s *scene) {
			preempt(s)
			s.run(time.Second, rowOf(other, 1800))
			s.move(stream, tracing.Prefilling, &tracing.Admitted{})
			s.move(stream, tracing.Prefilling, &tracing.Advanced{PrefillTokens: 16})
		}, causePreemption, other},
		"a preemption with a quick restart in it": {func(s *scene) {
			preempt(s)
			s.wait(time.Minute)
			s.restart(60 * milli)
		}, causePreemption, other},
		"a client, though it is preempted and restarted": {func(s *scene) {
			s.move(stream, tracing.Paused, nil)
			preempt(s)
			s.restart(60 * milli)
			s.wait(time.Second)
		}, causeClient, stream},
		"a preemption that outlasts the client's delay": {func(s *scene) {
			s.move(stream, tracing.Paused, nil)
			preempt(s)
			s.wait(100 * milli)
			s.move(stream, tracing.Preempted, &tracing.Deferred{Reason: tracing.WaitKV})
			s.wait(time.Second)
		}, causePreemption, other},
		"a hang in a prompt's step": {func(s *scene) {
			s.plan(decodeRow, rowOf(other, 1800))
			s.wait(21 * time.Second)
			s.restart(60 * milli)
		}, causeRecovery, theRestart},
		"a long restart while it is preempted": {func(s *scene) { preempt(s); s.restart(time.Minute) }, causeRecovery, theRestart},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(Config{})
			start := s.now
			c.play(s)
			s.token()
			var links []spans.ID
			if c.link == theRestart {
				links = append(links, s.incidents[0].id)
			} else if c.link != nobody {
				links = append(links, s.live[c.link].self.root)
			}
			stalls := s.stalls()
			if len(stalls) != 1 {
				t.Fatalf("the stalls are %+v", stalls)
			}
			got := stalls[0]
			if cause := got.Report().Attributes["troupe.stall.cause"]; cause != string(c.cause) || !slices.Equal(got.Links, links) {
				t.Errorf("the cause is %s with the links %v, want %s with %v", cause, got.Links, c.cause, links)
			}
			if !got.Start.Equal(start) || !got.End.Equal(s.now) || got.Open {
				t.Errorf("the stall is %+v, want %v to %v", got, start, s.now)
			}
		})
	}
}

func TestAHangIsAStallWhileItLastsAndThenTheIncidentsPause(t *testing.T) {
	s := newScene(Config{})
	s.plan(decodeRow)
	s.wait(20 * time.Second)
	if stalls := s.stalls(); len(stalls) != 1 || !stalls[0].Open || stalls[0].Report().Seconds != 20 {
		t.Fatalf("during the hang, the stalls are %+v", stalls)
	}
	s.restart(time.Second)
	s.wait(4 * time.Second)
	if early := s.Tick(s.now); len(early) > 0 {
		t.Fatal("the incident was reported before its stream went on")
	}
	s.token()
	s.wait(time.Second)
	if got := s.Tick(s.now)[0].Report(s.now); got.PauseSeconds != 25 || got.RecoverySeconds != 1 || got.Outcome != report.Recovered {
		t.Errorf("the incident is %+v", got)
	}
}

func TestAnIncidentsPauseLeavesOutAClientThatWasNotReading(t *testing.T) {
	s := newScene(Config{})
	s.move(stream, tracing.Paused, nil)
	s.wait(time.Minute)
	s.restart(time.Second)
	s.wait(time.Second)
	if got := s.Tick(s.now)[0].Report(s.now); got.PauseSeconds != 0 || got.RequestsTouched != 1 {
		t.Errorf("the incident is %+v", got)
	}
}

func TestTheTokensOfASlowModelAreNotAllStalls(t *testing.T) {
	s := newScene(Config{})
	for range 200 {
		s.run(300*milli, decodeRow)
		s.token()
	}
	early := s.live[stream].stallCount
	s.run(2*time.Second, decodeRow)
	s.token()
	if early > 16 || s.live[stream].stallCount != early+1 {
		t.Errorf("%d stalls in even steps, and %d after a long one", early, s.live[stream].stallCount)
	}
}

// A reply's id is a prefix and up to 256 bytes of the client's. A link needs all of it.
func TestTheLongestIDOfAReplyIsKeptWhole(t *testing.T) {
	id := "chatcmpl-" + strings.Repeat("x", 256)
	s := newScene(Config{})
	s.move(3, tracing.Waiting, &tracing.Arrived{RequestID: id})
	if kept := s.Find(3, s.now).Arrival.RequestID; kept != id {
		t.Errorf("%d of %d bytes are kept", len(kept), len(id))
	}
}

func TestTheLongestStallsAreKept(t *testing.T) {
	s := newScene(Config{})
	for i := range 1000 {
		s.wait(100 * milli)
		if i == 500 {
			s.wait(time.Minute)
		}
		s.token()
	}
	stalls := s.stalls()
	if len(stalls) != maxStalls || !slices.ContainsFunc(stalls, func(stall spans.Span) bool { return stall.Report().Seconds > 60 }) {
		t.Errorf("%d stalls are kept, and perhaps not the longest", len(stalls))
	}
}

func TestASlowRequestAndItsCauseAreImportant(t *testing.T) {
	for length, want := range map[time.Duration]bool{900 * milli: false, time.Second: true} {
		s := newScene(Config{SlowTime: time.Second})
		s.move(other, tracing.Decoding, &tracing.Advanced{Delivered: 1})
		s.move(other, tracing.Draining, &tracing.Ended{})
		s.run(length, decodeRow, rowOf(other, 1800))
		s.token()
		s.move(stream, tracing.Finished, &tracing.Ended{})
		s.move(other, tracing.Finished, nil)
		if s.offered[0].Important != want || s.offered[1].Important != want {
			t.Errorf("after a gap of %v, the traces are %+v", length, s.offered)
		}
	}
}

func TestARequestThatPreemptsIsImportantIfSlowOnesAre(t *testing.T) {
	for _, slowTime := range []time.Duration{0, time.Minute} {
		s := newScene(Config{SlowTime: slowTime})
		s.engine(&tracing.Displaced{Request: stream, For: other})
		s.move(other, tracing.Finished, &tracing.Ended{})
		if s.offered[0].Important != (slowTime > 0) {
			t.Errorf("with a slow time of %v, its trace is %+v", slowTime, s.offered[0])
		}
	}
}
