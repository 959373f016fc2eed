// Package grammar turns a request for structured output into a
// messages.Constraint: a JSON Schema, a regular expression, a list of choices, an
// EBNF or Lark grammar, structural tags, or a forced tool call.
//
// A constraint allows only valid texts, though not always all of them: it fixes
// the order of properties, for one. It never reaches a dead end, and allows stop
// tokens exactly when the text is complete. What cannot be enforced is an error
// that names it.
//
// Compiling takes turns on the budget's cores, and stops when its client leaves. Its
// limits count steps and bytes, so load never changes what is refused. Constraints
// are pure and safe for concurrent use.
package grammar

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"troupe/http/internal/budget"
	"troupe/http/internal/text/grammar/effort"
	"troupe/http/internal/text/grammar/pushdown"
	"troupe/http/internal/text/tokenizer"
	"troupe/messages"
)

// The limits on one compilation. docs/structured-output.md lists them.
const (
	maxSourceBytes = 4 << 20
	// A grammar is parsed whole before its nodes are counted.
	maxGrammarBytes = 1 << 20
	maxNodes        = 1 << 19
	// maxStates bounds the states of all automata together.
	maxStates = 375_000
	// maxSteps bounds all the work. A step is about 50 ns.
	maxSteps = 50_000_000
	// maxWorkBytes bounds the memory.
	maxWorkBytes = 112 << 20
)

// allowances are the memory that a compilation is tried with. The first is enough
// for nearly every schema, and the second for any one automaton's states.
var allowances = []effort.Allowance{
	effort.Reserving(budget.SmallWorkBytes),
	effort.Reserving(32 << 20),
	effort.Reserving(maxWorkBytes),
}

// ErrRefused matches every error that is a spec's own fault. Any other is that of
// the context or of the budget.
var ErrRefused = errors.New("cannot be used")

// Spec says what the output must look like.
type Spec struct {
	// kind names the spec in errors. With source, it identifies it in the cache.
	kind, source string
	build        func(g *builder, end node) node
}

// Compiler compiles specs for one model, and caches the results.
type Compiler struct {
	// CompactJSON leaves out the optional spaces of JSON. It is set before the first use.
	CompactJSON bool

	vocabulary func() *pushdown.Vocabulary
	// grammars has the compiled grammars, and states what they have met since.
	grammars *cache
	states   *pushdown.Cache
}

// NewCompiler returns a compiler for a model with vocabSize logits, whose output
// ends at any of stopTokens. Its caches take at most cacheBytes together. The first
// use indexes the vocabulary.
func NewCompiler(tok *tokenizer.Tokenizer, vocabSize int, stopTokens []int32, cacheBytes int) *Compiler {
	return &Compiler{
		vocabulary: sync.OnceValue(func() *pushdown.Vocabulary { return pushdown.NewVocabulary(tok, vocabSize, stopTokens) }),
		grammars:   newCache(cacheBytes / 2),
		states:     pushdown.NewCache(cacheBytes / 2),
	}
}

// Compile returns the constraint before any output, for all of a request's choices.
// ctx must last as long as they do, and then end: until then, the grammar and its
// states count against the request.
//
// Compile takes turns and memory of its own, so it must not be called within a turn.
func (c *Compiler) Compile(ctx context.Context, spec Spec) (messages.Constraint, error) {
	if len(spec.source) > maxSourceBytes {
		return nil, spec.refused(fmt.Errorf("it has %d bytes; the limit is %d", len(spec.source), maxSourceBytes))
	}
	key := sha256.Sum256([]byte(spec.kind + ":" + spec.source))
	machine, err := c.grammars.use(ctx, key, func() (*pushdown.Machine, error) { return c.compile(ctx, spec) })
	if err != nil {
		return nil, err
	}
	return machine.Start(ctx), nil
}

func (c *Compiler) compile(ctx context.Context, spec Spec) (machine *pushdown.Machine, err error) {
	vocabulary := c.vocabulary()
	var refusal error
	err = effort.Run(ctx, allowances, func(meter *effort.Meter) { machine, refusal = c.build(meter, vocabulary, spec) })
	switch {
	case errors.Is(err, effort.ErrOutgrown):
		return nil, spec.refused(fmt.Errorf("compiling it takes more than %d MiB; simplify it", maxWorkBytes>>20))
	case err != nil:
		return nil, err
	case refusal != nil:
		return nil, spec.refused(refusal)
	}
	return machine, nil
}

// refused keeps only the start of a long cause, which may quote the spec.
func (s Spec) refused(cause error) error {
	return fmt.Errorf("the %s %w: %.1000s", s.kind, ErrRefused, cause)
}
