package journal

import (
	"cmp"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// transfer is the history of one copy between the tiers. Its own actor and
// the cache add to it in either order, and it ends with the cache's note.
type transfer struct {
	// id is the transfer's number.
	id uint64
	// to is the destination tier.
	to messages.Tier
	// request is the one that a load serves.
	request uint64
	// pages counts the pages that it copies.
	pages int
	// track has its states.
	track track
	// blocks counts the blocks that were allocated for it.
	blocks blockCounts
	// end is when it ended.
	end time.Time
	// result is nil if the epoch ended first.
	result *tracing.Copied
}

func (j *Journal) observeTransfer(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Began:
		for _, t := range j.transfers {
			j.endTransfer(t, record.Time)
		}
	case *tracing.Ordered:
		t := j.transfer(detail.Copy.ID, record.Time)
		t.to = detail.Copy.To
		t.request = detail.Request
		t.pages = len(detail.Copy.Source)
	case *tracing.Copied:
		if t := j.transfers[detail.Transfer]; t != nil {
			t.result = detail
			j.endTransfer(t, record.Time)
		}
	case *tracing.Blocks:
		if detail.Owner.Actor == tracing.Transfer && detail.Action == tracing.Allocate {
			j.transfer(detail.Owner.ID, record.Time).blocks.add(detail)
		}
	}
	if record.Actor != tracing.Transfer || record.To == tracing.Committed || record.To == tracing.Failed {
		return
	}
	if t := j.transfers[record.ID]; t != nil {
		t.track.enter(record.To, record.Event, record.Time)
	}
}

// transfer returns the history with that id, which begins now if it is new.
func (j *Journal) transfer(id uint64, now time.Time) *transfer {
	t := j.transfers[id]
	if t == nil {
		t = &transfer{id: id}
		t.track.enter(tracing.Queued, "", now)
		j.transfers[id] = t
	}
	return t
}

// endTransfer files a load with its request, and any other with the period.
func (j *Journal) endTransfer(t *transfer, now time.Time) {
	delete(j.transfers, t.id)
	t.end = t.track.end(now)
	if request := j.live[t.request]; request != nil && len(request.loads) < maxLoads {
		request.loads = append(request.loads, *t)
	} else if j.export != nil {
		j.period.addTransfer(t)
		if len(j.period.transfers) == periodTransfers {
			j.endPeriod(now)
		}
	}
}

func (t *transfer) start() time.Time { return t.track[0].start }

func (t *transfer) span() spans.Span {
	span := spans.Span{Name: "store", Start: t.start(), End: t.end, Children: t.track.spans(t.end)}
	if t.to == messages.Device {
		span.Name = "load"
	}
	a := attributes{attribute.Int64("troupe.transfer", int64(t.id)), attribute.Int("troupe.pages", t.pages)}
	a.count("troupe.request.number", int(t.request))
	t.blocks.describe(&a)
	result := cmp.Or(t.result, &tracing.Copied{})
	a.count("troupe.bytes", int(result.Bytes))
	a.number("troupe.copy_seconds", result.Elapsed.Seconds())
	if result.OK {
		a.text("troupe.state", string(tracing.Committed))
	} else {
		a.text("troupe.state", string(tracing.Failed))
		span.Error = "the copy failed or was no longer wanted, and counts as a miss"
	}
	span.Attributes = a
	return span
}
