package regular

import (
	"cmp"
	"math/big"
	"strings"
)

// The languages here judge only value. Intersect them with a syntax of plain
// decimals that has no exponent, no leading zero and no negative zero.

// AtLeast returns the decimals not below bound, itself a plain decimal.
func (b *Builder) AtLeast(bound string) (*Language, error) { return b.comparing(bound, 1) }

// AtMost returns the decimals not above bound, itself a plain decimal.
func (b *Builder) AtMost(bound string) (*Language, error) { return b.comparing(bound, -1) }

// decimal is a number's sign and digits, with no trailing zero in the fraction.
type decimal struct {
	negative        bool
	whole, fraction string
}

func parseDecimal(text string) decimal {
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	return decimal{negative && strings.Trim(text, "0.") != "", whole, strings.TrimRight(fraction, "0")}
}

// reading is how far a number has been compared with a bound.
type reading struct {
	negative, inFraction bool
	digits               int
	// order compares the magnitudes' digits so far.
	order int
}

func (b *Builder) comparing(text string, wanted int) (*Language, error) {
	bound := parseDecimal(text)
	return explore(b, reading{}, func(at reading, add func(Range, reading)) bool {
		if at == (reading{}) {
			add(Range{'-', '-'}, reading{negative: true})
		}
		if !at.inFraction {
			add(Range{'.', '.'}, bound.afterPoint(at))
		}
		for c := '0'; c <= '9'; c++ {
			add(Range{c, c}, bound.afterDigit(at, byte(c)))
		}
		return bound.order(at) != -wanted
	})
}

func (d decimal) afterPoint(at reading) reading {
	if at.inFraction {
		return at
	}
	return reading{at.negative, true, 0, cmp.Or(cmp.Compare(at.digits, len(d.whole)), at.order)}
}

func (d decimal) afterDigit(at reading, digit byte) reading {
	switch {
	case !at.inFraction && at.digits < len(d.whole):
		at.digits, at.order = at.digits+1, cmp.Or(at.order, cmp.Compare(digit, d.whole[at.digits]))
	case !at.inFraction:
		at.order = 1
	case at.order == 0 && at.digits < len(d.fraction):
		at.digits, at.order = at.digits+1, cmp.Compare(digit, d.fraction[at.digits])
	case at.order == 0:
		at.order = cmp.Compare(digit, '0')
	}
	if at.inFraction && at.order != 0 {
		at.digits = 0 // The order is settled, so these states are all one.
	}
	return at
}

// order compares a number that ends here with d.
func (d decimal) order(at reading) int {
	at = d.afterPoint(at)
	magnitude := cmp.Or(at.order, cmp.Compare(at.digits, len(d.fraction)))
	if at.negative != d.negative {
		magnitude = 1
	}
	if at.negative {
		return -magnitude
	}
	return magnitude
}

// MultiplesOf returns the multiples of step, a positive plain decimal.
func (b *Builder) MultiplesOf(step string) (*Language, error) {
	d := parseDecimal(step)
	scaled, ok := new(big.Int).SetString(d.whole+d.fraction, 10)
	if !ok || scaled.Sign() <= 0 || scaled.Cmp(big.NewInt(maxStates)) > 0 {
		return nil, errTooLarge
	}
	modulus, places := int(scaled.Int64()), len(d.fraction)
	type key struct {
		inFraction        bool
		places, remainder int
	}
	return explore(b, key{}, func(at key, add func(Range, key)) bool {
		if !at.inFraction {
			add(Range{'-', '-'}, at)
			add(Range{'.', '.'}, key{true, 0, at.remainder})
		}
		for c := '0'; c <= '9'; c++ {
			switch remainder := (at.remainder*10 + int(c-'0')) % modulus; {
			case !at.inFraction:
				add(Range{c, c}, key{false, 0, remainder})
			case at.places < places:
				add(Range{c, c}, key{true, at.places + 1, remainder})
			case c == '0':
				add(Range{c, c}, at)
			}
		}
		for ; at.places < places; at.places++ {
			at.remainder = at.remainder * 10 % modulus
		}
		return at.remainder == 0
	})
}
