package metrics

import (
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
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
}

func newHTTPMetrics() httpMetrics {
	return httpMetrics{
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
func (m *Metrics) CountHTTP(route, method string, status int, took time.Duration) {
	if route == "" {
		route = "none"
	}
	// A client chooses the method, and must not be able to add series.
	if !slices.Contains(knownMethods, method) {
		method = "other"
	}
	m.http.requests.WithLabelValues(route, method, strconv.Itoa(status/100)+"xx").Inc()
	m.http.duration.WithLabelValues(route, method).Observe(took.Seconds())
}

// Handler returns the handler of /metrics, which calls read once for each scrape.
func (m *Metrics) Handler(read func() Totals) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{m.config, read}, m.http.requests, m.http.duration,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(prometheus.Gatherers{registry, m.histograms.registry}, promhttp.HandlerOpts{})
}
