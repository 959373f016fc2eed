package quant

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"troupe/gpu/internal/ops"
)

// conversions has the schemes to which --quantization converts plain weights as they
// load. Each gives every row scales of its own, which is at least as fine as its name says.
var conversions = map[string]*scheme{
	"fp8":                          fp8(1, all),
	"fp8_per_tensor":               fp8(1, all),
	"fp8_per_channel":              fp8(1, all),
	"fp8_per_block":                fp8(1, 128),
	"int8_per_channel_weight_only": {dtype: ops.U8, blockRows: 1, groupCols: all},
}

// Conversion returns the format to which a value of --quantization converts a plain
// weight of some columns. It has no rows.
func Conversion(flag string, cols int) (ops.Matrix, error) {
	s, converts := conversions[flag]
	if !converts {
		return ops.Matrix{}, fmt.Errorf("--quantization %s needs a checkpoint in that format, but this one has no quantization_config; "+
			"leave the flag out, or convert the weights as they load with one of %s",
			flag, strings.Join(slices.Sorted(maps.Keys(conversions)), ", "))
	}
	return s.format(Module{Cols: cols}, Span{Count: cols}, ops.F32)
}

// Convert fills dst, whose format is a [Conversion] with groups, from the rows of source from first on.
func Convert(dst ops.QuantizedRows, source ops.Source, first int) {
	values := make([]float32, dst.Cols)
	for r := range dst.Rows {
		ops.Decode(values, source.Row(first+r), source.DType)
		row := dst.RowRange(r, 1)
		for group := range row.GroupScales {
			start := group * dst.Groups.Cols
			end := min(start+dst.Groups.Cols, dst.Cols)
			if dst.DType == ops.FP8 {
				row.GroupScales[group] = ops.Quantize(row.Elements[start:end], values[start:end])
				continue
			}
			row.GroupScales[group] = toInt8(row.Elements[start:end], values[start:end])
			row.GroupZeros[group] = ops.U8.MiddleZero()
		}
	}
}

// toInt8 rounds values to symmetric integers, and returns their scale.
func toInt8(dst []byte, values []float32) float32 {
	var largest float32
	for _, value := range values {
		largest = max(largest, value, -value)
	}
	scale := largest / math.MaxInt8
	if scale == 0 {
		scale = 1
	}
	for i, value := range values {
		dst[i] = uint8(int(math.RoundToEven(float64(value/scale))) + int(ops.U8.MiddleZero()))
	}
	return scale
}
