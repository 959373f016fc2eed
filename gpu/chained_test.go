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
		Request: q.id, Slot: q.slot, Chained: true, Sample: true, Drafts: drafts, MasksFollow: q.mask != nil,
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

// sendMasks follows the oldest step with the masks of its requests. Those whose output
// has as many tokens as a multiple of three get none for their drafts.
func (r *rig) sendMasks(step uint64, requests []*request) {
	frame := &messages.Masks{Step: step}
	for slot, q := range requests {
		if q.mask == nil {
			continue
		}
		row := messages.RowMasks{Row: slot, Position: len(q.prompt) + len(q.output) - 1}
		for i := 0; i == 0 || i <= len(q.drafts) && len(q.output)%3 != 0; i++ {
			row.Masks = append(row.Masks, len(frame.Distinct))
			frame.Distinct = append(frame.Distinct, q.mask(slices.Concat(q.output, q.drafts[:i])))
		}
		frame.Rows = append(frame.Rows, row)
	}
	for _, worker := range r.workers {
		worker.send(frame)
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

// generateChained keeps two steps in flight: the prompts, and then only chained rows.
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
		if step < steps && slices.ContainsFunc(rows, func(row messages.Row) bool { return row.MasksFollow }) {
			r.sendMasks(r.serial, requests)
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
	masked := newRequest(prompt, greedy, maxTokens)
	masked.mask = everyFourthIsOdd
	return append(requests, pictured, masked)
}

// everyFourthIsOdd is a grammar for the small model's vocabulary.
func everyFourthIsOdd(output []int32) messages.Mask {
	if len(output)%4 != 3 {
		return nil
	}
	return slices.Repeat(messages.Mask{0xAA}, 2048/8)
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
			// With graphs, a forward pass is queued before the step ahead of it is collected.
			graphs, replays := countReplays(t)
			r := newRig(t, setup, graphs)
			plain := newRequest(prompt, greedy, 6)
			r.generate(256, plain)

			got := chainedCases(r.model.Vision, prompt, plain.output, steps*(1+c.drafts))
			before := replays()
			checksums := r.generateChained(steps, got...)
			if replays() == before {
				t.Error("no graph was replayed")
			}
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

// Scores of the whole vocabulary cut a step into rounds, so that the host must fill in
// chained rows. Bans of most of it make the picks of one round go in turns.
func TestChainedStepsThatOverflowTheBuffersKeepTheirBits(t *testing.T) {
	const steps, drafts, vocabulary = 4, 8, 2048
	setup := withDrafter(setupFor(miniDir, 1), miniDrafterDir, drafts)
	setup.AsyncScheduling = true
	setup.MaxStepRows = 64
	setup.MaxStepTokens = 1024
	r := newRig(t, setup)
	banned := make([]int32, vocabulary-8)
	for i := range banned {
		banned[i] = int32(i)
	}
	for _, c := range map[string]struct {
		rows   int
		change func(*messages.Sampling)
	}{
		"rounds": {12, func(s *messages.Sampling) { s.Logprobs.Top = vocabulary }},
		"turns":  {64, func(s *messages.Sampling) { s.StopTokens, s.MinTokens = banned, 100 }},
	} {
		sampling := greedy
		c.change(&sampling)
		got := make([]*request, c.rows)
		for i := range got {
			got[i] = newRequest([]int32{2, int32(100 + i)}, sampling, 100)
		}
		r.generateChained(steps, got...)
		for _, q := range []*request{got[0], got[c.rows/2], got[c.rows-1]} {
			want := newRequest(q.prompt, sampling, len(q.output))
			r.generate(256, want)
			sameAnswer(t, q, want)
		}
	}
}

func TestRowWhoseMasksAreLateSamplesNothing(t *testing.T) {
	setup := setupFor(miniDir, 1)
	setup.AsyncScheduling = true
	r := newRig(t, setup)
	prompt := answerNamed("recall-8").Prompt
	late, plain, want := newRequest(prompt, greedy, 6), newRequest(prompt, greedy, 6), newRequest(prompt, greedy, 6)
	late.mask = everyFourthIsOdd
	want.mask = everyFourthIsOdd
	plain.slot = 1
	rows := []messages.Row{r.row(late, len(prompt)), r.row(plain, len(prompt))}
	r.sendStep(rows...)
	r.sendStep(r.chainedRow(late, rows[0], 0), r.chainedRow(plain, rows[1], 0))
	late.apply(rows[0], r.awaitStep().Rows[0])
	r.sendMasks(r.serial, nil)
	if results := r.awaitStep().Rows; len(results[0].Tokens) != 0 || len(results[1].Tokens) != 1 {
		t.Fatalf("the late row and the other gave %+v", results)
	}
	r.generate(256, late)
	r.generate(256, want)
	sameAnswer(t, late, want)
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
