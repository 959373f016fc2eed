package settings

import (
	"errors"
	"fmt"
	"slices"

	"troupe/cmd/internal/flags"
)

// mostEngines bounds --data-parallel-size.
const mostEngines = 64

// oneMachine is the reason for refusing vLLM's flags for several nodes.
const oneMachine = "one server runs all its engines on one machine; past that, run replicas behind a router, as in docs/scaling.md"

// parallelism is what the flags say of engines and ranks.
type parallelism struct {
	// engines is --data-parallel-size.
	engines int
	// ranks is --tensor-parallel-size, or 0 if it was not given.
	ranks int
	// localEngines is --data-parallel-size-local, or 0 if it was not given.
	localEngines int
	// namesOwnRank is set by --data-parallel-rank, with which vLLM runs one engine of several.
	namesOwnRank bool
}

func (s *Settings) setRanks(word string) error {
	ranks, err := flags.ParseInt(word)
	if err != nil {
		return err
	}
	if err := checkRanks(int(ranks)); err != nil {
		return err
	}
	s.parallel.ranks = int(ranks)
	return nil
}

func checkRanks(ranks int) error {
	if !slices.Contains([]int{1, 2, 4, 8}, ranks) {
		return fmt.Errorf("%d ranks are not supported; use 1, 2, 4 or 8", ranks)
	}
	return nil
}

// nodeFlags returns vLLM's flags for several nodes. Two of them are harmless or not by
// --data-parallel-size, so [Settings.checkOneMachine] has the last word on those.
func (s *Settings) nodeFlags() []flags.Flag {
	return slices.Concat([]flags.Flag{
		row("data-parallel-size-local", "", flags.Custom(flags.One, s.setLocalEngines), oneMachine),
		row("data-parallel-rank", "", flags.Custom(flags.One, s.setOwnRank), oneMachine),
	}, refused(oneMachine, `
		data-parallel-start-rank=0 data-parallel-address= data-parallel-rpc-port= data-parallel-backend=mp data-parallel-hybrid-lb
		data-parallel-external-lb data-parallel-multi-port-external-lb nnodes=1 node-rank=0 headless`))
}

func (s *Settings) setLocalEngines(word string) error {
	engines, err := flags.IntWithin(word, 1, mostEngines)
	if err != nil {
		return errors.New("not supported: " + oneMachine)
	}
	s.parallel.localEngines = int(engines)
	return nil
}

func (s *Settings) setOwnRank(word string) error {
	if rank, err := flags.ParseInt(word); err != nil || rank != 0 {
		return errors.New("not supported: " + oneMachine)
	}
	s.parallel.namesOwnRank = true
	return nil
}

// checkOneMachine refuses the flags that leave some of the engines to other machines.
func (s *Settings) checkOneMachine() error {
	var mistakes []error
	judge := func(flag string, harmless bool) {
		if harmless {
			s.notef("%s is ignored: it asks for what troupe does anyway", flag)
		} else {
			mistakes = append(mistakes, fmt.Errorf("%s: not supported with --data-parallel-size %d: %s", flag, s.parallel.engines, oneMachine))
		}
	}
	if s.parallel.localEngines > 0 {
		judge("--data-parallel-size-local", s.parallel.localEngines == s.parallel.engines)
	}
	if s.parallel.namesOwnRank {
		judge("--data-parallel-rank", s.parallel.engines == 1)
	}
	return errors.Join(mistakes...)
}

// resolveRanks divides --device-ids among the engines. The setup is left with the first one's.
func (s *Settings) resolveRanks() error {
	setup := s.Setup()
	engines := s.parallel.engines
	ids := setup.DeviceIDs
	err := s.parallel.checkDevices(ids)
	// After a mistake a dry run goes on, and must not report it again.
	if ids == nil || err != nil {
		ids = make([]int, engines*max(1, s.parallel.ranks))
		for id := range ids {
			ids[id] = id
		}
	}
	setup.DeviceIDs = ids[:len(ids)/engines]
	if engines > 1 {
		setup.AllDeviceIDs = ids
	}
	s.API.Engines = engines
	return err
}

// checkDevices refuses a value of --device-ids that does not have one GPU for each rank of each engine.
func (p parallelism) checkDevices(ids []int) error {
	const fix = "give one GPU for each rank, and repeat a GPU to share it"
	switch {
	case ids == nil:
		return nil
	case p.engines > 1 && p.ranks > 0 && len(ids) != p.engines*p.ranks:
		return fmt.Errorf("--device-ids has %d entries, but --data-parallel-size %d and --tensor-parallel-size %d make %d ranks; %s",
			len(ids), p.engines, p.ranks, p.engines*p.ranks, fix)
	case len(ids)%p.engines != 0:
		return fmt.Errorf("--device-ids %v cannot be divided among the %d engines of --data-parallel-size; list each engine in turn: %s",
			ids, p.engines, fix)
	}
	ranks := len(ids) / p.engines
	if err := checkRanks(ranks); err != nil {
		return fmt.Errorf("--device-ids: %w", err)
	}
	if p.ranks > 0 && p.ranks != ranks {
		return fmt.Errorf("--device-ids names %d ranks but --tensor-parallel-size is %d; %s", ranks, p.ranks, fix)
	}
	return nil
}

// Placements returns the GPUs of each engine's ranks.
func (s *Settings) Placements() [][]int {
	return slices.Collect(slices.Chunk(s.Setup().AllDevices(), s.Setup().Ranks()))
}

func (s *Settings) checkCards() error {
	for _, ids := range s.Placements() {
		cards := len(slices.Compact(slices.Sorted(slices.Values(ids))))
		if s.Device == CUDA && cards != 1 && cards != len(ids) {
			return fmt.Errorf("--device-ids: %v puts some ranks together and some apart; give each rank its own GPU, or all the same one", ids)
		}
	}
	return nil
}
