// Package weights stands between a model, which says what it needs of a
// checkpoint, and a keeper, which puts that in memory.
//
// A model is built twice from the same config. In the keeper, its Set only
// lists the weights, which are then placed and loaded. In the worker, a Set made
// from those places finds each weight by its name, and answers with its address.
package weights

import (
	"path"
	"slices"
	"strings"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/quant"
)

// Span is a range of rows or columns.
type Span = quant.Span

// HeadName is the name of the output head's weight, where a checkpoint stores one.
const HeadName = "lm_head.weight"

// Piece is a block of one tensor, seen as rows of its last dimension.
type Piece struct {
	// Dir is the checkpoint's folder, and Shape that of the whole tensor.
	Dir, Name  string
	Shape      []int
	Rows, Cols Span
	// Owner tells apart the checkpoints of one Set, whose tensors may share names.
	// Unlike Dir, it is the same on every machine.
	Owner string
	// Biased marks the weight of a module whose bias the model asks for too.
	Biased bool
}

// Whole returns all of a tensor.
func Whole(dir, name string, shape ...int) Piece {
	rows, cols := 1, 1
	for _, size := range shape {
		rows, cols = rows*cols, size
	}
	return Piece{Dir: dir, Name: name, Shape: shape, Rows: Span{Count: rows}, Cols: Span{Count: cols}}
}

// WithRows narrows p to some rows.
func (p Piece) WithRows(rows Span) Piece {
	p.Rows = rows
	return p
}

// WithCols narrows p to some columns.
func (p Piece) WithCols(cols Span) Piece {
	p.Cols = cols
	return p
}

type kind uint8

const (
	matrix kind = iota
	vector
	scalar
	// largestScale is a scalar that stands for a tensor of any shape.
	largestScale
)

type weight struct {
	// name is unique in a Set.
	name   string
	kind   kind
	pieces []Piece
	// use is that of a matrix.
	use ops.Use
	// quantizable marks the matrices that --quantization converts, and that dummy weights
	// have in the config's format. A checkpoint may have any matrix quantized.
	quantizable bool
	// A vector with no piece is computed: values.
	values []float32
	// factor multiplies a vector as it loads.
	factor float32
	// dummy stands in for a scalar when there is no checkpoint.
	dummy float32
}

// nameOf returns the name of the weight that is made of pieces, such as
// "drafter/mlp.gate_proj.weight+mlp.up_proj.weight".
func nameOf(pieces ...Piece) string {
	var names []string
	for _, piece := range pieces {
		names = append(names, piece.Name)
	}
	names = slices.Compact(names)
	// A layer's experts may be hundreds of tensors.
	if last := len(names) - 1; last > 2 {
		names = []string{names[0], "...", names[last]}
	}
	return path.Join(pieces[0].Owner, strings.Join(names, "+"))
}

func (w *weight) shape() (rows, cols int) {
	if len(w.pieces) == 0 {
		return 1, len(w.values)
	}
	if w.kind == largestScale {
		return 1, 1
	}
	for _, piece := range w.pieces {
		rows += piece.Rows.Count
	}
	return rows, w.pieces[0].Cols.Count
}

// Place says where the keeper put one weight.
type Place struct {
	// Name is what a worker finds it by.
	Name string
	// Rows and Cols are its shape, which must be the one that the worker expects.
	Rows, Cols    int
	Offset, Bytes int64
	// DType and Groups are a matrix's format.
	DType  ops.DType
	Groups ops.Groups
	// Value is a scalar, which takes no device memory.
	Value float32
}

// Set collects a model's weights. The zero Set only lists them.
type Set struct {
	// weights has those that were asked for, in order.
	weights []weight
	// base is the address of the keeper's region.
	base ops.Addr
	// places has the keeper's weights by name.
	places map[string]Place
	// spared has, by folder, the prefixes that were given to [Set.Spare].
	spared map[string][]string
}

// Bound returns a Set for weights that were loaded at base.
func Bound(base ops.Addr, places []Place) *Set {
	s := &Set{base: base, places: map[string]Place{}}
	for _, place := range places {
		s.places[place.Name] = place
	}
	return s
}

// add returns the zero Place for a weight that the keeper lacks.
func (s *Set) add(w weight) Place {
	s.weights = append(s.weights, w)
	return s.places[w.name]
}

