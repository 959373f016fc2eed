package vector

import (
	"math/rand/v2"
	"slices"
	"testing"

	"troupe/gpu/internal/ops"
)

// randomStrip has 16-bit or 8-bit scales, with which every path computes each weight exactly.
func randomStrip(random *rand.Rand, elements ops.DType, groups ops.Groups, cols int) Strip {
	s := Strip{Elements: elements, Groups: groups}
	s.Data = make([]byte, s.Bytes(cols))
	for i := range s.Data {
		s.Data[i] = uint8(random.Uint32())
		if elements == ops.FP8 && s.Data[i]&0x7F == 0x7F {
			s.Data[i] = 0 // It was NaN.
		}
	}
	for first := 0; first < cols; first += groups.Cols {
		ops.Encode(s.Data[s.Bytes(first):], normal(random, StripWidth, 1), groups.Scales)
	}
	return s
}

func TestEveryPathDecodesAStripAlike(t *testing.T) {
	const cols = 70
	random := rand.New(rand.NewPCG(1, 2))
	x := normal(random, cols, 1)
	for _, s := range []Strip{
		randomStrip(random, ops.U4, ops.Groups{Cols: 32, Scales: ops.BF16}, cols),
		randomStrip(random, ops.U4, ops.Groups{Cols: 8, Scales: ops.F16, Zeros: true}, cols),
		randomStrip(random, ops.U8, ops.Groups{Cols: 32, Scales: ops.BF16, Zeros: true}, cols),
		randomStrip(random, ops.FP8, ops.Groups{Cols: 128, Scales: ops.F32}, cols),
		randomStrip(random, ops.FP4, ops.Groups{Cols: 16, Scales: ops.FP8}, cols),
	} {
		want := make([]float32, cols*StripWidth)
		s.expandGo(want, cols)
		onEachPath(t, func(t *testing.T) {
			got := make([]float32, len(want))
			panels := s.Expand(got, cols)
			if !slices.Equal(got, want) {
				t.Errorf("%s in %+v: the weights differ from those of plain Go", s.Elements, s.Groups)
			}
			fused, apart := make([]float32, StripWidth), make([]float32, StripWidth)
			Multiply(Rows{Data: apart}, Rows{Data: x}, 1, &panels)
			if s.MultiplyRow(fused, x) && !slices.Equal(fused, apart) {
				t.Errorf("%s in %+v: one row has other bits than it has in a batch", s.Elements, s.Groups)
			}
		})
	}
}
