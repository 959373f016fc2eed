//go:build long

package grammar

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"
)

// listOf joins count copies of format, each given its index.
func listOf(count int, format, separator string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, separator)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// The limits must lie above what clients send.
func TestLargeSpecsCompile(t *testing.T) {
	tools := make([]Tool, 1000)
	for i := range tools {
		tools[i] = Tool{Name: fmt.Sprint("look_up_record_", i), Parameters: parse(t, fmt.Sprintf(`{"required": ["identifier"], "properties": {
			"identifier": {"pattern": "^id%[1]d-[a-z0-9]{4,8}$"}, "page_size": {"type": "integer", "minimum": 1, "maximum": 1%[1]d},
			"order": {"enum": ["ascending", "descending"]}, "created_after": {"format": "date-time"}, "labels": {"items": {"type": "string"}}}}`, i))}
	}
	var everyFormat []string
	for format := range formats {
		everyFormat = append(everyFormat, fmt.Sprintf(`%[1]q: {"format": %[1]q}`, format))
	}
	for _, spec := range []Spec{
		ToolCalls(Gemma4Calls, tools, true),
		ToolCalls(HermesCalls, tools, true),
		JSONSchema(parse(t, `{"properties": {`+strings.Join(everyFormat, ",")+`}}`)),
		JSONSchema(parse(t, `{"oneOf": [`+listOf(1000, `{"const": "option %d"}`, ",")+`]}`)),
		Choice(strings.Split(listOf(10_000, "%d is an option", ","), ",")),
		Regex(listOf(3000, "%d words", "|")),
	} {
		if _, err := mini().Compile(t.Context(), spec); err != nil {
			t.Errorf("%.100s: %v", spec.source, err)
		}
	}
}

// BenchmarkOversized reports the processor time that each refusal takes.
func BenchmarkOversized(b *testing.B) {
	properties := func(count int, format string) Spec {
		return JSONSchema(parse(b, `{"properties": {`+listOf(count, `"p%[1]d": `+format, ",")+`}}`))
	}
	for _, c := range []struct {
		name string
		spec Spec
	}{
		{"long regex", Regex(strings.Repeat("a", 4_000_000))},
		{"folded ranges", Regex("(?i)" + strings.Repeat(`[B-\x{1e942}]`, 4000))},
		{"empty repeats", EBNF(`root ::= ""{500000}{500000}`)},
		{"empty options", EBNF(`root ::= (` + strings.Repeat("|", 100_000) + `){500000}`)},
		{"open optionals", EBNF("start: " + strings.Repeat("[", 190) + strings.Repeat("a", 1_000_000))},
		{"many expansions", JSONSchema(parse(b, `{"$defs": {"d": {"allOf": [`+listOf(13, `{"anyOf": [{"minItems": %d}, {}]}`, ",")+
			`, false]}}, "properties": {`+listOf(5000, `"p%d": {"$ref": "#/$defs/d"}`, ",")+`}}`))},
		{"open brackets", Regex(strings.Repeat("[", 60_000))},
		{"subsets", Regex(`[ab]*a[ab]{30}`)},
		{"repeats", Regex(strings.Repeat(`a{1000}`, 3000))},
		{"letters", Regex(strings.Repeat(`\pL{1000}`, 50))},
		{"classes", Regex(strings.Repeat(`(?i)[\pL\pN]`, 5000))},
		{"optionals", Regex(strings.Repeat(`.{0,1000}`, 50))},
		{"lookaheads", Regex(listOf(16, `(?=.*a%d.{9})`, "") + ".*")},
		{"many patterns", properties(2000, `{"pattern": "^%[1]d[ab]*a[ab]{12}$"}`)},
		{"many bounds", properties(40_000, `{"minimum": %[1]d.5, "maximum": 1e30}`)},
		{"many multiples", properties(2000, `{"type": "integer", "multipleOf": 1%[1]d}`)},
		{"many lengths", properties(2000, `{"pattern": "^a+$", "minLength": 9%[1]d}`)},
		{"many properties", properties(100_000, `{"const": "%[1]d"}`)},
		{"many options", JSONSchema(parse(b, `{"oneOf": [`+listOf(40_000, `{"const": "a long option %d"}`, ",")+`]}`))},
		{"alternatives", JSONSchema(parse(b, `{"allOf": [`+listOf(30, `{"anyOf": [{"minimum": %d}, {"maximum": 99}]}`, ",")+`]}`))},
		{"long enum", JSONSchema(parse(b, `{"enum": [`+listOf(100_000, `"%d is a rather long constant"`, ",")+`]}`))},
		{"long choice", Choice(strings.Split(listOf(100_000, "%d is a rather long option", ","), ","))},
		{"long grammar", EBNF("root ::= " + listOf(40_000, `"%d is long" [a-z]+`, " | "))},
		{"grammar repeats", EBNF(`root ::= "ab"{10000}{10000}`)},
	} {
		b.Run(c.name, func(b *testing.B) {
			began := processorTime()
			for b.Loop() {
				if _, err := mini().Compiler.compile(b.Context(), c.spec); !errors.Is(err, ErrRefused) {
					b.Errorf("it was not refused: %v", err)
				}
			}
			b.ReportMetric((processorTime()-began).Seconds()/float64(b.N), "cpu-s/op")
		})
	}
}
