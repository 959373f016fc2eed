package tracing

import (
	"time"

	"troupe/messages"
)

// Detail is what a record says beyond its transition. Every Detail is a
// pointer to one of the types in this package, and is never changed once recorded.
//
// Token ids appear in Prompted, Delivered, Planned, Masked, Stepped, Found and Blocks, and
// salts in Prompted, Found and Blocks. They are there for the checker, the cache and KV events.
// Nothing that keeps or shows records may keep those.
type Detail interface{ detail() }

// Arrived is on a request's first transition.
type Arrived struct {
	// RequestID is the id that the client knows.
	RequestID string
	// Choice is its index among the choices of its prompt.
	Choice int
	// Choices counts those.
	Choices int
	// At is when the HTTP request came.
	At time.Time
	// Trace is the trace to which it belongs.
	Trace messages.TraceContext
	// PromptTokens is the length of the prompt.
	PromptTokens int
	// MaxTokens bounds the output.
	MaxTokens int
	// Images counts those of the prompt.
	Images int
	// Temperature is the request's.
	Temperature float32
	// TopP is the request's.
	TopP float32
	// Route is the pattern that its HTTP request matched.
	Route string
	// Constrained is set if it has a grammar, and so needs a mask for each token.
	Constrained bool
}

// Prompted is a request's note, right after Arrived, of what it asks to have
// continued. The checker compares cached blocks with it. It shares the request's slices.
type Prompted struct {
	// Tokens is the prompt.
	Tokens []int32
	// Images are those of the prompt, in order.
	Images []messages.Image
	// Salt is the request's cache_salt.
	Salt string
	// Output is what it brings from another engine.
	Output []int32
}

// Submitted is a request's note that it sends itself to the scheduler of the record's
// epoch. That begins a try, even if the scheduler crashes before it notes [Enqueued].
type Submitted struct{}

// Delivered is a request's note of the very tokens that it hands to its client.
// It follows the Advanced that counts them, and comes before any Ended.
type Delivered struct {
	// Tokens follow those that were delivered before.
	Tokens []int32
}

// Deferred says why a waiting request was passed over. It is noted when the
// reason changes.
type Deferred struct {
	// Reason is what it waits for.
	Reason WaitReason
}

// WaitReason is what a waiting request waits for.
type WaitReason string

// The reasons to wait. A request with no Deferred note waits for its turn.
const (
	// WaitKV is the wait for room in the cache, and WaitPages another name for it.
	WaitKV       WaitReason = "kv-pages"
	WaitPages               = WaitKV
	WaitSlots    WaitReason = "max-num-seqs"
	WaitRecovery WaitReason = "recovery"
	// WaitCanary is the wait of a request that fails as the culprit if a canary passes.
	WaitCanary WaitReason = "canary"
)

// Admitted is on a request's move into Restoring or Prefilling from the queue.
type Admitted struct {
	// First is false when it comes back after a preemption or a restart.
	First bool
	// Tokens were looked up. DeviceTokens of them were on the device in every
	// group, and HostTokens more needed a load.
	Tokens, DeviceTokens, HostTokens int
	// FullTokens is what the full group found before the trim.
	FullTokens int
	// Blocks counts the hit by group and tier.
	Blocks [messages.MaxGroups][messages.Tiers]int
	// Transfer is the load, or 0.
	Transfer uint64
}

// Advanced is on each step's result for a request.
type Advanced struct {
	// Position and PrefillTokens give the chunk. PrefillTokens is 0 in decoding.
	Position, PrefillTokens int
	// Delivered tokens were handed to the client, after Before earlier ones.
	Before, Delivered int
	// Drafts counts those that the row verified, up to the first stop token or breach of the grammar.
	Drafts int
	// Accepted counts those that were right.
	Accepted int
	// Images counts those in the row.
	Images int
	// ImageHits counts those that were already encoded.
	ImageHits int
	// ImageTime is the part of StepTime spent encoding this request's images.
	ImageTime, StepTime time.Duration
}

// Ended is on the one transition that gives a request its ending. The request
// may go on Draining before it is Finished or Failed.
type Ended struct {
	// Reason is why it ended.
	Reason messages.Reason
	// Cause explains an error or an abort.
	Cause string
	// OutputTokens is the length of its output.
	OutputTokens int
	// Culprit is set if the request is failed for what it does to the engine or the model.
	Culprit bool
}

// Touched is on a request's transition that an incident caused.
type Touched struct {
	// Incident is the number of a worker or engine incident.
	Incident uint64
	// Strikes counts the request's strikes so far.
	Strikes int
}

// Scope is how far a failure reaches.
type Scope string

