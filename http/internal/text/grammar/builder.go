package grammar

import (
	"fmt"

	"troupe/http/internal/text/grammar/effort"
	"troupe/http/internal/text/grammar/pushdown"
	"troupe/http/internal/text/grammar/regular"
)

type (
	node = pushdown.Node
	// fragment adds a part of a grammar before next, and returns its start.
	fragment func(next node) node
	// spelling adds one character of a set, as some syntax writes it.
	spelling func(set regular.Set, next node) node
)

const never = pushdown.Never

// builder is the state of one compilation.
type builder struct {
	*pushdown.Builder
	meter    *effort.Meter
	automata *regular.Builder
	// rules and languages remember what was built, by a description of it.
	rules     map[string]pushdown.Rule
	languages map[string]*regular.Language
	// states counts those of all automata, including the ones on the way to others.
	states int
	// subject says which part of the spec is being built, for errors.
	subject string
	// compactJSON is [Compiler.CompactJSON].
	compactJSON bool
}

// refusal is a spec's fault on its way up the stack. It travels by panic, as in
// regexp/syntax, and never leaves build.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

// build compiles a spec. An error is the spec's fault.
func (c *Compiler) build(meter *effort.Meter, vocabulary *pushdown.Vocabulary, spec Spec) (machine *pushdown.Machine, err error) {
	g := &builder{
		Builder: pushdown.NewBuilder(vocabulary, meter), meter: meter, automata: regular.NewBuilder(meter),
		rules: map[string]pushdown.Rule{}, languages: map[string]*regular.Language{}, compactJSON: c.CompactJSON,
	}
	defer func() {
		if cause := recover(); cause != nil {
			r, ok := cause.(refusal)
			if !ok {
				panic(cause)
			}
			err = fmt.Errorf("%s%w", g.subject, r.error)
		}
	}()
	root := g.Define(func(end node) node { return spec.build(g, end) })
	g.checkLimits(0)
	return g.Build(root, c.states)
}

// checkLimits runs in every loop whose length the spec decides, and counts as a step.
func (g *builder) checkLimits(comingNodes int) {
	if g.Size()+comingNodes > maxNodes {
		refuse("it needs more than %d grammar nodes; simplify it", maxNodes)
	}
	g.spend(1)
}

// spend bounds time by a count, which unlike the clock refuses the same specs on
// a busy machine as on an idle one.
func (g *builder) spend(steps int) {
	if g.meter.Steps()+steps > maxSteps {
		refuse("compiling it takes more than %d steps; simplify it, above all its patterns and the options of any oneOf", maxSteps)
	}
	g.meter.Spend(steps)
}

// bytesPerStep is how much text is copied, compared or hashed in one step.
const bytesPerStep = 32

// shared calls a rule that is built once for each name.
func (g *builder) shared(name string, body fragment, next node) node {
	if _, ok := g.rules[name]; !ok {
		g.rules[name] = g.Define(body)
	}
	return g.Call(g.rules[name], next)
}

// literal is Text for strings of any size.
func (g *builder) literal(text string, next node) node {
	g.checkLimits(len(text))
	g.spend(len(text) / 4)
	return g.Text(text, next)
}

// remembered builds a language once for each name, and refuses under that name.
func (g *builder) remembered(name string, build func() (*regular.Language, error)) *regular.Language {
	g.spend(1 + len(name)/bytesPerStep)
	if g.languages[name] == nil {
		g.languages[name] = g.must(name)(build())
	}
	return g.languages[name]
}

// must returns a function that unwraps a language, or refuses what it names.
func (g *builder) must(name string) func(*regular.Language, error) *regular.Language {
	return func(l *regular.Language, err error) *regular.Language {
		if err != nil {
			refuse("%.200s cannot be enforced: %w", name, err)
		}
		g.states += len(l.States)
		if g.states > maxStates {
			refuse("it has too many patterns, bounds or options of a oneOf; simplify it")
		}
		g.spend(len(l.States))
		return l
	}
}

// literals returns the language of exactly these texts.
func (g *builder) literals(texts []string) *regular.Language {
	bytes := 0
	for _, text := range texts {
		bytes += len(text)
	}
	g.checkLimits(bytes)
	return g.automata.Literals(texts)
}

// has reports whether text is in l.
func (g *builder) has(l *regular.Language, text string) bool {
	g.spend(1 + len(text)/4)
	return l.Has(text)
}

func (g *builder) matching(pattern string) *regular.Language {
	return g.remembered("/"+pattern+"/", func() (*regular.Language, error) { return g.automata.Matching(pattern) })
}

// regex adds the texts that pattern matches whole.
func (g *builder) regex(pattern string, next node) node {
	return g.language(g.matching(pattern), g.Character, next)
}

func (g *builder) language(l *regular.Language, spell spelling, next node) node {
	return g.countedLanguage(l, spell, g.NewCounter(0, pushdown.Unlimited), next)
}

// countedLanguage adds l, counting its characters.
func (g *builder) countedLanguage(l *regular.Language, spell spelling, length pushdown.Counter, next node) node {
	g.checkLimits(len(l.States))
	g.spend(2 * l.Size())
	nodes := make([]node, len(l.States))
	for i := range nodes {
		nodes[i] = g.Fork()
	}
	distances := l.Distances()
	for i, state := range l.States {
		g.checkLimits(0)
		if state.Accepts {
			g.Link(nodes[i], g.Enough(length, next))
		}
		targets, sets := groupByTarget(state.Edges)
		for _, to := range targets {
			g.Link(nodes[i], g.Count(length, distances[to], spell(sets[to], nodes[to])))
		}
	}
	return nodes[0]
}

func groupByTarget(edges []regular.Edge) (targets []int, sets map[int]regular.Set) {
	sets = map[int]regular.Set{}
	for _, e := range edges {
		if sets[e.To] == nil {
			targets = append(targets, e.To)
		}
		sets[e.To] = append(sets[e.To], e.Range)
	}
	return targets, sets
}

// repeat adds body from least to most times.
func (g *builder) repeat(body fragment, least, most int, next node) node {
	start := next
	if most == pushdown.Unlimited {
		start = g.Fork(next)
		again := body(start)
		g.Link(start, again)
		if least > 0 {
			start, least = again, least-1
		}
	}
	for range most - least {
		g.checkLimits(0)
		start = g.Either(body(start), next)
	}
	for range least {
		g.checkLimits(0)
		start = body(start)
	}
	return start
}
