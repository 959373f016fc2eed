package check

import (
	"troupe/messages"
	"troupe/tracing"
)

// transfer is a copy between the tiers, from its first hold to its last release.
type transfer struct {
	holder
	// ordered is set once its frame has passed.
	ordered bool
	// reports counts the ranks that have reported it.
	reports int
	// ended is set once every rank has reported, and copied if all went well.
	ended, copied bool
	// endedUnder is the last step that was planned before it ended.
	endedUnder uint64
}

// pair is one block of a copy.
type pair struct{ source, destination *block }

func (c *Checker) order(detail *tracing.Ordered) *tracing.Violation {
	frame := detail.Copy
	pairs, violation := c.judgeCopy(frame, detail.Request)
	if violation != nil {
		return violation
	}
	c.transfers[frame.ID].ordered = true
	delete(c.pinning, tracing.Owner{Actor: tracing.Transfer, ID: frame.ID})
	for _, p := range pairs {
		p.destination.source = p.source
		p.destination.interruptions = c.interruptions
	}
	return nil
}

// judgeCopy checks a copy by its real page ids, and returns its blocks. The request
// is only for the report.
func (c *Checker) judgeCopy(frame *messages.Copy, request uint64) ([]pair, *tracing.Violation) {
	t := c.transfers[frame.ID]
	if t == nil || t.ordered || len(frame.Source) != len(frame.Destination) {
		return nil, broken(transfersHold, request, nil, "transfer %d holds nothing, was ordered twice, or has ends of different sizes", frame.ID)
	}
	if frame.Epoch != c.number {
		return nil, broken(staleIsInert, request, nil, "transfer %d carries epoch %d in epoch %d", frame.ID, frame.Epoch, c.number)
	}
	var pairs []pair
	var destinations []tracing.BlockID
	for at := 0; at < len(frame.Source); {
		source := c.leading(1-frame.To, frame.Source[at:])
		destination := c.leading(frame.To, frame.Destination[at:])
		switch {
		case !t.held[source]:
			return nil, broken(transfersHold, request, source, "transfer %d does not hold its source page %d", frame.ID, frame.Source[at])
		case !t.held[destination]:
			return nil, broken(transfersHold, request, destination, "transfer %d does not hold its destination page %d", frame.ID, frame.Destination[at])
		case source.content == nil || destination.named() != nil || source.group != destination.group || source.index != destination.index:
			return nil, broken(findableIsFinal, request, destination, "transfer %d may not copy block %d over block %d", frame.ID, source.id, destination.id)
		}
		pairs = append(pairs, pair{source, destination})
		destinations = append(destinations, destination.id)
		at += len(source.pages)
	}
	if id, found := repeated(destinations); found {
		return nil, broken(findableIsFinal, request, c.blocks[id], "transfer %d copies over block %d twice", frame.ID, id)
	}
	return pairs, nil
}

func (c *Checker) endTransfer(detail *tracing.Copied) *tracing.Violation {
	t := c.transfers[detail.Transfer]
	if t == nil || t.ended {
		return broken(staleIsInert, 0, nil, "transfer %d ended, but is not in flight", detail.Transfer)
	}
	if t.reports != c.Ranks {
		return broken(transfersHold, 0, t.some(), "transfer %d ended when %d of %d ranks had reported it", detail.Transfer, t.reports, c.Ranks)
	}
	t.ended = true
	t.copied = detail.OK
	t.endedUnder = c.lastStep
	c.ended[tracing.Owner{Actor: tracing.Transfer, ID: detail.Transfer}] = true
	return nil
}
