package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"troupe/actors"
	"troupe/cmd/internal/blackbox"
	"troupe/cmd/internal/logs"
	"troupe/cmd/internal/progress"
	"troupe/cmd/internal/settings"
	"troupe/cmd/internal/version"
	"troupe/http/server"
	"troupe/tracing"
	"troupe/tracing/check"
	"troupe/tracing/monitor"
)

const (
	// replyGrace is how long clients get to take their endings once the drain is over.
	replyGrace = time.Second
	// flushTimeout is how long the collector gets to take the last spans.
	flushTimeout = 2 * time.Second
)

// Instance is a running server: monitor, engines and HTTP, wired together.
type Instance struct {
	// ContextTokens is the longest request that it accepts.
	ContextTokens int

	logger  *slog.Logger
	monitor *monitor.Monitor
	engine  *actors.Engine
	api     *server.Server
	// served has the result of serving HTTP.
	served chan error
}

// Start serves prepared settings on listener, and returns once requests can be
// answered. After an error, nothing of it is left running. The box may be nil.
func Start(ctx context.Context, s *settings.Settings, listener net.Listener, box *blackbox.Box, logger *slog.Logger) (*Instance, error) {
	watcher, err := monitor.Start(monitor.Config{
		NewChecker: func() tracing.Checker { return check.New() },
		Logger:     logger, Version: version.String(), ModelName: s.API.ServedNames[0],
		Setup: *s.Setup(), PrefixCaching: s.Engine.PrefixCaching,
		StallTime: s.StallTime, SlowTime: s.SlowTime, EveryTransition: s.EveryTransition,
		OTLPEndpoint: s.OTLPEndpoint, KVEvents: s.KVEvents, StatsEvery: s.StatsEvery, DroppedLogLines: logs.Dropped,
	})
	if err != nil {
		return nil, err
	}
	meter := progress.Bytes("loading", logger)
	config := s.Engine
	config.Recorders = watcher.Recorders()
	config.Logger = logger
	config.Progress = meter.Set
	in := &Instance{logger: logger, monitor: watcher, engine: actors.Start(config), served: make(chan error, 1)}
	watcher.Attach(in.engine.State)
	if box != nil {
		box.Watch(in.engine, watcher, s.Effective())
	}

	capacity, err := in.load(ctx, s, listener)
	meter.Clear()
	if err != nil {
		in.close()
		return nil, err
	}
	in.ContextTokens = contextTokens(s, capacity.Tokens, logger)
	in.api.Open(in.ContextTokens)
	in.logCapacity(capacity, *s.Setup())
	return in, nil
}

// load sets up the API while the keepers read the weights, and answers probes from
// then on.
func (in *Instance) load(ctx context.Context, s *settings.Settings, listener net.Listener) (actors.Capacity, error) {
	s.Text.MemoryBytes = server.LimitMemory()
	model, err := server.LoadModel(s.Text)
	if err != nil {
		return actors.Capacity{}, err
	}
	config := s.API
	config.Model, config.Monitor, config.Logger, config.Version = model, in.monitor, in.logger, version.String()
	if config.MaxConnections, err = connectionLimit(s.Engine); err != nil {
		return actors.Capacity{}, err
	}
	in.api = server.New(config)
	in.api.Attach(in.engine)
	go func() { in.served <- in.api.Serve(listener) }()
	return in.engine.WaitReady(ctx)
}

// contextTokens lowers the default context to what fits. One that the user chose
// stands, and a request too long for the pool then gets a 400.
func contextTokens(s *settings.Settings, fitTokens int, logger *slog.Logger) int {
	const fix = "for more, raise --gpu-memory-utilization or --kv-cache-memory-bytes, or use --kv-cache-dtype fp8"
	wanted := s.Setup().MaxContextTokens
	switch {
	case wanted <= fitTokens:
		return wanted
	case s.ContextTokens > 0:
		logger.Warn(fmt.Sprintf("--max-model-len is %d but the KV cache holds a request of %d tokens at most; %s", wanted, fitTokens, fix))
		return wanted
	}
	logger.Warn(fmt.Sprintf("--max-model-len is lowered from the model's %d to %d, which the KV cache holds; %s", wanted, fitTokens, fix))
	return fitTokens
}

// Wait returns nil when ctx ends, or the error for which serving ended first.
func (in *Instance) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-in.engine.Failed():
		return err
	case err := <-in.served:
		return errors.Join(errors.New("the HTTP server stopped"), err)
	}
}

// Stop lets requests finish until ctx ends, gives the rest their ending, and
// stops every part.
func (in *Instance) Stop(ctx context.Context) {
	in.stop(ctx, "the shutdown cut requests short; a longer --shutdown-timeout lets them finish")
}

// Abort is [Instance.Stop] for a server that has failed, and so can finish no request.
func (in *Instance) Abort() {
	now, end := context.WithCancel(context.Background())
	end()
	in.stop(now, "the server's failure ended requests")
}

// stop logs warning if a request does not finish.
func (in *Instance) stop(ctx context.Context, warning string) {
	in.api.Drain(ctx)
	in.engine.Drain(ctx)
	if cut, unread := in.api.Interrupt(replyGrace); cut > 0 {
		in.logger.Warn(warning, "requests", cut, "closed_unread", unread)
	}
	in.close()
}

func (in *Instance) close() {
	if in.api != nil {
		// Nothing that is still open is worth waiting for.
		now, end := context.WithCancel(context.Background())
		end()
		_ = in.api.Shutdown(now) // Its only error is that of closing the port.
	}
	in.engine.Close()
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := in.monitor.Close(ctx); err != nil {
		in.logger.Warn("the last spans or events were not delivered", "cause", err)
	}
}
