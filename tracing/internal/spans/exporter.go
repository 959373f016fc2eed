package spans

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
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
	// sampled obeys OTEL_TRACES_SAMPLER.
	sampled trace.Tracer
	// always takes every trace.
	always trace.Tracer
	// batcher serves both tracers.
	batcher sdk.SpanProcessor
	// client sends the batches.
	client *watched
	// dropped counts the traces that were lost.
	dropped atomic.Int64
	// guard contains a panic in building one.
	guard *contain.Guard
}

// Start returns an Exporter for endpoint or the OTEL_* variables, or nil if
// they name no collector.
func Start(endpoint, version string, logger *slog.Logger) (*Exporter, error) {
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
	service := describeService(version)
	e.sampled = e.newTracer(service)
	e.always = e.newTracer(service, sdk.WithSampler(sdk.AlwaysSample()))
	logger.Info("Exporting traces", "collector", target.address.Host, "protocol", target.protocol)
	go e.run()
	return e, nil
}

func describeService(version string) sdk.TracerProviderOption {
	// On an error the resource still has all that could be detected.
	service, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "troupe"), attribute.String("service.version", version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err)
	}
	return sdk.WithResource(service)
}

func (e *Exporter) newTracer(options ...sdk.TracerProviderOption) trace.Tracer {
	options = append(options, sdk.WithSpanProcessor(e.batcher), sdk.WithIDGenerator(chosenIDs{}))
	return sdk.NewTracerProvider(options...).Tracer(scope)
}

// Offer queues a trace, or drops it. It never blocks.
func (e *Exporter) Offer(t Trace) {
	if t.Important || len(e.queue) < queuedOrdinaryTraces {
		select {
		case e.queue <- t:
			return
		default:
		}
	}
	e.dropped.Add(1)
}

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
	tracer := e.sampled
	kind := trace.SpanKindInternal
	if t.Important {
		tracer = e.always
	}
	ctx := context.WithValue(context.Background(), chosenIDs{}, t.ID)
	if t.Client != nil {
		ctx = trace.ContextWithRemoteSpanContext(ctx, parentOf(t.Client))
		kind = trace.SpanKindServer
	}
	if !e.guard.Run(func() { emit(ctx, tracer, t.Build(), kind) }) {
		e.dropped.Add(1)
	}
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

func emit(ctx context.Context, tracer trace.Tracer, s Span, kind trace.SpanKind) {
	ctx, span := tracer.Start(ctx, s.Name,
		trace.WithTimestamp(s.Start), trace.WithSpanKind(kind), trace.WithAttributes(s.Attributes...))
	defer span.End(trace.WithTimestamp(s.End))
	if !span.IsRecording() {
		return
	}
	if s.Error != "" {
		span.SetStatus(codes.Error, s.Error)
	}
	for _, link := range s.Links {
		span.AddLink(trace.Link{SpanContext: trace.NewSpanContext(
			trace.SpanContextConfig{TraceID: link.Trace, SpanID: link.Span, TraceFlags: trace.FlagsSampled})})
	}
	for _, event := range s.Events {
		span.AddEvent(event.Name, trace.WithTimestamp(event.Time), trace.WithAttributes(event.Attributes...))
	}
	for _, child := range s.Children {
		emit(ctx, tracer, child, trace.SpanKindInternal)
	}
}

// chosenIDs gives a root span the ID that its context carries under this key.
type chosenIDs struct{}

func (key chosenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id := ctx.Value(key).(ID)
	random := NewID()
	if !id.Trace.IsValid() {
		id.Trace = random.Trace
	}
	if !id.Span.IsValid() {
		id.Span = random.Span
	}
	return id.Trace, id.Span
}

func (chosenIDs) NewSpanID(context.Context, trace.TraceID) trace.SpanID { return newSpanID() }
