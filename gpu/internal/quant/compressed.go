package quant

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"troupe/gpu/internal/ops"
)

// compressedConfig is the quantization_config of compressed-tensors.
type compressedConfig struct {
	// Format is that of the groups that name none.
	Format string `json:"format"`
	// Groups is by names that mean nothing.
	Groups map[string]compressedGroup `json:"config_groups"`
	// Ignore lists the modules that stay plain, whatever the groups' targets.
	Ignore []string `json:"ignore"`
	// Sparsity is empty or dense in a checkpoint that troupe reads.
	Sparsity struct {
		Format string `json:"format"`
	} `json:"sparsity_config"`
}

// compressedGroup is the settings of the modules that match its targets.
type compressedGroup struct {
	// Format is the layout of the tensors, such as pack-quantized.
	Format string `json:"format"`
	// Targets has paths, classes, and expressions that begin with "re:".
	Targets []string `json:"targets"`
	// Weights is nil in a group that quantizes only activations.
	Weights *compressedWeights `json:"weights"`
}

// compressedWeights says how a group stores its weights.
type compressedWeights struct {
	// Bits is the width of an element, 8 unless given.
	Bits int `json:"num_bits"`
	// Type is int or float.
	Type string `json:"type"`
	// Symmetric is true unless given.
	Symmetric *bool `json:"symmetric"`
	// Strategy says which weights share a scale.
	Strategy string `json:"strategy"`
	// GroupSize is the number of columns in a group.
	GroupSize int `json:"group_size"`
	// Block is [rows, columns], or a string such as "128x128" in old files.
	Block json.RawMessage `json:"block_structure"`
	// Order is a string, or a boolean in old files.
	Order json.RawMessage `json:"actorder"`
}

var errActivationOrder = errors.New("groups in activation order (actorder group, desc_act) are not supported")

func parseCompressed(raw json.RawMessage) (chooser, error) {
	var c compressedConfig
	if err := decode(raw, &c); err != nil {
		return nil, err
	}
	if c.Sparsity.Format != "" && c.Sparsity.Format != "dense" {
		return nil, fmt.Errorf("the sparse format %q is not supported", c.Sparsity.Format)
	}
	schemes := map[string]*scheme{}
	for _, name := range slices.Sorted(maps.Keys(c.Groups)) {
		group := c.Groups[name]
		if group.Weights == nil {
			continue // It quantizes only activations.
		}
		s, err := group.Weights.scheme(cmp.Or(group.Format, c.Format))
		if err != nil {
			return nil, err
		}
		for _, target := range group.Targets {
			schemes[target] = s
		}
	}
	targets, targetsErr := newSelector(slices.Collect(maps.Keys(schemes)))
	ignored, ignoredErr := newSelector(c.Ignore)
	return func(m Module) (*scheme, error) {
		if entry, err := ignored.match(m); entry != "" || err != nil {
			return nil, err
		}
		entry, err := targets.match(m)
		return schemes[entry], err
	}, errors.Join(targetsErr, ignoredErr)
}

// selector is a list of targets or of ignored modules.
type selector struct {
	// names has the entries that are paths or classes.
	names map[string]bool
	// expressions has the other entries in sorted order, and patterns their compiled forms.
	expressions []string
	patterns    []pattern
}

func newSelector(entries []string) (selector, error) {
	s := selector{names: map[string]bool{}}
	for _, entry := range slices.Sorted(slices.Values(entries)) {
		expression, isExpression := strings.CutPrefix(entry, "re:")
		if !isExpression {
			s.names[entry] = true
			continue
		}
		compiled, err := compile(expression)
		if err != nil {
			return s, err
		}
		s.expressions = append(s.expressions, entry)
		s.patterns = append(s.patterns, compiled)
	}
	return s, nil
}

// match returns the entry that selects m, or "". As in the library, a path goes before
// an expression, and that before a class.
func (s selector) match(m Module) (string, error) {
	if s.names[m.Path()] {
		return m.Path(), nil
	}
	first, err := firstMatch(s.patterns, m.Path())
	if first >= 0 {
		return s.expressions[first], nil
	}
	class := "Linear"
	if m.Embedding {
		class = "Embedding"
	}
	if s.names[class] {
		return class, err
	}
	return "", err
}

func (w *compressedWeights) scheme(format string) (*scheme, error) {
	if slices.Contains([]string{`"group"`, `"dynamic"`, `true`}, strings.ToLower(string(w.Order))) {
		return nil, errActivationOrder
	}
	s := &scheme{zeros: w.Symmetric != nil && !*w.Symmetric, usualScales: ops.BF16}
	err := w.setStrategy(s)
	if err != nil {
		return nil, err
	}
	bits, kind := cmp.Or(w.Bits, 8), strings.ToLower(cmp.Or(w.Type, "int"))
	unpacked := slices.Contains([]string{"float-quantized", "int-quantized", "naive-quantized"}, format)
	switch {
	case kind == "int" && format == "pack-quantized":
		s.dtype, err = integerFormat(bits)
		s.read = readPackedIntegers
	case kind == "int" && unpacked:
		// Integers of any width take a byte each.
		_, err = integerFormat(bits)
		s.dtype = ops.U8
		s.read = readByteIntegers
	case kind == "float" && bits == 8 && unpacked && !s.zeros:
		s.dtype = ops.FP8
		s.read = readCompressedFP8
	case kind == "float" && bits == 4 && format == "nvfp4-pack-quantized" && s.groupCols == nvfp4Group && !s.zeros:
		s = nvfp4(readCompressedFP4)
	default:
		err = fmt.Errorf("the format %q with %d-bit %s weights is not supported", format, bits, kind)
	}
	return s, err
}

