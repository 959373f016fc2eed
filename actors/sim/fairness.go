package sim

import (
	"fmt"

	"troupe/messages"
	"troupe/tracing"
)

// watchFairness checks what the checker cannot know for sure, and counts the
// cases that show that each rule of the order was used.
func (w *world) watchFairness(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Displaced:
		w.countPreemption(detail)
	case *tracing.Stepped:
		if detail.Lost {
			w.sentBeforeLoss = uint64(len(w.sent))
		}
	case *tracing.Planned:
		w.checkBudget(detail.Step)
		w.countSharing(detail.Step)
	}
}

func (w *world) countPreemption(detail *tracing.Displaced) {
	switch {
	case detail.By == 0:
	case w.sent[detail.By-1].Priority < w.sent[detail.Request-1].Priority:
		w.report.Counts[PriorityPreemptions]++
	default:
		w.report.Counts[TurnPreemptions]++
	}
}

// checkBudget fails a step that cuts a prompt short and gives a prompt of lower
// priority more than a block. An image may cut a chunk short, or make it long. A
// lost step leaves its pages with its jobs, so only requests that came later count.
func (w *world) checkBudget(step *messages.Step) {
	for _, cut := range step.Rows {
		first := w.sent[cut.Request-1]
		if cut.Sample || len(first.Images) > 0 {
			continue
		}
		for _, row := range step.Rows {
			other := w.sent[row.Request-1]
			switch {
			case len(other.Images) > 0 || row.Count()-row.Drafts <= 1:
			case other.Priority == first.Priority && row.Sample && row.Request > cut.Request:
				w.report.Counts[ShortPrompts]++
			case other.Priority > first.Priority && len(row.Tokens) > messages.BlockTokens && row.Request > w.sentBeforeLoss:
				w.fail(fmt.Sprintf("unfair step: request %d has %d tokens, while request %d of higher priority is cut short",
					row.Request, len(row.Tokens), cut.Request), nil)
			}
		}
	}
}

func (w *world) countSharing(step *messages.Step) {
	for _, row := range step.Rows {
		if row.Chained && row.Spread > 0 && row.Drafts > 0 {
			w.report.Counts[ChainedDrafts]++
		}
		if row.Start != nil && row.Start.Sibling != nil && row.Start.Sibling.Tokens > 0 {
			w.report.Counts[SharedStarts]++
		}
		if c := w.clients[row.Request]; c != nil && len(row.Targets) > 0 && c.prompt.Scored() {
			w.fail(fmt.Sprintf("wasted work: request %d scores a prompt that has its scores", row.Request), nil)
		}
	}
}
