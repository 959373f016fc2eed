package journal

import (
	"cmp"
	"encoding/hex"
	"iter"
	"maps"
	"slices"
	"time"

	"troupe/tracing/report"
)

// all yields the live requests, then the ended ones that are kept.
func (j *Journal) all() iter.Seq[*Request] {
	return func(yield func(*Request) bool) {
		for _, list := range []iter.Seq[*Request]{maps.Values(j.live), slices.Values(j.troubled), slices.Values(j.past)} {
			for request := range list {
				if !yield(request) {
					return
				}
			}
		}
	}
}

// Find returns a copy of the request that has or had that number, or nil. If it is stalled, the
// copy has that stall up to now.
func (j *Journal) Find(number uint64, now time.Time) *Request {
	for request := range j.all() {
		if !slices.Contains(request.numbers, number) {
			continue
		}
		copied := request.snapshot()
		if stall := j.stallOf(request, now); stall != nil {
			stall.open = true
			copied.stalls = append(copied.stalls, stall)
		}
		return copied
	}
	return nil
}

// Summaries returns a line for every request that is kept, in no order. So that
// the caller can release its lock before the slow part, each is still to be
// finished with Report.
func (j *Journal) Summaries(now time.Time) []Summary {
	summaries := make([]Summary, 0, len(j.live)+len(j.troubled)+len(j.past))
	for r := range j.all() {
		line := report.Request{
			Number: r.Number, ID: r.Arrival.RequestID, Choice: r.Arrival.Choice, Arrived: r.Arrival.At,
			State: string(r.State), PromptTokens: r.Arrival.PromptTokens, CachedTokens: r.CachedTokens(),
			OutputTokens: r.OutputTokens, Preemptions: r.preemptions, Restarts: r.restarts, Moves: r.moves(),
			FirstTokenSeconds: between(r.Arrival.At, r.firstToken).Seconds(),
			Seconds:           between(r.Arrival.At, cmp.Or(r.ended, now)).Seconds(),
			Route:             r.Arrival.Route, Outcome: r.outcome(), Stalls: r.stallCount,
			LongestGapSeconds: r.longestGap.Seconds(), SilentSeconds: r.silence(now).Seconds(),
		}
		line.Engine = new(r.engine)
		if r.OutputTokens > 0 {
			line.LongestGapSeconds = max(line.LongestGapSeconds, line.SilentSeconds)
		}
		if j.stallOf(r, now) != nil {
			line.Stalls++
		}
		if r.Ending != nil {
			line.Reason = string(r.Ending.Reason)
		}
		summaries = append(summaries, Summary{line, r.Arrival.Trace.TraceID})
	}
	return summaries
}

// Summary is one request in brief.
type Summary struct {
	// line is complete but for its trace id.
	line report.Request
	// traceID is still to be put in hexadecimal.
	traceID [16]byte
}

// Report returns the summary as the debug routes show it.
func (s Summary) Report() report.Request {
	s.line.TraceID = hex.EncodeToString(s.traceID[:])
	return s.line
}

// Incidents returns copies of the incidents that are kept, newest first.
func (j *Journal) Incidents(now time.Time) []Incident {
	copies := make([]Incident, 0, len(j.incidents))
	for _, incident := range slices.Backward(j.incidents) {
		copies = append(copies, incident.snapshot(now))
	}
	return copies
}
