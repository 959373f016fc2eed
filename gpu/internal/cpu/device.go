package cpu

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"troupe/gpu/internal/cpu/internal/pool"
	"troupe/gpu/internal/cpu/internal/vector"
	"troupe/gpu/internal/ops"
	"troupe/messages"
)

// device is a worker's view of the CPU. Every op is done when it returns.
type device struct {
	threads *pool.Pool
	// scratch has an entry for each thread.
	scratch []scratch
	memory  mappings
	failure error

	angles angleCache
	tiles  []queryTile
	// patches holds the keys and values of one image.
	patches mappings
	meeting *meeting
}

// scratch is one thread's reusable buffers.
type scratch struct {
	floats    []float32
	bytes     []byte
	expanded  []float32
	attention attention
	sampler   sampler
}

func newDevice(threads *pool.Pool) *device {
	return &device{threads: threads, scratch: make([]scratch, threads.Threads())}
}

func (d *device) Name() string {
	return fmt.Sprintf("CPU (%s, threads: %d)", vector.Name(), d.threads.Threads())
}

// Loops implements ops.LoopCounter.
func (d *device) Loops() uint64 { return d.threads.Loops() }

func (d *device) Allocate(bytes int64) (ops.Addr, error) {
	data, err := d.memory.private(bytes)
	return addrOf(data), err
}

func (d *device) Map(region ops.Shared, readOnly bool) (ops.Addr, error) {
	protection, flags := readWrite, 0
	if readOnly {
		// The first step reads all the weights: spare it a fault on every page.
		protection, flags = unix.PROT_READ, unix.MAP_POPULATE
	}
	data, err := d.memory.shared(region.File, region.Bytes, protection, flags)
	return addrOf(data), err
}

func (*device) Upload(dst ops.Addr, data []byte) { copy(at[byte](dst, len(data)), data) }

func (d *device) Download(dst []byte, src ops.Addr) error {
	copy(dst, at[byte](src, len(dst)))
	return d.failure
}

func (d *device) QueueDownload(dst []byte, src ops.Addr) (wait func() error) {
	err := d.Download(dst, src)
	return func() error { return err }
}

func (d *device) Fault() {
	d.fail(&ops.Fault{Cause: "a kernel failed", Damage: messages.DamageDevice})
}

func (d *device) fail(err error) {
	if d.failure == nil {
		d.failure = err
	}
}

func (d *device) Close() error {
	if d.meeting != nil {
		d.meeting.leave()
		d.meeting = nil
	}
	d.threads.Close()
	return errors.Join(d.memory.release(), d.patches.release())
}

// eachRow runs body for each row of t, whose width stands for the work in one.
func (d *device) eachRow(t ops.Tensor, body func(s *scratch, r int)) {
	d.each(t.Rows, time.Duration(1+t.Cols/4), body)
}

// each runs body for items 0 to count-1, on any threads. cost is a rough time
// for one item.
func (d *device) each(count int, cost time.Duration, body func(s *scratch, i int)) {
	d.threads.For(count, cost, func(thread, first, end int) {
		for i := first; i < end; i++ {
			body(&d.scratch[thread], i)
		}
	})
}

// productCost guesses the time to multiply rows by a number of weights. Reading
// a weight from memory costs about as much as using it for four rows.
func productCost(rows, weights int) time.Duration {
	const multiplyAddsPerNanosecond = 48
	return time.Duration((rows + 4) * weights / multiplyAddsPerNanosecond)
}
