package runner

import (
	"errors"
	"fmt"
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// Step is a frame on its way through the device. Its calls come in this order:
// [Runner.Prepare], [Step.Forward], [Step.Sample], [Step.Results].
//
// The next step may be prepared once this one has had Sample. If that step
// [Step.MayQueueEarly], its Forward may come before this one's Results too.
// After an error the Runner is of no further use, but for an earlier step's Results.
type Step struct {
	// Frame is what the front sent. Its chained rows are filled in along the way.
	Frame *messages.Step
	// runner is the one that prepared it.
	runner *Runner
	// rounds is mostly one. A canary or a fault has none.
	rounds []*round
	// results matches the frame's rows.
	results []messages.RowResult
}

// Run takes a step that awaits no masks through all its calls.
func (r *Runner) Run(frame *messages.Step) ([]messages.RowResult, error) {
	s, err := r.Prepare(frame)
	if err != nil {
		return nil, err
	}
	if err := s.Forward(); err != nil {
		return nil, err
	}
	if err := s.Sample(nil); err != nil {
		return nil, err
	}
	return s.Results()
}

// Prepare checks a frame and brings the slots up to date. It leaves the device alone.
func (r *Runner) Prepare(frame *messages.Step) (*Step, error) {
	s := &Step{Frame: frame, runner: r}
	if frame.Fault || frame.CanaryTokens > 0 {
		return s, nil
	}
	if err := r.checkStep(frame); err != nil {
		return nil, fmt.Errorf("step %d: %w", frame.ID, err)
	}
	s.results = make([]messages.RowResult, len(frame.Rows))
	rows := make([]work, len(frame.Rows))
	for i := range rows {
		rows[i] = work{Row: &frame.Rows[i], result: &s.results[i]}
		if err := r.admit(&rows[i]); err != nil {
			return nil, fmt.Errorf("step %d, request %d: %w", frame.ID, rows[i].Request, err)
		}
	}
	var err error
	s.rounds, err = r.cutIntoRounds(rows, frame.DraftTokens)
	return s, err
}

// MayQueueEarly reports whether Forward may come before the Results of the step before.
// That takes a graph, since launching kernels one by one would hold those results up.
// And the step before must be done with the arena, in which prompts are scored.
func (s *Step) MayQueueEarly(before *Step) bool {
	scores := slices.ContainsFunc(before.Frame.Rows, func(row messages.Row) bool { return len(row.Targets) > 0 })
	return len(s.rounds) > 0 && s.rounds[0].graphs != nil && !scores
}

// Forward queues all that needs neither masks nor the host's word on the step before.
func (s *Step) Forward() error {
	r := s.runner
	switch {
	case s.Frame.Fault:
		r.device.Fault()
		return errors.Join(r.device.Download(nil, 0), &ops.Fault{Cause: "an injected device fault", Damage: messages.DamageDevice})
	case s.Frame.CanaryTokens > 0:
		return r.fullCanary(s.Frame.CanaryTokens)
	case len(s.rounds) == 0:
		return nil
	}
	return r.queueForward(s.rounds[0])
}

// Sample queues the rest of the step. masks is nil unless the frame awaits them.
func (s *Step) Sample(masks *messages.Masks) error {
	r := s.runner
	if masks != nil {
		if err := s.takeMasks(masks); err != nil {
			return fmt.Errorf("step %d: %w", s.Frame.ID, err)
		}
	}
	for i, rd := range s.rounds {
		if i > 0 {
			if err := r.collect(s.rounds[i-1]); err != nil {
				return err
			}
			if err := r.queueForward(rd); err != nil {
				return err
			}
		}
		if err := r.queueSampling(rd); err != nil {
			return err
		}
	}
	return nil
}

// takeMasks gives each row the masks that have followed it.
func (s *Step) takeMasks(masks *messages.Masks) error {
	if err := checkMasks(s.Frame, masks); err != nil {
		return err
	}
	positions := make(map[*messages.Row]int, len(masks.Rows))
	for _, given := range masks.Rows {
		row := &s.Frame.Rows[given.Row]
		positions[row] = given.Position
		for _, index := range given.Masks {
			row.Masks = append(row.Masks, masks.Distinct[index])
		}
	}
	for _, rd := range s.rounds {
		for i := range rd.rows {
			rd.rows[i].masksPosition = positions[rd.rows[i].Row]
		}
	}
	return nil
}

// Wait returns once the device has ended the step, well or badly. Any goroutine may
// call it after Sample.
func (s *Step) Wait() {
	if len(s.rounds) > 0 {
		_ = s.rounds[len(s.rounds)-1].wait() // Results gets the same error.
	}
}

// Results waits for the device, and returns a result for each row.
func (s *Step) Results() ([]messages.RowResult, error) {
	if len(s.rounds) == 0 {
		return nil, nil
	}
	return s.results, s.runner.collect(s.rounds[len(s.rounds)-1])
}
