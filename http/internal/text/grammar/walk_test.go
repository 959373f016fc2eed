package grammar

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"troupe/http/internal/jsonvalue"
	"troupe/http/internal/text/tokenizer"
	"troupe/messages"
)

// model is a vocabulary to generate with.
type model struct {
	*Compiler
	tok   *tokenizer.Tokenizer
	stops []int32
	// closers are the markers and the tokens with JSON's punctuation.
	closers []int32
}

func loadModel(dir string, stops ...int32) model {
	tok, err := tokenizer.Load(dir)
	if err != nil {
		panic(err)
	}
	// Real models pad their vocabulary.
	m := model{Compiler: NewCompiler(tok, tok.Size()+11, stops, 48<<20), tok: tok, stops: stops}
	for id := range int32(tok.Size()) {
		if tok.IsAdded(id) || strings.ContainsAny(tok.Bytes(id), `"]},:\`) {
			m.closers = append(m.closers, id)
		}
	}
	return m
}

var mini = sync.OnceValue(func() model { return loadModel("../../../../testdata/gemma-4-mini", 1, 106, 50) })

func parse(t testing.TB, text string) jsonvalue.Value {
	t.Helper()
	v, err := jsonvalue.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func (m model) compile(t testing.TB, spec Spec) messages.Constraint {
	t.Helper()
	c, err := m.Compile(t.Context(), spec)
	if err != nil {
		t.Fatalf("%.200s: %v", spec.source, err)
	}
	return c
}

func newRandom(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// generate takes a random walk, and fails at a dead end or where Next and Mask
// disagree. It returns the tokens before the stop, and false if cut by length.
func (m model) generate(t testing.TB, c messages.Constraint, seed uint64, maxTokens int) (ids []int32, stopped bool) {
	t.Helper()
	random := newRandom(seed)
	for len(ids) < maxTokens {
		mask := c.Mask()
		id, ok := m.pick(random, mask)
		if !ok {
			t.Fatalf("dead end after %q", m.bytesOf(ids))
		}
		for _, probe := range []int32{id, m.stops[0], random.Int32N(int32(8 * len(mask))), random.Int32N(400)} {
			if _, ok := c.Next(probe); ok != mask.Allows(probe) {
				t.Fatalf("after %q, Next says %v to %q and Mask does not", m.bytesOf(ids), ok, m.tok.Piece(probe))
			}
		}
		if slices.Contains(m.stops, id) {
			return ids, true
		}
		c, _ = c.Next(id)
		ids = append(ids, id)
	}
	return ids, false
}

// pick favours closers, or strings and lists would hardly end.
func (m model) pick(random *rand.Rand, mask messages.Mask) (int32, bool) {
	var allowed []int32
	if random.IntN(4) == 0 {
		allowed = slices.DeleteFunc(slices.Clone(m.closers), func(id int32) bool { return !mask.Allows(id) })
	}
	if len(allowed) == 0 {
		for i, set := range mask {
			for ; set != 0; set &= set - 1 {
				allowed = append(allowed, int32(8*i+bits.TrailingZeros8(set)))
			}
		}
	}
	if len(allowed) == 0 {
		return 0, false
	}
	return allowed[random.IntN(len(allowed))], true
}

func (m model) bytesOf(ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(m.tok.Bytes(id))
	}
	return text.String()
}

// accepts reports whether text is a whole output, checking each mask on the way.
func (m model) accepts(t testing.TB, c messages.Constraint, text string) bool {
	t.Helper()
	for _, id := range append(m.tok.Encode(text, false), m.stops[0]) {
		next, ok := c.Next(id)
		if ok != c.Mask().Allows(id) {
			t.Fatalf("in %q, Next says %v to %q and Mask does not", text, ok, m.tok.Piece(id))
		}
		if c = next; !ok {
			return false
		}
	}
	return true
}

// example is a spec with texts that it must accept and reject.
type example struct {
	spec      Spec
	good, bad []string
}

func (m model) check(t *testing.T, examples []example) {
	t.Helper()
	for _, e := range examples {
		c := m.compile(t, e.spec)
		for i, text := range slices.Concat(e.good, e.bad) {
			if want := i < len(e.good); m.accepts(t, c, text) != want {
				t.Errorf("%.300s\naccepts %q: %v, want %v", e.spec.source, text, !want, want)
			}
		}
		for seed := range uint64(5) {
			m.generate(t, c, seed, 60)
		}
	}
}

func texts(list ...string) []string { return list }
