package journal

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

const (
	// keptRefusals bounds [Refusals.latest].
	keptRefusals = 1024
	// firstRefusalNumber is beyond the engine's numbers, and exact in JavaScript.
	firstRefusalNumber = 1 << 40
)

// Refusal is the history of a request that was turned away. It never changes.
type Refusal struct {
	report.Refusal
	// number is unique among refusals and requests.
	number uint64
	// model is the name under which the model is served.
	model string
	// end is when it was answered.
	end time.Time
}

// Refusals has the histories of the requests that reached no engine.
type Refusals struct {
	// model is the name under which the model is served.
	model string
	// export is nil when there is no collector.
	export Exporter
	// latest has those that are kept, oldest first.
	latest []*Refusal
	// count counts them all.
	count uint64
}

// NewRefusals returns an empty list that gives its traces to export, which may be nil.
func NewRefusals(model string, export Exporter) *Refusals {
	return &Refusals{model: strings.ToValidUTF8(model, "\uFFFD"), export: export}
}

// Add keeps and exports a refusal that has just been answered.
func (r *Refusals) Add(refused report.Refusal, now time.Time) {
	refused.ID = keptID(refused.ID)
	refusal := &Refusal{Refusal: refused, number: firstRefusalNumber + r.count, model: r.model, end: now}
	r.count++
	r.latest = keepLatest(r.latest, refusal, keptRefusals)
	if r.export != nil {
		r.export.Offer(spans.Trace{ID: spans.ID{Trace: refused.Trace.TraceID}, Client: &refusal.Trace, Build: refusal.Span})
	}
}

// Summaries returns a line for each refusal that is kept.
func (r *Refusals) Summaries() []Summary {
	summaries := make([]Summary, len(r.latest))
	for i, refusal := range r.latest {
		summaries[i] = refusal.summary()
	}
	return summaries
}

// Find returns the refusal with that number, or nil.
func (r *Refusals) Find(number uint64) *Refusal {
	for _, refusal := range r.latest {
		if refusal.number == number {
			return refusal
		}
	}
	return nil
}

// Span returns the only span of the refusal's trace.
func (r *Refusal) Span() spans.Span {
	a := attributes{
		attribute.String("gen_ai.request.id", r.ID),
		attribute.Int("http.response.status_code", r.Status),
		attribute.String("troupe.outcome", string(report.RequestRefused)),
	}
	a.text("gen_ai.request.model", r.model)
	a.text("http.route", r.Route)
	a.text("troupe.refusal.kind", string(r.Kind))
	a.text("troupe.refusal.field", r.Field)
	return spans.Span{Name: "refused_request", Start: r.Arrived, End: r.end, Error: errorText(r.Reason), Attributes: a}
}

func (r *Refusal) summary() Summary {
	why := r.Reason
	if !strings.Contains(why, r.Field) {
		why = r.Field + ": " + why
	}
	return Summary{traceID: r.Trace.TraceID, line: report.Request{
		Number: r.number, ID: r.ID, Arrived: r.Arrived, Route: r.Route, Seconds: r.end.Sub(r.Arrived).Seconds(),
		State: string(report.RequestRefused), Outcome: report.RequestRefused, Status: r.Status, Refusal: why,
	}}
}
