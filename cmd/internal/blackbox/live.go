package blackbox

import (
	"cmp"
	"encoding/hex"
	"slices"

	"troupe/cmd/internal/incident"
	"troupe/tracing"
)

// waitingChanges bounds those that wait for a slow disk. Past it, all is written anew.
const waitingChanges = 1 << 14

// note is one line of a server's notes, after the first.
type note struct {
	incident.Request
	// ID is that of the request's reply. It goes to the log, but into no incident file.
	ID string `json:"id,omitzero"`
	// Ended takes the request off the notes.
	Ended bool `json:"ended,omitzero"`
}

// liveRequests follows the requests that have arrived and have no ending yet.
type liveRequests struct {
	// byNumber has each as it is now.
	byNumber map[uint64]*note
	// changes has the arrivals and endings that the notes lack.
	changes []note
	// stale is set if any request has moved since the notes were last written anew.
	stale bool
	// rewrite is set if adding the changes would not bring the notes up to date.
	rewrite bool
}

// observe takes a request's record, and reports whether it was an arrival or an ending.
func (l *liveRequests) observe(record *tracing.Record) bool {
	l.stale = true
	if arrived, ok := record.Detail.(*tracing.Arrived); ok {
		l.byNumber[record.ID] = &note{ID: arrived.RequestID, Request: incident.Request{
			Number: record.ID, TraceID: hex.EncodeToString(arrived.Trace.TraceID[:]), Arrived: arrived.At.UTC(),
			State: record.To, PromptTokens: arrived.PromptTokens,
		}}
		l.change(*l.byNumber[record.ID])
		return true
	}
	request := l.byNumber[record.ID]
	if request == nil {
		return false
	}
	request.State = record.To
	switch detail := record.Detail.(type) {
	case *tracing.Advanced:
		request.OutputTokens += detail.Delivered
	case *tracing.Ended:
		delete(l.byNumber, record.ID)
		l.change(note{Request: request.Request, Ended: true})
		return true
	}
	return false
}

func (l *liveRequests) change(n note) {
	if len(l.changes) < waitingChanges {
		l.changes = append(l.changes, n)
	} else {
		l.rewrite = true
	}
}

// list returns the requests in no order.
func (l *liveRequests) list() []incident.Request {
	requests := make([]incident.Request, 0, len(l.byNumber))
	for _, n := range l.byNumber {
		requests = append(requests, n.Request)
	}
	return requests
}

func sortRequests(requests []incident.Request) {
	slices.SortFunc(requests, func(a, b incident.Request) int { return cmp.Compare(a.Number, b.Number) })
}
