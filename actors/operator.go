package actors

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// maxPoisons bounds the faults that wait for a request.
const maxPoisons = 1024

// State returns the engine as each actor last left it. It waits for none of them.
func (e *Engine) State(context.Context) messages.EngineState {
	e.mu.Lock()
	defer e.mu.Unlock()
	state := e.state
	state.Epoch = e.status.Epoch
	state.Generation = e.status.Generation
	state.State = string(e.status.State)
	state.Workers = slices.Clone(state.Workers)
	state.Keepers = slices.Clone(state.Keepers)
	state.Violations = e.config.Recorder.Violations()
	state.Requests = make([]messages.RequestState, 0, len(e.requests))
	for _, number := range slices.Sorted(maps.Keys(e.requests)) {
		s := e.requests[number]
		s.mu.Lock()
		state.Requests = append(state.Requests, messages.RequestState{ID: s.id, Choice: s.choice, State: string(s.state), Suspect: s.suspect})
		s.mu.Unlock()
	}
	return state
}

// serving waits out any recovery, and returns the epoch.
func (e *Engine) serving(ctx context.Context) (epoch uint64, err error) {
	var state tracing.State
	err = e.await(ctx, func() bool {
		epoch = e.status.Epoch
		state = e.status.State
		return state != tracing.Recovering
	})
	if err == nil && state != tracing.Serving {
		err = messages.ErrStopping
	}
	return epoch, err
}

// ResetPrefixCache makes every block of both tiers unfindable. Running requests
// keep theirs and go on.
func (e *Engine) ResetPrefixCache(ctx context.Context) error {
	epoch, err := e.serving(ctx)
	if err != nil {
		return err
	}
	done := false
	e.mailboxes.Send(mail.Supervisor, mail.ResetCache{Done: func() { e.update(func() { done = true }) }})
	// If the scheduler crashes first, the next cache starts empty. A dead engine has none.
	return e.await(ctx, func() bool {
		return done || e.status.Epoch != epoch || e.status.State == tracing.Failed || e.status.State == tracing.Stopped
	})
}

// Inject causes a fault. One that needs a request, a step or a transfer waits
// for the next.
func (e *Engine) Inject(ctx context.Context, fault messages.Fault) error {
	targets := []messages.FaultTarget{
		messages.FaultRequest, messages.FaultScheduler, messages.FaultBlockGroup,
		messages.FaultTransfer, messages.FaultInvariant, messages.FaultDevice, messages.FaultBrokenDevice,
	}
	if !slices.Contains(targets, fault.Target) {
		return fmt.Errorf("target %q is unknown; use one of %v", fault.Target, targets)
	}
	switch {
	case fault.Target == messages.FaultBrokenDevice && fault.RequestID != "":
		return fmt.Errorf("%q hits every request; leave request_id out, or use %q", fault.Target, messages.FaultDevice)
	case fault.Target == messages.FaultBrokenDevice:
		e.deviceBroken.Store(true)
		return nil
	case fault.RequestID != "":
		return e.poison(fault)
	}
	epoch, err := e.serving(ctx)
	if err == nil {
		e.mailboxes.Send(mail.Scheduler(epoch), mail.Fault{Target: fault.Target})
	}
	return err
}

// withInjectedFault returns the frame that a child gets in place of frame.
func (e *Engine) withInjectedFault(frame messages.Frame) messages.Frame {
	step, ok := frame.(*messages.Step)
	if !ok || !e.deviceBroken.Load() {
		return frame
	}
	faulty := *step
	faulty.Fault = true
	return &faulty
}

func (e *Engine) poison(fault messages.Fault) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.poisons) >= maxPoisons {
		return fmt.Errorf("%d faults already wait for their requests; send those first", maxPoisons)
	}
	e.poisons[fault.RequestID] = fault.Target
	return nil
}
