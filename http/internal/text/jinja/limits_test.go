package jinja

import (
	"errors"
	"strings"
	"testing"

	"troupe/http/internal/budget"
	"troupe/http/internal/jsonvalue"
)

// workOf returns the work that a render counts.
func workOf(t *testing.T, source string) (work int) {
	template, err := Parse(source)
	if err != nil {
		t.Fatal(err)
	}
	r := &renderer{ctx: t.Context(), usage: newUsage(budget.NewHold(t.Context()), jsonvalue.Value{}), scope: &scope{}, globals: &dict{}}
	r.run(template.body)
	return r.work
}

// No clock ends a render, so one step must not hide work that grows with its operands.
func TestWorkGrowsWithWhatAStepGoesThrough(t *testing.T) {
	const operands = "{% set s = 'a' * 50000 %}{% set l = [1] * 50000 %}"
	before := workOf(t, operands)
	for _, expression := range []string{
		"'b' in s", "2 in l", "s == s", "s < s", "s[0]", "s[:1]", "s | length", "s | last", "s.count('b')", "s.isalpha()",
		"'a'.strip(s)", "l | select('none')", "l | sum", "[s] | map('length')", "[s] | map(attribute=0)", "[s] | unique",
		"{s: 1}", "{}[s]", "{}.get(s)", "s | int", "s is sameas s",
	} {
		if work := workOf(t, operands+"{% set result = "+expression+" %}") - before; work < 300 {
			t.Errorf("%s counts as %d units", expression, work)
		}
	}
}

func TestWorkIsLimited(t *testing.T) {
	const source = "{% set s = 'a' * 10**6 %}{% for i in range(100000) %}{{ i if 'b' in s else 0 * i }}{% endfor %}"
	if _, err := render(t.Context(), source, jsonvalue.Value{}); err == nil || !strings.Contains(err.Error(), "units of work") {
		t.Errorf("got %v", err)
	}
}

func TestMemoryCountsAgainstTheRequest(t *testing.T) {
	limits := budget.NewLimits(budget.UsualBytes, 2)
	limits.HeldBytes = 16 << 20
	b := budget.New(limits)
	for _, source := range []string{
		"{% set ns = namespace(kept=[]) %}{% for i in range(100) %}{% set ns.kept = ns.kept + ['a' * 10**6] %}{% endfor %}",
		"{% for i in range(100000) %}" + strings.Repeat("a", 100) + "{% endfor %}",
	} {
		ctx, end := b.Open(t.Context())
		template, err := ParseUntrusted(ctx, source)
		if err == nil {
			_, err = template.Render(ctx, jsonvalue.Value{})
		}
		if !errors.Is(err, budget.ErrTooLarge) || b.HeldBytes() != 0 {
			t.Errorf("%.60s gave %v, and left %d bytes held", source, err, b.HeldBytes())
		}
		end()
	}
}
