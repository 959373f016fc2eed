package server

import (
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"troupe/http/internal/generate"
	"troupe/tracing/report"
)

// logAccess writes a request's closing line.
func (s *Server) logAccess(c echo.Context, took time.Duration, end ending, output generate.Summary) {
	request := c.Request()
	status := c.Response().Status
	polled := request.Method == http.MethodGet && status == http.StatusOK && strings.HasPrefix(c.Path(), "/debug/")
	if !s.config.AccessLog || polled || slices.Contains(s.config.UnloggedPaths, request.URL.Path) {
		return
	}
	x := exchangeOf(c)
	line := []slog.Attr{
		slog.String("method", request.Method), slog.String("path", clip(request.URL.Path)), slog.Int("status", status),
		slog.Duration("took", took.Round(time.Microsecond)), seconds("seconds", took),
		slog.String("client", request.RemoteAddr), slog.String("trace_id", x.TraceID()),
	}
	if s.isCall(c) {
		line = append(line, slog.String("request_id", x.ID()), slog.String("outcome", string(end.outcome)))
	}
	line = append(line, describeOutput(output)...)
	if s.config.Engines > 1 && output.Choices > 0 {
		line = append(line, slog.Int("engine", output.Engine))
	}
	if end.field != "" {
		line = append(line, slog.String("field", end.field))
	}
	if end.reason != "" {
		line = append(line, slog.String("reason", end.reason))
	}
	level := slog.LevelInfo
	if end.outcome == report.RequestFailed {
		level = slog.LevelWarn
	}
	s.config.Logger.LogAttrs(request.Context(), level, "http request", line...)
}

// describeOutput returns nothing for a request that never reached the engine, and no
// times for one that got no token.
func describeOutput(output generate.Summary) []slog.Attr {
	if output.Choices == 0 {
		return nil
	}
	fields := []slog.Attr{
		slog.Int("choices", output.Choices), slog.Int("prompt_tokens", output.PromptTokens),
		slog.Int("cached_tokens", output.CachedTokens), slog.Int("output_tokens", output.OutputTokens),
	}
	if output.OutputTokens == 0 {
		return fields
	}
	return append(fields, seconds("first_token_seconds", output.FirstToken), seconds("longest_gap_seconds", output.LongestGap))
}

func seconds(name string, length time.Duration) slog.Attr {
	return slog.Float64(name, float64(length.Microseconds())/1e6)
}
