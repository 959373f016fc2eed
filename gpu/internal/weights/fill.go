package weights

import (
	"context"
	"fmt"
	"hash/crc64"
	"math"
	"slices"
	"sync"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/quant"
)

// Load fills the region at base, and the values of scalars in places. It tells
// progress how many bytes are done, one call at a time. It does so within a matrix
// too, since a table of embeddings can take minutes to come from a slow disk.
func (l *Loader) Load(ctx context.Context, store ops.Store, base ops.Addr, places []Place, progress func(int64)) error {
	for i := range l.entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := l.load(store, &l.entries[i], base, &places[i], progress); err != nil {
			return fmt.Errorf("load the weights: %w", err)
		}
		progress(places[i].Offset + ops.Align(places[i].Bytes))
	}
	return nil
}

func (l *Loader) load(store ops.Store, e *entry, base ops.Addr, place *Place, progress func(int64)) error {
	if e.kind == matrix {
		var doneRows int64
		return l.loadMatrix(store, e, e.matrix(base, *place), func(rows int) {
			doneRows += int64(rows)
			progress(place.Offset + place.Bytes*doneRows/int64(place.Rows))
		})
	}
	values, err := l.values(&e.weight)
	if err != nil {
		return err
	}
	switch e.kind {
	case scalar:
		place.Value = values[0]
		return nil
	case largestScale:
		place.Value = slices.Max(values)
		if least := slices.Min(values); !(least > 0) || math.IsInf(float64(place.Value), 1) {
			return fmt.Errorf("the scale %s runs from %g to %g, but must be positive and finite; use --kv-cache-dtype auto or another checkpoint",
				e.pieces[0].Name, least, place.Value)
		}
		return nil
	}
	return store.Write(base+ops.Addr(place.Offset), ops.BytesOf(values))
}

// loadMatrix tells read of each run of rows that has come from the checkpoint.
func (l *Loader) loadMatrix(store ops.Store, e *entry, m ops.Matrix, read func(rows int)) error {
	switch {
	case l.setup.DummyWeights:
		return l.randomize(store, e, m)
	case e.storedQuantized:
		return l.loadQuantized(store, e, m, read)
	}
	parts := make([]ops.Source, len(e.pieces))
	for i, piece := range e.pieces {
		var err error
		if parts[i], err = l.source(piece); err != nil {
			return err
		}
	}
	// The sums are taken while the store waits for the bus.
	var summing sync.WaitGroup
	defer summing.Wait()
	summing.Go(func() {
		for i, piece := range e.pieces {
			l.record(piece, piece.Name, parts[i].DType, checksum(parts[i], read))
		}
	})
	if m.Groups.Cols == 0 {
		return store.Load(m, parts)
	}
	return store.LoadQuantized(m, e.joined(func(dst ops.QuantizedRows, piece, first int) { quant.Convert(dst, parts[piece], first) }))
}

func (l *Loader) randomize(store ops.Store, e *entry, m ops.Matrix) error {
	// Ranks that hold the same block must draw the same values.
	first := e.pieces[0]
	name := crc64.Checksum(fmt.Append(nil, first.Name, first.Rows, first.Cols), crc64.MakeTable(crc64.ISO))
	seed := ops.Random(l.setup.Seed, name)
	if e.needsQuantizedRows() {
		return store.LoadQuantized(m, ops.RandomQuantized(m, seed, UnitBound(first)))
	}
	return store.Randomize(m, seed, UnitBound(first))
}

// needsQuantizedRows reports whether the weight reaches the store through LoadQuantized.
func (e *entry) needsQuantizedRows() bool { return e.storedQuantized || e.format.Groups.Cols > 0 }

func (l *Loader) loadQuantized(store ops.Store, e *entry, m ops.Matrix, read func(rows int)) error {
	sums := make([][]uint32, len(e.pieces))
	firstRows := make([]int, len(e.pieces))
	for i, piece := range e.pieces {
		if err := e.layers[i].Verify(); err != nil {
			return err
		}
		sums[i] = make([]uint32, piece.Rows.Count)
		firstRows[i] = piece.Rows.First % piece.module(e.use).Rows
	}
	var reporting sync.Mutex
	err := store.LoadQuantized(m, e.joined(func(dst ops.QuantizedRows, piece, first int) {
		e.layers[piece].Read(dst, firstRows[piece]+first, e.pieces[piece].Cols.First)
		rowChecksums(sums[piece][first:], dst)
		reporting.Lock()
		defer reporting.Unlock()
		read(dst.Rows)
	}))
	for i, piece := range e.pieces {
		l.record(piece, e.layers[i].Tensors[0], m.DType, combine(sums[i]))
	}
	return err
}

// joined returns the source that has the rows of w's pieces one after another. fill
// gets a piece's index, and a row that counts from that piece's first.
func (w *weight) joined(fill func(dst ops.QuantizedRows, piece, first int)) ops.QuantizedSource {
	return func(dst ops.QuantizedRows, first int) {
		start := 0
		for i, piece := range w.pieces {
			low, high := max(first, start), min(first+dst.Rows, start+piece.Rows.Count)
			if low < high {
				fill(dst.RowRange(low-first, high-low), i, low-start)
			}
			start += piece.Rows.Count
		}
	}
}

// UnitBound returns the bound of uniform weights with which a product keeps its
// input's variance, so that no depth of layers overflows or dies away.
func UnitBound(piece Piece) float32 {
	return float32(math.Sqrt(3 / float64(piece.Shape[len(piece.Shape)-1])))
}

// values returns a vector or a scalar in host memory.
func (l *Loader) values(w *weight) ([]float32, error) {
	_, cols := w.shape()
	switch {
	case len(w.pieces) == 0:
		return w.values, nil
	case l.setup.DummyWeights && w.kind == scalar:
		return []float32{w.dummy}, nil
	case l.setup.DummyWeights:
		return slices.Repeat([]float32{w.factor}, cols), nil
	}
	piece := w.pieces[0]
	source, err := l.source(piece)
	if err != nil {
		return nil, err
	}
	l.record(piece, piece.Name, source.DType, checksum(source, func(int) {}))
	values := make([]float32, source.Rows*source.Cols)
	ops.Decode(values, source.Data, source.DType)
	for i := range values {
		values[i] *= w.factor
	}
	return values, nil
}

// source returns a piece of a plain tensor.
func (l *Loader) source(piece Piece) (ops.Source, error) {
	tensors := l.folders[piece.Dir].tensors
	dtype, err := tensors.Check(piece.Name, piece.Shape)
	if err != nil {
		return ops.Source{}, err
	}
	t, err := tensors.Tensor(piece.Name)
	if err != nil {
		return ops.Source{}, err
	}
	stride := Whole(piece.Dir, piece.Name, piece.Shape...).Cols.Count
	start := (piece.Rows.First*stride + piece.Cols.First) * dtype.Bytes()
	return ops.Source{Data: t.Data[start:], Rows: piece.Rows.Count, Cols: piece.Cols.Count, Stride: stride, DType: dtype}, nil
}
