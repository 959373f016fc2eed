package journal

import (
	"slices"
	"time"

	"troupe/messages"
	"troupe/tracing"
)

// stepKind is what takes most of a step's time.
type stepKind int

const (
	// decodeStep has little but tokens and their drafts.
	decodeStep stepKind = iota
	// promptStep computes a chunk of some request's prompt.
	promptStep
	// imageStep is a promptStep whose chunk is mostly images.
	imageStep
	stepKinds
)

// stepTimes says for how long the workers have been at each kind of step. Two readings tell
// what they did in between, however many steps that took. A decodeStep counts only for as long
// as it outlasts the usual one, so that a request which sits out many does not find them slow.
type stepTimes [stepKinds]time.Duration

// stepOwners has a request, or nil, for each kind of step.
type stepOwners [stepKinds]*owner

// steps follows the steps in flight. The oldest is the one that is running.
type steps struct {
	// inFlight has them, oldest first.
	inFlight []step
	// since is when the oldest began to run.
	since time.Time
	// ended has the times of those that have ended.
	ended stepTimes
	// owners has, for each kind, the request whose chunk was in the latest such step to run.
	owners stepOwners
	// usualDecode is a moving average of the time that a decodeStep takes.
	usualDecode time.Duration
}

// step is one in flight.
type step struct {
	// frame is what the workers were sent.
	frame *messages.Step
	// sent is when that was.
	sent time.Time
	// kind is what it mostly computes.
	kind stepKind
	// owner has its longest chunk. It is nil in a decodeStep.
	owner *owner
}

// at returns the times up to now, with those of the step that is running.
func (s *steps) at(now time.Time) stepTimes {
	times := s.ended
	if len(s.inFlight) == 0 {
		return times
	}
	running := now.Sub(s.since)
	if s.inFlight[0].kind == decodeStep {
		running = max(0, running-s.usualDecode)
	}
	times[s.inFlight[0].kind] += running
	return times
}

func (j *Journal) beginStep(frame *messages.Step, now time.Time) {
	next := step{frame: frame, sent: now}
	if row := longestChunk(frame); row != nil {
		next.kind = kindOfChunk(row)
		next.owner = j.ownerOf(row.Request)
	}
	j.steps.inFlight = append(j.steps.inFlight, next)
	if len(j.steps.inFlight) == 1 {
		j.steps.runOldest(now)
	}
}

// runOldest gives the next step to workers that have been free since the given time.
func (s *steps) runOldest(free time.Time) {
	if len(s.inFlight) > 0 {
		s.since = later(free, s.inFlight[0].sent)
		s.owners[s.inFlight[0].kind] = s.inFlight[0].owner
	}
}

// longestChunk returns nil if a step's prompts are too short to be blamed for its time:
// under a block, or fewer positions than it decodes.
func longestChunk(frame *messages.Step) (longest *messages.Row) {
	promptTokens := 0
	for i := range frame.Rows {
		row := &frame.Rows[i]
		if row.Count() <= 1+row.Drafts {
			continue
		}
		promptTokens += row.Count()
		if longest == nil || row.Count() > longest.Count() {
			longest = row
		}
	}
	if promptTokens < messages.BlockTokens || 2*promptTokens < frame.Tokens() {
		return nil
	}
	return longest
}

func kindOfChunk(row *messages.Row) stepKind {
	imageTokens := 0
	for _, image := range row.Images {
		imageTokens += image.Tokens
	}
	// An image's token costs several times a word's, since it is encoded first.
	if 4*imageTokens >= row.Count() {
		return imageStep
	}
	return promptStep
}

// endStep also tells the step's requests that the rest of their wait is their own.
func (j *Journal) endStep(result *tracing.Stepped, now time.Time) {
	s := &j.steps
	at := slices.IndexFunc(s.inFlight, func(sent step) bool { return sent.frame.ID == result.Step })
	if at < 0 {
		return
	}
	done := s.inFlight[at]
	end := s.endOfOldest(result.Finished, now)
	took := end.Sub(s.since)
	s.ended = s.at(end)
	s.inFlight = slices.Delete(s.inFlight, 0, at+1)
	owners := s.owners
	s.runOldest(end)
	if result.Lost {
		return
	}
	if done.kind == decodeStep && len(done.frame.Rows) > 0 {
		s.noteDecode(took)
	}
	for i := range done.frame.Rows {
		row := &done.frame.Rows[i]
		// A row whose masks were late ends no wait: the request is still finding them.
		late := row.MasksFollow && result.Kept[i] == 0
		if request := j.live[row.Request]; request != nil && !late {
			request.gap.stepped = now
			request.gap.timesWhenStepped = s.ended
			request.gap.ownersWhenStepped = owners
		}
	}
}

// endOfOldest returns when the workers finished the oldest step. A busy front may read their
// report much later. Their time is the wall clock's, so it is ignored if that has jumped.
func (s *steps) endOfOldest(finished, now time.Time) time.Time {
	if finished.Before(s.since) || finished.After(now) {
		return now
	}
	return now.Add(finished.Sub(now))
}

// noteDecode caps each sample, so that one hang does not make the next look usual.
func (s *steps) noteDecode(took time.Duration) {
	const weight = 8
	s.usualDecode += (min(took, max(stallSteps*s.usualDecode, DefaultStallTime)) - s.usualDecode) / weight
}

// abandon forgets the steps in flight, whose ends will not be recorded.
func (s *steps) abandon(now time.Time) {
	s.ended = s.at(now)
	s.inFlight = nil
}
