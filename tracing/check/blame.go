package check

import "troupe/tracing"

// evidence is what the scheduler's records say of a request's latest try.
type evidence struct {
	// canaries is how many full canaries had passed when it was last submitted or
	// put in a step.
	canaries int
	// hitTokens is how much of it came from the cache.
	hitTokens int
}

func (c *Checker) judgeCulprit(request uint64, e evidence) *tracing.Violation {
	if e.hitTokens > 0 {
		return broken(blameIsProven, request, nil, "request %d failed as the culprit, but its last try read %d tokens from the cache", request, e.hitTokens)
	}
	if e.canaries == c.canaries {
		return broken(blameIsProven, request, nil, "request %d failed as the culprit, but no full canary has passed since its last try", request)
	}
	return nil
}
