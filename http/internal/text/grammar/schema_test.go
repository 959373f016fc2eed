package grammar

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"troupe/http/internal/jsonvalue"
)

func testSchemas(t testing.TB) []jsonvalue.Member {
	file, err := jsonvalue.ReadFile("testdata/schemas.json")
	if err != nil {
		t.Fatal(err)
	}
	return file.Members()
}

// validator checks JSON with an independent implementation.
func validator(t testing.TB, s schema) func(text string) error {
	validate, err := loadValidator(s)
	if err != nil {
		t.Fatal(err)
	}
	return validate
}

func loadValidator(s schema) (func(text string) error, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(s.String()))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource("mem:///schema.json", document); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile("mem:///schema.json")
	if err != nil {
		return nil, err
	}
	return func(text string) error {
		instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil || !utf8.ValidString(text) {
			return fmt.Errorf("not JSON in UTF-8: %w", err)
		}
		return compiled.Validate(instance)
	}, nil
}

// checkWalks validates random outputs under every test schema.
func (m model) checkWalks(t *testing.T, walks uint64) {
	for _, s := range testSchemas(t) {
		t.Run(s.Key, func(t *testing.T) {
			c, validate, finished := m.compile(t, JSONSchema(s.Value)), validator(t, s.Value), uint64(0)
			for seed := range walks {
				ids, stopped := m.generate(t, c, seed, 2000)
				if !stopped {
					continue
				}
				finished++
				if err := validate(m.bytesOf(ids)); err != nil || m.tok.Decode(ids, true) != m.bytesOf(ids) {
					t.Fatalf("seed %d gave %q: %v", seed, m.bytesOf(ids), err)
				}
			}
			if finished < (walks+1)/2 {
				t.Errorf("only %d of %d walks finished", finished, walks)
			}
		})
	}
}

func TestRandomOutputsAreValid(t *testing.T) { mini().checkWalks(t, 20) }

func TestSchemasAllowWhatModelsWrite(t *testing.T) {
	s := func(text string) Spec { return JSONSchema(parse(t, text)) }
	const person = `{"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}, "required": ["name"], "maxItems": null, "type": "object"}`
	mini().check(t, []example{
		{s(person),
			texts(`{"name":"Ada"}`, `{"name": "", "age": 36}`, `{ "name": "世\n\u00e9\ud83d\ude42", "age": -1 }`),
			texts(`{}`, `{"name": "Ada"`, `{"name": "Ada"} `, `{"name": "Ada",}`, `{"name": "<turn|>"}`, `{"name": "<|"|>"}`, "{\"name\": \"\n\"}",
				`{"name": "\ud83d"}`, `{"name": "A", "x": 1}`, `{"name": "A", "age": 01}`, "{\n\"name\": \"\"}", `{  "name": ""}`)},
		{JSONObject(), texts(`{}`, `{"a": [1.5e-3, {"b": [[]]}, null], "": true}`), texts(`[]`, `{a: 1}`, `{"a": 1.}`)},
		{s(`{"maxLength": 3, "minLength": 2.0}`), texts(`"ab"`, `"🙂\né"`), texts(`"a"`, `"abcd"`, `12`)},
		{s(`{"maxLength": 1e9}`), texts(`"` + strings.Repeat("word ", 500) + `"`), nil},
		{s(`{"exclusiveMinimum": 0, "maximum": 1}`), texts(`1`, `1.00`, `0.0001`), texts(`0`, `0.0`, `1.01`, `-0.5`)},
		{s(`{"format": "date"}`), texts(`"2024-02-29"`, `"2000-02-29"`, `"1999-12-31"`), texts(`"2023-02-29"`, `"1900-02-29"`, `"2024-04-31"`)},
		{s(`{"format": "email"}`), texts(`"ada.l+x@mail.example-1.org"`), texts(`"ada@"`)},
		{s(`{"format": "uri"}`), texts(`"https://example.com:8080/a/b%20c?q=1#top"`), texts(`"example"`)},
		{s(`{"type": "string", "format": "password"}`), texts(`"any text"`), nil},
		{s(`{"items": {"enum": [1, 2, 3, 4, 5, 6, 7, 8, 9, 1.0, "1"]}, "uniqueItems": true}`), texts(`[]`, `[9, 1, "1"]`), texts(`[1, 1]`)},
		{s(`{"items": {"enum": [[1], [2], 3]}, "uniqueItems": true}`), texts(`[]`, `[3, [1]]`), texts(`[[1], [1]]`)},
		{s(`{"items": {"type": "string"}, "uniqueItems": true}`),
			texts(`[]`, `["b", "a", "ab", "", "a, b]", "a\n"]`, `[ "é", " é" ]`),
			texts(`["a","a"]`, `["a", "b", "a"]`, `["",""]`, `["a", "\u0061"]`, `[ "a", "a" ]`)},
		{s(`{"items": {"type": "integer"}, "uniqueItems": true}`), texts(`[1, 12, 0, 123, -1]`, `[12,1]`), texts(`[1, 1]`, `[0,0]`, `[1, 1 ]`)},
		{s(`{"items": {"type": "number"}, "uniqueItems": true}`), texts(`[1.0, 1.05, -0.5]`), texts(`[1.0, 1.00]`, `[1.0, 1]`, `[0.0, -0.0]`)},
		{s(`{"items": {"items": {"type": "string"}, "uniqueItems": true}}`), texts(`[["a"], ["a", "b"]]`), texts(`[["a"], ["b", "b"]]`)},
		{ToolCalls(Gemma4Calls, []Tool{{Name: "f", Parameters: parse(t, `{"properties": {"x": {"items": {"maxLength": 1}, "uniqueItems": true}}}`)}}, false),
			texts(`<|tool_call>call:f{x:[<|"|>a<|"|>,<|"|><|"|>,<|"|>,<|"|>]}<tool_call|>`),
			texts(`<|tool_call>call:f{x:[<|"|>a<|"|>,<|"|>a<|"|>]}<tool_call|>`, `<|tool_call>call:f{x:[<|"|><|"|>,<|"|><|"|>]}<tool_call|>`)},
		{s(`{"properties": {"a": {"type": "null"}}, "additionalProperties": true}`), texts(`{"a": null, "ab": 1}`), texts(`{"a": 1}`)},
		// The patterns of zod's email and pydantic's Decimal.
		{s(`{"format": "email", "pattern": "^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_'+\\-\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\-]*\\.)+[A-Za-z]{2,}$"}`),
			texts(`"a.b@c.io"`), texts(`".a@c.io"`, `"a..b@c.io"`)},
		{s(`{"pattern": "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}`), texts(`"-1.50"`), texts(`""`, `"-."`)},
	})
}

