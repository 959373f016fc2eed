package grammar

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// smallGrammar has the rules A, B and C. Each option is a string of those names and
// of the terminals 1 and 2.
type smallGrammar map[byte][]string

func randomGrammar(random *rand.Rand) smallGrammar {
	g := smallGrammar{}
	for _, name := range []byte("ABC") {
		g[name] = []string{[]string{"1", "2", "12", ""}[random.IntN(4)]}
		for range 1 + random.IntN(2) {
			var option []byte
			for range 1 + random.IntN(4) {
				option = append(option, "AAABBC12"[random.IntN(8)])
			}
			g[name] = append(g[name], string(option))
		}
	}
	return g
}

func (g smallGrammar) String() string {
	spell := strings.NewReplacer("A", "a ", "B", "b ", "C", "c ", "1", `"1" `, "2", `"2" `)
	var source strings.Builder
	for _, name := range []byte("ABC") {
		fmt.Fprintf(&source, "%s::= %s\n", spell.Replace(string(name)), spell.Replace(strings.Join(g[name], "| ")))
	}
	return source.String()
}

// texts returns all that A derives, up to a length, by rewriting until nothing is new.
func (g smallGrammar) texts(maxLength int) map[string]bool {
	derived := map[byte]map[string]bool{'A': {}, 'B': {}, 'C': {}, '1': {"1": true}, '2': {"2": true}}
	concatenate := func(starts, ends map[string]bool) map[string]bool {
		joined := map[string]bool{}
		for start := range starts {
			for end := range ends {
				if len(start)+len(end) <= maxLength {
					joined[start+end] = true
				}
			}
		}
		return joined
	}
	for grew := true; grew; {
		grew = false
		for name, options := range g {
			for _, option := range options {
				texts := map[string]bool{"": true}
				for _, part := range []byte(option) {
					texts = concatenate(texts, derived[part])
				}
				for text := range texts {
					grew = grew || !derived[name][text]
					derived[name][text] = true
				}
			}
		}
	}
	return derived['A']
}

// The parser drops readings that others imply. That must never change the language.
func TestRecursiveGrammarsAgreeWithRewriting(t *testing.T) {
	const maxLength = 7
	texts := []string{""}
	for i := 0; len(texts[i]) < maxLength; i++ {
		texts = append(texts, texts[i]+"1", texts[i]+"2")
	}
	m := mini()
	for seed := range uint64(150) {
		g := randomGrammar(newRandom(seed))
		c, want := m.compile(t, EBNF(g.String())), g.texts(maxLength)
		for _, text := range texts {
			if m.accepts(t, c, text) != want[text] {
				t.Fatalf("%saccepts %q: %v", g, text, !want[text])
			}
		}
	}
}
