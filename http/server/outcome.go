package server

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/api/wire"
	"troupe/http/internal/budget"
	"troupe/http/internal/generate"
	"troupe/http/internal/panics"
	"troupe/messages"
	"troupe/tracing/report"
)

// ending is how a request ended. It holds none of the client's text.
type ending struct {
	// outcome is the ending in a word.
	outcome report.RequestOutcome
	// kind sorts a refusal for the metrics. It is empty for any other outcome.
	kind report.RefusalKind
	// field is the part of the request at fault, or empty.
	field string
	// reason says why the request did not finish, or is empty.
	reason string
}

// isCall reports whether a request is a call of the API, and not a probe, a scrape or an
// operator's. A POST to a wrong path is one, since a wrong base URL is a common mistake.
func (s *Server) isCall(c echo.Context) bool {
	request := c.Request()
	unrouted := c.Path() == "" && request.Method == http.MethodPost
	return request.Method != http.MethodOptions &&
		(s.modelRoutes[c.Path()] != nil || strings.HasPrefix(request.URL.Path, "/v1/") || unrouted)
}

// endingOf says how a request ended, given its handler's error. It must be called before
// that error is sent, since a client may well leave once it has it.
func (s *Server) endingOf(c echo.Context, err error, outputTokens int) ending {
	switch {
	case err == nil && c.Response().Status == http.StatusUnauthorized:
		return ending{outcome: report.RequestRefused, kind: report.RefusedKey, reason: "no valid API key"}
	case err == nil:
		return ending{outcome: report.RequestFinished}
	}
	if _, panicked := errors.AsType[*panics.Panic](err); panicked {
		return ending{outcome: report.RequestFailed, reason: "its handler panicked"}
	}
	failure := describeFailure(c, err)
	cut, byEngine := errors.AsType[*generate.EngineError](err)
	// net/http also ends the context of a request whose body has timed out.
	left := errors.Is(context.Cause(c.Request().Context()), context.Canceled) && failure.Status != http.StatusRequestTimeout
	switch {
	case byEngine && cut.Reason == messages.ReasonError:
		return ending{outcome: report.RequestFailed, reason: clip(cut.Cause)}
	case errors.Is(err, errInterrupted), byEngine && s.draining.Load():
		return ending{outcome: report.RequestAborted, reason: messages.ErrStopping.Error()}
	case errors.Is(err, wire.ErrClientGone), byEngine, left && !c.Response().Committed:
		return ending{outcome: report.RequestAborted, reason: wire.ErrClientGone.Error()}
	}
	end := ending{outcome: report.RequestFailed, reason: reasonOf(err, failure)}
	if failure.Param != nil {
		end.field = clip(*failure.Param)
	}
	if !c.Response().Committed && outputTokens == 0 && failure.Status != http.StatusInternalServerError {
		end.outcome = report.RequestRefused
		end.kind = kindOf(err, failure)
	}
	return end
}

// reasonOf returns the cause of a failure. The message itself may quote the request.
func reasonOf(err error, failure *wire.Error) string {
	for _, known := range []error{
		messages.ErrTooLong, messages.ErrNeverFits, messages.ErrOverloaded, messages.ErrStopping, budget.ErrBusy, budget.ErrTooLarge,
	} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	kind := kindOf(err, failure)
	// vLLM's wording of a context that is too long is mostly values.
	if kind == report.RefusedLength || failure.Reason() == "" {
		return strings.ReplaceAll(string(kind), "_", " ")
	}
	return failure.Reason()
}

// kindOf returns the kind of refusal that a failure would be, or "" for an internal error.
func kindOf(err error, failure *wire.Error) report.RefusalKind {
	tooLarge := errors.Is(err, messages.ErrNeverFits) || errors.Is(err, budget.ErrTooLarge)
	switch {
	case failure.Status == http.StatusInternalServerError:
		return ""
	case errors.Is(err, messages.ErrOverloaded):
		return report.RefusedQueue
	case errors.Is(err, budget.ErrBusy):
		return report.RefusedMemory
	case failure.Status == http.StatusTooManyRequests:
		return report.RefusedConnections
	case errors.Is(err, errLoading):
		return report.RefusedLoading
	case errors.Is(err, messages.ErrStopping):
		return report.RefusedStopping
	case failure.Param != nil && *failure.Param == "input_tokens":
		return report.RefusedLength
	case tooLarge, failure.Status == http.StatusRequestEntityTooLarge:
		return report.RefusedSize
	case failure.Status == http.StatusNotFound:
		return report.RefusedUnknown
	}
	return report.RefusedInvalid
}
