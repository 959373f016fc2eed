package child

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"troupe/gpu/internal/model"
	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/runner"
	"troupe/gpu/internal/weights"
	"troupe/messages"
)

type keeper struct {
	*link
	start *messages.StartKeeper
	store ops.Store
	pages pageCounts
	host  *hostTier
	// hostMemory is the memfd of the host tier, or nil if the front sent none.
	hostMemory *os.File
	// background is every goroutine that uses the store.
	background sync.WaitGroup
}

func runKeeper(l *link, backend ops.Backend, start *messages.StartKeeper, files []*os.File) error {
	k := &keeper{link: l, start: start}
	if len(files) > 0 {
		k.hostMemory = files[0]
		defer func() { _ = k.hostMemory.Close() }() // Nothing was written through it.
	}
	l.stop(fatal(guarded(func() error { return k.run(backend) })))
	k.background.Wait()
	if k.store == nil {
		return nil
	}
	return k.store.Close()
}

func (k *keeper) run(backend ops.Backend) error {
	var ready *messages.KeeperReady
	var files []*os.File
	if err := k.starting(func(p *progress) (err error) {
		ready, files, err = k.load(backend, p)
		return err
	}); err != nil {
		return err
	}
	k.send(ready, files...)
	return k.serve()
}

// load refuses what does not fit before it reads the first weight, and afterwards
// what differs from the first keeper's.
func (k *keeper) load(backend ops.Backend, p *progress) (*messages.KeeperReady, []*os.File, error) {
	setup, first := k.start.Setup, k.start.Predecessor
	p.enter("opening the checkpoint")
	var set weights.Set
	m, err := model.Build(setup, k.start.Rank, &set, 0)
	if err != nil {
		return nil, nil, err
	}
	loader, err := weights.Open(&set, setup)
	if err != nil && first != nil {
		err = blameChange(err)
	}
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = loader.Close() }() // The files were only read.
	p.enter("opening the device")
	store, err := backend.OpenStore(setup, k.start.Rank)
	if err != nil {
		return nil, nil, err
	}
	k.store = store
	places, weightBytes, err := loader.Place(store.Plan)
	if err != nil {
		return nil, nil, err
	}
	p.enter("allocating the weights and the KV pages")
	canaryBytes := int64(runner.CanaryPages(m.Info.Layout)) * m.Info.Layout.PageBytes
	regions, err := k.allocate(needs{m.Info.Layout, weightBytes, runner.WorkerBytes(m, setup) + canaryBytes + store.ExchangeBytes()})
	if err != nil {
		return nil, nil, err
	}
	p.enter("loading the weights")
	p.total.Store(weightBytes)
	if err := k.fill(loader, regions[weightsRegion], places, p); err != nil {
		return nil, nil, err
	}
	ready, files, err := k.export(regions, manifest{Places: places, Checksums: loader.Checksums()})
	if err == nil && first != nil {
		err = checkSuccessor(first, ready)
	}
	return ready, files, err
}

// fill loads the weights, and fails if a file was written to meanwhile.
func (k *keeper) fill(loader *weights.Loader, region ops.Region, places []weights.Place, p *progress) error {
	if err := loader.Load(k.ctx, k.store, region.Addr, places, p.done.Store); err != nil {
		return err
	}
	// At the first start, the front's stamps show that all ranks read the same files.
	// Later the content decides, so that a file which was only touched still serves.
	stamps := k.start.Setup.Shards
	if k.start.Predecessor != nil {
		stamps = nil
	}
	if err := loader.CheckUnwritten(stamps); err != nil {
		return err
	}
	if err := k.store.Seal(region); err != nil {
		return fmt.Errorf("make the weights read-only: %w", err)
	}
	return nil
}

func (k *keeper) allocate(n needs) (regions []ops.Region, err error) {
	if k.pages, err = n.countPages(k.start, k.store); err != nil {
		return nil, err
	}
	// The front never hears of the canary's pages, so no step or copy can name them.
	poolPages := k.pages.device + runner.CanaryPages(n.layout)
	sizes := []int64{weightsRegion: n.weightBytes, poolRegion: int64(poolPages) * n.layout.PageBytes}
	if exchange := k.store.ExchangeBytes(); exchange > 0 {
		sizes = append(sizes, exchange)
	}
	for i, size := range sizes {
		region, err := k.store.Allocate(size)
		if err != nil {
			return nil, fmt.Errorf("allocate %s for %s: %w; free the memory, or lower --gpu-memory-utilization or --kv-cache-memory-bytes",
				gibibytes(size), [...]string{"the weights", "KV", "the ranks' exchange"}[i], err)
		}
		regions = append(regions, region)
	}
	return regions, k.mapHost(regions[poolRegion].Addr, n.layout.PageBytes)
}

