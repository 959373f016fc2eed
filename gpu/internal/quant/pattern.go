package quant

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
)

// pattern is a Python regular expression that must match at the start of a module's
// path. Configs use look-ahead, which Go's own expressions lack.
type pattern struct{ compiled *regexp2.Regexp }

// matchTimeout stops an expression that backtracks without end. A sound one takes microseconds.
const matchTimeout = 10 * time.Second

func compile(expression string) (pattern, error) {
	compiled, err := regexp2.Compile(`^(?:`+expression+`)`, regexp2.RE2)
	if err != nil {
		return pattern{}, fmt.Errorf("%q is not a regular expression", expression)
	}
	compiled.MatchTimeout = matchTimeout
	return pattern{compiled}, nil
}

// firstMatch returns the index of the first pattern that matches path, or -1.
func firstMatch(patterns []pattern, path string) (int, error) {
	for i, p := range patterns {
		matches, err := p.compiled.MatchString(path)
		if err != nil {
			return -1, fmt.Errorf("the quantization config's expression %s takes too long to match %s; simplify it", p.compiled, path)
		}
		if matches {
			return i, nil
		}
	}
	return -1, nil
}

// containsAny reports whether one of parts occurs in path.
func containsAny(path string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(path, part) })
}
