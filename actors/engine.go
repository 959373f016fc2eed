package actors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"troupe/actors/internal/cache"
	"troupe/actors/internal/fleet"
	"troupe/actors/internal/mail"
	"troupe/actors/internal/supervisor"
	"troupe/actors/internal/tree"
	"troupe/messages"
	"troupe/tracing"
)

// Engine serves requests, from one engine or several. Its methods may be called from any
// goroutine.
type Engine struct {
	// config never changes.
	config Config
	// members has the engines, by data-parallel rank.
	members []*member
	// fleet gives each request to one of them.
	fleet *fleet.Fleet
	// loading sums the progress of their first loads.
	loading loading
	// failed is what [Engine.Failed] returns.
	failed chan error
	// stopWatching ends [Engine.watchForStalls].
	stopWatching context.CancelFunc

	// mu guards the fields below. No step takes it. The fleet's lock may be taken under it.
	mu sync.Mutex
	// changed is closed and replaced by [Engine.wake].
	changed chan struct{}
	// statuses has each engine's, as [Engine.followFleet] last saw it.
	statuses []fleet.Status
	// stallStages has each engine's too.
	stallStages []stallStage
	// capacity is zero until the first start has ended.
	capacity Capacity
	// requests has the stream of each live request, by its first number.
	requests map[uint64]*stream
	// queue bounds the live requests.
	queue queue
	// poisons has the injected faults that wait for a request, by its id.
	poisons map[string]messages.FaultTarget
	// draining is set once new requests are refused for good.
	draining bool
	// failure is why the last engine gave up, or empty.
	failure string
}

// Capacity is what a started engine can hold. Among several, it is that of the smallest.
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
	if config.Recorders == nil {
		config.Recorders = []*tracing.Recorder{config.Recorder}
	}
	engines := config.Setup.EngineCount()
	e := &Engine{
		config:      config,
		loading:     loading{tell: config.Progress, engines: make([]mail.Loading, engines)},
		failed:      make(chan error, 1),
		changed:     make(chan struct{}),
		statuses:    make([]fleet.Status, engines),
		stallStages: make([]stallStage, engines),
		requests:    map[uint64]*stream{},
		poisons:     map[string]messages.FaultTarget{},
		queue:       queue{maxRequests: engines*config.Setup.MaxStepRows + config.MaxQueuedRequests, maxBytes: config.MaxQueuedBytes},
	}
	trees := make([]*tree.Tree, engines)
	for number := range engines {
		e.members = append(e.members, newMember(e, number))
		trees[number] = e.members[number].tree
	}
	e.fleet = fleet.New(trees, config.Recorders)
	var watching context.Context
	watching, e.stopWatching = context.WithCancel(context.Background())
	if engines > 1 {
		go e.watchForStalls(watching)
	}
	for _, t := range trees {
		t.Start()
	}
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

// followFleet follows any change in an engine's status.
func (e *Engine) followFleet() {
	e.update(func() {
		before := e.statuses
		e.statuses = e.fleet.Statuses()
		e.measure()
		if weightsDiffer(e.statuses) && !weightsDiffer(before) {
			e.config.Logger.Warn("The engines' weights differ, so a stream that moves may get other tokens; " +
				"use cards of one kind, and restart the server if the checkpoint has changed")
		}
		if cause := e.fleet.Failure(); cause != "" {
			e.fail(cause)
			return
		}
		for i, m := range e.members {
			m.logChange(before[i], e.statuses[i])
		}
	})
}

// weightsDiffer compares the engines that have served.
func weightsDiffer(statuses []fleet.Status) bool {
	models := map[messages.Hash]bool{}
	for _, s := range statuses {
		if s.Served {
			models[s.Model] = true
		}
	}
	return len(models) > 1
}

// measure sets the capacity, once every engine has either served or failed. Any request
// then fits any of them. The caller holds the lock.
func (e *Engine) measure() {
	var smallest fleet.Status
	for _, s := range e.statuses {
		if !s.Served && s.Cause == "" {
			return
		}
		if s.Served && (!smallest.Served || s.Pages[messages.Device] < smallest.Pages[messages.Device]) {
			smallest = s
		}
	}
	pages := smallest.Pages
	e.capacity = Capacity{
		DevicePages: pages[messages.Device], HostPages: pages[messages.Host], Device: smallest.Device,
		Tokens: e.config.Layout.CapacityTokens(pages[messages.Device], cache.PeakChunk(nil, e.config.Setup.DraftTokens)),
	}
	if e.started() {
		e.loading.end()
	}
}

func (e *Engine) started() bool { return e.capacity.DevicePages > 0 }

// WaitReady waits for the first start of every engine. Its error says why the last failed,
// if all did.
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
	for _, s := range e.requests {
		s.ticket.Abort(ending)
	}
}

// Close ends all requests, and kills and reaps the children.
func (e *Engine) Close() {
	e.update(func() { e.draining = true })
	e.stopWatching()
	for _, m := range e.members {
		m.mailboxes.Send(mail.Supervisor, mail.Shutdown{})
	}
	ctx, cancel := context.WithTimeout(context.Background(), e.config.WorkerTimeout)
	defer cancel()
	running := func(s fleet.Status) bool { return s.State != tracing.Stopped }
	if e.await(ctx, func() bool { return !slices.ContainsFunc(e.statuses, running) && len(e.requests) == 0 }) != nil {
		e.config.Logger.Warn(fmt.Sprintf("a killed child has not exited after %s; its driver may be stuck", e.config.WorkerTimeout))
	}
	for _, m := range e.members {
		m.close()
	}
}