// setStrategy says which weights share a scale.
func (w *compressedWeights) setStrategy(s *scheme) error {
	strategy := strings.ToLower(w.Strategy)
	s.blockRows = 1
	s.groupCols = all
	switch {
	case strategy == "tensor" || strategy == "" && w.GroupSize == 0:
		s.blockRows = all
	case strategy == "channel":
	case strategy == "group" || strategy == "tensor_group" || strategy == "":
		s.groupCols = w.GroupSize
	case strategy == "block":
		// Both spellings become "128 128".
		sides := strings.NewReplacer("[", "", "]", "", `"`, "", ",", " ", "x", " ").Replace(string(w.Block))
		if _, err := fmt.Sscan(sides, &s.blockRows, &s.groupCols); err != nil || s.blockRows < 1 {
			return fmt.Errorf("block_structure must be [rows, columns], not %s", cmp.Or(string(w.Block), "null"))
		}
	default:
		return fmt.Errorf("the strategy %q is not supported for weights", w.Strategy)
	}
	return checkGroup(s.groupCols)
}

// readPackedIntegers reads rows of words. Zeros are packed along the other axis.
func readPackedIntegers(f *finder, l *Layer) {
	each := perWord(l.dtype)
	rowWords := parts(f.Cols, each)
	l.elements = rowMajor(f.get(f.Weight+"_packed", wordTypes, f.Rows, rowWords).Data, 4*rowWords)
	l.scales = f.get(f.Weight+"_scale", floatTypes, l.blocks(), l.groups())
	expectShape(f, l)
	expectPlainOrder(f, l, f.Weight+"_g_idx")
	// One zero for a whole tensor is not packed.
	if !l.zeros || l.blockRows != 1 {
		readByteZeros(f, l)
		return
	}
	groups := l.groups()
	zeros := f.get(f.Weight+"_zero_point", wordTypes, parts(f.Rows, each), groups).Data
	l.zero = func(row, group int) uint8 { return field(word(zeros, row/each*groups+group), row%each, l.dtype) }
}

// readByteIntegers reads two's complement, which a flip of the sign bit makes unsigned.
func readByteIntegers(f *finder, l *Layer) {
	signed := rowMajor(f.get(f.Weight, []string{"I8"}, f.Rows, f.Cols).Data, f.Cols)
	l.elements = func(dst ops.QuantizedRows, firstRow, firstCol int) {
		signed(dst, firstRow, firstCol)
		for i := range dst.Elements {
			dst.Elements[i] ^= 0x80
		}
	}
	l.scales = f.get(f.Weight+"_scale", floatTypes, l.blocks(), l.groups())
	expectPlainOrder(f, l, f.Weight+"_g_idx")
	readByteZeros(f, l)
}

// readByteZeros reads zeros in two's complement, one for each scale.
func readByteZeros(f *finder, l *Layer) {
	if !l.zeros {
		f.expectZeros(l, f.Weight+"_zero_point")
		return
	}
	groups := l.groups()
	zeros := f.get(f.Weight+"_zero_point", []string{"I8"}, l.blocks(), groups).Data
	l.zero = func(row, group int) uint8 { return zeros[partOf(row, l.blockRows)*groups+group] + l.dtype.MiddleZero() }
}

func readCompressedFP8(f *finder, l *Layer) {
	readFP8(f, l)
	f.expectZeros(l, f.Weight+"_zero_point")
}

// readCompressedFP4 divides by the global scale.
func readCompressedFP4(f *finder, l *Layer) {
	readFP4(f, l, f.Weight+"_packed")
	global := f.get(f.Weight+"_global_scale", floatTypes)
	l.globalScale = func() float32 { return 1 / number(&global, 0) }
}

// expectShape checks the tensor that holds the shape before packing.
func expectShape(f *finder, l *Layer) {
	name := f.Weight + "_shape"
	if !f.has(name) {
		return
	}
	t := f.get(name, []string{"I64", "I32"}, 2)
	l.checks = append(l.checks, func() error {
		rows := int(binary.LittleEndian.Uint32(t.Data))
		cols := int(binary.LittleEndian.Uint32(t.Data[len(t.Data)/2:]))
		if rows != l.module.Rows || cols != l.module.Cols {
			return fmt.Errorf("the tensor %s says [%d %d], but config.json implies [%d %d]; they must come from one model",
				name, rows, cols, l.module.Rows, l.module.Cols)
		}
		return nil
	})
}
