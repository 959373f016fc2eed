package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"troupe/tracing/report"
)

// Server has the metrics that belong to no engine, and serves them all.
type Server struct {
	// http has the metrics of HTTP requests.
	http httpMetrics
	// replies is every engine's [Metrics.replies].
	replies map[replyID]reply
}

// NewServer returns a Server that has counted nothing.
func NewServer() *Server { return &Server{http: newHTTPMetrics(), replies: map[replyID]reply{}} }

// Reading has the counters and gauges of the whole server at one moment.
type Reading struct {
	// Engines has those of each engine.
	Engines []Totals
	// DroppedTraces counts the traces that found their queue full.
	DroppedTraces int64
	// FailedExports counts the batches of spans that the collector did not take.
	FailedExports int64
	// DroppedLogLines counts the lines that the log has lost.
	DroppedLogLines int64
}

// SampleSince returns the work that all engines have done since before.
func (r *Reading) SampleSince(before *Reading, now time.Time) report.Sample {
	sample := report.Sample{Time: now}
	var firstTokens, tokenGaps durations
	for engine := range r.Engines {
		t := &r.Engines[engine]
		earlier := &before.Engines[engine]
		sample.Running += t.running()
		sample.Waiting += t.queued() + t.deferred()
		sample.PromptTokens += t.prompt.computed - earlier.prompt.computed
		sample.OutputTokens += t.outputTokens - earlier.outputTokens
		firstTokens.addGrowth(earlier.firstTokens, t.firstTokens)
		tokenGaps.addGrowth(earlier.tokenGaps, t.tokenGaps)
	}
	sample.FirstTokenSeconds = firstTokens.meanSeconds()
	sample.TokenGapSeconds = tokenGaps.meanSeconds()
	return sample
}

// Handler returns the handler of /metrics, which calls read once for each scrape.
func (s *Server) Handler(engines []*Metrics, read func() Reading) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{engines, read}, s.http.requests, s.http.duration, s.http.refusals,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gatherers := prometheus.Gatherers{registry}
	for _, engine := range engines {
		gatherers = append(gatherers, engine.histograms.registry)
	}
	return promhttp.HandlerFor(gatherers, promhttp.HandlerOpts{})
}
