package generate

import (
	"fmt"

	"troupe/messages"
)

// RequestError says why a request cannot be served as it is.
type RequestError struct {
	// Param is the request's field that is at fault.
	Param string
	// Message names the cause and the fix.
	Message string
	// Format is the message before its values were put in, so it has none of the client's text.
	Format string
}

func (e *RequestError) Error() string { return e.Message }

func invalid(param, format string, args ...any) error {
	return &RequestError{Param: param, Message: fmt.Sprintf(format, args...), Format: format}
}

// EngineError means that the engine ended a choice before its answer was whole.
type EngineError struct {
	// Reason is [messages.ReasonError] or [messages.ReasonAbort].
	Reason messages.Reason
	// Cause is the engine's own account.
	Cause string
}

func (e *EngineError) Error() string { return e.Cause }
