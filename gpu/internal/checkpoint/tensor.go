package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"troupe/gpu/internal/ops"
)

// Tensor is one tensor of a checkpoint, of any type.
type Tensor struct {
	// DType is its type, as safetensors names it.
	DType string
	Shape []int
	// Data is mapped, so only the parts that are touched are read. It lasts until Close.
	Data []byte
}

// Names returns the names of all tensors, sorted.
func (c *Checkpoint) Names() []string { return slices.Sorted(maps.Keys(c.tensors)) }

// Has reports whether there is a tensor of that name.
func (c *Checkpoint) Has(name string) bool {
	_, found := c.tensors[name]
	return found
}

// IsFloat reports whether a tensor is there, in one of the formats of a plain weight.
func (c *Checkpoint) IsFloat(name string) bool {
	_, known := floatFormats[c.tensors[name].DType]
	return known
}

// Path returns where the shard that has a tensor was found.
func (c *Checkpoint) Path(name string) string { return c.tensors[name].shard.file.Name() }

func (c *Checkpoint) missing(name string) error {
	return fmt.Errorf("the weights in %s lack the tensor %s; they must be the ones that config.json describes", c.dir, name)
}

// Check returns a plain tensor's format, if it is there with the given shape.
func (c *Checkpoint) Check(name string, shape []int) (ops.DType, error) {
	t, found := c.tensors[name]
	if !found {
		return 0, c.missing(name)
	}
	dtype, known := floatFormats[t.DType]
	if !known {
		return 0, fmt.Errorf("the tensor %s in %s is %q; use a checkpoint that has it in bfloat16, float16 or float32", name, c.Path(name), t.DType)
	}
	if !slices.Equal(t.Shape, shape) {
		return 0, fmt.Errorf("the tensor %s in %s has the shape %v, but config.json implies %v; they must come from one model",
			name, c.Path(name), t.Shape, shape)
	}
	return dtype, nil
}

// Tensor returns a tensor, whatever its type and shape.
func (c *Checkpoint) Tensor(name string) (Tensor, error) {
	t, found := c.tensors[name]
	if !found {
		return Tensor{}, c.missing(name)
	}
	if t.shard.mapping == nil {
		if err := t.shard.load(); err != nil {
			return Tensor{}, fmt.Errorf("map %s: %w", c.Path(name), err)
		}
	}
	return Tensor{DType: t.DType, Shape: t.Shape, Data: t.shard.mapping[t.shard.start:][t.Offsets[0]:t.Offsets[1]]}, nil
}

// Equal reports whether two plain tensors have the same shape and values. It reads
// them up to their first difference, and not through a map, where a file that shrinks
// would end the process.
func (c *Checkpoint) Equal(first, second string) (bool, error) {
	a, b := c.tensors[first], c.tensors[second]
	if !c.IsFloat(first) || !c.IsFloat(second) || !slices.Equal(a.Shape, b.Shape) {
		return false, nil
	}
	const runValues = 1 << 18
	total := (a.Offsets[1] - a.Offsets[0]) / int64(floatFormats[a.DType].Bytes())
	var readers [2]valueReader
	for start := int64(0); start < total; start += runValues {
		count := int(min(runValues, total-start))
		aBytes, aErr := readers[0].read(a, start, count, a.DType != b.DType)
		bBytes, bErr := readers[1].read(b, start, count, a.DType != b.DType)
		if err := errors.Join(aErr, bErr); err != nil || !bytes.Equal(aBytes, bBytes) {
			return false, err
		}
	}
	return true, nil
}

// valueReader has the buffers for runs of a plain tensor.
type valueReader struct {
	stored []byte
	values []float32
}

// read returns the bytes of count values from start, as stored or widened to float32.
func (r *valueReader) read(t tensor, start int64, count int, widen bool) ([]byte, error) {
	dtype := floatFormats[t.DType]
	r.stored = slices.Grow(r.stored[:0], count*dtype.Bytes())[:count*dtype.Bytes()]
	_, err := t.shard.file.ReadAt(r.stored, t.shard.start+t.Offsets[0]+start*int64(dtype.Bytes()))
	if !widen {
		return r.stored, err
	}
	r.values = slices.Grow(r.values[:0], count)[:count]
	ops.Decode(r.values, r.stored, dtype)
	return ops.BytesOf(r.values), err
}
