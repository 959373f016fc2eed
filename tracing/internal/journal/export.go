package journal

import (
	"cmp"
	"time"

	"troupe/tracing/internal/spans"
)

// partsEvery is the least time between two exports of a live request's finished spans, and
// its age at the first.
const partsEvery = 2 * time.Second

// Exporter takes traces. Its methods must not block.
type Exporter interface {
	// Offer takes a trace, or counts it as dropped.
	Offer(spans.Trace)
	// HasSpareRoom reports whether one that could wait would take no other's place.
	HasSpareRoom() bool
}

// exported is what has been exported of a live request.
type exported struct {
	// at is when that was last done, or zero.
	at time.Time
	// changes is what [Request.changes] was then.
	changes int
	// sent is nil until then.
	sent *spans.Sent
}

// changes grows whenever a span of the request ends.
func (r *Request) changes() int { return len(r.track) + len(r.chunks) + len(r.loads) + r.stallCount }

func (j *Journal) isSlow(wait time.Duration) bool {
	return j.config.SlowTime > 0 && wait >= j.config.SlowTime
}

// wasSlow reports whether a request has waited [Config.SlowTime] for any one token.
func (j *Journal) wasSlow(r *Request, now time.Time) bool {
	untilFirst := cmp.Or(r.firstToken, r.ended, now).Sub(r.Arrival.At)
	return j.isSlow(max(untilFirst, r.longestGap, r.silence(now)))
}

// trace returns the request's trace, with no Build yet.
func (j *Journal) trace(r *Request, now time.Time) spans.Trace {
	return spans.Trace{
		ID: r.self.root, Client: &r.Arrival.Trace, Sent: r.exported.sent,
		Important: r.troubled() || r.blamed || j.wasSlow(r, now),
	}
}

// exportParts sends the finished spans of requests that go on for long, so that they can be
// read meanwhile, and outlive a crash of the front.
func (j *Journal) exportParts(now time.Time) {
	for _, r := range j.live {
		if now.Sub(later(r.queued, r.exported.at)) < partsEvery || r.changes() == r.exported.changes {
			continue
		}
		if !j.export.HasSpareRoom() {
			return
		}
		if r.exported.sent == nil {
			r.exported.sent = &spans.Sent{}
		}
		r.exported.at = now
		r.exported.changes = r.changes()
		copied := r.snapshot()
		trace := j.trace(copied, now)
		trace.Build = func() spans.Span {
			root := copied.Span(now)
			// Later stays may yet be folded.
			root.Children = root.Children[:min(len(root.Children), unfoldedStays)]
			return root
		}
		j.export.Offer(trace)
	}
}
