package jinja

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"troupe/http/internal/jsonvalue"
)

func reference(t testing.TB) (variables jsonvalue.Value, cases []jsonvalue.Member) {
	file, err := jsonvalue.ReadFile("testdata/cases.json")
	if err != nil {
		t.Fatal(err)
	}
	return file.Get("variables"), file.Get("cases").Members()
}

func render(ctx context.Context, source string, variables jsonvalue.Value) (string, error) {
	template, err := Parse(source)
	if err != nil {
		return "", err
	}
	return template.Render(ctx, variables)
}

func TestSnippetsMatchJinja(t *testing.T) {
	variables, cases := reference(t)
	for _, c := range cases {
		got, err := render(t.Context(), c.Key, variables)
		if (err != nil) != c.Value.IsNull() || got != c.Value.Text() {
			t.Errorf("%s\nerror %v\n got %s\nwant %s", c.Key, err, got, c.Value.Text())
		}
	}
}

const endless = "{% for i in range(100000) %}{% for j in range(100000) %}{% if i < j %}{% endif %}{% endfor %}{% endfor %}"

func TestErrorsNameTheirCause(t *testing.T) {
	const nesting = "{% set ns = namespace(v=[1]) %}{% for i in range(20000) %}{% set ns.v = [ns.v] %}{% endfor %}"
	for _, c := range []struct{ source, want string }{
		{"a\n{{ raise_exception('roles must alternate') }}", "line 2: roles must alternate"},
		{"{{ message.role }}", "message is undefined"},
		{"{% include '../config.json' %}", `"include"`},
		{"{% extends 'base' %}", `"extends"`},
		{"{% import 'base' as b %}", `"import"`},
		{"{{ 1 | urlize }}", `"urlize"`},
		{"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "levels deep"},
		{endless, "steps"},
		{nesting + "{{ ns.v }}", "levels deep"},
		{nesting + "{{ ns.v | tojson }}", "levels deep"},
		{"{{ " + strings.Repeat("(", 1000) + " }}", "levels deep"},
		{"{{ 'ab' * 10**12 }}", "limit of 32 MiB"},
		{"{{ [1] * 10**12 }}", "limit of 32 MiB"},
		{"{% set s = 'a' * 10**5 %}{{ s.replace('a', s) }}", "limit of 32 MiB"},
		{"{{ (['a' * 10**6] * 10**3) | join }}", "limit of 32 MiB"},
		{strings.Repeat("a", maxSourceBytes+1), "the limit is"},
	} {
		if _, err := render(t.Context(), c.source, jsonvalue.Value{}); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80s gave %v, want %s", c.source, err, c.want)
		}
	}
}

func TestRenderStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := render(ctx, endless, jsonvalue.Value{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// FuzzRender checks that any source gives output or an error, never a panic.
func FuzzRender(f *testing.F) {
	variables, cases := reference(f)
	for _, c := range cases {
		f.Add(c.Key)
	}
	f.Fuzz(func(t *testing.T, source string) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if output, err := render(ctx, source, variables); err != nil && output != "" || len(output) > maxValueBytes {
			t.Fatalf("%d bytes of output with error %v", len(output), err)
		}
	})
}
