package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// namedSchema is one of the schemas that the grammar package's tests use too.
type namedSchema struct {
	name      string
	source    json.RawMessage
	validator *jsonschema.Schema
}

func structuredSchemas(t testing.TB) (schemas []namedSchema) {
	data, err := os.ReadFile(filepath.Join(root, "http", "internal", "text", "grammar", "testdata", "schemas.json"))
	must(t, err)
	var sources map[string]json.RawMessage
	must(t, json.Unmarshal(data, &sources))
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		schemas = append(schemas, newNamedSchema(t, name, string(sources[name])))
	}
	return schemas
}

func newNamedSchema(t testing.TB, name, source string) namedSchema {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	must(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	must(t, compiler.AddResource("mem:///schema.json", document))
	validator, err := compiler.Compile("mem:///schema.json")
	must(t, err)
	return namedSchema{name, json.RawMessage(source), validator}
}

func (n namedSchema) request(seed, maxTokens int, thinking bool) body {
	return ask("Hello").with(body{
		"temperature": 1.5, "seed": seed, "max_tokens": maxTokens,
		"chat_template_kwargs": body{"enable_thinking": thinking},
		"response_format":      body{"type": "json_schema", "json_schema": body{"name": "answer", "schema": n.source}},
	})
}

// checkStructured asks for one output under each schema, every other one with
// thinking. All that were not cut by length must be valid.
func (s *server) checkStructured(schemas []namedSchema, round, maxTokens int) (replies []reply, valid int) {
	s.t.Helper()
	thinks := func(i int) bool { return (i+round)%2 == 0 }
	var requests []body
	for i, schema := range schemas {
		requests = append(requests, schema.request(round*len(schemas)+i, maxTokens, thinks(i)))
	}
	replies = s.chatAll(requests)
	for i, r := range replies {
		if r.FinishReason == "length" {
			continue
		}
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(r.Content))
		if err == nil {
			err = schemas[i].validator.Validate(instance)
		}
		if err != nil || r.Reasoning != "" && !thinks(i) {
			s.t.Errorf("%s, round %d: reasoning %q, content %q: %v", schemas[i].name, round, r.Reasoning, r.Content, err)
			continue
		}
		valid++
	}
	return replies, valid
}

func TestStructuredOutputWithThinkingAndSpeculation(t *testing.T) {
	schemas := slices.DeleteFunc(structuredSchemas(t), func(n namedSchema) bool {
		return !slices.Contains([]string{"date", "discriminated union", "integer range", "mixed enum", "small set", "zod optional"}, n.name)
	})
	plain, valid := start(t, parserFlags...).checkStructured(schemas, 0, 80)
	thought := slices.ContainsFunc(plain, func(r reply) bool { return r.Reasoning != "" && r.FinishReason == "stop" })
	if valid < len(schemas)/2 || !thought {
		t.Errorf("%d of %d outputs were whole and valid; one followed a thought: %v", valid, len(schemas), thought)
	}
	drafted, _ := start(t, append([]string{speculation(4)}, parserFlags...)...).checkStructured(schemas, 0, 80)
	for i := range schemas {
		expectSame(t, schemas[i].name, drafted[i], plain[i])
	}
}

func TestConditionsExclusionsAndSetsOfObjectsAreEnforced(t *testing.T) {
	const flags = `"properties": {"a": {"type": "boolean"}, "b": {"type": "boolean"}}`
	schemas := []namedSchema{
		newNamedSchema(t, "dependentRequired", `{`+flags+`, "required": ["b"], "dependentRequired": {"b": ["a"]}}`),
		newNamedSchema(t, "dependentSchemas", `{`+flags+`, "dependentSchemas": {"a": {"properties": {"b": {"const": true}}}}}`),
		newNamedSchema(t, "oneOf", `{`+flags+`, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}`),
		newNamedSchema(t, "not", `{"type": "integer", "minimum": 1, "maximum": 9, "not": {"multipleOf": 2}}`),
		newNamedSchema(t, "if", `{`+flags+`, "if": {"required": ["a"]}, "then": {"maxProperties": 1}, "else": {"required": ["b"]}}`),
		newNamedSchema(t, "uniqueItems", `{"items": {`+flags+`, "required": ["a"]}, "uniqueItems": true}`),
	}
	s := start(t, parserFlags...)
	valid := 0
	for round := range 2 {
		_, count := s.checkStructured(schemas, round, 80)
		valid += count
	}
	if valid < len(schemas) {
		t.Errorf("only %d outputs were whole and valid", valid)
	}
}
