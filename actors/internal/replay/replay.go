// Package replay plays a recording to the real scheduler, cache, block groups,
// transfers, catalog and checker. Stand-ins take the parts of the requests, the workers,
// the keepers and the supervisor.
//
// A cue is no message to deliver blindly. It says whose turn it is, and that stand-in
// then answers what the machines have really asked of it. While they do what they did
// before, every message is as it was. Once they do not, because a bug has been mended
// or the recording begins in mid-epoch, the mail is still such as an engine could get:
//
//   - A cue is skipped if its stand-in has nothing to say.
//   - A transfer that the recording does not have ends at once.
//
// So a fault in a replay is always one of the machines'. drift.go has what makes up
// for a start in mid-epoch.
package replay

import (
	"fmt"
	"time"

	"troupe/actors/internal/catalog"
	"troupe/actors/internal/machine"
	"troupe/actors/internal/tape"
	"troupe/tracing"
	"troupe/tracing/check"
	"troupe/tracing/report"
)

// historyRecords is how many transitions are shown before a panic.
const historyRecords = 24

// player is one try at a replay.
type player struct {
	standIns
	// catalog lasts through all the recording's epochs.
	catalog *catalog.Catalog
	// recorder has the checker, which does too.
	recorder *tracing.Recorder
	// out takes each machine's records and effects.
	out *machine.Out
	// now is the time of the latest cue that had one.
	now time.Duration
	// result is what has happened so far.
	result report.Replay
	// jitter moves some steps of this try.
	jitter jitter

	epoch
}

// Run plays the JSON of a [tape.Recording]. Its error says why that cannot be played.
func Run(encoded []byte) (result report.Replay, err error) {
	recording, err := decode(encoded)
	if err != nil {
		return result, err
	}
	defer func() {
		// The machines' own panics are caught sooner, as faults.
		if reason := recover(); reason != nil {
			err = fmt.Errorf("it contradicts itself: %v", reason)
		}
	}()
	result = playOnce(recording, jitterFor(1))
	for result.Tries = 1; result.Fault == nil && result.Tries < triesFor(recording); {
		result.Tries++
		result.Fault = playOnce(recording, jitterFor(result.Tries)).Fault
	}
	return result, nil
}

func playOnce(recording *tape.Recording, moved jitter) report.Replay {
	p := &player{
		standIns: standIns{Recording: recording, prompts: map[uint64]*prompt{}, contents: map[int][]*tracing.Content{}},
		result:   report.Replay{MidEpoch: recording.MidEpoch, Blocks: len(recording.Blocks), Requests: len(recording.Jobs)},
		jitter:   moved,
	}
	p.restoreBlocks()
	for _, cue := range recording.Cues {
		p.play(cue)
	}
	p.runOn()
	p.result.Span = p.now
	return p.result
}

// restoreBlocks makes a catalog and a checker that have seen the recording's first
// blocks published, so that a cache can adopt them.
func (p *player) restoreBlocks() {
	began := tracing.Began{Layout: p.Cache.Layout, Ranks: p.Cache.Ranks, Pages: p.Cache.Pages}
	p.catalog = catalog.New()
	tell := func(detail tracing.Detail) { p.catalog.Observe(&tracing.Record{Detail: detail}) }
	tell(&began)
	tell(&tracing.Blocks{Action: tracing.Allocate, Blocks: []tracing.Block{{ID: p.LastBlock}}})
	published := make([]tracing.Blocks, len(p.Blocks))
	for i, b := range p.Blocks {
		published[i] = tracing.Blocks{Action: tracing.Publish, Group: b.Group, Tier: b.Tier, Blocks: []tracing.Block{{
			ID: b.ID, Index: b.Index, Pages: b.Pages, Rank: b.Rank, PromptEnd: b.PromptEnd, Content: p.content(b.Name, b.Index),
		}}}
		tell(&published[i])
	}
	for _, running := range p.Running {
		tell(&tracing.Placed{Request: running.Request, Tokens: running.Tokens})
		found := &tracing.Found{Request: running.Request}
		for index, name := range running.Names {
			found.Contents = append(found.Contents, p.content(name, index))
		}
		tell(found)
	}
	p.recorder = tracing.NewRecorder(check.Resume(began, published), func() time.Time { return time.Time{}.Add(p.now) }, p)
	p.recorder.Keep(p.catalog)
	p.out = machine.NewOut(p.recorder)
}

// crashed reports whether the epoch has ended in a fault.
func (p *player) crashed() bool { return p.result.Fault != nil }

// fault ends the epoch, and keeps what its machines failed with.
func (p *player) fault(cause, stack string, violation *tracing.Violation) {
	if p.crashed() {
		return
	}
	history := p.recorder.Recent(historyRecords)
	if violation != nil {
		history = violation.History
	}
	fault := &report.Fault{Cause: cause, Stack: stack}
	for _, record := range history {
		fault.History = append(fault.History, record.String())
	}
	p.result.Fault = fault
}

// record gives the checker and the catalog a stand-in's record.
func (p *player) record(record tracing.Record) {
	record.Epoch = p.number
	if violation := p.recorder.Commit([]tracing.Record{record}); violation != nil {
		p.fault(violation.Error(), "", violation)
	}
}
