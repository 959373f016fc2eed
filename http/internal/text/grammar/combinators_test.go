package grammar

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestConditionsAndExclusionsAllowWhatModelsWrite(t *testing.T) {
	s := func(text string) Spec { return JSONSchema(parse(t, text)) }
	const abc = `"properties": {"a": {"type": "integer"}, "b": {"type": "integer"}, "c": {"type": "integer"}}`
	mini().check(t, []example{
		{s(`{` + abc + `, "dependentRequired": {"c": ["a"]}}`), texts(`{}`, `{"b": 1}`, `{"a": 1, "c": 2}`), texts(`{"c": 1}`, `{"b": 1, "c": 1}`)},
		{s(`{` + abc + `, "dependencies": {"a": ["b"], "b": {"properties": {"c": {"minimum": 5}}}}}`),
			texts(`{"c": 1}`, `{"a": 1, "b": 2, "c": 5}`), texts(`{"a": 1}`, `{"b": 2, "c": 1}`)},
		{s(`{` + abc + `, "dependentSchemas": {"a": {"not": {"required": ["b"]}}}}`), texts(`{"a": 1}`, `{"b": 1}`), texts(`{"a": 1, "b": 1}`)},
		{s(`{` + abc + `, "oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]}`),
			texts(`{"a": 1}`, `{"a": 1, "b": 2}`, `{"b": 1, "c": 2}`), texts(`{}`, `{"a": 1, "b": 2, "c": 3}`)},
		{s(`{` + abc + `, "if": {"properties": {"a": {"const": 1}}, "required": ["a"]}, "then": {"required": ["b"]}, "else": {"required": ["c"]}}`),
			texts(`{"a": 1, "b": 2}`, `{"a": 12, "c": 2}`, `{"c": 1}`), texts(`{"a": 1, "c": 2}`, `{"a": 2, "b": 2}`, `{}`)},
		{s(`{"oneOf": [{"type": "number"}, {"type": "integer"}]}`), texts(`1.5`), texts(`1`, `1.0`, `1e2`)},
		{s(`{"type": "string", "not": {"anyOf": [{"enum": ["no"]}, {"pattern": "^x"}]}}`), texts(`""`, `"not"`, `"世x"`), texts(`"no"`, `"xy"`, `"n\u006f"`)},
		{s(`{"enum": [{"a": 1}, {"a": "x"}], "properties": {"a": {"maxLength": 1}}, "not": {"properties": {"a": {"type": "integer"}}}}`),
			texts(`{"a": "x"}`), texts(`{"a": 1}`)},
		{s(`{"not": {"type": ["string", "object"]}}`), texts(`1`, `null`, `["a"]`), texts(`"a"`, `{}`)},
		{s(`{"oneOf": [{"items": {"type": "string"}}, {"items": {"type": "null"}}]}`), texts(`["a", "b"]`, `[null]`), texts(`[]`)},
	})
}

func TestSetsOfObjectsAndArrays(t *testing.T) {
	s := func(text string) Spec { return JSONSchema(parse(t, text)) }
	const people = `{"uniqueItems": true, "minItems": 2, "items": {"required": ["name"], "properties": {
		"name": {"type": "string"}, "size": {"type": "number"}, "tags": {"items": {"type": "string"}, "uniqueItems": true}}}}`
	mini().check(t, []example{
		{s(people),
			texts(`[{"name": "a"}, {"name": "a", "size": 1.5}]`, `[{"name": "a ]"}, {"name": "a]"}]`, `[{"name": "\"}"}, {"name": "\\"}]`,
				`[{"name": "", "tags": ["a", "b"]}, {"name": "", "tags": ["a"]}]`),
			texts(`[{"name": "a"}, { "name":"a" }]`, `[{"name": "a"}, {"name": "\u0061"}]`, `[{"name": "", "size": 1}, {"name": "", "size": 1.0}]`,
				`[{"name": "", "tags": ["a"]}, {"name": "", "tags": ["a"]}]`, `[{"name": "", "tags": ["a", "a"]}, {"name": "b"}]`)},
		{s(`{"uniqueItems": true}`), texts(`[[1, 1], [1], {"a": []}, {"a": {}}, 1.0]`), texts(`[[1], [ 1]]`, `[{"a": 1, "b": 2}, {"b": 2, "a": 1}]`)},
		{s(`{"uniqueItems": true, "items": {"anyOf": [{"properties": {"a": {}, "b": {}}}, {"properties": {"b": {}, "a": {}}}]}}`),
			texts(`[{"a": 1, "b": 2}]`), texts(`[{"a": 1, "b": 2}, {"b": 2, "a": 1}]`)},
		{ToolCalls(Gemma4Calls, []Tool{{Name: "f", Parameters: parse(t, `{"properties": {"x": `+people+`}}`)}}, false),
			texts(`<|tool_call>call:f{x:[{name:<|"|>"\<|"|>},{name:<|"|>}]<|"|>}]}<tool_call|>`),
			texts(`<|tool_call>call:f{x:[{name:<|"|>"\<|"|>},{name:<|"|>"\<|"|>}]}<tool_call|>`)},
	})
}

