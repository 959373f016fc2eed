package messages

// EngineState is the engines at one moment, as /debug/state shows them. Its lists and
// counts cover them all. Its first four fields are those of the first that takes work.
type EngineState struct {
	// Epoch counts the schedulers that have been started.
	Epoch uint64 `json:"epoch"`
	// Generation counts the sets of workers that have been started.
	Generation uint64 `json:"generation"`
	// State is the supervisor's state.
	State string `json:"state"`
	// Scheduler is the scheduler's state.
	Scheduler string `json:"scheduler"`
	// Workers has each rank's worker.
	Workers []ChildState `json:"workers"`
	// Keepers has each rank's keeper.
	Keepers []ChildState `json:"keepers"`
	// Requests has the live requests, oldest first.
	Requests []RequestState `json:"requests"`
	// Transfers counts the copies in flight.
	Transfers int `json:"transfers"`
	// Holds counts the holds on blocks. An idle engine has none.
	Holds int `json:"holds"`
	// Violations counts the invariants that have been broken since the start.
	Violations int `json:"violations"`
	// Tiers has the device tier, then the host tier.
	Tiers [Tiers]TierState `json:"tiers"`
	// Engines has each engine by itself.
	Engines []EngineSummary `json:"engines"`
}

// EngineSummary is one engine. Fields with no comment of their own are as in [EngineState].
type EngineSummary struct {
	// Engine is its data-parallel rank.
	Engine int `json:"engine"`
	// TakesWork is false before its first start, in a long recovery, and from when it
	// gives up until it is back.
	TakesWork bool `json:"takes_work"`
	// Cause says why it has given up, or is empty.
	Cause string `json:"cause"`
	// Requests counts the live requests that it has.
	Requests int `json:"requests"`

	Epoch      uint64           `json:"epoch"`
	Generation uint64           `json:"generation"`
	State      string           `json:"state"`
	Scheduler  string           `json:"scheduler"`
	Transfers  int              `json:"transfers"`
	Holds      int              `json:"holds"`
	Violations int              `json:"violations"`
	Tiers      [Tiers]TierState `json:"tiers"`
}

// ChildState is one worker or keeper.
type ChildState struct {
	// Engine is the data-parallel rank of the child's engine.
	Engine int `json:"engine"`
	// Rank is the child's tensor-parallel rank.
	Rank int `json:"rank"`
	// PID is its process id, or 0 while it has no process.
	PID int `json:"pid"`
	// State is that of its actor.
	State string `json:"state"`
	// SilentSeconds is how long it has owed an answer, rounded down by up to a second.
	SilentSeconds float64 `json:"silent_seconds"`
}

// RequestState is one live request.
type RequestState struct {
	// ID is the id of the reply.
	ID string `json:"id"`
	// Choice is the request's index among its prompt's choices.
	Choice int `json:"choice"`
	// Engine is the data-parallel rank of the engine that has it.
	Engine int `json:"engine"`
	// State is that of its actor.
	State string `json:"state"`
	// Suspect says that faults have hit the request since it last got further, and
	// that one more could end it as their cause.
	Suspect bool `json:"suspect"`
}

// TierState counts one tier's pages.
type TierState struct {
	// Pages is the size of the tier.
	Pages int `json:"pages"`
	// FreePages counts the pages that are ready and belong to no block.
	FreePages int `json:"free_pages"`
	// ReadyPages is below [TierState.Pages] while the host tier is still being pinned.
	ReadyPages int `json:"ready_pages"`
	// Groups has the full group, then the window group.
	Groups [MaxGroups]GroupState `json:"groups"`
}

// GroupState counts one group's blocks in one tier.
type GroupState struct {
	// HeldBlocks counts the blocks that are in use.
	HeldBlocks int `json:"held_blocks"`
	// CachedBlocks counts the blocks that can be found and that nothing holds.
	CachedBlocks int `json:"cached_blocks"`
}

// FaultTarget names what an injected fault hits.
type FaultTarget string

// The targets of /debug/fault.
const (
	FaultRequest    FaultTarget = "request"
	FaultScheduler  FaultTarget = "scheduler"
	FaultBlockGroup FaultTarget = "block-group"
	FaultTransfer   FaultTarget = "transfer"
	FaultInvariant  FaultTarget = "invariant"
	FaultDevice     FaultTarget = "device"
	// FaultBrokenDevice makes every later step fault, until the server gives up.
	FaultBrokenDevice FaultTarget = "broken-device"
)

// Fault is the body of /debug/fault.
type Fault struct {
	// Target is what fails.
	Target FaultTarget `json:"target"`
	// RequestID, if set, makes the next request with that id cause the fault
	// every time it runs. Otherwise the fault happens once.
	RequestID string `json:"request_id"`
	// Engine, if set, is the data-parallel rank of the engine that fails. Otherwise that is
	// the engine of the oldest request, or for [FaultBrokenDevice] every engine.
	Engine *int `json:"engine,omitempty"`
}
