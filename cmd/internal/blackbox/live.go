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

// liveRequests follows the requests that have come to one engine and have no ending yet.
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
func (l *liveRequests) observe(engine int, record *tracing.Record) bool {
	l.stale = true
	if arrived, ok := record.Detail.(*tracing.Arrived); ok {
		l.add(&note{ID: arrived.RequestID, Request: incident.Request{
			Number: record.ID, TraceID: hex.EncodeToString(arrived.Trace.TraceID[:]), Arrived: arrived.At.UTC(),
			State: record.To, PromptTokens: arrived.PromptTokens, Engine: engine,
		}})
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
		l.remove(record.ID)
		return true
	}
	return false
}

func (l *liveRequests) add(request *note) {
	l.byNumber[request.Number] = request
	l.change(*request)
}

// remove returns the request that had a number, or nil.
func (l *liveRequests) remove(number uint64) *note {
	request := l.byNumber[number]
	if request != nil {
		delete(l.byNumber, number)
		l.change(note{Request: request.Request, Ended: true})
	}
	return request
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
