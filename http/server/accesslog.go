package server

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/api/wire"
)

// logAccess writes a request's line of the access log. failure is what the client was told
// instead of a reply, or nil.
func (s *Server) logAccess(c echo.Context, took time.Duration, traceID string, failure *wire.Error) {
	request, status := c.Request(), c.Response().Status
	polled := request.Method == http.MethodGet && status == http.StatusOK && strings.HasPrefix(c.Path(), "/debug/")
	if !s.config.AccessLog || polled || slices.Contains(s.config.UnloggedPaths, request.URL.Path) {
		return
	}
	line := []slog.Attr{
		slog.String("method", request.Method), slog.String("path", clip(request.URL.Path)), slog.Int("status", status),
		slog.Duration("took", took.Round(time.Microsecond)), slog.String("client", request.RemoteAddr), slog.String("trace_id", traceID),
	}
	s.config.Logger.LogAttrs(request.Context(), slog.LevelInfo, "http request", append(line, whyRefused(status, failure)...)...)
}

// whyRefused returns the field at fault and the reason, as far as they are known. The
// message itself may quote the request, so it stays out of the log.
func whyRefused(status int, failure *wire.Error) (why []slog.Attr) {
	if status == http.StatusUnauthorized {
		return []slog.Attr{slog.String("reason", "no valid API key")}
	}
	if failure == nil {
		return nil
	}
	if failure.Param != nil {
		why = append(why, slog.String("field", clip(*failure.Param)))
	}
	if reason := failure.Reason(); reason != "" {
		why = append(why, slog.String("reason", reason))
	}
	return why
}
