package server

import (
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"troupe/http/internal/api/wire"
)

// The bounds of a [warningLog]. docs/api.md lists them.
const (
	warningBurst = 30
	warningEvery = time.Second
	// The log forgets what it has named after this long, or after this many names.
	forgetWarningsAfter = time.Hour
	mostWarningsKept    = 4096
)

// warningLog names the parts of requests that were left out. A client sends the same
// ones every time, so each is named once. Any goroutine may use it.
type warningLog struct {
	logger *slog.Logger
	// lines bounds the rate, since a client can invent names without end.
	lines *rate.Limiter

	// mutex guards the fields below.
	mutex sync.Mutex
	// named has what was logged since the time in since.
	named map[routeWarning]bool
	since time.Time
}

type routeWarning struct {
	route string
	wire.Warning
}

func newWarningLog(logger *slog.Logger) *warningLog {
	return &warningLog{logger: logger, lines: rate.NewLimiter(rate.Every(warningEvery), warningBurst)}
}

// report logs a line for each message that has new names. Names that the rate holds
// back stay new, so a later request brings them into the log.
func (l *warningLog) report(route, traceID string, warnings []wire.Warning) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.since) > forgetWarningsAfter || len(l.named) > mostWarningsKept {
		l.named = map[routeWarning]bool{}
		l.since = time.Now()
	}
	newNames := map[string][]string{}
	for _, warning := range warnings {
		if !l.named[routeWarning{route, warning}] {
			newNames[warning.Message] = append(newNames[warning.Message], warning.Name)
		}
	}
	for message, names := range newNames {
		if !l.lines.Allow() {
			return
		}
		l.logger.Warn(message, "route", route, "names", strings.Join(names, ", "), "trace_id", traceID)
		for _, name := range names {
			l.named[routeWarning{route, wire.Warning{Message: message, Name: name}}] = true
		}
	}
}
