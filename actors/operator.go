package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"troupe/actors/internal/fleet"
	"troupe/actors/internal/mail"
	"troupe/messages"
	"troupe/tracing"
)

// maxPoisons bounds the faults that wait for a request.
const maxPoisons = 1024

// serving waits out any recovery of an engine, and returns its epoch.
func (m *member) serving(ctx context.Context) (epoch uint64, err error) {
	var status fleet.Status
	err = m.front.await(ctx, func() bool {
		status = m.front.statuses[m.number]
		return !status.Alive || status.State == tracing.Serving
	})
	if err == nil && !status.Alive {
		err = messages.ErrStopping
	}
	return status.Epoch, err
}

// ResetPrefixCache makes every block of every engine unfindable, in both tiers. Running
// requests keep theirs and go on.
func (e *Engine) ResetPrefixCache(ctx context.Context) error {
	outcome := messages.ErrStopping
	for _, m := range e.members {
		switch err := m.resetCache(ctx); {
		case err == nil:
			outcome = nil
		case errors.Is(err, messages.ErrStopping):
			// An engine that has given up comes back with an empty cache.
		default:
			return err
		}
	}
	return outcome
}

func (m *member) resetCache(ctx context.Context) error {
	e := m.front
	epoch, err := m.serving(ctx)
	if err != nil {
		return err
	}
	done := false
	m.mailboxes.Send(mail.Supervisor, mail.ResetCache{Done: func() { e.update(func() { done = true }) }})
	// If the scheduler crashes first, the next cache starts empty. A dead engine has none.
	return e.await(ctx, func() bool {
		status := e.statuses[m.number]
		return done || status.Epoch != epoch || !status.Alive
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
	if err := e.checkRank(fault.Engine); err != nil {
		return err
	}
	switch {
	case fault.Engine != nil && fault.RequestID != "":
		return errors.New("a request causes its fault on whichever engine has it; leave engine or request_id out")
	case fault.Target == messages.FaultBrokenDevice && fault.RequestID != "":
		return fmt.Errorf("%q hits every request; leave request_id out, or use %q", fault.Target, messages.FaultDevice)
	case fault.Target == messages.FaultBrokenDevice:
		for _, m := range e.members {
			if fault.Engine == nil || *fault.Engine == m.number {
				m.deviceBroken.Store(true)
			}
		}
		return nil
	case fault.RequestID != "":
		return e.poison(fault)
	}
	m := e.victim(ctx, fault)
	epoch, err := m.serving(ctx)
	if err == nil {
		m.mailboxes.Send(mail.Scheduler(epoch), mail.Fault{Target: fault.Target})
	}
	return err
}

// victim returns the engine that a fault names, or else that of the oldest request, or
// else the first that takes work.
func (e *Engine) victim(ctx context.Context, fault messages.Fault) *member {
	if fault.Engine != nil {
		return e.members[*fault.Engine]
	}
	state := e.State(ctx)
	if len(state.Requests) > 0 {
		return e.members[state.Requests[0].Engine]
	}
	return e.members[firstAtWork(state.Engines).Engine]
}

// withInjectedFault returns the frame that a child gets in place of frame.
func (m *member) withInjectedFault(frame messages.Frame) messages.Frame {
	step, ok := frame.(*messages.Step)
	if !ok || !m.deviceBroken.Load() {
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

// takePoison returns the fault that waits for a request, or none.
func (e *Engine) takePoison(requestID string) messages.FaultTarget {
	e.mu.Lock()
	defer e.mu.Unlock()
	target := e.poisons[requestID]
	delete(e.poisons, requestID)
	return target
}
