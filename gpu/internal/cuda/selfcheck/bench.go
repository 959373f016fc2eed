package selfcheck

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"

	"troupe/gpu/internal/ops"
	"troupe/messages"
)

const (
	scratchBytes = 512 << 20
	weightBytes  = 512 << 20
)

// bench is one back end, as keeper and worker at once. A case draws the same
// numbers on any bench, and all of them are exact in bfloat16.
type bench struct {
	ops.Device
	store   ops.Store
	compute ops.DType
	scratch *ops.Arena
	// weights has the keeper's addresses, which lie mapped away from the worker's.
	weights *ops.Arena
	mapped  ops.Addr
	// tested is the bench for which this one is the reference, or nil.
	tested *bench

	random  *rand.Rand
	outputs []output
	// inFP8 says that the tested side rounds to fp8 what it multiplies by the case's latest matrix.
	inFP8 bool
	err   error
}

func openBench(side Side, deviceID int) (*bench, error) {
	setup := messages.Setup{
		Compute: side.Compute, KV: side.Compute, Quantization: messages.FP8, DeviceIDs: []int{deviceID}, MemoryShare: 1,
		MaxStepTokens: 4096, MaxStepRows: 64, MaxContextTokens: 1 << 18, DraftTokens: ops.MaxShortRows - 1,
	}
	store, err := side.Backend.OpenStore(setup, 0)
	if err != nil {
		return nil, err
	}
	device, err := side.Backend.OpenDevice(setup, 0, ops.Peers{})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	b := &bench{Device: device, store: store, compute: ops.DTypeOf(side.Compute)}
	if err := b.allocate(); err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

func (b *bench) allocate() error {
	scratch, err := b.Allocate(scratchBytes)
	if err != nil {
		return err
	}
	region, err := b.store.Allocate(weightBytes)
	if err != nil {
		return err
	}
	mapped, err := b.Map(region.Shared, true)
	b.scratch, b.weights, b.mapped = ops.NewArena(scratch, scratchBytes), ops.NewArena(region.Addr, weightBytes), mapped-region.Addr
	return err
}

func (b *bench) close() error { return errors.Join(b.Close(), b.store.Close()) }

func (b *bench) run(c Case) ([]output, error) {
	b.scratch.Release(0)
	b.weights.Release(0)
	b.random, b.outputs, b.err = rand.New(rand.NewPCG(1, 2)), nil, nil
	c.run(b)
	return b.outputs, b.err
}

func (b *bench) check(err error) {
	if b.err == nil {
		b.err = err
	}
}

// normal draws count numbers with the given mean and deviation.
func (b *bench) normal(count int, mean, deviation float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = ops.FromBF16(ops.ToBF16(float32(mean + deviation*b.random.NormFloat64())))
	}
	return values
}

func encode(values []float32, dtype ops.DType) []byte {
	data := make([]byte, len(values)*dtype.Bytes())
	ops.Encode(data, values, dtype)
	return data
}

// holding returns a tensor of the given bytes.
func (b *bench) holding(data []byte, cols int, dtype ops.DType) ops.Tensor {
	t := b.scratch.New(len(data)/dtype.Bytes()/cols, cols, dtype)
	b.Upload(t.Addr, data)
	b.check(b.Download(nil, 0))
	return t
}

func (b *bench) activations(rows, cols int) ops.Tensor {
	return b.holding(encode(b.normal(rows*cols, 0, 1), b.compute), cols, b.compute)
}

func (b *bench) floats(values []float32, cols int) ops.Tensor {
	return b.holding(ops.BytesOf(values), cols, ops.F32)
}

func (b *bench) gain(cols int, mean float64) ops.Tensor {
	return b.floats(b.normal(cols, mean, mean/4), cols)
}

func (b *bench) list(values ...int32) ops.Tensor { return b.holding(ops.BytesOf(values), 1, ops.I32) }

// poisoned returns a tensor of NaN, so that an element left unwritten shows.
func (b *bench) poisoned(rows, cols int, dtype ops.DType) ops.Tensor {
	return b.holding(bytes.Repeat([]byte{0xff}, rows*cols*dtype.Bytes()), cols, dtype)
}

// plan gives m its format and its address in the keeper.
func (b *bench) plan(m ops.Matrix) ops.Matrix {
	b.inFP8 = b.takesFP8(m)
	held, size, err := b.store.Plan(m)
	b.check(err)
	m.DType, m.Addr = held, b.weights.New(1, int(size), ops.FP8).Addr
	return m
}

// matrix loads random weights from two sources of the given format, for a back
// end to hold as dtype.
func (b *bench) matrix(rows, cols int, use ops.Use, format, dtype ops.DType, deviation float64) ops.Matrix {
	m := b.plan(ops.Matrix{Rows: rows, Cols: cols, DType: dtype, Use: use})
	// Rows that overlap in the source are as good as any, and far quicker to draw.
	const stride = 131
	source := func(rows int) ops.Source {
		data := encode(b.normal(rows*stride+cols, 0, deviation), format)
		return ops.Source{Data: data, Rows: rows, Cols: cols, Stride: stride, DType: format}
	}
	b.check(b.store.Load(m, []ops.Source{source(rows / 2), source(rows - rows/2)}))
	m.Addr += b.mapped
	return m
}

// read returns the bytes of a dense tensor.
func (b *bench) read(t ops.Tensor) []byte {
	data := make([]byte, t.Bytes())
	b.check(b.Download(data, t.Addr))
	return data
}

// expect has a tensor compared with the other side's, row by row.
func (b *bench) expect(name string, t ops.Tensor, tolerance float64) {
	data := b.read(ops.Dense(t.Addr, 1, (t.Rows-1)*t.Stride+t.Cols, t.DType))
	values := make([]float32, t.Rows*t.Cols)
	for row := range t.Rows {
		to, from := values[row*t.Cols:][:t.Cols], data[row*t.Stride*t.DType.Bytes():]
		if t.DType != ops.I32 {
			ops.Decode(to, from, t.DType)
			continue
		}
		for col := range to {
			to[col] = float32(ops.SliceOf[int32](from)[col])
		}
	}
	b.expectValues(name, values, t.Cols, tolerance)
}

func (b *bench) expectValues(name string, values []float32, cols int, tolerance float64) {
	b.outputs = append(b.outputs, output{name, cols, slices.Clone(values), tolerance})
}
