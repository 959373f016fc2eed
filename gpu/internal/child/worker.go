package child

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/runner"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

type worker struct {
	*link
	start  *messages.StartWorker
	device ops.Device
	runner *runner.Runner
}

func runWorker(l *link, backend ops.Backend, start *messages.StartWorker, files []*os.File) error {
	w := &worker{link: l, start: start}
	// The front hears of a failure first: closing a faulted device may hang.
	l.stop(guarded(func() error {
		if err := l.starting(func(p *progress) error { return w.open(backend, files, p) }); err != nil {
			return err
		}
		return w.serve()
	}))
	var err error
	if w.device != nil {
		err = w.device.Close()
	}
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}

func (w *worker) open(backend ops.Backend, files []*os.File, p *progress) error {
	if len(files) == 0 || len(w.start.Keepers) != w.start.Setup.Ranks() {
		return errors.New("a worker needs the ranks' shared file and every keeper's memory")
	}
	keepers, err := readManifests(w.start.Keepers, files[1:])
	if err != nil {
		return err
	}
	peers := ops.Peers{Meeting: files[0]}
	for _, keeper := range keepers {
		peers.Exchanges = append(peers.Exchanges, keeper.regions[exchangeRegion:]...)
	}
	p.enter("opening the device and joining the other ranks")
	device, err := backend.OpenDevice(w.start.Setup, w.start.Rank, peers)
	if err != nil {
		return err
	}
	w.device = device
	p.enter("mapping the weights and the KV pages")
	m, err := w.mapModel(keepers[w.start.Rank])
	if err != nil {
		return err
	}
	p.enter("allocating a step and checking the sums between the ranks")
	w.runner, err = runner.New(device, m, w.start.Setup, w.start.Rank, w.start.Keepers[w.start.Rank].DevicePages)
	if err != nil {
		return err
	}
	p.enter("running its canary step")
	return w.runner.ShortCanary()
}

func (w *worker) mapModel(keeper exported) (*model.Model, error) {
	base, err := w.device.Map(keeper.regions[weightsRegion], true)
	if err != nil {
		return nil, fmt.Errorf("map the weights: %w", err)
	}
	pool, err := w.device.Map(keeper.regions[poolRegion], false)
	if err != nil {
		return nil, fmt.Errorf("map the KV pages: %w", err)
	}
	set := weights.Bound(base, keeper.places)
	m, err := model.Build(w.start.Setup, w.start.Rank, set, pool)
	if err == nil && !set.Complete() {
		err = fmt.Errorf("the config in %s has changed since the weights were loaded; restart the server", w.start.Setup.ModelDir)
	}
	return m, err
}

func (w *worker) serve() error {
	// A device with graphs computes elsewhere than on the cores. For each rank, the
	// worker's two threads and the front's reader poll, and the front needs one more.
	const coresPerRank = 4
	_, offloads := w.device.(ops.Capturer)
	polls := offloads && runtime.GOMAXPROCS(0) >= coresPerRank*w.start.Setup.AllRanks()
	if polls {
		w.conn.BusyPoll()
	}
	w.send(&messages.WorkerReady{Device: w.device.Name(), Polls: polls})
	if counter, counts := w.device.(ops.LoopCounter); counts {
		go w.reportLoops(counter, counter.Loops())
	}
	p := &pipeline{worker: w, report: func(done *messages.StepDone) { w.send(done) }}
	if polls {
		p.patience = messages.PollMargin
	}
	if w.start.Setup.AsyncScheduling {
		var flush func()
		p.report, flush = w.reportInBackground()
		defer flush()
		p.queuesAhead = offloads
	}
	return p.serve()
}

// reportLoops tells the front that steps are advancing, until the worker ends. A
// large model on CPU can take far longer for one than the front waits in silence.
func (w *worker) reportLoops(counter ops.LoopCounter, reported uint64) {
	beat := time.Tick(messages.HeartbeatEvery)
	for {
		select {
		case <-w.ctx.Done():
			return
		case <-beat:
		}
		if loops := counter.Loops(); loops != reported {
			reported = loops
			w.send(&messages.Progress{Stage: "computing a step", Loops: loops})
		}
	}
}