// The scopes.
const (
	ScopeRequest Scope = "request"
	ScopeWorker  Scope = "worker"
	ScopeEngine  Scope = "engine"
)

// Incident opens a restart. The supervisor records those of worker and engine
// scope, and closes each with Recovered. A request records its own, with Number
// 0, and it is over when that request next advances or ends.
type Incident struct {
	// Number counts the supervisor's incidents from 1.
	Number uint64
	// Scope is how far the failure reached.
	Scope Scope
	// Cause says what failed.
	Cause string
	// Stack is set after a panic.
	Stack string
	// Output is the last that a child printed, if its end was the cause.
	Output string
	// Violation is set if a broken invariant was the cause.
	Violation *Violation
}

// Recovered closes every open incident of worker or engine scope.
type Recovered struct {
	// GaveUp is set if the engine will not serve again.
	GaveUp bool
}

// Began is on the cache's first record, which begins an epoch.
type Began struct {
	// Layout says how the model's KV is cut into pages.
	Layout messages.Layout
	// Ranks counts the tensor-parallel devices.
	Ranks int
	// Pages is the size of each tier.
	Pages [messages.Tiers]int
	// MaxStepTokens bounds the positions of a step.
	MaxStepTokens int
	// MaxStepRows bounds its rows.
	MaxStepRows int
	// DraftTokens bounds the drafts of a row.
	DraftTokens int
	// Adopts is set if each block that was findable is about to be adopted or lost.
	// Otherwise every page is free.
	Adopts bool
	// LostBlocks counts the blocks that were findable, unless [Began.Adopts] is set.
	LostBlocks [messages.Tiers][messages.MaxGroups]int
	// Overlap is set if a step may be planned while another is in flight.
	Overlap bool
}

// Enqueued is the scheduler's note that a request became an owner.
type Enqueued struct {
	// Request is the request's number.
	Request uint64
	// Tokens counts its prompt and its output so far.
	Tokens int
	// Images has the positions of each image.
	Images []Span
	// Reply and Prompt are the numbers of the first choice of each.
	Reply, Prompt uint64
	// PromptTokens is how many of Tokens are the prompt.
	PromptTokens int
	// Priority is the request's. Lower runs first.
	Priority int
}

// Span is the positions [Start, End).
type Span struct {
	// Start is the first position.
	Start int
	// End is one past the last.
	End int
}

// Placed is the cache's note that an admission succeeded.
type Placed struct {
	// Request is the request's number.
	Request uint64
	// HitTokens is the resume point, of Tokens that the request has.
	HitTokens, Tokens int
}

// Displaced is the scheduler's note that a request gave back all its blocks.
type Displaced struct {
	// Request is the request's number.
	Request uint64
	// Gone is false if it went back to the queue.
	Gone bool
	// By is the waiting request that outranked it and needed its room, or 0.
	By uint64
	// For is the request that needed its room, whether it outranked it or not, or 0.
	For uint64
}

// Planned is on the scheduler's move to Stepping or Overlapping, before the frame is sent.
type Planned struct {
	// Step is the frame.
	Step *messages.Step
}

// Masked is the scheduler's note of the masks for a step, before they are sent.
type Masked struct {
	// Masks is the frame.
	Masks *messages.Masks
}

// Stepped is on the end of a step.
type Stepped struct {
	// Step is the step's number.
	Step uint64
	// Lost is set if the workers were reaped before they reported.
	Lost bool
	// Kept has, for each row, how many of its positions now have KV that counts:
	// all but the rejected drafts.
	Kept []int
	// Results has what rank 0 reported for each row.
	Results []messages.RowResult
	// Tokens is how many positions the step computed.
	Tokens int
	// Elapsed is the time of the whole step.
	Elapsed time.Duration
	// Finished is when the last rank had done it, or zero if that is not known.
	Finished time.Time
}

// Census is the scheduler's note of its own counts, after each plan.
type Census struct {
	// FreePages have no block.
	FreePages [messages.Tiers]int
	// IdlePages belong to cached blocks that nothing holds.
	IdlePages [messages.Tiers]int
	// Running counts the admitted requests that wait for no load.
	Running int
	// Restoring counts those that do.
	Restoring int
	// Waiting counts the requests in the queue.
	Waiting int
	// Transfers counts the copies that are under way.
	Transfers int
}

// Ordered is the cache's note of a copy, before the frame is sent.
type Ordered struct {
	// Copy is the frame for the keepers.
	Copy *messages.Copy
	// Request is the one that a load serves, or 0 for a store.
	Request uint64
}

