package tracing

// Cache is the actor that has the KV of all requests.
const Cache Actor = "cache"

// Step is no actor, but it can be the [Owner] of a hold.
const Step Actor = "step"

// Adopting is the state of a cache or block group that takes over the blocks of the
// last epoch. Their others are New, Serving and Halted.
const Adopting State = "adopting"

// The block actions that carry blocks from one epoch to the next.
const (
	// Rerank changes a findable block's rank, or notes a use of one that is cached.
	Rerank BlockAction = "rerank"
	// Adopt takes over a block that was findable when the last epoch ended. It keeps
	// its number, name and pages, is findable, and has no hold.
	Adopt BlockAction = "adopt"
	// Lose gives such a block up instead. Its pages are free.
	Lose BlockAction = "lose"
)

// List follows the records inside each transition, as the [Checker] does. It has
// what must outlive an epoch.
type List interface {
	// Observe gets each record that the Checker has passed.
	Observer
	// Refused gets each violation, under the same lock.
	Refused(violation *Violation)
}

// DistrustScope says which KV can no longer be trusted.
type DistrustScope string

// The scopes of distrust.
const (
	// DistrustRequest covers every copy of the blocks of one request.
	DistrustRequest DistrustScope = "request"
	// DistrustDevice covers the device tier.
	DistrustDevice DistrustScope = "device"
	// DistrustAll covers both tiers.
	DistrustAll DistrustScope = "all"
)

// Distrust names KV that must not be used again.
type Distrust struct {
	// Scope says how much it covers.
	Scope DistrustScope
	// Request and Step name the row with non-finite logits, for [DistrustRequest].
	Request, Step uint64
}

// Distrusted is a worker's or the supervisor's note of spoiled KV. It comes before
// the scheduler hears of the cause, and holds until a [Forgot], in any epoch.
type Distrusted struct {
	Distrust
	// Number counts the supervisor's notes. It is 0 in a worker's.
	Number uint64
}

// Forgot is the cache's note that nothing is findable any more that a [Distrusted]
// up to Number has named.
type Forgot Distrusted

// Found is the cache's note, after [Placed], of the names of all the blocks before
// the request's resume point.
type Found struct {
	// Request is the request's number.
	Request uint64
	// Contents begins with the first block's.
	Contents []*Content
}

// Parked is a new cache's note that it holds blocks for a request that was running
// when the last epoch ended. A [Displaced] ends that, before the request is enqueued.
type Parked struct {
	// Request is the request's number.
	Request uint64
}

func (*Distrusted) detail() {}
func (*Forgot) detail()     {}
func (*Found) detail()      {}
func (*Parked) detail()     {}
