//go:build cuda

package product

// #include "product.h"
import "C"

import "troupe/gpu/internal/cuda/driver"

// operand is rows in global memory that Hopper's copy engine reads (copy.cuh).
type operand struct {
	base driver.Ptr
	// The operand is some matrices of equal size, one after another.
	matrices, rows        int
	rowBytes, strideBytes int
	// A slot takes stepBytes of tileRows rows in each of tileMatrices matrices.
	stepBytes, tileRows, tileMatrices int
}

// setMaps gives a the tensor maps of the product's operands.
func (p Product) setMaps(s *driver.Stream, a *C.ProductArguments, plan plan) {
	w, depth := p.Weights, plan.kernel.depth
	weightPart := func(base driver.Ptr, rowBytes, stepBytes int) operand {
		return operand{
			base: base, matrices: w.Rows / p.Out.Cols, rows: p.Out.Cols, rowBytes: rowBytes, strideBytes: rowBytes,
			stepBytes: stepBytes, tileRows: plan.tileOutputs, tileMatrices: p.halves(),
		}
	}
	x := operand{
		base: driver.Ptr(p.X.Addr), matrices: 1, rows: p.X.Rows,
		rowBytes: p.X.Cols * p.X.DType.Bytes(), strideBytes: p.xStrideBytes(),
		stepBytes: depth * p.X.DType.Bytes(), tileRows: plan.tileTokens, tileMatrices: 1,
	}
	whole := x.rowBytes%C.PANEL_BYTES == 0
	a.whole_panels = flag(whole)
	a.x_map = encode(s, x.inPanels(whole))
	elements := weightPart(w.elements, w.rowBytes(), depth*w.bits/8)
	if !w.quantized() {
		a.weight_map = encode(s, elements.inPanels(whole))
		return
	}
	a.weight_map = encode(s, elements.inBands())
	if w.recordInputs > 0 {
		a.record_map = encode(s, weightPart(w.records, w.rowRecordBytes(), w.recordBytes(depth)).inBands())
	}
}

// inPanels describes copies of a step's panels at once, or else of one at a time.
func (o operand) inPanels(atOnce bool) driver.Tiling {
	width, boxPanels := o.rowBytes, 1
	if atOnce {
		width = C.PANEL_BYTES
		boxPanels = o.stepBytes / width
	}
	return driver.Tiling{
		Base: o.base, ElementBytes: 1, SwizzleBytes: C.PANEL_BYTES,
		Sizes:       []int{width, o.rows, o.matrices, o.rowBytes / width},
		StrideBytes: []int{o.strideBytes, o.rows * o.strideBytes, width},
		Box:         []int{C.PANEL_BYTES, o.tileRows, o.tileMatrices, boxPanels},
	}
}

// inBands describes copies of a step's bands. Its element has as many bytes as a band has rows.
func (o operand) inBands() driver.Tiling {
	bands, bandBytes := driver.Blocks(o.rows, BandRows), BandRows*o.rowBytes
	return driver.Tiling{
		Base: o.base, ElementBytes: BandRows,
		Sizes:       []int{o.rowBytes, bands, o.matrices, 1},
		StrideBytes: []int{bandBytes, bands * bandBytes, o.matrices * bands * bandBytes},
		Box:         []int{o.stepBytes, o.tileRows / BandRows, o.tileMatrices, 1},
	}
}

func encode(s *driver.Stream, t driver.Tiling) (words C.TensorMapWords) {
	for i, word := range s.TensorMap(t) {
		words[i] = C.uint64_t(word)
	}
	return words
}
