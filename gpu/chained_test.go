package gpu_test

import (
	"fmt"
	"slices"
	"testing"

	"troupe/messages"
)

// chainedRow follows a row that has not reported, and has pages for its whole range.
func (r *rig) chainedRow(q *request, before messages.Row, drafts int) messages.Row {
	row := messages.Row{
		Request: q.id, Slot: q.slot, Chained: true, Sample: true, Drafts: drafts,
		Position: before.Position + before.Count() - before.Drafts, Spread: before.Spread + before.Drafts,
	}
	r.extendTables(q, &row)
	return row
}

// sendStep does not wait for the step.
func (r *rig) sendStep(rows ...messages.Row) {
	r.serial++
	for _, worker := range r.workers {
		worker.send(&messages.Step{ID: r.serial, Rows: rows, DraftTokens: r.setup.DraftTokens})
	}
}

// awaitStep returns rank 0's report of the oldest step, with which the others must agree.
func (r *rig) awaitStep() *messages.StepDone {
	r.t.Helper()
	first, _ := await[*messages.StepDone](r.workers[0])
	for _, worker := range r.workers[1:] {
		if done, _ := await[*messages.StepDone](worker); done.ID != first.ID || done.Checksum != first.Checksum {
			r.t.Fatalf("rank 0 reports step %d with checksum %x, but another %+v", first.ID, first.Checksum, done)
		}
	}
	return first
}

// generateChained sends every step at once: the prompts, and then only chained rows.
// It returns the steps' checksums.
func (r *rig) generateChained(steps int, requests ...*request) (checksums []uint32) {
	rows := make([]messages.Row, len(requests))
	for slot, q := range requests {
		q.slot = slot
		rows[slot] = r.row(q, len(q.prompt))
	}
	r.sendStep(rows...)
	for step := 1; step <= steps; step++ {
		if step < steps {
			for slot, q := range requests {
				// Rows take all of the drafts, some or none.
				rows[slot] = r.chainedRow(q, rows[slot], (step+slot)%(r.setup.DraftTokens+1))
			}
			r.sendStep(rows...)
		}
		done := r.awaitStep()
		checksums = append(checksums, done.Checksum)
		for slot, q := range requests {
			q.apply(messages.Row{}, done.Rows[slot])
		}
	}
	return checksums
}

// chainedCases has a request for each thing that depends on the tokens before a pick.
// plain is the greedy answer to the prompt.
func chainedCases(vision *messages.Vision, prompt, plain []int32, maxTokens int) (requests []*request) {
	for _, change := range []func(*messages.Sampling){
		func(*messages.Sampling) {},
		func(s *messages.Sampling) { s.Temperature, s.Seed = 2, 7 },
		func(s *messages.Sampling) { s.RepetitionPenalty, s.FrequencyPenalty, s.PresencePenalty = 3, 2, 2 },
		func(s *messages.Sampling) { s.BadWords = [][]int32{plain[3:6]} },
		func(s *messages.Sampling) { s.StopTokens, s.MinTokens = plain[4:5], 8 },
	} {
		q := newRequest(prompt, greedy, maxTokens)
		change(&q.sampling)
		requests = append(requests, q)
	}
	pictured := newRequest(randomTokens(1, 12), greedy, maxTokens)
	pictured.images = []messages.Image{withImage(pictured.prompt, vision, 3, 2, 2)}
	return append(requests, pictured)
}

func TestChainedRowsHaveTheBitsOfUnchainedOnes(t *testing.T) {
	const steps = 14
	prompt := answerNamed("recall-8").Prompt
	for _, c := range []struct{ ranks, drafts int }{{1, 0}, {2, 3}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			setup := setupFor(miniDir, c.ranks)
			if c.drafts > 0 {
				setup = withDrafter(setup, miniDrafterDir, c.drafts)
			}
			setup.AsyncScheduling = true
			r := newRig(t, setup)
			plain := newRequest(prompt, greedy, 6)
			r.generate(256, plain)

			got := chainedCases(r.model.Vision, prompt, plain.output, steps*(1+c.drafts))
			checksums := r.generateChained(steps, got...)
			want := chainedCases(r.model.Vision, prompt, plain.output, 0)
			for i := range want {
				want[i].maxTokens = len(got[i].output)
			}
			r.generate(256, want...)
			for i := range want {
				sameAnswer(t, got[i], want[i])
				if i > 0 && firstDifference(0, got[i].scores[:steps], got[0].scores[:steps]) == nil {
					t.Errorf("case %d changed nothing", i)
				}
			}
			if c.drafts > 0 && len(got[0].output) == steps {
				t.Error("no draft was accepted")
			}
			if len(slices.Compact(checksums)) == 1 {
				t.Error("the checksum does not depend on the picks")
			}
		})
	}
}

// The front blames the oldest step that has not reported, so a report must not be
// overtaken by the next step's failure.
func TestWorkerReportsAStepBeforeItRefusesTheNext(t *testing.T) {
	setup := setupFor(miniDir, 1)
	setup.AsyncScheduling = true
	r := newRigWithoutWorkers(t, setup)
	for cause, spoil := range map[string]func(first, chained *messages.Row){
		"must begin between": func(_, chained *messages.Row) { chained.Position++ },
		"has no pick":        func(first, _ *messages.Row) { first.Sample = false },
	} {
		r.startWorkers()
		q := newRequest([]int32{2, 3}, greedy, 2)
		first := r.row(q, 2)
		chained := r.chainedRow(q, first, 0)
		spoil(&first, &chained)
		r.sendStep(first)
		r.sendStep(chained)
		r.awaitStep()
		expectFailure(t, r.workers[0], cause, messages.DamageNone)
	}
}
