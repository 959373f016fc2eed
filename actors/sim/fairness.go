package sim

import (
	"fmt"

	"troupe/messages"
	"troupe/tracing"
)

// watchFairness checks what the checker cannot know for sure, and counts the
// cases that show that each rule of the order was used.
func (e *engine) watchFairness(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Displaced:
		e.countPreemption(detail)
	case *tracing.Stepped:
		if detail.Lost {
			e.sentBeforeLoss = uint64(len(e.sent))
		}
	case *tracing.Planned:
		e.checkBudget(detail.Step)
		e.countSharing(detail.Step)
	}
}

func (e *engine) countPreemption(detail *tracing.Displaced) {
	switch {
	case detail.By == 0:
	case e.sent[detail.By-1].Priority < e.sent[detail.Request-1].Priority:
		e.report.Counts[PriorityPreemptions]++
	default:
		e.report.Counts[TurnPreemptions]++
	}
}

// checkBudget fails a step that cuts a prompt short and gives a prompt of lower
// priority more than a block. An image may cut a chunk short, or make it long. A
// lost step leaves its pages with its jobs, so only requests that came later count.
func (e *engine) checkBudget(step *messages.Step) {
	for _, cut := range step.Rows {
		first := e.sent[cut.Request-1]
		if cut.Sample || len(first.Images) > 0 {
			continue
		}
		for _, row := range step.Rows {
			other := e.sent[row.Request-1]
			switch {
			case len(other.Images) > 0 || row.Count()-row.Drafts <= 1:
			case other.Priority == first.Priority && row.Sample && row.Request > cut.Request:
				e.report.Counts[ShortPrompts]++
			case other.Priority > first.Priority && len(row.Tokens) > messages.BlockTokens && row.Request > e.sentBeforeLoss:
				e.fail(fmt.Sprintf("unfair step: request %d has %d tokens, while request %d of higher priority is cut short",
					row.Request, len(row.Tokens), cut.Request), nil)
			}
		}
	}
}

func (e *engine) countSharing(step *messages.Step) {
	for _, row := range step.Rows {
		if row.Chained && row.Spread > 0 && row.Drafts > 0 {
			e.report.Counts[ChainedDrafts]++
		}
		if row.Start != nil && row.Start.Sibling != nil && row.Start.Sibling.Tokens > 0 {
			e.report.Counts[SharedStarts]++
		}
		if c := e.clients[row.Request]; c != nil && len(row.Targets) > 0 && c.prompt.Scored() {
			e.fail(fmt.Sprintf("wasted work: request %d scores a prompt that has its scores", row.Request), nil)
		}
	}
}
