package wire

import (
	"errors"
	"fmt"
	"net/http"

	"troupe/http/internal/budget"
	"troupe/http/internal/generate"
	"troupe/messages"
)

// Error is a failure as a client sees it, in OpenAI's shape.
type Error struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Status  int     `json:"code"`
	// reason is what [Error.Reason] returns.
	reason string
}

func (e *Error) Error() string { return e.Message }

// Envelope is the body of an error reply, and the data of an error event.
type Envelope struct {
	Error *Error `json:"error"`
}

var errorTypes = map[int]string{
	http.StatusBadRequest:          "BadRequestError",
	http.StatusNotFound:            "NotFoundError",
	http.StatusTooManyRequests:     "RateLimitError",
	http.StatusInternalServerError: "InternalServerError",
	http.StatusNotImplemented:      "NotImplementedError",
	http.StatusServiceUnavailable:  "ServiceUnavailableError",
}

// Errorf returns an error with the given status. Param may be empty.
func Errorf(status int, param, format string, args ...any) *Error {
	e := &Error{Message: fmt.Sprintf(format, args...), Type: errorTypes[status], Status: status, reason: reasonIn(format)}
	if e.Type == "" {
		e.Type = http.StatusText(status)
	}
	if param != "" {
		e.Param = &param
	}
	return e
}

// Invalid reports a value that is well formed but cannot be served.
func Invalid(param, format string, args ...any) *Error {
	return Errorf(http.StatusBadRequest, param, format, args...)
}

// malformed reports a body that is not JSON or has the wrong shape.
func malformed(param, format string, args ...any) *Error {
	e := Invalid(param, format, args...)
	e.Type = http.StatusText(e.Status)
	return e
}

// AsError returns what to tell a client about err.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if invalid, ok := errors.AsType[*generate.RequestError](err); ok {
		e := Invalid(invalid.Param, "%s", invalid.Message)
		e.reason = reasonIn(invalid.Format)
		return e
	}
	if cut, ok := errors.AsType[*generate.EngineError](err); ok && cut.Reason == messages.ReasonAbort {
		return Errorf(http.StatusServiceUnavailable, "", "%v", err)
	}
	switch {
	case errors.Is(err, messages.ErrTooLong):
		return Invalid("input_tokens", "%v", err)
	case errors.Is(err, messages.ErrNeverFits), errors.Is(err, budget.ErrTooLarge):
		return Invalid("", "%v", err)
	case errors.Is(err, messages.ErrOverloaded), errors.Is(err, budget.ErrBusy):
		return Errorf(http.StatusTooManyRequests, "", "%v", err)
	case errors.Is(err, messages.ErrStopping):
		return Errorf(http.StatusServiceUnavailable, "", "%v", err)
	}
	return Errorf(http.StatusInternalServerError, "", "%v", err)
}
