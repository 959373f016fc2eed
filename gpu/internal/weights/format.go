package weights

import (
	"fmt"

	"troupe/gpu/internal/ops"
	"troupe/gpu/internal/quant"
)

// entry is a weight together with how the checkpoint has it.
type entry struct {
	weight
	// format is the one in which the weight is wanted. It has no rows.
	format ops.Matrix
	// storedQuantized says that the checkpoint has it in that format, or that a dummy one would.
	storedQuantized bool
	// layers has a reader for each piece of a weight that is stored quantized.
	layers []*quant.Layer
}

// resolve finds the format of w. Modules that cannot share one become a weight each.
func (l *Loader) resolve(w weight) ([]entry, error) {
	if len(w.pieces) == 0 {
		return []entry{{weight: w}}, nil
	}
	if w.kind == largestScale {
		var err error
		if w.pieces[0], err = l.withStoredShape(w.pieces[0]); err != nil {
			return nil, err
		}
	}
	singles := make([]entry, len(w.pieces))
	for i, piece := range w.pieces {
		single := w
		single.name = nameOf(piece)
		single.pieces = []Piece{piece}
		single.use = ops.ForLinear
		var err error
		if singles[i], err = l.resolvePiece(single, w.use); err != nil {
			return nil, err
		}
	}
	joined := entry{weight: w, format: singles[0].format, storedQuantized: singles[0].storedQuantized}
	for _, single := range singles {
		joined.layers = append(joined.layers, single.layers...)
		switch {
		case single.format == joined.format:
		case !single.format.Quantized() && !joined.format.Quantized():
			// Only float32 holds every mixture exactly.
			joined.format.DType = ops.F32
		case w.use == ops.ForExperts:
			return nil, fmt.Errorf("%s is %s and %s is %s, but a layer's experts must share a format; use another checkpoint of the model",
				w.pieces[0].Name, describe(joined.format), single.pieces[0].Name, describe(single.format))
		default:
			return singles, nil
		}
	}
	return []entry{joined}, nil
}

// withStoredShape returns all of the tensor that piece names.
func (l *Loader) withStoredShape(piece Piece) (Piece, error) {
	f, err := l.folder(piece.Dir)
	if err != nil {
		return piece, err
	}
	t, err := f.tensors.Tensor(piece.Name)
	whole := Whole(piece.Dir, piece.Name, t.Shape...)
	whole.Owner = piece.Owner
	if err == nil && len(t.Data) == 0 {
		err = fmt.Errorf("the tensor %s is empty; download the checkpoint again", piece.Name)
	}
	return whole, err
}

func describe(format ops.Matrix) string {
	if format.Groups.Cols == 0 {
		return format.FormatName()
	}
	return fmt.Sprintf("%s with %s scales", format.FormatName(), format.Groups.Scales)
}

// resolvePiece finds the format of a weight that has one piece.
func (l *Loader) resolvePiece(w weight, use ops.Use) (entry, error) {
	piece := w.pieces[0]
	e := entry{weight: w, format: ops.Matrix{Cols: piece.Cols.Count, DType: ops.BF16}}
	f, err := l.folder(piece.Dir)
	if err != nil {
		return e, err
	}
	module := piece.module(use)
	switch {
	case f.tensors == nil && f.quantization != nil && w.quantizable:
		format, quantized, err := f.quantization.Format(module, piece.Cols)
		if quantized {
			e.format = format
			e.storedQuantized = true
		}
		return e, err
	case f.tensors == nil:
	case w.kind == matrix && quant.Stored(f.tensors, module):
		return e, e.openQuantized(f, module)
	default:
		f.use(piece, piece.Name)
		if e.format.DType, err = f.tensors.Check(piece.Name, piece.Shape); err != nil {
			return e, err
		}
	}
	if w.quantizable && f.quantization == nil && l.setup.Quantization != "" {
		e.format, err = quant.Conversion(string(l.setup.Quantization), piece.Cols.Count)
	}
	return e, err
}

func (e *entry) openQuantized(f *folder, module quant.Module) error {
	piece := e.pieces[0]
	if f.quantization == nil {
		return fmt.Errorf("the weights in %s have %s quantized, but config.json has no quantization_config; they must come from one checkpoint",
			piece.Dir, module.Path())
	}
	layer, err := f.quantization.Open(f.tensors, module)
	if err != nil {
		return err
	}
	f.use(piece, layer.Tensors...)
	f.anyQuantized = true
	e.storedQuantized = true
	e.layers = []*quant.Layer{layer}
	e.format, err = layer.Format(piece.Cols)
	return err
}

// module returns the module that p is a block of. A piece of stacked experts lies within one of them.
func (p Piece) module(use ops.Use) quant.Module {
	whole := Whole(p.Dir, p.Name, p.Shape...)
	m := quant.Module{
		Weight: p.Name, Rows: whole.Rows.Count, Cols: whole.Cols.Count,
		Embedding: use == ops.ForTable && p.Name != HeadName, Biased: p.Biased,
	}
	if use == ops.ForExperts && len(p.Shape) == 3 {
		m.Stacked = p.Shape[0]
		m.Rows = p.Shape[1]
		m.Expert = p.Rows.First / m.Rows
	}
	return m
}
