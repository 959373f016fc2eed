package monitor

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"troupe/messages"
	"troupe/tracing/internal/journal"
	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

const (
	// listedRequests bounds the answer of Requests.
	listedRequests = 200
	// listedRefusals bounds the refusals in it, so that a flood of them hides no other request.
	listedRefusals = 50
)

// Incidents implements report.Source.
func (m *Monitor) Incidents() []report.Incident {
	shown := []report.Incident{}
	for _, incident := range newestIncidents(m) {
		shown = append(shown, incident.Report(time.Now()))
	}
	return shown
}

// newestIncidents returns no more than one journal keeps, so that none between them is missing.
func newestIncidents(m *Monitor) []journal.Incident {
	all := fromEach(m, func(e *engine) []journal.Incident { return e.journal.Incidents(time.Now()) })
	slices.SortFunc(all, func(a, b journal.Incident) int { return cmp.Compare(b.Number(), a.Number()) })
	return all[:min(len(all), journal.KeptIncidents)]
}

// Requests implements report.Source. Those whose id is exactly search come first.
func (m *Monitor) Requests(search string) []report.Request {
	search = strings.TrimSpace(search)
	var found []report.Request
	summaries := fromEach(m, func(e *engine) []journal.Summary { return e.journal.Summaries(time.Now()) })
	for _, summary := range append(summaries, locked(m, m.refusals.Summaries)...) {
		if line := summary.Report(); strings.Contains(line.ID, search) || strings.Contains(line.TraceID, search) {
			found = append(found, line)
		}
	}
	slices.SortFunc(found, func(a, b report.Request) int {
		return cmp.Or(b.Arrived.Compare(a.Arrived), cmp.Compare(b.Number, a.Number))
	})
	shown := []report.Request{}
	var others []report.Request
	refusals := 0
	for _, line := range found {
		if line.Outcome == report.RequestRefused {
			refusals++
		}
		switch {
		case line.ID == search:
			shown = append(shown, line)
		case line.Outcome != report.RequestRefused || refusals <= listedRefusals:
			others = append(others, line)
		}
	}
	shown = append(shown, others...)
	return shown[:min(len(shown), listedRequests)]
}

// Timeline implements report.Source.
func (m *Monitor) Timeline(number uint64) (report.Span, bool) {
	if refusal := locked(m, func() *journal.Refusal { return m.refusals.Find(number) }); refusal != nil {
		return withTraceID(refusal.Span(), refusal.Trace), true
	}
	if request := locked(m, func() *journal.Request { return m.findRequest(number) }); request != nil {
		return withTraceID(request.Span(time.Now()), request.Arrival.Trace), true
	}
	return report.Span{}, false
}

// findRequest needs the Monitor's mutex. It returns nil if no engine knows the request.
func (m *Monitor) findRequest(number uint64) *journal.Request {
	for _, e := range m.engines {
		if request := e.journal.Find(number, time.Now()); request != nil {
			return request
		}
	}
	return nil
}

func withTraceID(span spans.Span, trace messages.TraceContext) report.Span {
	root := span.Report()
	root.Attributes["trace_id"] = hex.EncodeToString(trace.TraceID[:])
	return root
}

// Activity implements report.Source.
func (m *Monitor) Activity() report.Activity {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.catchUp()
	// All have the same layout, which each tells once it has loaded the model.
	var layout messages.Layout
	for _, e := range m.engines {
		layout = cmp.Or(e.metrics.Layout(), layout)
	}
	return report.Activity{
		Model: m.modelName, Version: m.version, PagesPerBlock: layout.PagesPerBlock[:layout.Groups()],
		Samples: append([]report.Sample{}, m.activity...),
	}
}
