package quant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"troupe/gpu/internal/ops"
)

// parseFP8 reads `quant_method: fp8`, the format of Qwen and DeepSeek.
func parseFP8(raw json.RawMessage) (chooser, error) {
	var c struct {
		Format       string   `json:"fmt"`
		Block        []int    `json:"weight_block_size"`
		Ignored      []string `json:"ignored_layers"`
		NotConverted []string `json:"modules_to_not_convert"`
		// Semantics is set only by GPTQModel, whose tensors have the usual names.
		Semantics string `json:"weight_scale_semantics"`
	}
	if err := decode(raw, &c); err != nil {
		return nil, err
	}
	if cmp.Or(c.Format, "e4m3") != "e4m3" {
		return nil, fmt.Errorf("the fmt %q is not supported, only e4m3", c.Format)
	}
	if c.Semantics != "" {
		return nil, fmt.Errorf("GPTQModel's FP8, whose scales divide (weight_scale_semantics %q), is not supported", c.Semantics)
	}
	s := fp8(all, all)
	if c.Block != nil {
		if len(c.Block) != 2 || c.Block[0] < 1 {
			return nil, fmt.Errorf("weight_block_size must be [rows, columns], not %v", c.Block)
		}
		s = fp8(c.Block[0], c.Block[1])
	}
	return func(m Module) (*scheme, error) {
		if slices.Contains(c.Ignored, m.Path()) || slices.Contains(c.NotConverted, m.Path()) {
			return nil, nil
		}
		return s, nil
	}, checkGroup(s.groupCols)
}

// fp8 returns the scheme with one scale for each block of the given size.
func fp8(blockRows, groupCols int) *scheme {
	return &scheme{dtype: ops.FP8, blockRows: blockRows, groupCols: groupCols, usualScales: ops.F32, read: readFP8}
}

// readFP8 serves every family. A scale multiplies, whichever of its two names it has.
func readFP8(f *finder, l *Layer) {
	l.elements = rowMajor(f.get(f.Weight, fp8Types, f.Rows, f.Cols).Data, f.Cols)
	name := f.Weight + "_scale"
	if f.has(name + "_inv") {
		name += "_inv"
	}
	l.scales = f.get(name, blockScaleTypes, l.blocks(), l.groups())
}
