package scheduler

import (
	"reflect"
	"testing"
	"time"

	"troupe/actors/internal/mail"
	"troupe/messages"
)

var even, odd = messages.Mask{0x55}, messages.Mask{0xAA}

// withMasks is the answer of a request with a grammar, whose last token is at a position.
func withMasks(position int, masks ...messages.Mask) mail.Next {
	return mail.Next{PermitTokens: 1000, MaskPosition: position, Masks: masks, Drafts: make([]int32, len(masks)-1)}
}

// twoGrammars has requests 1 and 2 chained in the step in flight, and waits for their masks.
func twoGrammars(t *testing.T) *pipeline {
	p := newPipeline(t, 1000)
	p.send(mail.WorkersLost{})
	p.start(10, withMasks(9, even))
	p.start(10, withMasks(9, even))
	p.send(mail.WorkersReady{Generation: 2})
	p.reportOnly(picks(1))
	if len(p.sent) != 1 || len(p.sent[0].Rows) != 2 || !p.sent[0].AwaitsMasks() || p.masks != nil {
		t.Fatalf("the steps in flight are %+v, with the masks %+v", p.sent, p.masks)
	}
	return p
}

func TestMasksFollowTheirStepOnceAllHaveCome(t *testing.T) {
	p := twoGrammars(t)
	p.send(mail.Continue{Request: 1, Next: withMasks(10, odd, even, odd)})
	if p.masks != nil {
		t.Fatal("the masks did not wait for the second request")
	}
	p.send(mail.Continue{Request: 2, Next: withMasks(10, even)})
	want := &messages.Masks{
		Step: 2, Epoch: p.epoch, Generation: 2, Distinct: []messages.Mask{odd, even},
		Rows: []messages.RowMasks{{Row: 0, Position: 10, Masks: []int{0, 1, 0}}, {Row: 1, Position: 10, Masks: []int{1}}},
	}
	if !reflect.DeepEqual(p.masks, want) {
		t.Errorf("the masks are %+v, want %+v", p.masks, want)
	}
	if len(p.sent) != 2 || len(p.sent[1].Rows) != 2 {
		t.Errorf("both requests should be in the next step too; the steps are %+v", p.sent)
	}
}

func TestALateMaskHoldsUpOnlyItsRequest(t *testing.T) {
	p := twoGrammars(t)
	p.send(mail.Continue{Request: 2, Next: withMasks(10, odd)})
	p.send(mail.GraceOver{Step: 1})
	if len(p.masks.Rows) != 1 || p.masks.Rows[0].Row != 1 {
		t.Fatalf("the masks are %+v", p.masks)
	}
	// It is too late for the row in flight, to which nothing may be chained.
	p.send(mail.Continue{Request: 1, Next: withMasks(10, odd)})
	if rows := p.sent[1].Rows; len(rows) != 1 || rows[0].Request != 2 {
		t.Fatalf("the next step has the rows %+v", rows)
	}
	p.report(picks(1))
	again := p.sent[1].Rows[0]
	if again.Request != 1 || again.Chained || again.Position != 10 || !reflect.DeepEqual(again.Masks, []messages.Mask{odd}) {
		t.Errorf("the late row is computed again as %+v", again)
	}
	if output := p.machine.jobs[1].Tokens.Output; len(output) != 1 {
		t.Errorf("the late row gave tokens: %v", output)
	}
}

func TestMasksMayTakeHalfOfWhatTheNextStepShouldTake(t *testing.T) {
	p := twoGrammars(t)
	nextTokens := p.sent[0].Tokens()
	for _, c := range []struct {
		tokens        int
		elapsed, want time.Duration
	}{
		{nextTokens, 40 * time.Millisecond, 20 * time.Millisecond},
		{1, 40 * time.Millisecond, 20 * time.Millisecond},
		{16 * nextTokens, 320 * time.Millisecond, 10 * time.Millisecond},
		{nextTokens, time.Millisecond, grace},
	} {
		ended := &flight{step: &messages.Step{Rows: []messages.Row{{Tokens: words(c.tokens)}}}, result: &messages.StepDone{Elapsed: c.elapsed}}
		if got := p.machine.graceAfter(ended); got != c.want {
			t.Errorf("after %d tokens in %s the grace is %s, want %s", c.tokens, c.elapsed, got, c.want)
		}
	}
}