// randomSchema draws from few names and values, so that its parts often overlap.
func randomSchema(random *rand.Rand, depth int) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	if depth == 0 {
		return pick(`{}`, `{"type": "boolean"}`, `{"enum": [1, 2, "a", null]}`, `{"const": 1.0}`, `{"type": "integer", "minimum": 0, "maximum": 3}`,
			`{"type": "number", "exclusiveMinimum": 1, "maximum": 2}`, `{"pattern": "^[ab]?$"}`, `{"type": "string", "maxLength": 1}`,
			`{"required": ["a"]}`, `{"required": ["a", "b"]}`, `{"maxProperties": 1}`, `{"minItems": 2}`, `{"enum": [[], {"a": 1}]}`)
	}
	sub := func() string { return randomSchema(random, random.IntN(depth)) }
	kinds := []func() string{
		func() string { return fmt.Sprintf(`"properties": {"a": %s, "b": %s}`, sub(), sub()) },
		func() string { return `"required": ` + pick(`["a"]`, `["b"]`, `["c"]`) },
		func() string { return `"additionalProperties": ` + pick("false", sub()) },
		func() string { return fmt.Sprintf(`"items": %s, "uniqueItems": %s`, sub(), pick("true", "false")) },
		func() string { return fmt.Sprintf(`"oneOf": [%s, %s]`, sub(), sub()) },
		func() string { return fmt.Sprintf(`"anyOf": [%s, %s]`, sub(), sub()) },
		func() string { return `"not": ` + sub() },
		func() string { return fmt.Sprintf(`"if": %s, "then": %s, "else": %s`, sub(), sub(), sub()) },
		func() string {
			return fmt.Sprintf(`"dependentSchemas": {"a": %s}, "dependentRequired": {"b": ["a"]}`, sub())
		},
	}
	var keywords []string
	for _, i := range random.Perm(len(kinds))[:1+random.IntN(3)] {
		keywords = append(keywords, kinds[i]())
	}
	return "{" + strings.Join(keywords, ", ") + "}"
}

// checkRandomSchemas validates random outputs under each schema that is not refused.
func (m model) checkRandomSchemas(t *testing.T, count uint64) {
	finished := uint64(0)
	for seed := range count {
		s := parse(t, randomSchema(newRandom(seed), 2+int(seed%2)))
		c, err := m.Compile(t.Context(), JSONSchema(s))
		if errors.Is(err, ErrRefused) {
			continue
		}
		validate := validator(t, s)
		for walk := range uint64(6) {
			ids, stopped := m.generate(t, c, seed<<8+walk, 60)
			if !stopped {
				continue
			}
			finished++
			if err := validate(m.bytesOf(ids)); err != nil {
				t.Fatalf("%s\ngave %q: %v", s, m.bytesOf(ids), err)
			}
		}
	}
	if finished < 2*count {
		t.Errorf("only %d outputs were finished", finished)
	}
}

func TestRandomSchemasGiveValidOutputs(t *testing.T) { mini().checkRandomSchemas(t, 150) }
