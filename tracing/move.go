package tracing

// The states of a request that has left for another engine. There it has a new number
// and a new actor. Here it is Moving until it holds nothing, and Moved is final.
const (
	Moving State = "moving"
	Moved  State = "moved"
)

// Departed is on a request's move to Moving. It takes the place of [Ended]: the request
// delivers nothing more from this engine.
type Departed struct {
	// OutputTokens is the length of the output that it takes along.
	OutputTokens int
}

// Joined is on the first transition of a request that comes from an engine, in place of
// [Arrived]. That engine has recorded [Departed] before.
type Joined struct {
	// From is the engine that it left.
	From int
	// Was is the number that it had there.
	Was uint64
	// OutputTokens counts the tokens that its client has been given.
	OutputTokens int
}

// Routed is a request's note of why it came to this engine. A server with one engine
// makes none.
type Routed struct {
	// Reason is the rule that chose the engine.
	Reason RouteReason
	// PrefixTokens is how much of the request the engine had, or was computing.
	PrefixTokens int
	// Load is the engine's, before the request. It counts requests, and long prompts
	// that are not yet computed as more than one.
	Load int
}

// RouteReason is a rule for choosing an engine.
type RouteReason string

// The rules.
const (
	// RoutePinned follows the client's choice.
	RoutePinned RouteReason = "pinned"
	// RouteSibling follows another choice of the same prompt.
	RouteSibling RouteReason = "sibling"
	// RoutePrefix takes the engine that has most of the request.
	RoutePrefix RouteReason = "prefix"
	// RouteLoad takes the engine with the least to do.
	RouteLoad RouteReason = "load"
)

func (*Departed) detail() {}
func (*Joined) detail()   {}
func (*Routed) detail()   {}
