// Package monitor makes the engine visible. It owns the Recorder, and from its
// records alone gives the metrics, the traces, the log entries of incidents, the
// periodic log lines, the KV events and the answers of the debug routes.
//
// Inside a transition it only queues the records, so nothing here can block or
// crash one. A goroutine reads them soon after, and so does whoever asks for the
// metrics or a debug route, whose answer is therefore current. Everything that
// can block (the log, the collector, a router) has a bounded queue of its own.
// No prompt or output text reaches it, and token ids leave only as KV events.
package monitor

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"troupe/messages"
	"troupe/tracing"
	"troupe/tracing/internal/contain"
	"troupe/tracing/internal/journal"
	"troupe/tracing/internal/kvevents"
	"troupe/tracing/internal/metrics"
	"troupe/tracing/internal/spans"
	"troupe/tracing/report"
)

// DefaultStallTime is the default of [Config.StallTime].
const DefaultStallTime = journal.DefaultStallTime

// Config is what a Monitor needs.
type Config struct {
	// Checker judges each record.
	Checker tracing.Checker
	// Logger takes the incidents and the periodic lines.
	Logger *slog.Logger

	// Version is troupe's.
	Version string
	// ModelName is the name under which the model is served.
	ModelName string
	// Setup is what the children are told.
	Setup messages.Setup
	// PrefixCaching is set if requests may reuse blocks.
	PrefixCaching bool

	// OTLPEndpoint is --otlp-traces-endpoint. The OTEL_* variables are read too.
	OTLPEndpoint string
	// StallTime is the shortest gap in a stream that is a stall. Zero means [DefaultStallTime].
	StallTime time.Duration
	// SlowTime, unless zero, is the wait for a token from which a request's trace is exported
	// whatever the sampler says.
	SlowTime time.Duration
	// EveryTransition exports a span for each transition.
	EveryTransition bool
	// KVEvents is the JSON of --kv-events-config, or empty.
	KVEvents string
	// StatsEvery is the time between the periodic log lines. Zero turns them off.
	StatsEvery time.Duration
	// DroppedLogLines, if set, returns how many lines the log has lost.
	DroppedLogLines func() int64
}

// Monitor is safe for concurrent use.
type Monitor struct {
	// modelName is the name under which the model is served.
	modelName string
	// version is troupe's.
	version string

	// logger takes the incidents and the periodic lines.
	logger *slog.Logger
	// recorder is the engine's way in.
	recorder *tracing.Recorder
	// handler serves /metrics.
	handler http.Handler
	// droppedLogLines may be nil.
	droppedLogLines func() int64
	// exporter sends the traces, or is nil.
	exporter *spans.Exporter
	// publisher sends the KV events, or is nil.
	publisher *kvevents.Publisher

	// inbox queues the records.
	inbox inbox
	// guard contains a panic in reading them.
	guard *contain.Guard

	// mutex guards the fields down to [Monitor.activity]. It is held while records are read,
	// so others copy and then let go.
	mutex sync.Mutex
	// reading is the record being read.
	reading *entry
	// spare is an empty queue for the inbox.
	spare []entry

	// journal has the histories of requests and incidents.
	journal *journal.Journal
	// metrics has the counters, gauges and histograms.
	metrics *metrics.Metrics
	// activity has a sample for each of the last seconds.
	activity []report.Sample

	// stop is closed by [Monitor.Close].
	stop chan struct{}
	// stopped is closed once the last record has been read.
	stopped chan struct{}
	// closing makes a second call of [Monitor.Close] do nothing.
	closing sync.Once
}

// Start returns a running Monitor, or an error that names the setting to change.
func Start(config Config) (*Monitor, error) {
	m := &Monitor{
		modelName: config.ModelName, version: config.Version, logger: config.Logger, droppedLogLines: config.DroppedLogLines,
		inbox: inbox{wake: make(chan struct{}, 1)}, guard: contain.New("metrics, traces or log entries", config.Logger),
		stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	var err error
	m.publisher, err = kvevents.Start(config.KVEvents, config.Logger)
	if err != nil {
		return nil, err
	}
	m.exporter, err = spans.Start(config.OTLPEndpoint, config.Version, config.ModelName, config.Logger)
	if err != nil {
		m.closeOutputs(context.Background())
		return nil, err
	}
	m.recorder = tracing.NewRecorder(config.Checker, time.Now, &m.inbox)
	m.inbox.recent = m.recorder.Recent
	var export journal.Exporter
	if m.exporter != nil {
		export = m.exporter
	} else if config.EveryTransition {
		config.Logger.Warn("--trace-transitions does nothing with no collector; give --otlp-traces-endpoint too")
	}
	m.journal = journal.New(journal.Config{
		Model: config.ModelName, StallTime: config.StallTime, SlowTime: config.SlowTime, EveryTransition: config.EveryTransition,
	}, func() []tracing.Record { return m.reading.recent }, export)
	m.metrics = metrics.New(metrics.Config{
		ModelName: config.ModelName, Version: config.Version, Setup: config.Setup, PrefixCaching: config.PrefixCaching,
	})
	m.handler = m.metrics.Handler(m.totals)
	go m.run(config.StatsEvery, m.totals())
	return m, nil
}

// Recorder returns the Recorder to give the engine.
func (m *Monitor) Recorder() *tracing.Recorder { return m.recorder }

// Metrics returns the handler of /metrics.
func (m *Monitor) Metrics() http.Handler { return m.handler }

// CountHTTP counts an HTTP request that has ended. Route is the pattern that it
// matched, never the client's own path.
func (m *Monitor) CountHTTP(route, method string, status int, took time.Duration) {
	m.metrics.CountHTTP(route, method, status, took)
}

// Refused counts, keeps and traces an HTTP request that has just been turned away.
func (m *Monitor) Refused(refusal report.Refusal) {
	m.metrics.CountRefusal(refusal.Kind, refusal.Status)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.guard.Run(func() { m.journal.Refuse(refusal, time.Now()) })
}

// Close logs the last incidents, and sends the last spans and KV events for as
// long as ctx allows. The only error is ctx's. Call it once the engine has stopped.
func (m *Monitor) Close(ctx context.Context) error {
	m.closing.Do(func() {
		close(m.stop)
		<-m.stopped
		m.closeOutputs(ctx)
	})
	return ctx.Err()
}

func (m *Monitor) closeOutputs(ctx context.Context) {
	if m.publisher != nil {
		m.publisher.Close(ctx)
	}
	if m.exporter != nil {
		m.exporter.Close(ctx)
	}
}

// locked returns what read gives once every record so far has been read.
func locked[T any](m *Monitor, read func() T) T {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.catchUp()
	return read()
}

func (m *Monitor) totals() metrics.Totals {
	totals := locked(m, m.metrics.Totals)
	totals.Violations = m.recorder.Violations()
	totals.DroppedRecords = m.inbox.dropped.Load() + m.recorder.Dropped()
	if m.exporter != nil {
		totals.DroppedTraces, totals.FailedExports = m.exporter.Losses()
	}
	if m.publisher != nil {
		totals.KVBatches, totals.DroppedKVEvents = m.publisher.Counts()
	}
	if m.droppedLogLines != nil {
		totals.DroppedLogLines = m.droppedLogLines()
	}
	return totals
}
