package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/mailbox"
	"troupe/actors/internal/process"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// Engine serves requests. Its methods may be called from any goroutine.
type Engine struct {
	// config never changes.
	config Config
	// mailboxes delivers the actors' mail.
	mailboxes *mailbox.System
	// tree makes the actors and carries out their effects.
	tree *tree.Tree
	// launcher starts the children.
	launcher *process.Launcher
	// exports has the descriptors that new children get.
	exports *process.Exports
	// failed is what [Engine.Failed] returns.
	failed chan error
	// watchdog notices a stall.
	watchdog watchdog
	// deviceBroken makes every step fault (fault injection).
	deviceBroken atomic.Bool

	// mu guards the fields below. The scheduler takes it between any two steps, so nothing
	// slow may run under it.
	mu sync.Mutex
	// changed is closed and replaced by [Engine.wake].
	changed chan struct{}
	// status is the supervisor's last report.
	status mail.Status
	// capacity is zero until the first start has ended.
	capacity Capacity
	// state is what the scheduler and the children's actors last reported.
	state messages.EngineState
	// requests has the stream of each live request, by its number.
	requests map[uint64]*stream
	// queue bounds the live requests.
	queue queue
	// lastNumber is the number of the newest request.
	lastNumber uint64
	// poisons has the injected faults that wait for a request, by its id.
	poisons map[string]messages.FaultTarget
	// draining is set once new requests are refused for good.
	draining bool
	// failure is why the engine gave up, or empty.
	failure string
}

// Capacity is what a started engine can hold.
type Capacity struct {
	// DevicePages is the size of the device tier.
	DevicePages int
	// HostPages is the size of the host tier, once it is all pinned.
	HostPages int
	// Tokens is the longest request that fits the device pool.
	Tokens int
	// Device names the hardware.
	Device string
}

// Start launches the children and returns at once. Close must follow.
func Start(config Config) *Engine {
	if config.Recorders != nil {
		config.Recorder = config.Recorders[0]
	}
	ranks := config.Setup.Ranks()
	e := &Engine{
		config:   config,
		watchdog: watchdog{limit: stallTimeouts * config.WorkerTimeout},
		exports:  process.NewExports(ranks),
		failed:   make(chan error, 1),
		changed:  make(chan struct{}),
		requests: map[uint64]*stream{},
		poisons:  map[string]messages.FaultTarget{},
		queue:    queue{maxRequests: config.Setup.MaxStepRows + config.MaxQueuedRequests, maxBytes: config.MaxQueuedBytes},
	}
	e.launcher = process.NewLauncher(config.Held, ranks)
	e.mailboxes = mailbox.NewSystem()
	e.tree = e.newTree()
	e.state.Workers = make([]messages.ChildState, ranks)
	e.state.Keepers = make([]messages.ChildState, ranks)
	e.tree.Start()
	return e
}

// update changes the engine's fields and wakes whoever awaits them.
func (e *Engine) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.wakeLocked()
}

// wake makes every [Engine.await] test its condition again.
func (e *Engine) wake() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.wakeLocked()
}

// wakeLocked is [Engine.wake] for a caller that holds the lock.
func (e *Engine) wakeLocked() {
	close(e.changed)
	e.changed = make(chan struct{})
}

// await returns once condition, which runs under the lock, holds.
func (e *Engine) await(ctx context.Context, condition func() bool) error {
	for {
		e.mu.Lock()
		holds := condition()
		changed := e.changed
		e.mu.Unlock()
		if holds {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (e *Engine) publish(status mail.Status) {
	e.update(func() {
		if status.State == tracing.Serving {
			pages := status.Pages
			e.capacity = Capacity{
				DevicePages: pages[messages.Device], HostPages: pages[messages.Host], Device: status.Device,
				Tokens: e.config.Layout.CapacityTokens(pages[messages.Device], cache.PeakChunk(nil, e.config.Setup.DraftTokens)),
			}
		}
		if status.Cause != "" {
			e.fail(status.Cause)
		}
		e.status = status
	})
}

func (e *Engine) started() bool { return e.capacity.DevicePages > 0 }

// WaitReady waits for the first start. Its error says why that failed.
func (e *Engine) WaitReady(ctx context.Context) (capacity Capacity, err error) {
	waited := e.await(ctx, func() bool {
		capacity = e.capacity
		if !e.started() && e.failure != "" {
			err = errors.New(e.failure)
		}
		return e.started() || err != nil
	})
	return capacity, errors.Join(err, waited)
}

// RequestPages returns the device pages that a request of so many tokens needs at its end.
func (e *Engine) RequestPages(tokens int) int {
	return e.config.Layout.PeakPages(tokens, cache.PeakChunk(nil, e.config.Setup.DraftTokens))
}

// Healthy is true from the first start until recovery gives up or draining begins,
// except while the engine has had work and done none for 15 worker timeouts.
func (e *Engine) Healthy() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.healthy() && !e.watchdog.stalled(time.Now())
}

func (e *Engine) healthy() bool {
	return !e.draining && (e.status.State == tracing.Serving || e.status.State == tracing.Recovering)
}

// Ready is true only while a new request would be served now.
func (e *Engine) Ready() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !e.draining && e.status.State == tracing.Serving && !e.queue.full() && !e.watchdog.stalled(time.Now())
}

// Drain refuses new requests and waits for the live ones. When ctx ends it cuts
// the rest short. On return every stream has its ending.
func (e *Engine) Drain(ctx context.Context) {
	e.update(func() { e.draining = true })
	if e.await(ctx, e.streamsEnded) == nil {
		return
	}
	e.mu.Lock()
	e.abortAll(supervisor.Stopping)
	e.mu.Unlock()
	_ = e.await(context.WithoutCancel(ctx), e.streamsEnded) // It has no deadline to miss.
}

// abortAll tells every live request to end. The caller holds the lock.
func (e *Engine) abortAll(ending messages.Ending) {
	for number := range e.requests {
		e.mailboxes.Send(mail.Request(number), mail.Abort{Ending: ending})
	}
}

// Close ends all requests, and kills and reaps the children.
func (e *Engine) Close() {
	e.update(func() { e.draining = true })
	e.mailboxes.Send(mail.Supervisor, mail.Shutdown{})
	ctx, cancel := context.WithTimeout(context.Background(), e.config.WorkerTimeout)
	defer cancel()
	if e.await(ctx, func() bool { return e.status.State == tracing.Stopped && len(e.requests) == 0 }) != nil {
		e.config.Logger.Warn(fmt.Sprintf("a killed child has not exited after %s; its driver may be stuck", e.config.WorkerTimeout))
	}
	e.mailboxes.Shutdown()
	e.exports.Close()
	e.launcher.Close()
}
