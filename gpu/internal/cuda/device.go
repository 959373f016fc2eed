//go:build cuda

package cuda

import (
	"errors"
	"math"
	"sync"

	"troupe/gpu/internal/cuda/attention"
	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/cuda/reduce"
	"troupe/gpu/internal/cuda/sampler"
	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/quant"
	"troupe/messages"
)

// device implements ops.Device and ops.Capturer on one stream.
type device struct {
	sampler.Sampler
	gpu     *driver.Device
	stream  *driver.Stream
	scratch scratch
	staging staging
	// blas waits for cuBLAS, which loads in the background: decoding a few
	// streams does not need it, so a new worker serves sooner.
	blas func() (*product.Library, error)
	// ranks is nil with one rank.
	ranks  reduce.Group
	graphs []*driver.Graph
	// multipliedSinceRoute says that our product kernel has been queued since the last Route.
	multipliedSinceRoute bool
	// releases undo allocations and mappings.
	releases []func() error
}

// scratch is the memory that the back end's own kernels work in.
type scratch struct {
	sampler, attention driver.Ptr
	blas               product.LibraryMemory
	// rounded holds a product's activations in fp8.
	rounded product.Scratch
}

// layScratch places the scratch from base on, and returns its size.
func layScratch(gpu *driver.Device, setup messages.Setup, base driver.Ptr) (s scratch, bytes int) {
	take := func(size int) driver.Ptr {
		start := base.Add(bytes)
		bytes += int(ops.Align(int64(size)))
		return start
	}
	s = scratch{sampler: take(sampler.ScratchBytes), attention: take(attention.ScratchBytes(gpu))}
	s.blas.Probe = take(product.ProbeBytes)
	if !quant.Used(setup) {
		return s, bytes
	}
	fp8 := ops.Matrix{DType: ops.FP8}
	if product.PrefersLibrary(gpu, fp8, math.MaxInt) {
		s.blas.Dequantized = take(product.DequantizedBytes)
	}
	if product.TakesFP8(gpu, fp8) {
		s.rounded = product.Scratch{Start: take(product.RoundedBytes), Bytes: product.RoundedBytes}
	}
	return s, bytes
}

func openDevice(gpu *driver.Device, setup messages.Setup) (*device, error) {
	stream, err := gpu.NewStream()
	if err != nil {
		return nil, err
	}
	d := &device{gpu: gpu, stream: stream}
	_, bytes := layScratch(gpu, setup, 0)
	base, err := d.Allocate(int64(bytes))
	if err != nil {
		return nil, err
	}
	if d.staging.memory, err = gpu.AllocHost(stagingBytes); err != nil {
		return nil, errors.Join(err, gpu.Free(driver.Ptr(base)))
	}
	d.scratch, _ = layScratch(gpu, setup, driver.Ptr(base))
	attention.Prepare(stream, d.scratch.attention)
	d.Sampler = sampler.Sampler{Stream: stream, Scratch: d.scratch.sampler}
	d.blas = sync.OnceValues(func() (*product.Library, error) { return product.OpenLibrary(stream, d.scratch.blas) })
	go d.blas() //nolint:errcheck // The first product that needs cuBLAS gets the error.
	return d, nil
}

func (d *device) Name() string { return d.gpu.String() }

func (d *device) Allocate(bytes int64) (ops.Addr, error) {
	address, err := d.gpu.Alloc(int(bytes))
	if err == nil {
		d.releases = append(d.releases, func() error { return d.gpu.Free(address) })
	}
	return ops.Addr(address), err
}

func (d *device) Map(region ops.Shared, readOnly bool) (ops.Addr, error) {
	access := driver.ReadWrite
	if readOnly {
		access = driver.ReadOnly
	}
	address, err := d.gpu.Map(region.File, int(region.Bytes), access)
	if err == nil {
		d.releases = append(d.releases, func() error { return d.gpu.Unmap(address, int(region.Bytes)) })
	}
	return ops.Addr(address), err
}

func (d *device) Capture(pass func()) (replay func(), err error) {
	graph, err := d.stream.Capture(pass)
	if err != nil {
		return nil, d.gpu.Explain(err)
	}
	d.graphs = append(d.graphs, graph)
	return func() { d.stream.Replay(graph) }, nil
}

// Profile serves benchmarks: see driver.Stream.Profile.
func (d *device) Profile() (stop func() (map[string]driver.Cost, error)) { return d.stream.Profile() }

func (d *device) Fault() {
	const unmapped = 16
	driver.Launch(d.stream, driver.Kernel{Module: "fault", Name: "fault", Grid: driver.Grid{X: 1}, Threads: 1}, &struct{ driver.Ptr }{unmapped})
}

func (d *device) Close() error {
	if d.stream.Err() != nil {
		// The context may be lost, or a peer gone. The process's exit frees everything, and sooner.
		return nil
	}
	err := d.stream.Wait()
	for _, graph := range d.graphs {
		err = errors.Join(err, graph.Close())
	}
	if d.ranks != nil {
		err = errors.Join(err, d.ranks.Close())
	}
	if blas, failed := d.blas(); failed == nil {
		err = errors.Join(err, blas.Close())
	}
	for _, release := range d.releases {
		err = errors.Join(err, release())
	}
	return errors.Join(err, d.gpu.FreeHost(d.staging.memory))
}
