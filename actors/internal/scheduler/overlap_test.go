package scheduler

import (
	"strings"
	"testing"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// pipeline is a rig whose workers take two steps at once, and make three drafts.
type pipeline struct {
	*rig
	// sent has the steps in flight, oldest first.
	sent []*messages.Step
	// masks is the latest frame of them, or nil.
	masks *messages.Masks
	// committed counts the full blocks that have been committed.
	committed int
}

var permit = mail.Next{PermitTokens: 1000}

func newPipeline(t *testing.T, pages int) *pipeline {
	p := &pipeline{rig: withPools(t, pages, 0)}
	p.config.Overlap = true
	p.config.DraftTokens = 3
	p.restart()
	p.observer = p
	return p
}

func (p *pipeline) Observe(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Planned:
		p.sent = append(p.sent, detail.Step)
	case *tracing.Masked:
		p.masks = detail.Masks
	case *tracing.Stepped:
		p.sent = p.sent[1:]
	case *tracing.Blocks:
		if detail.Action == tracing.Commit && detail.Group == messages.Full {
			p.committed += len(detail.Blocks)
		}
	}
}

// start submits a prompt.
func (p *pipeline) start(promptTokens int, next mail.Next) {
	p.send(mail.Enqueue{Job: p.job(words(promptTokens)), Next: &next})
}

// report ends the oldest step with the same result for each row, and then the grace.
func (p *pipeline) report(result messages.RowResult) {
	step := p.sent[0]
	p.reportOnly(result)
	p.send(mail.GraceOver{Step: step.ID})
}

// reportOnly leaves the grace running.
func (p *pipeline) reportOnly(result messages.RowResult) {
	step := p.sent[0]
	done := &messages.StepDone{ID: step.ID, Epoch: step.Epoch, Generation: step.Generation}
	for range step.Rows {
		done.Rows = append(done.Rows, result)
	}
	p.returned(tracing.Worker, step.ID)
	p.send(mail.StepDone{Report: done})
}

func picks(count int) messages.RowResult {
	return messages.RowResult{Tokens: make([]int32, count), Drafts: make([]int32, 3)}
}

func (p *pipeline) expectNewest(steps, position, spread, drafts int) {
	p.tb.Helper()
	row := p.sent[len(p.sent)-1].Rows[0]
	if len(p.sent) != steps || row.Position != position || row.Spread != spread || row.Drafts != drafts {
		p.tb.Fatalf("of %d steps, the newest has the row %+v", len(p.sent), row)
	}
}

func TestChainedRowNamesEveryPlaceWhereItMayBegin(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(10, permit)
	p.expectNewest(2, 10, 0, 3)
	p.report(picks(1))
	p.expectNewest(2, 11, 3, 3)
	p.send(mail.Continue{Request: 1, Next: permit})
	p.report(picks(3))
	p.expectNewest(2, 14, 3, 3)
}

func TestChainedRowsStayWithinThePermit(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(10, mail.Next{PermitTokens: 3})
	p.expectNewest(2, 10, 0, 1)
	p.report(picks(1))
	p.expectNewest(1, 10, 0, 1)
}

func TestRequestWithNoPermitIsNotChained(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(10, mail.Next{})
	p.expectNewest(1, 0, 0, 0)
}

func TestNoStepIsSentBehindALongOne(t *testing.T) {
	p := newPipeline(t, 1000)
	p.machine.LongStepTokens = 100
	p.start(100, permit)
	p.expectNewest(1, 0, 0, 0)
	p.report(picks(1))
	p.send(mail.Continue{Request: 1, Next: permit})
	p.expectNewest(2, 101, 0, 3)
}

func TestChainedRowCommitsOnlyIfItsRequestGoesOn(t *testing.T) {
	for answer, want := range map[string]int{"continue": 1, "leave": 0} {
		p := newPipeline(t, 1000)
		p.start(14, permit)
		p.report(picks(1))
		p.report(picks(4))
		if p.committed != 0 {
			t.Fatal("a block was committed before the request had answered")
		}
		if answer == "leave" {
			p.send(mail.Leave{Request: 1})
		} else {
			p.send(mail.Continue{Request: 1, Next: permit})
		}
		if p.committed != want {
			t.Errorf("after %s, %d blocks were committed", answer, p.committed)
		}
	}
}

