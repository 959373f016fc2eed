package journal

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/spans"
)

// Span returns the request's root span, whose children are its stays, back to
// back. A live request's ends at now.
func (r *Request) Span(now time.Time) spans.Span {
	end := r.track.end(cmp.Or(r.retired, now))
	root := spans.Span{
		Name: "llm_request", Start: r.Arrival.At, End: end,
		Attributes: r.attributes(), Children: r.track.spans(end), Open: r.retired.IsZero(),
	}
	root.Children[len(root.Children)-1].Open = root.Open
	// The first stay may be all that a collector has of a live request.
	root.Children[0].Attributes = append(root.Children[0].Attributes, r.names()...)
	if r.failed() {
		root.Error = errorText(r.Ending.Cause)
	}
	for _, m := range r.moments {
		stay := stayAt(root.Children, m.at)
		stay.Events = append(stay.Events, m.event())
		if m.restart != nil {
			root.Links = append(root.Links, m.restart.id)
			stay.Links = append(stay.Links, m.restart.id)
		}
	}
	for _, load := range r.loads {
		stay := stayOfLoad(root.Children, &load)
		stay.Children = append(stay.Children, load.span())
	}
	for _, c := range r.chunks {
		stay := stayAt(root.Children, c.end.Add(-1))
		stay.Children = append(stay.Children, c.span(stay.Start))
	}
	for _, stall := range r.stalls {
		stay := stayAt(root.Children, stall.start)
		stay.Children = append(stay.Children, stall.span())
	}
	return root
}

// stayOfLoad returns the stay in Restoring that waited for a load. The request may hear of
// its admission at any time after the load began, even once that has ended.
func stayOfLoad(stays []spans.Span, load *transfer) *spans.Span {
	waited := slices.IndexFunc(stays, func(stay spans.Span) bool {
		return stay.Name == string(tracing.Restoring) && stay.End.After(load.start())
	})
	if waited < 0 {
		return stayAt(stays, load.end)
	}
	return &stays[waited]
}

// stayAt returns the last stay that had begun by the given time.
func stayAt(stays []spans.Span, at time.Time) *spans.Span {
	next := slices.IndexFunc(stays, func(stay spans.Span) bool { return stay.Start.After(at) })
	if next < 0 {
		next = len(stays)
	}
	return &stays[max(next-1, 0)]
}

// names returns the attributes by which a request is searched for.
func (r *Request) names() attributes {
	a := attributes{attribute.String("gen_ai.request.id", r.Arrival.RequestID)}
	a.text("gen_ai.request.model", r.model)
	a.text("http.route", r.Arrival.Route)
	return a
}

func (r *Request) attributes() attributes {
	a := append(r.names(),
		attribute.Int("gen_ai.usage.prompt_tokens", r.Arrival.PromptTokens),
		attribute.Int("gen_ai.usage.completion_tokens", r.OutputTokens),
		attribute.Int64("troupe.request.number", int64(r.Number)),
		attribute.Int("troupe.request.choice", r.Arrival.Choice),
		engineAttribute(r.engine),
		attribute.String("troupe.state", string(r.State)))
	a.count("gen_ai.request.max_tokens", r.Arrival.MaxTokens)
	a.count("gen_ai.request.n", r.Arrival.Choices)
	a.number("gen_ai.request.temperature", asTyped(r.Arrival.Temperature))
	a.number("gen_ai.request.top_p", asTyped(r.Arrival.TopP))
	latency := r.Latency()
	a = append(a,
		attribute.Float64("gen_ai.latency.e2e", latency.Total.Seconds()),
		attribute.Float64("gen_ai.latency.time_to_first_token", latency.FirstToken.Seconds()),
		attribute.Float64("gen_ai.latency.time_in_queue", latency.Queue.Seconds()),
		attribute.Float64("gen_ai.latency.time_in_model_prefill", latency.Prefill.Seconds()),
		attribute.Float64("gen_ai.latency.time_in_model_decode", latency.Decode.Seconds()),
		attribute.Float64("gen_ai.latency.time_in_model_inference", latency.Inference.Seconds()))
	if r.Ending != nil {
		a.text("troupe.finish_reason", string(r.Ending.Reason))
	}
	a.text("troupe.outcome", string(r.outcome()))
	a.count("troupe.stalls", r.stallCount)
	a.number("troupe.longest_gap_seconds", r.longestGap.Seconds())
	a.count("troupe.images", r.Arrival.Images)
	a.count("troupe.preemptions", r.preemptions)
	a.count("troupe.restarts", r.restarts)
	a.count("troupe.moves", r.moves())
	describeHit(&a, &r.Hit)
	return a
}

// asTyped widens a float32 to the decimal that the client sent: 0.7, not
// 0.699999988.
func asTyped(value float32) float64 {
	wide, _ := strconv.ParseFloat(strconv.FormatFloat(float64(value), 'g', -1, 32), 64)
	return wide
}

func describeHit(a *attributes, hit *tracing.Admitted) {
	*a = append(*a, attribute.Int("troupe.hit.device_tokens", hit.DeviceTokens),
		attribute.Int("troupe.hit.host_tokens", hit.HostTokens))
	a.count("troupe.hit.trimmed_tokens", max(0, hit.FullTokens-hit.DeviceTokens-hit.HostTokens))
	for group, tiers := range hit.Blocks {
		for tier, blocks := range tiers {
			if blocks > 0 {
				a.count("troupe.hit.blocks."+messages.Group(group).String()+"."+messages.Tier(tier).String(), blocks)
			}
		}
	}
}

func (m moment) event() spans.Event {
	var a attributes
	name := "restart"
	switch detail := m.detail.(type) {
	case *tracing.Joined:
		return movedEvent(m, detail)
	case *tracing.Routed:
		return routedEvent(m, detail)
	case *tracing.Deferred:
		name = "deferred"
		a.text("troupe.wait.reason", string(detail.Reason))
	case *tracing.Admitted:
		name = "admitted"
		a.count("troupe.tokens", detail.Tokens)
		describeHit(&a, detail)
	case *tracing.Touched:
		a.count("troupe.strikes", detail.Strikes)
	}
	if m.restart != nil {
		m.restart.describe(&a)
	}
	return spans.Event{Name: name, Time: m.at, Attributes: a}
}

// span places the chunk by the step's own measure of its time, so the gaps
// between chunks are time spent waiting for a step.
func (c chunk) span(earliest time.Time) spans.Span {
	start := later(c.end.Add(-c.StepTime), earliest)
	span := spans.Span{Name: "prefill_chunk", Start: start, End: c.end, Attributes: attributes{
		attribute.Int("troupe.position", c.Position), attribute.Int("troupe.prefill_tokens", c.PrefillTokens),
	}}
	if c.Images > 0 {
		span.Children = []spans.Span{{
			Name: "encode_images", Start: start, End: start.Add(min(c.ImageTime, c.end.Sub(start))),
			Attributes: attributes{attribute.Int("troupe.images", c.Images), attribute.Int("troupe.image_hits", c.ImageHits)},
		}}
	}
	return span
}
