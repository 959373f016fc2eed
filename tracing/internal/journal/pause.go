package journal

import "time"

// pause is what an incident's clients saw of it. That can be far more than the restart: a
// hang comes before the incident, and recomputing after it.
type pause struct {
	// longest is the longest silence that has ended.
	longest time.Duration
	// silent has, for each request that was running and has not advanced since, when it last did.
	silent map[uint64]time.Time
	// queuedSince is when the incident first kept a request in the queue, or zero.
	queuedSince time.Time
}

func (p *pause) endSilence(request uint64, now time.Time) {
	p.longest = max(p.longest, between(p.silent[request], now))
	delete(p.silent, request)
}

// endQueueing notes that the requests in the queue have left for other engines.
func (p *pause) endQueueing(now time.Time) {
	p.longest = max(p.longest, between(p.queuedSince, now))
	p.queuedSince = time.Time{}
}

// length returns the longest silence so far. The incident ended at end, or that is zero.
func (p *pause) length(end, now time.Time) time.Duration {
	if end.IsZero() {
		end = now
	}
	longest := max(p.longest, between(p.queuedSince, end))
	for _, since := range p.silent {
		longest = max(longest, now.Sub(since))
	}
	return longest
}
