package ops

import (
	"encoding/binary"
	"math"

	"troupe/messages"
)

// ToBF16 rounds x to the nearest bfloat16, ties to even.
func ToBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7FFF + bits>>16&1) >> 16)
}

// FromBF16 widens a bfloat16.
func FromBF16(bits uint16) float32 { return math.Float32frombits(uint32(bits) << 16) }

// toF16 rounds x to the nearest float16, ties to even, saturating at infinity.
func toF16(x float32) uint16 {
	bits := math.Float32bits(x)
	sign, size := uint16(bits>>16)&0x8000, math.Float32frombits(bits&0x7FFFFFFF)
	switch {
	case math.IsNaN(float64(x)):
		return 0x7FFF
	case size < 0x1p-14:
		return sign | uint16(math.RoundToEven(float64(size)*0x1p24))
	}
	bits &= 0x7FFFFFFF
	return sign | uint16(min((bits+0xFFF+bits>>13&1)>>13-(127-15)<<10, 0x7C00))
}

// FromF16 widens a float16.
func FromF16(bits uint16) float32 {
	sign, rest := uint32(bits&0x8000)<<16, uint32(bits&0x7FFF)<<13
	if bits&0x7C00 == 0x7C00 {
		return math.Float32frombits(sign | 0x7F800000 | rest)
	}
	// The product moves the exponent's bias, and normalises subnormals.
	return math.Float32frombits(sign|rest) * 0x1p112
}

// ToFP8 rounds x to the nearest FP8, ties to even, saturating.
func ToFP8(x float32) uint8 {
	bits := math.Float32bits(x)
	sign, size := uint8(bits>>24)&0x80, math.Float32frombits(bits&0x7FFFFFFF)
	switch {
	case math.IsNaN(float64(x)):
		return 0x7F
	case size >= FP8Max:
		return sign | 0x7E
	case size < 0x1p-6:
		return sign | uint8(math.RoundToEven(float64(size)*0x1p9))
	}
	bits &= 0x7FFFFFFF
	return sign | uint8((bits+0x7FFFF+bits>>20&1)>>20-(127-7)<<3)
}

// FromFP8 widens an FP8.
func FromFP8(bits uint8) float32 {
	if bits&0x7F == 0x7F {
		return float32(math.NaN())
	}
	return math.Float32frombits(uint32(bits&0x80)<<24|uint32(bits&0x7F)<<20) * 0x1p120
}

// Row returns the bytes of one row.
func (s Source) Row(row int) []byte {
	size := s.DType.Bytes()
	return s.Data[row*s.Stride*size:][:s.Cols*size]
}

// Decode widens len(dst) elements of data, which may be unaligned.
func Decode(dst []float32, data []byte, dtype DType) {
	switch dtype {
	case BF16:
		for i := range dst {
			dst[i] = FromBF16(binary.LittleEndian.Uint16(data[2*i:]))
		}
	case F16:
		for i := range dst {
			dst[i] = FromF16(binary.LittleEndian.Uint16(data[2*i:]))
		}
	case FP8:
		for i := range dst {
			dst[i] = FromFP8(data[i])
		}
	default:
		copy(BytesOf(dst), data)
	}
}

// Encode rounds values to dtype and writes them to dst.
func Encode(dst []byte, values []float32, dtype DType) {
	switch dtype {
	case BF16:
		for i, value := range values {
			binary.LittleEndian.PutUint16(dst[2*i:], ToBF16(value))
		}
	case F16:
		for i, value := range values {
			binary.LittleEndian.PutUint16(dst[2*i:], toF16(value))
		}
	case FP8:
		for i, value := range values {
			dst[i] = ToFP8(value)
		}
	default:
		copy(dst, BytesOf(values))
	}
}

// Quantize writes values to dst as FP8, and returns the scale that they were divided
// by: their largest magnitude over FP8Max, or 1 if all are zero.
func Quantize(dst []byte, row []float32) float32 {
	var largest float32
	for _, value := range row {
		largest = max(largest, value, -value)
	}
	scale := largest / FP8Max
	if scale == 0 {
		scale = 1
	}
	for i, value := range row {
		dst[i] = ToFP8(value / scale)
	}
	return scale
}

// DTypeOf returns the element format that a Setup names.
func DTypeOf(name messages.DType) DType {
	return map[messages.DType]DType{messages.Float32: F32, messages.BFloat16: BF16, messages.FP8: FP8}[name]
}