// mapHost maps the host tier. The front counts on the KV that an earlier keeper has
// left there, so a later one refuses any memory that could not be that keeper's.
func (k *keeper) mapHost(pool ops.Addr, pageBytes int64) error {
	k.host = newHostTier(k.store, k.pages.host, pageBytes, k.start.Setup.AllRanks(), func(r *messages.HostReady) { k.send(r) })
	if k.pages.host == 0 {
		return nil
	}
	if k.hostMemory == nil {
		return errors.New("the front sent no memory for the host tier; troupe and troupe-cuda must be of one version")
	}
	info, err := k.hostMemory.Stat()
	if err != nil {
		return err
	}
	if k.start.Predecessor != nil && info.Size() == 0 {
		return fmt.Errorf("the host tier's memory is not the one that the first keeper had; %w", errChanged)
	}
	k.host.keptPages, err = k.store.ReserveHost(k.hostMemory, pool, pageBytes, k.pages.host)
	return err
}

func (k *keeper) export(regions []ops.Region, m manifest) (*messages.KeeperReady, []*os.File, error) {
	if card := k.store.Health(); card != nil {
		m.Card = card.UUID
	}
	var files []*os.File
	for _, region := range regions {
		m.RegionBytes, files = append(m.RegionBytes, region.Bytes), append(files, region.File)
	}
	encoded, err := m.encode()
	ready := &messages.KeeperReady{
		DevicePages: k.pages.device, HostPages: k.pages.host, Files: len(files),
		Manifest: encoded, Fingerprint: fingerprint(k.start.Setup, m),
	}
	return ready, files, err
}

func (k *keeper) serve() error {
	k.spawn(func() error { return k.host.grow(k.ctx) })
	k.spawn(k.watchCard)
	for {
		switch frame := k.next().frame.(type) {
		case *messages.Copy:
			k.spawn(func() error { return k.copy(frame) })
		case *messages.Pin:
			k.host.pause(frame.Paused)
		case *messages.Ping:
			// A slow reading of the card must not hold up copies.
			k.spawn(func() error {
				k.send(&messages.Pong{Number: frame.Number, GPU: k.store.Health()})
				return nil
			})
		default:
			return k.unexpected(frame)
		}
	}
}

// spawn runs work beside the keeper's loop. An error ends the keeper.
func (k *keeper) spawn(work func() error) {
	k.background.Go(func() {
		if err := guarded(work); err != nil {
			k.stop(fatal(err))
		}
	})
}

// fatal drops DamageDevice from an error, since the front takes a keeper that
// reports it to go on.
func fatal(err error) error {
	if failureOf(err).Damage == messages.DamageDevice {
		return errors.New(err.Error())
	}
	return err
}

func (k *keeper) watchCard() error {
	for {
		select {
		case <-k.ctx.Done():
			return nil
		case fault := <-k.store.Faults():
			if fault == nil {
				return nil
			}
			if fault.Damage != messages.DamageDevice {
				return fault
			}
			k.send(failureOf(fault))
		}
	}
}

// copy reports a failed copy as such, unless it has cost the keeper its context.
func (k *keeper) copy(c *messages.Copy) error {
	began := time.Now()
	err := k.movePages(c)
	if _, lost := errors.AsType[*ops.Fault](err); lost {
		return err
	}
	done := &messages.CopyDone{ID: c.ID, Epoch: c.Epoch, Elapsed: time.Since(began)}
	if err != nil {
		done.Error = err.Error()
	}
	k.send(done)
	return nil
}

func (k *keeper) movePages(c *messages.Copy) error {
	if err := checkCopy(c, [messages.Tiers]int{messages.Device: k.pages.device, messages.Host: k.pages.host}); err != nil {
		return err
	}
	hostPages := c.Source
	if c.To == messages.Host {
		hostPages = c.Destination
	}
	if err := k.host.pinForCopy(hostPages); err != nil {
		return err
	}
	return k.store.Copy(c.To, c.Source, c.Destination)
}

// checkCopy refuses a page beyond the end of its tier.
func checkCopy(c *messages.Copy, ends [messages.Tiers]int) error {
	if c.To >= messages.Tiers || len(c.Source) != len(c.Destination) {
		return fmt.Errorf("a copy to tier %d cannot put %d pages in %d", c.To, len(c.Source), len(c.Destination))
	}
	from := messages.Tiers - 1 - c.To
	for i, source := range c.Source {
		if destination := c.Destination[i]; source < 0 || int(source) >= ends[from] || destination < 0 || int(destination) >= ends[c.To] {
			return fmt.Errorf("%s page %d or %s page %d does not exist", from, source, c.To, destination)
		}
	}
	return nil
}
