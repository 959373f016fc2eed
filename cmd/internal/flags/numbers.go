package flags

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

var suffixes = map[byte]float64{
	'k': 1e3, 'm': 1e6, 'g': 1e9, 't': 1e12,
	'K': 1 << 10, 'M': 1 << 20, 'G': 1 << 30, 'T': 1 << 40,
}

// ParseInt reads a whole number, such as 4096, 4_096, 4096.0, 4e3, 25.6k
// (powers of 1000) or 32K (powers of 1024).
func ParseInt(word string) (int64, error) {
	digits := strings.ReplaceAll(strings.TrimSpace(word), "_", "")
	if whole, err := strconv.ParseInt(digits, 10, 64); err == nil {
		return whole, nil
	}
	scale := 1.0
	if last := len(digits) - 1; last > 0 && suffixes[digits[last]] > 0 {
		scale = suffixes[digits[last]]
		digits = digits[:last]
	}
	number, err := ParseFloat(digits)
	number *= scale
	// The slack allows for decimal fractions, which binary cannot hold exactly.
	whole := math.Round(number)
	if err != nil || math.Abs(whole) > 1<<53 || math.Abs(number-whole) > 1e-15*math.Abs(whole) {
		return 0, fmt.Errorf("%q is not a whole number, such as 4096, 32k (32,000) or 32K (32,768)", word)
	}
	return int64(whole), nil
}

// ParseFloat reads a finite number.
func ParseFloat(word string) (float64, error) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(word), "_", ""), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%q is not a number, such as 2 or 0.5", word)
	}
	return number, nil
}

// ParseBool reads the spellings of yes and no that shells and YAML files use.
func ParseBool(word string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(word)) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", word)
}
