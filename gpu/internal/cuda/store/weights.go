//go:build cuda

package store

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/ops"
)

// Weights is a matrix as kernels take it (rows.cuh): row-major bfloat16, or
// rows of fp8 in the order of product/formats.cuh, followed by a float32 scale
// for each row.
type Weights struct {
	Values, Scales driver.Ptr
	Rows, Cols     int32
}

// WeightsOf locates the parts of a planned matrix.
func WeightsOf(m ops.Matrix) Weights {
	w := Weights{Values: driver.Ptr(m.Addr), Rows: int32(m.Rows), Cols: int32(m.Cols)}
	if m.DType == ops.FP8 {
		w.Scales = w.Values.Add(int(ops.Align(int64(m.Rows * m.Cols))))
	}
	return w
}

// A checkpoint's rows go through pinned buffers, used in turn: cores fill one
// from the page cache while the card reads the other.
const (
	stagingBytes   = 32 << 20
	stagingBuffers = 2
	// A core faults in and copies 2 to 3 GB/s, so it takes several to feed the bus.
	mostPackers = 16
)

// loader fills matrices.
type loader struct {
	stream *driver.Stream
	pinned []byte     // nil until a Load needs it
	raw    driver.Ptr // where rows wait for conversion
}

func newLoader(device *driver.Device) (*loader, error) {
	stream, err := device.NewStream()
	return &loader{stream: stream}, err
}

// Plan implements ops.Store.
func (l *loader) Plan(m ops.Matrix) (held ops.DType, bytes int64, err error) {
	if m.Cols%8 != 0 {
		return 0, 0, fmt.Errorf("a weight of %d x %d cannot run on CUDA, where widths are multiples of 8; "+
			"use --device cpu or another --tensor-parallel-size", m.Rows, m.Cols)
	}
	if m.Groups.Cols > 0 {
		return 0, 0, fmt.Errorf("the CUDA back end lacks weights in %s; use --device cpu", m.FormatName())
	}
	elements := int64(m.Rows * m.Cols)
	// Products read sixteen bytes at a time, so the odd fp8 matrix stays bfloat16.
	if m.DType == ops.FP8 && m.Cols%16 == 0 {
		return ops.FP8, ops.Align(elements) + 4*int64(m.Rows), nil
	}
	return ops.BF16, 2 * elements, nil
}

type fillArgs struct {
	matrix           Weights
	source           driver.Ptr
	seed             uint64
	firstRow, format int32
	bound            float32
}

func (l *loader) fill(rows int, a fillArgs) {
	driver.Launch(l.stream, driver.Kernel{Module: "weights", Name: "fill_weights", Grid: driver.Grid{X: rows}, Threads: 256}, &a)
}

// Randomize implements ops.Store.
func (l *loader) Randomize(m ops.Matrix, seed uint64, bound float32) error {
	l.fill(m.Rows, fillArgs{matrix: WeightsOf(m), seed: seed, bound: bound})
	return l.stream.Wait()
}

// LoadQuantized implements ops.Store.
func (l *loader) LoadQuantized(m ops.Matrix, _ ops.QuantizedSource) error {
	return fmt.Errorf("the CUDA back end cannot load weights that are stored as %s; use --device cpu", m.FormatName())
}

// Write implements ops.Store.
func (l *loader) Write(dst ops.Addr, data []byte) error {
	l.stream.Upload(driver.Ptr(dst), data)
	return l.stream.Wait()
}

// Load implements ops.Store.
func (l *loader) Load(m ops.Matrix, parts []ops.Source) error {
	if err := l.allocateStaging(); err != nil {
		return err
	}
	turn, loaded := 0, 0
	for _, part := range parts {
		rowBytes := part.Cols * part.DType.Bytes()
		for first := 0; first < part.Rows; turn++ {
			rows := min(stagingBytes/rowBytes, part.Rows-first)
			buffer := l.pinned[turn%stagingBuffers*stagingBytes:][:rows*rowBytes]
			pack(buffer, part, first, rows)
			// The next turn fills the buffer that the last one sent.
			if err := l.stream.Wait(); err != nil {
				return err
			}
			l.send(m, loaded, rows, buffer, part.DType)
			first, loaded = first+rows, loaded+rows
		}
	}
	return l.stream.Wait()
}

func (l *loader) send(m ops.Matrix, firstRow, rows int, buffer []byte, format ops.DType) {
	if format == m.DType {
		l.stream.Upload(driver.Ptr(m.Addr).Add(firstRow*m.Cols*format.Bytes()), buffer)
		return
	}
	l.stream.Upload(l.raw, buffer)
	l.fill(rows, fillArgs{matrix: WeightsOf(m), source: l.raw, firstRow: int32(firstRow), format: int32(format)})
}

// pack copies rows of source into buffer with no gaps.
func pack(buffer []byte, source ops.Source, first, rows int) {
	rowBytes := len(buffer) / rows
	share := driver.Blocks(rows, min(runtime.GOMAXPROCS(0), mostPackers))
	var packers sync.WaitGroup
	for start := 0; start < rows; start += share {
		packers.Go(func() {
			for row := start; row < min(start+share, rows); row++ {
				copy(buffer[row*rowBytes:], source.Row(first+row))
			}
		})
	}
	packers.Wait()
}

func (l *loader) allocateStaging() (err error) {
	if l.pinned != nil {
		return nil
	}
	if l.raw, err = l.stream.Device.Alloc(stagingBytes); err != nil {
		return err
	}
	l.pinned, err = l.stream.Device.AllocHost(stagingBuffers * stagingBytes)
	return err
}

func (l *loader) freeStaging() error {
	if l.pinned == nil {
		return nil
	}
	defer func() { l.pinned = nil }()
	return errors.Join(l.stream.Device.FreeHost(l.pinned), l.stream.Device.Free(l.raw))
}
