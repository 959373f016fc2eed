package journal

import (
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

const (
	// keptRefusals bounds [Journal.refusals].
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

// Refuse keeps and exports a refusal that has just been answered.
func (j *Journal) Refuse(refused report.Refusal, now time.Time) {
	refused.ID = keptID(refused.ID)
	refusal := &Refusal{Refusal: refused, number: firstRefusalNumber + j.refusalCount, model: j.config.Model, end: now}
	j.refusalCount++
	j.refusals = keepLatest(j.refusals, refusal, keptRefusals)
	if j.export != nil {
		j.export.Offer(spans.Trace{ID: spans.ID{Trace: refused.Trace.TraceID}, Client: &refusal.Trace, Build: refusal.Span})
	}
}

// FindRefusal returns the refusal with that number, or nil.
func (j *Journal) FindRefusal(number uint64) *Refusal {
	for _, refusal := range j.refusals {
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
