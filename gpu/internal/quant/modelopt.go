package quant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"troupe/gpu/internal/ops"
)

// modelOptConfig is Model Optimizer's settings, from either of its two files.
type modelOptConfig struct {
	modelOptAlgorithm
	// Excluded and Ignored are shell patterns.
	Excluded []string `json:"exclude_modules"`
	Ignored  []string `json:"ignore"`
	// Layers is by path, for MIXED_PRECISION.
	Layers map[string]modelOptAlgorithm `json:"quantized_layers"`
	// Inner has all of the above in hf_quant_config.json.
	Inner *modelOptConfig `json:"quantization"`
}

// modelOptAlgorithm is the format of a whole checkpoint, or of one module in it.
type modelOptAlgorithm struct {
	// Name is one such as FP8 or NVFP4.
	Name string `json:"quant_algo"`
	// GroupSize is the number of columns that share an NVFP4 scale.
	GroupSize int `json:"group_size"`
}

func parseModelOpt(raw json.RawMessage) (chooser, error) {
	c := &modelOptConfig{}
	if err := decode(raw, c); err != nil {
		return nil, err
	}
	c = cmp.Or(c.Inner, c)
	if strings.EqualFold(c.Name, "MIXED_PRECISION") {
		return c.mixed()
	}
	s, err := c.scheme()
	excluded := slices.Concat(c.Excluded, c.Ignored)
	return func(m Module) (*scheme, error) {
		if slices.ContainsFunc(excluded, func(glob string) bool {
			matches, _ := path.Match(glob, m.Path()) // A shell too matches nothing with a broken pattern.
			return matches
		}) {
			return nil, nil
		}
		return s, nil
	}, err
}

// mixed gives a module the scheme of its own path or of the nearest one above it, since
// a layer's experts share an entry.
func (c *modelOptConfig) mixed() (chooser, error) {
	schemes := map[string]*scheme{}
	for name, algorithm := range c.Layers {
		var err error
		if schemes[name], err = algorithm.scheme(); err != nil {
			return nil, err
		}
	}
	return func(m Module) (*scheme, error) {
		name := m.Path()
		for schemes[name] == nil && strings.Contains(name, ".") {
			name = strings.TrimSuffix(name, path.Ext(name))
		}
		return schemes[name], nil
	}, nil
}

// scheme is nil for a checkpoint that quantizes only its KV.
func (a modelOptAlgorithm) scheme() (*scheme, error) {
	switch strings.ToUpper(a.Name) {
	case "":
		return nil, nil
	case "FP8":
		return fp8(all, all), nil
	case "FP8_PER_CHANNEL_PER_TOKEN":
		return fp8(1, all), nil
	case "FP8_PB_WO":
		return fp8(128, 128), nil
	case "NVFP4", "W4A16_NVFP4":
		if cmp.Or(a.GroupSize, nvfp4Group) != nvfp4Group {
			return nil, fmt.Errorf("NVFP4 in groups of %d is not supported, only in groups of %d", a.GroupSize, nvfp4Group)
		}
		return nvfp4(readModelOptFP4), nil
	}
	return nil, fmt.Errorf("the quant_algo %q is not supported", a.Name)
}

// nvfp4Group is the number of columns that share an NVFP4 scale.
const nvfp4Group = 16

func nvfp4(read func(f *finder, l *Layer)) *scheme {
	return &scheme{dtype: ops.FP4, blockRows: 1, groupCols: nvfp4Group, usualScales: ops.FP8, read: read}
}

// readFP4 reads the elements, which are in the tensor of that name, and the groups' scales.
func readFP4(f *finder, l *Layer, name string) {
	rowBytes := parts(f.Cols, 2)
	l.elements = rowMajor(f.get(name, []string{"U8"}, f.Rows, rowBytes).Data, rowBytes)
	l.scales = f.get(f.Weight+"_scale", fp8Types, f.Rows, l.groups())
}

// readModelOptFP4 multiplies by the global scale.
func readModelOptFP4(f *finder, l *Layer) {
	readFP4(f, l, f.Weight)
	global := f.get(f.Weight+"_scale_2", floatTypes)
	l.globalScale = func() float32 { return number(&global, 0) }
}
