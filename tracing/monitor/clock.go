package monitor

import (
	"context"
	"log/slog"
	"math"
	"time"

	"troupe/tracing/internal/journal"
	"troupe/tracing/internal/metrics"
	"troupe/tracing/report"
)

const (
	// tickEvery bounds how long an incident that is over waits for its log entry.
	tickEvery = 200 * time.Millisecond
	// activitySamples is five minutes at one a second.
	activitySamples = 300
	// loggedRequests is how many of an incident's requests its entry names.
	loggedRequests = 8
)

// run reads the records and does all that happens by the clock, until Close.
func (m *Monitor) run(statsEvery time.Duration, start metrics.Reading) {
	defer close(m.stopped)
	ticks := time.Tick(tickEvery)
	seconds := time.Tick(time.Second)
	stats := time.Tick(statsEvery)
	sampled := start
	logged := start
	loggedAt := time.Now()
	for {
		select {
		case <-m.wake:
			time.Sleep(gatherTime)
			m.mutex.Lock()
			m.catchUp()
			m.mutex.Unlock()
		case <-ticks:
			m.guard.Run(func() { m.logIncidents((*journal.Journal).Tick) })
		case now := <-seconds:
			m.guard.Run(func() { sampled = m.sample(&sampled, now) })
		case now := <-stats:
			m.guard.Run(func() { logged = m.logStats(&logged, now.Sub(loggedAt)) })
			loggedAt = now
		case <-m.stop:
			m.guard.Run(func() { m.logIncidents((*journal.Journal).Close) })
			return
		}
	}
}

func (m *Monitor) sample(before *metrics.Reading, now time.Time) metrics.Reading {
	reading := m.reading()
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.activity = append(m.activity[max(0, len(m.activity)+1-activitySamples):], reading.SampleSince(before, now))
	return reading
}

func (m *Monitor) logStats(before *metrics.Reading, elapsed time.Duration) metrics.Reading {
	reading := m.reading()
	for rank, totals := range reading.Engines {
		earlier := &before.Engines[rank]
		level := slog.LevelInfo
		if totals.IdleSince(earlier) {
			level = slog.LevelDebug
		}
		for _, line := range totals.LinesSince(earlier, elapsed) {
			m.logger.LogAttrs(context.Background(), level, line.Text, line.Fields...)
		}
	}
	return reading
}

func (m *Monitor) logIncidents(take func(j *journal.Journal, now time.Time) []journal.Incident) {
	for _, incident := range fromEach(m, func(e *engine) []journal.Incident { return take(e.journal, time.Now()) }) {
		m.logIncident(incident.Report(time.Now()))
	}
}

func (m *Monitor) logIncident(incident report.Incident) {
	took := time.Duration(incident.RecoverySeconds * float64(time.Second))
	m.engines[incident.Engine].metrics.ObserveRecovery(incident.Scope, took)
	var ids []string
	for _, request := range incident.Requests[:min(len(incident.Requests), loggedRequests)] {
		ids = append(ids, request.ID)
	}
	fields := []slog.Attr{
		slog.Uint64("incident", incident.ID), slog.String("scope", incident.Scope), slog.String("cause", incident.Cause),
		slog.Int("engine", incident.Engine),
	}
	if incident.Invariant != 0 {
		fields = append(fields, slog.Int("invariant", incident.Invariant), slog.String("invariant_name", incident.InvariantName))
	}
	if cache := incident.Cache; cache != nil {
		fields = append(fields, slog.Int("kept_blocks", cache.KeptBlocks), slog.Int("lost_blocks", cache.LostBlocks))
	}
	fields = append(fields,
		slog.Int("requests_touched", incident.RequestsTouched), slog.Any("request_ids", ids),
		slog.Float64("recovery_seconds", math.Round(took.Seconds()*1e6)/1e6),
		slog.Float64("pause_seconds", math.Round(incident.PauseSeconds*1e6)/1e6),
		slog.String("trace_id", incident.TraceID), slog.String("advice", incident.Advice))
	level := slog.LevelWarn
	message := "Recovered from an incident"
	if incident.Outcome != report.Recovered {
		level = slog.LevelError
		message = "Did not recover from an incident"
	}
	if incident.Stack != "" {
		fields = append(fields, slog.String("stack", incident.Stack))
	}
	m.logger.LogAttrs(context.Background(), level, message, fields...)
}
