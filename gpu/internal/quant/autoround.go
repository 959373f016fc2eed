package quant

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// autoRoundSettings are those that extra_config may change for some modules.
type autoRoundSettings struct {
	// Bits is the width of an element.
	Bits int `json:"bits"`
	// GroupSize is the number of columns that share a scale, or -1 for all.
	GroupSize int `json:"group_size"`
	// Symmetric says that every zero is the middle of the range.
	Symmetric bool `json:"sym"`
	// DataType is int, unless the elements are floats.
	DataType string `json:"data_type"`
}

// parseAutoRound reads a config whose tensors are those of GPTQ or of AWQ.
func parseAutoRound(raw json.RawMessage) (chooser, error) {
	c := struct {
		autoRoundSettings
		Packing    string `json:"packing_format"`
		OldPacking string `json:"backend"`
		// Extra is by a module's path, or by an expression that occurs in it.
		Extra map[string]json.RawMessage `json:"extra_config"`
	}{autoRoundSettings: autoRoundSettings{Bits: 4, GroupSize: 128, Symmetric: true}}
	if err := decode(raw, &c); err != nil {
		return nil, err
	}
	packing := cmp.Or(c.Packing, c.OldPacking, "auto")
	usual, err := c.scheme(packing)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(c.Extra))
	schemes := map[string]*scheme{}
	var expressions []string
	var patterns []pattern
	for _, name := range names {
		changed := c.autoRoundSettings
		if err := decode(c.Extra[name], &changed); err != nil {
			return nil, err
		}
		if schemes[name], err = changed.scheme(packing); err != nil {
			return nil, err
		}
		// Most entries are paths, and there may be hundreds.
		if !strings.ContainsAny(name, `*+?^$[(|\`) {
			continue
		}
		compiled, err := compile(".*(?:" + name + ")")
		if err != nil {
			return nil, err
		}
		expressions = append(expressions, name)
		patterns = append(patterns, compiled)
	}
	return func(m Module) (*scheme, error) {
		if s, named := schemes[m.Path()]; named {
			return s, nil
		}
		if i := slices.IndexFunc(names, func(name string) bool { return strings.Contains(m.Path(), name) }); i >= 0 {
			return schemes[names[i]], nil
		}
		first, err := firstMatch(patterns, m.Path())
		if first >= 0 {
			return schemes[expressions[first]], nil
		}
		return usual, err
	}, nil
}

// scheme is nil for a module that keeps 16 bits or more.
func (a autoRoundSettings) scheme(packing string) (*scheme, error) {
	if a.Bits >= 16 {
		return nil, nil
	}
	if cmp.Or(a.DataType, "int") != "int" {
		return nil, fmt.Errorf("the data_type %q is not supported, only int", a.DataType)
	}
	gptq := gptqSettings{Bits: a.Bits, GroupSize: a.GroupSize, Symmetric: a.Symmetric}
	switch packing {
	case "auto_round:auto_awq":
		return awq(a.Bits, a.GroupSize)
	case "auto_round:auto_gptq", "auto":
		gptq.zerosLessOne = true
		return gptq.scheme()
	case "auto_round", "auto_round:gptqmodel":
		return gptq.scheme()
	}
	return nil, fmt.Errorf("the packing_format %q is not supported", packing)
}