// Complete reports whether a Bound set was asked for just the names that were
// placed, each in its own shape. Otherwise its addresses must not be used.
func (s *Set) Complete() bool {
	asked := map[string]bool{}
	for _, w := range s.weights {
		place, placed := s.places[w.name]
		if rows, cols := w.shape(); !placed || rows != place.Rows || cols != place.Cols {
			return false
		}
		asked[w.name] = true
	}
	return len(asked) == len(s.places)
}

// Matrix returns the rows of pieces, one after another.
// Their formats must agree. quantizable marks a matrix of the text model's layers.
func (s *Set) Matrix(use ops.Use, quantizable bool, pieces ...Piece) ops.Matrix {
	w := weight{name: nameOf(pieces...), kind: matrix, pieces: pieces, use: use, quantizable: quantizable}
	return w.matrix(s.base, s.add(w))
}

// Linear is [Set.Matrix] for pieces that are a module each. If the keeper found them in
// different formats, it returns a matrix for each.
func (s *Set) Linear(use ops.Use, quantizable bool, pieces ...Piece) []ops.Matrix {
	if _, apart := s.places[nameOf(pieces[0])]; !apart || len(pieces) == 1 {
		return []ops.Matrix{s.Matrix(use, quantizable, pieces...)}
	}
	matrices := make([]ops.Matrix, len(pieces))
	for i, piece := range pieces {
		matrices[i] = s.Matrix(ops.ForLinear, quantizable, piece)
	}
	return matrices
}

// Spare says that the model leaves out, on purpose, the tensors whose names begin with
// that of prefix. The loader reports any other tensor that nothing reads.
func (s *Set) Spare(prefix Piece) {
	if s.spared == nil {
		s.spared = map[string][]string{}
	}
	s.spared[prefix.Dir] = append(s.spared[prefix.Dir], prefix.Name)
}

func (w *weight) matrix(base ops.Addr, place Place) ops.Matrix {
	rows, cols := w.shape()
	return ops.Matrix{Addr: base + ops.Addr(place.Offset), Rows: rows, Cols: cols, DType: place.DType, Groups: place.Groups, Use: w.use}
}

// Vector returns a one-dimensional tensor times factor, in float32.
func (s *Set) Vector(piece Piece, factor float32) ops.Tensor {
	return s.vector(weight{name: nameOf(piece), kind: vector, pieces: []Piece{piece}, factor: factor})
}

// Computed returns a vector that comes from the config, not the checkpoint. The
// piece gives it only a name.
func (s *Set) Computed(piece Piece, values []float32) ops.Tensor {
	return s.vector(weight{name: nameOf(piece), kind: vector, values: values})
}

func (s *Set) vector(w weight) ops.Tensor {
	rows, cols := w.shape()
	return ops.Dense(s.base+ops.Addr(s.add(w).Offset), rows, cols, ops.F32)
}

// Scalar returns a tensor's only element, or dummy with dummy weights.
func (s *Set) Scalar(piece Piece, dummy float32) float32 {
	return s.add(weight{name: nameOf(piece), kind: scalar, pieces: []Piece{piece}, factor: 1, dummy: dummy}).Value
}

// LargestScale returns the largest element of a tensor of any shape, which the checkpoint
// must have. The loader refuses it unless all are positive and finite.
func (s *Set) LargestScale(piece Piece) float32 {
	return s.add(weight{name: nameOf(piece), kind: largestScale, pieces: []Piece{piece}, factor: 1}).Value
}

// Tensors returns, whole and once each, the tensors that the set reads from dir.
func (s *Set) Tensors(dir string) []Piece {
	var tensors []Piece
	seen := map[string]bool{}
	for _, w := range s.weights {
		for _, piece := range w.pieces {
			if piece.Dir == dir && !seen[piece.Name] {
				seen[piece.Name] = true
				tensors = append(tensors, Whole(dir, piece.Name, piece.Shape...))
			}
		}
	}
	return tensors
}

// Matrices returns every matrix that was asked for, in order.
func (s *Set) Matrices() []ops.Matrix {
	var matrices []ops.Matrix
	for _, w := range s.weights {
		if w.kind == matrix {
			matrices = append(matrices, w.matrix(s.base, s.places[w.name]))
		}
	}
	return matrices
}
