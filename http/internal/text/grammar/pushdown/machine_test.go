package pushdown

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"troupe/http/internal/budget"
	"troupe/http/internal/text/grammar/effort"
	"troupe/http/internal/text/grammar/regular"
	"troupe/http/internal/text/tokenizer"
	"troupe/messages"
)

const (
	stop       = 1
	ampleBytes = 1 << 30
)

var mini = sync.OnceValue(func() *Vocabulary {
	tok, err := tokenizer.Load("../../../../../testdata/gemma-4-mini")
	if err != nil {
		panic(err)
	}
	return NewVocabulary(tok, tok.Size(), []int32{stop})
})

// body is the root rule of a grammar.
type body func(b *Builder, self Rule) Node

func machineFor(t *testing.T, cache *Cache, body body) *Machine {
	b := NewBuilder(mini(), effort.Unlimited())
	root := b.NewRule()
	b.Link(root.Start, body(b, root))
	m, err := b.Build(root, cache)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func encode(text string) []int32 { return mini().tokenizer.Encode(text, false) }

// follow feeds text, and checks every token of each mask against Next.
func follow(t *testing.T, m *Machine, text string) (last messages.Constraint, distinctMasks int) {
	c, masks := m.Start(t.Context()), map[*byte]bool{}
	for i, id := range encode(text) {
		mask := c.Mask()
		masks[&mask[0]] = true
		for other := range int32(m.vocabulary.size) {
			if _, ok := c.Next(other); ok != mask.Allows(other) {
				t.Fatalf("at position %d, Next says %v to token %d and Mask does not", i, ok, other)
			}
		}
		var ok bool
		if c, ok = c.Next(id); !ok {
			t.Fatalf("position %d was rejected", i)
		}
	}
	return c, len(masks)
}

// feed returns the constraint after text, or the one that ended on the way.
func feed(t *testing.T, c messages.Constraint, text string) (_ messages.Constraint, cause string) {
	for i, id := range encode(text) {
		next, ok := c.Next(id)
		if ended, hasEnded := next.(messages.EndedConstraint); hasEnded {
			return ended, ended.Ending().Cause
		}
		if !ok {
			t.Fatalf("position %d was rejected", i)
		}
		c = next
	}
	return c, ""
}

func nested(b *Builder, self Rule) Node {
	return b.Either(b.Text("1", b.Call(self, b.Text("2", self.End))), self.End)
}

func TestCountsFarFromTheirBoundsShareAMask(t *testing.T) {
	m := machineFor(t, NewCache(ampleBytes), func(b *Builder, self Rule) Node {
		counter, loop := b.NewCounter(200, 400), b.Fork()
		b.Link(loop, b.Count(counter, 0, b.Character(regular.Characters, loop)), b.Enough(counter, b.Text(".", self.End)))
		return b.Text("'", loop)
	})
	last, masks := follow(t, m, "'"+strings.Repeat("7", 400)+".")
	if limit := 2*m.vocabulary.longestToken + 8; masks > limit || !last.Mask().Allows(stop) {
		t.Errorf("%d masks, want at most %d; complete: %v", masks, limit, last.Mask().Allows(stop))
	}
}

func TestRecursionThatNeedsNoStackBuildsNone(t *testing.T) {
	for name, grammar := range map[string]body{
		"right": func(b *Builder, self Rule) Node { return b.Either(b.Text("7+", b.Call(self, self.End)), self.End) },
		"both sides": func(b *Builder, self Rule) Node {
			return b.Either(b.Call(self, b.Text("+", b.Call(self, self.End))), b.Text("7", self.End))
		},
		"both sides, through another rule": func(b *Builder, self Rule) Node {
			sum := b.Define(func(end Node) Node { return b.Call(self, b.Text("+", b.Call(self, end))) })
			return b.Either(b.Call(sum, self.End), b.Text("7", self.End))
		},
	} {
		if _, masks := follow(t, machineFor(t, NewCache(ampleBytes), grammar), strings.Repeat("7+", 30)); masks > 6 {
			t.Errorf("%s: %d masks", name, masks)
		}
	}
}

func TestStatesOutliveTheCache(t *testing.T) {
	cache := NewCache(4 << 10)
	m := machineFor(t, cache, nested)
	almost, _ := follow(t, m, strings.Repeat("1", 40)+strings.Repeat("2", 39))
	whole, _ := follow(t, m, strings.Repeat("1", 40)+strings.Repeat("2", 40))
	if almost.Mask().Allows(stop) || !whole.Mask().Allows(stop) {
		t.Error("the nesting was lost")
	}
	if m.era.Load() == 1 || cache.Bytes() > cache.limitBytes {
		t.Errorf("the cache was dropped %d times and has %d bytes", m.era.Load()-1, cache.Bytes())
	}
}

func TestTheLargestMachineLosesItsStatesFirst(t *testing.T) {
	cache := NewCache(256 << 10)
	small, growing := machineFor(t, cache, nested), machineFor(t, cache, nested)
	feed(t, small.Start(t.Context()), "1122")
	feed(t, growing.Start(t.Context()), strings.Repeat("1", 2000))
	if small.era.Load() != 1 || growing.era.Load() == 1 {
		t.Errorf("the small machine is in era %d, and the growing one in %d", small.era.Load(), growing.era.Load())
	}
	small.Retire()
	growing.Retire()
	if feed(t, small.Start(t.Context()), "1122"); cache.Bytes() != 0 || len(cache.tables) != 0 {
		t.Errorf("retired machines have %d bytes cached", cache.Bytes())
	}
}

// endingInWords is any letters and then one of count words, each in a loop of its own.
func endingInWords(count int) body {
	return func(b *Builder, self Rule) Node {
		options := make([]Node, count)
		for i := range options {
			word := []byte{}
			for n := i; len(word) < 4; n /= 26 {
				word = append(word, byte('a'+n%26))
			}
			options[i] = b.Fork(b.Text(string(word), self.End))
			b.Link(options[i], b.Character(regular.Set{{Lo: ' ', Hi: ' '}, {Lo: 'a', Hi: 'z'}}, options[i]))
		}
		return b.Either(options...)
	}
}

func TestMaskIsTheSameWhateverIsCached(t *testing.T) {
	for words, wantsShort := range map[int]bool{100: false, 6000: true} {
		want := machineFor(t, NewCache(0), endingInWords(words)).Start(t.Context()).Mask()
		warm := machineFor(t, NewCache(ampleBytes), endingInWords(words))
		for round := range 3 {
			if !slices.Equal(warm.Start(t.Context()).Mask(), want) {
				t.Errorf("%d words: the mask differs in round %d", words, round)
			}
			// The transitions stay, and each round could add more of them.
			warm.current(warm.start).mask.Store(nil)
		}
		if isShort := slices.Equal(want, warm.shortMask(warm.start)); isShort != wantsShort {
			t.Errorf("%d words: only one-byte tokens are allowed: %v", words, isShort)
		}
	}
}

func TestStateIsBounded(t *testing.T) {
	for want, c := range map[string]struct {
		grammar body
		length  int
	}{
		errTooDeep.Error():      {nested, 100_000},
		errTooAmbiguous.Error(): {manyReadings, 2000},
	} {
		_, cause := feed(t, machineFor(t, NewCache(1<<20), c.grammar).Start(t.Context()), strings.Repeat("1", c.length))
		if !strings.Contains(cause, want) {
			t.Errorf("the cause is %q, want %q", cause, want)
		}
	}
}

// manyReadings can end at every byte, and then passes a long chain for each level.
func manyReadings(b *Builder, self Rule) Node {
	chain := self.End
	for range 50_000 {
		chain = b.Fork(chain)
	}
	return b.Text("1", b.Either(b.Call(self, chain), self.End))
}

func TestAllChoicesCountAgainstTheirRequest(t *testing.T) {
	limits := budget.NewLimits(budget.UsualBytes, 2)
	limits.HeldBytes = 4 << 20
	b := budget.New(limits)
	ctx, end := b.Open(t.Context())
	first := machineFor(t, NewCache(ampleBytes), nested).Start(ctx)
	choices, cause := 0, ""
	for ; cause == "" && choices < 100; choices++ {
		_, cause = feed(t, first, strings.Repeat("1", 1000))
	}
	if choices < 4 || !strings.Contains(cause, budget.ErrTooLarge.Error()) || b.HeldBytes() > limits.MostHeldBytes() {
		t.Errorf("choice %d ended with %q, and %d bytes are held", choices, cause, b.HeldBytes())
	}
	if end(); b.HeldBytes() != 0 {
		t.Errorf("%d bytes are held after the request", b.HeldBytes())
	}
}

func TestLongWorkStopsWhenItsClientLeaves(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	cache := NewCache(ampleBytes)
	c := machineFor(t, cache, endingInWords(6000)).Start(ctx)
	leave()
	c.Mask()
	next, _ := c.Next(encode("a")[0])
	if ended, ok := next.(messages.EndedConstraint); !ok || ended.Ending().Reason != messages.ReasonAbort || cache.Bytes() > 1<<20 {
		t.Errorf("got %v, after caching %d bytes", next, cache.Bytes())
	}
}
