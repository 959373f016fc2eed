package vector

import (
	"troupe/gpu/internal/ops"
)

// StripWidth is the number of outputs in a strip.
const StripWidth = 4 * PanelWidth

// Strip is StripWidth rows of a matrix that has groups. It lies in memory as a run of
// chunks, each for some columns that share their scales:
//
//	a scale for each output, in the format Groups.Scales
//	a zero for each output, of one byte, if the format has them
//	lines of one byte for each output, which holds one element or two of four bits
//
// [Strip.PanelInLine] gives the order of a line's bytes. A weight is element·scale − zero·scale
// in float32. Row scales are left to the caller.
type Strip struct {
	// Elements is the format of an element.
	Elements ops.DType
	// Groups has the columns of a chunk, which is a whole number of lines. The last
	// chunk may have fewer.
	Groups ops.Groups
	// Data begins with a chunk.
	Data []byte
}

// HeaderBytes returns the size of a chunk's scales and zeros.
func (s *Strip) HeaderBytes() int {
	if s.Groups.Zeros {
		return StripWidth * (s.Groups.Scales.Bytes() + 1)
	}
	return StripWidth * s.Groups.Scales.Bytes()
}

// Lines returns the number of lines that hold some columns.
func (s *Strip) Lines(cols int) int { return cols * s.Elements.Bits() / 8 }

// PanelInLine returns where a line has a panel's first output, and how far apart it has the
// others. With four bits the panels are interleaved, so that a kernel can load a word into
// each lane and take one panel from each of its bytes.
func (s *Strip) PanelInLine(panel int) (first, stride int) {
	if s.Elements.Bits() == 4 {
		return panel, StripWidth / PanelWidth
	}
	return panel * PanelWidth, 1
}

// Bytes returns the size of the chunks that hold the first cols columns.
func (s *Strip) Bytes(cols int) int {
	chunks := (cols + s.Groups.Cols - 1) / s.Groups.Cols
	return chunks*s.HeaderBytes() + s.Lines(cols)*StripWidth
}

// stripKernels is one instruction set's code for one format of elements.
type stripKernels struct {
	// expand writes the weights to out, and multiply sums their products with x in out,
	// which starts as zeros.
	expand, multiply func(args stripArgs)
}

// stripArgs is read by assembly.
type stripArgs struct {
	out, x *float32
	data   *byte
	// lines is the number to read in all, and chunkLines that of a whole chunk.
	lines, chunkLines int
	// scales is the scales' ops.DType, and scalesBytes their size in a chunk.
	scales, scalesBytes int
	// zerosFlag is 1 if the chunks have zeros. Otherwise each is zero.
	zerosFlag int
	zero      float32
	// gain multiplies each scale, to make up for FP8 that is widened as float16.
	gain float32
}

func (s *Strip) args(out []float32, cols int) stripArgs {
	_ = s.Data[s.Bytes(cols)-1] // Assembly checks no bounds.
	args := stripArgs{
		out: &out[0], data: &s.Data[0], lines: s.Lines(cols), chunkLines: s.Lines(s.Groups.Cols),
		scales: int(s.Groups.Scales), scalesBytes: StripWidth * s.Groups.Scales.Bytes(), gain: Gain(s.Elements) * Gain(s.Groups.Scales),
	}
	if s.Groups.Zeros {
		args.zerosFlag = 1
	} else if s.Elements.Integer() {
		args.zero = float32(s.Elements.MiddleZero())
	}
	return args
}

// Expand writes the weights of the first cols columns to room, and returns them as
// float32 panels.
func (s *Strip) Expand(room []float32, cols int) Panels {
	room = room[:cols*StripWidth]
	if kernels, has := active.strips[s.Elements]; has {
		kernels.expand(s.args(room, cols))
	} else {
		s.expandGo(room, cols)
	}
	const floatBytes = 4
	return Panels{
		Format: ops.F32, Data: ops.BytesOf(room), Count: StripWidth / PanelWidth, Depth: cols,
		LineBytes: StripWidth * floatBytes, PanelBytes: PanelWidth * floatBytes,
	}
}

// MultiplyRow sets out to the products of x with the first len(x) columns, if this
// processor has a kernel for that. It gives the bits of [Multiply] after [Strip.Expand].
func (s *Strip) MultiplyRow(out, x []float32) (done bool) {
	kernels, has := active.strips[s.Elements]
	if !has {
		return false
	}
	clear(out[:StripWidth])
	args := s.args(out, len(x))
	args.x = &x[0]
	kernels.multiply(args)
	return true
}

// Values of each element's bits, before zeros and scales.
var fp8Values, fp4Values, integerValues = func() (fp8, fp4, integer [256]float32) {
	for bits := range 256 {
		fp8[bits] = ops.FromFP8(uint8(bits))
		fp4[bits] = ops.FromFP4(uint8(bits))
		integer[bits] = float32(bits)
	}
	return fp8, fp4, integer
}()

func (s *Strip) expandGo(out []float32, cols int) {
	values := &integerValues
	switch s.Elements {
	case ops.FP8:
		values = &fp8Values
	case ops.FP4:
		values = &fp4Values
	}
	bits := s.Elements.Bits()
	for first := 0; first < cols; first += s.Groups.Cols {
		chunk := s.Data[s.Bytes(first):]
		scales, offsets := s.header(chunk)
		for col := range min(s.Groups.Cols, cols-first) {
			line := chunk[s.HeaderBytes()+s.Lines(col)*StripWidth:][:StripWidth]
			shift, mask := col*bits%8, uint8(1<<bits-1)
			weights := out[(first+col)*StripWidth:][:StripWidth]
			for panel := range StripWidth / PanelWidth {
				place, stride := s.PanelInLine(panel)
				for i := panel * PanelWidth; i < (panel+1)*PanelWidth; i++ {
					weights[i] = values[line[place]>>shift&mask]*scales[i] - offsets[i]
					place += stride
				}
			}
		}
	}
}

// header returns a chunk's scales, and its zeros times them.
func (s *Strip) header(chunk []byte) (scales, offsets [StripWidth]float32) {
	ops.Decode(scales[:], chunk, s.Groups.Scales)
	for i, scale := range scales {
		switch {
		case s.Groups.Zeros:
			offsets[i] = float32(chunk[s.HeaderBytes()-StripWidth+i]) * scale
		case s.Elements.Integer():
			offsets[i] = float32(s.Elements.MiddleZero()) * scale
		}
	}
	return scales, offsets
}
