package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"troupe/http/internal/api/anthropic"
	"troupe/http/internal/api/wire"
	"troupe/http/internal/panics"
	"troupe/messages"
	"troupe/tracing/report"
)

const (
	traceIDHeader = "X-Trace-Id"
	exchangeKey   = "exchange"
	// statusClientGone is nginx's status for a client that left before a reply.
	statusClientGone = 499
)

func exchangeOf(c echo.Context) *wire.Exchange { return c.Get(exchangeKey).(*wire.Exchange) }

// observe gives a request its trace, turns its failure into a reply, and counts
// and logs how it ended.
func (s *Server) observe(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		request, header := c.Request(), c.Response().Header()
		x := &wire.Exchange{
			Context: request.Context(), Arrived: time.Now(), Trace: readTrace(request),
			Route: cmp.Or(c.Path(), "none"), RequestID: request.Header.Get(echo.HeaderXRequestID),
		}
		c.Set(exchangeKey, x)
		header.Set(traceIDHeader, x.TraceID())
		if s.config.RequestIDHeaders {
			// vLLM's has the 32 digits of a UUID.
			x.AnsweredID = cmp.Or(x.RequestID, wire.NewID("")+wire.NewID(""))
			header.Set(echo.HeaderXRequestID, x.AnsweredID)
		}

		err := panics.Protect(func() error { return next(c) })
		output := x.Summary()
		end := s.endingOf(c, err, output.OutputTokens)
		if err != nil {
			s.fail(c, err, x.TraceID())
		}

		took := time.Since(x.Arrived)
		s.config.Monitor.CountHTTP(x.Route, knownMethod(request.Method), c.Response().Status, took)
		if end.outcome == report.RequestRefused && s.isCall(c) {
			s.reportRefusal(x, c.Response().Status, end)
		}
		s.logAccess(c, took, end, output)
		return nil
	}
}

// refusalMonitor is a [Monitor] that also counts and traces refusals.
type refusalMonitor interface {
	Refused(report.Refusal)
}

func (s *Server) reportRefusal(x *wire.Exchange, status int, end ending) {
	if monitor, ok := s.config.Monitor.(refusalMonitor); ok {
		monitor.Refused(report.Refusal{
			ID: x.ID(), Trace: x.Trace, Route: x.Route, Arrived: x.Arrived,
			Status: status, Kind: end.kind, Field: end.field, Reason: end.reason,
		})
	}
}

// knownMethod keeps a client from inventing metric labels.
func knownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodPost, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete, http.MethodPatch:
		return method
	}
	return "OTHER"
}

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 200)], "") }

func readTrace(request *http.Request) (context messages.TraceContext) {
	parent := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(request.Context(), propagation.HeaderCarrier(request.Header)))
	if !parent.IsValid() {
		_, _ = rand.Read(context.TraceID[:]) // It never fails.
		return context
	}
	return messages.TraceContext{
		TraceID: parent.TraceID(), ParentID: parent.SpanID(),
		ParentSampled: parent.IsSampled(), State: parent.TraceState().String(),
	}
}

// fail answers with err, unless a stream has already answered or the client has gone.
// Messages may quote the request, so only a panic's report is logged.
func (s *Server) fail(c echo.Context, err error, traceID string) {
	if crash, ok := errors.AsType[*panics.Panic](err); ok {
		s.config.Logger.Error("a request panicked", slog.String("trace_id", traceID), slog.String("report", crash.Report))
	}
	response := c.Response()
	if response.Committed {
		return
	}
	if errors.Is(err, wire.ErrClientGone) {
		response.WriteHeader(statusClientGone)
		return
	}
	failure := describeFailure(c, err)
	if failure.Status == http.StatusTooManyRequests || failure.Status == http.StatusServiceUnavailable {
		response.Header().Set(echo.HeaderRetryAfter, "1")
	}
	// A failed write means that there is nobody left to tell.
	if strings.HasPrefix(c.Path(), "/v1/messages") {
		_ = wire.WriteJSON(response, failure.Status, anthropic.NewFailure(failure))
	} else {
		_ = wire.WriteJSON(response, failure.Status, wire.Envelope{Error: failure})
	}
}

func describeFailure(c echo.Context, err error) *wire.Error {
	routing, ok := errors.AsType[*echo.HTTPError](err)
	request := c.Request()
	switch {
	case !ok:
		return wire.AsError(err)
	case routing == echo.ErrNotFound:
		return wire.Errorf(routing.Code, "", "there is no route %s; chat is at /v1/chat/completions", clip(request.URL.Path))
	case routing == echo.ErrMethodNotAllowed:
		return wire.Errorf(routing.Code, "", "%s does not take %.20s; use %s", c.Path(), request.Method, c.Response().Header().Get(echo.HeaderAllow))
	}
	return wire.Errorf(routing.Code, "", "%v", routing.Message)
}
