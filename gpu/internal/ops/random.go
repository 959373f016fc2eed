package ops

import (
	"encoding/binary"
	"math"
)

// RandomQuantized returns weights in m's format that depend only on seed and their
// place. They spread about as widely as values uniform in ±bound. Scales and zeros
// vary too, so a kernel that takes the wrong one gives other numbers.
func RandomQuantized(m Matrix, seed uint64, bound float32) QuantizedSource {
	// This is the root mean square of an element whose bits are random.
	spread := [...]float32{FP8: 101, U4: 4.6, U8: 74, FP4: 2.9}[m.DType]
	scale := bound / float32(math.Sqrt(3)) / spread
	groupScale := scale
	if m.HasRowScales() {
		groupScale = 1
	}
	return func(dst QuantizedRows, first int) {
		for r := range dst.Rows {
			row := dst.RowRange(r, 1)
			key := Random(seed, uint64(first+r))
			randomElements(row.Elements, m.DType, Random(key, 0))
			randomScales(row.GroupScales, m.Groups.Scales, Random(key, 1), groupScale)
			randomScales(row.RowScales, F32, Random(key, 2), scale)
			randomZeros(row.GroupZeros, m, Random(key, 3))
		}
	}
}

func randomElements(dst []byte, dtype DType, key uint64) {
	const eachByte = 0x0101010101010101
	var word [8]byte
	for i := 0; i < len(dst); i += len(word) {
		bits := Random(key, uint64(i))
		if dtype == FP8 {
			// A byte whose low seven bits are set is NaN. Clearing its lowest bit makes it ±448.
			bits &^= (bits&(0x7F*eachByte) + eachByte) >> 7 & eachByte
		}
		binary.LittleEndian.PutUint64(word[:], bits)
		copy(dst[i:], word[:])
	}
}

// randomScales draws from half to one and a half times middle.
func randomScales(dst []float32, dtype DType, key uint64, middle float32) {
	var stored [4]byte
	for i := range dst {
		dst[i] = middle * (0.5 + Uniform(key, uint64(i)))
		Encode(stored[:], dst[i:i+1], dtype)
		Decode(dst[i:i+1], stored[:], dtype)
	}
}

// randomZeros draws from the middle quarter of the elements' range.
func randomZeros(dst []uint8, m Matrix, key uint64) {
	middle := m.DType.MiddleZero()
	for i := range dst {
		dst[i] = middle
		if m.Groups.Zeros {
			dst[i] += uint8(Random(key, uint64(i)))&(middle/2-1) - middle/4
		}
	}
}