// Copied is the cache's note that a transfer has ended on every rank.
type Copied struct {
	// Transfer is the transfer's number.
	Transfer uint64
	// To is the tier that was written.
	To messages.Tier
	// OK is set if the copy succeeded.
	OK bool
	// Bytes is summed over ranks.
	Bytes int64
	// Elapsed is the slowest rank's time.
	Elapsed time.Duration
}

// Cleared is the cache's note that nothing in either tier is findable.
type Cleared struct{}

// BlockID numbers a block, which keeps its number when it is adopted. A copy in
// another tier is another block.
type BlockID uint64

// Owner is who has a hold. A step's holds are those that its frame names. They
// are recorded only for blocks that it takes over from a request or a store.
type Owner struct {
	// Actor is Request, Transfer or Step.
	Actor Actor
	// ID is its number.
	ID uint64
}

// BlockAction is what happened to a block's pages, holds or name.
type BlockAction string

// The block actions. Each is also the Event of its record.
const (
	// Allocate gives a block its pages and Owner's hold.
	Allocate BlockAction = "allocate"
	Hold     BlockAction = "hold"
	Release  BlockAction = "release"
	// Fill opens a reserved block to steps.
	Fill BlockAction = "fill"
	// Commit fixes the content of a block that Owner filled or copied.
	Commit BlockAction = "commit"
	// Publish makes a block findable, and Withdraw ends that.
	Publish  BlockAction = "publish"
	Withdraw BlockAction = "withdraw"
	// Evict and Discard free the pages of a block that was cached, or was not.
	Evict   BlockAction = "evict"
	Discard BlockAction = "discard"
)

// Blocks is on a block group's record: these blocks made the same transition.
type Blocks struct {
	// Action is what happened.
	Action BlockAction
	// Group is the blocks' kind of KV.
	Group messages.Group
	// Tier has their pages.
	Tier messages.Tier
	// Owner is whose hold or content it concerns, if anyone's.
	Owner Owner
	// Blocks has each as the transition leaves it.
	Blocks []Block
}

// Block is one entry of Blocks.
type Block struct {
	// ID is its number.
	ID BlockID
	// Index is the block's place in its sequence.
	Index int
	// Pages never change.
	Pages []messages.Page
	// Content is nil until the block is committed.
	Content *Content
	// Rank is what the block is worth. Lower ranks are evicted first.
	Rank uint8
	// PromptEnd counts the whole blocks in the prompt of the request that computed it.
	PromptEnd int
}

// Content names what a block holds.
type Content struct {
	// Hash is the name, and covers the whole prefix.
	Hash messages.Hash
	// Parent is the name of the block before, or zero for a first block.
	Parent messages.Hash
	// Tokens are the block's own.
	Tokens [messages.BlockTokens]int32
	// Salt is set only on a first block.
	Salt string
	// Images are those that overlap the block.
	Images []ImageKey
}

// ImageKey places an image against a block.
type ImageKey struct {
	// Hash names the image.
	Hash messages.Hash
	// Offset is the image's first position less the block's.
	Offset int
}

// Process is on a worker's or keeper's transitions, but for those of steps.
type Process struct {
	// PID is the process's id.
	PID int
	// Generation tells the process from earlier ones of its actor.
	Generation uint64
	// Cause is set on a move to Suspect or Dead that nobody asked for.
	Cause string
}

// Dispatched is on a worker's move to Busy.
type Dispatched struct {
	// Step is the step's number.
	Step uint64
	// Generation is that of the workers.
	Generation uint64
}

// Returned is on a worker's or keeper's record of its process reporting a step
// or a copy complete.
type Returned struct {
	// ID is the step's or the transfer's number.
	ID uint64
}

// Measured is a keeper's note of its card's health.
type Measured struct {
	// GPU is the reading.
	GPU messages.GPUHealth
}

func (*Arrived) detail()    {}
func (*Prompted) detail()   {}
func (*Submitted) detail()  {}
func (*Delivered) detail()  {}
func (*Deferred) detail()   {}
func (*Admitted) detail()   {}
func (*Advanced) detail()   {}
func (*Ended) detail()      {}
func (*Touched) detail()    {}
func (*Incident) detail()   {}
func (*Recovered) detail()  {}
func (*Began) detail()      {}
func (*Enqueued) detail()   {}
func (*Placed) detail()     {}
func (*Displaced) detail()  {}
func (*Masked) detail()     {}
func (*Planned) detail()    {}
func (*Stepped) detail()    {}
func (*Census) detail()     {}
func (*Ordered) detail()    {}
func (*Copied) detail()     {}
func (*Cleared) detail()    {}
func (*Blocks) detail()     {}
func (*Process) detail()    {}
func (*Dispatched) detail() {}
func (*Returned) detail()   {}
func (*Measured) detail()   {}
