package monitor

import (
	"errors"

	"troupe/tracing/internal/kvevents"
	"troupe/tracing/internal/spans"
)

// CheckOutputs returns the mistakes that Start would find in the collector's address
// and in the JSON of --kv-events-config, for so many engines. It opens no socket.
func CheckOutputs(otlpEndpoint, kvEvents string, engines int) error {
	return errors.Join(spans.Check(otlpEndpoint), kvevents.Check(kvEvents, engines))
}
