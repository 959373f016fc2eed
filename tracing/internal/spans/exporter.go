package spans

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"troupe/messages"
	"troupe/tracing/internal/contain"
)

const (
	// scope is the one that vLLM's spans have.
	scope = "vllm.llm_engine"
	// The queue's last places are kept for important traces.
	queuedTraces         = 2048
	queuedOrdinaryTraces = 1536
	// Bulk traces and the parts of live ones may take only its first places.
	queuedSpareTraces = 256
	// batchDelay replaces the SDK's five seconds unless OTEL_BSP_SCHEDULE_DELAY
	// is set: someone is usually waiting to look at the trace.
	batchDelay = time.Second
)

// Exporter turns Traces into OTLP.
type Exporter struct {
	// queue has the traces that wait to be built.
	queue chan Trace
	// stop is closed to end the exporter.
	stop chan struct{}
	// done is closed once it has ended.
	done chan struct{}
	// requests is the service of requests and restarts.
	requests service
	// engine is that of the rest, whose long traces would pass for the slowest requests.
	engine service
	// batcher serves all their tracers.
	batcher sdk.SpanProcessor
	// client sends the batches.
	client *watched
	// dropped counts the traces that were lost.
	dropped atomic.Int64
	// guard contains a panic in building one.
	guard *contain.Guard
}

// service is the tracers of one service name.
type service struct {
	// sampled obeys OTEL_TRACES_SAMPLER.
	sampled trace.Tracer
	// always takes every trace.
	always trace.Tracer
}

// Start returns an Exporter for endpoint or the OTEL_* variables, or nil if
// they name no collector.
func Start(endpoint, version, model string, logger *slog.Logger) (*Exporter, error) {
	target, err := findCollector(endpoint)
	if target == nil {
		return nil, err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		logger.Warn("OpenTelemetry reports a problem; check the OTEL_* variables", "error", err)
	}))
	client, err := target.open(context.Background())
	if err != nil {
		return nil, fmt.Errorf("--otlp-traces-endpoint: %w", err)
	}
	e := &Exporter{queue: make(chan Trace, queuedTraces), stop: make(chan struct{}), done: make(chan struct{})}
	e.guard = contain.New("traces", logger)
	// A blocking batcher moves all loss to our queue, where it takes whole traces.
	options := []sdk.BatchSpanProcessorOption{sdk.WithBlocking()}
	if env("OTEL_BSP_SCHEDULE_DELAY") == "" {
		options = append(options, sdk.WithBatchTimeout(batchDelay))
	}
	e.client = &watched{SpanExporter: client, logger: logger}
	e.batcher = sdk.NewBatchSpanProcessor(e.client, options...)
	described := describeService(version, model)
	e.requests = e.newService(described)
	e.engine = e.newService(asEngine(described))
	logger.Info("Exporting traces", "collector", target.address.Host, "protocol", target.protocol)
	go e.run()
	return e, nil
}

func describeService(version, model string) *resource.Resource {
	// On an error the resource still has all that could be detected.
	described, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "troupe"), attribute.String("service.version", version)),
		resource.WithAttributes(attribute.String("troupe.model", strings.ToValidUTF8(model, "\uFFFD"))),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err)
	}
	return described
}

// asEngine adds "-engine" to a service's name.
func asEngine(described *resource.Resource) *resource.Resource {
	name, _ := described.Set().Value("service.name")
	renamed := append(described.Attributes(), attribute.String("service.name", name.AsString()+"-engine"))
	return resource.NewWithAttributes(described.SchemaURL(), renamed...)
}

func (e *Exporter) newService(described *resource.Resource) service {
	return service{
		sampled: e.newTracer(sdk.WithResource(described)),
		always:  e.newTracer(sdk.WithResource(described), sdk.WithSampler(sdk.AlwaysSample())),
	}
}

func (e *Exporter) newTracer(options ...sdk.TracerProviderOption) trace.Tracer {
	options = append(options, sdk.WithSpanProcessor(e.batcher), sdk.WithIDGenerator(chosenIDs{}))
	return sdk.NewTracerProvider(options...).Tracer(scope)
}

// Offer queues a trace, or drops it. It never blocks.
func (e *Exporter) Offer(t Trace) {
	if t.Important || e.HasSpareRoom() || !t.Bulk && len(e.queue) < queuedOrdinaryTraces {
		select {
		case e.queue <- t:
			return
		default:
		}
	}
	e.dropped.Add(1)
}

// HasSpareRoom reports whether the queue is nearly empty.
func (e *Exporter) HasSpareRoom() bool { return len(e.queue) < queuedSpareTraces }

// Losses counts the traces that found the queue full, and the batches of spans
// that the collector did not take.
func (e *Exporter) Losses() (traces, batches int64) {
	return e.dropped.Load(), e.client.failures.Load()
}

// Close sends what is queued, for as long as ctx allows. It does not wait for a
// collector that failed to take the last batch.
func (e *Exporter) Close(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if e.client.failing.Load() {
		cancel()
	}
	close(e.stop)
	select {
	case <-e.done:
	case <-ctx.Done():
	}
	// The only error is ctx's, and spans that miss the deadline are simply lost.
	_ = e.batcher.Shutdown(ctx)
}

func (e *Exporter) run() {
	defer close(e.done)
	for {
		select {
		case t := <-e.queue:
			e.export(t)
		case <-e.stop:
			for len(e.queue) > 0 {
				e.export(<-e.queue)
			}
			return
		}
	}
}

func (e *Exporter) export(t Trace) {
	sent := cmp.Or(t.Sent, &Sent{})
	out := emitter{tracer: e.tracerOf(t), before: sent.spans, seen: map[trace.SpanID]bool{}}
	ctx := context.Background()
	kind := trace.SpanKindInternal
	if t.Client != nil {
		ctx = trace.ContextWithRemoteSpanContext(ctx, parentOf(t.Client))
		kind = trace.SpanKindServer
	}
	if !e.guard.Run(func() { out.emit(ctx, new(t.Build()), t.ID.Complete(), kind) }) {
		e.dropped.Add(1)
	}
	if len(out.seen) > 0 {
		sent.spans = out.seen
	}
}

func (e *Exporter) tracerOf(t Trace) trace.Tracer {
	from := e.requests
	if t.Engine {
		from = e.engine
	}
	if t.Important || t.Bulk {
		return from.always
	}
	return from.sampled
}

// parentOf returns the client's span, or an empty context if it named none.
func parentOf(client *messages.TraceContext) trace.SpanContext {
	if client.ParentID == [8]byte{} {
		return trace.SpanContext{}
	}
	// W3C Trace Context says to discard a tracestate that does not parse.
	state, _ := trace.ParseTraceState(client.State)
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: client.TraceID, SpanID: client.ParentID, TraceState: state,
		TraceFlags: trace.TraceFlags(0).WithSampled(client.ParentSampled),
	})
}
