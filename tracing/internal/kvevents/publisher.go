// Package kvevents tells routers which blocks are findable, in vLLM's format:
// msgpack batches on a ZeroMQ PUB socket, with a ROUTER socket for replay.
//
// Events keep the order of the records. A router is never left believing in a
// block because an event was lost: wherever some are dropped, for all subscribers
// or for one that lags, AllBlocksCleared takes their place. No peer can delay
// the engine or another peer. Each engine has a Publisher, and sockets, of its own.
package kvevents

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"troupe/tracing"
	"troupe/tracing/internal/contain"
)

// gatherTime lets the events of one step go out as one batch.
const gatherTime = 2 * time.Millisecond

// Publisher is a tracing.Observer.
type Publisher struct {
	// config never changes.
	config config
	// batches has what has been encoded.
	batches *batchLog
	// sockets serves the peers.
	sockets *sockets
	// guard contains a panic in encoding.
	guard *contain.Guard

	// mutex guards [Publisher.pending].
	mutex sync.Mutex
	// pending has the changes that wait to be encoded.
	pending []change

	// epoch is the latest that has begun. Only [Publisher.Observe] uses it.
	epoch uint64
	// windowTokens is the model's window. Only [Publisher.Observe] uses it.
	windowTokens int

	// wake has a value while changes wait.
	wake chan struct{}
	// stop is closed by [Publisher.Close].
	stop chan struct{}
	// stopped is closed once the last batch has been encoded.
	stopped chan struct{}
	// published counts the batches.
	published atomic.Int64
	// dropped counts the changes that were lost.
	dropped atomic.Int64
}

// change is blocks that became findable or ceased to be or, with none, the end of them all.
type change struct {
	// blocks is nil if all blocks are cleared.
	blocks *tracing.Blocks
	// windowTokens is the model's window.
	windowTokens int
}

// Start opens the sockets that the JSON of --kv-events-config asks for, for one engine. It
// returns nil if that does not turn events on.
func Start(configJSON string, engine int, logger *slog.Logger) (*Publisher, error) {
	config, err := parseConfig(configJSON)
	if err != nil {
		return nil, fmt.Errorf("--kv-events-config: %w", err)
	}
	if !config.enabled() {
		return nil, nil
	}
	config.engine = engine
	p := &Publisher{
		config: config, batches: newBatchLog(int(config.BufferSteps)), sockets: newSockets(logger),
		guard: contain.New("KV events", logger),
		wake:  make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if err := p.open(); err != nil {
		p.sockets.close()
		return nil, fmt.Errorf("--kv-events-config: %w", err)
	}
	go p.run()
	return p, nil
}

// Observe implements tracing.Observer.
func (p *Publisher) Observe(record *tracing.Record) {
	switch detail := record.Detail.(type) {
	case *tracing.Began:
		// At the first epoch, a router may still know the blocks of an earlier server.
		if !detail.Adopts || p.epoch == 0 {
			p.offer(change{})
		}
		p.epoch = record.Epoch
		p.windowTokens = detail.Layout.WindowTokens
	case *tracing.Cleared:
		p.offer(change{})
	case *tracing.Recovered:
		// Nothing can be found in an engine that is down, while the server goes on with others.
		if detail.GaveUp {
			p.offer(change{})
		}
	case *tracing.Blocks:
		if changesWhatIsFindable(detail.Action) && record.Epoch >= p.epoch {
			p.offer(change{detail, p.windowTokens})
		}
	}
}

// changesWhatIsFindable leaves out [tracing.Adopt], since routers already know those blocks.
func changesWhatIsFindable(action tracing.BlockAction) bool {
	return action == tracing.Publish || action == tracing.Withdraw || action == tracing.Lose
}

// Clear tells the subscribers to forget every block, after records were lost.
func (p *Publisher) Clear() { p.offer(change{}) }

func (p *Publisher) offer(c change) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.pending) >= int(p.config.MaxQueueSize) {
		p.dropped.Add(int64(len(p.pending)))
		p.pending = []change{{}}
	}
	p.pending = append(p.pending, c)
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// Counts returns how many batches were published, and how many events found the
// queue full.
func (p *Publisher) Counts() (batches, dropped int64) { return p.published.Load(), p.dropped.Load() }

// Close tells the subscribers that the cache is gone, for as long as ctx allows.
func (p *Publisher) Close(ctx context.Context) {
	p.offer(change{})
	close(p.stop)
	<-p.stopped
	p.batches.finish(ctx)
	p.sockets.close()
}

func (p *Publisher) run() {
	defer close(p.stopped)
	for {
		select {
		case <-p.wake:
			time.Sleep(gatherTime)
			p.flush()
		case <-p.stop:
			p.flush()
			return
		}
	}
}

func (p *Publisher) flush() {
	p.mutex.Lock()
	changes := p.pending
	p.pending = nil
	p.mutex.Unlock()
	if len(changes) > 0 && !p.addBatch(changes) {
		p.dropped.Add(int64(len(changes)))
		p.addBatch([]change{{}})
	}
}

// addBatch sends one batch, and reports false if a panic lost it.
func (p *Publisher) addBatch(changes []change) bool {
	return p.guard.Run(func() {
		p.batches.add(encodeBatch(time.Now(), changes, p.config))
		p.published.Add(1)
	})
}
