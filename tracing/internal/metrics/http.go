package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"troupe/tracing/report"
)

var knownMethods = []string{
	http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut,
	http.MethodPatch, http.MethodDelete, http.MethodOptions,
}

type httpMetrics struct {
	// requests counts the HTTP requests that have ended.
	requests *prometheus.CounterVec
	// duration takes their times.
	duration *prometheus.HistogramVec
	// refusals counts those that were turned away.
	refusals *prometheus.CounterVec
}

// usualStatus gives each kind a series from the start, so that rate() sees the first refusal.
var usualStatus = map[report.RefusalKind]int{
	report.RefusedInvalid:     http.StatusBadRequest,
	report.RefusedLength:      http.StatusBadRequest,
	report.RefusedSize:        http.StatusRequestEntityTooLarge,
	report.RefusedKey:         http.StatusUnauthorized,
	report.RefusedUnknown:     http.StatusNotFound,
	report.RefusedQueue:       http.StatusTooManyRequests,
	report.RefusedMemory:      http.StatusTooManyRequests,
	report.RefusedConnections: http.StatusTooManyRequests,
	report.RefusedLoading:     http.StatusServiceUnavailable,
	report.RefusedStopping:    http.StatusServiceUnavailable,
}

func newHTTPMetrics() httpMetrics {
	refusals := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "troupe_requests_refused_total", Help: "Calls of the API that were turned away.",
	}, []string{"reason", "status"})
	for kind, status := range usualStatus {
		refusals.WithLabelValues(string(kind), strconv.Itoa(status))
	}
	return httpMetrics{
		refusals: refusals,
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "http_requests_total", Help: "HTTP requests that have ended.",
		}, []string{"handler", "method", "status"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "http_request_duration_seconds", Help: "Time that an HTTP request took.", Buckets: []float64{.1, .5, 1},
		}, []string{"handler", "method"}),
	}
}

// CountHTTP counts an HTTP request by the pattern that it matched. It needs no
// lock.
func (s *Server) CountHTTP(route, method string, status int, took time.Duration) {
	if route == "" {
		route = "none"
	}
	// A client chooses the method, and must not be able to add series.
	if !slices.Contains(knownMethods, method) {
		method = "other"
	}
	s.http.requests.WithLabelValues(route, method, strconv.Itoa(status/100)+"xx").Inc()
	s.http.duration.WithLabelValues(route, method).Observe(took.Seconds())
}

// CountRefusal counts a request that was turned away. It needs no lock.
func (s *Server) CountRefusal(kind report.RefusalKind, status int) {
	s.http.refusals.WithLabelValues(string(kind), strconv.Itoa(status)).Inc()
}
