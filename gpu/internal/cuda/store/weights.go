//go:build cuda

package store

// #include "weights.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"troupe/gpu/internal/cuda/driver"
	"troupe/gpu/internal/cuda/product"
	"troupe/gpu/internal/ops"
)

// A checkpoint's rows go through pinned buffers, used in turn: cores fill one
// from the page cache while the card reads the other.
const (
	stagingBytes   = 32 << 20
	stagingBuffers = 2
	// A core faults in and copies 2 to 3 GB/s, so it takes several to feed the bus.
	mostPackers = 16
	// leastRows is the fewest rows that are worth a core of their own.
	leastRows = 64
)

// Loader fills matrices.
type Loader struct {
	stream *driver.Stream
	// pinned is the staging buffers. It is nil, like the next two, until a matrix needs it.
	pinned []byte
	// raw is where rows wait for conversion.
	raw driver.Ptr
	// quantized is where rows that were quantized here wait to be packed.
	quantized driver.Ptr
}

// NewLoader returns a Loader with a stream of its own. FreeStaging must follow its use.
func NewLoader(device *driver.Device) (*Loader, error) {
	stream, err := device.NewStream()
	return &Loader{stream: stream}, err
}

// Plan implements ops.Store.
func (l *Loader) Plan(m ops.Matrix) (held ops.DType, bytes int64, err error) {
	if m.Cols%8 != 0 {
		return 0, 0, fmt.Errorf("a weight of %d x %d cannot run on CUDA, where widths are multiples of 8; "+
			"use --device cpu or another --tensor-parallel-size", m.Rows, m.Cols)
	}
	if !m.Quantized() {
		m.DType = ops.BF16
	}
	bytes, err = product.Bytes(l.stream.Device, m)
	return m.DType, bytes, err
}

// convert queues the filling of some rows of m, which is BF16 or FP8 without groups. a
// says where their values come from. There are at most turnRows(m) of them.
func (l *Loader) convert(m ops.Matrix, first, rows int, a C.ConvertArguments) {
	a.first_row = C.int32_t(first)
	a.cols = C.int32_t(m.Cols)
	kernel := driver.Kernel{Module: "weights", Grid: driver.Grid{X: rows}, Threads: 256}
	if m.DType == ops.BF16 {
		kernel.Name = "convert_to_bf16"
		a.elements = C.uint64_t(driver.Ptr(m.Addr).Add(first * m.RowBytes()))
		driver.Launch(l.stream, kernel, &a)
		return
	}
	staged := product.DeviceRows{Count: rows, Elements: l.quantized, RowScales: l.quantized.Add(rows * m.RowBytes())}
	kernel.Name = "convert_to_fp8"
	a.elements = C.uint64_t(staged.Elements)
	a.row_scales = C.uint64_t(staged.RowScales)
	driver.Launch(l.stream, kernel, &a)
	product.Pack(l.stream, m, first, staged)
}

// turnRows returns how many rows of m fit in a staging buffer as bfloat16. As FP8 they
// fit with their scales.
func turnRows(m ops.Matrix) int { return stagingBytes / (m.Cols * ops.BF16.Bytes()) }

// Randomize implements ops.Store.
func (l *Loader) Randomize(m ops.Matrix, seed uint64, bound float32) error {
	if m.Quantized() {
		if err := l.allocateStaging(); err != nil {
			return err
		}
	}
	for first := 0; first < m.Rows; first += turnRows(m) {
		l.convert(m, first, min(turnRows(m), m.Rows-first), C.ConvertArguments{seed: C.uint64_t(seed), bound: C.float(bound)})
	}
	return l.stream.Wait()
}

// Write implements ops.Store.
func (l *Loader) Write(dst ops.Addr, data []byte) error {
	l.stream.Upload(driver.Ptr(dst), data)
	return l.stream.Wait()
}

