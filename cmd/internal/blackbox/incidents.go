package blackbox

import (
	"time"

	"troupe/actors"
	"troupe/cmd/internal/incident"
	"troupe/tracing"
	"troupe/tracing/report"
)

const (
	// waitingIncidents bounds those that wait for a slow disk. Later ones get no file.
	waitingIncidents = 256
	// waitingRecordings bounds those among them with a recording, which may hold 100 MB.
	waitingRecordings = 8
	// A file is written once the streams have had resumeTime to go on after the restart, so
	// that it takes no core from them. But it waits only recoveryTime for a slow restart.
	resumeTime   = 100 * time.Millisecond
	recoveryTime = 2 * time.Second
)

// incidents is a box's account of them.
type incidents struct {
	// open has the restarts that wait for their files and are not over.
	open map[*pending]bool
	// recordings counts those that wait in the queue.
	recordings int
	// dropped counts the incidents that found the queue full, since the last warning.
	dropped int
}

// pending is an incident that waits for its file.
type pending struct {
	// story lacks all that takes time to make.
	story incident.Story
	// detail is the record's, with nothing left out yet.
	detail *tracing.Incident
	// records are the last transitions before it.
	records []tracing.Record
	// recording is nil unless the scheduler or the cache crashed.
	recording actors.Recording
	// over is closed once its restart is over, or at once if it has none.
	over chan struct{}
	// end is when that was.
	end time.Time
}

// openIncident runs inside a transition of the watcher's engine.
func (b *Box) openIncident(w *watcher, record *tracing.Record, detail *tracing.Incident) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == cap(b.queue) {
		b.dropped++
		return
	}
	p := &pending{
		story:  incident.Story{ID: b.monitor.LastIncident(w.engine), Engine: &w.engine, Time: record.Time, Scope: detail.Scope, Server: b.server},
		detail: detail, records: w.recorder.Recent(keptTransitions), over: make(chan struct{}),
	}
	w.withLive(func(live *liveRequests) { p.story.Requests = live.list() })
	if detail.Scope == tracing.ScopeRequest {
		p.story.Request = record.ID
		close(p.over)
	} else {
		p.story.Outcome = report.Open
		b.open[p] = true
		if recording := b.engines.TakeRecordingOf(w.engine, detail.Cause); recording != nil && b.recordings < waitingRecordings {
			p.recording = recording
			b.recordings++
		}
	}
	b.queue <- p
}

// closeIncidents runs inside a transition of that engine.
func (b *Box) closeIncidents(engine int, now time.Time, gaveUp bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for p := range b.open {
		if *p.story.Engine != engine {
			continue
		}
		delete(b.open, p)
		p.end = now
		p.story.Outcome = report.Recovered
		if gaveUp {
			p.story.Outcome = report.Failed
		}
		close(p.over)
	}
}

// writeIncidents returns once the box is closing and none waits.
func (b *Box) writeIncidents() {
	for {
		select {
		case p := <-b.queue:
			b.awaitRecovery(p)
			b.write(p)
		case <-b.closing:
			for len(b.queue) > 0 {
				b.write(<-b.queue)
			}
			return
		}
	}
}

func (b *Box) awaitRecovery(p *pending) {
	select {
	case <-p.over:
		time.Sleep(time.Until(p.end.Add(resumeTime)))
	case <-time.After(time.Until(p.story.Time.Add(recoveryTime))):
	case <-b.closing:
	}
}

func (b *Box) write(p *pending) {
	b.mu.Lock()
	delete(b.open, p)
	if p.recording != nil {
		b.recordings--
	}
	dropped := b.dropped
	b.dropped = 0
	b.mu.Unlock()
	if dropped > 0 {
		b.logger.Warn("incidents came faster than their files could be written, so some have none", "incidents", dropped)
	}
	b.onDisk(&b.lostFile, "an incident file is lost", func() error {
		path, err := b.save(b.run, p.finishStory(), p.recording)
		if err == nil {
			b.logger.Info("saved the evidence; troupe replay reads it", "file", path, "id", p.story.ID, "engine", *p.story.Engine)
		}
		return err
	})
}

func (p *pending) finishStory() incident.Story {
	story := p.story
	switch story.Outcome {
	case report.Open:
		story.RecoverySeconds = time.Since(story.Time).Seconds()
	case report.Recovered, report.Failed:
		story.RecoverySeconds = p.end.Sub(story.Time).Seconds()
	}
	story.Time = story.Time.UTC()
	sortRequests(story.Requests)
	story.Cause = incident.Cause(p.detail)
	story.Stack = incident.Stack(p.detail.Stack)
	story.Output = incident.Stack(p.detail.Output)
	story.Transitions = incident.Transitions(p.records)
	if violation := p.detail.Violation; violation != nil {
		story.History = incident.Transitions(violation.History)
	}
	return story
}
