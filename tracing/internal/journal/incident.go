package journal

import (
	"cmp"
	"encoding/hex"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"troupe/tracing"
	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

const (
	// KeptIncidents bounds [Journal.incidents].
	KeptIncidents = 64
	// unreportedIncidents bounds [Journal.unreported].
	unreportedIncidents = 1024
	// IncidentRecords is how many of the flight recorder's an incident keeps.
	IncidentRecords = 128
	// listedRequests bounds [Incident.requests].
	listedRequests = 32
	// maxStages bounds [Incident.stages].
	maxStages = 64
	// settleTime lets requests say that they were touched, which they may do just
	// after a quick recovery, before the incident is reported.
	settleTime = 100 * time.Millisecond
	// resumeTime is for how long the report also waits for their next tokens.
	resumeTime = 30 * time.Second
)

// Opening is what is noted of an incident inside the transition that opens it.
type Opening struct {
	// Number counts the incidents of all scopes and all engines from 1.
	Number uint64
	// Records are the engine's last transitions before it.
	Records []tracing.Record
}

// Incident is the history of one restart.
type Incident struct {
	*restart
	// detail is the record that opened the incident.
	detail *tracing.Incident
	// retried is set if the server would outlive this engine, and try it again.
	retried bool
	// epoch is the one in which it happened.
	epoch uint64
	// start is when it was opened.
	start time.Time
	// end is zero while it is open.
	end time.Time
	// outcome says how it ended, or that it has not.
	outcome report.Outcome
	// pause is what its clients saw. In a copy, only its longest is set.
	pause pause
	// touched counts the requests that it interrupted.
	touched int
	// requests lists the first of those.
	requests []report.Touched
	// records are the engine's last transitions before it.
	records []tracing.Record
	// cache is nil unless the incident led to a new epoch.
	cache *report.Adoption
	// stages has what the children did meanwhile.
	stages []spans.Span
}

// restart is the part of an Incident that its requests keep. It never changes.
type restart struct {
	// number is [Opening.Number].
	number uint64
	// engine is the data-parallel rank of the one that had it.
	engine int
	// id names the root span of the incident's trace.
	id spans.ID
	// scope is how far the failure reached.
	scope tracing.Scope
	// cause says what failed.
	cause string
	// invariant is the number of the one that was broken, or 0.
	invariant int
}

func (r *restart) describe(a *attributes) {
	a.count("troupe.incident", int(r.number))
	a.text("troupe.scope", string(r.scope))
	a.text("troupe.cause", r.cause)
	a.count("troupe.invariant", r.invariant)
}

func (j *Journal) openIncident(record *tracing.Record, detail *tracing.Incident) *Incident {
	opening := j.opening()
	incident := &Incident{
		restart: &restart{number: opening.Number, engine: j.config.Engine, id: spans.NewID(), scope: detail.Scope, cause: errorText(detail.Cause)},
		detail:  detail, epoch: record.Epoch, start: record.Time, outcome: report.Open, retried: j.config.HasOthers,
		records: opening.Records, pause: pause{silent: map[uint64]time.Time{}},
	}
	if detail.Violation != nil {
		incident.invariant = detail.Violation.Invariant
	}
	j.incidents = keepLatest(j.incidents, incident, KeptIncidents)
	j.unreported = keepLatest(j.unreported, incident, unreportedIncidents)
	return incident
}

// findIncident goes by the supervisor's number.
func (j *Journal) findIncident(number uint64) *Incident {
	for _, list := range [][]*Incident{j.unreported, j.incidents} {
		for _, incident := range slices.Backward(list) {
			if incident.scope != tracing.ScopeRequest && incident.detail.Number == number {
				return incident
			}
		}
	}
	return nil
}

// beginAdoption gives the new epoch's blocks to the latest incident of the supervisor.
func (j *Journal) beginAdoption(began *tracing.Began) {
	counts := &report.Adoption{}
	for _, groups := range began.LostBlocks {
		for _, blocks := range groups {
			counts.LostBlocks += blocks
		}
	}
	j.adopting = nil
	for _, incident := range slices.Backward(j.unreported) {
		if incident.supervised() {
			j.adopting = incident
			incident.cache = counts
			return
		}
	}
}

// observeAdoption replaces the counts, since copies of the incident share them.
func (j *Journal) observeAdoption(detail *tracing.Blocks) {
	if j.adopting == nil || detail.Action != tracing.Adopt && detail.Action != tracing.Lose {
		return
	}
	counts := *j.adopting.cache
	if detail.Action == tracing.Adopt {
		counts.KeptBlocks += len(detail.Blocks)
	} else {
		counts.LostBlocks += len(detail.Blocks)
	}
	j.adopting.cache = &counts
}

// touch counts a request, and reports false if it has been counted before.
func (i *Incident) touch(r *Request) bool {
	if slices.ContainsFunc(r.moments, func(m moment) bool { return m.restart == i.restart }) {
		return false
	}
	i.touched++
	if i.touched <= listedRequests {
		i.requests = append(i.requests, report.Touched{
			Number: r.Number, ID: r.Arrival.RequestID, TraceID: hex.EncodeToString(r.Arrival.Trace.TraceID[:]),
		})
	}
	return true
}

// Number returns [Opening.Number].
func (i Incident) Number() uint64 { return i.number }

// supervised reports whether the supervisor has yet to close the incident.
func (i *Incident) supervised() bool {
	return i.scope != tracing.ScopeRequest && i.outcome == report.Open
}

func (j *Journal) closeIncidents(now time.Time, gaveUp bool) {
	for _, incident := range j.unreported {
		if incident.supervised() {
			incident.close(now, gaveUp)
		}
	}
}

func (i *Incident) close(now time.Time, failed bool) {
	i.end = now
	i.outcome = report.Recovered
	if failed {
		i.outcome = report.Failed
	}
}

func (i *Incident) settled(now time.Time) bool {
	wait := settleTime
	if len(i.pause.silent) > 0 {
		wait = resumeTime
	}
	return i.outcome != report.Open && now.Sub(i.end) >= wait
}

// snapshot returns a copy that later records leave alone.
func (i *Incident) snapshot(now time.Time) Incident {
	copied := *i
	copied.pause = pause{longest: i.pause.length(i.end, now)}
	return copied
}

// addStage gives the open incidents their part of a child's stay.
func (j *Journal) addStage(stage spans.Span) {
	for _, incident := range j.unreported {
		if incident.supervised() && len(incident.stages) < maxStages {
			part := stage
			part.Start = later(part.Start, incident.start)
			incident.stages = append(incident.stages, part)
		}
	}
}

func (j *Journal) reportIncidents(now time.Time, due func(*Incident) bool) []Incident {
	var reported []Incident
	j.unreported = slices.DeleteFunc(j.unreported, func(incident *Incident) bool {
		if !due(incident) {
			return false
		}
		final := incident.snapshot(now)
		reported = append(reported, final)
		if j.export != nil {
			j.offerOwn(spans.Trace{ID: final.id, Important: true, Build: final.span})
		}
		return true
	})
	return reported
}

func (i Incident) span() spans.Span {
	a := attributes{
		attribute.String("troupe.outcome", string(i.outcome)), attribute.Int64("troupe.epoch", int64(i.epoch)),
		attribute.Int("troupe.requests_touched", i.touched), attribute.Float64("troupe.pause_seconds", i.pause.longest.Seconds()),
	}
	i.describe(&a)
	if i.cache != nil {
		a = append(a, attribute.Int("troupe.kept_blocks", i.cache.KeptBlocks), attribute.Int("troupe.lost_blocks", i.cache.LostBlocks))
	}
	a.text("exception.stacktrace", i.detail.Stack)
	if violation := i.detail.Violation; violation != nil {
		a.text("troupe.violation", violation.Report())
	}
	return spans.Span{
		Name: "restart", Start: i.start, End: cmp.Or(i.end, i.start),
		Error: i.cause, Attributes: a, Children: i.stages,
	}
}

// Report returns the incident as the log and the debug routes show it.
func (i Incident) Report(now time.Time) report.Incident {
	shown := report.Incident{
		ID: i.number, Engine: i.engine, Time: i.start, Scope: string(i.scope), Cause: i.cause, Invariant: i.invariant,
		Outcome: i.outcome, RecoverySeconds: cmp.Or(i.end, now).Sub(i.start).Seconds(), PauseSeconds: i.pause.longest.Seconds(),
		RequestsTouched: i.touched, Requests: append([]report.Touched{}, i.requests...),
		Advice: i.advice(), TraceID: i.id.Trace.String(), Stack: i.detail.Stack, Transitions: asLines(i.records),
		Cache: i.cache, Output: i.detail.Output,
	}
	if violation := i.detail.Violation; violation != nil {
		shown.InvariantName = violation.Name
		shown.History = asLines(violation.History)
	}
	return shown
}

func (i Incident) advice() string {
	const fileBug = "report it with the incident's file, from the debug page or the state folder, and the output of troupe collect-env"
	switch {
	case i.outcome == report.Failed && i.scope != tracing.ScopeRequest && i.retried:
		return "This engine gave up. While another serves, that has its requests, and this one is tried again by itself. " +
			"Look in dmesg for Xid errors and out-of-memory kills."
	case i.outcome == report.Failed && i.scope != tracing.ScopeRequest:
		return "Recovery gave up. Mend the cause and start troupe again; troupe check tests the hardware and the model."
	case i.detail.Violation != nil:
		return "The checker stopped a fault before it took effect. Unless it was injected, this is a bug in troupe: " + fileBug + "."
	case i.detail.Stack != "":
		return "Unless the panic was injected, this is a bug in troupe: " + fileBug + "."
	case i.scope == tracing.ScopeRequest:
		return "No other request was affected. If it repeats, run troupe check on this model and these flags."
	}
	return "Nothing to do if it is rare. If it repeats, look in dmesg for Xid errors and out-of-memory kills, " +
		"run troupe check, and raise --worker-timeout if the cause is a missed deadline."
}

func asLines(records []tracing.Record) []string {
	lines := make([]string, len(records))
	for i, record := range records {
		lines[i] = record.Time.UTC().Format("15:04:05.000000 ") + record.String()
	}
	return lines
}
