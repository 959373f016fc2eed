package actors

import (
	"context"
	"maps"
	"slices"

	"troupe/actors/internal/fleet"
	"troupe/messages"
)

// State returns the engines as each actor last left them. It waits for no actor.
func (e *Engine) State(context.Context) messages.EngineState {
	e.mu.Lock()
	defer e.mu.Unlock()
	state := messages.EngineState{Requests: make([]messages.RequestState, 0, len(e.requests))}
	for _, m := range e.members {
		m.addTo(&state, e.statuses[m.number])
	}
	for _, number := range slices.Sorted(maps.Keys(e.requests)) {
		request := e.requests[number].describe()
		state.Requests = append(state.Requests, request)
		state.Engines[request.Engine].Requests++
	}
	first := firstAtWork(state.Engines)
	state.Epoch = first.Epoch
	state.Generation = first.Generation
	state.State = first.State
	state.Scheduler = first.Scheduler
	return state
}

// firstAtWork returns the first engine that takes work, or the first of all if none does.
func firstAtWork(engines []messages.EngineSummary) messages.EngineSummary {
	return engines[max(0, slices.IndexFunc(engines, func(e messages.EngineSummary) bool { return e.TakesWork }))]
}

// addTo adds the engine to the state of them all.
func (m *member) addTo(all *messages.EngineState, status fleet.Status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	own := messages.EngineSummary{
		Engine: m.number, TakesWork: status.TakesWork, Cause: status.Cause,
		Epoch: status.Epoch, Generation: status.Generation, State: string(status.State), Scheduler: m.state.Scheduler,
		Transfers: m.state.Transfers, Holds: m.state.Holds, Violations: m.recorder.Violations(), Tiers: m.state.Tiers,
	}
	if status.Cause != "" {
		// Its last scheduler left counts behind, of memory that is gone.
		own.Transfers = 0
		own.Holds = 0
		own.Tiers = [messages.Tiers]messages.TierState{}
	}
	all.Engines = append(all.Engines, own)
	all.Workers = m.appendChildren(all.Workers, m.state.Workers)
	all.Keepers = m.appendChildren(all.Keepers, m.state.Keepers)
	all.Transfers += own.Transfers
	all.Holds += own.Holds
	all.Violations += own.Violations
	for tier := range all.Tiers {
		addTier(&all.Tiers[tier], own.Tiers[tier])
	}
}

func (m *member) appendChildren(all, own []messages.ChildState) []messages.ChildState {
	for _, child := range own {
		child.Engine = m.number
		all = append(all, child)
	}
	return all
}

func addTier(sum *messages.TierState, tier messages.TierState) {
	sum.Pages += tier.Pages
	sum.FreePages += tier.FreePages
	sum.ReadyPages += tier.ReadyPages
	for group, blocks := range tier.Groups {
		sum.Groups[group].HeldBlocks += blocks.HeldBlocks
		sum.Groups[group].CachedBlocks += blocks.CachedBlocks
	}
}

func (s *stream) describe() messages.RequestState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return messages.RequestState{ID: s.id, Choice: s.choice, Engine: s.member.number, State: string(s.state), Suspect: s.suspect}
}
