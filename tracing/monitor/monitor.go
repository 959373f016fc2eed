// Package monitor makes the engines visible. It owns a Recorder for each, and from their
// records gives the metrics, the traces, the log entries of incidents, the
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
	"sync/atomic"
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
	// Checker judges each record, if there is one engine.
	Checker tracing.Checker
	// NewChecker, if set, is used instead. It returns a checker for each engine.
	NewChecker func() tracing.Checker
	// Logger takes the incidents and the periodic lines.
	Logger *slog.Logger

	// Version is troupe's.
	Version string
	// ModelName is the name under which the model is served.
	ModelName string
	// Setup is what the children are told, and says how many engines there are.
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
	// engines has what belongs to each, by its data-parallel rank.
	engines []*engine
	// server has the metrics that belong to no engine.
	server *metrics.Server
	// handler serves /metrics.
	handler http.Handler
	// droppedLogLines may be nil.
	droppedLogLines func() int64
	// exporter sends the traces, or is nil.
	exporter *spans.Exporter

	// state is nil until [Monitor.Attach].
	state atomic.Pointer[StateFunc]

	// wake has a value while records wait.
	wake chan struct{}
	// incidents counts those of all engines.
	incidents atomic.Uint64
	// guard contains a panic in reading the records.
	guard *contain.Guard

	// mutex guards the engines' journals and metrics, and the fields down to [Monitor.activity].
	// It is held while records are read, so others copy and then let go.
	mutex sync.Mutex
	// refusals has the requests that were turned away.
	refusals *journal.Refusals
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
		server: metrics.NewServer(), guard: contain.New("metrics, traces or log entries", config.Logger),
		wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	var err error
	m.exporter, err = spans.Start(config.OTLPEndpoint, config.Version, config.ModelName, config.Logger)
	if err != nil {
		return nil, err
	}
	var export journal.Exporter
	if m.exporter != nil {
		export = m.exporter
	} else if config.EveryTransition {
		config.Logger.Warn("--trace-transitions does nothing with no collector; give --otlp-traces-endpoint too")
	}
	m.refusals = journal.NewRefusals(config.ModelName, export)
	var counted []*metrics.Metrics
	for rank := range config.Setup.EngineCount() {
		e, err := m.newEngine(config, rank, export)
		if err != nil {
			m.closeOutputs(context.Background())
			return nil, err
		}
		m.engines = append(m.engines, e)
		counted = append(counted, e.metrics)
	}
	m.handler = m.server.Handler(counted, m.readingForScrape)
	go m.run(config.StatsEvery, m.reading())
	return m, nil
}

func (m *Monitor) newEngine(config Config, rank int, export journal.Exporter) (*engine, error) {
	publisher, err := kvevents.Start(config.KVEvents, rank, config.Logger.With("engine", rank))
	if err != nil {
		return nil, err
	}
	checker := config.Checker
	if config.NewChecker != nil {
		checker = config.NewChecker()
	}
	e := &engine{monitor: m, publisher: publisher, inbox: inbox{wake: m.wake, incidents: &m.incidents}}
	e.recorder = tracing.NewRecorder(checker, time.Now, &e.inbox)
	e.inbox.recent = e.recorder.Recent
	e.journal = journal.New(journal.Config{
		Engine: rank, HasOthers: config.Setup.EngineCount() > 1, Model: config.ModelName,
		StallTime: config.StallTime, SlowTime: config.SlowTime, EveryTransition: config.EveryTransition,
	}, func() journal.Opening { return *e.present().opening }, export)
	e.metrics = m.server.NewEngine(metrics.Config{
		Engine: rank, ModelName: config.ModelName, Version: config.Version, Setup: config.Setup, PrefixCaching: config.PrefixCaching,
	})
	return e, nil
}

// Recorder returns the Recorder to give the first engine.
func (m *Monitor) Recorder() *tracing.Recorder { return m.engines[0].recorder }

// Recorders returns the Recorder to give each engine.
func (m *Monitor) Recorders() []*tracing.Recorder {
	recorders := make([]*tracing.Recorder, len(m.engines))
	for rank, e := range m.engines {
		recorders[rank] = e.recorder
	}
	return recorders
}

// StateFunc returns the engines as they are now.
type StateFunc func(context.Context) messages.EngineState

// Attach lets the metrics ask which of several engines take work. Records cannot tell: one
// that is being tried again serves its canary first, and one that has stalled records nothing.
func (m *Monitor) Attach(state StateFunc) { m.state.Store(&state) }

// LastIncident returns the id of an engine's latest incident. An Observer that was added to
// that engine's Recorder may call it, to learn the id of the incident that it is shown.
func (m *Monitor) LastIncident(engine int) uint64 { return m.engines[engine].inbox.lastIncident.Load() }

// Metrics returns the handler of /metrics.
func (m *Monitor) Metrics() http.Handler { return m.handler }

// CountHTTP counts an HTTP request that has ended. Route is the pattern that it
// matched, never the client's own path.
func (m *Monitor) CountHTTP(route, method string, status int, took time.Duration) {
	m.server.CountHTTP(route, method, status, took)
}

// Refused counts, keeps and traces an HTTP request that has just been turned away.
func (m *Monitor) Refused(refusal report.Refusal) {
	m.server.CountRefusal(refusal.Kind, refusal.Status)
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.guard.Run(func() { m.refusals.Add(refusal, time.Now()) })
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
	var closing sync.WaitGroup
	for _, e := range m.engines {
		if e.publisher != nil {
			closing.Go(func() { e.publisher.Close(ctx) })
		}
	}
	closing.Wait()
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

// fromEach joins what read gives for each engine, once every record so far has been read.
func fromEach[T any](m *Monitor, read func(*engine) []T) []T {
	return locked(m, func() (all []T) {
		for _, e := range m.engines {
			all = append(all, read(e)...)
		}
		return all
	})
}

func (m *Monitor) reading() metrics.Reading {
	reading := metrics.Reading{Engines: fromEach(m, func(e *engine) []metrics.Totals { return []metrics.Totals{e.totals()} })}
	if m.exporter != nil {
		reading.DroppedTraces, reading.FailedExports = m.exporter.Losses()
	}
	if m.droppedLogLines != nil {
		reading.DroppedLogLines = m.droppedLogLines()
	}
	return reading
}

func (m *Monitor) readingForScrape() metrics.Reading {
	reading := m.reading()
	if state := m.state.Load(); state != nil && len(m.engines) > 1 {
		for rank, summary := range (*state)(context.Background()).Engines {
			reading.Engines[rank].Out = !summary.TakesWork
		}
	}
	return reading
}