func TestErrorsNameTheirCause(t *testing.T) {
	s := func(text string) Spec { return JSONSchema(parse(t, text)) }
	for _, c := range []struct {
		spec Spec
		want string
	}{
		{s(`{"properties": {"a": {"contains": {"const": 1}}}}`), `"contains"`},
		{s(`{"dependentRequired": ["a"]}`), `"dependentRequired"`},
		{s(`{"items": {"type": "object"}, "uniqueItems": true, "minItems": 2}`), `"uniqueItems"`},
		{s(`{"items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3}`), "3 different items"},
		{s(`{"oneOf": [{"properties": {"a": {"type": "null"}}}, {"properties": {"b": {"type": "null"}}}]}`), `"oneOf"`},
		{s(`{"type": "string", "not": {"format": "date"}}`), `"not"`},
		{s(`{"type": "object", "minProperties": 2}`), `"minProperties"`},
		{s(`{"multipleOf": 1000003}`), `"multipleOf"`},
		{s(`{"pattern": "(a)\\1"}`), `"pattern"`},
		{s(`{"pattern": "\\ba"}`), "word boundaries"},
		{s(`{"$ref": "other.json"}`), "$ref"},
		{s(`{"$ref": "#/$defs/Missing"}`), "points to nothing"},
		{s(`{"type": "text"}`), `"type"`},
		{s(`{"minLength": -1}`), `"minLength"`},
		{s(`{"required": "a"}`), `"required"`},
		{s(`{"items": 3}`), "not a schema"},
		{s(`{"type": "integer", "minimum": 1.2, "maximum": 1.8}`), "no text can satisfy"},
		{s(`{"properties": {"a": {"$ref": "#"}}, "required": ["a"]}`), "no text can satisfy"},
		{s(`{"type": "object", "maxProperties": 1e8}`), "grammar nodes"},
		{Regex(`[ab]*a[ab]{30}`), "too large"},
		{Regex(strings.Repeat("a", maxSourceBytes+1)), "the limit is"},
		{Regex(strings.Repeat("a", 100_000)), "the limit is 65536"},
		{Regex(strings.Repeat("[", 60_000)), "missing closing ]"},
		{Regex(strings.Repeat("a{1000}", 3000)), "too large"},
		{Choice(nil), "at least one"},
		{EBNF("root ::= " + strings.Repeat(`"a" `, 300_000)), "the limit is 1048576"},
		{EBNF(`root ::= missing`), `"missing"`},
		{EBNF("root ::= a\na ::= ( \"x\""), "line 2"},
		{EBNF(`root ::= "a" root`), "no text can satisfy"},
		{EBNF(`root ::= "ab"{10000}{10000}`), "grammar nodes"},
		{EBNF("root ::= " + strings.Repeat("(", 1000)), "levels deep"},
		{StructuralTag(parse(t, `{"format": {"type": "sequence"}}`)), `"sequence"`},
		{ToolCalls(Gemma4Calls, []Tool{{Name: "search", Parameters: parse(t, `{"contains": true}`)}}, false), `"search", the keyword "contains"`},
	} {
		if _, err := mini().Compile(t.Context(), c.spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100s gave %v, want %s", c.spec.source, err, c.want)
		}
	}
}

func TestRequestsShareAConstraint(t *testing.T) {
	m, s := mini(), parse(t, `{"type": "array", "items": {"type": "string", "maxLength": 40}, "maxItems": 3}`)
	validate := validator(t, s)
	var requests sync.WaitGroup
	for seed := range uint64(8) {
		requests.Go(func() {
			ids, _ := m.generate(t, m.compile(t, JSONSchema(s)), seed, 2000)
			if err := validate(m.bytesOf(ids)); err != nil {
				t.Errorf("%q: %v", m.bytesOf(ids), err)
			}
		})
	}
	requests.Wait()
	if a, b := m.compile(t, JSONSchema(s)), m.compile(t, JSONSchema(s)); &a.Mask()[0] != &b.Mask()[0] {
		t.Error("the same schema was compiled twice")
	}
}

// fuzzSpec checks that a spec is refused, or gives no dead end.
func fuzzSpec(t *testing.T, spec Spec) {
	if c, err := mini().Compile(t.Context(), spec); err == nil {
		mini().generate(t, c, 0, 20)
	}
}

func FuzzJSONSchema(f *testing.F) {
	for _, s := range testSchemas(f) {
		f.Add(s.Value.String())
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := jsonvalue.Parse([]byte(text)); err == nil {
			fuzzSpec(t, JSONSchema(s))
			fuzzSpec(t, ToolCalls(Gemma4Calls, []Tool{{Name: "f", Parameters: s}}, true))
		}
	})
}