// Load implements ops.Store.
func (l *Loader) Load(m ops.Matrix, parts []ops.Source) error {
	if err := l.allocateStaging(); err != nil {
		return err
	}
	turn, loaded := 0, 0
	for _, part := range parts {
		rowBytes := part.Cols * part.DType.Bytes()
		for first := 0; first < part.Rows; turn++ {
			rows := min(stagingBytes/rowBytes, part.Rows-first)
			buffer := l.buffer(turn)[:rows*rowBytes]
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

func (l *Loader) send(m ops.Matrix, firstRow, rows int, buffer []byte, format ops.DType) {
	if format == m.DType {
		l.stream.Upload(driver.Ptr(m.Addr).Add(firstRow*m.Cols*format.Bytes()), buffer)
		return
	}
	l.stream.Upload(l.raw, buffer)
	l.convert(m, firstRow, rows, C.ConvertArguments{source: C.uint64_t(l.raw), source_format: C.int32_t(format)})
}

// LoadQuantized implements ops.Store.
func (l *Loader) LoadQuantized(m ops.Matrix, source ops.QuantizedSource) error {
	if err := l.allocateStaging(); err != nil {
		return err
	}
	// This allows for a zero in each group and a scale in each row, whatever the format.
	rowBytes := m.RowBytes() + m.RowGroups()*(ops.F32.Bytes()+1) + ops.F32.Bytes()
	mostRows := stagingBytes / rowBytes
	for turn := 0; turn*mostRows < m.Rows; turn++ {
		first, buffer := turn*mostRows, l.buffer(turn)
		inHost, onDevice := l.layRows(buffer, m, min(mostRows, m.Rows-first))
		inParallel(inHost.Rows, func(start, count int) { source(inHost.RowRange(start, count), first+start) })
		// The next turn fills the buffer that the last one sent.
		if err := l.stream.Wait(); err != nil {
			return err
		}
		l.stream.Upload(l.raw, buffer[:inHost.Rows*rowBytes])
		product.Pack(l.stream, m, first, onDevice)
	}
	return l.stream.Wait()
}

// layRows places some rows of m in a staging buffer, and at the same offsets in l.raw.
func (l *Loader) layRows(buffer []byte, m ops.Matrix, rows int) (inHost ops.QuantizedRows, onDevice product.DeviceRows) {
	used := 0
	take := func(bytes int, address *driver.Ptr) []byte {
		*address = l.raw.Add(used)
		used += bytes
		return buffer[used-bytes : used]
	}
	inHost.Matrix = m
	inHost.Rows = rows
	onDevice.Count = rows
	inHost.GroupScales = ops.SliceOf[float32](take(rows*m.RowGroups()*ops.F32.Bytes(), &onDevice.GroupScales))
	if m.HasRowScales() {
		inHost.RowScales = ops.SliceOf[float32](take(rows*ops.F32.Bytes(), &onDevice.RowScales))
	}
	inHost.Elements = take(rows*m.RowBytes(), &onDevice.Elements)
	if m.DType.Integer() {
		inHost.GroupZeros = take(rows*m.RowGroups(), &onDevice.GroupZeros)
	}
	return inHost, onDevice
}

// pack copies rows of source into buffer with no gaps.
func pack(buffer []byte, source ops.Source, first, rows int) {
	rowBytes := len(buffer) / rows
	inParallel(rows, func(start, count int) {
		for row := start; row < start+count; row++ {
			copy(buffer[row*rowBytes:], source.Row(first+row))
		}
	})
}

// inParallel divides rows among cores.
func inParallel(rows int, work func(start, count int)) {
	share := max(leastRows, driver.Blocks(rows, min(runtime.GOMAXPROCS(0), mostPackers)))
	var packers sync.WaitGroup
	for start := 0; start < rows; start += share {
		packers.Go(func() { work(start, min(share, rows-start)) })
	}
	packers.Wait()
}

// buffer returns the staging buffer of a turn.
func (l *Loader) buffer(turn int) []byte {
	return l.pinned[turn%stagingBuffers*stagingBytes:][:stagingBytes]
}

func (l *Loader) allocateStaging() (err error) {
	if l.pinned != nil {
		return nil
	}
	if l.raw, err = l.stream.Device.Alloc(2 * stagingBytes); err != nil {
		return err
	}
	l.quantized = l.raw.Add(stagingBytes)
	l.pinned, err = l.stream.Device.AllocHost(stagingBuffers * stagingBytes)
	return err
}

// FreeStaging frees the memory that loading took.
func (l *Loader) FreeStaging() error {
	if l.pinned == nil {
		return nil
	}
	defer func() { l.pinned = nil }()
	return errors.Join(l.stream.Device.FreeHost(l.pinned), l.stream.Device.Free(l.raw))
}
