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
	for _, incident := range locked(m, func() []journal.Incident { return m.journal.Incidents(time.Now()) }) {
		shown = append(shown, incident.Report(time.Now()))
	}
	return shown
}

// Requests implements report.Source. Those whose id is exactly search come first.
func (m *Monitor) Requests(search string) []report.Request {
	search = strings.TrimSpace(search)
	var found []report.Request
	for _, summary := range locked(m, func() []journal.Summary { return m.journal.Summaries(time.Now()) }) {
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
	if refusal := locked(m, func() *journal.Refusal { return m.journal.FindRefusal(number) }); refusal != nil {
		return withTraceID(refusal.Span(), refusal.Trace), true
	}
	if request := locked(m, func() *journal.Request { return m.journal.Find(number, time.Now()) }); request != nil {
		return withTraceID(request.Span(time.Now()), request.Arrival.Trace), true
	}
	return report.Span{}, false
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
	layout := m.metrics.Layout()
	return report.Activity{
		Model: m.modelName, Version: m.version, PagesPerBlock: layout.PagesPerBlock[:layout.Groups()],
		Samples: append([]report.Sample{}, m.activity...),
	}
}
