package read

// Limits on one request. docs/api.md lists them.
const (
	maxStops     = 256
	maxStopBytes = 1024
	// maxAllStopBytes bounds their matcher, which is about eighty times as large.
	maxAllStopBytes = 16 << 10
	maxStopTokens   = 1024
	maxBadWords     = 1024
	maxBadWordSize  = 256
	maxNameBytes    = 256
	maxSaltBytes    = 1024
	// largestBias keeps the sampler's float32 arithmetic finite.
	largestBias = 100
)
