package regular

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
)

// These keep a refusal well under a second (BenchmarkOversized in package grammar).
const (
	maxPatternBytes = 64 << 10
	maxPatternSteps = 12_000_000
)

// Matching returns the strings that pattern matches from start to end.
func (b *Builder) Matching(pattern string) (*Language, error) { return b.compile(pattern, false) }

// Containing returns the strings in which pattern matches anywhere, which is
// what JSON Schema means by a pattern.
func (b *Builder) Containing(pattern string) (*Language, error) { return b.compile(pattern, true) }

// spend counts work on patterns, which all of a request's share a limit for.
func (b *Builder) spend(steps int) {
	b.patternSteps += steps
	b.meter.Spend(steps)
}

func (b *Builder) isOverLimit() bool { return b.patternSteps > maxPatternSteps }

func (b *Builder) compile(pattern string, anywhere bool) (*Language, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(pattern), maxPatternBytes)
	}
	// Parsing cannot be stopped, so its work is counted beforehand. A Unicode class
	// has hundreds of ranges.
	steps := 16*len(pattern) + 4000*(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	if b.patternSteps+steps > maxPatternSteps {
		return nil, errTooLarge
	}
	const bytesPerStep = 4
	b.meter.Use(bytesPerStep * steps)
	defer b.meter.Free(bytesPerStep * steps)
	pieces := translate(pattern)
	b.spend(steps + foldingSteps(pieces))
	if b.isOverLimit() {
		return nil, errTooLarge
	}
	return b.determinize(pieces, anywhere, anywhere)
}

var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	// wideRange is the end of a range in a class, if that may lie beyond Latin-1.
	wideRange = regexp.MustCompile(`-(?:\\x\{([[:xdigit:]]+)\}|([^\x00-\xff]))`)
)

// foldingSteps is the parser's work on ranges where case is ignored. It goes through
// them one character at a time.
func foldingSteps(pieces []string) (steps int) {
	const lastCased = 0x1e943
	pattern := strings.Join(pieces, "")
	if !ignoresCase.MatchString(pattern) {
		return 0
	}
	for _, groups := range wideRange.FindAllStringSubmatch(pattern, -1) {
		last, _ := strconv.ParseInt(groups[1], 16, 32) // It is 0 for a character as such.
		for _, c := range groups[2] {
			last = int64(c)
		}
		steps += int(min(last, lastCased))
	}
	return steps
}

// unrolled counts an expression's characters once its repeats are written out.
func unrolled(r *syntax.Regexp) int {
	size := 1
	if r.Op == syntax.OpLiteral {
		size = len(r.Rune)
	}
	for _, sub := range r.Sub {
		size += unrolled(sub)
	}
	if r.Op == syntax.OpRepeat {
		return (size - 1) * max(r.Min, r.Max, 1)
	}
	return size
}

func program(pattern string, anyPrefix bool) (*syntax.Prog, []string, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, nil, fmt.Errorf("%w (not supported: backreferences, lookbehind, and counts above 1000)", err)
	}
	if unrolled(parsed) > maxStates {
		return nil, nil, errTooLarge
	}
	if anyPrefix {
		skip := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
		parsed = &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{skip, parsed}}
	}
	prog, err := syntax.Compile(parsed.Simplify())
	if err == nil && slices.ContainsFunc(prog.Inst, func(i syntax.Inst) bool {
		return i.Op == syntax.InstEmptyWidth && syntax.EmptyOp(i.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
	}) {
		err = errors.New(`word boundaries (\b, \B) and multi-line anchors are not supported`)
	}
	return prog, parsed.CapNames(), err
}
