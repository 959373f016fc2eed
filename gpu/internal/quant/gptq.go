package quant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"troupe/gpu/internal/ops"
)

// gptqSettings are those that a config may change for some modules.
type gptqSettings struct {
	// Bits is the width of an element.
	Bits int `json:"bits"`
	// GroupSize is the number of columns that share a scale, or -1 for all.
	GroupSize int `json:"group_size"`
	// Symmetric says that every zero is the middle of the range.
	Symmetric bool `json:"sym"`
	// ActivationOrder says that a group's columns are scattered.
	ActivationOrder bool `json:"desc_act"`
	// zerosLessOne says that each zero is stored less one, as in the format's first version.
	zerosLessOne bool
}

func parseGPTQ(raw json.RawMessage) (chooser, error) {
	c := struct {
		gptqSettings
		CheckpointFormat string `json:"checkpoint_format"`
		Format           string `json:"format"`
		PackType         string `json:"pack_dtype"`
		// Dynamic is an object whose order counts.
		Dynamic json.RawMessage `json:"dynamic"`
	}{gptqSettings: gptqSettings{Bits: 4, GroupSize: 128, Symmetric: true}}
	if err := decode(raw, &c); err != nil {
		return nil, err
	}
	format := strings.ToLower(cmp.Or(c.CheckpointFormat, c.Format, "gptq"))
	if format != "gptq" && format != "gptq_v2" {
		return nil, fmt.Errorf("the checkpoint_format %q is not supported, only gptq and gptq_v2", format)
	}
	if cmp.Or(c.PackType, "int32") != "int32" {
		return nil, fmt.Errorf("the pack_dtype %q is not supported, only int32", c.PackType)
	}
	c.zerosLessOne = format == "gptq"
	usual, err := c.scheme()
	if err != nil {
		return nil, err
	}
	patterns, schemes, err := c.overrides(c.Dynamic)
	return func(m Module) (*scheme, error) {
		first, err := firstMatch(patterns, m.Path())
		if first >= 0 {
			return schemes[first], nil
		}
		return usual, err
	}, err
}

// overrides returns the expressions of a config's `dynamic`, and the scheme that each gives.
func (g gptqSettings) overrides(dynamic json.RawMessage) (patterns []pattern, schemes []*scheme, err error) {
	object := gjson.ParseBytes(dynamic)
	if !object.IsObject() {
		return nil, nil, nil
	}
	for key, value := range object.ForEach {
		expression, plain := strings.CutPrefix(strings.TrimPrefix(key.String(), "+:"), "-:")
		compiled, err := compile(expression)
		if err != nil {
			return nil, nil, err
		}
		var s *scheme
		if !plain {
			changed := g
			if err := decode(json.RawMessage(value.Raw), &changed); err != nil {
				return nil, nil, err
			}
			if s, err = changed.scheme(); err != nil {
				return nil, nil, err
			}
		}
		patterns = append(patterns, compiled)
		schemes = append(schemes, s)
	}
	return patterns, schemes, nil
}

func (g gptqSettings) scheme() (*scheme, error) {
	// With one group the order changes nothing.
	if g.ActivationOrder && g.GroupSize != all {
		return nil, errActivationOrder
	}
	dtype, err := integerFormat(g.Bits)
	s := &scheme{dtype: dtype, blockRows: 1, groupCols: g.GroupSize, zeros: !g.Symmetric, usualScales: ops.F16, read: g.read}
	return s, cmp.Or(err, checkGroup(g.GroupSize))
}

// read reads tensors that are transposed. Elements are packed along the columns, and
// zeros along the rows.
func (g gptqSettings) read(f *finder, l *Layer) {
	each := perWord(l.dtype)
	elements := f.get(f.Path()+".qweight", wordTypes, parts(f.Cols, each), f.Rows).Data
	l.elements = func(dst ops.QuantizedRows, firstRow, firstCol int) {
		width := dst.RowBytes()
		for start := 0; start < width; start += 4 {
			words := elements[4*((firstCol/each+start/4)*l.module.Rows+firstRow):]
			size := min(4, width-start)
			for r := range dst.Rows {
				copy(dst.Elements[r*width+start:][:size], words[4*r:])
			}
		}
	}
	l.scales = f.get(f.Path()+".scales", floatTypes, l.groups(), f.Rows)
	l.transposedScales = true
	expectPlainOrder(f, l, f.Path()+".g_idx")

	// Writers subtract from whole words, so a zero of 0 borrows from its neighbour.
	var ones uint32
	if g.zerosLessOne {
		ones = ^uint32(0) / (1<<l.dtype.Bits() - 1)
	}
	groupWords := parts(f.Rows, each)
	zeros := f.get(f.Path()+".qzeros", wordTypes, l.groups(), groupWords).Data
	zero := func(row, group int) uint8 {
		return field(word(zeros, group*groupWords+row/each)+ones, row%each, l.dtype)
	}
	if l.zeros {
		l.zero = zero
		return
	}
	l.checks = append(l.checks, func() error {
		// Symmetric zeros are all the same, so those of the first group stand for the rest.
		for row := range l.module.Rows {
			if stored := zero(row, 0); stored != l.dtype.MiddleZero() {
				return fmt.Errorf("the tensor %s.qzeros has a zero of %d, but the config's sym and format imply %d; they must come from one checkpoint",
					l.module.Path(), stored, l.dtype.MiddleZero())
			}
		}
		return nil
	})
}

// expectPlainOrder allows an optional tensor that gives each column's group, if the
// groups are consecutive.
func expectPlainOrder(f *finder, l *Layer, name string) {
	if !f.has(name) {
		return
	}
	groups := f.get(name, wordTypes, f.Cols).Data
	l.checks = append(l.checks, func() error {
		for col := range l.module.Cols {
			// A writer that never set an entry leaves -1.
			if group := int(int32(word(groups, col))); group != -1 && group != partOf(col, l.groupCols) {
				return fmt.Errorf("the tensor %s puts column %d in group %d, and %w; use another checkpoint of the model",
					name, col, group, errActivationOrder)
			}
		}
		return nil
	})
}