func TestRowAfterNonFiniteLogitsCountsForNothing(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(14, permit)
	p.report(messages.RowResult{NonFinite: true})
	p.report(picks(4))
	if output := p.machine.jobs[1].Tokens.Output; len(output) > 0 || p.committed > 0 || len(p.sent) > 0 {
		t.Errorf("it gave %v, %d commits and %d more steps", output, p.committed, len(p.sent))
	}
}

func TestSecondStepHoldsTheBlocksOfARequestThatHasLeft(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(20, permit)
	p.send(mail.Leave{Request: 1})
	p.report(picks(1))
	held := p.state().Holds
	p.report(picks(1))
	if left := p.state().Holds; held != 4 || left != 0 {
		t.Errorf("the second step had %d holds, and left %d", held, left)
	}
}

func TestNonFiniteLogitsCoverBlocksThatAreCommittedAfterTheirReport(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(100, permit)
	prompt := p.machine.jobs[1].Tokens.Prompt
	p.distrust(tracing.Distrust{Scope: tracing.DistrustRequest, Request: 1, Step: p.sent[1].ID})
	p.report(picks(1))
	p.restart()
	if hit := p.resubmit(&job{Job: p.job(prompt)}); p.committed == 0 || hit != 0 {
		t.Errorf("%d blocks were committed, and %d spoiled tokens were found", p.committed, hit)
	}
}

func TestOnlyTheOldestStepGetsStrikes(t *testing.T) {
	p := newPipeline(t, 1000)
	p.start(10, mail.Next{})
	p.start(10, mail.Next{})
	p.send(mail.WorkersLost{})
	if first, second := p.machine.jobs[1], p.machine.jobs[2]; first.consent != asked || second.consent != given {
		t.Errorf("the requests' consents are %d and %d", first.consent, second.consent)
	}
}

func TestPreemptionWaitsUntilNoStepIsInFlight(t *testing.T) {
	p := newPipeline(t, 1000)
	p.machine.freeSlots = []int{0}
	p.start(10, permit)
	urgent := p.job(words(10))
	urgent.Priority = -1
	p.send(mail.Enqueue{Job: urgent, Next: &permit})
	p.report(picks(1))
	p.expectNewest(1, 10, 0, 3)
	p.report(picks(1))
	if request := p.sent[0].Rows[0].Request; request != urgent.Request {
		t.Errorf("request %d has the slot", request)
	}
}

func TestRanksThatPickDifferentlyEndTheEpoch(t *testing.T) {
	for checksum, agrees := range map[uint32]bool{1: true, 2: false} {
		p := newPipeline(t, 1000)
		p.config.Ranks = 2
		p.restart()
		p.start(20, permit)
		step := p.sent[0]
		first := messages.StepDone{ID: step.ID, Epoch: step.Epoch, Generation: step.Generation, Checksum: checksum}
		second := first
		second.Checksum = 1
		second.Rows = []messages.RowResult{{Tokens: []int32{7}}}
		for rank := range uint64(2) {
			returned := tracing.Record{Actor: tracing.Worker, ID: rank, Epoch: p.epoch, Detail: &tracing.Returned{ID: step.ID}}
			if violation := p.recorder.Commit([]tracing.Record{returned}); violation != nil {
				t.Fatal(violation)
			}
		}
		p.send(mail.StepDone{Rank: 1, Report: &first})
		_, failure := p.out.Run(p.machine, mail.StepDone{Rank: 0, Report: &second})
		if agrees != (failure == nil) || !agrees && !strings.Contains(failure.Cause, "picked other tokens") {
			t.Errorf("checksums 1 and %d gave %+v", checksum, failure)
		}
	}
}
