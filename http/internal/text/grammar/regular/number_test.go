package regular

import (
	"math/big"
	"testing"

	"troupe/http/internal/text/grammar/effort"
)

func TestNumberLanguagesAgreeWithArithmetic(t *testing.T) {
	numbers := []string{"0", "0.0", "0.05", "0.5", "0.50", "0.501", "1", "1.5", "7", "9.99", "10", "10.0", "14", "99", "100", "10.25", "105", "1000"}
	for _, n := range numbers[2:] {
		numbers = append(numbers, "-"+n)
	}
	value := func(text string) *big.Rat {
		r, _ := new(big.Rat).SetString(text)
		return r
	}
	check := func(name string, build func(string) (*Language, error), bound string, want func(n *big.Rat) bool) {
		l, err := build(bound)
		if err != nil {
			t.Fatal(err)
		}
		for _, n := range numbers {
			if l.Has(n) != want(value(n)) {
				t.Errorf("%s(%s) has %s: %v", name, bound, n, l.Has(n))
			}
		}
	}
	b := NewBuilder(effort.Unlimited())
	for _, text := range numbers {
		bound := value(text)
		check("AtLeast", b.AtLeast, text, func(n *big.Rat) bool { return n.Cmp(bound) >= 0 })
		check("AtMost", b.AtMost, text, func(n *big.Rat) bool { return n.Cmp(bound) <= 0 })
		if bound.Sign() > 0 {
			check("MultiplesOf", b.MultiplesOf, text, func(n *big.Rat) bool { return n.Quo(n, bound).IsInt() })
		}
	}
}
