package quant

import (
	"fmt"
	"slices"
	"strings"

	"troupe/gpu/internal/checkpoint"
)

// Module is one linear layer or table of a model.
type Module struct {
	// Weight is the name that its tensor has when it is not quantized.
	Weight string
	// Rows and Cols are the shape of that weight.
	Rows, Cols int
	// Stacked is the number of experts whose weights lie along an extra first axis of
	// each tensor, and Expert is the one that is meant. Both are zero in other modules.
	Stacked, Expert int
	// Embedding says that it is a table of inputs, and no linear layer.
	Embedding bool
	// Biased says that the model reads the module's bias itself.
	Biased bool
}

// Path returns the name by which configs know the module.
func (m Module) Path() string { return strings.TrimSuffix(m.Weight, ".weight") }

// Span is a range of rows or columns.
type Span struct{ First, Count int }

// The types of tensors, as safetensors names them.
var (
	wordTypes  = []string{"I32", "U32"}
	fp8Types   = []string{"F8_E4M3"}
	floatTypes = []string{"BF16", "F16", "F32"}
	// A scale of one byte is a power of two.
	blockScaleTypes = []string{"BF16", "F16", "F32", "F8_E8M0", "U8"}
)

// finder takes one module's tensors from a checkpoint. Its first failure sticks, and
// it then returns empty tensors.
type finder struct {
	Module
	// weights has the tensors.
	weights *checkpoint.Checkpoint
	// found has the names of the tensors that were taken.
	found []string
	// err is the first failure.
	err error
}

func (f *finder) has(name string) bool { return f.weights.Has(name) }

// get returns a tensor that has one of the types, and the shape but for axes of one
// element. Of stacked experts it returns the module's own part.
func (f *finder) get(name string, types []string, shape ...int) checkpoint.Tensor {
	if f.err != nil {
		return checkpoint.Tensor{}
	}
	t, err := f.weights.Tensor(name)
	if f.Stacked > 0 {
		shape = append([]int{f.Stacked}, shape...)
	}
	switch {
	case err != nil:
		f.err = err
	case !slices.Contains(types, t.DType) || !slices.Equal(squeezed(t.Shape), squeezed(shape)):
		f.err = fmt.Errorf("the tensor %s in %s is %s %v, but the config implies %s %v; they must come from one checkpoint",
			name, f.weights.Path(name), t.DType, t.Shape, strings.Join(types, " or "), shape)
	}
	if f.err != nil {
		return checkpoint.Tensor{}
	}
	if f.Stacked > 0 {
		each := len(t.Data) / f.Stacked
		t.Data = t.Data[f.Expert*each:][:each]
	}
	f.found = append(f.found, name)
	return t
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(size int) bool { return size == 1 })
}

// expectZeros allows an optional tensor only if every byte of it is zero. Some writers
// store such biases and zero points for modules that have none.
func (f *finder) expectZeros(l *Layer, name string) {
	if f.err != nil || !f.has(name) {
		return
	}
	var t checkpoint.Tensor
	t, f.err = f.weights.Tensor(name)
	f.found = append(f.found, name)
	l.checks = append(l.checks, func() error {
		if slices.ContainsFunc(t.Data, func(b byte) bool { return b != 0 }) {
			return fmt.Errorf("the tensor %s is not zero, but the config gives the module no such tensor; they must come from one checkpoint", name)
		}
		return nil
	})
}
