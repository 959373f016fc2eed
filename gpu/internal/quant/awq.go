package quant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"troupe/gpu/internal/ops"
)

func parseAWQ(raw json.RawMessage) (chooser, error) {
	var c struct {
		Bits         int      `json:"bits"`
		OldBits      int      `json:"w_bit"`
		GroupSize    int      `json:"group_size"`
		OldGroupSize int      `json:"q_group_size"`
		Version      string   `json:"version"`
		Format       string   `json:"format"`
		NotConverted []string `json:"modules_to_not_convert"`
	}
	if err := decode(raw, &c); err != nil {
		return nil, err
	}
	if version := cmp.Or(c.Version, c.Format, "gemm"); !strings.EqualFold(version, "gemm") {
		return nil, fmt.Errorf("the version %q is not supported, only gemm", version)
	}
	s, err := awq(cmp.Or(c.Bits, c.OldBits, 4), cmp.Or(c.GroupSize, c.OldGroupSize, 128))
	return func(m Module) (*scheme, error) {
		if containsAny(m.Path(), c.NotConverted) {
			return nil, nil
		}
		return s, nil
	}, err
}

func awq(bits, groupCols int) (*scheme, error) {
	if bits != 4 {
		return nil, fmt.Errorf("AWQ of %d bits is not supported, only of 4", bits)
	}
	s := &scheme{dtype: ops.U4, blockRows: 1, groupCols: groupCols, zeros: true, usualScales: ops.F16, read: readAWQ}
	return s, checkGroup(groupCols)
}

// awqPlaces has the place in a word of each of eight consecutive rows.
var awqPlaces = [8]int{0, 4, 1, 5, 2, 6, 3, 7}

// readAWQ reads tensors that are transposed, and packed along the rows.
func readAWQ(f *finder, l *Layer) {
	colWords := parts(f.Rows, len(awqPlaces))
	elements := f.get(f.Path()+".qweight", wordTypes, f.Cols, colWords).Data
	zeros := f.get(f.Path()+".qzeros", wordTypes, l.groups(), colWords).Data
	l.scales = f.get(f.Path()+".scales", floatTypes, l.groups(), f.Rows)
	l.transposedScales = true
	nibble := func(data []byte, row, col int) uint8 {
		return uint8(word(data, col*colWords+row>>3) >> (4 * awqPlaces[row&7]) & 0xF)
	}
	l.zero = func(row, group int) uint8 { return nibble(zeros, row, group) }
	l.elements = func(dst ops.QuantizedRows, firstRow, firstCol int) {
		width := dst.RowBytes()
		for pair := range width {
			even := firstCol + 2*pair
			odd := min(even+1, l.module.Cols-1)
			for r := range dst.Rows {
				dst.Elements[r*width+pair] = nibble(elements, firstRow+r, even) | nibble(elements, firstRow+r, odd)<<4
			}
		}
	}
}
